# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: alerts.notification.toolkit.fluxcd.io
spec:
  group: notification.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-notifications
    kind: Alert
    plural: alerts
    singular: alert
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1beta3
    schema:
      openAPIV3Schema:
        description: Sends what happens to some objects to a Provider.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which objects to report on, and to whom.
            properties:
              eventMetadata:
                additionalProperties:
                  type: string
                description: Added to the metadata of each message.
                type: object
              eventSeverity:
                default: info
                description: How serious a message is.
                enum:
                - info
                - error
                type: string
              eventSources:
                description: The objects to report on.
                items:
                  description: One object, or several of a kind.
                  properties:
                    apiVersion:
                      description: The API version of the kind.
                      type: string
                    kind:
                      description: The kind.
                      enum:
                      - ArtifactGenerator
                      - Bucket
                      - EtcdCluster
                      - ExternalArtifact
                      - GitRepository
                      - HelmChart
                      - HelmRelease
                      - HelmRepository
                      - ImagePolicy
                      - ImageRepository
                      - ImageUpdateAutomation
                      - Kustomization
                      - OCIRepository
                      - Receiver
                      - RolloutPolicy
                      type: string
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: Labels that the objects must have.
                      type: object
                    name:
                      description: A name, or `*` for all.
                      maxLength: 253
                      minLength: 1
                      type: string
                    namespace:
                      description: 'Default: the namespace of the object that selects.'
                      maxLength: 253
                      minLength: 1
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                type: array
              exclusionList:
                description: A message must match none of these regular expressions.
                items:
                  type: string
                type: array
              inclusionList:
                description: If there are any, a message must match one of these regular
                  expressions.
                items:
                  type: string
                type: array
              providerRef:
                description: The Provider that gets the messages.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              summary:
                description: The same as `summary` in `eventMetadata`.
                maxLength: 255
                type: string
              suspend:
                description: Send nothing.
                type: boolean
            required:
            - eventSources
            - providerRef
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
