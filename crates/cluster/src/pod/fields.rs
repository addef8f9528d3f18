//! The fields of a pod that pawl reads. They are far fewer than Kubernetes has, and each may be missing.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

macro_rules! views {
    ($($item:item)*) => {$(
        #[derive(Clone, Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $item
    )*};
}

views! {
    pub struct Pod {
        pub metadata: Metadata,
        pub spec: Spec,
        pub status: Status,
    }

    pub struct Metadata {
        pub name: String,
        pub namespace: String,
        pub uid: String,
        pub labels: BTreeMap<String, String>,
        pub annotations: BTreeMap<String, String>,
        pub owner_references: Vec<OwnerReference>,
        pub finalizers: Vec<String>,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
    }

    pub struct OwnerReference {
        pub uid: String,
    }

    pub struct Spec {
        pub containers: Vec<Container>,
        pub volumes: Vec<Volume>,
        pub node_name: Option<String>,
        pub readiness_gates: Vec<IgnoredAny>,
        #[serde(rename = "hostPID")]
        pub host_pid: bool,
        pub share_process_namespace: bool,
    }

    pub struct Container {
        pub name: String,
        pub image: String,
        pub command: Vec<String>,
        pub args: Vec<String>,
        pub env: Vec<Variable>,
        pub ports: Vec<Port>,
        pub volume_mounts: Vec<Mount>,
        pub readiness_probe: Option<Probe>,
        pub liveness_probe: Option<Probe>,
    }

    pub struct Variable {
        pub name: String,
        pub value: Option<String>,
        pub value_from: VariableSource,
    }

    pub struct VariableSource {
        pub secret_key_ref: Option<KeyRef>,
    }

    pub struct KeyRef {
        pub name: String,
        pub key: String,
    }

    pub struct Port {
        pub name: String,
        pub container_port: u16,
    }

    pub struct Mount {
        pub name: String,
        pub mount_path: String,
        pub sub_path: String,
    }

    pub struct Probe {
        pub period_seconds: i64,
        pub timeout_seconds: i64,
        pub failure_threshold: i64,
    }

    /// Also used for a source of a projected volume, which has no name.
    pub struct Volume {
        pub name: String,
        pub persistent_volume_claim: Option<ClaimRef>,
        pub secret: Option<MountedKeys>,
        pub config_map: Option<MountedKeys>,
        pub projected: Projected,
    }

    pub struct ClaimRef {
        pub claim_name: String,
    }

    pub struct Projected {
        pub sources: Option<Vec<Volume>>,
    }

    /// A Secret or a ConfigMap as files.
    pub struct MountedKeys {
        #[serde(alias = "secretName")]
        pub name: String,
        /// If there are none, each key is a file of its own name.
        pub items: Vec<KeyPath>,
    }

    pub struct KeyPath {
        pub key: String,
        pub path: String,
    }

    pub struct Status {
        pub phase: String,
        pub conditions: Vec<Condition>,
        pub container_statuses: Vec<ContainerStatus>,
        pub init_container_statuses: Vec<ContainerStatus>,
    }

    pub struct Condition {
        #[serde(rename = "type")]
        pub kind: String,
        pub status: String,
        pub reason: String,
        pub message: String,
        pub last_transition_time: Option<Timestamp>,
    }

    pub struct ContainerStatus {
        pub name: String,
        pub image: String,
        #[serde(rename = "containerID")]
        pub container_id: Option<String>,
        pub ready: bool,
        pub state: ContainerState,
        pub last_state: ContainerState,
    }

    pub struct ContainerState {
        pub waiting: Option<Waiting>,
        pub running: Option<Running>,
        pub terminated: Option<Terminated>,
    }

    pub struct Waiting {
        pub reason: String,
        pub message: String,
    }

    #[derive(Copy, PartialEq)]
    pub struct Running {
        pub started_at: Option<Timestamp>,
    }

    pub struct Terminated {
        pub exit_code: i64,
        pub reason: String,
        pub message: String,
    }
}
