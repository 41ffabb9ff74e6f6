# Their label is not the single server's, so the Service drops one that is left from before.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tailrace
  labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: cluster-server}
spec:
  replicas: 3
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: cluster-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: cluster-server}
    spec:
      automountServiceAccountToken: false
      # Their variables would start with TAILRACE_, like the settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: cluster-server}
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
          # TAILRACE_S3, and the AWS_* variables.
          envFrom:
            - secretRef: {name: tailrace-s3}
          env:
            - {name: TAILRACE_TOKENS, value: /etc/tailrace/tokens/tokens}
            - {name: TAILRACE_TLS_CERT, value: /etc/tailrace/tls/tls.crt}
            - {name: TAILRACE_TLS_KEY, value: /etc/tailrace/tls/tls.key}
            - name: TAILRACE_NATS
              value: tls://tailrace-nats-0.tailrace-nats:4222,tls://tailrace-nats-1.tailrace-nats:4222,tls://tailrace-nats-2.tailrace-nats:4222
            - {name: TAILRACE_NATS_CA, value: /etc/tailrace/nats/ca.crt}
            - {name: TAILRACE_NATS_CERT, value: /etc/tailrace/nats/tls.crt}
            - {name: TAILRACE_NATS_KEY, value: /etc/tailrace/nats/tls.key}
            # Of the bucket.
            - {name: TAILRACE_KEEP_SIZE, value: 100GiB}
            - {name: TAILRACE_STREAM_SIZE, value: 4GiB}
            - {name: TAILRACE_CACHE_SIZE, value: 4GiB}
          ports:
            - {name: https, containerPort: 7717}
          # Up to 30 minutes to read full streams.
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
          lifecycle:
            # It goes on answering until every node has taken it out of the Service.
            preStop:
              exec: {command: [sleep, "5"]}
          resources:
            # The disk holds the streams' size, the cache's, and imports that are under way.
            requests: {cpu: 500m, memory: 1Gi, ephemeral-storage: 10Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/lib/tailrace}
            - {name: tokens, mountPath: /etc/tailrace/tokens, readOnly: true}
            - {name: tls, mountPath: /etc/tailrace/tls, readOnly: true}
            - {name: nats, mountPath: /etc/tailrace/nats, readOnly: true}
      volumes:
        # The server keeps to its own sizes. A sizeLimit could only evict the pod.
        - name: cache
          emptyDir: {}
        - name: tokens
          secret: {secretName: tailrace-tokens, defaultMode: 0440}
        - name: tls
          secret: {secretName: tailrace-tls, defaultMode: 0440}
        - name: nats
          secret: {secretName: tailrace-nats-client, defaultMode: 0440}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tailrace
  labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: cluster-server}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: cluster-server}
