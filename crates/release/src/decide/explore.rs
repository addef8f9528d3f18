//! Explores every state that a release can reach under the state machine, and checks its promises.
//!
//! The model stands for the cluster and the actions: each action can succeed, fail at any stage or be
//! cut off by a restart, and between steps time can pass, the inputs can change and requests can come.

use std::collections::HashSet;

use super::*;

const INTERVAL: i64 = 10;
/// The cap on failure counters. It is above every retry limit that the test uses.
const MANY: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Running {
    Release(ReleaseAction),
    Rollback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Model {
    strategies: PerAction<Strategy>,
    has_tests: bool,
    state: State,
    /// The action that made the newest revision, and whether the install or the upgrade strategy applied to it.
    made_by: Option<(Running, ReleaseAction)>,
    has_succeeded: bool,
    has_rollback_target: bool,
    failures: PerAction<u64>,
    /// `None` without a scheduled retry; else whether its time has come.
    is_due: Option<bool>,
    request: Request,
    just_remediated: bool,
    /// Failed attempts that stored a revision since the inputs changed, counted apart from `failures`.
    attempts: PerAction<u64>,
}

impl Model {
    fn facts(&self) -> Facts {
        Facts {
            strategies: self.strategies,
            state: self.state,
            has_succeeded: self.has_succeeded,
            rollback_target: self.has_rollback_target.then_some(1),
            failures: self.failures,
            failed_at: self.is_due.map(|_| Timestamp::UNIX_EPOCH),
            request: self.request,
            just_remediated: self.just_remediated,
            asked_for: None,
            is_held: false,
        }
    }

    fn step(&self) -> Step {
        let now = if self.is_due == Some(true) { INTERVAL } else { INTERVAL - 1 };
        decide(&self.facts(), Timestamp::from_second(now).unwrap())
    }

    fn failed(mut self, failure: Failure, phase: ReleaseAction) -> Self {
        for counters in [&mut self.failures, &mut self.attempts] {
            let count = if phase == ReleaseAction::Install {
                &mut counters.install
            } else {
                &mut counters.upgrade
            };
            *count = MANY.min(*count + 1);
        }
        Self { state: State::Failed(failure), ..self.scheduled(phase) }
    }

    /// A failed rollback uses up a retry, but does not count as an attempt to release the inputs.
    fn after_failed_rollback(mut self) -> Self {
        if let Strategy::Remediate(Remediation { retries: Some(retries), .. }) =
            self.strategies.upgrade
        {
            self.failures.upgrade += u64::from(self.failures.upgrade <= retries);
        }
        self
    }

    fn scheduled(self, phase: ReleaseAction) -> Self {
        Self {
            is_due: matches!(self.strategies.of(phase), Strategy::Retry(_)).then_some(false),
            ..self
        }
    }

    /// How a pending revision can end. The first is success.
    fn endings(self) -> Vec<Self> {
        let (running, phase) = self.made_by.unwrap();
        let interrupted = Self { state: State::Interrupted { inputs_changed: false }, ..self };
        let deployed = Self {
            state: if self.has_tests { State::Untested } else { State::InSync },
            has_succeeded: true,
            ..self
        };
        let Running::Release(action) = running else {
            let failed =
                Self { state: State::Failed(Failure::Rollback), ..self.after_failed_rollback() };
            let ended = [
                Self { state: State::OutOfSync, ..self },
                Self { state: deployed.state, ..self },
                failed,
            ];
            let mut endings = ended.map(|it| Self { just_remediated: true, ..it }).to_vec();
            endings.push(interrupted);
            return endings;
        };
        let ended = [
            Some(deployed),
            Some(self.failed(Failure::Release, phase)),
            (action == ReleaseAction::Install).then(|| self.failed(Failure::BeforeApplying, phase)),
        ];
        ended
            .into_iter()
            .flatten()
            .map(|model| Self { request: Request::None, ..model })
            .chain([interrupted])
            .collect()
    }

    /// What the chosen step can lead to. The first is what happens when nothing fails.
    fn outcomes(self) -> Vec<Self> {
        let (step, phase) = (self.step(), self.facts().phase());
        let this = Self { just_remediated: false, ..self };
        let absent = Self {
            state: State::Absent,
            made_by: None,
            has_succeeded: false,
            has_rollback_target: false,
            ..this
        };
        match step {
            Step::Release(action) => {
                let is_deployed =
                    matches!(self.state, State::InSync | State::OutOfSync | State::Untested);
                let begun = Self {
                    made_by: Some((
                        Running::Release(action),
                        if self.has_succeeded {
                            ReleaseAction::Upgrade
                        } else {
                            ReleaseAction::Install
                        },
                    )),
                    has_rollback_target: self.has_rollback_target || is_deployed,
                    is_due: None,

                    ..this
                };
                let stored_nothing = Self { request: Request::None, ..this.scheduled(phase) };
                begun.endings().into_iter().chain([stored_nothing]).collect()
            }
            Step::Rollback(_) => {
                Self { made_by: Some((Running::Rollback, ReleaseAction::Upgrade)), ..this }
                    .endings()
            }
            Step::RollbackByHand(_) | Step::Rest(Rest::Held) => {
                panic!("nobody asked, in {self:#?}")
            }
            Step::Resume => this.endings(),
            Step::Abandon | Step::Unlock => {
                vec![Self { state: State::Failed(Failure::Release), ..this }]
            }
            Step::Test => {
                let failed = match self.made_by {
                    Some((Running::Rollback, phase)) => this.failed(Failure::Rollback, phase),
                    Some((_, ReleaseAction::Install)) => {
                        this.failed(Failure::TestsOfInstall, ReleaseAction::Install)
                    }
                    _ => this.failed(Failure::Release, ReleaseAction::Upgrade),
                };
                // A failed test after a rollback does not count as an attempt to release the inputs.
                let attempts =
                    if failed.state == State::Failed(Failure::Rollback) { this } else { failed }
                        .attempts;
                vec![Self { state: State::InSync, ..this }, Self { attempts, ..failed }]
            }
            Step::Uninstall => vec![
                Self { just_remediated: true, ..absent },
                Self { state: State::Uninstalling, ..this },
                this,
            ],
            Step::FinishUninstall => vec![absent, this],
            Step::Rest(Rest::UntilRetry(_)) => vec![Self { is_due: Some(true), ..this }],
            Step::Rest(Rest::UntilUnlock(_)) => {
                vec![Self { state: State::Locked { until: Timestamp::UNIX_EPOCH }, ..this }]
            }
            Step::Rest(Rest::InSync) => vec![Self { request: Request::None, is_due: None, ..this }],
            Step::Rest(Rest::BackOff | Rest::Stalled(_)) => {
                vec![Self { request: Request::None, ..this }]
            }
        }
    }

    /// What can happen between two steps: a restart, a request, new inputs, or another client's pending revision.
    fn disturbances(self, all_strategies: &[PerAction<Strategy>]) -> Vec<Self> {
        let restarted = Self { just_remediated: false, ..self };
        let state = match self.state {
            State::InSync | State::Untested | State::Failed(Failure::TestsOfInstall) => {
                State::OutOfSync
            }
            State::Interrupted { .. } => State::Interrupted { inputs_changed: true },
            other => other,
        };
        let (failures, attempts) = Default::default();
        let changed = Self { state, failures, attempts, is_due: None, ..restarted };
        let mut next = vec![
            restarted,
            Self { request: Request::Reconcile, ..restarted },
            Self { request: Request::Force, ..restarted },
        ];
        next.extend(all_strategies.iter().map(|&strategies| Self { strategies, ..changed }));
        if matches!(self.state, State::Absent | State::InSync) {
            let by_hand = State::Locked { until: Timestamp::MAX };
            next.push(Self {
                state: by_hand,
                made_by: None,
                has_rollback_target: self.has_succeeded,
                ..changed
            });
        }
        next
    }

    fn check_safety(&self) {
        let (facts, step) = (self.facts(), self.step());
        match facts.strategy() {
            Strategy::Retry(retry) => {
                let may_uninstall = retry.reinstall && facts.phase() == ReleaseAction::Install;
                assert!(
                    !matches!(step, Step::Rollback(_) | Step::Rest(Rest::Stalled(_))),
                    "{step:?} in {self:#?}"
                );
                assert!(step != Step::Uninstall || may_uninstall, "uninstalls in {self:#?}");
                let is_early = self.is_due == Some(false) && self.request == Request::None;
                assert!(
                    !(is_early && matches!(step, Step::Release(_))),
                    "retries early in {self:#?}"
                );
            }
            Strategy::Remediate(Remediation { retries, .. }) => {
                let (attempts, allowed) =
                    (self.attempts.of(facts.phase()), retries.map(|retries| retries + 1));
                if matches!(step, Step::Release(_)) && self.request != Request::Force {
                    assert!(
                        allowed.is_none_or(|allowed| attempts < allowed),
                        "one attempt too many in {self:#?}"
                    );
                }
                if step == Step::Rest(Rest::Stalled(Stall::RetriesExceeded)) {
                    assert!(
                        allowed.is_some_and(|allowed| self.failures.of(facts.phase()) >= allowed),
                        "gives up early in {self:#?}"
                    );
                }
            }
        }
        let held = decide(&Facts { is_held: true, ..facts }, Timestamp::MAX);
        assert!(
            !matches!(held, Step::Release(_) | Step::Abandon),
            "{held:?} while held in {self:#?}"
        );
        let is_undoing = matches!(step, Step::Rollback(_) | Step::Uninstall);
        assert!(!is_undoing || held == step, "a hold stops a remediation in {self:#?}");
        assert!(
            !is_undoing || matches!(self.state, State::Failed(_)),
            "undoes a success in {self:#?}"
        );
    }

    /// With a limit on retries, a rollback that always fails is not repeated for ever.
    fn check_rollbacks_end(&self) {
        let is_limited =
            matches!(self.facts().strategy(), Strategy::Remediate(it) if it.retries.is_some());
        let fail_again = |model: &Self| {
            let mut outcomes =
                model.outcomes().into_iter().filter(|_| matches!(model.step(), Step::Rollback(_)));
            let failed = outcomes.find(|it| it.state == State::Failed(Failure::Rollback))?;
            Some(Self { just_remediated: false, ..failed })
        };
        let rollbacks = std::iter::successors(Some(*self), fail_again).take(6).count();
        assert!(!is_limited || rollbacks < 6, "rolls back for ever from {self:#?}");
    }

    /// Once nothing fails any more, the release becomes Ready or Stalled and stays so.
    fn check_liveness(&self) {
        let path: Vec<Self> = std::iter::successors(Some(*self), |model| Some(model.outcomes()[0]))
            .take(14)
            .collect();
        let (before, last) = (path[12], path[13]);
        assert!(
            before == last && matches!(last.step(), Step::Rest(Rest::InSync | Rest::Stalled(_))),
            "no rest from {self:#?}"
        );
    }
}

fn all_strategies() -> Vec<PerAction<Strategy>> {
    let retry = |reinstall| {
        Strategy::Retry(Retry { interval: Duration::from_secs(INTERVAL as u64), reinstall })
    };
    let remediations = |by| {
        let settings = [Some(0), Some(1), Some(2), None]
            .into_iter()
            .flat_map(|retries| [(retries, false), (retries, true)]);
        settings.map(move |(retries, last_failure_too)| {
            Strategy::Remediate(Remediation { retries, last_failure_too, by })
        })
    };
    let installs = remediations(RemediationStrategy::Uninstall).chain([retry(false), retry(true)]);
    let upgrades = || {
        remediations(RemediationStrategy::Uninstall)
            .chain(remediations(RemediationStrategy::Rollback))
            .chain([retry(false)])
    };
    installs
        .flat_map(|install| upgrades().map(move |upgrade| PerAction { install, upgrade }))
        .collect()
}

#[test]
fn every_reachable_state_keeps_the_promises() {
    let strategies = all_strategies();
    let start = |has_tests| Model {
        strategies: strategies[0],
        has_tests,
        state: State::Absent,
        made_by: None,
        has_succeeded: false,
        has_rollback_target: false,
        failures: PerAction::default(),
        is_due: None,
        request: Request::None,
        just_remediated: false,
        attempts: PerAction::default(),
    };
    let mut frontier = vec![start(false), start(true)];
    let (mut seen, mut steps) = (frontier.iter().copied().collect::<HashSet<_>>(), Vec::new());
    while let Some(model) = frontier.pop() {
        model.check_safety();
        model.check_liveness();
        model.check_rollbacks_end();
        if !steps.contains(&model.step()) {
            steps.push(model.step());
        }
        // New inputs reset the counters, so it is enough to try every strategy from states whose counters are zero.
        let is_clear = model.failures == PerAction::default()
            && model.is_due.is_none()
            && model.strategies == strategies[0];
        let choices = if is_clear { &strategies[..] } else { &[strategies[0], model.strategies] };
        frontier.extend(
            model
                .outcomes()
                .into_iter()
                .chain(model.disturbances(choices))
                .filter(|next| seen.insert(*next)),
        );
    }
    assert_eq!(steps.len(), 15, "every step is reached: {steps:#?}");
}
