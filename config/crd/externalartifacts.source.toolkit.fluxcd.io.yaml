# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: externalartifacts.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: ExternalArtifact
    plural: externalartifacts
    singular: externalartifact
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
    - jsonPath: .spec.sourceRef.name
      name: Source
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: An artifact that another controller makes and serves.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the artifact was made from.
            properties:
              sourceRef:
                description: The object that the other controller made it for.
                properties:
                  apiVersion:
                    description: Its API version.
                    type: string
                  kind:
                    description: Its kind.
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: 'Its namespace. Default: that of the ExternalArtifact.'
                    type: string
                required:
                - kind
                - name
                type: object
            type: object
          status:
            description: The state of an ExternalArtifact, as its publisher writes
              it.
            properties:
              artifact:
                description: The newest artifact.
                properties:
                  digest:
                    description: The hash of its bytes, as ALGORITHM:HEX.
                    pattern: ^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$
                    type: string
                  lastUpdateTime:
                    description: When it last changed.
                    format: date-time
                    type: string
                  metadata:
                    additionalProperties:
                      type: string
                    description: What else the upstream says about it.
                    type: object
                  path:
                    description: Where the file is, below the controller's storage
                      folder.
                    type: string
                  revision:
                    description: 'What it holds, in the source''s own terms: a chart''s
                      version, an index''s digest.'
                    type: string
                  size:
                    description: Its length in bytes.
                    format: int64
                    type: integer
                  url:
                    description: Where it can be downloaded.
                    type: string
                required:
                - digest
                - lastUpdateTime
                - path
                - revision
                - url
                type: object
              conditions:
                description: Ready, and whatever else the publisher reports.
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
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
