# The server, and a collector on each node. docs/deploy.md has the Secrets that they need.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: tailrace
resources:
  - namespace.yaml
  - server.yaml
  - collector.yaml
# To sample the CPU of every pod, with no change to them (docs/attach.md):
# components: [attach]
# For three servers on NATS and S3 (docs/deploy.md). For both, write [attach, cluster].
# components: [cluster]
images:
  # Name the registry to which you pushed the image.
  - name: tailrace
    newName: registry.example.com/tailrace
    newTag: 0.1.0
