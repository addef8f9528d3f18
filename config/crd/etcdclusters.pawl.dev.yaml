# Generated from api/ by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: etcdclusters.pawl.dev
spec:
  group: pawl.dev
  names:
    kind: EtcdCluster
    plural: etcdclusters
    singular: etcdcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="BackedUp")].status
      name: BackedUp
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Status
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An etcd that pawl runs, backs up and repairs.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: An etcd that pawl runs, backs up and repairs.
            properties:
              agentImage:
                description: 'The image of pawl that the agent is taken from. Default:
                  the one that this cluster began with.'
                maxLength: 1024
                minLength: 1
                type: string
              backup:
                description: Where and how often each shard on a PersistentVolume
                  is backed up.
                properties:
                  deltaPeriod:
                    description: 'How often to save what has changed. Default: 5s.'
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  encryption:
                    description: 'The keys that the backup is encrypted with. Default:
                      it is only compressed.'
                    properties:
                      secretRef:
                        description: A Secret with age identities, under keys that
                          end in .agekey.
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
                  endpoint:
                    description: 'The store''s URL. Default: the cloud''s own.'
                    maxLength: 512
                    pattern: ^https?://[^?#@ ]+$
                    type: string
                  fullSchedule:
                    description: 'When to take a full snapshot, as a cron expression
                      in UTC. Default: each hour.'
                    maxLength: 128
                    type: string
                  keep:
                    description: 'The full snapshots that stay beyond the retention.
                      Default: none.'
                    properties:
                      daily:
                        description: Days, in UTC.
                        format: uint16
                        maximum: 65535
                        minimum: 0
                        type: integer
                      hourly:
                        description: Hours.
                        format: uint16
                        maximum: 65535
                        minimum: 0
                        type: integer
                      weekly:
                        description: Weeks, from Monday to Sunday.
                        format: uint16
                        maximum: 65535
                        minimum: 0
                        type: integer
                    type: object
                  region:
                    description: 'S3''s region. Default: us-east-1.'
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  retention:
                    description: 'How far back a restore can go. Default: 72h.'
                    pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    type: string
                  secretRef:
                    description: 'The keys. S3: accesskey, secretkey. GCS: serviceaccount.
                      Azure: accountName, and accountKey or sasKey. Any: ca.crt.'
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  serviceAccountName:
                    description: A ServiceAccount whose cloud identity logs in, in
                      place of keys. The pods then run as it.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  url:
                    description: s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX.
                    maxLength: 512
                    pattern: ^(s3|gs|az)://[a-z0-9][-._a-z0-9]*(/[-_A-Za-z0-9][-._A-Za-z0-9]*)*/?$
                    type: string
                  verifySchedule:
                    description: 'When to rehearse a restore, as a cron expression
                      in UTC. Default: every 24 hours.'
                    maxLength: 128
                    type: string
                required:
                - url
                type: object
              containerResources:
                description: The CPU and memory of the default shard's etcd containers.
                properties:
                  limits:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: The most that it may use.
                    type: object
                  requests:
                    additionalProperties:
                      x-kubernetes-int-or-string: true
                    description: What is set aside for it.
                    type: object
                type: object
              defragmentationWindow:
                description: 'When members may be defragmented, such as "Sat,Sun 01:00-05:00
                  Europe/Berlin". Default: at any time.'
                maxLength: 1024
                minLength: 1
                type: string
              deletionPolicy:
                description: What becomes of the volumes. Backups always stay.
                enum:
                - Retain
                - Delete
                type: string
              endpoints:
                description: 'Unmanaged only: the default shard''s URLs.'
                items:
                  maxLength: 267
                  pattern: ^https?://[-.:A-Za-z0-9\[\]]+$
                  type: string
                maxItems: 9
                minItems: 1
                type: array
              image:
                description: An image with etcd and etcdutl on its PATH, 3.5.10 or
                  later.
                maxLength: 1024
                minLength: 1
                type: string
              imagePullSecrets:
                description: Secrets for pulling both images.
                items:
                  description: An object in the same namespace.
                  properties:
                    name:
                      description: Its name.
                      type: string
                  required:
                  - name
                  type: object
                type: array
              managementType:
                default: Managed
                description: Whether pawl runs it.
                enum:
                - Managed
                - Unmanaged
                type: string
              networkPolicy:
                description: Makes a NetworkPolicy for each shard, under which only
                  its members reach the port for peers.
                properties:
                  clients:
                    description: 'Port 2379. Default: anyone.'
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 32
                    minItems: 1
                    type: array
                  metrics:
                    description: 'Port 2381. Default: anyone.'
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 32
                    minItems: 1
                    type: array
                type: object
              priorityClassName:
                description: The PriorityClass of every shard's pods.
                maxLength: 253
                minLength: 1
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              quota:
                description: 'The size that each database may reach. Default: a quarter
                  of its volume, and at most 8Gi.'
                pattern: ^[1-9][0-9]{0,5}[MGT]i?$
                type: string
              recovery:
                description: What pawl does by itself after a disaster.
                properties:
                  onQuorumLoss:
                    description: Who recovers a cluster in which most members have
                      lost their data.
                    enum:
                    - Manual
                    - Automatic
                    type: string
                type: object
              replicas:
                description: 'The default shard''s members: 1, 3 or 5. Default: 3.'
                enum:
                - 1
                - 3
                - 5
                format: uint8
                maximum: 255
                minimum: 0
                type: integer
              restoreFrom:
                description: Another cluster's backup or snapshot, to begin from.
                  Only the first start reads it.
                properties:
                  encryption:
                    description: 'The keys that the backup is encrypted with. Default:
                      it is only compressed.'
                    properties:
                      secretRef:
                        description: A Secret with age identities, under keys that
                          end in .agekey.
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
                  endpoint:
                    description: 'The store''s URL. Default: the cloud''s own.'
                    maxLength: 512
                    pattern: ^https?://[^?#@ ]+$
                    type: string
                  region:
                    description: 'S3''s region. Default: us-east-1.'
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                  revision:
                    description: 'The last revision to restore. Default: the newest.'
                    format: int64
                    minimum: 1
                    type: integer
                  secretRef:
                    description: 'The keys. S3: accesskey, secretkey. GCS: serviceaccount.
                      Azure: accountName, and accountKey or sasKey. Any: ca.crt.'
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  serviceAccountName:
                    description: A ServiceAccount whose cloud identity logs in, in
                      place of keys. The pods then run as it.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  snapshotFile:
                    description: The name of a file from `etcdctl snapshot save` in
                      the folder at url, to restore instead of a backup of pawl's.
                      It may be packed by gzip or age.
                    maxLength: 255
                    pattern: ^[-_A-Za-z0-9][-+:._A-Za-z0-9]*$
                    type: string
                  snapshotOnly:
                    description: Restore the last full snapshot that was taken by
                      that revision or moment, and no later changes.
                    type: boolean
                  time:
                    description: 'The moment to restore. Default: the newest.'
                    format: date-time
                    type: string
                  url:
                    description: s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX.
                    maxLength: 512
                    pattern: ^(s3|gs|az)://[a-z0-9][-._a-z0-9]*(/[-_A-Za-z0-9][-._A-Za-z0-9]*)*/?$
                    type: string
                required:
                - url
                type: object
                x-kubernetes-validations:
                - message: give revision or time, not both
                  rule: '!has(self.revision) || !has(self.time)'
                - message: 'snapshotFile is restored whole: it takes no revision,
                    time or snapshotOnly'
                  rule: '!has(self.snapshotFile) || !(has(self.revision) || has(self.time)
                    || (has(self.snapshotOnly) && self.snapshotOnly))'
              scheduling:
                description: Where the default shard's pods may run.
                minProperties: 1
                properties:
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: The labels that a node must have.
                    maxProperties: 16
                    minProperties: 1
                    type: object
                  spreadOver:
                    description: 'What the pods must be spread over, even if one then
                      cannot run. Default: they only prefer that.'
                    items:
                      description: What can fail as a whole.
                      enum:
                      - Nodes
                      - Zones
                      type: string
                    maxItems: 2
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  tolerations:
                    description: The taints that the pods put up with.
                    items:
                      description: A pod's toleration.
                      properties:
                        effect:
                          description: 'The taint''s effect. Default: any.'
                          type: string
                        key:
                          description: 'The taint''s key. Default: any.'
                          type: string
                        operator:
                          description: 'Equal or Exists. Default: Equal.'
                          type: string
                        tolerationSeconds:
                          description: 'How long to put up with NoExecute. Default:
                            for ever.'
                          format: int64
                          type: integer
                        value:
                          description: The taint's value.
                          type: string
                      type: object
                    maxItems: 16
                    minItems: 1
                    type: array
                type: object
              serviceAccountName:
                description: A ServiceAccount in this namespace whose rights the work
                  is limited to.
                maxLength: 253
                minLength: 1
                type: string
              shards:
                description: More clusters of etcd, each for some kinds of resource.
                  They are fixed at creation.
                items:
                  description: An etcd for some kinds of resource.
                  properties:
                    containerResources:
                      description: The CPU and memory of its etcd containers.
                      properties:
                        limits:
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                          description: The most that it may use.
                          type: object
                        requests:
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                          description: What is set aside for it.
                          type: object
                      type: object
                    endpoints:
                      description: 'Unmanaged only: its URLs.'
                      items:
                        maxLength: 267
                        pattern: ^https?://[-.:A-Za-z0-9\[\]]+$
                        type: string
                      maxItems: 9
                      minItems: 1
                      type: array
                    name:
                      description: Its name.
                      maxLength: 48
                      minLength: 1
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    replicas:
                      description: 'Its members: 1, 3 or 5.'
                      enum:
                      - 1
                      - 3
                      - 5
                      format: uint8
                      maximum: 255
                      minimum: 0
                      type: integer
                    resources:
                      description: What the API server keeps in it.
                      items:
                        description: A kind of resource.
                        properties:
                          apiGroup:
                            description: Its group. Empty for the core group.
                            maxLength: 253
                            pattern: ^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$
                            type: string
                          resource:
                            description: Its plural name.
                            maxLength: 63
                            minLength: 1
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                            type: string
                        required:
                        - apiGroup
                        - resource
                        type: object
                      maxItems: 20
                      minItems: 1
                      type: array
                      x-kubernetes-list-map-keys:
                      - apiGroup
                      - resource
                      x-kubernetes-list-type: map
                    scheduling:
                      description: Where its pods may run.
                      minProperties: 1
                      properties:
                        nodeSelector:
                          additionalProperties:
                            type: string
                          description: The labels that a node must have.
                          maxProperties: 16
                          minProperties: 1
                          type: object
                        spreadOver:
                          description: 'What the pods must be spread over, even if
                            one then cannot run. Default: they only prefer that.'
                          items:
                            description: What can fail as a whole.
                            enum:
                            - Nodes
                            - Zones
                            type: string
                          maxItems: 2
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: set
                        tolerations:
                          description: The taints that the pods put up with.
                          items:
                            description: A pod's toleration.
                            properties:
                              effect:
                                description: 'The taint''s effect. Default: any.'
                                type: string
                              key:
                                description: 'The taint''s key. Default: any.'
                                type: string
                              operator:
                                description: 'Equal or Exists. Default: Equal.'
                                type: string
                              tolerationSeconds:
                                description: 'How long to put up with NoExecute. Default:
                                  for ever.'
                                format: int64
                                type: integer
                              value:
                                description: The taint's value.
                                type: string
                            type: object
                          maxItems: 16
                          minItems: 1
                          type: array
                      type: object
                    storage:
                      description: Where it keeps its data.
                      properties:
                        persistentVolume:
                          description: Each member's claim.
                          properties:
                            size:
                              description: 'Its size, which may grow. Default: 8Gi.'
                              maxLength: 8
                              pattern: ^[1-9][0-9]{0,5}[MGT]i?$
                              type: string
                            storageClassName:
                              description: 'Its class. Default: the cluster''s.'
                              maxLength: 253
                              minLength: 1
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          type: object
                        type:
                          default: PersistentVolume
                          description: The kind of volume.
                          enum:
                          - PersistentVolume
                          - EmptyDir
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: EmptyDir takes no persistentVolume, and so no storage
                          class
                        rule: self.type != 'EmptyDir' || !has(self.persistentVolume)
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: the names client, peer and default are reserved
                    rule: '!(self.name in [''client'', ''peer'', ''default''])'
                  - message: a shard's resources are immutable
                    rule: self.resources == oldSelf.resources
                  - message: a shard's replicas are immutable
                    rule: has(self.replicas) == has(oldSelf.replicas) && (!has(self.replicas)
                      || self.replicas == oldSelf.replicas)
                  - message: a shard has the size of the default shard
                    rule: '!has(self.storage) || !has(self.storage.persistentVolume)
                      || !has(self.storage.persistentVolume.size)'
                maxItems: 10
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              storage:
                description: Where the default shard keeps its data.
                properties:
                  persistentVolume:
                    description: Each member's claim.
                    properties:
                      size:
                        description: 'Its size, which may grow. Default: 8Gi.'
                        maxLength: 8
                        pattern: ^[1-9][0-9]{0,5}[MGT]i?$
                        type: string
                      storageClassName:
                        description: 'Its class. Default: the cluster''s.'
                        maxLength: 253
                        minLength: 1
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    type: object
                  type:
                    default: PersistentVolume
                    description: The kind of volume.
                    enum:
                    - PersistentVolume
                    - EmptyDir
                    type: string
                type: object
                x-kubernetes-validations:
                - message: EmptyDir takes no persistentVolume, and so no storage class
                  rule: self.type != 'EmptyDir' || !has(self.persistentVolume)
              suspend:
                description: Change and repair nothing. etcd and its backups go on.
                type: boolean
              tls:
                description: 'The certificates. Default: pawl makes them.'
                properties:
                  clientSecretRef:
                    description: What clients show, pawl among them.
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  mode:
                    default: Managed
                    description: Where they come from.
                    enum:
                    - Managed
                    - Secret
                    - Disabled
                    type: string
                  peerSecretRef:
                    description: What members show to each other.
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                  serverSecretRef:
                    description: What members show to clients.
                    properties:
                      name:
                        description: Its name.
                        type: string
                    required:
                    - name
                    type: object
                type: object
              updateStrategy:
                description: Who replaces a StatefulSet's pods.
                enum:
                - OnDelete
                - RollingUpdate
                type: string
              version:
                description: 'etcd''s version. Default: read from the image''s tag.'
                maxLength: 64
                type: string
            type: object
            x-kubernetes-validations:
            - message: managementType is immutable
              rule: self.managementType == oldSelf.managementType
            - message: a Managed cluster needs image, and replicas on each shard,
                and takes no endpoints
              rule: self.managementType != 'Managed' || (has(self.image) && !has(self.endpoints)
                && (!has(self.shards) || self.shards.all(s, has(s.replicas) && !has(s.endpoints))))
            - message: an Unmanaged cluster needs endpoints, and so does each of its
                shards
              rule: self.managementType != 'Unmanaged' || (has(self.endpoints) &&
                (!has(self.shards) || self.shards.all(s, has(s.endpoints))))
            - message: 'an Unmanaged cluster deploys nothing: it takes no image, replicas,
                storage, backup, restoreFrom, recovery or scheduling'
              rule: self.managementType != 'Unmanaged' || !(has(self.image) || has(self.replicas)
                || has(self.storage) || has(self.backup) || has(self.restoreFrom)
                || has(self.recovery) || has(self.scheduling) || (has(self.shards)
                && self.shards.exists(s, has(s.replicas) || has(s.storage) || has(s.scheduling))))
            - message: shards cannot be added to or taken from a cluster that exists
              rule: has(self.shards) == has(oldSelf.shards)
            - message: a shard cannot be added, removed or renamed
              rule: '!has(self.shards) || !has(oldSelf.shards) || (size(self.shards)
                == size(oldSelf.shards) && oldSelf.shards.all(old, self.shards.exists(s,
                s.name == old.name)))'
            - message: a resource can be in one shard only
              rule: '!has(self.shards) || self.shards.all(a, self.shards.all(b, a.name
                == b.name || !a.resources.exists(r, r in b.resources)))'
            - message: the size of the volumes can only grow
              rule: '!quantity(has(self.storage) && has(self.storage.persistentVolume)
                && has(self.storage.persistentVolume.size) ? self.storage.persistentVolume.size
                : ''8Gi'').isLessThan(quantity(has(oldSelf.storage) && has(oldSelf.storage.persistentVolume)
                && has(oldSelf.storage.persistentVolume.size) ? oldSelf.storage.persistentVolume.size
                : ''8Gi''))'
            - message: the default shard cannot be on EmptyDir
              rule: '!has(self.storage) || self.storage.type != ''EmptyDir'''
            - message: tls.mode is immutable
              rule: '(has(self.tls) ? self.tls.mode : ''Managed'') == (has(oldSelf.tls)
                ? oldSelf.tls.mode : ''Managed'')'
            - message: tls.mode Secret needs serverSecretRef, peerSecretRef and clientSecretRef,
                and the other modes take none
              rule: self.managementType != 'Managed' || !has(self.tls) || [has(self.tls.serverSecretRef),
                has(self.tls.peerSecretRef), has(self.tls.clientSecretRef)].all(given,
                given == (self.tls.mode == 'Secret'))
            - message: restoreFrom.url must differ from backup.url; `pawl etcd restore`
                restores a cluster's own backup
              rule: '!has(self.restoreFrom) || !has(self.backup) || self.restoreFrom.url
                != self.backup.url'
            - message: backup and restoreFrom need a secretRef or a serviceAccountName
              rule: (!has(self.backup) || has(self.backup.secretRef) || has(self.backup.serviceAccountName))
                && (!has(self.restoreFrom) || has(self.restoreFrom.secretRef) || has(self.restoreFrom.serviceAccountName))
            - message: a pod has one ServiceAccount, so backup and restoreFrom cannot
                name two
              rule: '!has(self.backup) || !has(self.restoreFrom) || !has(self.backup.serviceAccountName)
                || !has(self.restoreFrom.serviceAccountName) || self.backup.serviceAccountName
                == self.restoreFrom.serviceAccountName'
            - message: 'each shard has its own revisions: give restoreFrom.time instead'
              rule: '!has(self.restoreFrom) || !has(self.restoreFrom.revision) ||
                !has(self.shards)'
            - message: restoreFrom.snapshotFile holds one etcd, and shards would hide
                some of its keys
              rule: '!has(self.restoreFrom) || !has(self.restoreFrom.snapshotFile)
                || !has(self.shards)'
          status:
            default:
              observedGeneration: -1
            description: The state of an EtcdCluster.
            properties:
              agentImage:
                description: The image that the agent is taken from.
                type: string
              clientSecretName:
                description: The Secret with a client's ca.crt, tls.crt and tls.key.
                type: string
              conditions:
                description: Ready, Reconciling, Stalled, BackedUp, BackupVerified,
                  and Routed if there are shards.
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
              etcdServers:
                description: For the API server's --etcd-servers.
                type: string
              etcdServersOverrides:
                description: For the API server's --etcd-servers-overrides.
                type: string
              lastHandledReconcileAt:
                description: The last value of the requestedAt annotation that was
                  acted on.
                type: string
              observedGeneration:
                description: The generation that this describes.
                format: int64
                type: integer
              shards:
                description: The default shard, then the others.
                items:
                  description: The state of one shard.
                  properties:
                    backup:
                      description: Its backup, as last seen.
                      properties:
                        currentAt:
                          description: When the store last had all that etcd had.
                          format: date-time
                          type: string
                        encryptedFor:
                          description: The public age keys of which each restores
                            the newest state. A post-quantum one is cut short.
                          items:
                            type: string
                          type: array
                        failure:
                          description: Why it falls behind.
                          type: string
                        fullSnapshotAt:
                          description: When the newest full snapshot was taken.
                          format: date-time
                          type: string
                        rehearsal:
                          description: The last rehearsal that has ended.
                          properties:
                            beganAt:
                              description: When it began.
                              format: date-time
                              type: string
                            message:
                              description: What it found, for people.
                              type: string
                            result:
                              description: How it ended.
                              enum:
                              - Skipped
                              - Verified
                              - Failed
                              type: string
                            store:
                              description: 'The store that it read: the URL, and the
                                endpoint if there is one.'
                              type: string
                          required:
                          - message
                          - result
                          type: object
                        rehearsalBeganAt:
                          description: When a restore was last begun as a rehearsal.
                          format: date-time
                          type: string
                        retentionFailure:
                          description: Why objects that are older than the retention
                            could not be deleted.
                          type: string
                        revision:
                          description: The newest revision in the store.
                          format: int64
                          type: integer
                      type: object
                    members:
                      description: Its members.
                      items:
                        description: A pod, or a member of etcd that has none.
                        properties:
                          id:
                            description: Its ID in etcd, in hexadecimal.
                            type: string
                          message:
                            description: Why it is not healthy, or how far it has
                              drained.
                            type: string
                          name:
                            description: The pod's name, or else the member's.
                            type: string
                          raftLag:
                            description: How many committed raft entries it has yet
                              to apply.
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
                    message:
                      description: How it is doing, for people.
                      type: string
                    name:
                      description: Its name.
                      type: string
                    reason:
                      description: How it is doing, as one CamelCase word for programs.
                      type: string
                    revision:
                      description: The last revision that etcd was seen to have.
                      format: int64
                      type: integer
                    timeline:
                      description: Its present history. Each restore begins another.
                      type: string
                  required:
                  - message
                  - name
                  - reason
                  type: object
                type: array
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name must be a DNS label that begins with a letter, of at most
            52 characters
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$')
        - message: spec is required, and the names of the cluster and of a shard may
            have 51 characters together
          rule: has(self.spec) && (!has(self.spec.shards) || self.spec.shards.all(s,
            size(self.metadata.name) + size(s.name) <= 51))
    served: true
    storage: true
    subresources:
      status: {}
