//! Reads the fields that StatefulSets, Deployments and ReplicaSets share.

use std::ops::Range;

use serde_json::Value;

use super::items;

pub fn is_owned_by(object: &Value, owner: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"])
        .iter()
        .any(|it| it["uid"] == owner["metadata"]["uid"])
}

/// Whether the object's status is about its present spec.
pub fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

pub fn replicas(workload: &Value) -> usize {
    workload["spec"]["replicas"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(1)
}

/// The pod ordinals that a StatefulSet should have.
pub fn ordinals(set: &Value) -> Range<usize> {
    let first = set["spec"]["ordinals"]["start"].as_u64().and_then(|it| it.try_into().ok());
    let first: usize = first.unwrap_or(0);
    first..first.saturating_add(replicas(set))
}

pub fn is_ordered(set: &Value) -> bool {
    set["spec"]["podManagementPolicy"] != "Parallel"
}
