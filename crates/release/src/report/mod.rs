//! The one place where a HelmRelease's status and events are derived. No I/O.

mod outcomes;

use std::ops::{Deref, DerefMut};

use kube::ResourceExt;
use pawl_api::Key;
use pawl_api::helm::{HelmRelease, HelmReleaseStatus, ReleaseAction, Snapshot, Test};
use pawl_api::meta::ConditionStatus::{False, True};
use pawl_api::meta::RESET_AT;
use pawl_cluster::{ObjectId, inventory};
use pawl_controller::change_control::HeldChange;
use pawl_controller::{Annotations, ConditionType, Requeue, Severity, with_hold};

use super::decide::{Facts, Failure, Rest, Stall, State, Strategy};
use super::inputs::Inputs;
use super::snapshot;
use super::storage::Revision;

const MOST_SNAPSHOTS: usize = 5;

pub(crate) struct Report<'a> {
    common: &'a mut pawl_controller::Report<HelmRelease>,
}

impl Deref for Report<'_> {
    type Target = pawl_controller::Report<HelmRelease>;

    fn deref(&self) -> &Self::Target {
        self.common
    }
}

impl DerefMut for Report<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        self.common
    }
}

impl<'a> Report<'a> {
    pub(crate) fn new(common: &'a mut pawl_controller::Report<HelmRelease>) -> Self {
        common.annotate_events(event_annotations);
        Self { common }
    }

    fn tests(&self) -> &Test {
        &self.object().spec.test
    }

    /// Records the inputs in the status. New inputs, or a reset request, clear the failure counters.
    pub(crate) fn inputs(&mut self, inputs: &Inputs) {
        self.redactor = inputs.redactor.clone();
        let are_new = !self.has_attempted(inputs);
        let (requested, generation) = (&self.request().cloned(), self.generation());
        let reset = &self.object().annotations().get(RESET_AT).cloned();
        let status = &mut self.status;
        let is_new_token = *requested != status.last_handled_reconcile_at
            && *reset != status.last_handled_reset_at;
        let is_reset = reset.is_some() && reset == requested && is_new_token;
        status.last_attempted_generation = generation;
        status.last_attempted_revision = Some(inputs.chart.version.clone());
        status.last_attempted_config_digest = Some(inputs.config_digest.clone());
        status.last_attempted_revision_digest.clone_from(&inputs.chart.oci_digest);
        (status.last_attempted_values_checksum, status.last_release_revision) = (None, None);
        status.last_handled_reset_at = reset.clone().or(status.last_handled_reset_at.take());
        if is_reset || are_new {
            self.forget_failures();
        }
        if !self.tests().enable {
            self.remove(ConditionType::TestSuccess);
        }
    }

    pub(crate) fn has_attempted(&self, inputs: &Inputs) -> bool {
        let status = &self.status;
        status.last_attempted_generation == self.generation()
            && status.last_attempted_revision.as_ref() == Some(&inputs.chart.version)
            && status.last_attempted_config_digest.as_ref() == Some(&inputs.config_digest)
    }

    fn forget_failures(&mut self) {
        (self.status.failures, self.status.install_failures, self.status.upgrade_failures) =
            (0, 0, 0);
        self.remove(ConditionType::Retrying);
    }

    /// Clears the old release from the status. The `survivors` stay in the inventory for its replacement.
    pub(crate) fn start_afresh(&mut self, survivors: &[ObjectId]) {
        self.forget_failures();
        (self.status.history, self.status.storage_namespace) = Default::default();
        self.status.inventory = (!survivors.is_empty()).then(|| inventory::of(survivors));
    }

    /// Adds objects to the inventory before they are applied, so that no other owner deletes them meanwhile.
    pub(crate) fn list(&mut self, ids: impl Iterator<Item = ObjectId>) {
        let mut listed = inventory::objects(self.status.inventory.as_ref());
        listed.extend(ids);
        self.status.inventory = Some(inventory::of(&listed));
    }

    /// Reports held deletions that have now been carried out, outside any action.
    pub(crate) fn pruned(&mut self, lines: &[String]) {
        if !lines.is_empty() {
            self.notify(Severity::Normal, "Pruned", &lines.join("\n"));
        }
    }

    /// An install or upgrade is about to store its revision.
    pub(crate) fn attempting(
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
        [ConditionType::Retrying, ConditionType::Remediated, ConditionType::TestSuccess]
            .into_iter()
            .for_each(|kind| self.remove(kind));
    }

    /// Reports progress. If `makes_ready_unknown`, Ready becomes Unknown; otherwise it keeps the result that led to the action.
    pub(crate) fn working(&mut self, message: &str, makes_ready_unknown: bool) {
        if makes_ready_unknown {
            self.progress("Progressing", message);
        } else {
            self.reconciling(message);
            self.summarize();
        }
    }

    /// Puts a revision into the history, or brings its entry up to date.
    pub(crate) fn observe(&mut self, revision: &Revision) {
        let history = &mut self.status.history;
        match history.iter_mut().find(|snapshot| snapshot::is_of(snapshot, revision)) {
            Some(earlier) => *earlier = snapshot::of(revision, Some(earlier)),
            None => {
                history.retain(|snapshot| snapshot.version < revision.version.into());
                history.insert(0, snapshot::of(revision, None));
            }
        }
        // Keep the last good snapshot: Flux needs it as its rollback target if it takes over again.
        let target = last_good(history).filter(|position| *position >= MOST_SNAPSHOTS);
        if let Some(position) = target {
            history.swap(MOST_SNAPSHOTS - 1, position);
        }
        history.truncate(MOST_SNAPSHOTS);
    }

    /// Ends a pass that has nothing more to do now.
    pub(crate) fn rest(&mut self, rest: Rest, facts: &Facts, made_under: Strategy) {
        self.handle_request();
        self.summarize();
        let (phase, Key { namespace, name }) = (facts.phase(), Key::of(self.object()));
        let way_out = format!(
            "Change the spec, chart or values, or run `pawl reconcile hr {name} -n {namespace} --reset`"
        );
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
                self.settle();
            }
            Rest::UntilRetry(due) => {
                let interval =
                    facts.failed_at.map_or(0, |failed_at| due.as_second() - failed_at.as_second());
                let interval =
                    pawl_api::Duration::from_secs(interval.try_into().unwrap_or(u32::MAX));
                self.retrying(&format!("retrying after {interval}"));
                self.observe_generation();
            }
            Rest::UntilUnlock(until) => {
                let message = format!(
                    "another client is changing the release; waiting for it until {until:.0}"
                );
                self.working(&message, true);
            }
            // `hold` has more to say.
            Rest::Held => {}
            Rest::BackOff => {
                let ready = ConditionType::Ready
                    .find(&self.status.conditions)
                    .map(|ready| ready.message.clone());
                self.retrying(&ready.unwrap_or_default());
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

    /// Ends a pass whose inputs wait. Ready no longer shows a failure, so the message does.
    pub(crate) fn hold(&mut self, held: &HeldChange, inputs: &Inputs) -> Requeue {
        self.remove(ConditionType::Retrying);
        let (chart, conditions) = (&inputs.chart, &self.status.conditions);
        let failures = [ConditionType::Released, ConditionType::TestSuccess]
            .map(|it| it.find_if(False, conditions));
        let outcomes =
            failures.into_iter().chain([ConditionType::Remediated.find(conditions)]).flatten();
        let mut what = format!(
            "It would deploy chart {}@{} with the present values",
            chart.name, chart.version
        );
        what.extend(outcomes.map(|it| format!(". {}", it.message)));
        self.hold_change(held, &what, inputs.release.spec.interval)
    }

    /// Ends a pass whose inputs are out of date. The next one follows at once, unless the object is suspended.
    pub(crate) fn superseded(&mut self) {
        self.remove(ConditionType::Reconciling);
        self.summarize();
    }

    /// Derives Ready from the Remediated, TestSuccess and Released conditions.
    fn summarize(&mut self) {
        let conditions = &self.status.conditions;
        let tests = ConditionType::TestSuccess
            .find(conditions)
            .filter(|tests| !(self.tests().ignore_failures && tests.status == False));
        let outcome = tests.or(ConditionType::Released.find(conditions));
        let (status, reason, message) = match (ConditionType::Remediated.find(conditions), outcome)
        {
            (Some(remedy), Some(cause)) => {
                (False, &remedy.reason, format!("{}. Cause: {}", remedy.message, cause.message))
            }
            (Some(remedy), None) => (False, &remedy.reason, remedy.message.clone()),
            (None, Some(outcome)) => (outcome.status, &outcome.reason, outcome.message.clone()),
            (None, None) => return,
        };
        let (reason, message) = (reason.clone(), with_hold(&message, conditions));
        self.set(ConditionType::Ready, status, &reason, &message);
    }

    /// Sets a condition to an action's result, and emits an event if the condition changed.
    pub(crate) fn conclude(
        &mut self,
        kind: ConditionType,
        reason: &str,
        result: Result<&str, &str>,
    ) {
        let (status, severity, message) = match result {
            Ok(message) => (True, Severity::Normal, message),
            Err(message) => (False, Severity::Warning, message),
        };
        self.set_with_event(kind, status, severity, reason, message);
    }
}

fn event_annotations(status: &HelmReleaseStatus) -> Annotations {
    let facts = [
        ("revision", &status.last_attempted_revision),
        ("token", &status.last_attempted_config_digest),
        ("oci-digest", &status.last_attempted_revision_digest),
        ("app-version", status.history.first().map_or(&None, |newest| &newest.app_version)),
    ];
    let known = facts.into_iter().filter_map(|(name, value)| Some((name, value.clone()?)));
    known.map(|(name, value)| (format!("helm.toolkit.fluxcd.io/{name}"), value)).collect()
}

/// The position of the newest good snapshot after the first.
fn last_good(history: &[Snapshot]) -> Option<usize> {
    let is_good = |snapshot: &Snapshot| {
        matches!(snapshot.status.as_str(), "deployed" | "superseded")
            && !snapshot::has_failed_test(snapshot)
    };
    history.iter().skip(1).position(is_good).map(|position| position + 1)
}
