apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tailrace-collector
spec:
  template:
    spec:
      hostPID: true
      containers:
        - name: collector
          env:
            # Every process that is in a pod. 'all' adds the node's own; 'namespace=shop' narrows it.
            - {name: TAILRACE_ATTACH, value: 'pod=~"."'}
            - {name: TAILRACE_SAMPLE_EVERY, value: 10ms}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            # PERFMON to take samples; SYS_PTRACE to read other processes' mappings and files.
            capabilities: {add: [DAC_OVERRIDE, PERFMON, SYS_PTRACE]}
          volumeMounts:
            # Only the names of their entries are read.
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: container-logs, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: Directory}
        - name: container-logs
          hostPath: {path: /var/log/containers, type: Directory}
