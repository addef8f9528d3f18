//! The one place where a HelmRelease's status and events are derived. No I/O.

mod outcomes;

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::helm::{HelmRelease, HelmReleaseStatus, ReleaseAction, Snapshot};
use pawl_api::meta::ConditionStatus::{self, False, True, Unknown};
use pawl_api::meta::{FORCE_AT, REQUESTED_AT, RESET_AT};

use super::decide::{Facts, Failure, Rest, Stall, State, Strategy};
use super::inputs::Inputs;
use super::snapshot;
use super::storage::Revision;
use crate::cluster::{ObjectId, inventory};
use crate::prune::Owner;
use crate::prune::hold::{self, Pending};
use crate::runtime::conditions::{Conditions, Kind};

use crate::runtime::events::{Notice, Severity};
use crate::runtime::obstacle::{Obstacle, Outlook};
use crate::runtime::redact::Redactor;
use crate::runtime::store::generation;

const MOST_SNAPSHOTS: usize = 5;

pub(super) struct Report {
    pub(super) status: HelmReleaseStatus,
    /// Events that have not been sent yet.
    pub(super) notices: Vec<Notice>,
    generation: i64,
    /// The request annotations as the pass found them: requested, force, reset.
    tokens: [Option<String>; 3],
    tests: pawl_api::helm::Test,
    pub(super) redactor: Redactor,
    /// How to name the object on a command line.
    cli_name: String,
}

impl Report {
    pub(super) fn new(release: &HelmRelease) -> Self {
        Self {
            status: release.status.clone().unwrap_or_default(),
            notices: Vec::new(),
            generation: generation(release),
            tokens: [REQUESTED_AT, FORCE_AT, RESET_AT]
                .map(|name| release.annotations().get(name).cloned()),
            tests: release.spec.test.clone(),
            redactor: Redactor::default(),
            cli_name: format!(
                "{} -n {}",
                release.name_any(),
                release.namespace().unwrap_or_default()
            ),
        }
    }

    /// Records the inputs. New ones, or a reset request, get a clean slate.
    pub(super) fn inputs(&mut self, inputs: &Inputs) {
        self.redactor = inputs.redactor.clone();
        let are_new = !self.has_attempted(inputs);
        let (status, [requested, _, reset]) = (&mut self.status, &self.tokens);
        let is_new_token = *requested != status.last_handled_reconcile_at
            && *reset != status.last_handled_reset_at;
        let is_reset = reset.is_some() && reset == requested && is_new_token;
        status.last_attempted_generation = self.generation;
        status.last_attempted_revision = Some(inputs.chart.version.clone());
        status.last_attempted_config_digest = Some(inputs.config_digest.clone());
        status.last_attempted_revision_digest.clone_from(&inputs.chart.oci_digest);
        (status.last_attempted_values_checksum, status.last_release_revision) = (None, None);
        status.last_handled_reset_at = reset.clone().or(status.last_handled_reset_at.take());
        if is_reset || are_new {
            self.forget_failures();
        }
        if !self.tests.enable {
            self.remove(Kind::TestSuccess);
        }
    }

    pub(super) fn has_attempted(&self, inputs: &Inputs) -> bool {
        let status = &self.status;
        status.last_attempted_generation == self.generation
            && status.last_attempted_revision.as_ref() == Some(&inputs.chart.version)
            && status.last_attempted_config_digest.as_ref() == Some(&inputs.config_digest)
    }

    fn forget_failures(&mut self) {
        (self.status.failures, self.status.install_failures, self.status.upgrade_failures) =
            (0, 0, 0);
        self.remove(Kind::Retrying);
    }

    /// The old release is gone, and another will take its place and answer for the `survivors`.
    pub(super) fn start_afresh(&mut self, survivors: &[ObjectId]) {
        self.forget_failures();
        (self.status.history, self.status.storage_namespace) = Default::default();
        self.status.inventory = (!survivors.is_empty()).then(|| inventory::of(survivors));
    }

    /// Adds to the inventory before anything is applied, so that no other owner deletes these meanwhile.
    pub(super) fn list(&mut self, ids: impl Iterator<Item = ObjectId>) {
        let mut listed = inventory::objects(self.status.inventory.as_ref());
        listed.extend(ids);
        self.status.inventory = Some(inventory::of(&listed));
    }

    pub(super) fn held(&mut self, pending: &Pending, owner: &Owner) {
        if let Some((reason, message)) =
            pending.report(owner, &self.redactor.clone(), self.conditions())
        {
            self.notify(Severity::Warning, reason, &message);
        }
    }

    /// For deletions that were held, and so belong to no action.
    pub(super) fn pruned(&mut self, lines: &[String]) {
        if !lines.is_empty() {
            self.notify(Severity::Normal, "Pruned", &lines.join("\n"));
        }
    }

    pub(super) fn obstructed(&mut self, obstacle: &Obstacle) {
        let Obstacle { reason, message, outlook } = obstacle;
        if *outlook == Outlook::Expected {
            self.reconciling("Progressing", message);
            self.set(Kind::Ready, Unknown, reason, message);
            if hold::blocking(&self.status.conditions).is_some() {
                self.handle_requests();
            }
            return;
        }
        self.handle_requests();
        if self.set(Kind::Ready, False, reason, message) {
            self.notify(obstacle.severity(), reason, message);
        }
        match outlook {
            Outlook::Stalled => self.stall(reason, message),
            _ => self.reconciling("ProgressingWithRetry", message),
        }
    }

    /// An install or upgrade is about to store its revision.
    pub(super) fn attempting(
        &mut self,
        action: ReleaseAction,
        is_absent: bool,
        storage_namespace: &str,
    ) {
        if is_absent {
            self.status.history.clear();
        }
        self.status.last_attempted_release_action = Some(action);
        self.status.storage_namespace = Some(storage_namespace.to_owned());
        [Kind::Retrying, Kind::Remediated, Kind::TestSuccess]
            .into_iter()
            .for_each(|kind| self.remove(kind));
    }

    /// Says what is going on. Unless `is_open`, Ready keeps telling what led to it.
    pub(super) fn working(&mut self, message: &str, is_open: bool) {
        self.reconciling("Progressing", message);
        if is_open {
            self.set(Kind::Ready, Unknown, "Progressing", message);
        } else {
            self.summarize();
        }
    }

    /// Puts a revision into the history, or brings its entry up to date.
    pub(super) fn observe(&mut self, revision: &Revision) {
        let history = &mut self.status.history;
        match history.iter_mut().find(|snapshot| snapshot::is_of(snapshot, revision)) {
            Some(earlier) => *earlier = snapshot::of(revision, Some(earlier)),
            None => {
                history.retain(|snapshot| snapshot.version < revision.version.into());
                history.insert(0, snapshot::of(revision, None));
            }
        }
        // Flux, if it takes over again, looks for its rollback target here.
        let target = last_good(history).filter(|position| *position >= MOST_SNAPSHOTS);
        if let Some(position) = target {
            history.swap(MOST_SNAPSHOTS - 1, position);
        }
        history.truncate(MOST_SNAPSHOTS);
    }

    /// Ends a pass that has nothing more to do now.
    pub(super) fn rest(&mut self, rest: Rest, facts: &Facts, made_under: Strategy) {
        self.handle_requests();
        self.summarize();
        let (phase, name) = (facts.phase(), &self.cli_name);
        let way_out =
            format!("Change the spec, chart or values, or run `pawl reconcile hr {name} --reset`");
        match rest {
            Rest::InSync => {
                match made_under {
                    Strategy::Retry(_) => self.forget_failures(),
                    Strategy::Remediate(_) => {
                        let keep = last_good(&self.status.history)
                            .map_or(MOST_SNAPSHOTS, |position| position + 1);
                        self.status.history.truncate(keep);
                    }
                }
                [Kind::Stalled, Kind::Reconciling].into_iter().for_each(|kind| self.remove(kind));
                self.status.observed_generation = self.generation;
            }
            Rest::UntilRetry(due) => {
                let interval =
                    facts.failed_at.map_or(0, |failed_at| due.as_second() - failed_at.as_second());
                let interval =
                    pawl_api::Duration::from_secs(interval.try_into().unwrap_or(u32::MAX));
                self.reconciling("ProgressingWithRetry", &format!("retrying after {interval}"));
                self.status.observed_generation = self.generation;
            }
            Rest::UntilUnlock(until) => {
                let message = format!(
                    "another client is changing the release; waiting for it until {until:.0}"
                );
                self.working(&message, true);
            }
            Rest::BackOff => {
                let ready =
                    Kind::Ready.find(&self.status.conditions).map(|ready| ready.message.clone());
                self.reconciling("ProgressingWithRetry", &ready.unwrap_or_default());
            }
            Rest::Stalled(Stall::RetriesExceeded) => {
                let what = match facts.state {
                    State::Failed(Failure::Rollback) => {
                        format!("Failed to {phase}, and then to roll back")
                    }
                    _ => format!("Failed to {phase} after {} attempt(s)", facts.failures.of(phase)),
                };
                self.stall("RetriesExceeded", &format!("{what}. {way_out}"));
            }
            Rest::Stalled(Stall::MissingRollbackTarget) => {
                self.stall(
                    "MissingRollbackTarget",
                    &format!("There is no good revision to roll back to. {way_out}"),
                );
            }
        }
    }

    /// Ends a pass whose inputs are out of date. The next one follows at once, unless the object is suspended.
    pub(super) fn overtaken(&mut self) {
        self.remove(Kind::Reconciling);
        self.summarize();
    }

    /// Ready repeats the newest word on the release.
    fn summarize(&mut self) {
        let conditions = &self.status.conditions;
        let tests = Kind::TestSuccess
            .find(conditions)
            .filter(|tests| !(self.tests.ignore_failures && tests.status == False));
        let outcome = tests.or(Kind::Released.find(conditions));
        let (status, reason, message) = match (Kind::Remediated.find(conditions), outcome) {
            (Some(remedy), Some(cause)) => {
                (False, &remedy.reason, format!("{}. Cause: {}", remedy.message, cause.message))
            }
            (Some(remedy), None) => (False, &remedy.reason, remedy.message.clone()),
            (None, Some(outcome)) => (outcome.status, &outcome.reason, outcome.message.clone()),
            (None, None) => return,
        };
        self.set(Kind::Ready, status, &reason.clone(), &hold::with_note(&message, conditions));
    }

    fn handle_requests(&mut self) {
        let ([requested, force, reset], status) = (self.tokens.clone(), &mut self.status);
        status.last_handled_reconcile_at = requested.or(status.last_handled_reconcile_at.take());
        status.last_handled_force_at = force.or(status.last_handled_force_at.take());
        status.last_handled_reset_at = reset.or(status.last_handled_reset_at.take());
    }

    fn reconciling(&mut self, reason: &str, message: &str) {
        self.remove(Kind::Stalled);
        self.set(Kind::Reconciling, True, reason, message);
    }

    fn stall(&mut self, reason: &str, message: &str) {
        self.remove(Kind::Reconciling);
        self.set(Kind::Stalled, True, reason, message);
        self.status.observed_generation = self.generation;
    }

    /// Sets a condition to an action's result, with an event if that is news.
    pub(super) fn conclude(&mut self, kind: Kind, reason: &str, result: Result<&str, &str>) {
        let (status, severity, message) = match result {
            Ok(message) => (True, Severity::Normal, message),
            Err(message) => (False, Severity::Warning, message),
        };
        if self.set(kind, status, reason, message) {
            self.notify(severity, reason, message);
        }
    }

    pub(super) fn notify(&mut self, severity: Severity, reason: &str, message: &str) {
        let status = &self.status;
        let facts = [
            ("revision", &status.last_attempted_revision),
            ("token", &status.last_attempted_config_digest),
            ("oci-digest", &status.last_attempted_revision_digest),
            ("app-version", status.history.first().map_or(&None, |newest| &newest.app_version)),
        ];
        let annotations = facts.into_iter().filter_map(|(name, value)| {
            Some((format!("helm.toolkit.fluxcd.io/{name}"), value.clone()?))
        });
        self.notices.push(Notice {
            annotations: annotations.collect(),
            ..Notice::new(severity, reason, self.redactor.redact(message))
        });
    }

    pub(super) fn set(
        &mut self,
        kind: Kind,
        status: ConditionStatus,
        reason: &str,
        message: &str,
    ) -> bool {
        let message = self.redactor.redact(message);
        self.conditions().set(kind, status, reason, &message)
    }

    pub(super) fn remove(&mut self, kind: Kind) {
        self.conditions().remove(kind);
    }

    fn conditions(&mut self) -> Conditions<'_> {
        Conditions {
            list: &mut self.status.conditions,
            generation: self.generation,
            now: Timestamp::now(),
        }
    }
}

/// The position of the newest good snapshot after the first.
fn last_good(history: &[Snapshot]) -> Option<usize> {
    let is_good = |snapshot: &Snapshot| {
        matches!(snapshot.status.as_str(), "deployed" | "superseded")
            && !snapshot::has_failed_test(snapshot)
    };
    history.iter().skip(1).position(is_good).map(|position| position + 1)
}
