//! Says in a sentence what is wrong with a pod.

use jiff::{SignedDuration, Timestamp};
use pawl_api::meta::ConditionStatus::{False, True};

use super::{ContainerStatus, Pod};
use crate::json::reason_and_message;

/// How long after the grace period the kubelet may take to confirm that a pod has stopped.
const TIME_TO_CONFIRM: SignedDuration = SignedDuration::from_mins(1);

impl Pod {
    pub fn problem(&self) -> Option<String> {
        let status = &self.status;
        let mut containers =
            status.init_container_statuses.iter().chain(&status.container_statuses);
        let unscheduled = self.condition("PodScheduled", False).map(|it| {
            reason_and_message(&it.reason, &it.message)
                .unwrap_or("PodScheduled is False".to_owned())
        });
        unscheduled.or_else(|| self.lost_node()).or_else(|| containers.find_map(container_problem))
    }

    /// A message if the pod's node seems unreachable. Inferred from the pod alone, so it needs no right to read nodes.
    pub fn lost_node(&self) -> Option<String> {
        let (metadata, node) = (&self.metadata, self.spec.node_name.as_ref()?);
        // For an unreachable node, Kubernetes sets only Ready to False, and leaves ContainersReady as it was.
        let is_overruled = self.condition("Ready", False).is_some()
            && self.condition("ContainersReady", True).is_some()
            && self.spec.readiness_gates.is_empty();
        let Some(deadline) = metadata.deletion_timestamp else {
            return is_overruled.then(|| format!("its node {node} does not answer"));
        };
        let is_overdue = Timestamp::now().duration_since(deadline) > TIME_TO_CONFIRM
            && metadata.finalizers.is_empty();
        (is_overruled || is_overdue).then(|| {
            format!(
                "its node {node} does not answer, so its deletion cannot end. If that node is off for good, run \
                 `kubectl delete pod {} -n {} --force`",
                metadata.name, metadata.namespace
            )
        })
    }
}

/// Leaves out the termination message, which can contain the container's log.
fn container_problem(container: &ContainerStatus) -> Option<String> {
    let ContainerStatus { name, image, state, last_state, .. } = container;
    if container.ready {
        return None;
    }
    let crash = state.crash().or(last_state.crash()).map(|it| {
        format!("container {name} ended with exit code {} ({})", it.exit_code, it.reason)
    });
    let Some(waiting) = state.blocker() else { return crash };
    let why = reason_and_message(&waiting.reason, &waiting.message)?;
    Some(match &*waiting.reason {
        "CrashLoopBackOff" => crash.unwrap_or_else(|| format!("container {name} keeps ending")),
        reason if reason.contains("Image") => {
            format!("container {name} cannot get its image {image}: {why}")
        }
        _ => format!("container {name}: {why}"),
    })
}
