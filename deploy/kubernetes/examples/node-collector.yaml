# A pod that records to its node's collector. Its namespace must allow hostPath volumes.
apiVersion: v1
kind: Pod
metadata:
  name: indexer
spec:
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: indexer
      image: registry.example.com/tailrace:0.1.0
      # As process 1, the example would ignore SIGTERM.
      command: [sh, -c, "trap 'exit 0' TERM; indexer /usr/share & wait"]
      env:
        - {name: TAILRACE_RUN_DIR, value: /run/tailrace}
        - name: POD
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - {name: TAILRACE_LABELS, value: "namespace=$(NAMESPACE),pod=$(POD)"}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tailrace-run, mountPath: /run/tailrace}
  volumes:
    - name: tailrace-run
      # So the pod starts even on a node whose collector has not.
      hostPath: {path: /dev/shm/tailrace, type: DirectoryOrCreate}
