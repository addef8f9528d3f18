//! Finds the root cause behind an object that is not healthy, in its pods and events.

use std::cmp::Reverse;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::json::{condition, text, why};
use super::pod::Pod;
use super::request::{Call, Page};
use super::strategy::is_governed;
use super::{Cluster, ObjectId, Resource};
use crate::wake::{Subscription, Waker};

/// Enough pods to find a failing one, without listing all of a large DaemonSet.
const SAMPLE: &str = "100";

impl Cluster {
    /// Wakes `waker` when the object's pods or events change. They are matched by name prefix.
    pub(crate) fn subscribe_to_symptoms(&self, id: &ObjectId, waker: &Waker) -> [Subscription; 2] {
        [Resource::PODS, Resource::EVENTS]
            .map(|resource| self.subscribe_by_name_prefix(&resource, &id.key(), waker))
    }

    /// Finds out why an object is not healthy. Best effort: pods and events that cannot be read are skipped.
    pub async fn diagnose(&self, id: &ObjectId, live: &Value) -> Option<String> {
        if let Some(failure) = condition(live, "ReplicaFailure", "True") {
            let is_hold = failure["reason"] == "FailedDelete";
            let block = if is_hold { self.policy_block(id).await } else { None };
            return block.or(Some(why(failure)));
        }
        let mut pods = match id.group_kind() {
            ("", "Pod") => vec![Pod::deserialize(live).ok()?],
            ("apps", _) | ("batch", "Job") => {
                let selector = label_selector(&live["spec"]["selector"])?;
                self.sample(&Resource::PODS, id, "labelSelector", selector).await
            }
            _ => Vec::new(),
        };
        pods.retain(|pod| !pod.is_terminating() || pod.lost_node().is_some());
        // A draining pod fails its probe on purpose.
        let has_drains = pods.iter().any(Pod::is_draining);
        pods.retain(|pod| !pod.is_ready() && !pod.is_draining());
        if (has_drains || is_governed(live))
            && pods.is_empty()
            && let Some(cause) = self.policy_block(id).await
        {
            return Some(cause);
        }
        // Use the newest pod, which has the newest template. An older pod may fail for a reason that is already fixed.
        let Some(pod) = pods.iter().min_by_key(|pod| Reverse(pod.metadata.creation_timestamp))
        else {
            return self.last_warning(id, live["metadata"]["uid"].as_str()?).await;
        };
        let problem = match pod.problem() {
            Some(problem) => problem,
            None => self.last_warning(id, pod.uid()).await?,
        };
        Some(format!("pod {}: {problem}", pod.name()))
    }

    async fn policy_block(&self, id: &ObjectId) -> Option<String> {
        self.policies_for(id).await.ok()?.iter().find_map(|policy| {
            let cause = policy["status"]["blockedBy"].as_str()?;
            Some(format!("RolloutPolicy {}: {cause}", text(&policy["metadata"]["name"])))
        })
    }

    async fn last_warning(&self, near: &ObjectId, uid: &str) -> Option<String> {
        let selector = format!("type=Warning,involvedObject.uid={uid}");
        let events: Vec<Value> =
            self.sample(&Resource::EVENTS, near, "fieldSelector", selector).await;
        let time = |event: &&Value| {
            event["lastTimestamp"].as_str().or(event["eventTime"].as_str()).map(str::to_owned)
        };
        events.iter().max_by_key(time).map(why)
    }

    async fn sample<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        near: &ObjectId,
        by: &'static str,
        selector: String,
    ) -> Vec<T> {
        let namespace = if near.namespace.is_empty() { "default" } else { &near.namespace };
        let Ok(call) = Call::collection(resource, namespace) else { return Vec::new() };
        let page = self.json::<Page<T>>(&call.query(by, selector).query("limit", SAMPLE)).await;
        page.ok().and_then(|page| page.items).unwrap_or_default()
    }
}

pub fn label_selector(selector: &Value) -> Option<String> {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
    let selector: LabelSelector = serde_json::from_value(selector.clone()).ok()?;
    Some(kube::core::Selector::try_from(selector).ok()?.to_string())
}
