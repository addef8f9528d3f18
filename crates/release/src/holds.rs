//! A release's held deletions, which are retried whenever it has no other step to take.

use pawl_base::ReconcileError;
use pawl_cluster::{ObjectId, inventory};
use pawl_prune::hold::Pending;
use pawl_prune::{Cause, Owner, Request};

use super::action::{ActionContext, ActionError, without};
use super::pass::Pass;
use super::storage::Status;

impl Pass<'_> {
    /// Whether the last thing that this HelmRelease did was to uninstall.
    pub(crate) fn has_uninstalled(&self) -> bool {
        let newest = self.report.status.history.first();
        newest.is_some_and(|it| it.status == Status::Uninstalled.to_string())
    }

    /// Objects that an uninstall could not delete. Until the next revision, only the inventory records them.
    pub(crate) fn survivors(&self) -> Vec<ObjectId> {
        let status = &self.report.status;
        let is_between_releases = self.has_uninstalled() || status.history.is_empty();
        inventory::objects(status.inventory.as_ref().filter(|_| is_between_releases))
    }

    pub(crate) async fn retry_held(
        &mut self,
        work: &mut ActionContext<'_>,
    ) -> Result<(), ReconcileError> {
        let swept = match work.history.installed() {
            Some(newest) if !matches!(newest.info.status, Status::Deployed | Status::Failed) => {
                return Ok(());
            }
            Some(newest) if !newest.journal.held.is_empty() => work.delete_held(newest).await,
            None if self.has_uninstalled() => {
                let (survivors, request) = (self.survivors(), Request::new(Cause::Consequence));
                let outcome = work.delete_objects(survivors.clone(), request).await;
                outcome.map(|outcome| (without(survivors, &outcome.retained), outcome))
            }
            _ => return self.show_held(&Pending::default()).await,
        };
        let (settled, outcome) = swept.map_err(|error| error.into_error("PruneFailed"))?;
        self.take_warnings(work);
        if let Some(listed) = self.report.status.inventory.as_mut().filter(|_| !settled.is_empty())
        {
            *listed = inventory::of(&without(inventory::objects(Some(listed)), &settled));
        }
        self.report.pruned(&outcome.changes());
        self.show_held(&outcome.pending).await
    }

    pub(crate) async fn show_held(&mut self, pending: &Pending) -> Result<(), ReconcileError> {
        let owner = Owner::Release(self.release.clone());
        pending.report(&owner, &mut self.report);
        Ok(pending.follow(&owner, self.controller.cluster(), self.subscriptions).await?)
    }
}

impl ActionError {
    /// For work outside an install or upgrade, where a failure is retried and not counted against the release.
    pub(crate) fn into_error(self, reason: &'static str) -> ReconcileError {
        match self {
            Self::Failed(cause) => ReconcileError::transient(reason, cause),
            Self::Superseded => {
                ReconcileError::transient("Progressing", "the HelmRelease changed".to_owned())
            }
            Self::Deferred(error) => error,
        }
    }
}
