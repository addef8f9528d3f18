# What `pawl install` applies. The namespace is Flux's, so that `flux check` and `flux logs` need no flag.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: flux-system
labels:
  - pairs:
      app.kubernetes.io/part-of: flux
      app.kubernetes.io/component: pawl
resources:
  - admission/hold-pods.yaml
  - crd/alerts.notification.toolkit.fluxcd.io.yaml
  - crd/artifactgenerators.source.extensions.fluxcd.io.yaml
  - crd/buckets.source.toolkit.fluxcd.io.yaml
  - crd/etcdclusters.pawl.dev.yaml
  - crd/externalartifacts.source.toolkit.fluxcd.io.yaml
  - crd/gitrepositories.source.toolkit.fluxcd.io.yaml
  - crd/helmcharts.source.toolkit.fluxcd.io.yaml
  - crd/helmreleases.helm.toolkit.fluxcd.io.yaml
  - crd/helmrepositories.source.toolkit.fluxcd.io.yaml
  - crd/imagepolicies.image.toolkit.fluxcd.io.yaml
  - crd/imagerepositories.image.toolkit.fluxcd.io.yaml
  - crd/imageupdateautomations.image.toolkit.fluxcd.io.yaml
  - crd/kustomizations.kustomize.toolkit.fluxcd.io.yaml
  - crd/ocirepositories.source.toolkit.fluxcd.io.yaml
  - crd/providers.notification.toolkit.fluxcd.io.yaml
  - crd/receivers.notification.toolkit.fluxcd.io.yaml
  - crd/rolloutpolicies.pawl.dev.yaml
  - manager/manager.yaml
