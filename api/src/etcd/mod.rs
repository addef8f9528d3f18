//! `pawl.dev/v1alpha1`: the EtcdCluster.

mod backup;

use std::collections::BTreeMap;

use kube::CustomResource;
use serde_json::Value;

use crate::meta::{Condition, LocalRef};
use crate::rollout::{Member, UpdateStrategy};
pub use backup::*;

/// The label of everything that belongs to an EtcdCluster. Its value is that cluster's name.
pub const CLUSTER_LABEL: &str = "pawl.dev/etcd-cluster";
/// The label of everything that belongs to one shard. Its value is that shard's name.
pub const SHARD_LABEL: &str = "pawl.dev/etcd-shard";
/// The name of the shard that holds whatever no other does.
pub const DEFAULT_SHARD: &str = "default";

const SIZE: &str = "^[1-9][0-9]{0,5}[MGT]i?$";
const LABEL: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
const ENDPOINT: &str = r"^https?://[-.:A-Za-z0-9\[\]]+$";

resource_parts! {
    /// An etcd that pawl runs, backs up and repairs.
    #[derive(CustomResource)]
    #[kube(group = "pawl.dev", version = "v1alpha1", kind = "EtcdCluster", namespaced)]
    #[kube(status = "EtcdClusterStatus", derive = "PartialEq", doc = "An etcd that pawl runs, backs up and repairs.")]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "BackedUp", type_ = "string", json_path = r#".status.conditions[?(@.type=="BackedUp")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[kube(validation = kube::core::Rule::new("self.metadata.name.matches('^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$')")
        .message("the name must be a DNS label that begins with a letter, of at most 52 characters"))]
    #[kube(validation = kube::core::Rule::new("has(self.spec) && (!has(self.spec.shards) || self.spec.shards.all(s, size(self.metadata.name) + size(s.name) <= 51))")
        .message("spec is required, and the names of the cluster and of a shard may have 51 characters together"))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.managementType == oldSelf.managementType",
        "message": "managementType is immutable",
    }, {
        "rule": "self.managementType != 'Managed' || (has(self.image) && !has(self.endpoints) && (!has(self.shards) || self.shards.all(s, has(s.replicas) && !has(s.endpoints))))",
        "message": "a Managed cluster needs image, and replicas on each shard, and takes no endpoints",
    }, {
        "rule": "self.managementType != 'Unmanaged' || (has(self.endpoints) && (!has(self.shards) || self.shards.all(s, has(s.endpoints))))",
        "message": "an Unmanaged cluster needs endpoints, and so does each of its shards",
    }, {
        "rule": "self.managementType != 'Unmanaged' || !(has(self.image) || has(self.replicas) || has(self.storage) || has(self.backup) || has(self.restoreFrom) || has(self.recovery) || has(self.scheduling) || (has(self.shards) && self.shards.exists(s, has(s.replicas) || has(s.storage) || has(s.scheduling))))",
        "message": "an Unmanaged cluster deploys nothing: it takes no image, replicas, storage, backup, restoreFrom, recovery or scheduling",
    }, {
        "rule": "has(self.shards) == has(oldSelf.shards)",
        "message": "shards cannot be added to or taken from a cluster that exists",
    }, {
        "rule": "!has(self.shards) || !has(oldSelf.shards) || (size(self.shards) == size(oldSelf.shards) && oldSelf.shards.all(old, self.shards.exists(s, s.name == old.name)))",
        "message": "a shard cannot be added, removed or renamed",
    }, {
        "rule": "!has(self.shards) || self.shards.all(a, self.shards.all(b, a.name == b.name || !a.resources.exists(r, r in b.resources)))",
        "message": "a resource can be in one shard only",
    }, {
        "rule": "!quantity(has(self.storage) && has(self.storage.persistentVolume) && has(self.storage.persistentVolume.size) ? self.storage.persistentVolume.size : '8Gi').isLessThan(quantity(has(oldSelf.storage) && has(oldSelf.storage.persistentVolume) && has(oldSelf.storage.persistentVolume.size) ? oldSelf.storage.persistentVolume.size : '8Gi'))",
        "message": "the size of the volumes can only grow",
    }, {
        "rule": "!has(self.storage) || self.storage.type != 'EmptyDir'",
        "message": "the default shard cannot be on EmptyDir",
    }, {
        "rule": "(has(self.tls) ? self.tls.mode : 'Managed') == (has(oldSelf.tls) ? oldSelf.tls.mode : 'Managed')",
        "message": "tls.mode is immutable",
    }, {
        "rule": "self.managementType != 'Managed' || !has(self.tls) || [has(self.tls.serverSecretRef), has(self.tls.peerSecretRef), has(self.tls.clientSecretRef)].all(given, given == (self.tls.mode == 'Secret'))",
        "message": "tls.mode Secret needs serverSecretRef, peerSecretRef and clientSecretRef, and the other modes take none",
    }, {
        "rule": "!has(self.restoreFrom) || !has(self.backup) || self.restoreFrom.url != self.backup.url",
        "message": "restoreFrom.url must differ from backup.url; `pawl etcd restore` restores a cluster's own backup",
    }, {
        "rule": "(!has(self.backup) || has(self.backup.secretRef) || has(self.backup.serviceAccountName)) && (!has(self.restoreFrom) || has(self.restoreFrom.secretRef) || has(self.restoreFrom.serviceAccountName))",
        "message": "backup and restoreFrom need a secretRef or a serviceAccountName",
    }, {
        "rule": "!has(self.backup) || !has(self.restoreFrom) || !has(self.backup.serviceAccountName) || !has(self.restoreFrom.serviceAccountName) || self.backup.serviceAccountName == self.restoreFrom.serviceAccountName",
        "message": "a pod has one ServiceAccount, so backup and restoreFrom cannot name two",
    }, {
        "rule": "!has(self.restoreFrom) || !has(self.restoreFrom.revision) || !has(self.shards)",
        "message": "each shard has its own revisions: give restoreFrom.time instead",
    }, {
        "rule": "!has(self.restoreFrom) || !has(self.restoreFrom.snapshotFile) || !has(self.shards)",
        "message": "restoreFrom.snapshotFile holds one etcd, and shards would hide some of its keys",
    }]))]
    pub struct EtcdClusterSpec {
        /// Whether pawl runs it.
        #[serde(default)]
        pub management_type: ManagementType,
        /// The default shard's members: 1, 3 or 5. Default: 3.
        #[schemars(extend("enum" = [1, 3, 5]))]
        pub replicas: Option<u8>,
        /// An image with etcd and etcdutl on its PATH, 3.5.10 or later.
        #[schemars(length(min = 1, max = 1024))]
        pub image: Option<String>,
        /// etcd's version. Default: read from the image's tag.
        #[schemars(length(max = 64))]
        pub version: Option<String>,
        /// The image of pawl that the agent is taken from. Default: the one that this cluster began with.
        #[schemars(length(min = 1, max = 1024))]
        pub agent_image: Option<String>,
        /// Secrets for pulling both images.
        pub image_pull_secrets: Vec<LocalRef>,
        /// What becomes of the volumes when this object is deleted. Default: Retain.
        pub deletion_policy: Option<DeletionPolicy>,
        /// Another cluster's backup or snapshot, to begin from. Only the first start reads it.
        pub restore_from: Option<RestoreFrom>,
        /// Who replaces outdated pods. Default: OnDelete.
        pub update_strategy: Option<UpdateStrategy>,
        /// The certificates. Default: pawl makes them.
        pub tls: Option<Tls>,
        /// Where the default shard keeps its data.
        pub storage: Option<Storage>,
        /// The size that each database may reach. Default: a quarter of its volume, and at most 8Gi.
        #[schemars(pattern(SIZE))]
        pub quota: Option<String>,
        /// Where and how often each shard on a PersistentVolume is backed up.
        pub backup: Option<Backup>,
        /// What pawl does by itself after a disaster.
        pub recovery: Option<Recovery>,
        /// Where the default shard's pods may run.
        pub scheduling: Option<Scheduling>,
        /// The PriorityClass of every shard's pods.
        #[schemars(length(min = 1, max = 253), pattern(NAME))]
        pub priority_class_name: Option<String>,
        /// Makes a NetworkPolicy for each shard, under which only its members reach the port for peers.
        pub network_policy: Option<NetworkPolicy>,
        /// When members may be defragmented, such as "Sat,Sun 01:00-05:00 Europe/Berlin". Default: at any time.
        #[schemars(length(min = 1, max = 1024))]
        pub defragmentation_window: Option<String>,
        /// The CPU and memory of the default shard's etcd containers.
        pub container_resources: Option<ContainerResources>,
        /// Unmanaged only: the default shard's URLs.
        #[schemars(length(min = 1, max = 9), inner(length(max = 267), pattern(ENDPOINT)))]
        pub endpoints: Vec<String>,
        /// More clusters of etcd, each for some kinds of resource. They are fixed at creation.
        #[schemars(length(min = 1, max = 10), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
        pub shards: Vec<Shard>,
        /// A ServiceAccount in this namespace whose rights the work is limited to.
        #[schemars(length(min = 1, max = 253))]
        pub service_account_name: Option<String>,
        /// Change and repair nothing. etcd and its backups go on.
        pub suspend: bool,
    }

    /// An etcd for some kinds of resource.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!(self.name in ['client', 'peer', 'default'])",
        "message": "the names client, peer and default are reserved",
    }, {
        "rule": "self.resources == oldSelf.resources",
        "message": "a shard's resources are immutable",
    }, {
        "rule": "has(self.replicas) == has(oldSelf.replicas) && (!has(self.replicas) || self.replicas == oldSelf.replicas)",
        "message": "a shard's replicas are immutable",
    }, {
        "rule": "!has(self.storage) || !has(self.storage.persistentVolume) || !has(self.storage.persistentVolume.size)",
        "message": "a shard has the size of the default shard",
    }]))]
    pub struct Shard {
        /// Its name.
        #[schemars(length(min = 1, max = 48), pattern(LABEL))]
        pub name: String,
        /// What the API server keeps in it.
        #[schemars(length(min = 1, max = 20), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["apiGroup", "resource"]))]
        pub resources: Vec<GroupResource>,
        /// Its members: 1, 3 or 5.
        #[schemars(extend("enum" = [1, 3, 5]))]
        pub replicas: Option<u8>,
        /// Where it keeps its data.
        pub storage: Option<Storage>,
        /// Where its pods may run.
        pub scheduling: Option<Scheduling>,
        /// The CPU and memory of its etcd containers.
        pub container_resources: Option<ContainerResources>,
        /// Unmanaged only: its URLs.
        #[schemars(length(min = 1, max = 9), inner(length(max = 267), pattern(ENDPOINT)))]
        pub endpoints: Vec<String>,
    }

    /// A kind of resource.
    pub struct GroupResource {
        /// Its group. Empty for the core group.
        #[schemars(length(max = 253), pattern("^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$"))]
        pub api_group: String,
        /// Its plural name.
        #[schemars(length(min = 1, max = 63), pattern(LABEL))]
        pub resource: String,
    }

    /// Where members keep their data.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "self.type != 'EmptyDir' || !has(self.persistentVolume)",
        "message": "EmptyDir takes no persistentVolume, and so no storage class",
    }]))]
    pub struct Storage {
        /// The kind of volume.
        #[serde(default, rename = "type")]
        pub kind: StorageKind,
        /// Each member's claim.
        pub persistent_volume: Option<PersistentVolume>,
    }

    /// A member's claim.
    pub struct PersistentVolume {
        /// Its size, which may grow. Default: 8Gi.
        #[schemars(length(max = 8), pattern(SIZE))]
        pub size: Option<String>,
        /// Its class. Default: the cluster's.
        #[schemars(length(min = 1, max = 253), pattern(NAME))]
        pub storage_class_name: Option<String>,
    }

    /// The certificates. Each Secret has ca.crt, tls.crt and tls.key.
    pub struct Tls {
        /// Where they come from.
        #[serde(default)]
        pub mode: TlsMode,
        /// What members show to clients.
        pub server_secret_ref: Option<LocalRef>,
        /// What members show to each other.
        pub peer_secret_ref: Option<LocalRef>,
        /// What clients show, pawl among them.
        pub client_secret_ref: Option<LocalRef>,
    }

    /// What pawl does by itself after a disaster.
    pub struct Recovery {
        /// When most members have lost their data. Default: Manual.
        pub on_quorum_loss: Option<OnQuorumLoss>,
    }

    /// Where pods may run.
    #[schemars(extend("minProperties" = 1))]
    pub struct Scheduling {
        /// The labels that a node must have.
        #[schemars(extend("minProperties" = 1, "maxProperties" = 16))]
        pub node_selector: BTreeMap<String, String>,
        /// The taints that the pods put up with.
        #[schemars(length(min = 1, max = 16))]
        pub tolerations: Vec<Toleration>,
        /// What the pods must be spread over, even if one then cannot run. Default: they only prefer that.
        #[schemars(length(min = 1, max = 2), extend("x-kubernetes-list-type" = "set"))]
        pub spread_over: Vec<Topology>,
    }

    /// Who may reach the members. Each entry is as in the `from` of a NetworkPolicy.
    pub struct NetworkPolicy {
        /// Port 2379. Default: anyone.
        #[schemars(length(min = 1, max = 32), extend("items" = { "type": "object", "x-kubernetes-preserve-unknown-fields": true }))]
        pub clients: Vec<Value>,
        /// Port 2381. Default: anyone.
        #[schemars(length(min = 1, max = 32), extend("items" = { "type": "object", "x-kubernetes-preserve-unknown-fields": true }))]
        pub metrics: Vec<Value>,
    }

    /// A pod's toleration.
    pub struct Toleration {
        /// The taint's key. Default: any.
        pub key: Option<String>,
        /// Equal or Exists. Default: Equal.
        pub operator: Option<String>,
        /// The taint's value.
        pub value: Option<String>,
        /// The taint's effect. Default: any.
        pub effect: Option<String>,
        /// How long to put up with NoExecute. Default: for ever.
        pub toleration_seconds: Option<i64>,
    }

    /// A container's CPU and memory.
    pub struct ContainerResources {
        /// What is set aside for it.
        #[schemars(extend("additionalProperties" = { "x-kubernetes-int-or-string": true }))]
        pub requests: BTreeMap<String, Value>,
        /// The most that it may use.
        #[schemars(extend("additionalProperties" = { "x-kubernetes-int-or-string": true }))]
        pub limits: BTreeMap<String, Value>,
    }

    /// The state of an EtcdCluster.
    pub struct EtcdClusterStatus {
        /// The generation that this describes.
        pub observed_generation: i64,
        /// Ready, Reconciling, Stalled, BackedUp, BackupVerified, and Routed if there are shards.
        pub conditions: Vec<Condition>,
        /// For the API server's --etcd-servers.
        pub etcd_servers: Option<String>,
        /// For the API server's --etcd-servers-overrides.
        pub etcd_servers_overrides: Option<String>,
        /// The Secret with a client's ca.crt, tls.crt and tls.key.
        pub client_secret_name: Option<String>,
        /// The image that the agent is taken from.
        pub agent_image: Option<String>,
        /// The default shard, then the others.
        pub shards: Vec<ShardStatus>,
        /// The last value of the requestedAt annotation that was acted on.
        pub last_handled_reconcile_at: Option<String>,
    }

    /// The state of one shard.
    pub struct ShardStatus {
        /// Its name.
        pub name: String,
        /// How it is doing, as one CamelCase word for programs.
        pub reason: String,
        /// How it is doing, for people.
        pub message: String,
        /// Its present history. Each restore begins another.
        pub timeline: Option<String>,
        /// The last revision that etcd was seen to have.
        pub revision: Option<i64>,
        /// Its members.
        pub members: Vec<Member>,
        /// Its backup, as last seen.
        pub backup: Option<BackupStatus>,
    }
}

choices! {
    /// Whether pawl runs a cluster.
    pub enum ManagementType {
        /// It does.
        #[default]
        Managed,
        /// It only publishes the API server's flags.
        Unmanaged,
    }

    /// What becomes of the volumes. Backups always stay.
    pub enum DeletionPolicy {
        /// They stay.
        #[default]
        Retain,
        /// They are deleted.
        Delete,
    }

    /// The kinds of volume.
    pub enum StorageKind {
        /// It outlives the pod, and is backed up.
        #[default]
        PersistentVolume,
        /// It is in memory, goes with the pod, and is not backed up.
        EmptyDir,
    }

    /// What can fail as a whole.
    pub enum Topology {
        /// No two members share a node.
        #[default]
        Nodes,
        /// No zone has two members more than another.
        Zones,
    }

    /// Where certificates come from.
    pub enum TlsMode {
        /// pawl makes and renews them.
        #[default]
        Managed,
        /// The user's Secrets.
        Secret,
        /// There are none: anyone who reaches a member can read and write all.
        Disabled,
    }

    /// Who recovers a cluster in which most members have lost their data.
    pub enum OnQuorumLoss {
        /// A person, with `pawl etcd restore`.
        #[default]
        Manual,
        /// pawl.
        Automatic,
    }
}
