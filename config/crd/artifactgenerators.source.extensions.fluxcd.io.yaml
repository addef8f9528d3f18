# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: artifactgenerators.source.extensions.fluxcd.io
spec:
  group: source.extensions.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: ArtifactGenerator
    plural: artifactgenerators
    shortNames:
    - ag
    singular: artifactgenerator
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
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: Splits and combines the files of sources into ExternalArtifacts.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which artifacts to make, and from what.
            properties:
              artifacts:
                description: The artifacts to make.
                items:
                  description: One ExternalArtifact.
                  properties:
                    copy:
                      description: What goes into it, in order.
                      items:
                        description: Copies files, much as `cp -r` does.
                        properties:
                          exclude:
                            description: Patterns of files and folders to leave out.
                            items:
                              type: string
                            maxItems: 100
                            type: array
                          from:
                            description: '`@ALIAS/PATH`, where the path may be a pattern.'
                            maxLength: 1024
                            pattern: ^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)/(.*)$
                            type: string
                          strategy:
                            description: What a copy does with each file.
                            enum:
                            - Overwrite
                            - Merge
                            - Extract
                            type: string
                          to:
                            description: '`@artifact/PATH`.'
                            maxLength: 1024
                            pattern: ^@(artifact)/(.*)$
                            type: string
                        required:
                        - from
                        - to
                        type: object
                      minItems: 1
                      type: array
                    name:
                      description: Its name.
                      maxLength: 253
                      type: string
                    originRevision:
                      description: '`@ALIAS`, to note that source''s revision in its
                        metadata.'
                      maxLength: 64
                      pattern: ^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)$
                      type: string
                    revision:
                      description: '`@ALIAS`, to give it that source''s revision.
                        Default: one made from its own digest.'
                      maxLength: 64
                      pattern: ^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)$
                      type: string
                  required:
                  - copy
                  - name
                  type: object
                maxItems: 1000
                minItems: 1
                type: array
              commonMetadata:
                description: Labels and annotations for each ExternalArtifact.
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
              pathPattern:
                description: Such as `@repo/apps/{app}`. The artifacts are then made
                  for each folder that matches, with its captures filled in.
                maxLength: 1024
                pattern: ^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)/(.*)$
                type: string
              sources:
                description: The sources to copy from.
                items:
                  description: A source, and its name in paths.
                  properties:
                    alias:
                      description: Paths in it begin with `@ALIAS/`.
                      maxLength: 63
                      pattern: ^[a-z0-9]([a-z0-9_-]*[a-z0-9])?$
                      type: string
                    kind:
                      description: Its kind.
                      enum:
                      - Bucket
                      - GitRepository
                      - OCIRepository
                      - HelmChart
                      - ExternalArtifact
                      type: string
                    name:
                      description: Its name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                      type: string
                    namespace:
                      description: 'Its namespace. Default: that of the generator.'
                      maxLength: 63
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - alias
                  - kind
                  - name
                  type: object
                maxItems: 1000
                minItems: 1
                type: array
            required:
            - artifacts
            - sources
            type: object
          status:
            description: The state of an ArtifactGenerator.
            properties:
              conditions:
                description: Ready, and while they hold Reconciling and Stalled.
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
              inventory:
                description: The ExternalArtifacts that it has made.
                items:
                  description: An ExternalArtifact that a generator has made.
                  properties:
                    digest:
                      description: The digest of its file.
                      type: string
                    filename:
                      description: The name of its file.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    namespace:
                      description: Its namespace.
                      type: string
                  required:
                  - digest
                  - filename
                  - name
                  - namespace
                  type: object
                type: array
              lastHandledReconcileAt:
                description: The last value of the requestedAt annotation that was
                  acted on.
                type: string
              observedSourcesDigest:
                description: Stands for the artifacts of the sources that they were
                  made from.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
