# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gitrepositories.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: GitRepository
    plural: gitrepositories
    shortNames:
    - gitrepo
    singular: gitrepository
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.url
      name: URL
      type: string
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
        description: The files of a Git commit, kept up to date.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which commit to take, and from where.
            properties:
              ignore:
                description: Files to leave out of the artifact, in the format of
                  .gitignore. Applies after .sourceignore.
                type: string
              include:
                description: Other GitRepositories whose files are added to the artifact.
                items:
                  description: Files from another GitRepository.
                  properties:
                    fromPath:
                      description: 'The file or folder to take. Default: everything.'
                      type: string
                    repository:
                      description: The GitRepository.
                      properties:
                        name:
                          description: Its name.
                          type: string
                      required:
                      - name
                      type: object
                    toPath:
                      description: 'Where to put it. Default: the GitRepository''s
                        name.'
                      type: string
                  required:
                  - repository
                  type: object
                type: array
              interval:
                description: How often to look for a new commit.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              provider:
                description: Who issues the credentials for a Git server.
                enum:
                - generic
                - aws
                - azure
                - github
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
              recurseSubmodules:
                description: Also take the files of submodules.
                type: boolean
              ref:
                description: 'What to follow. Default: the branch master.'
                properties:
                  branch:
                    description: A branch.
                    type: string
                  commit:
                    description: A commit's full hash. With a branch, only that branch
                      is searched for it.
                    type: string
                  name:
                    description: A full reference, such as refs/pull/7/head.
                    type: string
                  semver:
                    description: A range of versions; the newest tag in it is taken.
                    type: string
                  tag:
                    description: A tag.
                    type: string
                type: object
              secretRef:
                description: 'A Secret. For HTTP: username and password, or bearerToken;
                  ca.crt, tls.crt, tls.key. For SSH: identity, known_hosts, password.'
                properties:
                  name:
                    description: Its name.
                    type: string
                required:
                - name
                type: object
              serviceAccountName:
                description: The ServiceAccount whose cloud identity logs in.
                type: string
              sparseCheckout:
                description: Take only these folders.
                items:
                  type: string
                type: array
              suspend:
                description: Stop reconciling this object.
                type: boolean
              timeout:
                default: 60s
                description: How long one fetch may take.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
              url:
                description: The repository's address.
                pattern: ^(http|https|ssh)://.*$
                type: string
              verify:
                description: Require a valid signature.
                properties:
                  mode:
                    default: HEAD
                    description: What must be signed.
                    enum:
                    - HEAD
                    - head
                    - Tag
                    - TagAndHEAD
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
                - secretRef
                type: object
            required:
            - interval
            - url
            type: object
            x-kubernetes-validations:
            - message: serviceAccountName needs the provider aws or azure
              rule: '!has(self.serviceAccountName) || (has(self.provider) && self.provider
                in [''aws'', ''azure''])'
          status:
            default:
              observedGeneration: -1
            description: The state of a GitRepository.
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
              includedArtifacts:
                description: The artifacts that were included, in the order of include.
                items:
                  description: A file that a source has fetched and now serves.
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
              observedInclude:
                description: The value of include that went into the artifact.
                items:
                  description: Files from another GitRepository.
                  properties:
                    fromPath:
                      description: 'The file or folder to take. Default: everything.'
                      type: string
                    repository:
                      description: The GitRepository.
                      properties:
                        name:
                          description: Its name.
                          type: string
                      required:
                      - name
                      type: object
                    toPath:
                      description: 'Where to put it. Default: the GitRepository''s
                        name.'
                      type: string
                  required:
                  - repository
                  type: object
                type: array
              observedRecurseSubmodules:
                description: The value of recurseSubmodules that went into the artifact.
                type: boolean
              observedSparseCheckout:
                description: The value of sparseCheckout that went into the artifact.
                items:
                  type: string
                type: array
              sourceVerificationMode:
                description: Which signatures were checked.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
