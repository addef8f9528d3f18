# Keeps the folder apps/ of a Git repository applied. Put in your own URL and branch.
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata:
  name: site
spec:
  url: https://git.example.com/team/site
  ref:
    branch: main
  interval: 1m
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: apps
spec:
  sourceRef:
    kind: GitRepository
    name: site
  path: apps
  interval: 10m
  prune: true
  wait: true
