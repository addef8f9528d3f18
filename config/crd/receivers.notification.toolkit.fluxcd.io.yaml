# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: receivers.notification.toolkit.fluxcd.io
spec:
  group: notification.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-notifications
    kind: Receiver
    plural: receivers
    singular: receiver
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
        description: A webhook that asks for objects to be reconciled.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Who may call, and what a call triggers.
            properties:
              events:
                description: If there are any, only these events of the sender are
                  accepted.
                items:
                  type: string
                type: array
              interval:
                default: 10m
                description: How often the Secret is read again.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              oidcProviders:
                description: 'For the type generic-oidc: whose tokens are accepted.'
                items:
                  description: An issuer of OIDC tokens.
                  properties:
                    audience:
                      description: 'The token''s `aud`. Default: notification-controller.'
                      type: string
                    issuerURL:
                      description: The token's `iss`.
                      pattern: ^https?://
                      type: string
                    validations:
                      description: What must be true of a token.
                      items:
                        description: A condition on a token.
                        properties:
                          expression:
                            description: A CEL expression over `claims` and `vars`.
                            type: string
                          message:
                            description: What is logged if it is false.
                            type: string
                        required:
                        - expression
                        - message
                        type: object
                      minItems: 1
                      type: array
                    variables:
                      description: Values that later expressions find in `vars`.
                      items:
                        description: A value that is computed from a token.
                        properties:
                          expression:
                            description: A CEL expression over `claims` and `vars`.
                            type: string
                          name:
                            description: Its name in `vars`.
                            type: string
                        required:
                        - expression
                        - name
                        type: object
                      type: array
                  required:
                  - issuerURL
                  - validations
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - issuerURL
                x-kubernetes-list-type: map
              resourceFilter:
                description: A CEL expression over `req` and `res` that each object
                  must pass.
                type: string
              resources:
                description: The objects to reconcile.
                items:
                  description: Objects that a call triggers.
                  properties:
                    apiVersion:
                      description: The API version of the kind.
                      type: string
                    filter:
                      description: Like `resourceFilter`, for these objects only.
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
              secretRef:
                description: A Secret with the key `token`.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              suspend:
                description: Refuse all calls.
                type: boolean
              type:
                description: The kind of sender, which decides how a call is checked.
                enum:
                - acr
                - bitbucket
                - cdevents
                - dockerhub
                - gcr
                - generic
                - generic-hmac
                - generic-oidc
                - github
                - gitlab
                - harbor
                - nexus
                - quay
                type: string
            required:
            - resources
            - type
            type: object
            x-kubernetes-validations:
            - message: the type generic-oidc needs oidcProviders, and no other type
                takes them
              rule: (self.type == 'generic-oidc') == (has(self.oidcProviders) && size(self.oidcProviders)
                > 0)
            - message: the type generic-oidc takes no secretRef, and every other type
                needs one
              rule: (self.type == 'generic-oidc') != has(self.secretRef)
          status:
            default:
              observedGeneration: -1
            description: The state of a Receiver.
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
              lastHandledReconcileAt:
                description: The last value of the requestedAt annotation that was
                  acted on.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              webhookPath:
                description: The path at which it is served.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
