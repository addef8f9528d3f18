//! The loop of a reconciliation: record what has happened, decide, take the step.

use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use pawl_api::Key;
use pawl_api::helm::ReleaseAction;
use pawl_api::meta::APPROVED_CHANGE;
use pawl_base::ReconcileError;
use pawl_cluster::Resource;
use pawl_controller::{Requeue, Severity, Slot, depends_on};

use super::action::{ActionContext, ActionError, Planned};
use super::by_hand::RollbackRequest;
use super::decide::{Facts, Rest, State, Step, Strategy, decide};
use super::inputs::Inputs;
use super::observe::Observed;
use super::pass::{ActionLabel, Pass};
use super::storage::{Action, Removal, Revision, Status};
use super::target::Target;

/// What follows a step.
enum Then {
    Decide,
    /// The step failed without leaving a trace in Helm's storage, so deciding again would only repeat it.
    Pause,
}

impl Pass<'_> {
    pub(crate) async fn converge(&mut self, slot: &mut Slot) -> Result<Requeue, ReconcileError> {
        let (controller, release) = (self.controller, self.release.clone());
        controller.sync_chart(&release, &mut self.report.status.helm_chart).await?;
        // A rollback renders nothing, and is often needed just when a dependency is down.
        let rollback = RollbackRequest::of(&release);
        if rollback.is_none() {
            let options = &controller.options;
            Box::pin(depends_on::check(
                &*release,
                (&controller.access, options),
                self.subscriptions,
            ))
            .await?;
            controller.store.check_dependencies(
                &release,
                options,
                |_| false,
                self.subscriptions,
            )?;
        }
        let inputs = controller.inputs(release.clone(), self.subscriptions).await?;
        self.report.redactor = inputs.redactor.clone();
        let target = Target::wanted(&release);
        if !target.has_valid_name() {
            let message = format!(
                "{:?} cannot be a release's name: use lower-case letters, digits, - and .",
                target.name
            );
            return Err(ReconcileError::stalled("InvalidReleaseName", message));
        }
        if rollback.is_none() && !self.inputs_are_consistent(&inputs).await? {
            return Ok(Requeue::At(Timestamp::now()));
        }
        self.check_sole_owner(&target)?;
        self.await_predecessor(&target)?;
        self.restricted = inputs.change().hold(&release.metadata, Timestamp::now());
        let mut work = if self.restricted.is_some() || rollback.is_some() {
            self.work(&self.acted_on().await?.unwrap_or(target), slot).await?
        } else {
            self.retire_old_release(&inputs, slot).await?;
            let predecessors = Box::pin(self.meet_predecessors(&inputs, slot)).await?;
            ActionContext { predecessors, ..self.work(&target, slot).await? }
        };
        if self.restricted.is_none() {
            self.report.inputs(&inputs);
        }
        let mut just_remediated = false;
        loop {
            self.record(&mut work, &inputs).await?;
            if let Some((request, newest)) = rollback.as_ref().zip(work.history.newest())
                && request.is_answered_by(&newest)
                && !newest.info.status.is_pending()
            {
                self.publish().await?;
                self.close(request).await?;
                // Report the hold now, since the next pass may stop at a dependency.
                let facts = self.observed(&work, &inputs).facts(false, Timestamp::now());
                return match decide(&facts, Timestamp::now()) {
                    Step::Rest(Rest::Held) => {
                        self.rest(Rest::Held, &facts, &mut work, &inputs).await
                    }
                    _ => Ok(Requeue::At(Timestamp::now())),
                };
            }
            if self.is_superseded() {
                self.report.superseded();
                return Ok(Requeue::At(Timestamp::now()));
            }
            let now = Timestamp::now();
            let facts = self.observed(&work, &inputs).facts(just_remediated, now);
            let step = decide(&facts, now);
            tracing::debug!(state = ?facts.state, ?step, "decided");
            if step != Step::Rest(Rest::Held) {
                self.report.release_change();
            }
            if let Step::Rest(rest) = step {
                return self.rest(rest, &facts, &mut work, &inputs).await;
            }
            let result = self.take(step, &facts, &mut work, &inputs).await;
            self.take_warnings(&mut work);
            match result {
                Ok(Then::Decide) | Err(ActionError::Superseded) => {}
                Ok(Then::Pause) => {
                    let facts = self.observed(&work, &inputs).facts(false, Timestamp::now());
                    let rest = match (facts.strategy(), facts.failed_at, step) {
                        (Strategy::Retry(retry), Some(at), Step::Release(_)) => {
                            Rest::UntilRetry(retry.due(at))
                        }
                        _ => Rest::BackOff,
                    };
                    return self.rest(rest, &facts, &mut work, &inputs).await;
                }
                Err(ActionError::Failed(cause)) => {
                    return Err(ReconcileError::transient("ReconcileError", cause));
                }
                Err(ActionError::Deferred(error)) => return Err(error),
            }
            just_remediated = match step {
                Step::Rollback(_) | Step::Uninstall => true,
                Step::Resume => work.history.newest().is_some_and(|it| {
                    it.journal.rolled_back_to.is_some() && it.asked_for_by().is_none()
                }),
                _ => false,
            };
        }
    }

    pub(crate) fn observed<'s>(
        &'s self,
        work: &'s ActionContext,
        inputs: &'s Inputs,
    ) -> Observed<'s> {
        Observed {
            inputs,
            status: &self.report.status,
            history: &work.history,
            restricted: self.restricted.as_ref(),
        }
    }

    async fn take(
        &mut self,
        step: Step,
        facts: &Facts,
        work: &mut ActionContext<'_>,
        inputs: &Inputs,
    ) -> Result<Then, ActionError> {
        let newest = work.history.newest();
        if let Some(newest) = &newest {
            self.controller.learn_secrets(newest, inputs).await;
        }
        match (step, newest) {
            (Step::Release(action), _) => self.release(action, facts, work, inputs).await,
            (Step::Rollback(version), _) => self.roll_back(version, work, inputs).await,
            (Step::RollbackByHand(_), _) => match RollbackRequest::of(&self.release) {
                Some(request) => self.roll_back_by_hand(&request, work, inputs).await,
                None => Ok(Then::Pause),
            },
            (Step::Resume, Some(pending)) => {
                let action = pending
                    .journal
                    .attempt
                    .as_ref()
                    .map(|attempt| attempt.action)
                    .unwrap_or_default();
                let (planned, label) = (work.resume(pending).await?, self.label(action, inputs));
                self.announce_start(&label).await.map_err(ActionError::Deferred)?;
                self.supervise(&label, work.deploy(planned, inputs)).await.map(|()| Then::Decide)
            }
            (Step::Abandon, Some(pending)) => {
                work.abandon(pending, inputs).await.map(|()| Then::Decide)
            }
            (Step::Unlock, Some(pending)) => {
                let (was, mut revision) = (pending.info.status, Arc::unwrap_or_clone(pending));
                revision.set_status(
                    Status::Failed,
                    format!("Release unlocked from stale state '{was}'"),
                );
                work.history.save(&revision).await?;
                self.report.unlocked(&revision, was);
                Ok(Then::Decide)
            }
            (Step::Test, Some(deployed)) => self.test(&deployed, work, inputs).await,
            (Step::Uninstall, Some(failed)) => self.remediate_by_uninstall(failed, work).await,
            (Step::FinishUninstall, Some(revision))
                if revision.journal.removal == Some(Removal::Remediation) =>
            {
                self.remediate_by_uninstall(revision, work).await
            }
            (Step::FinishUninstall, _) => self
                .uninstall_unwanted(work, &[])
                .await
                .map(|()| Then::Decide)
                .map_err(ActionError::Deferred),
            (Step::Rest(_), _) | (_, None) => Ok(Then::Pause),
        }
    }

    fn label<'i>(&self, action: Action, inputs: &'i Inputs) -> ActionLabel<'i> {
        let spec = &self.release.spec;
        let timeout = spec.timeout_or(match action {
            Action::Install => spec.install.timeout,
            Action::Upgrade => spec.upgrade.timeout,
            Action::Rollback => spec.rollback.timeout,
        });
        let text = format!("Running '{action}' action with timeout of {timeout}");
        ActionLabel {
            text,
            makes_ready_unknown: action != Action::Rollback,
            inputs: Some(&inputs.fingerprint),
        }
    }

    async fn release(
        &mut self,
        action: ReleaseAction,
        facts: &Facts,
        work: &mut ActionContext<'_>,
        inputs: &Inputs,
    ) -> Result<Then, ActionError> {
        let label = self.label(action.into(), inputs);
        let begun = async {
            let planned = self.supervise(&label, work.prepare(action, inputs)).await?;
            if self.is_superseded() {
                return Err(ActionError::Superseded);
            }
            self.admit(inputs).await.map_err(|error| ActionError::Deferred(error.into()))?;
            self.report.attempting(
                action,
                facts.state == State::Absent,
                &work.history.target().storage_namespace,
            );
            inputs.warnings.iter().for_each(|warning| {
                self.report.notify(Severity::Warning, "ValuesOverridden", warning)
            });
            self.take_warnings(work);
            self.begin(planned, &label, work).await
        };
        match begun.await {
            Ok(planned) => {
                self.supervise(&label, work.deploy(planned, inputs)).await.map(|()| Then::Decide)
            }
            Err(ActionError::Failed(mut cause)) => {
                if let Some(newest) =
                    work.history.newest().filter(|newest| newest.was_abandoned_midway())
                {
                    cause += &format!(
                        ". The objects are as revision {} left them, whose health was never seen",
                        newest.version
                    );
                }
                // Drop the warnings, which every retry would repeat.
                work.warnings.clear();
                let subject = format!(
                    "{} with chart {}@{}",
                    work.history.target(),
                    inputs.chart.name,
                    inputs.chart.version
                );
                self.report.refused(action, &subject, &cause, facts.strategy());
                Ok(Then::Pause)
            }
            Err(other) => Err(other),
        }
    }

    async fn begin(
        &mut self,
        planned: Planned,
        label: &ActionLabel<'_>,
        work: &mut ActionContext<'_>,
    ) -> Result<Planned, ActionError> {
        self.report.list(planned.ids());
        self.announce_start(label).await.map_err(ActionError::Deferred)?;
        work.begin(&planned).await.map(|()| planned)
    }

    async fn roll_back(
        &mut self,
        version: u32,
        work: &mut ActionContext<'_>,
        inputs: &Inputs,
    ) -> Result<Then, ActionError> {
        let (target, label) =
            (work.history.load(version).await?, self.label(Action::Rollback, inputs));
        self.controller.learn_secrets(&target, inputs).await;
        let post_rendering = self.observed(work, inputs).post_rendering_of(&target);
        let begun = async {
            let planned = work.prepare_rollback(&target, post_rendering, None, inputs).await?;
            self.begin(planned, &label, work).await
        };
        match begun.await {
            Ok(planned) => {
                self.supervise(&label, work.deploy(planned, inputs)).await.map(|()| Then::Decide)
            }
            Err(ActionError::Failed(cause)) => {
                self.report.remediated(
                    "Rollback",
                    &format!("Helm rollback to previous {}", target.title()),
                    Err(&cause),
                );
                self.report.count_failed_rollback(inputs);
                Ok(Then::Pause)
            }
            Err(other) => Err(other),
        }
    }

    async fn roll_back_by_hand(
        &mut self,
        request: &RollbackRequest,
        work: &mut ActionContext<'_>,
        inputs: &Inputs,
    ) -> Result<Then, ActionError> {
        let label =
            ActionLabel { makes_ready_unknown: true, ..self.label(Action::Rollback, inputs) };
        let begun = async {
            let target = work.rollback_target(Some(request.revision)).await?;
            self.controller.learn_secrets(&target, inputs).await;
            let post_rendering = self.observed(work, inputs).post_rendering_of(&target);
            let planned = work
                .prepare_rollback(&target, post_rendering, Some(request.token.clone()), inputs)
                .await?;
            // What was approved before may be the very change that is rolled back.
            if self.release.annotations().contains_key(APPROVED_CHANGE) {
                self.controller.store.annotate(&self.release, APPROVED_CHANGE, None).await?;
            }
            self.begin(planned, &label, work).await
        };
        match begun.await {
            Ok(planned) => {
                self.supervise(&label, work.deploy(planned, inputs)).await.map(|()| Then::Decide)
            }
            Err(ActionError::Failed(cause)) => {
                self.close(request).await?;
                let message = format!("cannot roll back to revision {}: {cause}", request.revision);
                Err(ActionError::Deferred(ReconcileError::transient("RollbackFailed", message)))
            }
            Err(other) => Err(other),
        }
    }

    async fn test(
        &mut self,
        deployed: &Revision,
        work: &mut ActionContext<'_>,
        inputs: &Inputs,
    ) -> Result<Then, ActionError> {
        let spec = &inputs.release.spec;
        let phase = self.observed(work, inputs).phase_of(deployed);
        self.report.in_sync(deployed, phase);
        let text =
            format!("Running 'test' action with timeout of {}", spec.timeout_or(spec.test.timeout));
        let label =
            ActionLabel { text, makes_ready_unknown: false, inputs: Some(&inputs.fingerprint) };
        self.announce_start(&label).await.map_err(ActionError::Deferred)?;
        let run = self.supervise(&label, work.test(deployed.clone())).await?;
        let policy = &inputs.policy;
        let blamed = self.observed(work, inputs).blamed_for_tests(deployed);
        let counts_for = (!policy.ignores_test_failures.of(phase))
            .then(|| (blamed, policy.strategies.of(blamed)));
        self.report.tested(deployed, run.results, run.failure.as_deref(), counts_for);
        Ok(Then::Decide)
    }

    async fn remediate_by_uninstall(
        &mut self,
        failed: Arc<Revision>,
        work: &mut ActionContext<'_>,
    ) -> Result<Then, ActionError> {
        let what = format!("Helm uninstall remediation for {}", failed.title());
        let failure = self
            .uninstall(Arc::unwrap_or_clone(failed), Removal::Remediation, &[], work)
            .await
            .map_err(ActionError::Deferred)?;
        self.report.remediated("Uninstall", &what, failure.as_deref().map_or(Ok(()), Err));
        Ok(if failure.is_some() { Then::Pause } else { Then::Decide })
    }

    /// Triggers a reconciliation as soon as another client changes the release, as `helm rollback` does.
    fn expect_no_change(&self, work: &ActionContext<'_>) {
        let newest =
            work.history.newest_label().filter(|_| self.release.spec.kube_config.is_none());
        if let Some(newest) = newest {
            let (store, key) = (self.controller.store.clone(), Key::of(&*self.release));
            self.controller
                .index
                .expect(work.history.target(), newest, move || store.trigger(&key));
        }
    }

    async fn rest(
        &mut self,
        rest: Rest,
        facts: &Facts,
        work: &mut ActionContext<'_>,
        inputs: &Inputs,
    ) -> Result<Requeue, ReconcileError> {
        if let Some(held) = self.observed(work, inputs).hold().filter(|_| rest == Rest::Held) {
            self.expect_no_change(work);
            if let Some(deployed) =
                work.history.newest().filter(|it| it.info.status == Status::Deployed)
            {
                self.check_drift(&deployed, work, inputs).await?;
            }
            return Ok(self.report.hold(&held, inputs));
        }
        Box::pin(self.retry_held(work)).await?;
        self.expect_no_change(work);
        let newest = work.history.newest();
        let phase = newest
            .as_deref()
            .map_or(facts.phase(), |newest| self.observed(work, inputs).phase_of(newest));
        let next = match (rest, &newest) {
            (Rest::InSync, Some(deployed)) => {
                self.admit(inputs).await?;
                if self.restricted.is_some() {
                    self.report.inputs(inputs);
                }
                self.report.in_sync(deployed, phase);
                self.check_drift(deployed, work, inputs).await?;
                Requeue::Interval(self.release.spec.interval)
            }
            (Rest::UntilUnlock(until), Some(pending)) => {
                let secret = work.history.secret(pending.version);
                self.subscriptions
                    .add(|waker| work.cluster.subscribe(&Resource::SECRETS, secret, waker));
                // The other client may have finished between our read and the subscription.
                let present =
                    super::storage::History::read(&work.cluster, work.history.target()).await?;
                let is_still_pending =
                    present.status_of(pending.version) == Some(pending.info.status);
                Requeue::At(if is_still_pending { until } else { Timestamp::now() })
            }
            (Rest::UntilRetry(due), _) => Requeue::At(due),
            (Rest::Stalled(_) | Rest::Held, _) => Requeue::OnChange,
            (Rest::BackOff, _) | (_, None) => Requeue::Backoff,
        };
        self.report.rest(rest, facts, inputs.policy.strategies.of(phase));
        Ok(next)
    }
}
