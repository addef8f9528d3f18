//! Runs hooks one at a time, and notes each result in the revision so that none runs twice.

use pawl_api::Duration;
use pawl_chart::HookDeletePolicy::{BeforeHookCreation, HookFailed, HookSucceeded};
use pawl_chart::HookEvent;
use pawl_cluster::{ApplyOptions, Health, Object, ObjectId};

use super::{ActionContext, ActionError};
use crate::storage::{GoTime, Hook, HookPhase, HookRun, Revision};

impl ActionContext<'_> {
    /// Runs the chosen hooks by weight, then name. The first failure stops the rest; a running hook is never cut short.
    pub(super) async fn run_hooks(
        &mut self,
        revision: &mut Revision,
        event: HookEvent,
        is_chosen: impl Fn(&Hook) -> bool,
        timeout: Duration,
    ) -> Result<(), ActionError> {
        let mut chosen: Vec<usize> =
            (0..revision.hooks.len()).filter(|index| is_chosen(&revision.hooks[*index])).collect();
        chosen.sort_by_key(|index| (revision.hooks[*index].weight, &revision.hooks[*index].name));
        if chosen.is_empty() {
            return Ok(());
        }
        let (mut result, mut spent) = (Ok(()), Vec::new());
        for index in chosen {
            result = self.run_hook(revision, index, event, timeout).await;
            let hook = &revision.hooks[index];
            match &result {
                Ok(()) if hook.is_deleted(HookSucceeded) => spent.push(hook.clone()),
                Ok(()) => {}
                Err(ActionError::Deferred(_)) => return result,
                Err(ActionError::Failed(_)) if hook.is_deleted(HookFailed) => {
                    spent.push(hook.clone())
                }
                Err(_) => {}
            }
            if result.is_err() {
                break;
            }
        }

        let progress = revision.journal.hooks.entry(event.to_string()).or_default();
        progress.running = None;
        if result.is_err() {
            // A retry needs the ServiceAccounts and scripts that are deleted below, so they no longer count as done.
            spent
                .iter()
                .filter(|hook| !hook.runs())
                .for_each(|hook| _ = progress.succeeded.remove(&hook.id()));
        }
        self.history.save(revision).await?;
        for hook in spent.iter().rev() {
            for Object { id, .. } in self.objects_in(&hook.manifest).await? {
                match Box::pin(self.sweep().delete_hook(&id)).await {
                    Err(error) if error.is_outage() => return Err(error.into()),
                    Err(error) => {
                        self.warn("HookNotDeleted", format!("cannot delete the hook {id}: {error}"))
                    }
                    Ok(_) => {}
                }
            }
        }
        result
    }

    async fn run_hook(
        &mut self,
        revision: &mut Revision,
        index: usize,
        event: HookEvent,
        timeout: Duration,
    ) -> Result<(), ActionError> {
        let (key, id) = (event.to_string(), revision.hooks[index].id());
        let progress = revision.journal.hooks.get(&key).cloned().unwrap_or_default();
        if progress.succeeded.contains(&id) {
            return Ok(());
        }
        let result = self
            .start_and_await(
                revision,
                index,
                event,
                progress.running.as_ref() == Some(&id),
                timeout,
            )
            .await;
        let hook = &mut revision.hooks[index];
        match result {
            Ok(()) => {
                (hook.last_run.completed_at, hook.last_run.phase) =
                    (GoTime::now(), HookPhase::Succeeded);
                revision.journal.hooks.entry(key).or_default().succeeded.insert(id);
                Ok(())
            }
            Err(ActionError::Failed(cause)) => {
                (hook.last_run.completed_at, hook.last_run.phase) =
                    (GoTime::now(), HookPhase::Failed);
                // A retried install runs its post-install hooks among those of the upgrade.
                let own_event =
                    if hook.events.contains(&event) { event } else { HookEvent::PostInstall };
                Err(ActionError::Failed(format!("the {own_event} hook {id} failed: {cause}")))
            }
            Err(other) => Err(other),
        }
    }

    /// Deletes a hook's object and waits until it is gone, unless the object must be kept.
    async fn remove_hook(&mut self, id: &ObjectId, timeout: Duration) -> Result<(), ActionError> {
        let deleted = Box::pin(self.sweep().delete_hook(id)).await;
        match deleted.map_err(|error| ActionError::at(format!("cannot delete {id}"), error))? {
            Some(live) => self.await_gone(vec![(id.clone(), live)], timeout).await,
            None => Ok(()),
        }
    }

    async fn has_ended(&self, hook: &Object) -> Result<bool, ActionError> {
        let live = self
            .cluster
            .find(&hook.id)
            .await
            .map_err(|error| ActionError::at(format!("cannot read {}", hook.id), error))?;
        Ok(live.is_some_and(|live| !matches!(Health::of_hook(&live), Health::InProgress(_))))
    }

    async fn start_and_await(
        &mut self,
        revision: &mut Revision,
        index: usize,
        event: HookEvent,
        has_begun: bool,
        timeout: Duration,
    ) -> Result<(), ActionError> {
        let objects = self.objects_in(&revision.hooks[index].manifest).await?;
        if !has_begun {
            self.check_not_overtaken()?;
            let hook = &mut revision.hooks[index];
            hook.last_run = HookRun {
                started_at: GoTime::now(),
                phase: HookPhase::Running,
                ..HookRun::default()
            };
            for object in &objects {
                // A finished Job or Pod cannot run again, so it is replaced whatever its delete policy says.
                if hook.is_deleted(BeforeHookCreation)
                    || (hook.runs() && self.has_ended(object).await?)
                {
                    self.remove_hook(&object.id, timeout).await?;
                }
            }
            revision.journal.hooks.entry(event.to_string()).or_default().running = Some(hook.id());
            self.history.save(revision).await?;
        }
        let spec = &self.release.spec;
        let is_install = matches!(event, HookEvent::PreInstall | HookEvent::PostInstall);
        let lenient = if is_install { &spec.install.checks } else { &spec.upgrade.checks }
            .disable_open_api_validation;
        for object in &objects {
            let applied =
                self.cluster.apply(object, ApplyOptions { dry_run: false, lenient }).await;
            let live = applied
                .map_err(|error| {
                    ActionError::at(format!("the API server refuses {}", object.id), error)
                })?
                .live;
            if object.id.is_crd() {
                self.await_crds(vec![(object.id.clone(), live)]).await?;
            } else if revision.hooks[index].runs() {
                self.slot
                    .idle(self.cluster.wait_for_hook(&object.id, live, timeout, &self.progress))
                    .await?;
            }
        }
        Ok(())
    }
}
