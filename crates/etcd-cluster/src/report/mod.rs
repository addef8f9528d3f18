//! The one place where a cluster's status and events are derived. No I/O.

mod judge;
mod members;
mod steps;

use pawl_api::etcd::{DEFAULT_SHARD, EtcdCluster, ShardStatus};
use pawl_api::meta::ConditionStatus::{self, False, True, Unknown};
use pawl_base::{ErrorKind, ReconcileError};
use pawl_controller::Severity::Warning;
use pawl_controller::{ConditionType, Event};

use super::features::AGENT_TOO_OLD;
use super::layout::{self, Shard};
use super::routing;
use super::shard_pass::{Outcome, ShardPass};
use judge::{judge, judge_backup, judge_rehearsal};
use members::shard_status;

pub(crate) use steps::{event, revision_regression};

/// The reasons that `pawl etcd restore` watches for.
pub const HEALTHY: &str = "Healthy";
pub const RESTORE_FAILED: &str = "RestoreFailed";
const PROGRESSING: &str = "Progressing";
const UNCHECKED: &str = "Unchecked";

pub(crate) struct Report<'a> {
    common: &'a mut pawl_controller::Report<EtcdCluster>,
    /// The worst verdict so far, which becomes Ready.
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

/// Turns BackedUp and BackupVerified from True to Unknown, for when the backup is not being checked.
pub(crate) fn withdraw_assurances(report: &mut pawl_controller::Report<EtcdCluster>, why: &str) {
    for kind in [ConditionType::BackedUp, ConditionType::BackupVerified] {
        if kind.is_true(report.conditions()) {
            report.set(kind, Unknown, UNCHECKED, why);
        }
    }
}

impl<'a> Report<'a> {
    pub(crate) fn new(common: &'a mut pawl_controller::Report<EtcdCluster>) -> Self {
        common.observe_generation();
        common.handle_request();
        let verdict = Verdict(
            True,
            "Unmanaged",
            "The flags are published; pawl does not look at these endpoints".into(),
        );
        Self { common, verdict, is_stalled: false, is_backup_checked: false }
    }

    pub(crate) fn routes(&mut self, etcd: &EtcdCluster, shards: &[Shard]) {
        self.common.status.etcd_servers =
            shards.first().map(|default| default.client_urls().join(","));
        self.common.status.etcd_servers_overrides = routing::overrides(shards);
        self.common.status.client_secret_name = layout::client_secret(etcd);
        match routing::ignored(shards).join("; ") {
            _ if shards.len() == 1 => {}
            none if none.is_empty() => self.set(
                ConditionType::Routed,
                Verdict(True, "Known", "An API server routes each resource".into()),
            ),
            some => self.set(
                ConditionType::Routed,
                Verdict(False, "ResourceIgnored", format!("An API server will ignore {some}")),
            ),
        }
    }

    /// Adds an error to Ready. An unhealthy shard keeps its reason, since it matters more than a blocked change.
    pub(crate) fn add_failure(&mut self, ReconcileError { reason, message, kind }: ReconcileError) {
        self.is_stalled |= matches!(kind, ErrorKind::Stalled | ErrorKind::Unsupported);
        self.verdict = match &self.verdict {
            Verdict(False, first, other) if *other != message && *first != reason => {
                Verdict(False, first, format!("{other}. Also, {message}"))
            }
            _ => Verdict(False, reason, message),
        };
    }

    pub(crate) fn reconciled(&mut self, passes: Vec<ShardPass>, outcomes: Vec<Outcome>) {
        let members: usize = passes.iter().map(|pass| pass.shard.replicas).sum();
        self.verdict = Verdict(True, HEALTHY, format!("{members} member(s) are healthy"));
        let (mut backed_up, mut verified) = (Vec::new(), Vec::new());
        self.common.status.agent_image = passes
            .iter()
            .find_map(|pass| pass.pinned().ok()?)
            .map(|it| it.agent_image)
            .or(self.common.status.agent_image.take());
        self.common.status.shards.clear();
        self.is_backup_checked = true;
        let mut held_back = Vec::new();
        for (pass, outcome) in passes.into_iter().zip(outcomes) {
            let verdict = judge(&pass, &outcome);
            let status = shard_status(&pass, &verdict);
            let of_shard = |Verdict(status, reason, message)| match pass.shard.name {
                DEFAULT_SHARD => Verdict(status, reason, message),
                name => Verdict(status, reason, format!("Shard {name}: {message}")),
            };
            if verdict.badness() > self.verdict.badness() {
                self.verdict = of_shard(verdict);
            }
            if let Some(spec) =
                pass.shard.etcd.spec.backup.as_ref().filter(|_| pass.shard.is_backed_up())
            {
                backed_up.push(of_shard(judge_backup(&pass, &status)));
                verified.push(of_shard(judge_rehearsal(&pass, spec, &status)));
                let retention = |it: &ShardStatus| it.backup.as_ref()?.retention_failure.clone();
                if let (None, Some(why)) = (pass.before().and_then(retention), retention(&status)) {
                    self.common.notify_of_condition(Warning, "RetentionFailed", &why);
                }
            }
            self.common.status.shards.push(status);
            held_back.extend(outcome.held_back);
            // Do not report unknown settings during a rollout, which may be bringing a newer agent.
            let is_replacing = pass.facts().is_rolling && pass.record.timeline.is_some();
            let unknown = (0..pass.views.len()).find_map(|ordinal| pass.unknown_settings(ordinal));
            let unknown = unknown.filter(|_| !is_replacing);
            held_back.extend(unknown.map(|why| ReconcileError::stalled(AGENT_TOO_OLD, why)));
            for Event { severity, reason, message, .. } in &pass.events {
                self.common.notify(*severity, reason, message);
            }
        }
        held_back.into_iter().take(1).for_each(|error| self.add_failure(error));
        for (kind, verdicts) in
            [(ConditionType::BackedUp, backed_up), (ConditionType::BackupVerified, verified)]
        {
            // The worst verdict; among equals, the first shard's.
            match verdicts.into_iter().rev().max_by_key(Verdict::badness) {
                Some(verdict) => self.set(kind, verdict),
                None => self.common.remove(kind),
            }
        }
    }

    pub(crate) fn warn(&mut self, reason: &str, message: &str) {
        self.common.notify(Warning, reason, message);
    }

    /// Sets Ready to the verdict.
    pub(crate) fn conclude(self) {
        let Self { common, verdict: Verdict(status, reason, message), .. } = self;
        if !self.is_backup_checked {
            withdraw_assurances(common, "pawl cannot reach the agents; Ready says why");
        }
        match status {
            True => _ = common.succeed(reason, &message),
            Unknown => common.progress(reason, &message),
            False if self.is_stalled => common.fail(&ReconcileError::stalled(reason, message)),
            False => common.fail(&ReconcileError::transient(reason, message)),
        }
    }

    fn set(&mut self, kind: ConditionType, Verdict(status, reason, message): Verdict) {
        match status {
            False => self.common.set_with_event(kind, status, Warning, reason, &message),
            True | Unknown => self.common.set(kind, status, reason, &message),
        };
    }
}
