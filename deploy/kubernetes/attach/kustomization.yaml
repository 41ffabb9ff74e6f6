# Has each node's collector sample the CPU of every pod, with no change to them. See docs/attach.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: collector.yaml
