# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmreleases.helm.toolkit.fluxcd.io
spec:
  group: helm.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-appliers
    kind: HelmRelease
    plural: helmreleases
    shortNames:
    - hr
    singular: helmrelease
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v2
    schema:
      openAPIV3Schema:
        description: A Helm release, kept as it is declared here.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The release that should exist.
            properties:
              chart:
                description: The HelmChart to create for this release.
                properties:
                  metadata:
                    description: Its labels and annotations.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: The annotations.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: The labels.
                        type: object
                    type: object
                  spec:
                    description: Its spec.
                    properties:
                      chart:
                        description: The chart's name in a HelmRepository, or its
                          path in any other source.
                        maxLength: 2048
                        minLength: 1
                        type: string
                      ignoreMissingValuesFiles:
                        description: Pass over valuesFiles that do not exist.
                        type: boolean
                      interval:
                        description: 'How often to look for a newer version. Default:
                          the release''s interval.'
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                        type: string
                      reconcileStrategy:
                        default: ChartVersion
                        description: 'What makes a new artifact: a new chart version,
                          or any new revision of the source.'
                        enum:
                        - ChartVersion
                        - Revision
                        type: string
                      sourceRef:
                        description: The source that holds the chart.
                        properties:
                          apiVersion:
                            description: Its API version.
                            type: string
                          kind:
                            description: Its kind.
                            enum:
                            - HelmRepository
                            - GitRepository
                            - Bucket
                            type: string
                          name:
                            description: Its name.
                            maxLength: 253
                            minLength: 1
                            type: string
                          namespace:
                            description: 'Its namespace. Default: the HelmRelease''s.'
                            maxLength: 63
                            minLength: 1
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                      valuesFiles:
                        description: Files that are merged, in order, to replace the
                          chart's default values.
                        items:
                          type: string
                        type: array
                      verify:
                        description: Require a valid signature on a chart from an
                          OCI registry.
                        properties:
                          provider:
                            default: cosign
                            description: The tool that signed.
                            enum:
                            - cosign
                            - notation
                            type: string
                          secretRef:
                            description: A Secret with the trusted public keys.
                            properties:
                              name:
                                description: Its name.
                                type: string
                            required:
                            - name
                            type: object
                        required:
                        - provider
                        type: object
                      version:
                        default: '*'
                        description: A version or a semver range. Only a HelmRepository
                          offers a choice.
                        type: string
                    required:
                    - chart
                    - sourceRef
                    type: object
                required:
                - spec
                type: object
              chartRef:
                description: An existing object whose artifact is the chart.
                properties:
                  apiVersion:
                    description: Its API version.
                    type: string
                  kind:
                    description: Its kind.
                    enum:
                    - OCIRepository
                    - HelmChart
                    - ExternalArtifact
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    type: string
                  namespace:
                    description: 'Its namespace. Default: the HelmRelease''s.'
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - kind
                - name
                type: object
              commonMetadata:
                description: Labels and annotations for every object of the release.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    description: The annotations.
                    type: object
                  labels:
                    additionalProperties:
                      type: string
                    description: The labels.
                    type: object
                type: object
              dependsOn:
                description: HelmReleases that must be ready before this one is acted
                  on.
                items:
                  description: Another object of the same kind to wait for.
                  properties:
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: 'Its namespace. Default: this object''s.'
                      type: string
                    readyExpr:
                      description: A CEL expression over `dep` and `self` that replaces
                        the test for Ready.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              driftDetection:
                description: Look for changes made to the release's objects behind
                  its back.
                properties:
                  ignore:
                    description: Fields that may differ.
                    items:
                      description: Fields that may differ from the manifest.
                      properties:
                        paths:
                          description: JSON pointers; the empty one stands for the
                            whole object.
                          items:
                            type: string
                          type: array
                        target:
                          description: 'The objects that this is for. Default: all.'
                          properties:
                            annotationSelector:
                              description: A label selector, applied to the annotations.
                              type: string
                            group:
                              description: A regular expression for the API group.
                              type: string
                            kind:
                              description: A regular expression for the kind.
                              type: string
                            labelSelector:
                              description: A label selector.
                              type: string
                            name:
                              description: A regular expression for the name.
                              type: string
                            namespace:
                              description: A regular expression for the namespace.
                              type: string
                            version:
                              description: A regular expression for the API version.
                              type: string
                          type: object
                      required:
                      - paths
                      type: object
                    type: array
                  mode:
                    description: What to do about drift.
                    enum:
                    - enabled
                    - warn
                    - disabled
                    type: string
                type: object
              healthCheckExprs:
                description: CEL expressions that judge the health of custom resources.
                items:
                  description: CEL expressions that judge one kind's health, tried
                    in the order inProgress, failed, current.
                  properties:
                    apiVersion:
                      description: The kind's API version. Only the group is compared.
                      type: string
                    current:
                      description: True when the object is healthy.
                      type: string
                    failed:
                      description: True when waiting longer is of no use.
                      type: string
                    inProgress:
                      description: True when the object is on its way.
                      type: string
                    kind:
                      description: 'The kind. Default: every kind of the group.'
                      type: string
                  required:
                  - apiVersion
                  - current
                  type: object
                type: array
              install:
                description: How to install.
                properties:
                  crds:
                    description: What to do with a chart's CRDs. They are never deleted.
                    enum:
                    - Skip
                    - Create
                    - CreateReplace
                    type: string
                  createNamespace:
                    description: Create targetNamespace if it is missing. An uninstall
                      leaves it.
                    type: boolean
                  disableHooks:
                    description: Run no hooks.
                    type: boolean
                  disableOpenAPIValidation:
                    description: Do not ask the API server to refuse unknown fields.
                    type: boolean
                  disableSchemaValidation:
                    description: Do not check the values against the chart's values.schema.json.
                    type: boolean
                  disableTakeOwnership:
                    description: Fail, instead of taking over an object that exists
                      and belongs to no or another release.
                    type: boolean
                  disableWait:
                    description: Do not wait for the objects to be healthy.
                    type: boolean
                  disableWaitForJobs:
                    description: Do not wait for Jobs to complete. Hooks are always
                      awaited.
                    type: boolean
                  remediation:
                    description: The settings of RemediateOnFailure, which uninstalls
                      between attempts.
                    properties:
                      ignoreTestFailures:
                        description: 'Do not count a failed test as a failure. Default:
                          test.ignoreFailures.'
                        type: boolean
                      remediateLastFailure:
                        description: 'Also undo the last attempt. Default: only for
                          an upgrade with retries above 0.'
                        type: boolean
                      retries:
                        description: 'How many more attempts follow the first; negative
                          for no end. Default: 0.'
                        format: int64
                        type: integer
                    type: object
                  replace:
                    description: Reuse the name of an uninstalled release whose history
                      was kept. pawl always does.
                    type: boolean
                  serverSideApply:
                    description: Whether to apply server-side. pawl always does.
                    type: boolean
                  skipCRDs:
                    description: 'An older way to write `crds: Skip`.'
                    type: boolean
                  strategy:
                    description: What to do about failures, until the release has
                      succeeded once.
                    properties:
                      name:
                        description: RemediateOnFailure undoes a failure; RetryOnFailure
                          leaves it and tries again.
                        enum:
                        - RemediateOnFailure
                        - RetryOnFailure
                        type: string
                      retryInterval:
                        description: 'The time from the end of a failed attempt to
                          the next. Default: 5m.'
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-validations:
                    - message: retryInterval needs the name RetryOnFailure
                      rule: '!has(self.retryInterval) || self.name == ''RetryOnFailure'''
                  timeout:
                    description: 'The limit for each hook and each wait. Default:
                      the release''s timeout.'
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              interval:
                description: How often to compare the release with this spec.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              kubeConfig:
                description: Release into another cluster.
                properties:
                  configMapRef:
                    description: A ConfigMap that describes a cluster reached through
                      workload identity.
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  secretRef:
                    description: A Secret with a kubeconfig.
                    properties:
                      key:
                        description: 'The key. Default: value, then value.yaml.'
                        type: string
                      name:
                        description: The Secret's name.
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-validations:
                - message: set exactly one of configMapRef and secretRef
                  rule: has(self.configMapRef) != has(self.secretRef)
              maxHistory:
                description: 'How many revisions Helm''s storage keeps; 0 keeps all.
                  Default: 5.'
                format: int64
                type: integer
              persistentClient:
                description: Whether to keep one client for a whole action. pawl notices
                  new APIs either way.
                type: boolean
              postRenderStrategy:
                description: Whether hooks are post-rendered.
                enum:
                - nohooks
                - combined
                - separate
                type: string
              postRenderers:
                description: Changes to make to the rendered objects, in order.
                items:
                  description: One step after rendering.
                  properties:
                    kustomize:
                      description: Changes written as in a kustomization.
                      properties:
                        images:
                          description: Container images to replace.
                          items:
                            description: Replaces parts of an image reference.
                            properties:
                              digest:
                                description: The digest to set.
                                type: string
                              name:
                                description: The image to look for, without its tag.
                                type: string
                              newName:
                                description: The name to put in its place.
                                type: string
                              newTag:
                                description: The tag to set.
                                type: string
                            required:
                            - name
                            type: object
                          type: array
                        patches:
                          description: Strategic-merge or JSON patches.
                          items:
                            description: A patch and the objects that it is for.
                            properties:
                              patch:
                                description: A strategic-merge patch, or a list of
                                  JSON patch operations, as YAML.
                                type: string
                              target:
                                description: 'The objects to patch. Default: the one
                                  that the patch names.'
                                properties:
                                  annotationSelector:
                                    description: A label selector, applied to the
                                      annotations.
                                    type: string
                                  group:
                                    description: A regular expression for the API
                                      group.
                                    type: string
                                  kind:
                                    description: A regular expression for the kind.
                                    type: string
                                  labelSelector:
                                    description: A label selector.
                                    type: string
                                  name:
                                    description: A regular expression for the name.
                                    type: string
                                  namespace:
                                    description: A regular expression for the namespace.
                                    type: string
                                  version:
                                    description: A regular expression for the API
                                      version.
                                    type: string
                                type: object
                            required:
                            - patch
                            type: object
                          type: array
                      type: object
                  type: object
                type: array
              releaseName:
                description: 'The Helm release''s name. Default: this object''s name,
                  after "TARGETNAMESPACE-" if that is set.'
                maxLength: 53
                minLength: 1
                type: string
              rollback:
                description: How to roll back.
                properties:
                  cleanupOnFail:
                    description: When the rollback fails, delete the objects that
                      it created.
                    type: boolean
                  disableHooks:
                    description: Run no hooks.
                    type: boolean
                  disableWait:
                    description: Do not wait for the objects to be healthy.
                    type: boolean
                  disableWaitForJobs:
                    description: Do not wait for Jobs to complete. Hooks are always
                      awaited.
                    type: boolean
                  force:
                    description: Replace objects under client-side apply. It has no
                      effect on server-side apply.
                    type: boolean
                  recreate:
                    description: Restart pods. Helm 4 dropped this, and it has no
                      effect.
                    type: boolean
                  serverSideApply:
                    description: Whether to apply server-side.
                    enum:
                    - enabled
                    - disabled
                    - auto
                    type: string
                  timeout:
                    description: 'The limit for each hook and each wait. Default:
                      the release''s timeout.'
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              serviceAccountName:
                description: A ServiceAccount in this namespace whose rights the release
                  is limited to.
                maxLength: 253
                minLength: 1
                type: string
              storageNamespace:
                description: 'The namespace of Helm''s release Secrets. Default: this
                  object''s.'
                maxLength: 63
                minLength: 1
                type: string
              suspend:
                description: Stop reconciling this object. Deleting it then leaves
                  the release in place.
                type: boolean
              targetNamespace:
                description: 'The release''s namespace. Default: this object''s.'
                maxLength: 63
                minLength: 1
                type: string
              test:
                description: Whether and how to run the chart's tests.
                properties:
                  enable:
                    description: Run the test hooks after each install and upgrade.
                    type: boolean
                  filters:
                    description: 'Which tests to run. Default: all.'
                    items:
                      description: Names a test to run or to leave out.
                      properties:
                        exclude:
                          description: Leave it out.
                          type: boolean
                        name:
                          description: The test hook's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  ignoreFailures:
                    description: Report a failed test, but stay Ready.
                    type: boolean
                  timeout:
                    description: 'The limit for each test. Default: the release''s
                      timeout.'
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              timeout:
                description: 'The limit for each hook and each wait, unless the action
                  sets its own. Default: 5m.'
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              uninstall:
                description: How to uninstall.
                properties:
                  deletionPropagation:
                    default: background
                    description: What happens to the dependents of a deleted object.
                    enum:
                    - background
                    - foreground
                    - orphan
                    type: string
                  disableHooks:
                    description: Run no hooks.
                    type: boolean
                  disableWait:
                    description: Do not wait for the objects to be gone.
                    type: boolean
                  keepHistory:
                    description: Keep the revisions in Helm's storage.
                    type: boolean
                  timeout:
                    description: 'The limit for each hook and each wait. Default:
                      the release''s timeout.'
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              upgrade:
                description: How to upgrade.
                properties:
                  chartNameChangeStrategy:
                    description: What a new chart name leads to.
                    enum:
                    - InPlaceUpdate
                    - Reinstall
                    type: string
                  cleanupOnFail:
                    description: When the upgrade fails, delete the objects that it
                      created.
                    type: boolean
                  crds:
                    description: What to do with a chart's CRDs. They are never deleted.
                    enum:
                    - Skip
                    - Create
                    - CreateReplace
                    type: string
                  disableHooks:
                    description: Run no hooks.
                    type: boolean
                  disableOpenAPIValidation:
                    description: Do not ask the API server to refuse unknown fields.
                    type: boolean
                  disableSchemaValidation:
                    description: Do not check the values against the chart's values.schema.json.
                    type: boolean
                  disableTakeOwnership:
                    description: Fail, instead of taking over an object that exists
                      and belongs to no or another release.
                    type: boolean
                  disableWait:
                    description: Do not wait for the objects to be healthy.
                    type: boolean
                  disableWaitForJobs:
                    description: Do not wait for Jobs to complete. Hooks are always
                      awaited.
                    type: boolean
                  force:
                    description: Replace objects under client-side apply. It has no
                      effect on server-side apply.
                    type: boolean
                  preserveValues:
                    description: Merge the values over those of the last revision,
                      instead of replacing them.
                    type: boolean
                  remediation:
                    description: The settings of RemediateOnFailure.
                    properties:
                      ignoreTestFailures:
                        description: 'Do not count a failed test as a failure. Default:
                          test.ignoreFailures.'
                        type: boolean
                      remediateLastFailure:
                        description: 'Also undo the last attempt. Default: only for
                          an upgrade with retries above 0.'
                        type: boolean
                      retries:
                        description: 'How many more attempts follow the first; negative
                          for no end. Default: 0.'
                        format: int64
                        type: integer
                      strategy:
                        description: A way to undo a failed upgrade.
                        enum:
                        - rollback
                        - uninstall
                        type: string
                    type: object
                  serverSideApply:
                    description: Whether to apply server-side.
                    enum:
                    - enabled
                    - disabled
                    - auto
                    type: string
                  strategy:
                    description: What to do about failures, once the release has succeeded.
                    properties:
                      name:
                        description: RemediateOnFailure undoes a failure; RetryOnFailure
                          leaves it and tries again.
                        enum:
                        - RemediateOnFailure
                        - RetryOnFailure
                        type: string
                      retryInterval:
                        description: 'The time from the end of a failed attempt to
                          the next. Default: 5m.'
                        pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                        type: string
                    required:
                    - name
                    type: object
                    x-kubernetes-validations:
                    - message: retryInterval needs the name RetryOnFailure
                      rule: '!has(self.retryInterval) || self.name == ''RetryOnFailure'''
                  timeout:
                    description: 'The limit for each hook and each wait. Default:
                      the release''s timeout.'
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                type: object
              values:
                description: Values, merged over those of valuesFrom.
                x-kubernetes-preserve-unknown-fields: true
              valuesFrom:
                description: ConfigMaps and Secrets with values, merged in order.
                items:
                  description: Values in a ConfigMap or Secret of the same namespace.
                  properties:
                    kind:
                      description: Its kind.
                      enum:
                      - Secret
                      - ConfigMap
                      type: string
                    literal:
                      description: 'With targetPath: take the content as one string,
                        whatever characters it has.'
                      type: boolean
                    name:
                      description: Its name.
                      maxLength: 253
                      minLength: 1
                      type: string
                    optional:
                      description: Go on if the object or the key does not exist.
                      type: boolean
                    targetPath:
                      description: Set this one path to the key's content, as --set
                        does, instead of reading the content as YAML.
                      maxLength: 250
                      pattern: ^([a-zA-Z0-9_\-.\\\/]|\[[0-9]{1,5}\])+$
                      type: string
                    valuesKey:
                      description: 'The key to read. Default: values.yaml.'
                      maxLength: 253
                      pattern: ^[\-._a-zA-Z0-9]+$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              waitStrategy:
                description: How health is judged.
                properties:
                  name:
                    description: The method.
                    enum:
                    - poller
                    - legacy
                    type: string
                required:
                - name
                type: object
            required:
            - interval
            type: object
            x-kubernetes-validations:
            - message: set exactly one of chart and chartRef
              rule: has(self.chart) != has(self.chartRef)
          status:
            default:
              observedGeneration: -1
            description: The state of the release.
            properties:
              conditions:
                description: Ready, Released, TestSuccess, Remediated, Drifted, and
                  while they hold Reconciling, Retrying and Stalled.
                items:
                  description: One aspect of an object's state.
                  properties:
                    lastTransitionTime:
                      description: When it came to be so.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: The generation of the object that this describes.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: Why, as one CamelCase word for programs.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: Whether it holds.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: The aspect, such as Ready.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              failures:
                description: Failed actions of any kind, since the spec, chart or
                  values last changed.
                format: int64
                type: integer
              helmChart:
                description: The HelmChart that was created from spec.chart, as NAMESPACE/NAME.
                type: string
              history:
                description: Recent revisions, newest first.
                items:
                  description: A summary of one revision in Helm's storage.
                  properties:
                    action:
                      description: 'What made it: install, upgrade, rollback, uninstall
                        or uninstall-remediation.'
                      type: string
                    apiVersion:
                      description: The method by which digest was computed.
                      type: string
                    appVersion:
                      description: The chart's appVersion.
                      type: string
                    chartName:
                      description: The chart's name.
                      type: string
                    chartVersion:
                      description: The chart's version.
                      type: string
                    configDigest:
                      description: The hash of the values, without the chart's defaults.
                      type: string
                    deleted:
                      description: When it was uninstalled.
                      format: date-time
                      type: string
                    digest:
                      description: The hash of the stored revision.
                      type: string
                    firstDeployed:
                      description: When the release's first revision was made.
                      format: date-time
                      type: string
                    lastDeployed:
                      description: When this revision was made.
                      format: date-time
                      type: string
                    name:
                      description: The release's name.
                      type: string
                    namespace:
                      description: The release's namespace.
                      type: string
                    ociDigest:
                      description: The digest of the chart's OCI manifest.
                      type: string
                    status:
                      description: Helm's status for it, such as deployed or failed.
                      type: string
                    testHooks:
                      additionalProperties:
                        description: The result of one test.
                        properties:
                          lastCompleted:
                            description: When it ended.
                            format: date-time
                            type: string
                          lastStarted:
                            description: When it began.
                            format: date-time
                            type: string
                          phase:
                            description: Succeeded or Failed; absent if it did not
                              run.
                            type: string
                        type: object
                      description: Test results by hook name. Present, even if empty,
                        once the tests have run.
                      type: object
                    version:
                      description: The revision's number.
                      format: int64
                      type: integer
                  required:
                  - chartName
                  - chartVersion
                  - configDigest
                  - digest
                  - firstDeployed
                  - lastDeployed
                  - name
                  - namespace
                  - status
                  - version
                  type: object
                type: array
              installFailures:
                description: Failed attempts that count against the install's retries.
                format: int64
                type: integer
              inventory:
                description: The objects of the release.
                properties:
                  entries:
                    description: One for each object.
                    items:
                      description: One object that was applied.
                      properties:
                        id:
                          description: NAMESPACE_NAME_GROUP_KIND.
                          type: string
                        v:
                          description: The API version, without the group.
                          type: string
                      required:
                      - id
                      - v
                      type: object
                    type: array
                required:
                - entries
                type: object
              lastAttemptedConfigDigest:
                description: The digest of the last attempt's values.
                type: string
              lastAttemptedGeneration:
                description: The generation of the last attempt.
                format: int64
                type: integer
              lastAttemptedReleaseAction:
                description: An action that renders the chart.
                enum:
                - install
                - upgrade
                type: string
              lastAttemptedReleaseActionDuration:
                description: How long the last attempt took.
                type: string
              lastAttemptedRevision:
                description: The chart version of the last attempt.
                type: string
              lastAttemptedRevisionDigest:
                description: The OCI digest of the last attempt's chart.
                type: string
              lastAttemptedValuesChecksum:
                description: Left by old controllers; see lastAttemptedConfigDigest.
                type: string
              lastHandledForceAt:
                description: The last value of the forceAt annotation that was seen.
                type: string
              lastHandledReconcileAt:
                description: The last value of the requestedAt annotation that was
                  acted on.
                type: string
              lastHandledResetAt:
                description: The last value of the resetAt annotation that was seen.
                type: string
              lastReleaseRevision:
                description: Left by old controllers; see history.
                format: int64
                type: integer
              observedCommonMetadataDigest:
                description: The digest of the commonMetadata that was last released.
                type: string
              observedGeneration:
                description: The last generation that was reconciled to an end.
                format: int64
                type: integer
              observedPostRenderersDigest:
                description: The digest of the postRenderers that were last released.
                type: string
              storageNamespace:
                description: The namespace that holds the release's Secrets.
                maxLength: 63
                minLength: 1
                type: string
              upgradeFailures:
                description: Failed attempts that count against the upgrade's retries.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
