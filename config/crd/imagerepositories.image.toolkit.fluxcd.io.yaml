# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: imagerepositories.image.toolkit.fluxcd.io
spec:
  group: image.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-images
    kind: ImageRepository
    plural: imagerepositories
    shortNames:
    - imgrepo
    - imagerepo
    singular: imagerepository
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.image
      name: Image
      type: string
    - jsonPath: .status.lastScanResult.tagCount
      name: Tags
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .status.lastScanResult.scanTime
      name: Last scan
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: The tags of an image, kept up to date.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which image to scan, and how to reach its registry.
            properties:
              accessFrom:
                description: The other namespaces whose ImagePolicies may use this
                  object.
                properties:
                  namespaceSelectors:
                    description: A namespace is chosen if any of these matches it.
                    items:
                      description: Matches namespaces by their labels.
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: All of these must be present.
                          type: object
                      type: object
                    type: array
                required:
                - namespaceSelectors
                type: object
              certSecretRef:
                description: A Secret with ca.crt to trust, and tls.crt and tls.key
                  to present.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              exclusionList:
                default:
                - ^.*\.sig$
                description: Regular expressions for the tags to leave out.
                items:
                  type: string
                maxItems: 25
                type: array
              image:
                description: The image's name, without a scheme or a tag.
                type: string
              insecure:
                description: Allow a registry without TLS.
                type: boolean
              interval:
                description: How often to scan.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              provider:
                default: generic
                description: The cloud whose workload identity logs in.
                enum:
                - generic
                - aws
                - azure
                - gcp
                type: string
              proxySecretRef:
                description: A Secret with the address of a proxy, and optionally
                  its username and password.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              secretRef:
                description: An image pull Secret.
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              serviceAccountName:
                description: A ServiceAccount whose image pull Secrets, or whose cloud
                  identity, is used.
                maxLength: 253
                type: string
              suspend:
                description: Stop reconciling this object.
                type: boolean
              timeout:
                description: 'How long one scan may take. Default: the interval, but
                  between one and ten minutes.'
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
            required:
            - image
            - interval
            type: object
          status:
            default:
              observedGeneration: -1
            description: The state of an ImageRepository.
            properties:
              canonicalImageName:
                description: The image's name, with the registry and `library/` spelled
                  out.
                type: string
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
              lastScanResult:
                description: The last scan that succeeded.
                properties:
                  latestTags:
                    description: The last ten tags in alphabetical order, the last
                      first.
                    items:
                      type: string
                    type: array
                  revision:
                    description: A checksum of the tags.
                    type: string
                  scanTime:
                    description: When it ended.
                    format: date-time
                    type: string
                  tagCount:
                    description: How many tags are not excluded.
                    format: int
                    type: integer
                required:
                - tagCount
                type: object
              observedExclusionList:
                description: The value of exclusionList in that scan.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
