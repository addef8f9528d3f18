//! What a pod's own record says, and the two ways in which pawl changes one.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};
use pawl_api::helm::Propagation;
use pawl_api::rollout::{DRAINING, MemberState};
use serde_json::{Value, json};

use crate::cluster::{self, Cluster, ObjectId, Resource, condition, items, text};
use crate::runtime::Key;

/// After this long with nothing running, a pod is taken to be stuck, as it is for want of a volume.
const TIME_TO_START: SignedDuration = SignedDuration::from_mins(5);
/// A claim takes a moment to be bound.
const TIME_TO_SCHEDULE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone)]
pub(super) struct Pod(pub(super) Value);

impl Pod {
    pub(super) fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    pub(super) fn key(&self) -> Key {
        Key::new(text(&self.0["metadata"]["namespace"]), self.name())
    }

    /// In its StatefulSet.
    pub(super) fn ordinal(&self) -> Option<usize> {
        self.name().rsplit('-').next()?.parse().ok()
    }

    pub(super) fn uid(&self) -> &str {
        text(&self.0["metadata"]["uid"])
    }

    pub(super) fn label(&self, name: &str) -> Option<&str> {
        self.0["metadata"]["labels"][name].as_str()
    }

    pub(super) fn annotation(&self, name: &str) -> Option<&str> {
        self.0["metadata"]["annotations"][name].as_str()
    }

    pub(super) fn is_terminating(&self) -> bool {
        self.0["metadata"]["deletionTimestamp"].is_string()
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(text(&self.0["status"]["phase"]), "Succeeded" | "Failed")
    }

    pub(super) fn is_draining(&self) -> bool {
        self.label(DRAINING).is_some()
    }

    pub(super) fn is_ready(&self) -> bool {
        condition(&self.0, "Ready", "True").is_some()
    }

    /// Since when its Ready condition has had this status, if it has.
    pub(super) fn readiness_since(&self, status: &str) -> Option<Timestamp> {
        time(&condition(&self.0, "Ready", status)?["lastTransitionTime"])
    }

    pub(super) fn containers(&self) -> &[Value] {
        items(&self.0["spec"]["containers"])
    }

    pub(super) fn container(&self, name: &str) -> Option<&Value> {
        self.containers().iter().find(|container| container["name"] == name)
    }

    /// Null until the kubelet has reported.
    pub(super) fn status_of(&self, container: &str) -> &Value {
        let statuses = items(&self.0["status"]["containerStatuses"]);
        statuses.iter().find(|status| status["name"] == container).unwrap_or(&Value::Null)
    }

    pub(super) fn running_since(&self, container: &str) -> Option<Timestamp> {
        time(&self.status_of(container)["state"]["running"]["startedAt"])
    }

    /// When it was made, or last turned Ready or unready.
    pub(super) fn last_change(&self) -> Option<Timestamp> {
        let readiness = ["True", "False"].map(|status| self.readiness_since(status));
        readiness.into_iter().chain([time(&self.0["metadata"]["creationTimestamp"])]).max()?
    }

    /// `None` while the container runs.
    pub(super) fn why_not_running(&self, container: &str, now: Timestamp) -> Option<MemberState> {
        let (state, inits) = (
            &self.status_of(container)["state"],
            items(&self.0["status"]["initContainerStatuses"]),
        );
        let has_failed = |state: &Value| {
            !matches!(
                text(&state["waiting"]["reason"]),
                "" | "ContainerCreating" | "PodInitializing"
            ) || state["terminated"]["exitCode"].as_i64().is_some_and(|code| code != 0)
        };
        let is_unscheduled = condition(&self.0, "PodScheduled", "False").is_some();
        let patience = if is_unscheduled { TIME_TO_SCHEDULE } else { TIME_TO_START };
        let is_stuck = !inits.iter().any(|init| init["state"]["running"].is_object())
            && time(&self.0["metadata"]["creationTimestamp"])
                .is_some_and(|created| now.duration_since(created) > patience);
        if self.is_terminating() {
            Some(MemberState::Terminating)
        } else if state["running"].is_object() && !self.has_ended() {
            None
        } else if self.has_ended()
            || is_stuck
            || state["terminated"].is_object()
            || has_failed(state)
            || inits.iter().any(|init| has_failed(&init["state"]))
        {
            Some(MemberState::Dead)
        } else {
            Some(MemberState::Starting)
        }
    }

    /// Merges into its metadata, unless another pod has taken its name.
    pub(super) async fn amend(
        &self,
        cluster: &Cluster,
        mut metadata: Value,
    ) -> Result<(), cluster::Error> {
        metadata["uid"] = self.uid().into();
        match cluster.merge(&Resource::PODS, &self.key(), &json!({ "metadata": metadata })).await {
            Err(error) if error.is_not_found() => Ok(()),
            result => result,
        }
    }

    /// Not an eviction: a disruption budget would refuse the very pods that are broken.
    pub(super) async fn delete(&self, cluster: &Cluster) -> Result<(), cluster::Error> {
        let id = ObjectId::new("v1", "Pod", self.key());
        cluster.delete(&id, Some(self.uid()), Propagation::Background).await
    }
}

pub(super) fn is_owned_by(object: &Value, owner: &Value) -> bool {
    items(&object["metadata"]["ownerReferences"])
        .iter()
        .any(|it| it["uid"] == owner["metadata"]["uid"])
}

/// Whether the object's status is about its present spec.
pub(super) fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

pub(super) fn replicas(workload: &Value) -> usize {
    workload["spec"]["replicas"].as_u64().and_then(|it| it.try_into().ok()).unwrap_or(1)
}

/// Those that a StatefulSet should have.
pub(super) fn ordinals(set: &Value) -> Range<usize> {
    let first = set["spec"]["ordinals"]["start"].as_u64().and_then(|it| it.try_into().ok());
    let first: usize = first.unwrap_or(0);
    first..first.saturating_add(replicas(set))
}

pub(super) fn is_ordered(set: &Value) -> bool {
    set["spec"]["podManagementPolicy"] != "Parallel"
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

#[cfg(test)]
impl Pod {
    pub(super) fn of_yaml(text: &str) -> Self {
        Self(pawl_yaml::to_json(text.as_bytes()).unwrap())
    }
}

#[cfg(test)]
mod tests {
    use MemberState::{Dead, Starting};

    use super::*;

    #[test]
    fn a_container_that_does_not_run_is_dead_or_starting() {
        let main = |state: &str| format!("containerStatuses: [{{name: main, state: {{{state}}}}}]");
        let init = |state: &str| format!("initContainerStatuses: [{{state: {{{state}}}}}]");
        for (status, minutes, expected) in [
            (main("running: {}"), 9, None),
            (main("terminated: {exitCode: 0}"), 0, Some(Dead)),
            (main("waiting: {reason: CrashLoopBackOff}"), 0, Some(Dead)),
            (main("waiting: {reason: ErrImagePull}"), 0, Some(Dead)),
            (main("waiting: {reason: ContainerCreating}"), 4, Some(Starting)),
            (main("waiting: {reason: ContainerCreating}"), 6, Some(Dead)),
            (init("running: {}"), 6, Some(Starting)),
            (init("terminated: {exitCode: 0}"), 0, Some(Starting)),
            (init("terminated: {exitCode: 1}"), 0, Some(Dead)),
            ("conditions: [{type: PodScheduled, status: 'False'}]".to_owned(), 2, Some(Dead)),
            ("phase: Pending".to_owned(), 0, Some(Starting)),
        ] {
            let pod = Pod::of_yaml(&format!(
                "{{metadata: {{creationTimestamp: '1970-01-01T00:00:00Z'}}, status: {{{status}}}}}"
            ));
            let now = Timestamp::from_second(minutes * 60).unwrap();
            assert_eq!(pod.why_not_running("main", now), expected, "{status}");
        }
    }
}
