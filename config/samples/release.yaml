apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmRepository
metadata:
  name: example
spec:
  url: https://charts.example.com
  interval: 10m
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: store
spec:
  interval: 10m
  chart:
    spec:
      chart: store
      version: 1.x
      sourceRef: {kind: HelmRepository, name: example}
  install:
    strategy: {name: RetryOnFailure, retryInterval: 2m}
  upgrade:
    strategy: {name: RetryOnFailure, retryInterval: 2m}
  values:
    replicas: 3
