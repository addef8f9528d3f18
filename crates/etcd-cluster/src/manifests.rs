//! A shard's HelmRelease and RolloutPolicy. No I/O.

use pawl_api::Key;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::certificates::Mounted;
use super::chart;
use super::layout::{self, Shard};
use super::storage::Template;

/// The chart values that can differ from the spec, because a change to them may be held back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pinned {
    pub(crate) image: String,
    pub(crate) version: String,
    pub(crate) agent_image: String,
    pub(crate) replicas: usize,
    #[serde(flatten)]
    pub(crate) storage: Template,
    /// A string, because the chart would render a large number with an exponent.
    pub(crate) quota_bytes: String,
    /// Adding the probe restarts the pods, so a cluster gets it only together with a new agent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) liveness_probe: bool,
    /// The platform picks the pods' user and group. It never changes, since the data belongs to that user.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) assigned_user: bool,
}

pub(crate) fn release(shard: &Shard, pinned: &Pinned, tls: Option<&Mounted>) -> Value {
    let spec = &shard.etcd.spec;
    let mut values = json!({
        "labels": shard.labels(),
        "owner": format!("{}/{}", Key::of(shard.etcd), shard.name),
        "imagePullSecrets": spec.image_pull_secrets,
        "priorityClassName": spec.priority_class_name,
        "networkPolicy": spec.network_policy,
        "scheduling": shard.scheduling,
        "resources": shard.container_resources.map_or(json!({ "requests": { "cpu": "20m", "memory": "128Mi" } }), |it| json!(it)),
        "tls": tls,
    });
    json_patch::merge(&mut values, &json!(pinned));
    json_patch::merge(&mut values, &json!({ "identity": identity(shard) }));
    let action = json!({ "strategy": { "name": "RetryOnFailure", "retryInterval": "1m" }, "disableTakeOwnership": true });
    json!({ "spec": {
        "interval": "1m",
        "timeout": "10m",
        "chartRef": { "kind": "ExternalArtifact", "name": chart::key(shard.etcd).name },
        "install": action,
        "upgrade": action,
        "driftDetection": { "mode": "enabled" },
        "serviceAccountName": spec.service_account_name,
        "values": values,
    } })
}

/// The ServiceAccount that the pods run as, if a store is reached with its identity.
fn identity(shard: &Shard) -> Option<Value> {
    let spec = &shard.etcd.spec;
    let stores =
        spec.backup.iter().map(|it| &it.store).chain(spec.restore_from.iter().map(|it| &it.store));
    let stores = Vec::from_iter(
        stores.filter(|it| it.service_account_name.is_some() && !shard.is_ephemeral()),
    );
    let is_azure = stores.iter().any(|it| it.url.starts_with("az:"));
    Some(json!({ "serviceAccountName": stores.first()?.service_account_name, "azure": is_azure }))
}

pub(crate) fn policy(shard: &Shard, is_moving: bool) -> Value {
    let certificate = layout::client_secret(shard.etcd).map(|name| json!({ "name": name }));
    json!({ "spec": {
        "targetRef": { "kind": "StatefulSet", "name": shard.key.name },
        // A move always uses pawl's rollout: Kubernetes' own never gets past a pod that lacks a claim.
        "updateStrategy": shard.etcd.spec.update_strategy.filter(|_| !is_moving),
        "etcd": { "container": "etcd", "certSecretRef": certificate },
        "serviceAccountName": shard.etcd.spec.service_account_name,
    } })
}
