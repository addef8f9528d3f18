//! Deletes the objects that a Kustomization no longer has, and all of them when it goes itself.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use pawl_api::Key;
use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::{DeletionPolicy, Kustomization};
use pawl_api::meta::ConditionStatus::False;
use pawl_api::meta::generation;
use pawl_base::ReconcileError;
use pawl_cluster::{Cluster, Credentials, Goal, ObjectId, Progress, inventory};
use pawl_controller::{
    Cleanup, ConditionType, Report, Requeue, Severity, Slot, Subscriptions, blocking_hold,
};
use pawl_prune::hold::Pending;
use pawl_prune::marks::Ownership;
use pawl_prune::{Cause, DeletionOrder, Outcome, Owner, Request, Sweep};
use serde_json::Value;

use super::KustomizationController;
use super::apply::order;
use super::decide::{Disposition, Lifecycle, disposition};
use super::pass::Pass;

const FAILED: &str = "PruneFailed";
const SKIPPED: &str = "PruneSkipped";
/// How long pruning waits for HelmReleases to render. Going ahead after that still holds any stored data.
const TIME_TO_RENDER: Duration = Duration::from_secs(30);

impl KustomizationController {
    pub(crate) fn sweep(&self, ks: &Arc<Kustomization>, cluster: &Cluster) -> Sweep<'_> {
        let (owner, marks) =
            (Owner::Kustomization(ks.clone()), Ownership::Kustomization(Key::of(&**ks)));
        Sweep::new((&self.owners, &self.access, Some(self)), owner, marks, cluster)
    }

    /// Adds to the inventory the objects that terminating owners have offered to this Kustomization.
    /// Returns whether there were any.
    pub(crate) fn accept_offers(&self, report: &mut Report<Kustomization>) -> bool {
        let offered = self.owners.take_offers(&Key::of(report.object()));
        if !offered.is_empty() {
            let listed = inventory::objects(report.status.inventory.as_ref());
            report.status.inventory = Some(inventory::of(listed.iter().chain(&offered)));
        }
        !offered.is_empty()
    }

    /// Waits for the applied HelmReleases to render.
    /// A commit can move an object into a chart, and the release's inventory shows that only after rendering.
    pub(crate) async fn await_rendering(&self, applied: &[(ObjectId, Value)]) {
        let (releases, (mut subscriptions, mut changes)) =
            (&self.owners.releases, Subscriptions::detached());
        let wait = async {
            for (id, live) in applied.iter().filter(|(id, _)| id.kind == "HelmRelease") {
                let applied = live["metadata"]["generation"].as_i64().unwrap_or_default();
                let is_pending = |it: Arc<HelmRelease>| !has_rendered(&it, applied);
                subscriptions.track(releases, &id.key());
                // The store may not have seen a new release yet. If it never does, the timeout ends the wait.
                let is_new = live["status"]["conditions"].is_null();
                while releases.get(&id.key()).map_or(is_new, is_pending) {
                    changes.next().await;
                }
            }
        };
        _ = tokio::time::timeout(TIME_TO_RENDER, wait).await;
    }
}

/// Whether the release has attempted generation `applied`, or cannot: it has failed, or is held, suspended or being deleted.
fn has_rendered(release: &HelmRelease, applied: i64) -> bool {
    let Some(status) = &release.status else { return release.spec.suspend };
    let has_failed = ConditionType::Ready.find_if(False, &status.conditions).is_some_and(|it| {
        it.observed_generation >= applied && it.reason != pawl_controller::DEPENDENCY_NOT_READY
    });
    let is_held =
        blocking_hold(&status.conditions).is_some_and(|it| it.observed_generation >= applied);
    let is_idle = release.spec.suspend || release.metadata.deletion_timestamp.is_some() || is_held;
    generation(release) >= applied
        && (is_idle || has_failed || status.last_attempted_generation >= applied)
}

/// What is `listed` in the inventory and due to be pruned, in the order of deleting.
pub(crate) async fn stale(
    ks: &Arc<Kustomization>,
    cluster: &Cluster,
    mut listed: Vec<ObjectId>,
    built: &[ObjectId],
) -> Result<Vec<ObjectId>, ReconcileError> {
    let built: HashSet<_> = built.iter().map(ObjectId::identity).collect();
    // Correct the scope, since a kind was recorded as namespaced if its CRD did not exist yet.
    for id in &mut listed {
        cluster.fit_scope(id).await?;
    }
    let lifecycle = lifecycle(ks);
    listed.retain(|id| {
        matches!(disposition(lifecycle, built.contains(&id.identity())), Disposition::Prune(_))
    });
    listed.sort_by(|a, b| order(b, a));
    Ok(listed)
}

fn lifecycle(ks: &Arc<Kustomization>) -> Lifecycle {
    let owner = Owner::Kustomization(ks.clone());
    match owner.is_leaving() {
        true => Lifecycle::Deleted {
            deletes_its_objects: owner.deletes_its_objects(),
            cause: owner.cause_of_deletion(),
        },
        false => Lifecycle::Running { prunes: ks.spec.prune },
    }
}

impl Pass<'_> {
    fn owner(&self) -> Owner {
        Owner::Kustomization(self.ks.clone())
    }

    pub(crate) async fn stale(
        &self,
        cluster: &Cluster,
        built: &[ObjectId],
    ) -> Result<Vec<ObjectId>, ReconcileError> {
        stale(&self.ks, cluster, inventory::objects(self.report.status.inventory.as_ref()), built)
            .await
    }

    fn lifecycle(&self) -> Lifecycle {
        lifecycle(&self.ks)
    }

    /// Prunes `stale`. What cannot be deleted yet stays in the inventory. `held` has the recreations held during apply.
    pub(crate) async fn prune(
        &mut self,
        sweep: &mut Sweep<'_>,
        (wanted, stale): (&[ObjectId], Vec<ObjectId>),
        held: Pending,
    ) -> Result<Outcome, ReconcileError> {
        let cause = match disposition(self.lifecycle(), false) {
            Disposition::Prune(cause) => cause,
            Disposition::Apply | Disposition::Orphan => Cause::Consequence,
        };
        let outcome = sweep.run(stale, &Request { wanted, ..Request::new(cause) }).await;
        let mut outcome =
            outcome.map_err(|error| ReconcileError::transient(FAILED, error.to_string()))?;
        outcome.pending.add(held);
        self.report.changed(&outcome.changes());
        for why in &outcome.left {
            self.report.notify(Severity::Warning, SKIPPED, &format!("Not deleted: {why}"));
        }
        // A terminating Kustomization keeps its whole inventory, so that other owners still find
        // its terminating objects.
        if !self.owner().is_leaving() {
            self.report.status.inventory =
                Some(inventory::of(wanted.iter().chain(&outcome.retained)));
        }
        outcome.pending.report(&self.owner(), &mut self.report);
        self.follows_others = !outcome.pending.is_empty();
        outcome
            .pending
            .follow(&self.owner(), &self.controller.access.home, self.subscriptions)
            .await?;
        match outcome.failures.is_empty() {
            true => Ok(outcome),
            false => Err(ReconcileError::transient(FAILED, outcome.failures.join("; "))),
        }
    }

    pub(crate) async fn finalize(&mut self, slot: &mut Slot) -> Result<Cleanup, ReconcileError> {
        let (controller, ks) = (self.controller, self.ks.clone());
        let is_empty = self.report.status.inventory.as_ref().is_none_or(|it| it.entries.is_empty());
        if disposition(self.lifecycle(), false) == Disposition::Orphan || is_empty {
            return Ok(Cleanup::Done);
        }
        match DeletionOrder::of(&controller.store, &ks, self.subscriptions) {
            DeletionOrder::After(dependent) => {
                return Err(ReconcileError::waiting(format!(
                    "waiting for Kustomization {dependent}, which depends on this one, to be deleted"
                )));
            }
            DeletionOrder::NotBefore(time) => return Ok(Cleanup::Unfinished(Requeue::At(time))),
            DeletionOrder::Now => {}
        }
        let credentials = Credentials::of(&*ks);
        if let Some(lost) = controller.access.missing_credential(&credentials).await? {
            let message = format!("the objects stay, since {lost} is gone");
            self.report.notify(Severity::Warning, SKIPPED, &message);
        } else {
            let cluster = controller.access.connect(&credentials).await?;
            let (mut sweep, stale) =
                (controller.sweep(&ks, &cluster), self.stale(&cluster, &[]).await?);
            let outcome = self.prune(&mut sweep, (&[], stale), Pending::default()).await?;
            if let Some(error) = outcome.pending.to_error(&self.owner())
                && !sweep.is_wanted_back().await
            {
                self.report.fail(&error);
                return Ok(Cleanup::Unfinished(Requeue::BackoffUpTo(ks.spec.wait_timeout())));
            }
            if ks.spec.deletion_policy == Some(DeletionPolicy::WaitForTermination) {
                self.await_termination(&cluster, outcome.deleted, slot).await;
            }
        }
        Ok(Cleanup::Done)
    }

    async fn await_termination(
        &mut self,
        cluster: &Cluster,
        mut deleted: Vec<(ObjectId, Value)>,
        slot: &mut Slot,
    ) {
        deleted.retain(|(id, _)| !self.is_itself(id));
        let (timeout, progress) = (self.ks.spec.wait_timeout(), Progress::default());
        if let Err(error) =
            slot.idle(cluster.wait_for(Goal::Gone, deleted, timeout, &progress)).await
        {
            self.report.notify(Severity::Warning, FAILED, &error.to_string());
        }
    }
}
