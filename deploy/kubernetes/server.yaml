apiVersion: v1
kind: Service
metadata:
  name: tailrace
  labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: server}
spec:
  selector: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: server}
  # A server whose disk is full is not ready, but it is the only one, and still answers queries.
  publishNotReadyAddresses: true
  ports:
    - {name: https, port: 7717, targetPort: https}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tailrace
  labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: server}
spec:
  serviceName: tailrace
  # A second replica would be a second store, with half of the events.
  replicas: 1
  # The default would never replace a pod that is not ready, not even to mend it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: server}
    spec:
      automountServiceAccountToken: false
      # Their variables would start with TAILRACE_, like the settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 7717
        runAsGroup: 7717
        fsGroup: 7717
        # Otherwise each start would open every stored file to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: tailrace
          args: [server]
          env:
            - {name: TAILRACE_TOKENS, value: /etc/tailrace/tokens/tokens}
            - {name: TAILRACE_TLS_CERT, value: /etc/tailrace/tls/tls.crt}
            - {name: TAILRACE_TLS_KEY, value: /etc/tailrace/tls/tls.key}
            # Keep it below the volume's size.
            - {name: TAILRACE_KEEP_SIZE, value: 16GiB}
          ports:
            - {name: https, containerPort: 7717}
          # Up to 30 minutes to recover a large store.
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/tailrace}
            - {name: tokens, mountPath: /etc/tailrace/tokens, readOnly: true}
            - {name: tls, mountPath: /etc/tailrace/tls, readOnly: true}
      volumes:
        - name: tokens
          secret: {secretName: tailrace-tokens, defaultMode: 0440}
        - name: tls
          secret: {secretName: tailrace-tls, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
