//! Finds the root cause behind an object that is not healthy, in its pods and events.

use jiff::{SignedDuration, Timestamp};
use pawl_api::rollout::DRAINING;
use serde_json::Value;

use super::json::{condition, items, text, why};
use super::request::{Call, Page};
use super::{Cluster, ObjectId, Resource};
use crate::runtime::wake::{Subscription, Waker};

/// Enough pods to meet a troubled one, without reading all of a large DaemonSet.
const SAMPLE: &str = "100";
/// For a kubelet to confirm a pod's end, after its grace period.
const TIME_TO_CONFIRM: SignedDuration = SignedDuration::from_mins(1);

impl Cluster {
    /// Wakes `waker` when the diagnosis may have changed: pods and events are named after their owner.
    pub(super) fn subscribe_to_symptoms(&self, id: &ObjectId, waker: &Waker) -> [Subscription; 2] {
        [Resource::PODS, Resource::EVENTS]
            .map(|resource| self.subscribe_to_offspring(&resource, &id.key(), waker))
    }

    /// Best effort: what may not be read is passed over.
    pub(super) async fn diagnose(&self, id: &ObjectId, live: &Value) -> Option<String> {
        if let Some(failure) = condition(live, "ReplicaFailure", "True") {
            let is_hold = failure["reason"] == "FailedDelete";
            let block = if is_hold { self.policy_block(id).await } else { None };
            return block.or(Some(why(failure)));
        }
        let mut pods = match id.group_kind() {
            ("", "Pod") => vec![live.clone()],
            ("apps", _) | ("batch", "Job") => {
                let selector = label_selector(&live["spec"]["selector"])?;
                self.sample(&Resource::PODS, id, "labelSelector", selector).await
            }
            _ => Vec::new(),
        };
        pods.retain(|pod| {
            pod["metadata"]["deletionTimestamp"].is_null() || lost_node(pod).is_some()
        });
        // Such a pod fails its probe on purpose.
        let is_draining = |pod: &Value| pod["metadata"]["labels"][DRAINING].is_string();
        let has_drains = pods.iter().any(is_draining);
        pods.retain(|pod| condition(pod, "Ready", "True").is_none() && !is_draining(pod));
        if has_drains
            && pods.is_empty()
            && let Some(cause) = self.policy_block(id).await
        {
            return Some(cause);
        }
        pods.sort_by(|a, b| {
            text(&b["metadata"]["creationTimestamp"]).cmp(text(&a["metadata"]["creationTimestamp"]))
        });
        // The newest pod is of the newest template; an older one may fail for a reason that is already fixed.
        let Some(pod) = pods.first() else { return self.last_warning(id, live).await };
        let trouble = match pod_trouble(pod) {
            Some(trouble) => trouble,
            None => self.last_warning(id, pod).await?,
        };
        Some(format!("pod {}: {trouble}", text(&pod["metadata"]["name"])))
    }

    async fn policy_block(&self, id: &ObjectId) -> Option<String> {
        self.policies_for(id).await.ok()?.iter().find_map(|policy| {
            let cause = policy["status"]["blockedBy"].as_str()?;
            Some(format!("RolloutPolicy {}: {cause}", text(&policy["metadata"]["name"])))
        })
    }

    async fn last_warning(&self, near: &ObjectId, about: &Value) -> Option<String> {
        let selector =
            format!("type=Warning,involvedObject.uid={}", about["metadata"]["uid"].as_str()?);
        let events = self.sample(&Resource::EVENTS, near, "fieldSelector", selector).await;
        let time = |event: &&Value| {
            event["lastTimestamp"].as_str().or(event["eventTime"].as_str()).map(str::to_owned)
        };
        events.iter().max_by_key(time).map(why)
    }

    async fn sample(
        &self,
        resource: &Resource,
        near: &ObjectId,
        by: &'static str,
        selector: String,
    ) -> Vec<Value> {
        let namespace = if near.namespace.is_empty() { "default" } else { &near.namespace };
        let Ok(call) = Call::collection(resource, namespace) else { return Vec::new() };
        let page = self.json::<Page<Value>>(&call.query(by, selector).query("limit", SAMPLE)).await;
        page.ok().and_then(|page| page.items).unwrap_or_default()
    }
}

pub(crate) fn pod_trouble(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    let mut containers =
        items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let unscheduled = condition(pod, "PodScheduled", "False").map(why);
    unscheduled.or_else(|| lost_node(pod)).or_else(|| containers.find_map(container_trouble))
}

/// Says so if the pod's node does not answer. The pod shows that, so no right to read nodes is needed.
pub(crate) fn lost_node(pod: &Value) -> Option<String> {
    let (metadata, node) = (&pod["metadata"], pod["spec"]["nodeName"].as_str()?);
    // Kubernetes then changes this one condition, and leaves the rest as the kubelet last wrote it.
    let is_overruled = condition(pod, "Ready", "False").is_some()
        && condition(pod, "ContainersReady", "True").is_some()
        && items(&pod["spec"]["readinessGates"]).is_empty();
    let Ok(deadline) = text(&metadata["deletionTimestamp"]).parse() else {
        return is_overruled.then(|| format!("its node {node} does not answer"));
    };
    let is_overdue = Timestamp::now().duration_since(deadline) > TIME_TO_CONFIRM
        && items(&metadata["finalizers"]).is_empty();
    (is_overruled || is_overdue).then(|| {
        format!(
            "its node {node} does not answer, so its deletion cannot end. If that node is off for good, run \
             `kubectl delete pod {} -n {} --force`",
            text(&metadata["name"]),
            text(&metadata["namespace"])
        )
    })
}

/// A termination message is left out: it can be the container's log.
fn container_trouble(container: &Value) -> Option<String> {
    let (name, waiting) = (text(&container["name"]), &container["state"]["waiting"]);
    let crash = ["state", "lastState"].into_iter().find_map(|state| {
        let ended = &container[state]["terminated"];
        let code = ended["exitCode"].as_i64().filter(|code| *code != 0)?;
        Some(format!("container {name} ended with exit code {code} ({})", text(&ended["reason"])))
    });
    match text(&waiting["reason"]) {
        _ if container["ready"] == true => None,
        "" | "ContainerCreating" | "PodInitializing" => crash,
        "CrashLoopBackOff" => crash.or_else(|| Some(format!("container {name} keeps ending"))),
        reason if reason.contains("Image") => Some(format!(
            "container {name} cannot get its image {}: {}",
            text(&container["image"]),
            why(waiting)
        )),
        _ => Some(format!("container {name}: {}", why(waiting))),
    }
}

pub(crate) fn label_selector(selector: &Value) -> Option<String> {
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
    let selector: LabelSelector = serde_json::from_value(selector.clone()).ok()?;
    Some(kube::core::Selector::try_from(selector).ok()?.to_string())
}
