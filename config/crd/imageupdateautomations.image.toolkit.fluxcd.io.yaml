# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: imageupdateautomations.image.toolkit.fluxcd.io
spec:
  group: image.toolkit.fluxcd.io
  names:
    categories:
    - all
    - fluxcd
    - fluxcd-images
    kind: ImageUpdateAutomation
    plural: imageupdateautomations
    shortNames:
    - iua
    - imgupd
    - imgauto
    singular: imageupdateautomation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    - jsonPath: .status.lastAutomationRunTime
      name: Last run
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Commits the images that policies have chosen.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which files to update, and how to commit them.
            properties:
              git:
                description: What to check out, and how to commit and push.
                properties:
                  checkout:
                    description: 'What to start from. Default: the GitRepository''s
                      ref.'
                    properties:
                      ref:
                        description: A branch, a tag or a commit.
                        properties:
                          branch:
                            description: A branch.
                            type: string
                          commit:
                            description: A commit's full hash. With a branch, only
                              that branch is searched for it.
                            type: string
                          name:
                            description: A full reference, such as refs/pull/7/head.
                            type: string
                          semver:
                            description: A range of versions; the newest tag in it
                              is taken.
                            type: string
                          tag:
                            description: A tag.
                            type: string
                        type: object
                    required:
                    - ref
                    type: object
                  commit:
                    description: How to commit.
                    properties:
                      author:
                        description: The author, who is also the committer.
                        properties:
                          email:
                            description: The email address.
                            type: string
                          name:
                            description: 'Default: pawl.'
                            type: string
                        required:
                        - email
                        type: object
                      messageTemplate:
                        description: A Go template for the message.
                        type: string
                      messageTemplateValues:
                        additionalProperties:
                          type: string
                        description: What the template gets as .Values.
                        type: object
                      signingKey:
                        description: The key to sign with.
                        properties:
                          secretRef:
                            description: A Secret with git.asc and perhaps passphrase,
                              or for SSH with identity and perhaps password.
                            properties:
                              name:
                                description: Its name.
                                type: string
                            required:
                            - name
                            type: object
                          type:
                            description: The format of a signing key.
                            enum:
                            - gpg
                            - ssh
                            type: string
                        required:
                        - secretRef
                        type: object
                    required:
                    - author
                    type: object
                  push:
                    description: 'Where to push. Default: to the branch that was checked
                      out.'
                    properties:
                      branch:
                        description: A branch, which is made from the checked-out
                          commit if it does not exist.
                        type: string
                      options:
                        additionalProperties:
                          type: string
                        description: Push options for the server.
                        type: object
                      refspec:
                        description: SOURCE:DESTINATION, for a second reference that
                          gets the commit.
                        type: string
                    type: object
                required:
                - commit
                type: object
              interval:
                description: How often to look at the repository.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              policySelector:
                description: 'Which ImagePolicies of this namespace to use. Default:
                  all.'
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that
                        contains values, a key, and an operator that relates the key
                        and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to
                            a set of values. Valid operators are In, NotIn, Exists
                            and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the
                            operator is In or NotIn, the values array must be non-empty.
                            If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single
                      {key,value} in the matchLabels map is equivalent to an element
                      of matchExpressions, whose key field is "key", the operator
                      is "In", and the values array contains only "value". The requirements
                      are ANDed.
                    type: object
                type: object
              sourceRef:
                description: The GitRepository whose URL and login are used.
                properties:
                  apiVersion:
                    description: The API version of the kind.
                    type: string
                  kind:
                    default: GitRepository
                    description: The kind.
                    enum:
                    - GitRepository
                    type: string
                  name:
                    description: Its name.
                    type: string
                  namespace:
                    description: 'Default: the namespace of the ImageUpdateAutomation.'
                    type: string
                required:
                - kind
                - name
                type: object
              suspend:
                description: Stop reconciling this object.
                type: boolean
              update:
                default:
                  strategy: Setters
                description: Where to look for markers.
                properties:
                  path:
                    description: 'A folder or a file. Default: the whole repository.'
                    type: string
                  strategy:
                    default: Setters
                    description: How values are marked.
                    enum:
                    - Setters
                    type: string
                type: object
            required:
            - interval
            - sourceRef
            type: object
          status:
            default:
              observedGeneration: -1
            description: The state of an ImageUpdateAutomation.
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
              lastAutomationRunTime:
                description: When it last ran.
                format: date-time
                type: string
              lastHandledReconcileAt:
                description: The last reconcile request that was handled.
                type: string
              lastPushCommit:
                description: The last commit that it pushed.
                type: string
              lastPushTime:
                description: When it pushed that.
                format: date-time
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              observedPolicies:
                additionalProperties:
                  description: One image.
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
                description: The images that it last wrote, by policy.
                type: object
              observedSourceRevision:
                description: The revision that it last checked out, or made there.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
