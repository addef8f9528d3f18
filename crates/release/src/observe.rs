//! Turns Helm's storage, the status and the inputs into the facts that the state machine needs. No I/O.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::helm::{HelmRelease, HelmReleaseStatus, ReleaseAction, Snapshot};
use pawl_api::meta::{FORCE_AT, REQUESTED_AT};
use pawl_chart::HookEvent;
use pawl_controller::ConditionType;
use pawl_controller::change_control::HeldChange;

use super::by_hand::RollbackRequest;
use super::decide::{Facts, Failure, PerAction, Request, State};
use super::inputs::Inputs;
use super::snapshot;
use super::storage::{
    Action, Attempt, GoTime, History, HookPhase, PostRendering, Revision, Status,
};
use super::target::Target;

pub(crate) struct Observed<'a> {
    pub(crate) inputs: &'a Inputs,
    pub(crate) status: &'a HelmReleaseStatus,
    pub(crate) history: &'a History,
    /// The hold that the HelmRelease's annotations put on the inputs.
    pub(crate) restricted: Option<&'a HeldChange>,
}

impl Observed<'_> {
    pub(crate) fn facts(&self, just_remediated: bool, now: Timestamp) -> Facts {
        let Self { inputs, status, history, .. } = self;
        let newest = history.newest();
        let count = |failures: i64| failures.try_into().unwrap_or(0);
        let is_fit = |version| {
            let tested =
                status.history.iter().find(|snapshot| snapshot.version == i64::from(version));
            let failed_tests = tested.is_some_and(snapshot::has_failed_test)
                && !inputs.policy.ignores_test_failures.upgrade;
            !failed_tests && newest.as_ref().is_some_and(|newest| version < newest.version)
        };
        let has_failed_rollback = ConditionType::Remediated
            .find(&status.conditions)
            .is_some_and(|it| it.reason == "RollbackFailed");
        Facts {
            strategies: inputs.policy.strategies,
            state: match newest.as_deref().map_or(State::Absent, |newest| self.state(newest, now)) {
                // A rollback that failed before storing a revision shows only in the Remediated condition.
                State::Failed(Failure::Release) if has_failed_rollback => {
                    State::Failed(Failure::Rollback)
                }
                state => state,
            },
            has_succeeded: history.has_succeeded(),
            rollback_target: history.last_good(is_fit),
            failures: PerAction {
                install: count(status.install_failures),
                upgrade: count(status.upgrade_failures),
            },
            failed_at: ConditionType::Retrying
                .find(&status.conditions)
                .map(|retrying| retrying.last_transition_time.0),
            request: request(&inputs.release, status),
            just_remediated,
            asked_for: RollbackRequest::of(&inputs.release)
                .filter(|it| !newest.as_ref().is_some_and(|newest| it.is_answered_by(newest)))
                .map(|it| it.revision),
            is_held: self.hold().is_some(),
        }
    }

    pub(crate) fn hold(&self) -> Option<HeldChange> {
        let Self { inputs, history, .. } = self;
        let is_rolled_back = |newest: &Arc<Revision>| {
            let attempt = newest.attempt_by(&inputs.owner());
            attempt.is_some_and(|it| it.by_hand.is_some() && it.inputs == inputs.fingerprint)
        };
        match history.newest().filter(is_rolled_back) {
            Some(newest) => {
                inputs.change().hold_after_rollback(&inputs.release.metadata, newest.version)
            }
            None => self.restricted.cloned(),
        }
    }

    fn state(&self, newest: &Revision, now: Timestamp) -> State {
        let deadline = |began: &GoTime| {
            let timeout = self.inputs.release.spec.timeout_or(None).get();
            began
                .get()
                .unwrap_or(Timestamp::UNIX_EPOCH)
                .saturating_add(timeout)
                .unwrap_or(Timestamp::MAX)
        };
        let attempt = newest.attempt_by(&self.inputs.owner());
        match (newest.info.status, attempt) {
            (Status::Uninstalled, _) => State::Absent,
            // Wait for a running `helm uninstall`, which would delete whatever we installed meanwhile.
            (Status::Uninstalling, _)
                if newest.journal.removal.is_none() && now < deadline(&newest.info.deleted) =>
            {
                State::Locked { until: deadline(&newest.info.deleted) }
            }
            (Status::Uninstalling, _) => State::Uninstalling,
            (status, Some(attempt)) if status.is_pending() => {
                State::Interrupted { inputs_changed: attempt.inputs != self.inputs.fingerprint }
            }
            (status, None) if status.is_pending() => {
                State::Locked { until: deadline(&newest.info.last_deployed) }
            }
            (Status::Deployed, _) if !self.is_in_sync(newest) => State::OutOfSync,
            (Status::Deployed, _) => self.state_by_tests(newest),
            _ if self.made_by(newest) == Some(Action::Rollback) => State::Failed(Failure::Rollback),
            _ if !self.history.has_succeeded() && applied_nothing(newest) => {
                State::Failed(Failure::BeforeApplying)
            }
            _ => State::Failed(Failure::Release),
        }
    }

    fn state_by_tests(&self, newest: &Revision) -> State {
        let tested = self.snapshot(newest).filter(|snapshot| snapshot.test_hooks.is_some());
        let phase = self.phase_of(newest);
        match tested {
            _ if !self.inputs.release.spec.test.enable => State::InSync,
            None => State::Untested,
            Some(tested) if !snapshot::has_failed_test(tested) => State::InSync,
            Some(_) if self.inputs.policy.ignores_test_failures.of(phase) => State::InSync,
            Some(_) if self.made_by(newest) == Some(Action::Rollback) => {
                State::Failed(Failure::Rollback)
            }
            Some(_) if self.blamed_for_tests(newest) == ReleaseAction::Install => {
                State::Failed(Failure::TestsOfInstall)
            }
            Some(_) => State::Failed(Failure::Release),
        }
    }

    /// Whether the install or the upgrade strategy applied when `revision` was made.
    pub(crate) fn phase_of(&self, revision: &Revision) -> ReleaseAction {
        match (&revision.journal.attempt, self.made_by(revision)) {
            (Some(attempt), _) => attempt.phase(),
            (None, Some(Action::Install)) => ReleaseAction::Install,
            (None, _) => ReleaseAction::Upgrade,
        }
    }

    /// Which strategy handles a failed test. Tests that were enabled after the install never count against it.
    pub(crate) fn blamed_for_tests(&self, revision: &Revision) -> ReleaseAction {
        let attempt =
            revision.journal.attempt.as_ref().filter(|it| it.inputs == self.inputs.fingerprint);
        attempt.map_or(ReleaseAction::Upgrade, Attempt::phase)
    }

    fn made_by(&self, revision: &Revision) -> Option<Action> {
        let by_flux =
            || serde_json::from_value(self.snapshot(revision)?.action.as_deref()?.into()).ok();
        revision.journal.attempt.as_ref().map(|attempt| attempt.action).or_else(by_flux)
    }

    fn snapshot(&self, revision: &Revision) -> Option<&Snapshot> {
        self.status.history.iter().find(|snapshot| snapshot::is_of(snapshot, revision))
    }

    pub(crate) fn is_in_sync(&self, deployed: &Revision) -> bool {
        let (wanted, chart) = (self.inputs, &deployed.chart.metadata);
        *self.history.target() == Target::wanted(&wanted.release)
            && (&chart.name, &chart.version) == (&wanted.chart.name, &wanted.chart.version)
            && deployed.config == wanted.values_over(Some(deployed))
            && self.post_rendering_of(deployed) == wanted.post_rendering
    }

    pub(crate) fn post_rendering_of(&self, revision: &Revision) -> PostRendering {
        match &revision.journal.attempt {
            Some(attempt) => attempt.post_rendering.clone(),
            None => PostRendering {
                post_renderers: self.status.observed_post_renderers_digest.clone(),
                common_metadata: self.status.observed_common_metadata_digest.clone(),
            },
        }
    }
}

fn applied_nothing(failed: &Revision) -> bool {
    match &failed.journal.attempt {
        Some(attempt) => {
            attempt.action == Action::Install && attempt.end.is_some_and(|end| !end.applied)
        }
        // For another tool's install, only a failed pre-install hook proves that nothing was applied.
        None => failed.hooks.iter().any(|hook| {
            let is_only_before = hook.events.contains(&HookEvent::PreInstall)
                && !hook.events.contains(&HookEvent::PostInstall);
            failed.version == 1 && is_only_before && hook.last_run.phase == HookPhase::Failed
        }),
    }
}

pub(crate) fn request(release: &HelmRelease, status: &HelmReleaseStatus) -> Request {
    let token = release.annotations().get(REQUESTED_AT);
    match token {
        _ if token.is_none() || token == status.last_handled_reconcile_at.as_ref() => Request::None,
        _ if token == release.annotations().get(FORCE_AT)
            && token != status.last_handled_force_at.as_ref() =>
        {
            Request::Force
        }
        _ => Request::Reconcile,
    }
}
