# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rolloutpolicies.pawl.dev
spec:
  group: pawl.dev
  names:
    kind: RolloutPolicy
    plural: rolloutpolicies
    singular: rolloutpolicy
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.targetRef.name
      name: Target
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
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: How the pods of one workload are replaced.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How the pods of one workload are replaced.
            properties:
              drain:
                description: Let each old pod drain before it is deleted.
                properties:
                  container:
                    description: 'The container that holds the connections. Default:
                      the one that declares the request''s port, or else the first.'
                    type: string
                  fallback:
                    description: Another way to make a pod unhealthy.
                    enum:
                    - None
                    - SIGTERM
                    type: string
                  gracefulShutdownDeleteDelaySeconds:
                    description: 'How long a pod lives on once it is unhealthy. Default:
                      0, which drains nothing.'
                    format: uint32
                    maximum: 31536000
                    minimum: 0
                    type: integer
                  markUnhealthy:
                    description: The request that makes a pod fail its readiness probe.
                      Without it, a pod takes new connections to the end.
                    properties:
                      method:
                        description: The method of a request.
                        enum:
                        - GET
                        - POST
                        - PUT
                        - DELETE
                        type: string
                      path:
                        description: Its path, with any query.
                        maxLength: 2048
                        pattern: ^/[-A-Za-z0-9._~!$&'()*+,;=:@%/?]*$
                        type: string
                      port:
                        description: The pod's port.
                        format: uint16
                        maximum: 65535
                        minimum: 1
                        type: integer
                    required:
                    - path
                    - port
                    type: object
                type: object
                x-kubernetes-validations:
                - message: fallback needs markUnhealthy
                  rule: has(self.markUnhealthy) || !has(self.fallback) || self.fallback
                    == 'None'
              etcd:
                description: The pods are the members of one etcd cluster, whose quorum
                  is to be kept.
                properties:
                  certSecretRef:
                    description: Use TLS, with this Secret's ca.crt, and its tls.crt
                      and tls.key if it has them.
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  container:
                    description: The container that runs etcd.
                    type: string
                  port:
                    description: The port for clients.
                    format: uint16
                    maximum: 65535
                    minimum: 1
                    type: integer
                  secretRef:
                    description: 'Log in with this Secret''s username (default: root)
                      and password.'
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              serviceAccountName:
                description: A ServiceAccount in this namespace whose rights the work
                  is limited to.
                maxLength: 253
                minLength: 1
                type: string
              suspend:
                description: Replace and drain no pod. The workload stays as the policy
                  has set it up, so a rollout pauses.
                type: boolean
              targetRef:
                description: The workload, in this namespace.
                properties:
                  kind:
                    description: Its kind.
                    enum:
                    - StatefulSet
                    - Deployment
                    type: string
                  name:
                    description: Its name.
                    maxLength: 253
                    minLength: 1
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - kind
                - name
                type: object
              updateStrategy:
                description: Who replaces a StatefulSet's pods.
                enum:
                - OnDelete
                - RollingUpdate
                type: string
            required:
            - targetRef
            type: object
            x-kubernetes-validations:
            - message: set etcd, drain or both
              rule: has(self.etcd) || has(self.drain)
            - message: etcd and updateStrategy need a StatefulSet
              rule: self.targetRef.kind == 'StatefulSet' || !(has(self.etcd) || has(self.updateStrategy))
            - message: targetRef is immutable
              rule: self.targetRef == oldSelf.targetRef
          status:
            default:
              observedGeneration: -1
            description: The state of a rollout.
            properties:
              alarms:
                description: The alarms that etcd has raised.
                items:
                  type: string
                type: array
              blockedBy:
                description: What that step waits for.
                type: string
              conditions:
                description: Ready, Reconciling, and Drifted if volume claims differ
                  from their templates.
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
              drainingUntil:
                description: When the drain ends that the rollout waits for.
                format: date-time
                type: string
              lastHandledReconcileAt:
                description: The last reconcile request that was handled.
                type: string
              lastUpdateDuration:
                description: How long the last update took.
                pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                type: string
              members:
                description: A StatefulSet's pods and etcd's members, or a Deployment's
                  draining pods.
                items:
                  description: A pod, or a member of etcd that has none.
                  properties:
                    id:
                      description: Its ID in etcd, in hexadecimal.
                      type: string
                    message:
                      description: Why it is not healthy, or how far it has drained.
                      type: string
                    name:
                      description: The pod's name, or else the member's.
                      type: string
                    raftLag:
                      description: How many committed raft entries it has yet to apply.
                      format: int64
                      type: integer
                    revision:
                      description: The pod's revision.
                      type: string
                    role:
                      description: A member's part in etcd.
                      enum:
                      - Leader
                      - Follower
                      - Learner
                      type: string
                    state:
                      description: How it is doing.
                      enum:
                      - Missing
                      - Terminating
                      - Dead
                      - Starting
                      - Unready
                      - CatchingUp
                      - Healthy
                      - Draining
                      type: string
                    version:
                      description: Its version of etcd.
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              nextStep:
                description: What pawl does next.
                type: string
              observedGeneration:
                description: The generation that this describes.
                format: int64
                type: integer
              updateRevision:
                description: The revision that a StatefulSet's pods should have.
                type: string
              updateStartedAt:
                description: When the update that is under way began.
                format: date-time
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
