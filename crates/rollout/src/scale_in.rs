//! Drains a StatefulSet's pods on scale-in. They are held, so that Kubernetes cannot delete them; the surplus pods are
//! drained and deleted here, in the order that Kubernetes would use.

use kube::ResourceExt;
use pawl_api::rollout::{Drain, HELD};
use pawl_base::ReconcileError;
use pawl_cluster::pod::Pod;
use pawl_cluster::workload::{is_ordered, ordinals};
use pawl_controller::Severity::Normal;
use serde_json::{Value, json};

use super::drain::Progress;
use super::pass::{Pass, Target};

impl Pass<'_> {
    /// Returns the pods that are still draining.
    pub(crate) async fn scale_in<'p>(
        &mut self,
        target: &Target,
        pods: &'p [Pod],
        settings: Option<&Drain>,
    ) -> Result<Vec<(&'p str, Progress)>, ReconcileError> {
        let hold = settings.and(self.policy.uid());
        for pod in pods.iter().filter(|it| !it.is_terminating()) {
            if pod.label(HELD) != hold.as_deref() {
                pod.patch_metadata(&target.cluster, json!({ "labels": { HELD: hold } })).await?;
            }
        }
        let mut draining = Vec::new();
        for pod in leaving(&target.live, pods).into_iter().filter(|_| hold.is_some()) {
            if let Some(progress) = self.drain(target, pod).await? {
                draining.push((pod.name(), progress));
            } else if self.is_still_current(target).await? {
                pod.delete(&target.cluster).await?;
                let message = format!("Deleted the drained pod {}", pod.name());
                self.report.notify(Normal, "PodDeleted", &message);
            }
        }
        Ok(draining)
    }
}

/// OrderedReady removes one pod at a time, from the top, and only while all that stay are Ready.
fn leaving<'p>(set: &Value, pods: &'p [Pod]) -> Vec<&'p Pod> {
    let wanted = ordinals(set);
    let (staying, mut surplus): (Vec<_>, Vec<_>) =
        pods.iter().partition(|pod| pod.ordinal().is_some_and(|it| wanted.contains(&it)));
    if is_ordered(set) {
        let serving = staying.iter().filter(|pod| pod.is_ready() && !pod.is_terminating());
        let is_due = serving.count() == wanted.len();
        let highest = surplus.into_iter().max_by_key(|pod| pod.ordinal());
        surplus = highest.filter(|pod| is_due || pod.is_draining()).into_iter().collect();
    }
    surplus.retain(|pod| !pod.is_terminating());
    surplus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_surplus_leaves_in_the_order_of_the_management_policy() {
        // Each word is a pod's ordinal, with `!` if it is not Ready, `d` if it drains and `~` if it is terminating.
        for (management, pods, expected) in [
            ("OrderedReady", "0", ""),
            ("OrderedReady", "0 9 10", "db-10"),
            ("OrderedReady", "0 1! 2", "db-2"),
            ("OrderedReady", "0 1 2~", ""),
            ("OrderedReady", "0! 1", ""),
            ("OrderedReady", "1", ""),
            ("OrderedReady", "0! 1!d", "db-1"),
            ("Parallel", "0! 1 2 3~", "db-1 db-2"),
        ] {
            let pod = |it: &str| {
                serde_json::from_value::<Pod>(json!({
                    "metadata": {
                        "name": format!("db-{}", it.trim_end_matches(['!', 'd', '~'])),
                        "labels": if it.contains('d') { json!({ "pawl.dev/draining": "uid" }) } else { json!({}) },
                        "deletionTimestamp": it.contains('~').then_some("2030-01-01T00:00:00Z"),
                    },
                    "status": { "conditions": [{ "type": "Ready", "status": if it.contains('!') { "False" } else { "True" } }] },
                })).unwrap()
            };
            let set = json!({ "spec": { "replicas": 1, "podManagementPolicy": management } });
            let all: Vec<_> = pods.split(' ').map(pod).collect();
            let names: Vec<_> = leaving(&set, &all).iter().map(|pod| pod.name()).collect();
            assert_eq!(names.join(" "), expected, "{management} {pods}");
        }
    }
}
