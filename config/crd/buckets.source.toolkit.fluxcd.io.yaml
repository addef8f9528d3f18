# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: buckets.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: Bucket
    plural: buckets
    singular: bucket
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.endpoint
      name: Endpoint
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
        description: The objects in a bucket, kept up to date.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which objects to take, and from which store.
            properties:
              bucketName:
                description: The bucket.
                type: string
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
              endpoint:
                description: The store's host, with a port if it needs one.
                type: string
              ignore:
                description: Files to leave out of the artifact, in the format of
                  .gitignore. Applies after .sourceignore.
                type: string
              insecure:
                description: Talk to the store without TLS.
                type: boolean
              interval:
                description: How often to look for changes.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              prefix:
                description: Take only the objects whose keys start with this.
                type: string
              provider:
                default: generic
                description: Whose store it is; generic is any that speaks S3.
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
              region:
                description: 'The bucket''s region. Default: the one that the store
                  names.'
                type: string
              secretRef:
                description: A Secret with the keys accesskey and secretkey.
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
              sts:
                description: A service that issues temporary credentials.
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
                  endpoint:
                    description: Its address.
                    pattern: ^(http|https)://.*$
                    type: string
                  provider:
                    description: How it knows who asks.
                    enum:
                    - aws
                    - ldap
                    type: string
                  secretRef:
                    description: A Secret with the keys username and password.
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                required:
                - endpoint
                - provider
                type: object
              suspend:
                description: Stop reconciling this object.
                type: boolean
              timeout:
                default: 60s
                description: How long one fetch may take.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m))+$
                type: string
            required:
            - bucketName
            - endpoint
            - interval
            type: object
            x-kubernetes-validations:
            - message: sts must be aws with the provider aws, or ldap with the provider
                generic
              rule: '!has(self.sts) || [self.provider, self.sts.provider] in [[''aws'',
                ''aws''], [''generic'', ''ldap'']]'
            - message: only the sts provider ldap takes a secretRef or a certSecretRef
              rule: '!has(self.sts) || self.sts.provider == ''ldap'' || !(has(self.sts.secretRef)
                || has(self.sts.certSecretRef))'
            - message: serviceAccountName needs a cloud provider and no secretRef
              rule: '!has(self.serviceAccountName) || !(self.provider == ''generic''
                || has(self.secretRef))'
          status:
            default:
              observedGeneration: -1
            description: The state of a Bucket.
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
              url:
                description: Where the newest artifact can be downloaded.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
