//! The one place where a cluster's status and events are derived. No I/O.

mod judge;
mod members;
mod steps;

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::etcd::{DEFAULT_SHARD, EtcdCluster, EtcdClusterStatus, ShardStatus};
use pawl_api::meta::ConditionStatus::{self, False, True, Unknown};
use pawl_api::meta::REQUESTED_AT;

use super::features::AGENT_TOO_OLD;
use super::layout::{self, Shard};
use super::routing;
use super::tend::{Outcome, Tending};
use crate::runtime::conditions::{Conditions, Kind};
use crate::runtime::events::Notice;
use crate::runtime::events::Severity::Warning;
use crate::runtime::obstacle::{Obstacle, Outlook};
use crate::runtime::store::generation;
use judge::{judge, judge_backup, judge_rehearsal};
use members::shard_status;
pub(super) use steps::{notice, relapse};

/// The reasons that `pawl etcd restore` goes by.
pub(crate) const HEALTHY: &str = "Healthy";
pub(crate) const RESTORE_FAILED: &str = "RestoreFailed";
const PROGRESSING: &str = "Progressing";
const UNCHECKED: &str = "Unchecked";

pub(super) struct Report {
    status: EtcdClusterStatus,
    notices: Vec<Notice>,
    /// The worst so far.
    verdict: Verdict,
    is_stalled: bool,
    is_backup_checked: bool,
}

#[derive(Clone)]
struct Verdict(ConditionStatus, &'static str, String);

impl Verdict {
    fn badness(&self) -> usize {
        [True, Unknown, False].iter().position(|status| *status == self.0).unwrap_or_default()
    }
}

/// The status of a suspended cluster, if it must change.
pub(super) fn suspended(etcd: &EtcdCluster) -> Option<EtcdClusterStatus> {
    let mut status = etcd.status.clone()?;
    withdraw_assurances(&mut status, "The cluster is suspended, so pawl does not check its backup");
    Some(status).filter(|status| Some(status) != etcd.status.as_ref())
}

fn withdraw_assurances(status: &mut EtcdClusterStatus, why: &str) {
    for kind in [Kind::BackedUp, Kind::BackupVerified] {
        if kind.find(&status.conditions).is_some_and(|it| it.status == True) {
            let (generation, now) = (status.observed_generation, Timestamp::now());
            Conditions { generation, list: &mut status.conditions, now }
                .set(kind, Unknown, UNCHECKED, why);
        }
    }
}

impl Report {
    pub(super) fn new(etcd: &EtcdCluster) -> Self {
        let mut status = etcd.status.clone().unwrap_or_default();
        status.observed_generation = generation(etcd);
        status.last_handled_reconcile_at = etcd.annotations().get(REQUESTED_AT).cloned();
        let verdict = Verdict(
            True,
            "Unmanaged",
            "The flags are published; pawl does not look at these endpoints".into(),
        );
        Self { status, notices: Vec::new(), verdict, is_stalled: false, is_backup_checked: false }
    }

    pub(super) fn routes(&mut self, etcd: &EtcdCluster, shards: &[Shard]) {
        self.status.etcd_servers = shards.first().map(|default| default.client_urls().join(","));
        self.status.etcd_servers_overrides = routing::overrides(shards);
        self.status.client_secret_name = layout::client_secret(etcd);
        match routing::ignored(shards).join("; ") {
            _ if shards.len() == 1 => {}
            none if none.is_empty() => self.set(
                Kind::Routed,
                Verdict(True, "Known", "An API server routes each resource".into()),
            ),
            some => self.set(
                Kind::Routed,
                Verdict(False, "ResourceIgnored", format!("An API server will ignore {some}")),
            ),
        }
    }

    /// A shard in trouble matters more than a change that cannot be made.
    pub(super) fn obstructed(&mut self, Obstacle { reason, message, outlook }: Obstacle) {
        self.is_stalled |= outlook == Outlook::Stalled;
        self.verdict = match &self.verdict {
            Verdict(False, first, other) if *other != message && *first != reason => {
                Verdict(False, first, format!("{other}. Also, {message}"))
            }
            _ => Verdict(False, reason, message),
        };
    }

    pub(super) fn tended(&mut self, tendings: Vec<Tending>, outcomes: Vec<Outcome>) {
        let members: usize = tendings.iter().map(|tending| tending.shard.replicas).sum();
        self.verdict = Verdict(True, HEALTHY, format!("{members} member(s) are healthy"));
        let (mut backed_up, mut verified) = (Vec::new(), Vec::new());
        self.status.agent_image = tendings
            .iter()
            .find_map(Tending::pinned)
            .map(|it| it.agent_image)
            .or(self.status.agent_image.take());
        self.status.shards.clear();
        self.is_backup_checked = true;
        let mut held_back = Vec::new();
        for (tending, outcome) in tendings.into_iter().zip(outcomes) {
            let verdict = judge(&tending, &outcome);
            let status = shard_status(&tending, &verdict);
            let of_shard = |Verdict(status, reason, message)| match tending.shard.name {
                DEFAULT_SHARD => Verdict(status, reason, message),
                name => Verdict(status, reason, format!("Shard {name}: {message}")),
            };
            if verdict.badness() > self.verdict.badness() {
                self.verdict = of_shard(verdict);
            }
            if let Some(spec) =
                tending.shard.etcd.spec.backup.as_ref().filter(|_| tending.shard.is_backed_up())
            {
                backed_up.push(of_shard(judge_backup(&tending, &status)));
                verified.push(of_shard(judge_rehearsal(&tending, spec, &status)));
                let retention = |it: &ShardStatus| it.backup.as_ref()?.retention_failure.clone();
                if let (None, Some(why)) =
                    (tending.before().and_then(retention), retention(&status))
                {
                    self.notices.push(Notice::new(Warning, "RetentionFailed", why));
                }
            }
            self.status.shards.push(status);
            held_back.extend(outcome.held_back);
            // A rollout may be bringing the agent that knows them.
            let is_replacing = tending.facts().is_rolling && tending.record.timeline.is_some();
            let unknown = (0..tending.seats.len()).find_map(|seat| tending.unknown_settings(seat));
            let unknown = unknown.filter(|_| !is_replacing);
            held_back.extend(unknown.map(|why| Obstacle::stalled(AGENT_TOO_OLD, why)));
            self.notices.extend(tending.notices);
        }
        held_back.into_iter().take(1).for_each(|obstacle| self.obstructed(obstacle));
        for (kind, verdicts) in [(Kind::BackedUp, backed_up), (Kind::BackupVerified, verified)] {
            // The first of the worst.
            match verdicts.into_iter().rev().max_by_key(Verdict::badness) {
                Some(verdict) => self.set(kind, verdict),
                None => self.conditions().remove(kind),
            }
        }
    }

    /// The status, and the events that are due.
    pub(super) fn conclude(mut self) -> (EtcdClusterStatus, Vec<Notice>) {
        let (Verdict(status, reason, message), is_stalled) =
            (self.verdict.clone(), self.is_stalled);
        if !self.is_backup_checked {
            withdraw_assurances(&mut self.status, "pawl cannot reach the agents; Ready says why");
        }
        self.set(Kind::Ready, self.verdict.clone());
        let (set, unset) = if is_stalled {
            (Kind::Stalled, Kind::Reconciling)
        } else {
            (Kind::Reconciling, Kind::Stalled)
        };
        let mut conditions = self.conditions();
        conditions.remove(unset);
        match status {
            True => conditions.remove(set),
            _ => {
                _ = conditions.set(
                    set,
                    True,
                    if is_stalled { reason } else { PROGRESSING },
                    &message,
                )
            }
        }
        (self.status, self.notices)
    }

    /// A fault is announced once, though its message may change.
    fn set(&mut self, kind: Kind, Verdict(status, reason, message): Verdict) {
        if status == False
            && kind.find(&self.status.conditions).is_none_or(|old| old.reason != reason)
        {
            self.notices.push(Notice::new(Warning, reason, &message));
        }
        self.conditions().set(kind, status, reason, &message);
    }

    fn conditions(&mut self) -> Conditions<'_> {
        Conditions {
            generation: self.status.observed_generation,
            list: &mut self.status.conditions,
            now: Timestamp::now(),
        }
    }
}
