//! Helpers for reading a pod's status, patching its metadata and deleting it.

mod fields;
mod problem;

use jiff::{SignedDuration, Timestamp};
use pawl_api::Key;
use pawl_api::helm::Propagation;
use pawl_api::meta::ConditionStatus::{self, False, True};
use pawl_api::rollout::{DRAINING, MemberState};
use serde_json::{Value, json};

use super::{Cluster, Error, ObjectId, Resource};
pub use fields::*;

/// A pod with no running container after this long counts as stuck, for example on a missing volume.
const TIME_TO_START: SignedDuration = SignedDuration::from_mins(5);
/// How long a pod may stay unschedulable, since its PersistentVolumeClaim takes a moment to bind.
const TIME_TO_SCHEDULE: SignedDuration = SignedDuration::from_mins(1);

impl Pod {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn key(&self) -> Key {
        Key::new(&self.metadata.namespace, self.name())
    }

    /// The pod's ordinal in its StatefulSet.
    pub fn ordinal(&self) -> Option<usize> {
        self.name().rsplit('-').next()?.parse().ok()
    }

    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.metadata.labels.get(name).map(String::as_str)
    }

    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.get(name).map(String::as_str)
    }

    /// The revision of the StatefulSet template that the pod was created from.
    pub fn revision(&self) -> Option<&str> {
        self.label("controller-revision-hash")
    }

    pub fn is_owned_by(&self, owner: &Value) -> bool {
        self.metadata.owner_references.iter().any(|it| owner["metadata"]["uid"] == it.uid)
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub fn is_draining(&self) -> bool {
        self.label(DRAINING).is_some()
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready", True).is_some()
    }

    /// When the Ready condition changed to `status`. `None` if it has another status.
    pub fn readiness_since(&self, status: ConditionStatus) -> Option<Timestamp> {
        self.condition("Ready", status)?.last_transition_time
    }

    fn condition(&self, kind: &str, status: ConditionStatus) -> Option<&Condition> {
        self.status.conditions.iter().find(|it| it.kind == kind && it.status == status.to_string())
    }

    pub fn container(&self, name: &str) -> Option<&Container> {
        self.spec.containers.iter().find(|container| container.name == name)
    }

    /// `None` until the kubelet has reported.
    pub fn status_of(&self, container: &str) -> Option<&ContainerStatus> {
        self.status.container_statuses.iter().find(|status| status.name == container)
    }

    pub fn running_since(&self, container: &str) -> Option<Timestamp> {
        self.status_of(container)?.state.running?.started_at
    }

    /// When it was made, or last turned Ready or unready.
    pub fn last_change(&self) -> Option<Timestamp> {
        let readiness = [True, False].map(|status| self.readiness_since(status));
        readiness.into_iter().chain([self.metadata.creation_timestamp]).max()?
    }

    /// `None` while the container runs.
    pub fn why_not_running(&self, container: &str, now: Timestamp) -> Option<MemberState> {
        let state = self.status_of(container).map(|status| &status.state);
        let mut inits = self.status.init_container_statuses.iter().map(|status| &status.state);
        let is_unscheduled = self.condition("PodScheduled", False).is_some();
        let patience = if is_unscheduled { TIME_TO_SCHEDULE } else { TIME_TO_START };
        let is_stuck = !inits.clone().any(|init| init.running.is_some())
            && self.metadata.creation_timestamp.is_some_and(|it| now.duration_since(it) > patience);
        if self.is_terminating() {
            Some(MemberState::Terminating)
        } else if state.is_some_and(|it| it.running.is_some()) && !self.has_ended() {
            None
        } else if self.has_ended()
            || is_stuck
            || state.is_some_and(|it| it.terminated.is_some() || it.has_failed())
            || inits.any(ContainerState::has_failed)
        {
            Some(MemberState::Dead)
        } else {
            Some(MemberState::Starting)
        }
    }

    /// Merge-patches the pod's metadata. The UID in the patch keeps it from changing a newer pod of the same name.
    pub async fn patch_metadata(
        &self,
        cluster: &Cluster,
        mut metadata: Value,
    ) -> Result<(), Error> {
        metadata["uid"] = self.uid().into();
        match cluster.merge(&Resource::PODS, &self.key(), &json!({ "metadata": metadata })).await {
            Err(error) if error.is_not_found() => Ok(()),
            result => result,
        }
    }

    /// Deletes instead of evicting, since a PodDisruptionBudget would block the eviction of a broken pod.
    pub async fn delete(&self, cluster: &Cluster) -> Result<(), Error> {
        let id = ObjectId::new("v1", "Pod", self.key());
        cluster.delete(&id, Some(self.uid()), Propagation::Background).await
    }
}

impl ContainerState {
    /// Why the container is waiting, unless it is just starting normally.
    fn blocker(&self) -> Option<&Waiting> {
        let is_starting = |reason| matches!(reason, "" | "ContainerCreating" | "PodInitializing");
        self.waiting.as_ref().filter(|waiting| !is_starting(&*waiting.reason))
    }

    fn crash(&self) -> Option<&Terminated> {
        self.terminated.as_ref().filter(|ended| ended.exit_code != 0)
    }

    fn has_failed(&self) -> bool {
        self.blocker().is_some() || self.crash().is_some()
    }
}
