# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ocirepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: OCIRepository
    plural: ocirepositories
    shortNames:
    - ocirepo
    singular: ocirepository
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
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
        description: An artifact in an OCI registry, kept up to date.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which artifact to take, and from which registry.
            properties:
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
              ignore:
                description: Files to leave out of the artifact, in the format of
                  .gitignore. Applies after .sourceignore.
                type: string
              insecure:
                description: Allow a registry without TLS.
                type: boolean
              interval:
                description: How often to look for a new artifact.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              layerSelector:
                description: 'Which layer to take, and how. Default: extract the first.'
                properties:
                  mediaType:
                    description: The first layer of this type is taken.
                    type: string
                  operation:
                    description: How a layer becomes an artifact.
                    enum:
                    - extract
                    - copy
                    type: string
                type: object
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
              ref:
                description: 'What to follow. Default: the tag latest.'
                properties:
                  digest:
                    description: A manifest's digest, as sha256:HEX.
                    type: string
                  semver:
                    description: A range of versions; the newest tag in it is taken.
                    type: string
                  semverFilter:
                    description: A regular expression that a tag must match to count
                      for semver.
                    type: string
                  tag:
                    description: A tag.
                    type: string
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
                description: A ServiceAccount whose image pull Secrets are used.
                type: string
              suspend:
                description: Stop reconciling this object.
                type: boolean
              timeout:
                default: 60s
                description: How long one fetch may take.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
              url:
                description: The repository's address, without a tag.
                pattern: ^oci://.*$
                type: string
              verify:
                description: Require a valid signature.
                properties:
                  matchOIDCIdentity:
                    description: 'For keyless signatures: the certificate must match
                      one of these.'
                    items:
                      description: The identity in a signing certificate.
                      properties:
                        issuer:
                          description: A regular expression for the issuer.
                          type: string
                        subject:
                          description: A regular expression for the subject.
                          type: string
                      required:
                      - issuer
                      - subject
                      type: object
                    type: array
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
                  trustedRootSecretRef:
                    description: A Secret with the trusted_root.json of a private
                      Sigstore.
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
            required:
            - interval
            - url
            type: object
          status:
            default:
              observedGeneration: -1
            description: The state of an OCIRepository.
            properties:
              artifact:
                description: The result of the last fetch that succeeded.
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
                description: Ready, ArtifactInStorage, SourceVerified, and while they
                  hold FetchFailed, Reconciling and Stalled.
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
                description: The last generation that was reconciled to an end.
                format: int64
                type: integer
              observedIgnore:
                description: The value of ignore that went into the artifact.
                type: string
              observedLayerSelector:
                description: The value of layerSelector that went into the artifact.
                properties:
                  mediaType:
                    description: The first layer of this type is taken.
                    type: string
                  operation:
                    description: How a layer becomes an artifact.
                    enum:
                    - extract
                    - copy
                    type: string
                type: object
              url:
                description: Where the newest artifact can be downloaded.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
