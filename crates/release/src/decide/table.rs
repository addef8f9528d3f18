//! The strategies, one rule a row.

use super::*;
use ReleaseAction::{Install, Upgrade};
use RemediationStrategy::{Rollback, Uninstall};

const INTERVAL: Duration = Duration::from_secs(300);
const INSTALL: Step = Step::Release(Install);
const UPGRADE: Step = Step::Release(Upgrade);
const BACK_OFF: Step = Step::Rest(Rest::BackOff);
const STALL: Step = Step::Rest(Rest::Stalled(Stall::RetriesExceeded));
const RETRY: Strategy = Strategy::Retry(Retry { interval: INTERVAL, reinstall: false });
const REINSTALL: Strategy = Strategy::Retry(Retry { interval: INTERVAL, reinstall: true });

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn wait_until(second: i64) -> Step {
    Step::Rest(Rest::UntilRetry(at(second)))
}

fn remediate(by: RemediationStrategy, retries: u64, last_failure_too: bool) -> Strategy {
    Strategy::Remediate(Remediation { retries: Some(retries), last_failure_too, by })
}

/// The first install failed at second 0. The upgrade's strategy would uninstall, were it consulted.
fn failed_install(install: Strategy) -> Facts {
    Facts {
        strategies: PerAction { install, upgrade: remediate(Uninstall, 9, true) },
        state: State::Failed(Failure::Release),
        has_succeeded: false,
        rollback_target: None,
        failures: PerAction { install: 1, upgrade: 0 },
        failed_at: matches!(install, Strategy::Retry(_)).then_some(at(0)),
        request: Request::None,
        just_remediated: false,
        asked_for: None,
        is_held: false,
    }
}

/// An upgrade from revision 1 failed at second 0. The install's strategy would uninstall, were it consulted.
fn failed_upgrade(upgrade: Strategy) -> Facts {
    Facts {
        strategies: PerAction { install: remediate(Uninstall, 9, true), upgrade },
        has_succeeded: true,
        rollback_target: Some(1),
        failures: PerAction { install: 0, upgrade: 1 },
        ..failed_install(upgrade)
    }
}

impl Facts {
    fn state(self, state: State) -> Self {
        Self { state, ..self }
    }

    fn failed(self, times: u64) -> Self {
        let mut failures = self.failures;
        *if self.has_succeeded { &mut failures.upgrade } else { &mut failures.install } = times;
        Self { failures, ..self }
    }

    fn asked(self, request: Request) -> Self {
        Self { request, ..self }
    }

    fn remediated(self, state: State) -> Self {
        Self { state, just_remediated: true, ..self }
    }

    /// A new spec, chart or values clears the counters and the due time.
    fn with_new_inputs(self) -> Self {
        Self { failures: PerAction::default(), failed_at: None, ..self }
    }
}

#[track_caller]
fn check(rows: &[(&str, Facts, i64, Step)]) {
    for (rule, facts, now, expected) in rows {
        assert_eq!(decide(facts, at(*now)), *expected, "{rule}");
    }
}

#[test]
#[rustfmt::skip]
fn remediate_on_failure() {
    let install = |retries, last| failed_install(remediate(Uninstall, retries, last));
    let upgrade = |by, retries, last| failed_upgrade(remediate(by, retries, last));
    let endless = failed_upgrade(Strategy::Remediate(Remediation { retries: None, last_failure_too: false, by: Rollback }));
    check(&[
        ("with no retries a failed install stays", install(0, false), 0, STALL),
        ("with a retry left it is uninstalled", install(1, false), 0, Step::Uninstall),
        ("then comes a pause", install(1, false).remediated(State::Absent), 0, BACK_OFF),
        ("then another install", install(1, false).state(State::Absent), 0, INSTALL),
        ("N retries are N+1 attempts", install(1, false).failed(2), 0, STALL),
        ("remediateLastFailure uninstalls the last", install(0, true), 0, Step::Uninstall),
        ("and then it stalls", install(0, true).remediated(State::Absent), 0, STALL),
        ("with no retries a failed upgrade stays", upgrade(Rollback, 0, false), 0, STALL),
        ("with a retry left it is rolled back", upgrade(Rollback, 1, true), 0, Step::Rollback(1)),
        ("or uninstalled", upgrade(Uninstall, 1, true), 0, Step::Uninstall),
        ("then comes a pause", upgrade(Rollback, 1, true).remediated(State::OutOfSync), 0, BACK_OFF),
        ("then another upgrade", upgrade(Rollback, 1, true).state(State::OutOfSync), 0, UPGRADE),
        ("the last failure is rolled back", upgrade(Rollback, 1, true).failed(2), 0, Step::Rollback(1)),
        ("unless told otherwise", upgrade(Rollback, 1, false).failed(2), 0, STALL),
        ("and then it stalls", upgrade(Rollback, 1, true).failed(2).remediated(State::OutOfSync), 0, STALL),
        ("negative retries never end", endless.failed(1_000_000), 0, Step::Rollback(1)),
        ("a failed rollback is tried again", upgrade(Rollback, 1, true).state(State::Failed(Failure::Rollback)), 0, Step::Rollback(1)),
        ("but not the last", upgrade(Rollback, 0, true).state(State::Failed(Failure::Rollback)), 0, STALL),
        ("no target", Facts { rollback_target: None, ..upgrade(Rollback, 1, true) }, 0, Step::Rest(Rest::Stalled(Stall::MissingRollbackTarget))),
        ("time does not lift Stalled", upgrade(Rollback, 0, false), 1_000_000, STALL),
        ("nor does a plain request", upgrade(Rollback, 0, false).asked(Request::Reconcile), 0, STALL),
        ("force does", upgrade(Rollback, 0, false).asked(Request::Force), 0, UPGRADE),
        ("so do new inputs", upgrade(Rollback, 0, true).with_new_inputs(), 0, UPGRADE),
    ]);
}

#[test]
#[rustfmt::skip]
fn retry_on_failure() {
    let (install, upgrade) = (failed_install(RETRY), failed_upgrade(RETRY));
    check(&[
        ("a failure is left in place, and never retried at once", upgrade, 0, wait_until(300)),
        ("nor a moment early, however often a trigger or a restart asks", upgrade, 299, wait_until(300)),
        ("after the interval comes an upgrade", upgrade, 300, UPGRADE),
        ("the interval is fixed", upgrade.failed(50), 0, wait_until(300)),
        ("there is no limit", upgrade.failed(1_000_000), 300, UPGRADE),
        ("a failed install is left in place too", install, 0, wait_until(300)),
        ("and retried as an upgrade", install, 300, UPGRADE),
        ("unless it applied nothing", install.state(State::Failed(Failure::BeforeApplying)), 300, INSTALL),
        ("which waits as well", install.state(State::Failed(Failure::BeforeApplying)), 0, wait_until(300)),
        ("a failure that stored nothing waits", upgrade.state(State::OutOfSync).failed(0), 0, wait_until(300)),
        ("with nothing stored the retry is an install", install.state(State::Absent).failed(9), 300, INSTALL),
        ("new inputs bring it forward", upgrade.with_new_inputs(), 0, UPGRADE),
        ("so does a request", upgrade.asked(Request::Reconcile), 0, UPGRADE),
        ("and a forced one", install.asked(Request::Force), 0, UPGRADE),
    ]);
}

#[test]
#[rustfmt::skip]
fn reinstall() {
    let install = failed_install(REINSTALL);
    let succeeded = Facts { strategies: PerAction { install: REINSTALL, upgrade: RETRY }, ..failed_upgrade(RETRY) };
    check(&[
        ("a failed first install is uninstalled", install, 0, Step::Uninstall),
        ("then it waits", install.remediated(State::Absent), 0, wait_until(300)),
        ("and is installed again", install.state(State::Absent), 300, INSTALL),
        ("someone else's failure is not uninstalled", install.with_new_inputs(), 0, UPGRADE),
        ("nor is anything after the first success", succeeded, 0, wait_until(300)),
    ]);
}

#[test]
#[rustfmt::skip]
fn which_strategy_is_in_force() {
    let rollback = remediate(Rollback, 0, true);
    let switched = |facts: Facts, to| Facts { strategies: PerAction { install: to, upgrade: to }, ..facts.with_new_inputs() };
    let tests_failed = Facts { has_succeeded: true, ..failed_install(RETRY).state(State::Failed(Failure::TestsOfInstall)) };
    check(&[
        ("the install's, through any number of retries as upgrades", failed_install(RETRY).failed(9), 300, UPGRADE),
        ("and when its tests fail", tests_failed, 0, wait_until(300)),
        ("the upgrade's after the first success", Facts { strategies: PerAction { install: RETRY, upgrade: rollback }, ..failed_upgrade(rollback) }, 0, Step::Rollback(1)),
        ("each is chosen by itself", failed_upgrade(RETRY), 0, wait_until(300)),
        ("a switch to remediation does not wait for the due time", switched(failed_upgrade(RETRY), rollback), 0, UPGRADE),
        ("and the next failure is remediated", switched(failed_upgrade(RETRY), rollback).failed(1), 0, Step::Rollback(1)),
        ("a switch to retry lifts Stalled", switched(failed_upgrade(rollback).state(State::OutOfSync), RETRY), 0, UPGRADE),
        ("for an install too", switched(failed_install(remediate(Uninstall, 0, false)), RETRY), 0, UPGRADE),
    ]);
}

#[test]
#[rustfmt::skip]
fn states_that_need_no_strategy() {
    for strategy in [RETRY, remediate(Rollback, 0, true)] {
        let facts = |state| failed_upgrade(strategy).state(state);
        check(&[
            ("in sync", facts(State::InSync), 0, Step::Rest(Rest::InSync)),
            ("a plain request changes nothing", facts(State::InSync).asked(Request::Reconcile), 0, Step::Rest(Rest::InSync)),
            ("a forced one upgrades", facts(State::InSync).asked(Request::Force), 0, UPGRADE),
            ("untested", facts(State::Untested), 0, Step::Test),
            ("our own pending revision is resumed", facts(State::Interrupted { inputs_changed: false }), 0, Step::Resume),
            ("unless it is out of date", facts(State::Interrupted { inputs_changed: true }), 0, Step::Abandon),
            ("another's gets time to finish", facts(State::Locked { until: at(9) }).asked(Request::Force), 8, Step::Rest(Rest::UntilUnlock(at(9)))),
            ("and is then unlocked", facts(State::Locked { until: at(9) }), 9, Step::Unlock),
            ("an uninstall is finished", facts(State::Uninstalling), 0, Step::FinishUninstall),
        ]);
    }
}

#[test]
#[rustfmt::skip]
fn holds_and_rollbacks_by_hand() {
    const HELD: Step = Step::Rest(Rest::Held);
    let held = |strategy| Facts { is_held: true, ..failed_upgrade(strategy) };
    let asked = |state| Facts { asked_for: Some(7), state, ..held(RETRY) };
    let (rolls_back, pending) = (remediate(Rollback, 1, true), State::Interrupted { inputs_changed: true });
    check(&[
        ("held inputs are not released", held(rolls_back).state(State::OutOfSync), 0, HELD),
        ("nor installed", held(rolls_back).with_new_inputs().state(State::Absent), 0, HELD),
        ("not by force either", held(rolls_back).state(State::OutOfSync).asked(Request::Force), 0, HELD),
        ("nor by a retry that is due", held(RETRY), 1000, HELD),
        ("they do not cut an attempt short", held(rolls_back).state(pending), 0, Step::Resume),
        ("and its failure is remediated", held(rolls_back).asked(Request::Force), 0, Step::Rollback(1)),
        ("inputs that change nothing need no hold", held(RETRY).state(State::InSync), 0, Step::Rest(Rest::InSync)),
        ("a person may roll back under any strategy", asked(State::Failed(Failure::Release)), 0, Step::RollbackByHand(7)),
        ("also what is healthy", asked(State::InSync), 0, Step::RollbackByHand(7)),
        ("that ends an attempt first", asked(State::Interrupted { inputs_changed: false }), 0, Step::Abandon),
        ("but waits for another client", asked(State::Locked { until: at(9) }), 0, Step::Rest(Rest::UntilUnlock(at(9)))),
    ]);
}
