# Three servers on NATS and your S3 bucket, in place of the one on its own disk. docs/deploy.md has
# the Secrets that they need.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - nats.yaml
  - servers.yaml
configMapGenerator:
  - name: tailrace-nats
    files: [nats.conf]
patches:
  - patch: |
      $patch: delete
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: tailrace}
  # The Service keeps its name, so collectors need no change.
  - patch: |
      apiVersion: v1
      kind: Service
      metadata: {name: tailrace}
      spec:
        selector: {app.kubernetes.io/component: cluster-server}
        publishNotReadyAddresses: false
