//! Takes a pending revision to its end: hooks, apply, prune, wait, hooks.
//!
//! Every step can be repeated, so a revision is resumed by running them all again.

use std::sync::Arc;

use jiff::Timestamp;
use pawl_api::helm::{HelmReleaseSpec, SkippedSteps, WaitMethod};
use pawl_base::{ReconcileError, retry, truncate};
use pawl_chart::HookEvent;
use pawl_cluster::{
    Applied, ApplyOptions, Goal, HealthRules, Object, ObjectId, WaitError, can_recreate, inventory,
};
use pawl_controller::{Event, Severity};
use pawl_prune::{Cause, Clearance, Recreation, Replacement, Request, is_conflict, marks};
use serde_json::Value;

use super::{ActionContext, ActionError, Planned, without};
use crate::inputs::Inputs;
use crate::storage::{self, Action, Attempt, End, Hook, Journal, Revision, Status};
use crate::unblock::{Unblocker, is_stateful_set};

/// A revision's description has to fit into the headroom that a new revision leaves in its Secret.
const LONGEST_DESCRIPTION: usize = 4096;

/// The spec's options for one action.
struct Options {
    timeout: pawl_api::Duration,
    skip: SkippedSteps,
    cleans_up: bool,
    lenient: bool,
}

impl Options {
    fn of(spec: &HelmReleaseSpec, action: Action) -> Self {
        let (install, upgrade, rollback) = (&spec.install, &spec.upgrade, &spec.rollback);
        let (timeout, skip, cleans_up, lenient) = match action {
            Action::Install => (
                install.timeout,
                install.checks.skip,
                false,
                install.checks.disable_open_api_validation,
            ),
            Action::Upgrade => (
                upgrade.timeout,
                upgrade.checks.skip,
                upgrade.cleanup_on_fail,
                upgrade.checks.disable_open_api_validation,
            ),
            Action::Rollback => (rollback.timeout, rollback.skip, rollback.cleanup_on_fail, true),
        };
        Self { timeout: spec.timeout_or(timeout), skip, cleans_up, lenient }
    }
}

/// What one run has done to the cluster.
#[derive(Default)]
struct Changes {
    applied: bool,
    created: Vec<ObjectId>,
}

impl ActionContext<'_> {
    /// Stores a new revision as pending. If that is refused, nothing has changed.
    pub(crate) async fn begin(&mut self, planned: &Planned) -> Result<(), ActionError> {
        match self.history.save(&planned.revision).await {
            Err(storage::Error::Request { error, verb, key })
                if error.is_outage() || error.code() == Some(409) =>
            {
                Err(storage::Error::Request { error, verb, key }.into())
            }
            Err(error) => Err(ActionError::Failed(error.to_string())),
            Ok(()) => {
                self.warn_of_taken(&planned.taken).await;
                Ok(())
            }
        }
    }

    /// Prepares our own pending revision to be deployed again from its stored manifest.
    pub(crate) async fn resume(&self, pending: Arc<Revision>) -> Result<Planned, ActionError> {
        Ok(Planned {
            objects: self.objects_in(&pending.manifest).await?,
            revision: Arc::unwrap_or_clone(pending),
            taken: Vec::new(),
        })
    }

    /// Rolls out a pending revision. It ends as deployed or failed, unless `ActionError::Deferred` leaves it pending.
    pub(crate) async fn deploy(
        &mut self,
        planned: Planned,
        inputs: &Inputs,
    ) -> Result<(), ActionError> {
        let Planned { mut revision, objects, .. } = planned;
        if let Some(limit) = self.release.spec.history_limit() {
            self.history.trim(limit, revision.journal.rolled_back_to).await?;
        }
        let attempt = revision.journal.attempt.clone().unwrap_or_default();
        let (options, mut changes) =
            (Options::of(&self.release.spec, attempt.action), Changes::default());
        let first = objects.first().map(|object| object.id.clone());
        let result = match revision.journal.cleaning_up_after.clone() {
            Some(cause) => Err(ActionError::Failed(cause)),
            None => {
                self.roll_out(&mut revision, &attempt, objects, (&options, inputs), &mut changes)
                    .await
            }
        };
        let result = match result {
            Err(ActionError::Failed(cause)) if options.cleans_up => {
                let cause =
                    truncate(&inputs.redactor.redact(&cause), LONGEST_DESCRIPTION).to_owned();
                Err(self.clean_up(&mut revision, changes.created, cause).await)
            }
            result => result,
        };
        if let Err(ActionError::Deferred(error)) = result {
            return Err(ActionError::Deferred(error));
        }
        let applied = changes.applied || self.has_applied(first, &revision).await?;
        self.close(revision, result, applied, inputs).await
    }

    /// Runs `cleanupOnFail`. The failure is stored first, so that a restarted controller does not apply the deleted
    /// objects again.
    async fn clean_up(
        &mut self,
        revision: &mut Revision,
        created: Vec<ObjectId>,
        cause: String,
    ) -> ActionError {
        let journal = &mut revision.journal;
        let missing: Vec<_> = created
            .into_iter()
            .filter(|id| journal.added.iter().all(|it| it.identity() != id.identity()))
            .collect();
        journal.added.extend(missing);
        journal.cleaning_up_after = Some(cause.clone());
        if let Err(error) = self.history.save(revision).await {
            return error.into();
        }
        revision.journal.cleaning_up_after = None;
        let clean = async {
            let (added, undone) = (revision.journal.added.clone(), self.undone(revision).await?);
            let wanted = without(self.tracked_objects().await?, &added);
            let request = Request {
                wanted: &wanted,
                undone: undone.as_ref(),
                ..Request::new(Cause::Consequence)
            };
            self.delete_objects(added, request).await
        };
        match clean.await {
            Ok(outcome) => {
                revision.journal.held.extend(outcome.retained);
                ActionError::Failed(cause)
            }
            Err(ActionError::Failed(also)) => ActionError::Failed(format!("{cause}; then {also}")),
            Err(other) => other,
        }
    }

    /// Closes our pending revision, whose inputs are out of date.
    pub(crate) async fn abandon(
        &mut self,
        pending: Arc<Revision>,
        inputs: &Inputs,
    ) -> Result<(), ActionError> {
        let Planned { revision, objects, .. } = self.resume(pending).await?;
        let applied =
            self.has_applied(objects.into_iter().next().map(|first| first.id), &revision).await?;
        self.close(revision, Err(ActionError::Superseded), applied, inputs).await
    }

    async fn close(
        &mut self,
        mut revision: Revision,
        result: Result<(), ActionError>,
        applied: bool,
        inputs: &Inputs,
    ) -> Result<(), ActionError> {
        let (name, action) =
            (&revision.name, revision.journal.attempt.as_ref().map(|attempt| attempt.action));
        let (status, description) = match (&result, action.unwrap_or_default()) {
            (Ok(()), Action::Install) => (Status::Deployed, "Install complete".to_owned()),
            (Ok(()), Action::Upgrade) => (Status::Deployed, "Upgrade complete".to_owned()),
            (Ok(()), Action::Rollback) => (Status::Deployed, revision.info.description.clone()),
            (Err(ActionError::Failed(cause)), Action::Install) => {
                (Status::Failed, format!("Release {name:?} failed: {cause}"))
            }
            (Err(ActionError::Failed(cause)), action) => {
                (Status::Failed, format!("{action:?} {name:?} failed: {cause}"))
            }
            (Err(_), _) => (Status::Failed, "Abandoned, since the HelmRelease changed".to_owned()),
        };
        revision.set_status(
            status,
            truncate(&inputs.redactor.redact(&description), LONGEST_DESCRIPTION),
        );
        if let Some(attempt) = &mut revision.journal.attempt {
            attempt.end = Some(End {
                at: Timestamp::now(),
                abandoned: matches!(result, Err(ActionError::Superseded)),
                applied,
            });
        }
        if result.is_ok() {
            self.history.supersede(revision.version).await?;
        }
        Ok(self.history.save(&revision).await?)
    }

    /// Whether an earlier process applied anything of this revision, judged by the manifest's first object.
    async fn has_applied(
        &self,
        first: Option<ObjectId>,
        revision: &Revision,
    ) -> Result<bool, ActionError> {
        let was_there = |id: &ObjectId| {
            revision.journal.preexisting.iter().any(|other| other.identity() == id.identity())
        };
        let Some(first) = first.filter(|first| !was_there(first)) else { return Ok(false) };
        match self.cluster.find(&first).await {
            Err(error) if error.is_outage() => Err(error.into()),
            live => Ok(live
                .ok()
                .flatten()
                .is_some_and(|live| marks::is_of_release(&live, self.target()))),
        }
    }

    async fn roll_out(
        &mut self,
        revision: &mut Revision,
        attempt: &Attempt,
        objects: Vec<Object>,
        (options, inputs): (&Options, &Inputs),
        changes: &mut Changes,
    ) -> Result<(), ActionError> {
        let (before, after) = attempt.action.hook_events();
        let runs_on =
            |hook: &Hook, event| !options.skip.disable_hooks && hook.events.contains(&event);
        if revision.journal.hooks.contains_key(&after.to_string()) {
            changes.applied = !objects.is_empty();
        } else {
            self.check_not_overtaken()?;
            self.run_hooks(revision, before, |hook| runs_on(hook, before), options.timeout).await?;
            self.check_not_overtaken()?;
            let journal = &mut revision.journal;
            let live = self.apply_all(objects, (options, inputs), journal, changes).await?;
            let request = Request {
                wanted: &live.iter().map(|(id, _)| id.clone()).collect::<Vec<_>>(),
                preexisting: &journal.preexisting,
                undone: journal.undoes.as_ref(),
                ..Request::new(Cause::Consequence)
            };
            journal.held = self.delete_objects(journal.stale.clone(), request).await?.retained;
            journal.stale.clear();
            if !options.skip.disable_wait {
                self.await_health(live, revision.version, options, inputs).await?;
            }
        }
        let is_owed = |hook: &Hook| {
            let is_done =
                attempt.done_install_hooks.as_ref().is_none_or(|done| done.contains(&hook.id()));
            !is_done
                && hook.events.contains(&HookEvent::PostInstall)
                && !inputs.release.spec.install.checks.skip.disable_hooks
        };
        self.run_hooks(
            revision,
            after,
            |hook| runs_on(hook, after) || is_owed(hook),
            options.timeout,
        )
        .await
    }

    /// Applies in the manifest's order, and stops at the first refusal: later objects may rely on that one.
    async fn apply_all(
        &mut self,
        mut objects: Vec<Object>,
        (options, inputs): (&Options, &Inputs),
        journal: &Journal,
        changes: &mut Changes,
    ) -> Result<Vec<(ObjectId, Value)>, ActionError> {
        objects.iter_mut().for_each(|object| marks::mark_for_release(object, self.target()));
        let has_parent = self.owner().parent().is_some();
        let mut all_live = Vec::with_capacity(objects.len());
        for object in &objects {
            let apply_options = ApplyOptions { dry_run: false, lenient: options.lenient };
            // The API server takes up a CRD's new schema a moment after it has accepted it.
            let is_early = |error: &pawl_cluster::Error| {
                error.is_invalid_object() && objects.iter().any(|other| other.defines(&object.id))
            };
            // The parent Kustomization may be about to prune the object that uses the same port or host.
            let may_pass =
                |error: &pawl_cluster::Error| is_early(error) || (has_parent && is_conflict(error));
            let entry = inventory::entry_id(&object.id);
            let recreation = match self.predecessors.iter().any(|it| it.lists(&entry)) {
                true => Some(Recreation::Afresh),
                false => inputs.policy.recreates.then_some(Recreation::InPlace),
            };
            let result = match retry::briefly(may_pass, || {
                self.cluster.apply(object, apply_options)
            })
            .await
            {
                Ok(applied) => Ok(applied),
                Err(error)
                    if let Some(old) = self.predecessors.first()
                        && is_conflict(&error) =>
                {
                    let message = format!("waiting for {old} to be uninstalled: {}", error.brief());
                    return Err(ActionError::Deferred(ReconcileError::waiting(message)));
                }
                Err(error)
                    if let Some(how) = recreation
                        && can_recreate(&object.id, &error) =>
                {
                    Box::pin(self.make_way_for(object, how, options.timeout)).await?;
                    let applied = self.cluster.apply(object, apply_options).await;
                    applied.map(|new| Applied { created: false, ..new }).map_err(WaitError::from)
                }
                Err(error) => {
                    let replacement = Replacement {
                        object,
                        options: apply_options,
                        stale: &journal.stale,
                        preexisting: &journal.preexisting,
                        request: journal.attempt.as_ref().and_then(|it| it.request.as_deref()),
                    };
                    let replaced =
                        Box::pin(self.sweep().replace(&replacement, error, self.slot)).await;
                    replaced.map(|(applied, _)| applied)
                }
            };
            let Applied { live, created } = match result {
                Ok(applied) => applied,
                Err(WaitError::Cluster(error)) if !error.is_outage() => {
                    return Err(ActionError::Failed(self.describe_refusal(object, &error).await));
                }
                Err(error) => return Err(error.into()),
            };
            changes.applied = true;
            changes.created.extend(created.then(|| object.id.clone()));
            if object.id.is_crd() && objects.iter().any(|other| object.defines(&other.id)) {
                self.await_crds(vec![(object.id.clone(), live.clone())]).await?;
            }
            all_live.push((object.id.clone(), live));
        }
        Ok(all_live)
    }

    async fn make_way_for(
        &mut self,
        object: &Object,
        how: Recreation,
        timeout: pawl_api::Duration,
    ) -> Result<(), ActionError> {
        let (id, mut sweep) = (&object.id, self.sweep());
        let refused = |error| ActionError::at(format!("cannot recreate {id}"), error);
        if let Clearance::Held(pending) =
            sweep.may_recreate(object, how).await.map_err(|it| refused(it.into()))?
        {
            return self.stop_for(pending);
        }
        sweep.delete_for_recreation(object, how, timeout, self.slot).await.map_err(refused)?;
        self.warn(
            "Recreated",
            format!("{id} was deleted and is created again, since an immutable field changed"),
        );
        Ok(())
    }

    async fn await_health(
        &mut self,
        live: Vec<(ObjectId, Value)>,
        version: u32,
        options: &Options,
        inputs: &Inputs,
    ) -> Result<(), ActionError> {
        let helm3 = self.controller.options.feature_gates.use_helm3_defaults;
        let method = inputs.release.spec.wait_strategy.as_ref().map(|strategy| strategy.name);
        let rules = HealthRules {
            skip_jobs: options.skip.disable_wait_for_jobs,
            custom: inputs.health_checks.clone(),
            built_in_only: method.map_or(helm3, |method| method == WaitMethod::Legacy),
        };
        let follows_failure = self.history.status_of(version - 1) == Some(Status::Failed);
        let ids = live.iter().map(|(id, _)| id).filter(|id| follows_failure && is_stateful_set(id));
        let sets: Vec<_> = ids.map(ObjectId::key).collect();
        let last_good = match self.history.last_good(|_| !sets.is_empty()) {
            Some(version) => {
                let revision = self.history.load(version).await?;
                self.objects_in(&revision.manifest).await?
            }
            None => Vec::new(),
        };
        let mut unblocker = Unblocker::new(&self.cluster, sets, &last_good);
        let unblock = async {
            loop {
                let event = Event::new(Severity::Warning, "PodReplaced", unblocker.next().await);
                self.controller.store.announce(&self.release, event).await;
            }
        };
        let wait = async {
            tokio::select! {
                result = self.cluster.wait_for(Goal::Healthy(&rules), live, options.timeout, &self.progress) => result,
                never = Box::pin(unblock) => never,
            }
        };
        Ok(self
            .slot
            .idle(self.superseded.run_until_cancelled(wait))
            .await
            .ok_or(ActionError::Superseded)??)
    }
}
