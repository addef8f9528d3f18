//! What the end of each action does to the conditions and the counters.

use std::collections::BTreeMap;

use jiff::{RoundMode, Timestamp, TimestampRound, Unit};
use pawl_api::helm::{ReleaseAction, TestHookStatus};
use pawl_api::meta::ConditionStatus::{False, True, Unknown};
use pawl_controller::{ConditionType, Severity};

use super::Report;
use crate::decide::{Remediation, Strategy};
use crate::inputs::Inputs;
use crate::snapshot;
use crate::storage::{Action, Attempt, Revision, Status};

impl Report<'_> {
    /// Updates the conditions and counters for a finished revision of ours. Call it once for each revision.
    pub(crate) fn ended(
        &mut self,
        revision: &Revision,
        attempt: &Attempt,
        is_current: bool,
        inputs: &Inputs,
    ) {
        let Some(end) = attempt.end.filter(|end| !end.abandoned) else { return };
        let succeeded = revision.info.status == Status::Deployed;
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
                if attempt.by_hand.is_some() {
                    self.forget_failures();
                    self.remove(ConditionType::TestSuccess);
                } else if is_current && !succeeded {
                    self.count_failed_rollback(inputs);
                }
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
        if attempt.request.as_ref() == self.request() {
            self.handle_request();
        }
        if succeeded {
            self.released(revision, action);
        } else {
            let chart = &revision.chart.metadata;
            let subject = format!(
                "{}/{} with chart {}@{}",
                revision.namespace, revision.name, chart.name, chart.version
            );
            // Remove the condition first, so that this attempt gets an event even if it failed like the last.
            self.remove(ConditionType::Released);
            self.release_failed(action, &subject, cause);
            if is_current {
                self.count_failure(attempt.phase());
                self.schedule_retry(inputs.policy.strategies.of(attempt.phase()), end.at);
            }
        }
    }

    /// An install or upgrade failed before it stored a revision, so it uses no retry.
    pub(crate) fn refused(
        &mut self,
        action: ReleaseAction,
        subject: &str,
        cause: &str,
        strategy: Strategy,
    ) {
        self.status.last_attempted_release_action = Some(action);
        self.status.failures += 1;
        [ConditionType::Remediated, ConditionType::TestSuccess]
            .into_iter()
            .for_each(|kind| self.remove(kind));
        self.release_failed(action, subject, cause);
        self.schedule_retry(strategy, Timestamp::now());
    }

    fn released(&mut self, revision: &Revision, action: ReleaseAction) {
        let message = format!("Helm {action} succeeded for {}", revision.title());
        self.conclude(ConditionType::Released, &format!("{action:?}Succeeded"), Ok(&message));
        self.remove(ConditionType::Remediated);
        self.recall_tests(revision);
    }

    /// Restores TestSuccess from the history, if it is missing.
    fn recall_tests(&mut self, revision: &Revision) {
        if !self.tests().enable
            || ConditionType::TestSuccess.find(&self.status.conditions).is_some()
        {
            return;
        }
        let title = revision.title();
        let tested = self.status.history.first().filter(|newest| newest.test_hooks.is_some());
        match tested.map(snapshot::has_failed_test) {
            None => self.set(
                ConditionType::TestSuccess,
                Unknown,
                "AwaitingTests",
                &format!("Helm {title} is awaiting tests"),
            ),
            Some(false) => self.set(
                ConditionType::TestSuccess,
                True,
                "TestSucceeded",
                &format!("Helm test succeeded for {title}"),
            ),
            Some(true) => self.set(
                ConditionType::TestSuccess,
                False,
                "TestFailed",
                &format!("Helm test failed for {title}"),
            ),
        };
    }

    fn release_failed(&mut self, action: ReleaseAction, subject: &str, cause: &str) {
        let message = format!("Helm {action} failed for release {subject}: {cause}");
        self.conclude(ConditionType::Released, &format!("{action:?}Failed"), Err(&message));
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
    pub(crate) fn remediated(&mut self, action: &str, what: &str, result: Result<(), &str>) {
        match result {
            Ok(()) => self.conclude(
                ConditionType::Remediated,
                &format!("{action}Succeeded"),
                Ok(&format!("{what} succeeded")),
            ),
            Err(cause) => {
                // Under RetryOnFailure, `failures` numbers the attempts, so a failed remediation must not raise it.
                self.status.failures +=
                    i64::from(!ConditionType::Retrying.is_true(&self.status.conditions));
                self.conclude(
                    ConditionType::Remediated,
                    &format!("{action}Failed"),
                    Err(&format!("{what} failed: {cause}")),
                );
            }
        }
    }

    /// Reports the result of uninstalling a release that is no longer wanted.
    pub(crate) fn uninstalled(&mut self, revision: &Revision, result: Result<(), &str>) {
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
        [ConditionType::Remediated, ConditionType::TestSuccess]
            .into_iter()
            .for_each(|kind| self.remove(kind));
        self.set_with_event(ConditionType::Released, False, severity, reason, &message);
    }

    pub(crate) fn unlocked(&mut self, revision: &Revision, was: Status) {
        self.conclude(
            ConditionType::Released,
            "PendingRelease",
            Err(&format!("Unlocked Helm {} in {was} state", revision.title())),
        );
    }

    /// `counts_for` is the action and strategy that a failure counts against; `None` if test failures are ignored.
    pub(crate) fn tested(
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
                ConditionType::TestSuccess,
                "TestSucceeded",
                Ok(&format!("Helm test succeeded for {title}: {passed}")),
            );
        };
        self.conclude(
            ConditionType::TestSuccess,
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

    /// A failed rollback uses up a retry. Otherwise a rollback that can never succeed would repeat for ever.
    pub(crate) fn count_failed_rollback(&mut self, inputs: &Inputs) {
        let failures = &mut self.status.upgrade_failures;
        if let Strategy::Remediate(Remediation { retries: Some(retries), .. }) =
            inputs.policy.strategies.upgrade
            && u64::try_from(*failures).is_ok_and(|failures| failures <= retries)
        {
            *failures += 1;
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
        self.set_since(now, ConditionType::Retrying, True, "RetryScheduled", &message);
    }

    /// Reports that the deployed revision matches the inputs, whoever made it. `phase` is the action to report.
    pub(crate) fn in_sync(&mut self, revision: &Revision, phase: ReleaseAction) {
        let conditions = &self.status.conditions;
        if !ConditionType::Released.is_true(conditions)
            || ConditionType::Remediated.find(conditions).is_some()
        {
            self.remove(ConditionType::TestSuccess);
            self.released(
                revision,
                if revision.version == 1 { ReleaseAction::Install } else { phase },
            );
        }
        self.recall_tests(revision);
        self.remove(ConditionType::Retrying);
    }
}
