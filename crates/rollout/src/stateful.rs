//! Advances a StatefulSet's rollout by one step.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::Key;
use pawl_api::rollout::{DRAINING, Member, MemberState, UpdateStrategy};
use pawl_base::ReconcileError;
use pawl_cluster::Resource;
use pawl_cluster::pod::Pod;
use pawl_cluster::workload::is_observed;
use pawl_controller::Requeue;
use pawl_controller::Severity::{Normal, Warning};
use serde_json::json;

use super::drain::{self, Progress};
use super::observe::Observation;
use super::order::{self, Block, Step};
use super::pass::{Pass, Target};
use super::survey::Sessions;
use super::{BETWEEN_CHECKS, after, claims, holds};

/// Requeue delays: `SOON` while a member is rejoining, `LATER` while anything else blocks the rollout.
const SOON: Duration = Duration::from_millis(500);
const LATER: Duration = Duration::from_secs(3);

impl Pass<'_> {
    pub(crate) async fn reconcile_stateful_set(
        &mut self,
        target: &Target,
        mut sessions: Sessions,
    ) -> Result<Requeue, ReconcileError> {
        let (spec, Target { cluster, key, live }) = (&self.policy.spec, target);
        let is_ours = spec.update_strategy.unwrap_or_default() == UpdateStrategy::OnDelete;
        let is_changing = match cluster.align_strategy(key, live).await {
            Err(error) if error.code() == Some(409) => true,
            result => result?,
        };
        self.check_alone()?;
        if is_changing || !is_observed(live) {
            return Err(ReconcileError::waiting(format!(
                "Waiting for Kubernetes to see StatefulSet {key}"
            )));
        }
        if !is_ours {
            holds::release_pods(cluster, self.policy).await?;
        }
        let mut pods = target.pods().await?;
        pods.retain(|pod| pod.is_owned_by(live));
        // Best effort: a ServiceAccount need not be able to read claims.
        if let Ok(claims) = target.select(&Resource::CLAIMS).await {
            self.report.claims(&claims::differences(live, &pods, &claims));
        }
        let settings = spec.drain.as_ref().filter(|it| is_ours && !drain::delay(it).is_zero());
        let leaving = self.scale_in(target, &pods, settings).await?;

        let mut observation = Observation::of(live, &pods, spec.etcd.as_ref(), Timestamp::now());
        let mut learnt = Ok(());
        if let Some(etcd) = &spec.etcd {
            let answers = self.slot.idle(sessions.survey(cluster, observation.servers(etcd))).await;
            learnt = observation.learn(etcd, &answers);
        }
        self.report.observed(live, &observation);
        learnt?;

        let (step, own) = (order::decide(&observation.facts), Key::of(self.policy));
        let is_updating = self.report.status.update_started_at.is_some();
        self.controller.metrics.count_cycle(&own, is_ours && is_updating);
        self.report.decided(step, &observation, is_ours);
        if step == Step::Done {
            if let Some(took) = self.report.finished().filter(|_| is_ours) {
                self.controller.metrics.count_update(&own, took);
            }
            // Only scale-in needs the admission policy. Under OnDelete, a rollout drains without it.
            if settings.is_some()
                && let Some(why) =
                    holds::missing_admission_policy(&self.controller.access.home).await?
            {
                self.report.remark(&format!("scaling in would not drain, since {why}"));
            }
            return Ok(Requeue::Interval(BETWEEN_CHECKS));
        }
        for (pod, progress) in &leaving {
            self.report.draining(pod, progress);
        }
        let due = match step {
            Step::Wait(Block::Pending(_)) => after(pause(&pods, Timestamp::now())),
            Step::Replace(at)
                if spec.etcd.is_some() && self.is_newly_unready(&observation.rows[at]) =>
            {
                after(SOON)
            }
            Step::Replace(_) | Step::MoveLeader { .. } if is_ours => {
                self.act(step, target, &observation, &mut sessions).await?
            }
            _ => after(LATER),
        };
        self.controller.sessions.lock().insert(own, sessions);
        Ok(Requeue::At(leaving.iter().map(|(_, it)| it.due()).fold(due, Timestamp::min)))
    }

    /// Whether the member was not yet Unready in the last pass. One slow answer must not get its pod replaced.
    fn is_newly_unready(&self, member: &Member) -> bool {
        let mut before = self.policy.status.iter().flat_map(|status| &status.members);
        member.state == MemberState::Unready
            && !before.any(|it| it.name == member.name && it.state == member.state)
    }

    /// Returns when to look again.
    async fn act(
        &mut self,
        step: Step,
        target: &Target,
        observation: &Observation<'_>,
        sessions: &mut Sessions,
    ) -> Result<Timestamp, ReconcileError> {
        let (Step::Replace(at) | Step::MoveLeader { from: at, .. }) = step else {
            return Ok(after(LATER));
        };
        let Some(pod) = observation.pods[at] else { return Ok(after(LATER)) };
        // Asking etcd took a while, in which the template, the policy or the pods may have changed.
        if !self.is_still_current(target).await? || !are_unchanged(target, observation).await? {
            return Ok(after(SOON));
        }
        if let Step::MoveLeader { to, .. } = step {
            let (from, name) = (pod.name(), &observation.rows[to].name);
            sessions.move_leader(pod, observation.ids[to]).await.map_err(|failure| {
                let message = format!("cannot move leadership from {from} to {name}: {failure}");
                ReconcileError::transient("MoveLeaderFailed", message)
            })?;
            self.report.notify(
                Normal,
                "LeaderMoved",
                &format!("Moved leadership from {from} to {name}"),
            );
            return Ok(after(SOON));
        }
        if let Some(progress) = self.drain(target, pod).await? {
            self.report.draining(pod.name(), &progress);
            return Ok(progress.due().min(after(LATER)));
        }
        let (state, quorum) = (observation.facts.replicas[at].state, observation.facts.quorum);
        if let Some(quorum) =
            quorum.filter(|quorum| !quorum.can_be_kept() && state == MemberState::Healthy)
        {
            let (voters, name) = (quorum.voters, pod.name());
            let message = format!(
                "With {voters} voter(s), etcd cannot keep quorum: it is down until {name} is back"
            );
            self.report.notify(Warning, "QuorumNotKept", &message);
        }
        pod.delete(&target.cluster).await?;
        self.report.notify(
            Normal,
            "PodDeleted",
            &format!("Deleted the outdated pod {} ({state})", pod.name()),
        );
        Ok(after(SOON))
    }

    pub(crate) async fn is_still_current(&self, target: &Target) -> Result<bool, ReconcileError> {
        let set =
            target.cluster.get::<serde_json::Value>(&Resource::STATEFUL_SETS, &target.key).await?;
        let policy = self.controller.store.get(&Key::of(self.policy));
        Ok(set.is_some_and(|set| {
            ["uid", "generation"]
                .iter()
                .all(|it| set["metadata"][it] == target.live["metadata"][it])
        }) && policy
            .is_some_and(|policy| policy.metadata.generation == self.policy.metadata.generation))
    }

    /// `None` once the pod may be deleted.
    pub(crate) async fn drain(
        &mut self,
        target: &Target,
        pod: &Pod,
    ) -> Result<Option<Progress>, ReconcileError> {
        let Some(settings) = &self.policy.spec.drain else { return Ok(None) };
        let Some(step) = drain::decide(pod, settings, Timestamp::now()) else { return Ok(None) };
        if !pod.is_draining() {
            pod.patch_metadata(
                &target.cluster,
                json!({ "labels": { DRAINING: self.policy.uid() } }),
            )
            .await?;
        }
        Ok(Some(self.slot.idle(drain::carry_out(step, &target.cluster, pod, settings)).await))
    }
}

/// The polling delay. A member usually joins soon after its pod changes, so the delay grows with the time since then.
fn pause(pods: &[Pod], now: Timestamp) -> Duration {
    let Some(changed) = pods.iter().filter_map(Pod::last_change).max() else {
        return BETWEEN_CHECKS.get();
    };
    let quiet = Duration::try_from(now.duration_since(changed)).unwrap_or_default();
    (quiet / 20).clamp(SOON, BETWEEN_CHECKS.get())
}

/// Whether each pod that counted as healthy is still there and has not restarted.
async fn are_unchanged(
    target: &Target,
    observation: &Observation<'_>,
) -> Result<bool, ReconcileError> {
    let present = target.pods().await?;
    let runs = |pod: &Pod| {
        pod.status.container_statuses.iter().map(|it| it.state.running).collect::<Vec<_>>()
    };
    let replicas = observation.facts.replicas.iter().zip(&observation.pods);
    let mut counted = replicas
        .filter(|(replica, _)| replica.state == MemberState::Healthy)
        .filter_map(|(_, pod)| *pod);
    Ok(counted.all(|before| {
        present.iter().any(|now| {
            now.uid() == before.uid() && !now.is_terminating() && runs(now) == runs(before)
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::from_yaml;

    #[test]
    fn a_member_that_does_not_join_is_asked_less_and_less() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let pods = [
            from_yaml::<Pod>(&format!("metadata: {{creationTimestamp: '{}'}}", at(0))),
            from_yaml::<Pod>(&format!(
                "status: {{conditions: [{{type: Ready, status: 'False', lastTransitionTime: '{}'}}]}}",
                at(100)
            )),
        ];
        let millis = [90, 105, 160, 86_400].map(|now| pause(&pods, at(now)).as_millis());
        assert_eq!(millis, [500, 500, 3000, 30_000]);
    }
}
