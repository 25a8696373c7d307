# kubectl apply -k deploy/kubernetes, once the secret exists (docs/install.md).
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - init.yaml
  - relay.yaml
  - inbox.yaml
  # For several pipelines, use this in place of the two above, and list their files below.
  # - run.yaml
# The map's name carries a hash of the files, so a change to them restarts the pods.
configMapGenerator:
  - name: walpost
    files: [walpost.ini]
images:
  - name: walpost
    newName: registry.example.com/walpost
    newTag: 0.1.0
