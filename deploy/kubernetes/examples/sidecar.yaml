# A pod with a collector of its own, for Kubernetes 1.29 or later. It meets the `restricted` Pod
# Security Standard, and takes the Secret tailrace-ingest from its own namespace.
apiVersion: v1
kind: Pod
metadata:
  name: indexer-with-sidecar
spec:
  enableServiceLinks: false
  # One user for both containers, since a pool is private to its program's user.
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    seccompProfile: {type: RuntimeDefault}
  initContainers:
    # It has no probe, and spools without its server or Secret, so it never makes the pod unready.
    - name: tailrace
      image: registry.example.com/tailrace:0.1.0
      # A sidecar: it is stopped after the program, and then sends the last events.
      restartPolicy: Always
      args: [collector]
      env:
        - {name: TAILRACE_URL, value: "https://tailrace.tailrace.svc:7717"}
        - {name: TAILRACE_TOKEN_FILE, value: /etc/tailrace/ingest/ingest.token}
        - {name: TAILRACE_CA, value: /etc/tailrace/ingest/ca.crt}
        - {name: TAILRACE_RUN_DIR, value: /run/tailrace}
        - {name: TAILRACE_SPOOL_SIZE, value: 256MiB}
        - name: TAILRACE_HOST
          valueFrom:
            fieldRef: {fieldPath: metadata.name}
        - name: NAMESPACE
          valueFrom:
            fieldRef: {fieldPath: metadata.namespace}
        - {name: TAILRACE_LABELS, value: "namespace=$(NAMESPACE),pod=$(TAILRACE_HOST)"}
      resources:
        requests: {cpu: 10m, memory: 32Mi, ephemeral-storage: 300Mi}
        limits: {memory: 256Mi}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tailrace-run, mountPath: /run/tailrace}
        - {name: tailrace-state, mountPath: /var/lib/tailrace}
        - {name: tailrace-ingest, mountPath: /etc/tailrace/ingest, readOnly: true}
  containers:
    - name: indexer
      image: registry.example.com/tailrace:0.1.0
      # As process 1, the example would ignore SIGTERM.
      command: [sh, -c, "trap 'exit 0' TERM; indexer /usr/share & wait"]
      env:
        - {name: TAILRACE_RUN_DIR, value: /run/tailrace}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tailrace-run, mountPath: /run/tailrace}
  volumes:
    - name: tailrace-run
      emptyDir: {medium: Memory, sizeLimit: 64Mi}
    # The spool keeps to its own size. A sizeLimit could only evict the pod.
    - name: tailrace-state
      emptyDir: {}
    - name: tailrace-ingest
      secret: {secretName: tailrace-ingest, defaultMode: 0440, optional: true}
