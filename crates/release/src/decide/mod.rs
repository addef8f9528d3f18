//! The state machine of a release: a pure function from facts and the time to the next step.

#[cfg(test)]
mod explore;
#[cfg(test)]
mod table;

use std::time::Duration;

use jiff::Timestamp;
use pawl_api::helm::{ReleaseAction, RemediationStrategy};

/// What to do about failures, for one of install and upgrade.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Strategy {
    Remediate(Remediation),
    Retry(Retry),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Remediation {
    /// `None` means unlimited retries.
    pub(crate) retries: Option<u64>,
    pub(crate) last_failure_too: bool,
    pub(crate) by: RemediationStrategy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Retry {
    pub(crate) interval: Duration,
    /// Uninstall between attempts. Only ever true for the install.
    pub(crate) reinstall: bool,
}

/// One value for the install and one for the upgrade.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PerAction<T> {
    pub(crate) install: T,
    pub(crate) upgrade: T,
}

impl<T: Copy> PerAction<T> {
    pub(crate) fn of(&self, action: ReleaseAction) -> T {
        match action {
            ReleaseAction::Install => self.install,
            ReleaseAction::Upgrade => self.upgrade,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Facts {
    pub(crate) strategies: PerAction<Strategy>,
    pub(crate) state: State,
    /// Helm's storage holds a deployed or superseded revision.
    pub(crate) has_succeeded: bool,
    /// The newest good revision before the newest revision.
    pub(crate) rollback_target: Option<u32>,
    /// Failed attempts with the present spec, chart and values.
    pub(crate) failures: PerAction<u64>,
    /// The end of the last attempt, if that failed under RetryOnFailure with the present inputs.
    pub(crate) failed_at: Option<Timestamp>,
    pub(crate) request: Request,
    /// The step before this one was a rollback or an uninstall.
    pub(crate) just_remediated: bool,
    /// The revision that `pawl rollback` asks for, until a rollback to it is stored.
    pub(crate) asked_for: Option<u32>,
    /// The present inputs wait for an approval or a window, or were rolled back by hand. The failure counters are then
    /// those of the inputs before.
    pub(crate) is_held: bool,
}

/// The newest stored revision, compared with what is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum State {
    /// There is no revision, or the newest is uninstalled.
    Absent,
    Uninstalling,
    /// Our own revision is pending, so the action was interrupted, as by a restart.
    Interrupted {
        inputs_changed: bool,
    },
    /// Another client's install, upgrade, rollback or uninstall is in progress.
    Locked {
        until: Timestamp,
    },
    Failed(Failure),
    OutOfSync,
    Untested,
    InSync,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Failure {
    /// An install failed before it had applied any of the chart's objects.
    BeforeApplying,
    /// An install or upgrade failed later, or the tests of an upgrade failed.
    Release,
    /// The first deployed revision failed its tests, so the install counts as failed.
    TestsOfInstall,
    /// A rollback failed, or its tests did.
    Rollback,
}

/// A request made through the annotations that has not been handled yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Request {
    None,
    Reconcile,
    Force,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Release(ReleaseAction),
    /// Continue our pending revision from its stored manifest.
    Resume,
    /// Close our pending revision without counting a failure.
    Abandon,
    /// Mark someone else's pending revision as failed.
    Unlock,
    Test,
    Rollback(u32),
    RollbackByHand(u32),
    /// Uninstall because of a failure.
    Uninstall,
    FinishUninstall,
    /// There is nothing to do now.
    Rest(Rest),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rest {
    InSync,
    UntilRetry(Timestamp),
    UntilUnlock(Timestamp),
    BackOff,
    Held,
    Stalled(Stall),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stall {
    RetriesExceeded,
    MissingRollbackTarget,
}

impl Facts {
    /// Which strategy applies: the install's until the first success, then the upgrade's.
    pub(crate) fn phase(&self) -> ReleaseAction {
        match self.has_succeeded && self.state != State::Failed(Failure::TestsOfInstall) {
            true => ReleaseAction::Upgrade,
            false => ReleaseAction::Install,
        }
    }

    pub(crate) fn strategy(&self) -> Strategy {
        self.strategies.of(self.phase())
    }

    /// The step for another attempt. It is an upgrade if any of the chart's objects may be in the cluster.
    fn attempt(&self) -> Step {
        match self.state {
            State::Absent | State::Failed(Failure::BeforeApplying) => {
                Step::Release(ReleaseAction::Install)
            }
            _ => Step::Release(ReleaseAction::Upgrade),
        }
    }
}

impl Retry {
    pub(crate) fn due(&self, failed_at: Timestamp) -> Timestamp {
        failed_at.saturating_add(self.interval).unwrap_or(Timestamp::MAX)
    }
}

/// A person's rollback comes before all else. A hold stops the next attempt, but neither the one that has begun nor its
/// remediation.
pub(crate) fn decide(facts: &Facts, now: Timestamp) -> Step {
    match (unattended(facts, now), facts.asked_for) {
        (step @ (Step::FinishUninstall | Step::Unlock | Step::Rest(Rest::UntilUnlock(_))), _) => {
            step
        }
        (Step::Resume | Step::Abandon, Some(_)) => Step::Abandon,
        (_, Some(revision)) => Step::RollbackByHand(revision),
        (step, None) if !facts.is_held => step,
        (Step::Abandon, None) => Step::Resume,
        (Step::Release(_) | Step::Rest(Rest::UntilRetry(_) | Rest::Stalled(_)), None) => {
            Step::Rest(Rest::Held)
        }
        (step, None) => step,
    }
}

fn unattended(facts: &Facts, now: Timestamp) -> Step {
    match facts.state {
        State::Uninstalling => Step::FinishUninstall,
        State::Interrupted { inputs_changed: false } => Step::Resume,
        State::Interrupted { inputs_changed: true } => Step::Abandon,
        State::Locked { until } if now < until => Step::Rest(Rest::UntilUnlock(until)),
        State::Locked { .. } => Step::Unlock,
        _ if facts.request == Request::Force && !facts.is_held => facts.attempt(),
        State::InSync | State::Untested if facts.just_remediated => Step::Rest(Rest::BackOff),
        State::InSync => Step::Rest(Rest::InSync),
        State::Untested => Step::Test,
        State::Absent | State::OutOfSync | State::Failed(_) => match facts.strategy() {
            Strategy::Retry(retry) => retry_on_failure(facts, retry, now),
            Strategy::Remediate(remediation) => remediate_on_failure(facts, remediation),
        },
    }
}

fn retry_on_failure(facts: &Facts, retry: Retry, now: Timestamp) -> Step {
    let Some(failed_at) = facts.failed_at else {
        return if facts.just_remediated { Step::Rest(Rest::BackOff) } else { facts.attempt() };
    };
    if retry.reinstall && matches!(facts.state, State::Failed(_)) && facts.failures.install > 0 {
        return if facts.just_remediated { Step::Rest(Rest::BackOff) } else { Step::Uninstall };
    }
    match retry.due(failed_at) {
        due if now < due && facts.request == Request::None => Step::Rest(Rest::UntilRetry(due)),
        _ => facts.attempt(),
    }
}

fn remediate_on_failure(facts: &Facts, remediation: Remediation) -> Step {
    let failures = facts.failures.of(facts.phase());
    let used_up = remediation.retries.is_some_and(|retries| failures > retries);
    let failure = match facts.state {
        // If no failure is counted, the revision failed with earlier inputs, and the new inputs get their own attempt.
        State::Failed(failure) if failures > 0 => Some(failure),
        _ => None,
    };
    let owes_remediation =
        failure.is_some_and(|failure| remediation.last_failure_too && failure != Failure::Rollback);
    if used_up && !owes_remediation {
        return Step::Rest(Rest::Stalled(Stall::RetriesExceeded));
    }
    match (failure, remediation.by, facts.rollback_target) {
        _ if facts.just_remediated => Step::Rest(Rest::BackOff),
        (None, ..) => facts.attempt(),
        (Some(_), RemediationStrategy::Uninstall, _) => Step::Uninstall,
        (Some(_), RemediationStrategy::Rollback, Some(target)) => Step::Rollback(target),
        (Some(_), RemediationStrategy::Rollback, None) => {
            Step::Rest(Rest::Stalled(Stall::MissingRollbackTarget))
        }
    }
}
