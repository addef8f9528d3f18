//! Drains a Deployment's old pods. An admission policy keeps their ReplicaSet from deleting held pods. pawl detaches
//! the surplus pods from the ReplicaSet and drains them, while Kubernetes still paces the surge.

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::meta::ConditionStatus::True;
use pawl_api::rollout::{DRAINING, HELD};
use pawl_base::ReconcileError;
use pawl_cluster::Resource;
use pawl_cluster::pod::Pod;
use pawl_cluster::workload::{is_observed, is_owned_by, replicas};
use pawl_controller::Requeue;
use pawl_controller::Severity::Normal;
use serde_json::{Value, json};

use super::pass::{Pass, Target};
use super::{BETWEEN_CHECKS, after, drain, holds};

/// Draining pods use quota and volumes, so their number is capped at this multiple of the replicas.
const MOST_GENERATIONS: usize = 3;

impl Pass<'_> {
    pub(crate) async fn reconcile_deployment(
        &mut self,
        target: &Target,
    ) -> Result<Requeue, ReconcileError> {
        self.check_alone()?;
        let (policy, Target { cluster, key, live }) = (self.policy, target);
        let is_recreated = live["spec"]["strategy"]["type"] == "Recreate";
        let settings =
            policy.spec.drain.as_ref().filter(|it| !drain::delay(it).is_zero() && !is_recreated);
        let Some(settings) = settings else {
            holds::release_pods(cluster, policy).await?;
            self.report.holding(0, &[]);
            let refusal = format!(
                "Deployment {key} has the strategy Recreate, under which no old pod may outlast a rollout"
            );
            return if is_recreated {
                Err(ReconcileError::blocked("UnsupportedStrategy", refusal))
            } else {
                Ok(Requeue::OnChange)
            };
        };
        self.subscriptions
            .add(|waker| cluster.subscribe_by_name_prefix(&Resource::REPLICA_SETS, key, waker));
        // List pods before ReplicaSets, so that a ReplicaSet that scales up in between does not seem to have a surplus.
        let mut pods = target.pods().await?;
        let mut sets = target.select(&Resource::REPLICA_SETS).await?;
        pods.retain(|pod| !pod.is_terminating());
        sets.retain(|set| is_owned_by(set, live));

        let Plan { kept, surplus, draining, queued } = Plan::of(live, &sets, &pods);
        let uid = policy.uid();
        for pod in kept.iter().filter(|pod| pod.label(HELD) != uid.as_deref()) {
            pod.patch_metadata(cluster, json!({ "labels": { HELD: uid } })).await?;
        }
        for pod in &surplus {
            detach_from_replica_set(target, pod, uid.as_deref()).await?;
            self.report.notify(
                Normal,
                "PodDraining",
                &format!("Took pod {} out of its ReplicaSet", pod.name()),
            );
        }
        let mut steps = Vec::new();
        for pod in draining {
            match drain::decide(pod, settings, Timestamp::now()) {
                Some(step) => steps.push(async move {
                    (pod.name(), drain::carry_out(step, cluster, pod, settings).await)
                }),
                None => {
                    pod.delete(cluster).await?;
                    self.report.notify(
                        Normal,
                        "PodDeleted",
                        &format!("Deleted the drained pod {}", pod.name()),
                    );
                }
            }
        }
        let progress = self.slot.idle(futures::future::join_all(steps)).await;
        self.report.holding(kept.len(), &progress);
        if queued > 0 {
            self.report
                .too_many_draining(queued, progress.iter().filter_map(|(_, it)| it.end()).min());
        }
        if let Some(message) = holds::missing_admission_policy(&self.controller.access.home).await?
        {
            self.report.blocked("AdmissionPolicyMissing", message);
        }
        let due = progress.iter().map(|(_, progress)| progress.due());
        Ok(Requeue::At(due.fold(after(BETWEEN_CHECKS.get()), Timestamp::min)))
    }
}

/// Moves a pod from its ReplicaSet to the Deployment in one write, so that it always has an owner to be deleted with.
/// The pod stays held, since the ReplicaSet may be about to retry its deletion.
async fn detach_from_replica_set(
    target: &Target,
    pod: &Pod,
    policy: Option<&str>,
) -> Result<(), pawl_cluster::Error> {
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "name": target.key.name, "uid": target.live["metadata"]["uid"],
        // `kubectl drain` demands --force for a pod that nothing controls.
        "controller": true,
    });
    let labels = json!({ "pod-template-hash": null, DRAINING: policy });
    pod.patch_metadata(&target.cluster, json!({ "labels": labels, "ownerReferences": [owner] }))
        .await
}

#[derive(Default)]
struct Plan<'a> {
    kept: Vec<&'a Pod>,
    surplus: Vec<&'a Pod>,
    draining: Vec<&'a Pod>,
    /// How many kept pods are surplus but must wait, because too many pods are draining.
    queued: usize,
}

impl<'a> Plan<'a> {
    fn of(deployment: &Value, sets: &[Value], pods: &'a [Pod]) -> Self {
        let draining = pods.iter().filter(|pod| pod.is_draining() && pod.is_owned_by(deployment));
        let mut plan = Self { draining: draining.collect(), ..Self::default() };
        let active = pods.len() - plan.draining.len();
        let mut room = active
            .max(replicas(deployment))
            .saturating_mul(MOST_GENERATIONS)
            .saturating_sub(plan.draining.len());
        for set in sets {
            let mut own: Vec<_> =
                pods.iter().filter(|pod| pod.is_owned_by(set) && !pod.has_ended()).collect();
            own.sort_by_key(|pod| rank(pod));
            // A ReplicaSet that has not observed its new size would replace a pod that is taken from it.
            let unwanted =
                if is_observed(set) { own.len().saturating_sub(replicas(set)) } else { 0 };
            let extra = unwanted.min(room);
            room -= extra;
            plan.queued += unwanted - extra;
            plan.surplus.extend(own.drain(..extra));
            plan.kept.extend(own);
        }
        plan
    }
}

/// Orders pods for removal much as a ReplicaSet does: unready first, then lowest deletion cost, then youngest.
fn rank(pod: &Pod) -> impl Ord + use<> {
    let cost = pod.annotation("controller.kubernetes.io/pod-deletion-cost");
    let cost = cost.and_then(|cost| cost.parse::<i32>().ok()).unwrap_or(0);
    (pod.is_ready(), cost, std::cmp::Reverse(pod.readiness_since(True)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::from_yaml;

    #[test]
    fn the_surplus_is_released_unready_first_while_there_is_room() {
        let pod = |name: &str, owner: &str, ready: &str| {
            let labels = if owner == "web" { "pawl.dev/draining: x" } else { "" };
            from_yaml::<Pod>(&format!(
                "{{metadata: {{name: {name}, labels: {{{labels}}}, ownerReferences: [{{uid: {owner}}}]}}, \
                  status: {{conditions: [{{type: Ready, status: '{ready}'}}]}}}}"
            ))
        };
        let workload = |uid: &str, replicas: u8, observed: u8| {
            json!({
                "metadata": { "uid": uid, "generation": 2 },
                "spec": { "replicas": replicas },
                "status": { "observedGeneration": observed },
            })
        };
        for (wanted, observed, draining, expected, queued) in [
            (2, 2, 0, "", 0),
            (1, 2, 0, "b", 0),
            (0, 2, 0, "ba", 0),
            (0, 1, 0, "", 0),
            (0, 2, 5, "b", 1),
            (0, 2, 6, "", 2),
        ] {
            let mut pods = vec![pod("a", "set", "True"), pod("b", "set", "False")];
            pods.extend(vec![pod("old", "web", "False"); draining]);
            let plan =
                Plan::of(&workload("web", 2, 2), &[workload("set", wanted, observed)], &pods);
            assert_eq!(plan.surplus.iter().map(|pod| pod.name()).collect::<String>(), expected);
            assert_eq!((plan.kept.len(), plan.draining.len()), (2 - expected.len(), draining));
            assert_eq!(plan.queued, queued);
        }
    }
}
