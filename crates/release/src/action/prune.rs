//! Deletes objects of a release.

use std::sync::Arc;

use jiff::Timestamp;
use pawl_api::helm::ReleaseAction;
use pawl_api::{Duration, Key};
use pawl_cluster::{Goal, ObjectId, text};
use pawl_prune::hold::Pending;
use pawl_prune::marks::Ownership;
use pawl_prune::{Cause, FailedAttempt, Outcome, Owner, Request, Sweep};
use serde_json::Value;

use super::{ActionContext, ActionError};
use crate::storage::Revision;

impl<'a> ActionContext<'a> {
    pub(crate) fn owner(&self) -> Owner {
        Owner::Release(self.release.clone())
    }

    pub(crate) fn ownership(&self) -> Ownership {
        Ownership::Release(self.target().clone(), Key::of(&*self.release))
    }

    pub(crate) fn sweep(&self) -> Sweep<'a> {
        let controller = self.controller;
        let shared = (&*controller.owners, &controller.access, controller.repositories.as_deref());
        Sweep::new(shared, self.owner(), self.ownership(), &self.cluster)
    }

    /// Deletes the objects in Helm's uninstall order, except those that are held or must be kept.
    pub(crate) async fn delete_objects(
        &mut self,
        mut ids: Vec<ObjectId>,
        request: Request<'_>,
    ) -> Result<Outcome, ActionError> {
        ids.sort_by(|a, b| pawl_chart::uninstall_order(&a.kind, &b.kind));
        let outcome = Box::pin(self.sweep().run(ids, &request)).await?;
        for why in &outcome.left {
            self.warn("PruneSkipped", format!("Not deleted: {why}"));
        }
        match outcome.failures.is_empty() {
            true => Ok(outcome),
            false => Err(ActionError::Failed(outcome.failures.join("; "))),
        }
    }

    /// Retries the newest revision's held deletions. Returns the objects that are no longer held, and the outcome.
    pub(crate) async fn delete_held(
        &mut self,
        newest: Arc<Revision>,
    ) -> Result<(Vec<ObjectId>, Outcome), ActionError> {
        let held = newest.journal.held.clone();
        let objects = self.objects_in(&newest.manifest).await?;
        let wanted = without(objects.into_iter().map(|object| object.id).collect(), &held);
        let request = Request { wanted: &wanted, ..Request::new(Cause::Consequence) };
        let outcome = self.delete_objects(held.clone(), request).await?;
        let settled = without(held, &outcome.retained);
        if !settled.is_empty() {
            let mut revision = Arc::unwrap_or_clone(newest);
            revision.journal.held.clone_from(&outcome.retained);
            revision.journal.stale = without(revision.journal.stale, &settled);
            self.history.save(&revision).await?;
        }
        Ok((settled, outcome))
    }

    /// When the failed revision began and what it added: what a rollback or uninstall of it undoes.
    pub(super) async fn undone(
        &self,
        failed: &Revision,
    ) -> Result<Option<FailedAttempt>, ActionError> {
        if failed.journal.rolled_back_to.is_some() {
            return Ok(failed.journal.undoes.clone());
        }
        let Some(attempt) = &failed.journal.attempt else { return Ok(None) };
        let secret = ObjectId::new("v1", "Secret", self.history.secret(failed.version));
        let secret = self.cluster.find(&secret).await?.unwrap_or_default();
        let since = text(&secret["metadata"]["creationTimestamp"]).parse::<Timestamp>().ok();
        let added =
            (attempt.phase() == ReleaseAction::Upgrade).then(|| failed.journal.added.clone());
        Ok(since.map(|since| FailedAttempt { since, added }))
    }

    /// Defers the action if any deletion in `pending` is still held.
    pub(super) fn stop_for(&mut self, pending: Pending) -> Result<(), ActionError> {
        let Some(error) = pending.to_error(&self.owner()) else { return Ok(()) };
        self.pending = Some(pending);
        Err(ActionError::Deferred(error))
    }

    pub(super) async fn await_gone(
        &mut self,
        deleted: Vec<(ObjectId, Value)>,
        timeout: Duration,
    ) -> Result<(), ActionError> {
        Ok(self
            .slot
            .idle(self.cluster.wait_for(Goal::Gone, deleted, timeout, &self.progress))
            .await?)
    }
}

pub(crate) fn without(mut ids: Vec<ObjectId>, others: &[ObjectId]) -> Vec<ObjectId> {
    let others: std::collections::HashSet<_> = others.iter().map(ObjectId::identity).collect();
    ids.retain(|id| !others.contains(&id.identity()));
    ids
}
