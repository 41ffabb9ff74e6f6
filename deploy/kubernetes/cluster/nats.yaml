apiVersion: v1
kind: Service
metadata:
  name: tailrace-nats
  labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
spec:
  clusterIP: None
  selector: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
  # The nodes must find each other before any is ready.
  publishNotReadyAddresses: true
  ports:
    - {name: clients, port: 4222, targetPort: clients}
    - {name: routes, port: 6222, targetPort: routes}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: tailrace-nats
  labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
spec:
  serviceName: tailrace-nats
  replicas: 3
  # The first is not ready until it has a second.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      # JetStream acknowledges before it syncs, so two nodes must not lose power together.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
      securityContext:
        runAsNonRoot: true
        runAsUser: 7717
        runAsGroup: 7717
        fsGroup: 7717
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: nats
          image: nats:2.9-alpine
          command: [nats-server]
          args:
            - --config=/etc/nats/config/nats.conf
            - --name=$(POD)
            - --routes=nats://tailrace-nats-0.tailrace-nats:6222,nats://tailrace-nats-1.tailrace-nats:6222,nats://tailrace-nats-2.tailrace-nats:6222
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            # Go's collector does not see the container's limit.
            - {name: GOMEMLIMIT, value: 1600MiB}
          ports:
            - {name: clients, containerPort: 4222}
            - {name: routes, containerPort: 6222}
            - {name: monitor, containerPort: 8222}
          # Up to 30 minutes to recover its streams.
          startupProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 360
          livenessProbe:
            httpGet: {path: "/healthz?js-enabled-only=true", port: monitor}
            timeoutSeconds: 5
            failureThreshold: 6
          # Its streams have caught up, so a rollout or a drain may go on to the next.
          readinessProbe:
            httpGet: {path: /healthz, port: monitor}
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
            - {name: data, mountPath: /var/lib/nats}
            - {name: config, mountPath: /etc/nats/config, readOnly: true}
            - {name: tls, mountPath: /etc/nats/tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: tailrace-nats}
        - name: tls
          secret: {secretName: tailrace-nats-node, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 12Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tailrace-nats
  labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
---
# No pod reaches the port `monitor`. The kubelet's probes are not subject to a policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tailrace-nats
  labels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
  ingress:
    - ports: [{port: 4222}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: cluster-server}
    - ports: [{port: 6222}]
      from:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: tailrace, app.kubernetes.io/component: nats}
