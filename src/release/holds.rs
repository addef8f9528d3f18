//! The deletions that a release still owes: asked about again whenever it comes to rest.

use super::action::{Halt, Work, without};
use super::pass::Pass;
use super::storage::Status;
use crate::cluster::{ObjectId, inventory};
use crate::prune::hold::Pending;
use crate::prune::{Cause, Owner, Request};
use crate::runtime::obstacle::Obstacle;

impl Pass<'_> {
    /// Whether the last thing that this HelmRelease did was to uninstall.
    pub(super) fn has_uninstalled(&self) -> bool {
        let newest = self.report.status.history.first();
        newest.is_some_and(|it| it.status == Status::Uninstalled.to_string())
    }

    /// What an uninstall had to leave. Until a revision takes it up, only the inventory knows of it.
    pub(super) fn survivors(&self) -> Vec<ObjectId> {
        let status = &self.report.status;
        let is_between_releases = self.has_uninstalled() || status.history.is_empty();
        inventory::objects(status.inventory.as_ref().filter(|_| is_between_releases))
    }

    pub(super) async fn retry_held(&mut self, work: &mut Work<'_>) -> Result<(), Obstacle> {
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
        let (settled, outcome) = swept.map_err(|halt| halt.into_obstacle("PruneFailed"))?;
        self.take_warnings(work);
        if let Some(listed) = self.report.status.inventory.as_mut().filter(|_| !settled.is_empty())
        {
            *listed = inventory::of(&without(inventory::objects(Some(listed)), &settled));
        }
        self.report.pruned(&outcome.changes());
        self.show_held(&outcome.pending).await
    }

    pub(super) async fn show_held(&mut self, pending: &Pending) -> Result<(), Obstacle> {
        let owner = Owner::Release(self.release.clone());
        self.report.held(pending, &owner);
        Ok(pending.follow(&owner, self.releases.cluster(), self.interests).await?)
    }
}

impl Halt {
    /// For work outside any attempt, where a refusal is no verdict on the release.
    pub(super) fn into_obstacle(self, reason: &'static str) -> Obstacle {
        match self {
            Self::Failed(cause) => Obstacle::passing(reason, cause),
            Self::Overtaken => {
                Obstacle::passing("Progressing", "the HelmRelease changed".to_owned())
            }
            Self::Obstructed(obstacle) => obstacle,
        }
    }
}
