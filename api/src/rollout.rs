//! `pawl.dev/v1alpha1`: the RolloutPolicy.

use kube::CustomResource;

use crate::Duration;
use crate::meta::{Condition, LocalRef, Time};

/// On a StatefulSet under a policy: the `updateStrategy` that it gets back afterwards, as JSON.
pub const ORIGINAL_STRATEGY: &str = "pawl.dev/original-update-strategy";
/// The label of a pod that its ReplicaSet or StatefulSet may not delete. Its value is the policy's UID.
pub const HELD: &str = "pawl.dev/held";
/// The label of a pod that is deleted once it has drained. Its value is the policy's UID.
pub const DRAINING: &str = "pawl.dev/draining";
/// On a draining pod: when its delay began, in RFC 3339.
pub const DRAIN_STARTED_AT: &str = "pawl.dev/drain-started-at";
/// On a draining pod: the ID of the container that has been told to turn unhealthy.
pub const DRAIN_MARKED: &str = "pawl.dev/drain-marked";
/// On a draining pod: when SIGTERM was about to be sent, in RFC 3339.
pub const DRAIN_SIGNALLED_AT: &str = "pawl.dev/drain-signalled-at";

resource_parts! {
    /// How the pods of one workload are replaced.
    #[derive(CustomResource)]
    #[kube(group = "pawl.dev", version = "v1alpha1", kind = "RolloutPolicy", plural = "rolloutpolicies", namespaced)]
    #[kube(status = "RolloutPolicyStatus", derive = "PartialEq", doc = "How the pods of one workload are replaced.")]
    #[kube(printcolumn(name = "Target", type_ = "string", json_path = ".spec.targetRef.name"))]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.etcd) || has(self.drain)",
        "message": "set etcd, drain or both",
    }, {
        "rule": "self.targetRef.kind == 'StatefulSet' || !(has(self.etcd) || has(self.updateStrategy))",
        "message": "etcd and updateStrategy need a StatefulSet",
    }, {
        "rule": "self.targetRef == oldSelf.targetRef",
        "message": "targetRef is immutable",
    }]))]
    pub struct RolloutPolicySpec {
        /// The workload, in this namespace.
        pub target_ref: TargetRef,
        /// Who replaces a StatefulSet's pods. Default: OnDelete.
        pub update_strategy: Option<UpdateStrategy>,
        /// The pods are the members of one etcd cluster, whose quorum is to be kept.
        // Otherwise a server-side apply that drops the last override leaves null, which is refused.
        #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
        pub etcd: Option<Etcd>,
        /// Let each old pod drain before it is deleted.
        pub drain: Option<Drain>,
        /// A ServiceAccount in this namespace whose rights the work is limited to.
        #[schemars(length(min = 1, max = 253))]
        pub service_account_name: Option<String>,
        /// Replace and drain no pod. The workload stays as the policy has set it up, so a rollout pauses.
        pub suspend: bool,
    }

    /// A workload in the same namespace.
    pub struct TargetRef {
        /// Its kind.
        pub kind: TargetKind,
        /// Its name.
        #[schemars(length(min = 1, max = 253), pattern(r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
        pub name: String,
    }

    /// How to reach etcd. What is left out is found from each pod.
    pub struct Etcd {
        /// The container that runs etcd.
        pub container: Option<String>,
        /// The port for clients.
        #[schemars(range(min = 1))]
        pub port: Option<u16>,
        /// Use TLS, with this Secret's ca.crt, and its tls.crt and tls.key if it has them.
        pub cert_secret_ref: Option<LocalRef>,
        /// Log in with this Secret's username (default: root) and password.
        pub secret_ref: Option<LocalRef>,
    }

    /// How an old pod is drained.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.markUnhealthy) || !has(self.fallback) || self.fallback == 'None'",
        "message": "fallback needs markUnhealthy",
    }]))]
    pub struct Drain {
        /// How long a pod lives on once it is unhealthy. Default: 0, which drains nothing.
        #[schemars(range(max = 31_536_000))]
        pub graceful_shutdown_delete_delay_seconds: Option<u32>,
        /// The request that makes a pod fail its readiness probe. Without it, a pod takes new connections to the end.
        pub mark_unhealthy: Option<MarkUnhealthy>,
        /// What to do when that request is answered with 404. Default: None.
        pub fallback: Option<Fallback>,
        /// The container that holds the connections. Default: the one that declares the request's port, or else the first.
        pub container: Option<String>,
    }

    /// An HTTP request to a pod, without a body.
    pub struct MarkUnhealthy {
        /// Its method. Default: POST.
        pub method: Option<HttpMethod>,
        /// The pod's port.
        #[schemars(range(min = 1))]
        pub port: u16,
        /// Its path, with any query.
        #[schemars(length(max = 2048), pattern(r"^/[-A-Za-z0-9._~!$&'()*+,;=:@%/?]*$"))]
        pub path: String,
    }

    /// The state of a rollout.
    pub struct RolloutPolicyStatus {
        /// The generation that this describes.
        pub observed_generation: i64,
        /// Ready, Reconciling, and Drifted if volume claims differ from their templates.
        pub conditions: Vec<Condition>,
        /// The last reconcile request that was handled.
        pub last_handled_reconcile_at: Option<String>,
        /// The revision that a StatefulSet's pods should have.
        pub update_revision: Option<String>,
        /// A StatefulSet's pods and etcd's members, or a Deployment's draining pods.
        pub members: Vec<Member>,
        /// The alarms that etcd has raised.
        pub alarms: Vec<String>,
        /// What pawl does next.
        pub next_step: Option<String>,
        /// What that step waits for.
        pub blocked_by: Option<String>,
        /// When the drain ends that the rollout waits for.
        pub draining_until: Option<Time>,
        /// When the update that is under way began.
        pub update_started_at: Option<Time>,
        /// How long the last update took.
        pub last_update_duration: Option<Duration>,
    }

    /// A pod, or a member of etcd that has none.
    pub struct Member {
        /// The pod's name, or else the member's.
        pub name: String,
        /// How it is doing.
        pub state: MemberState,
        /// Why it is not healthy, or how far it has drained.
        pub message: Option<String>,
        /// The pod's revision.
        pub revision: Option<String>,
        /// Its part in etcd.
        pub role: Option<Role>,
        /// Its ID in etcd, in hexadecimal.
        pub id: Option<String>,
        /// Its version of etcd.
        pub version: Option<String>,
        /// How many committed raft entries it has yet to apply.
        pub raft_lag: Option<i64>,
    }
}

choices! {
    /// The kinds of workload.
    pub enum TargetKind {
        /// Its pods are replaced one at a time.
        #[default]
        StatefulSet,
        /// Its new pods start while the old ones drain.
        Deployment,
    }

    /// Who replaces a StatefulSet's pods.
    pub enum UpdateStrategy {
        /// pawl does.
        #[default]
        OnDelete,
        /// Kubernetes does, and pawl only reports.
        RollingUpdate,
    }

    /// Another way to make a pod unhealthy.
    pub enum Fallback {
        /// Keep trying the request.
        #[default]
        None,
        /// Send SIGTERM to the container's first process.
        #[serde(rename = "SIGTERM")]
        Sigterm,
    }

    /// The method of a request.
    #[serde(rename_all = "UPPERCASE")]
    pub enum HttpMethod {
        /// GET.
        Get,
        /// POST.
        #[default]
        Post,
        /// PUT.
        Put,
        /// DELETE.
        Delete,
    }

    /// How a pod is doing.
    pub enum MemberState {
        /// There is no such pod.
        #[default]
        Missing,
        /// It is being deleted.
        Terminating,
        /// Its container has ended, or cannot start.
        Dead,
        /// Its container is yet to start.
        Starting,
        /// It runs, but does not serve.
        Unready,
        /// It is a learner that is far behind the leader.
        CatchingUp,
        /// It serves. For etcd, it answers a linearizable read.
        Healthy,
        /// It has left its Deployment, and waits to be deleted.
        Draining,
    }

    /// A member's part in etcd.
    pub enum Role {
        /// It leads.
        Leader,
        /// It votes.
        #[default]
        Follower,
        /// It has no vote.
        Learner,
    }
}
