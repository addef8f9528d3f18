# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kustomizations.kustomize.toolkit.fluxcd.io
spec:
  group: kustomize.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-appliers
    kind: Kustomization
    plural: kustomizations
    shortNames:
    - ks
    singular: kustomization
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
    name: v1
    schema:
      openAPIV3Schema:
        description: A folder of manifests, kept applied.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The manifests that should be in the cluster.
            properties:
              buildMetadata:
                description: Annotations that record where each object came from,
                  and what changed it.
                items:
                  description: A record that kustomize can add to objects.
                  enum:
                  - originAnnotations
                  - transformerAnnotations
                  type: string
                type: array
              commonMetadata:
                description: Labels and annotations for every object.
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
              components:
                description: Kustomize components to add, relative to the path.
                items:
                  type: string
                type: array
              decryption:
                description: How to decrypt what SOPS has encrypted.
                properties:
                  provider:
                    description: The format.
                    enum:
                    - sops
                    type: string
                  secretRef:
                    description: 'A Secret with keys: *.agekey, *.asc, sops.vault-token,
                      sops.aws-kms, sops.gcp-kms, sops.azure-kv.'
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  serviceAccountName:
                    description: The ServiceAccount whose identity logs in to Vault
                      or to a cloud's key service.
                    type: string
                required:
                - provider
                type: object
              deletionPolicy:
                description: What deleting a Kustomization does to its objects.
                enum:
                - MirrorPrune
                - Delete
                - WaitForTermination
                - Orphan
                type: string
              dependsOn:
                description: Kustomizations that must be ready before this one is
                  applied.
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
              force:
                default: false
                description: Delete and recreate an object whose immutable field changed.
                type: boolean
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
              healthChecks:
                description: Objects to wait for.
                items:
                  description: An object of any kind.
                  properties:
                    apiVersion:
                      description: 'Its API version. Default: apps/v1.'
                      type: string
                    kind:
                      description: Its kind.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: 'Its namespace. Default: the target namespace,
                        or else the Kustomization''s.'
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              ignore:
                description: Fields that are left as they are in the cluster.
                items:
                  description: Fields that may differ from the manifest.
                  properties:
                    paths:
                      description: JSON pointers; the empty one stands for the whole
                        object.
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
              ignoreMissingComponents:
                description: Pass over components that do not exist.
                type: boolean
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
              interval:
                description: How often to compare the cluster with the manifests.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              kubeConfig:
                description: Apply to another cluster.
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
              namePrefix:
                description: Text to put before each object's name.
                maxLength: 200
                minLength: 1
                type: string
              nameSuffix:
                description: Text to put after each object's name.
                maxLength: 200
                minLength: 1
                type: string
              patches:
                description: Strategic-merge or JSON patches.
                items:
                  description: A patch and the objects that it is for.
                  properties:
                    patch:
                      description: A strategic-merge patch, or a list of JSON patch
                        operations, as YAML.
                      type: string
                    target:
                      description: 'The objects to patch. Default: the one that the
                        patch names.'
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
                  - patch
                  type: object
                type: array
              path:
                description: 'The folder in the source, with or without a kustomization.yaml.
                  Default: its root.'
                type: string
              postBuild:
                description: Variables to fill in after the build.
                properties:
                  substitute:
                    additionalProperties:
                      type: string
                    description: Variables, which override those of substituteFrom.
                    type: object
                  substituteFrom:
                    description: ConfigMaps and Secrets whose keys are variables.
                      Later ones override earlier ones.
                    items:
                      description: Variables in a ConfigMap or Secret of the same
                        namespace.
                      properties:
                        kind:
                          description: Its kind.
                          enum:
                          - Secret
                          - ConfigMap
                          type: string
                        name:
                          description: Its name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        optional:
                          default: false
                          description: Go on if it does not exist.
                          type: boolean
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                  substituteStrategy:
                    description: When variables are substituted.
                    enum:
                    - WithVariables
                    - Always
                    type: string
                type: object
              prune:
                description: Delete the objects that are no longer among the manifests.
                type: boolean
              retryInterval:
                description: 'How soon to try again after a failure. Default: a backoff
                  that grows to the interval.'
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              serviceAccountName:
                description: A ServiceAccount in this namespace whose rights the work
                  is limited to.
                type: string
              sourceRef:
                description: The source that holds the manifests.
                properties:
                  apiVersion:
                    description: Its API version.
                    type: string
                  kind:
                    description: Its kind.
                    enum:
                    - OCIRepository
                    - GitRepository
                    - Bucket
                    - ExternalArtifact
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: 'Its namespace. Default: the Kustomization''s.'
                    type: string
                required:
                - kind
                - name
                type: object
              suspend:
                description: Stop reconciling this object. Deleting it then leaves
                  its objects in place.
                type: boolean
              targetNamespace:
                description: The namespace for all namespaced objects.
                maxLength: 63
                minLength: 1
                type: string
              timeout:
                description: 'The limit for each wait, at least 30s. Default: 30s
                  less than the interval.'
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              wait:
                description: Wait for all objects to be healthy, instead of those
                  in healthChecks.
                type: boolean
            required:
            - interval
            - prune
            - sourceRef
            type: object
          status:
            default:
              observedGeneration: -1
            description: The state of the Kustomization.
            properties:
              conditions:
                description: Ready, Applied, Healthy, and while they hold Reconciling
                  and Stalled.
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
              history:
                description: Recent outcomes, newest first.
                items:
                  description: The reconciliations of one set of manifests that ended
                    in one way.
                  properties:
                    digest:
                      description: The hash of the built manifests.
                      type: string
                    firstReconciled:
                      description: When the first ended.
                      format: date-time
                      type: string
                    lastReconciled:
                      description: When the last ended.
                      format: date-time
                      type: string
                    lastReconciledDuration:
                      description: How long the last took.
                      type: string
                    lastReconciledStatus:
                      description: The reason of the Ready condition.
                      type: string
                    metadata:
                      additionalProperties:
                        type: string
                      description: The source's revision.
                      type: object
                    totalReconciliations:
                      description: How many there were.
                      format: int64
                      type: integer
                  required:
                  - digest
                  - firstReconciled
                  - lastReconciled
                  - lastReconciledDuration
                  - lastReconciledStatus
                  - totalReconciliations
                  type: object
                type: array
              inventory:
                description: The objects that may have been applied and are not pruned
                  yet.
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
              lastAppliedOriginRevision:
                description: The revision that this one was made from, if its artifact
                  names one.
                type: string
              lastAppliedRevision:
                description: The source's revision that last succeeded.
                type: string
              lastAttemptedRevision:
                description: The source's revision that was last tried.
                type: string
              lastHandledReconcileAt:
                description: The last value of the requestedAt annotation that was
                  acted on.
                type: string
              observedGeneration:
                description: The last generation that was reconciled to an end.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
