//! Deletes the objects that a Kustomization no longer has, and all of them when it goes itself.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::{DeletionPolicy, Kustomization};
use pawl_api::meta::ConditionStatus::False;
use serde_json::Value;

use super::Syncs;
use super::apply::order;
use super::decide::{Fate, Life, fate};
use super::pass::Pass;
use crate::cluster::{self, Cluster, Goal, ObjectId, Progress, inventory};
use crate::prune::hold::Pending;
use crate::prune::marks::Ownership;
use crate::prune::{Cause, DeletionOrder, Outcome, Owner, Request, Sweep};
use crate::runtime::conditions::Kind;
use crate::runtime::events::Severity;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::queue::{Interests, Next};
use crate::runtime::slots::Slot;
use crate::runtime::store::generation;
use crate::runtime::{Key, dependencies};

const FAILED: &str = "PruneFailed";
const SKIPPED: &str = "PruneSkipped";
/// After this, pruning goes ahead without knowing a new release's objects. Stored data is held anyway.
const TIME_TO_RENDER: Duration = Duration::from_secs(30);

impl Syncs {
    pub(super) fn sweep(&self, sync: &Arc<Kustomization>, cluster: &Cluster) -> Sweep<'_> {
        let (owner, marks) =
            (Owner::Kustomization(sync.clone()), Ownership::Kustomization(Key::of(&**sync)));
        Sweep::new((&self.owners, &self.access, Some(self)), owner, marks, cluster)
    }

    /// Lists what owners that are being deleted leave to this one. Even a suspended one does that.
    pub(super) async fn accept_offers(
        &self,
        sync: Arc<Kustomization>,
    ) -> Result<Arc<Kustomization>, cluster::Error> {
        let offered = self.owners.take_offers(&Key::of(&*sync));
        if offered.is_empty() {
            return Ok(sync);
        }
        let mut status = sync.status.clone().unwrap_or_default();
        let listed = inventory::objects(status.inventory.as_ref());
        status.inventory = Some(inventory::of(listed.iter().chain(&offered)));
        self.store.write_status(&sync, &status).await
    }

    /// A commit can move an object into a chart. Only when a release has rendered does its inventory show that.
    pub(super) async fn await_rendering(&self, applied: &[(ObjectId, Value)]) {
        let (releases, (mut interests, mut changes)) =
            (&self.owners.releases, Interests::detached());
        let wait = async {
            for (id, live) in applied.iter().filter(|(id, _)| id.kind == "HelmRelease") {
                let applied = live["metadata"]["generation"].as_i64().unwrap_or_default();
                let is_pending = |it: Arc<HelmRelease>| !has_rendered(&it, applied);
                interests.track(releases, &id.key());
                // The store may not have heard of a new one yet, and never hears of some.
                let is_new = live["status"]["conditions"].is_null();
                while releases.get(&id.key()).map_or(is_new, is_pending) {
                    changes.next().await;
                }
            }
        };
        _ = tokio::time::timeout(TIME_TO_RENDER, wait).await;
    }
}

/// Whether a release has got as far with this generation as it will without help.
fn has_rendered(release: &HelmRelease, applied: i64) -> bool {
    let Some(status) = &release.status else { return release.spec.suspend };
    let has_failed = Kind::Ready.find_if(False, &status.conditions).is_some_and(|it| {
        it.observed_generation >= applied && it.reason != dependencies::NOT_READY
    });
    let is_idle = release.spec.suspend || release.metadata.deletion_timestamp.is_some();
    generation(release) >= applied
        && (is_idle || has_failed || status.last_attempted_generation >= applied)
}

impl Pass<'_> {
    fn owner(&self) -> Owner {
        Owner::Kustomization(self.sync.clone())
    }

    /// What is in the inventory and due to be pruned, in the order of deleting.
    pub(super) async fn stale(
        &self,
        cluster: &Cluster,
        built: &[ObjectId],
    ) -> Result<Vec<ObjectId>, Obstacle> {
        let built: HashSet<_> = built.iter().map(ObjectId::identity).collect();
        let mut listed = inventory::objects(self.report.status.inventory.as_ref());
        // A kind counts as namespaced until its CRD is there.
        for id in &mut listed {
            cluster.fit_scope(id).await?;
        }
        let life = self.life();
        listed.retain(|id| matches!(fate(life, built.contains(&id.identity())), Fate::Prune(_)));
        listed.sort_by(|a, b| order(b, a));
        Ok(listed)
    }

    fn life(&self) -> Life {
        let owner = self.owner();
        match owner.is_leaving() {
            true => Life::Deleted {
                deletes_its_objects: owner.deletes_its_objects(),
                cause: owner.cause_of_deletion(),
            },
            false => Life::Running { prunes: self.sync.spec.prune },
        }
    }

    /// What cannot go yet stays in the inventory. `held` is what applying has held.
    pub(super) async fn prune(
        &mut self,
        sweep: &mut Sweep<'_>,
        (wanted, stale): (&[ObjectId], Vec<ObjectId>),
        held: Pending,
    ) -> Result<Outcome, Obstacle> {
        let cause = match fate(self.life(), false) {
            Fate::Prune(cause) => cause,
            Fate::Apply | Fate::Orphan => Cause::Consequence,
        };
        let outcome = sweep.run(stale, &Request { wanted, ..Request::new(cause) }).await;
        let mut outcome = outcome.map_err(|error| Obstacle::passing(FAILED, error.to_string()))?;
        outcome.pending.add(held);
        self.report.changed(&outcome.changes());
        for why in &outcome.left {
            self.report.notify(Severity::Warning, SKIPPED, &format!("Not deleted: {why}"));
        }
        // Whoever asks what an owner that is going still has must also find what is terminating.
        if !self.owner().is_leaving() {
            self.report.status.inventory =
                Some(inventory::of(wanted.iter().chain(&outcome.retained)));
        }
        self.report.held(&outcome.pending, &self.owner());
        self.follows_others = !outcome.pending.is_empty();
        outcome.pending.follow(&self.owner(), &self.syncs.access.home, self.interests).await?;
        match outcome.failures.is_empty() {
            true => Ok(outcome),
            false => Err(Obstacle::passing(FAILED, outcome.failures.join("; "))),
        }
    }

    /// `None` when the finalizer may go.
    pub(super) async fn finalize(&mut self, slot: &mut Slot) -> Result<Option<Next>, Obstacle> {
        let (syncs, sync) = (self.syncs, self.sync.clone());
        let is_empty = self.report.status.inventory.as_ref().is_none_or(|it| it.entries.is_empty());
        if fate(self.life(), false) == Fate::Orphan || is_empty {
            return Ok(None);
        }
        match DeletionOrder::of(&syncs.store, &sync, self.interests) {
            DeletionOrder::After(dependent) => {
                return Err(Obstacle::expected(format!(
                    "waiting for Kustomization {dependent}, which depends on this one, to be deleted"
                )));
            }
            DeletionOrder::NotBefore(time) => return Ok(Some(Next::At(time))),
            DeletionOrder::Now => {}
        }
        let credentials = super::credentials(&sync);
        if let Some(lost) = syncs.access.lost(&credentials).await? {
            let message = format!("the objects stay, since {lost} is gone");
            self.report.notify(Severity::Warning, SKIPPED, &message);
        } else {
            let cluster = syncs.access.connect(&credentials).await?;
            let (mut sweep, stale) =
                (syncs.sweep(&sync, &cluster), self.stale(&cluster, &[]).await?);
            let outcome = self.prune(&mut sweep, (&[], stale), Pending::default()).await?;
            if let Some(obstacle) = outcome.pending.obstacle(&self.owner())
                && !sweep.is_wanted_back().await
            {
                self.report.obstructed(&obstacle);
                return Ok(Some(Next::BackoffUpTo(sync.spec.wait_timeout())));
            }
            if sync.spec.deletion_policy == Some(DeletionPolicy::WaitForTermination) {
                self.await_termination(&cluster, outcome.deleted, slot).await;
            }
        }
        self.publisher.announce(&mut self.report.notices).await;
        Ok(None)
    }

    async fn await_termination(
        &mut self,
        cluster: &Cluster,
        mut deleted: Vec<(ObjectId, Value)>,
        slot: &mut Slot,
    ) {
        deleted.retain(|(id, _)| !self.is_itself(id));
        let (timeout, progress) = (self.sync.spec.wait_timeout(), Progress::default());
        if let Err(error) =
            slot.idle(cluster.wait_for(Goal::Gone, deleted, timeout, &progress)).await
        {
            self.report.notify(Severity::Warning, FAILED, &error.to_string());
        }
    }
}
