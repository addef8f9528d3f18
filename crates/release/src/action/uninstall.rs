//! Uninstalls a release. Every step can be repeated, so an interrupted uninstall is simply run again.

use pawl_chart::HookEvent;
use pawl_cluster::ObjectId;
use pawl_prune::hold::Pending;
use pawl_prune::{Cause, Request};

use super::{ActionContext, ActionError, without};
use crate::storage::{GoTime, Hook, Removal, Revision, Status};

impl ActionContext<'_> {
    /// Deletes the objects of `revision`, the newest, except those that a successor has `taken`. Returns the objects
    /// that remain and must stay in the inventory. Call [`Self::forget_release`] next.
    ///
    /// As in Helm, objects that linger and a failed post-delete hook do not fail the uninstall, since nothing more
    /// could be done about them. They are reported as warnings.
    pub(crate) async fn uninstall(
        &mut self,
        revision: &mut Revision,
        why: Removal,
        taken: &[ObjectId],
    ) -> Result<Vec<ObjectId>, ActionError> {
        let release = self.release.clone();
        let (options, timeout) =
            (&release.spec.uninstall, release.spec.timeout_or(release.spec.uninstall.timeout));
        let runs_on =
            |event| move |hook: &Hook| !options.disable_hooks && hook.events.contains(&event);
        if revision.info.status == Status::Uninstalled {
            return Ok(self.survivors.clone());
        }
        let objects = self.tracked_objects().await?;
        if revision.info.status != Status::Uninstalling {
            // Pre-delete hooks run before the status changes, so a release whose hook fails can still be upgraded.
            self.run_hooks(revision, HookEvent::PreDelete, runs_on(HookEvent::PreDelete), timeout)
                .await?;
            // Once a release has succeeded, the objects that it adopted are its own and are deleted with it.
            if why == Removal::Unwanted && self.history.has_succeeded() {
                revision.journal.preexisting.clear();
            }
            (revision.journal.removal, revision.info.deleted) = (Some(why), GoTime::now());
            revision.set_status(Status::Uninstalling, "Deletion in progress");
            self.history.save(revision).await?;
        }
        let undone = match why {
            Removal::Remediation => self.undone(revision).await?,
            Removal::Unwanted => None,
        };
        let request = Request {
            propagation: options.deletion_propagation,
            wanted: taken,
            preexisting: &revision.journal.preexisting,
            undone: undone.as_ref(),
            ..Request::new(self.cause_of_uninstall())
        };
        let outcome = self.delete_objects(without(objects, taken), request).await?;
        self.stop_if_leaving(outcome.pending).await?;
        if !options.disable_wait {
            let gone = self.await_gone(outcome.deleted, timeout).await;
            self.carry_on(gone)?;
        }
        let hooks = self
            .run_hooks(revision, HookEvent::PostDelete, runs_on(HookEvent::PostDelete), timeout)
            .await;
        self.carry_on(hooks)?;
        revision.set_status(Status::Uninstalled, "Uninstallation complete");
        Ok([&outcome.retained, taken].concat())
    }

    /// Stores that the release is uninstalled, or deletes its history.
    pub(crate) async fn forget_release(&mut self, revision: &Revision) -> Result<(), ActionError> {
        if !self.release.spec.uninstall.keep_history {
            self.history.purge().await?;
        } else if self.history.installed().is_some() {
            self.history.supersede(revision.version).await?;
            self.history.save(revision).await?;
        }
        Ok(())
    }

    /// Deletes the objects that an earlier uninstall had to leave, now that the HelmRelease is being deleted.
    pub(crate) async fn delete_survivors(&mut self) -> Result<(), ActionError> {
        let request = Request::new(self.cause_of_uninstall());
        let outcome = self.delete_objects(self.survivors.clone(), request).await?;
        self.stop_if_leaving(outcome.pending).await
    }

    fn cause_of_uninstall(&self) -> Cause {
        let owner = self.owner();
        if owner.is_leaving() { owner.cause_of_deletion() } else { Cause::Consequence }
    }

    /// A HelmRelease that is being deleted must wait for held deletions now. Any other can retry them later.
    async fn stop_if_leaving(&mut self, pending: Pending) -> Result<(), ActionError> {
        if !self.owner().is_leaving() || pending.is_empty() || self.sweep().is_wanted_back().await {
            return Ok(());
        }
        self.stop_for(pending)
    }

    fn carry_on(&mut self, result: Result<(), ActionError>) -> Result<(), ActionError> {
        let Err(ActionError::Failed(cause)) = result else { return result };
        self.warn("UninstallIncomplete", format!("the release is uninstalled, but {cause}"));
        Ok(())
    }
}
