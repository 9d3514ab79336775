# docs/deployment.md has the steps. Postgres, the broker, KEDA and the two secrets come first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: hyoban

resources:
  - processes.yaml
  - scaling.yaml
  - gpu.yaml # leave this out on a cluster with no GPU nodes

patches:
  - path: pod.yaml
    target: {kind: Deployment}

labels:
  - pairs: {app.kubernetes.io/name: hyoban}
    includeSelectors: true

images:
  - name: hyoban
    newName: hyoban # where you pushed the image
    newTag: 0.1.0

# A change to either renames its ConfigMap, which replaces the pods one by one.
configMapGenerator:
  - name: hyoban-kinds
    files: [hyoban.toml]
  - name: hyoban-settings
    literals:
      - HYOBAN_CONFIG=/config/hyoban.toml
