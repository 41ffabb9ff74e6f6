apiVersion: v1
kind: Namespace
metadata:
  name: tailrace
  labels:
    # For the DaemonSet's hostPath volumes. Without it, `restricted` will do.
    pod-security.kubernetes.io/enforce: privileged
