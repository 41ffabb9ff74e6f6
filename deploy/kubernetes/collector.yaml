apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tailrace-collector
  labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: collector}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: collector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: collector}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      tolerations:
        - operator: Exists
      securityContext:
        runAsUser: 0
        runAsGroup: 0
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # The kubelet makes a missing hostPath with mode 0755, in which only root could record.
        - name: run-dir
          image: tailrace
          command: [chmod, "1777", /run/tailrace]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: run, mountPath: /run/tailrace}
      containers:
        - name: collector
          image: tailrace
          args: [collector]
          env:
            - {name: TAILRACE_URL, value: "https://tailrace.tailrace.svc:7717"}
            - {name: TAILRACE_TOKEN_FILE, value: /etc/tailrace/ingest/ingest.token}
            - {name: TAILRACE_CA, value: /etc/tailrace/ingest/ca.crt}
            - {name: TAILRACE_RUN_DIR, value: /run/tailrace}
            - name: TAILRACE_HOST
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            # The port serves counts, and no events.
            - {name: TAILRACE_METRICS_LISTEN, value: "0.0.0.0:7718"}
            - {name: TAILRACE_NO_AUTH, value: "true"}
          ports:
            - {name: metrics, containerPort: 7718}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # A pool is private to its program's user, and the collector writes to it too.
            capabilities: {drop: [ALL], add: [DAC_OVERRIDE]}
          volumeMounts:
            - {name: run, mountPath: /run/tailrace}
            - {name: state, mountPath: /var/lib/tailrace}
            - {name: ingest, mountPath: /etc/tailrace/ingest, readOnly: true}
      volumes:
        - name: run
          hostPath: {path: /dev/shm/tailrace, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: /var/lib/tailrace/daemonset, type: DirectoryOrCreate}
        - name: ingest
          secret: {secretName: tailrace-ingest, defaultMode: 0400, optional: true}
