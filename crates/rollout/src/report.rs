//! The one place where a policy's status is derived. No I/O.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use jiff::Timestamp;
use pawl_api::meta::ConditionStatus::True;
use pawl_api::meta::whole_seconds;
use pawl_api::rollout::{Member, MemberState, RolloutPolicy};
use pawl_base::{ErrorKind, ReconcileError};
use pawl_controller::{ConditionType, Severity};
use serde_json::Value;

use super::drain::Progress;
use super::observe::Observation;
use super::order::{Block, Step};

const PROGRESSING: &str = "Progressing";
const MARK_FAILED: &str = "MarkUnhealthyFailed";

pub(crate) struct Report<'a> {
    common: &'a mut pawl_controller::Report<RolloutPolicy>,
    /// What Ready will say. Later parts of the pass may overwrite it.
    verdict: Verdict,
}

enum Verdict {
    Ready(&'static str, String),
    Working(String),
    Blocked(&'static str, String),
}

impl Deref for Report<'_> {
    type Target = pawl_controller::Report<RolloutPolicy>;

    fn deref(&self) -> &Self::Target {
        self.common
    }
}

impl DerefMut for Report<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.common
    }
}

impl<'a> Report<'a> {
    pub(crate) fn new(common: &'a mut pawl_controller::Report<RolloutPolicy>) -> Self {
        common.observe_generation();
        let status = &mut common.status;
        (status.next_step, status.blocked_by, status.draining_until) = Default::default();
        Self { common, verdict: Verdict::Working(String::new()) }
    }

    /// Sets Ready to the error that has ended the pass, or else to the verdict.
    pub(crate) fn conclude(self, error: Option<&ReconcileError>) {
        let error = match (error, self.verdict) {
            (Some(error), _) => error.clone(),
            (None, Verdict::Ready(reason, message)) => {
                self.common.succeed(reason, &message);
                return;
            }
            (None, Verdict::Working(message)) => ReconcileError::waiting(message),
            (None, Verdict::Blocked(reason, message)) => ReconcileError::blocked(reason, message),
        };
        self.common.fail(&error);
        if error.kind != ErrorKind::Waiting {
            self.common.status.blocked_by = Some(error.message);
        }
    }

    pub(crate) fn blocked(&mut self, reason: &'static str, message: String) {
        self.verdict = Verdict::Blocked(reason, message);
    }

    pub(crate) fn forget_target(&mut self) {
        self.claims(&[]);
        let status = &mut self.status;
        (status.members, status.alarms, status.update_revision, status.update_started_at) =
            Default::default();
    }

    pub(crate) fn claims(&mut self, differences: &[String]) {
        const REASON: &str = "VolumeClaimsDiffer";
        if differences.is_empty() {
            return self.remove(ConditionType::Drifted);
        }
        let message = format!(
            "No rollout brings volumeClaimTemplates to existing claims: {}",
            differences.join("; ")
        );
        if self.set(ConditionType::Drifted, True, REASON, &message) {
            self.notify_of_condition(Severity::Warning, REASON, &message);
        }
    }

    pub(crate) fn observed(&mut self, set: &Value, observation: &Observation) {
        let status = &mut self.status;
        status.update_revision = set["status"]["updateRevision"].as_str().map(str::to_owned);
        status.members.clone_from(&observation.rows);
        status.alarms = observation.alarms.iter().cloned().collect();
        if observation.facts.replicas.iter().any(|replica| replica.is_outdated) {
            status.update_started_at.get_or_insert(whole_seconds(Timestamp::now()));
        }
    }

    /// Reports the next step. Unless `is_ours`, Kubernetes does the rollout and pawl does not take the step.
    pub(crate) fn decided(&mut self, step: Step, observation: &Observation, is_ours: bool) {
        let (replicas, name) =
            (&observation.facts.replicas, |at: usize| &observation.rows[at].name);
        let outdated = replicas.iter().filter(|replica| replica.is_outdated).count();
        let tally = format!("{} of {} pods are updated", replicas.len() - outdated, replicas.len());
        let next = match step {
            Step::Done => return self.verdict = Verdict::Ready("UpToDate", tally),
            _ if !is_ours && outdated > 0 => "Kubernetes replaces the rest".to_owned(),
            Step::Replace(at) => format!("replace {}", name(at)),
            Step::MoveLeader { from, to } => {
                format!("move leadership from {} to {}", name(from), name(to))
            }
            Step::Wait(block) => {
                let (reason, cause) = explain(block, observation);
                let next = if outdated > 0 {
                    "replace the next outdated pod"
                } else {
                    "wait until all pods are healthy"
                };
                self.verdict = match reason {
                    PROGRESSING => Verdict::Working(format!("{tally}; {cause}")),
                    _ => Verdict::Blocked(reason, cause.clone()),
                };
                return (self.status.next_step, self.status.blocked_by) =
                    (Some(next.to_owned()), Some(cause));
            }
        };
        self.verdict = Verdict::Working(format!("{tally}; next: {next}"));
        self.status.next_step = Some(next);
    }

    /// Returns how long the update took, if there was one.
    pub(crate) fn finished(&mut self) -> Option<Duration> {
        let began = self.status.update_started_at.take()?;
        let took = Duration::try_from(Timestamp::now().duration_since(began.0)).unwrap_or_default();
        let rounded = pawl_api::Duration::from_secs(took.as_secs().try_into().unwrap_or(u32::MAX));
        self.status.last_update_duration = Some(rounded);
        self.notify(Severity::Normal, "UpToDate", &format!("All pods were updated in {rounded}"));
        Some(took)
    }

    /// Reports that a StatefulSet's pod is still draining.
    pub(crate) fn draining(&mut self, pod: &str, progress: &Progress) {
        let cause = format!("pod {pod}: {progress}");
        if let Some(row) = self.status.members.iter_mut().find(|row| row.name == pod) {
            row.message = Some(progress.to_string());
        }
        self.status.draining_until = progress.end().map(whole_seconds);
        self.status.blocked_by = Some(cause.clone());
        self.verdict = match progress {
            Progress::Unmarked(_) => Verdict::Blocked(MARK_FAILED, cause),
            _ => Verdict::Working(cause),
        };
    }

    /// Reports a Deployment's held and draining pods. Its rollout does not wait for a drain, so neither does Ready.
    pub(crate) fn holding(&mut self, held: usize, draining: &[(&str, Progress)]) {
        let rows = draining.iter().map(|(name, progress)| {
            let mut row = Member::default();
            (row.name, row.state) = ((*name).to_owned(), MemberState::Draining);
            row.message = Some(progress.to_string());
            row
        });
        self.status.members = rows.collect();
        self.status.next_step =
            (!draining.is_empty()).then(|| "delete each old pod once it has drained".to_owned());
        let tally = format!("{held} pods are held, and {} are draining", draining.len());
        self.verdict =
            match draining.iter().find(|(_, progress)| matches!(progress, Progress::Unmarked(_))) {
                Some((name, progress)) => {
                    Verdict::Blocked(MARK_FAILED, format!("pod {name}: {progress}"))
                }
                None => {
                    Verdict::Ready(if draining.is_empty() { "UpToDate" } else { "Draining" }, tally)
                }
            };
    }

    /// Reports that too many pods are draining. A failure to mark a pod is kept instead, since it is the root cause.
    pub(crate) fn too_many_draining(&mut self, queued: usize, room_at: Option<Timestamp>) {
        self.status.draining_until = room_at.map(whole_seconds);
        if let Verdict::Ready(_, tally) = &self.verdict {
            let message = format!(
                "{tally}, which is the most allowed: the rollout of {queued} more waits until some have drained"
            );
            self.verdict = Verdict::Blocked("TooManyDraining", message);
        }
    }

    pub(crate) fn remark(&mut self, remark: &str) {
        if let Verdict::Ready(_, tally) = &mut self.verdict {
            *tally = format!("{tally}; {remark}");
        }
    }
}

/// A reason for Ready, and a message.
fn explain(block: Block, observation: &Observation) -> (&'static str, String) {
    let describe = |at: usize| match &observation.rows[at] {
        Member { name, state: MemberState::Healthy, .. } => {
            format!("{name} has not been Ready for long enough")
        }
        Member { name, state, message: Some(message), .. } => {
            format!("{name} is {state}: {message}")
        }
        Member { name, state, .. } => format!("{name} is {state}"),
    };
    let (healthy, voters) =
        (observation.facts.healthy_voters(), observation.facts.quorum.unwrap_or_default().voters);
    match block {
        Block::Pending(at) => (PROGRESSING, describe(at)),
        Block::Failed(at) => (
            "UpdatedPodFailed",
            format!(
                "no pod is deleted until the template is fixed or the updated pod recovers: {}",
                describe(at)
            ),
        ),
        Block::NoQuorum => (
            "NoQuorum",
            "no majority of etcd's voters is healthy, so only dead pods are replaced".to_owned(),
        ),
        Block::Needed(at) => (
            "QuorumAtRisk",
            format!(
                "only {healthy} of etcd's {voters} voters are healthy, so it cannot do without {}",
                observation.rows[at].name
            ),
        ),
        Block::SilentLeader(at) => ("QuorumAtRisk", format!("the leader {}", describe(at))),
        Block::Corrupt => ("CorruptionAlarm", "etcd has raised the alarm CORRUPT".to_owned()),
        Block::PeerDown(at) => (
            "QuorumAtRisk",
            format!(
                "under ETCD_DISASTER_RECOVERY, a pod that starts now would wipe its data: {}",
                describe(at)
            ),
        ),
    }
}
