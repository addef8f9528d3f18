//! The one place where a HelmRelease's status and events are derived. No I/O.

use std::collections::BTreeMap;

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use kube::ResourceExt;
use pawl_api::helm::{HelmRelease, HelmReleaseStatus, ReleaseAction, Snapshot, TestHookStatus};
use pawl_api::meta::ConditionStatus::{self, False, True, Unknown};
use pawl_api::meta::{FORCE_AT, REQUESTED_AT, RESET_AT};

use super::decide::{Facts, Rest, Stall, Strategy};
use super::inputs::{Inputs, Redactor};
use super::obstacle::{Obstacle, Outlook};
use super::snapshot;
use super::storage::{Action, Attempt, Revision, Status};
use crate::runtime::conditions::{Conditions, Kind};
use crate::runtime::events::{Notice, Severity};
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
    redactor: Redactor,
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
        let (status, [requested, _, reset]) = (&mut self.status, &self.tokens);
        let is_new_token = *requested != status.last_handled_reconcile_at
            && *reset != status.last_handled_reset_at;
        let is_reset = reset.is_some() && reset == requested && is_new_token;
        let attempted = (
            self.generation,
            Some(inputs.chart.version.clone()),
            Some(inputs.config_digest.clone()),
        );
        let before = (
            std::mem::replace(&mut status.last_attempted_generation, attempted.0),
            std::mem::replace(&mut status.last_attempted_revision, attempted.1.clone()),
            std::mem::replace(&mut status.last_attempted_config_digest, attempted.2.clone()),
        );
        status.last_attempted_revision_digest.clone_from(&inputs.chart.oci_digest);
        (status.last_attempted_values_checksum, status.last_release_revision) = (None, None);
        status.last_handled_reset_at = reset.clone().or(status.last_handled_reset_at.take());
        if is_reset || before != attempted {
            self.forget_failures();
        }
        if !self.tests.enable {
            self.remove(Kind::TestSuccess);
        }
    }

    fn forget_failures(&mut self) {
        (self.status.failures, self.status.install_failures, self.status.upgrade_failures) =
            (0, 0, 0);
        self.remove(Kind::Retrying);
    }

    /// The old release is gone, and another will take its place.
    pub(super) fn start_afresh(&mut self) {
        self.forget_failures();
        (self.status.history, self.status.inventory, self.status.storage_namespace) =
            Default::default();
    }

    pub(super) fn obstructed(&mut self, obstacle: &Obstacle) {
        let Obstacle { reason, message, outlook } = obstacle;
        if *outlook == Outlook::Expected {
            return self.working(message, true);
        }
        self.handle_requests();
        if self.set(Kind::Ready, False, reason, message) {
            let is_routine = *reason == "DependencyNotReady";
            self.notify(
                if is_routine { Severity::Normal } else { Severity::Warning },
                reason,
                message,
            );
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

    /// Accounts for one of our revisions that has ended. Each is accounted for once.
    pub(super) fn ended(&mut self, revision: &Revision, attempt: &Attempt, inputs: &Inputs) {
        let Some(end) = attempt.end.filter(|end| !end.abandoned) else { return };
        let (succeeded, is_current) =
            (revision.info.status == Status::Deployed, attempt.inputs == inputs.fingerprint);
        let cause =
            revision.info.description.split_once(" failed: ").map_or("", |(_, cause)| cause);
        if succeeded {
            self.status
                .observed_post_renderers_digest
                .clone_from(&attempt.post_rendering.post_renderers);
            self.status
                .observed_common_metadata_digest
                .clone_from(&attempt.post_rendering.common_metadata);
        }
        let action = match attempt.action {
            Action::Install => ReleaseAction::Install,
            Action::Upgrade => ReleaseAction::Upgrade,
            Action::Rollback => {
                return self.rolled_back(revision, succeeded.then_some(()).ok_or(cause));
            }
        };
        let took = revision
            .info
            .last_deployed
            .get()
            .map(|began| end.at.duration_since(began).as_secs_f64());
        self.status.last_attempted_release_action_duration =
            took.map(|seconds| format!("{seconds:.3}s"));
        if attempt.request == self.tokens[0] {
            self.handle_requests();
        }
        if succeeded {
            self.released(revision, action);
        } else {
            let chart = &revision.chart.metadata;
            let subject = format!(
                "{}/{} with chart {}@{}",
                revision.namespace, revision.name, chart.name, chart.version
            );
            // An attempt that stored a revision is news even if it failed as the last one did.
            self.remove(Kind::Released);
            self.release_failed(action, &subject, cause);
            if is_current {
                self.count_failure(attempt.phase());
                self.schedule_retry(inputs.policy.strategies.of(attempt.phase()), end.at);
            }
        }
    }

    /// An install or upgrade failed before it stored a revision, so it uses no retry.
    pub(super) fn refused(
        &mut self,
        action: ReleaseAction,
        subject: &str,
        cause: &str,
        strategy: Strategy,
    ) {
        self.status.last_attempted_release_action = Some(action);
        self.status.failures += 1;
        [Kind::Remediated, Kind::TestSuccess].into_iter().for_each(|kind| self.remove(kind));
        self.release_failed(action, subject, cause);
        self.schedule_retry(strategy, Timestamp::now());
    }

    fn released(&mut self, revision: &Revision, action: ReleaseAction) {
        let message = format!("Helm {action} succeeded for {}", revision.title());
        self.conclude(Kind::Released, &format!("{action:?}Succeeded"), Ok(&message));
        self.remove(Kind::Remediated);
        self.recall_tests(revision);
    }

    /// Restores TestSuccess from the history, if it is missing.
    fn recall_tests(&mut self, revision: &Revision) {
        if !self.tests.enable || Kind::TestSuccess.find(&self.status.conditions).is_some() {
            return;
        }
        let title = revision.title();
        let tested = self.status.history.first().filter(|newest| newest.test_hooks.is_some());
        match tested.map(snapshot::has_failed_test) {
            None => self.set(
                Kind::TestSuccess,
                Unknown,
                "AwaitingTests",
                &format!("Helm {title} is awaiting tests"),
            ),
            Some(false) => self.set(
                Kind::TestSuccess,
                True,
                "TestSucceeded",
                &format!("Helm test succeeded for {title}"),
            ),
            Some(true) => self.set(
                Kind::TestSuccess,
                False,
                "TestFailed",
                &format!("Helm test failed for {title}"),
            ),
        };
    }

    fn release_failed(&mut self, action: ReleaseAction, subject: &str, cause: &str) {
        let message = format!("Helm {action} failed for release {subject}: {cause}");
        self.conclude(Kind::Released, &format!("{action:?}Failed"), Err(&message));
    }

    fn rolled_back(&mut self, revision: &Revision, result: Result<(), &str>) {
        let target = Revision {
            version: revision.journal.rolled_back_to.unwrap_or(revision.version),
            ..revision.clone()
        };
        let what = format!("Helm rollback to previous {}", target.title());
        self.remediated("Rollback", &what, result);
    }

    /// `action` is Rollback or Uninstall.
    pub(super) fn remediated(&mut self, action: &str, what: &str, result: Result<(), &str>) {
        match result {
            Ok(()) => self.conclude(
                Kind::Remediated,
                &format!("{action}Succeeded"),
                Ok(&format!("{what} succeeded")),
            ),
            Err(cause) => {
                // Under RetryOnFailure this counter numbers the attempts.
                self.status.failures += i64::from(!Kind::Retrying.holds(&self.status.conditions));
                self.conclude(
                    Kind::Remediated,
                    &format!("{action}Failed"),
                    Err(&format!("{what} failed: {cause}")),
                );
            }
        }
    }

    /// The release was uninstalled because it is not wanted, or that failed.
    pub(super) fn uninstalled(&mut self, revision: &Revision, result: Result<(), &str>) {
        let (severity, reason, message) = match result {
            Ok(()) => (
                Severity::Normal,
                "UninstallSucceeded",
                format!("Helm uninstall succeeded for {}", revision.title()),
            ),
            Err(cause) => (
                Severity::Warning,
                "UninstallFailed",
                format!("Helm uninstall failed for {}: {cause}", revision.title()),
            ),
        };
        self.status.failures += i64::from(result.is_err());
        [Kind::Remediated, Kind::TestSuccess].into_iter().for_each(|kind| self.remove(kind));
        if self.set(Kind::Released, False, reason, &message) {
            self.notify(severity, reason, &message);
        }
    }

    pub(super) fn unlocked(&mut self, revision: &Revision, was: Status) {
        self.conclude(
            Kind::Released,
            "PendingRelease",
            Err(&format!("Unlocked Helm {} in {was} state", revision.title())),
        );
    }

    /// `counts_for` is whose strategy must answer a failure, unless failures are ignored.
    pub(super) fn tested(
        &mut self,
        revision: &Revision,
        results: BTreeMap<String, TestHookStatus>,
        failure: Option<&str>,
        counts_for: Option<(ReleaseAction, Strategy)>,
    ) {
        let passed = match results.len() {
            0 => "no test hooks".to_owned(),
            1 => "1 test hook completed successfully".to_owned(),
            many => format!("{many} test hooks completed successfully"),
        };
        if let Some(snapshot) =
            self.status.history.iter_mut().find(|snapshot| snapshot::is_of(snapshot, revision))
        {
            snapshot.test_hooks = Some(results);
        }
        let title = revision.title();
        let Some(cause) = failure else {
            return self.conclude(
                Kind::TestSuccess,
                "TestSucceeded",
                Ok(&format!("Helm test succeeded for {title}: {passed}")),
            );
        };
        self.conclude(
            Kind::TestSuccess,
            "TestFailed",
            Err(&format!("Helm test failed for {title}: {cause}")),
        );
        match counts_for {
            Some((phase, strategy)) => {
                self.count_failure(phase);
                self.schedule_retry(strategy, Timestamp::now());
            }
            None => self.status.failures += 1,
        }
    }

    fn count_failure(&mut self, phase: ReleaseAction) {
        self.status.failures += 1;
        match phase {
            ReleaseAction::Install => self.status.install_failures += 1,
            ReleaseAction::Upgrade => self.status.upgrade_failures += 1,
        }
    }

    /// The condition's transition time is the only record of when the retry is due.
    fn schedule_retry(&mut self, strategy: Strategy, failed_at: Timestamp) {
        let Strategy::Retry(retry) = strategy else { return };
        // Rounded up, since a status has whole seconds and a retry must not come early.
        let rounding = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Ceil);
        let now = failed_at.round(rounding).unwrap_or(failed_at);
        let message =
            format!("attempt {} failed; next attempt at {}", self.status.failures, retry.due(now));
        let mut conditions =
            Conditions { list: &mut self.status.conditions, generation: self.generation, now };
        conditions.set(Kind::Retrying, True, "RetryScheduled", &message);
    }

    /// The deployed revision is what is wanted, however it came to be. `phase` was in force when it was made.
    pub(super) fn in_sync(&mut self, revision: &Revision, phase: ReleaseAction) {
        let conditions = &self.status.conditions;
        if !Kind::Released.holds(conditions) || Kind::Remediated.find(conditions).is_some() {
            self.remove(Kind::TestSuccess);
            self.released(
                revision,
                if revision.version == 1 { ReleaseAction::Install } else { phase },
            );
        }
        self.recall_tests(revision);
        self.remove(Kind::Retrying);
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
                let attempts = facts.failures.of(phase);
                self.stall(
                    "RetriesExceeded",
                    &format!("Failed to {phase} after {attempts} attempt(s). {way_out}"),
                );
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
        self.set(Kind::Ready, status, &reason.clone(), &message);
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
