# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: imagepolicies.image.toolkit.fluxcd.io
spec:
  group: image.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-images
    kind: ImagePolicy
    plural: imagepolicies
    shortNames:
    - imgpol
    - imagepol
    singular: imagepolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.latestRef.name
      name: Image
      type: string
    - jsonPath: .status.latestRef.tag
      name: Tag
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: The latest tag of an image, by some order.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How to choose among the tags of an image.
            properties:
              digestReflectionPolicy:
                default: Never
                description: When to look up the digest of the chosen tag.
                enum:
                - Always
                - IfNotPresent
                - Never
                type: string
              filterTags:
                description: Which tags count, and which part of them is compared.
                properties:
                  extract:
                    description: What to compare instead of the whole tag, such as
                      $version for a group of the pattern.
                    type: string
                  pattern:
                    description: A regular expression that a tag must match.
                    type: string
                type: object
              imageRepositoryRef:
                description: Whose tags to choose from.
                properties:
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: 'Default: the namespace of the ImagePolicy.'
                    type: string
                required:
                - name
                type: object
              interval:
                description: 'With Always: how often to look it up.'
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              policy:
                description: The order of the tags.
                properties:
                  alphabetical:
                    description: The last tag in alphabetical order.
                    properties:
                      order:
                        default: asc
                        description: With asc, the greatest tag is taken.
                        enum:
                        - asc
                        - desc
                        type: string
                    type: object
                  numerical:
                    description: The last tag in numerical order.
                    properties:
                      order:
                        default: asc
                        description: With asc, the greatest tag is taken.
                        enum:
                        - asc
                        - desc
                        type: string
                    type: object
                  semver:
                    description: The highest version in a range.
                    properties:
                      range:
                        description: Such as 1.x or >=1.2.0.
                        type: string
                    required:
                    - range
                    type: object
                type: object
              suspend:
                description: Stop reconciling this object.
                type: boolean
            required:
            - imageRepositoryRef
            - policy
            type: object
            x-kubernetes-validations:
            - message: 'digestReflectionPolicy: Always needs an interval, and no other
                policy takes one'
              rule: has(self.interval) == (has(self.digestReflectionPolicy) && self.digestReflectionPolicy
                == 'Always')
          status:
            default:
              observedGeneration: -1
            description: The state of an ImagePolicy.
            properties:
              conditions:
                description: The state of the work.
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
                description: The last reconcile request that was handled.
                type: string
              latestRef:
                description: The chosen image.
                properties:
                  digest:
                    description: Its digest, if the policy asks for it.
                    type: string
                  name:
                    description: Its name, as the ImageRepository has it.
                    type: string
                  tag:
                    description: Its tag.
                    type: string
                required:
                - name
                - tag
                type: object
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              observedPreviousRef:
                description: The image that was chosen before it.
                properties:
                  digest:
                    description: Its digest, if the policy asks for it.
                    type: string
                  name:
                    description: Its name, as the ImageRepository has it.
                    type: string
                  tag:
                    description: Its tag.
                    type: string
                required:
                - name
                - tag
                type: object
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
