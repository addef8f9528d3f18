//! Takes a StatefulSet one step on.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::rollout::{DRAINING, Member, MemberState, UpdateStrategy};
use serde_json::json;

use super::drain::{self, Progress};
use super::observe::Picture;
use super::order::{self, Block, Step};
use super::pass::{Pass, Target};
use super::pod::{Pod, is_observed, is_owned_by};
use super::survey::Sessions;
use super::{BETWEEN_CHECKS, after, claims, holds};
use crate::cluster::{Resource, items};
use crate::runtime::Key;
use crate::runtime::events::Severity::{Normal, Warning};
use crate::runtime::obstacle::Obstacle;
use crate::runtime::queue::Next;

/// While a member is on its way back, and while something worse holds the rollout up.
const SOON: Duration = Duration::from_millis(500);
const LATER: Duration = Duration::from_secs(3);

impl Pass<'_> {
    pub(super) async fn tend_stateful_set(
        &mut self,
        target: &Target,
        mut sessions: Sessions,
    ) -> Result<Next, Obstacle> {
        let (spec, Target { cluster, key, live }) = (&self.policy.spec, target);
        let is_ours = spec.update_strategy.unwrap_or_default() == UpdateStrategy::OnDelete;
        let is_changing = match cluster.align_strategy(key, live).await {
            Err(error) if error.code() == Some(409) => true,
            result => result?,
        };
        self.check_alone()?;
        if is_changing || !is_observed(live) {
            return Err(Obstacle::expected(format!(
                "Waiting for Kubernetes to see StatefulSet {key}"
            )));
        }
        if !is_ours {
            holds::lift(cluster, self.policy).await?;
        }
        let mut pods = target.pods().await?;
        pods.retain(|pod| is_owned_by(&pod.0, live));
        // Best effort: a ServiceAccount need not be able to read claims.
        if let Ok(claims) = target.select(&Resource::CLAIMS).await {
            self.report.claims(&claims::differences(live, &pods, &claims));
        }
        let settings = spec.drain.as_ref().filter(|it| is_ours && !drain::delay(it).is_zero());
        let leaving = self.scale_in(target, &pods, settings).await?;

        let mut picture = Picture::of(live, &pods, spec.etcd.as_ref(), Timestamp::now());
        let mut learnt = Ok(());
        if let Some(etcd) = &spec.etcd {
            let answers =
                self.turn.slot.idle(sessions.survey(cluster, picture.servers(etcd))).await;
            learnt = picture.learn(etcd, &answers);
        }
        self.report.observed(live, &picture);
        learnt?;

        let (step, own) = (order::decide(&picture.facts), Key::of(self.policy));
        let is_updating = self.report.status.update_started_at.is_some();
        self.rollouts.metrics.count_cycle(&own, is_ours && is_updating);
        self.report.decided(step, &picture, is_ours);
        if step == Step::Done {
            if let Some(took) = self.report.finished().filter(|_| is_ours) {
                self.rollouts.metrics.count_update(&own, took);
            }
            // Only scaling in needs it: under OnDelete, a rollout drains all the same.
            if settings.is_some()
                && let Some(why) =
                    holds::missing_admission_policy(&self.rollouts.access.home).await?
            {
                self.report.remark(&format!("scaling in would not drain, since {why}"));
            }
            return Ok(Next::Interval(BETWEEN_CHECKS));
        }
        for (pod, progress) in &leaving {
            self.report.draining(pod, progress);
        }
        let due = match step {
            Step::Wait(Block::Pending(_)) => after(pause(&pods, Timestamp::now())),
            Step::Replace(at)
                if spec.etcd.is_some() && self.is_newly_unready(&picture.rows[at]) =>
            {
                after(SOON)
            }
            Step::Replace(_) | Step::MoveLeader { .. } if is_ours => {
                self.act(step, target, &picture, &mut sessions).await?
            }
            _ => after(LATER),
        };
        self.rollouts.sessions.lock().insert(own, sessions);
        Ok(Next::At(leaving.iter().map(|(_, it)| it.due()).fold(due, Timestamp::min)))
    }

    /// One slow answer is not enough to go by.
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
        picture: &Picture<'_>,
        sessions: &mut Sessions,
    ) -> Result<Timestamp, Obstacle> {
        let (Step::Replace(at) | Step::MoveLeader { from: at, .. }) = step else {
            return Ok(after(LATER));
        };
        let Some(pod) = picture.pods[at] else { return Ok(after(LATER)) };
        // Asking etcd took a while, in which the template, the policy or the pods may have changed.
        if !self.is_still_current(target).await? || !are_unchanged(target, picture).await? {
            return Ok(after(SOON));
        }
        if let Step::MoveLeader { to, .. } = step {
            let (from, name) = (pod.name(), &picture.rows[to].name);
            sessions.move_leader(pod, picture.ids[to]).await.map_err(|trouble| {
                let message = format!("cannot move leadership from {from} to {name}: {trouble}");
                Obstacle::passing("MoveLeaderFailed", message)
            })?;
            self.report.notify(
                Normal,
                "LeaderMoved",
                format!("Moved leadership from {from} to {name}"),
            );
            return Ok(after(SOON));
        }
        if let Some(progress) = self.drain(target, pod).await? {
            self.report.draining(pod.name(), &progress);
            return Ok(progress.due().min(after(LATER)));
        }
        let (state, quorum) = (picture.facts.seats[at].state, picture.facts.quorum);
        if let Some(quorum) =
            quorum.filter(|quorum| !quorum.can_be_kept() && state == MemberState::Healthy)
        {
            let (voters, name) = (quorum.voters, pod.name());
            let message = format!(
                "With {voters} voter(s), etcd cannot keep quorum: it is down until {name} is back"
            );
            self.report.notify(Warning, "QuorumNotKept", message);
        }
        pod.delete(&target.cluster).await?;
        self.report.notify(
            Normal,
            "PodDeleted",
            format!("Deleted the outdated pod {} ({state})", pod.name()),
        );
        Ok(after(SOON))
    }

    pub(super) async fn is_still_current(&self, target: &Target) -> Result<bool, Obstacle> {
        let set =
            target.cluster.get::<serde_json::Value>(&Resource::STATEFUL_SETS, &target.key).await?;
        let policy = self.rollouts.store.get(&Key::of(self.policy));
        Ok(set.is_some_and(|set| {
            ["uid", "generation"]
                .iter()
                .all(|it| set["metadata"][it] == target.live["metadata"][it])
        }) && policy
            .is_some_and(|policy| policy.metadata.generation == self.policy.metadata.generation))
    }

    /// `None` once the pod may be deleted.
    pub(super) async fn drain(
        &mut self,
        target: &Target,
        pod: &Pod,
    ) -> Result<Option<Progress>, Obstacle> {
        let Some(settings) = &self.policy.spec.drain else { return Ok(None) };
        let Some(step) = drain::decide(pod, settings, Timestamp::now()) else { return Ok(None) };
        if !pod.is_draining() {
            pod.amend(&target.cluster, json!({ "labels": { DRAINING: self.policy.uid() } }))
                .await?;
        }
        Ok(Some(self.turn.slot.idle(drain::carry_out(step, &target.cluster, pod, settings)).await))
    }
}

/// A member mostly joins moments after its pod has changed. The longer it has not, the less often it is asked.
fn pause(pods: &[Pod], now: Timestamp) -> Duration {
    let Some(changed) = pods.iter().filter_map(Pod::last_change).max() else {
        return BETWEEN_CHECKS.get();
    };
    let quiet = Duration::try_from(now.duration_since(changed)).unwrap_or_default();
    (quiet / 20).clamp(SOON, BETWEEN_CHECKS.get())
}

/// Whether each pod that was counted on still runs as it did.
async fn are_unchanged(target: &Target, picture: &Picture<'_>) -> Result<bool, Obstacle> {
    let present = target.pods().await?;
    let runs = |pod: &Pod| {
        let containers = items(&pod.0["status"]["containerStatuses"]).iter();
        containers.map(|it| it["state"]["running"].clone()).collect::<Vec<_>>()
    };
    let seats = picture.facts.seats.iter().zip(&picture.pods);
    let mut counted =
        seats.filter(|(seat, _)| seat.state == MemberState::Healthy).filter_map(|(_, pod)| *pod);
    Ok(counted.all(|before| {
        present.iter().any(|now| {
            now.uid() == before.uid() && !now.is_terminating() && runs(now) == runs(before)
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_that_does_not_join_is_asked_less_and_less() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let pods = [
            Pod::of_yaml(&format!("metadata: {{creationTimestamp: '{}'}}", at(0))),
            Pod::of_yaml(&format!(
                "status: {{conditions: [{{type: Ready, status: 'False', lastTransitionTime: '{}'}}]}}",
                at(100)
            )),
        ];
        let millis = [90, 105, 160, 86_400].map(|now| pause(&pods, at(now)).as_millis());
        assert_eq!(millis, [500, 500, 3000, 30_000]);
    }
}
