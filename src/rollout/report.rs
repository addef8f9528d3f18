//! The one place where a policy's status is derived. No I/O.

use std::time::Duration;

use jiff::Timestamp;
use pawl_api::meta::ConditionStatus::{False, True, Unknown};
use pawl_api::rollout::{Member, MemberState, RolloutPolicy, RolloutPolicyStatus};
use serde_json::Value;

use super::drain::Progress;
use super::observe::Picture;
use super::order::{Block, Step};
use crate::runtime::conditions::{Conditions, Kind, whole_seconds};
use crate::runtime::events::{Notice, Severity};
use crate::runtime::obstacle::{Obstacle, Outlook};
use crate::runtime::store::generation;

const PROGRESSING: &str = "Progressing";
const MARK_FAILED: &str = "MarkUnhealthyFailed";

pub(super) struct Report {
    pub(super) status: RolloutPolicyStatus,
    notices: Vec<Notice>,
    /// What Ready will say, unless a later part of the pass knows better.
    verdict: Verdict,
}

enum Verdict {
    Ready(&'static str, String),
    Working(String),
    Blocked(&'static str, String),
}

impl Report {
    pub(super) fn new(policy: &RolloutPolicy) -> Self {
        let mut status = policy.status.clone().unwrap_or_default();
        (status.observed_generation, status.next_step, status.blocked_by) =
            (generation(policy), None, None);
        status.draining_until = None;
        Self { status, notices: Vec::new(), verdict: Verdict::Working(String::new()) }
    }

    /// The status, and the events that are due.
    pub(super) fn conclude(mut self) -> (RolloutPolicyStatus, Vec<Notice>) {
        let (status, reason, message) = match &self.verdict {
            Verdict::Ready(reason, message) => (True, *reason, message.clone()),
            Verdict::Working(message) => (Unknown, PROGRESSING, message.clone()),
            Verdict::Blocked(reason, message) => (False, *reason, message.clone()),
        };
        // The message of a lasting fault changes with each crash of a container.
        let is_news =
            Kind::Ready.find(&self.status.conditions).is_none_or(|old| old.reason != reason);
        if status == False {
            self.status.blocked_by = Some(message.clone());
            if is_news {
                self.notify(Severity::Warning, reason, message.clone());
            }
        }
        let mut conditions = self.conditions();
        conditions.set(Kind::Ready, status, reason, &message);
        match status {
            True => conditions.remove(Kind::Reconciling),
            Unknown => _ = conditions.set(Kind::Reconciling, True, PROGRESSING, &message),
            False => _ = conditions.set(Kind::Reconciling, True, "ProgressingWithRetry", &message),
        }
        (self.status, self.notices)
    }

    pub(super) fn obstructed(&mut self, Obstacle { reason, message, outlook }: &Obstacle) {
        self.verdict = match outlook {
            Outlook::Expected => Verdict::Working(message.clone()),
            _ => Verdict::Blocked(reason, message.clone()),
        };
    }

    pub(super) fn forget_target(&mut self) {
        self.claims(&[]);
        let status = &mut self.status;
        (status.members, status.alarms, status.update_revision, status.update_started_at) =
            Default::default();
    }

    pub(super) fn claims(&mut self, differences: &[String]) {
        const REASON: &str = "VolumeClaimsDiffer";
        if differences.is_empty() {
            return self.conditions().remove(Kind::Drifted);
        }
        let message = format!(
            "No rollout brings volumeClaimTemplates to existing claims: {}",
            differences.join("; ")
        );
        if self.conditions().set(Kind::Drifted, True, REASON, &message) {
            self.notify(Severity::Warning, REASON, message);
        }
    }

    pub(super) fn observed(&mut self, set: &Value, picture: &Picture) {
        let status = &mut self.status;
        status.update_revision = set["status"]["updateRevision"].as_str().map(str::to_owned);
        status.members.clone_from(&picture.rows);
        status.alarms = picture.alarms.iter().cloned().collect();
        if picture.facts.seats.iter().any(|seat| seat.is_outdated) {
            status.update_started_at.get_or_insert(whole_seconds(Timestamp::now()));
        }
    }

    /// Unless the rollout `is_ours`, the step is only what pawl would do.
    pub(super) fn decided(&mut self, step: Step, picture: &Picture, is_ours: bool) {
        let (seats, name) = (&picture.facts.seats, |at: usize| &picture.rows[at].name);
        let outdated = seats.iter().filter(|seat| seat.is_outdated).count();
        let tally = format!("{} of {} pods are updated", seats.len() - outdated, seats.len());
        let next = match step {
            Step::Done => return self.verdict = Verdict::Ready("UpToDate", tally),
            _ if !is_ours && outdated > 0 => "Kubernetes replaces the rest".to_owned(),
            Step::Replace(at) => format!("replace {}", name(at)),
            Step::MoveLeader { from, to } => {
                format!("move leadership from {} to {}", name(from), name(to))
            }
            Step::Wait(block) => {
                let (reason, cause) = explain(block, picture);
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
    pub(super) fn finished(&mut self) -> Option<Duration> {
        let began = self.status.update_started_at.take()?;
        let took = Duration::try_from(Timestamp::now().duration_since(began.0)).unwrap_or_default();
        let rounded = pawl_api::Duration::from_secs(took.as_secs().try_into().unwrap_or(u32::MAX));
        self.status.last_update_duration = Some(rounded);
        self.notify(Severity::Normal, "UpToDate", format!("All pods were updated in {rounded}"));
        Some(took)
    }

    /// A StatefulSet's next pod is not yet drained.
    pub(super) fn draining(&mut self, pod: &str, progress: &Progress) {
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

    /// A Deployment's rollout does not wait for its old pods, so neither does Ready.
    pub(super) fn holding(&mut self, held: usize, draining: &[(&str, Progress)]) {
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

    /// A pod that cannot be marked is the better explanation, since it is why there is no room.
    pub(super) fn crowded(&mut self, queued: usize, room_at: Option<Timestamp>) {
        self.status.draining_until = room_at.map(whole_seconds);
        if let Verdict::Ready(_, tally) = &self.verdict {
            let message = format!(
                "{tally}, which is the most allowed: the rollout of {queued} more waits until some have drained"
            );
            self.verdict = Verdict::Blocked("TooManyDraining", message);
        }
    }

    pub(super) fn remark(&mut self, remark: &str) {
        if let Verdict::Ready(_, tally) = &mut self.verdict {
            *tally = format!("{tally}; {remark}");
        }
    }

    pub(super) fn notify(&mut self, severity: Severity, reason: &str, message: String) {
        self.notices.push(Notice::new(severity, reason, message));
    }

    fn conditions(&mut self) -> Conditions<'_> {
        let generation = self.status.observed_generation;
        Conditions { list: &mut self.status.conditions, generation, now: Timestamp::now() }
    }
}

/// A reason for Ready, and a message.
fn explain(block: Block, picture: &Picture) -> (&'static str, String) {
    let describe = |at: usize| match &picture.rows[at] {
        Member { name, state: MemberState::Healthy, .. } => {
            format!("{name} has not been Ready for long enough")
        }
        Member { name, state, message: Some(message), .. } => {
            format!("{name} is {state}: {message}")
        }
        Member { name, state, .. } => format!("{name} is {state}"),
    };
    let (healthy, voters) =
        (picture.facts.healthy_voters(), picture.facts.quorum.unwrap_or_default().voters);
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
                picture.rows[at].name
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
