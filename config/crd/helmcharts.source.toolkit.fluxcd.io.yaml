# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: helmcharts.source.toolkit.fluxcd.io
spec:
  group: source.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-sources
    kind: HelmChart
    plural: helmcharts
    shortNames:
    - hc
    singular: helmchart
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.chart
      name: Chart
      type: string
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.sourceRef.kind
      name: Source Kind
      type: string
    - jsonPath: .spec.sourceRef.name
      name: Source Name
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
        description: A chart, kept at the newest version in a range.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which chart to take, and from where.
            properties:
              chart:
                description: The chart's name in a HelmRepository, or its path in
                  any other source.
                type: string
              ignoreMissingValuesFiles:
                description: Pass over valuesFiles that do not exist.
                type: boolean
              interval:
                description: How often to look for a newer version.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              reconcileStrategy:
                default: ChartVersion
                description: 'What makes a new artifact: a new chart version, or any
                  new revision of the source.'
                enum:
                - ChartVersion
                - Revision
                type: string
              sourceRef:
                description: The source that holds the chart.
                properties:
                  apiVersion:
                    description: Its API version.
                    type: string
                  kind:
                    description: Its kind.
                    enum:
                    - HelmRepository
                    - GitRepository
                    - Bucket
                    type: string
                  name:
                    description: Its name.
                    type: string
                required:
                - kind
                - name
                type: object
              suspend:
                description: Stop reconciling this object.
                type: boolean
              valuesFiles:
                description: Files that are merged, in order, to replace the chart's
                  default values.
                items:
                  type: string
                type: array
              verify:
                description: Require a valid signature on a chart from an OCI registry.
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
                required:
                - provider
                type: object
              version:
                default: '*'
                description: A version or a semver range. Only a HelmRepository offers
                  a choice.
                type: string
            required:
            - chart
            - interval
            - sourceRef
            type: object
            x-kubernetes-validations:
            - message: verify needs a sourceRef of kind HelmRepository
              rule: '!has(self.verify) || self.sourceRef.kind == ''HelmRepository'''
          status:
            default:
              observedGeneration: -1
            description: The state of a HelmChart.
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
              observedChartName:
                description: The name in the artifact's Chart.yaml.
                type: string
              observedGeneration:
                description: The last generation that was reconciled to an end.
                format: int64
                type: integer
              observedSourceArtifactRevision:
                description: The revision of the source that the artifact came from.
                type: string
              observedValuesFiles:
                description: The valuesFiles that went into the artifact.
                items:
                  type: string
                type: array
              url:
                description: Where the newest artifact can be downloaded.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
