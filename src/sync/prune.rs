//! Deletes the objects that a Kustomization no longer has, and all of them when it goes itself.

use std::sync::Arc;

use pawl_api::helm::Propagation;
use pawl_api::kustomize::{DeletionPolicy, Kustomization};
use pawl_api::source::Artifact;
use serde_json::Value;

use super::apply::order;

use super::marks::{self, KEEP};
use super::pass::Pass;
use crate::cluster::{self, Cluster, Goal, ObjectId, Progress, inventory};
use crate::runtime::Key;
use crate::runtime::events::Severity;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::slots::Slot;

const FAILED: &str = "PruneFailed";
const DEFERRED: &str = "PruneDeferred";

impl Pass<'_> {
    /// Returns the objects that must stay in the inventory: those that have not been handed over yet.
    pub(super) async fn prune(
        &mut self,
        cluster: &Cluster,
        stale: Vec<ObjectId>,
        children: Vec<Arc<Kustomization>>,
        artifact: &Artifact,
    ) -> Result<Vec<ObjectId>, Obstacle> {
        let wanted = match self.syncs.wanted_by_siblings(&self.sync, children, artifact).await {
            Ok(wanted) => wanted,
            // Ready is not withheld: those that depend on this one have done nothing wrong.
            Err(broken) => {
                self.report.notify(Severity::Warning, DEFERRED, &deferral(&broken));
                return Ok(stale);
            }
        };
        let (moved, unwanted): (Vec<_>, _) = stale.into_iter().partition(|id| wanted.holds(id));
        self.delete(cluster, unwanted).await?;
        let (own, mut kept) = (Key::of(&*self.sync), Vec::new());
        for id in moved {
            if cluster.find(&id).await?.is_some_and(|live| marks::is_claimed(&live, &own)) {
                kept.push(id);
            }
        }
        Ok(kept)
    }

    /// Returns what it deleted. It spares what asks to be kept, and what now belongs to someone else.
    async fn delete(
        &mut self,
        cluster: &Cluster,
        mut ids: Vec<ObjectId>,
    ) -> Result<Vec<(ObjectId, Value)>, Obstacle> {
        ids.sort_by(|a, b| order(b, a));
        let (own, mut deleted, mut failures) = (Key::of(&*self.sync), Vec::new(), Vec::new());
        for id in ids {
            match delete_if_claimed(cluster, &id, &own).await {
                Ok(live) => deleted.extend(live.map(|live| (id, live))),
                Err(error) => failures.push(format!("cannot delete {id}: {error}")),
            }
        }
        self.report
            .changed(&deleted.iter().map(|(id, _)| format!("{id} deleted")).collect::<Vec<_>>());
        if failures.is_empty() {
            Ok(deleted)
        } else {
            Err(Obstacle::passing(FAILED, failures.join("; ")))
        }
    }

    pub(super) async fn finalize(&mut self, slot: &mut Slot) -> Result<(), Obstacle> {
        let sync = self.sync.clone();
        let (policy, mut ids) = (
            sync.spec.deletion_policy.unwrap_or_default(),
            inventory::objects(self.report.status.inventory.as_ref()),
        );
        let deletes = match policy {
            DeletionPolicy::MirrorPrune => sync.spec.prune,
            DeletionPolicy::Delete | DeletionPolicy::WaitForTermination => true,
            DeletionPolicy::Orphan => false,
        };
        if !deletes || sync.spec.suspend || ids.is_empty() {
            return Ok(());
        }
        let (access, credentials) = (&self.syncs.access, super::credentials(&sync));
        if let Some(lost) = access.lost(&credentials).await? {
            self.report.notify(
                Severity::Warning,
                "PruneSkipped",
                &format!("the objects stay, since {lost} is gone"),
            );
        } else {
            let cluster = access.connect(&credentials).await?;
            if let Ok(artifact) = self.syncs.artifact(&sync, self.interests) {
                let wanted = self.syncs.wanted_by_siblings(&sync, Vec::new(), &artifact).await;
                let wanted =
                    wanted.map_err(|broken| Obstacle::passing(DEFERRED, deferral(&broken)))?;
                ids.retain(|id| !wanted.holds(id));
            }
            let mut deleted = self.delete(&cluster, ids).await?;
            deleted.retain(|(id, _)| {
                policy == DeletionPolicy::WaitForTermination && !self.is_itself(id)
            });
            let progress = Progress::default();
            let wait = cluster.wait_for(Goal::Gone, deleted, sync.spec.wait_timeout(), &progress);
            if let Err(error) = slot.idle(wait).await {
                self.report.notify(Severity::Warning, FAILED, &error.to_string());
            }
        }
        self.publisher.announce(&mut self.report.notices).await;
        Ok(())
    }
}

async fn delete_if_claimed(
    cluster: &Cluster,
    id: &ObjectId,
    owner: &Key,
) -> Result<Option<Value>, cluster::Error> {
    let live = cluster.find(id).await?;
    let live = live.filter(|live| {
        marks::is_claimed(live, owner) && !KEEP.is_on(live) && !marks::is_left_alone(live)
    });
    if let Some(live) = &live {
        cluster.delete(id, live["metadata"]["uid"].as_str(), Propagation::Background).await?;
    }
    Ok(live)
}

fn deferral(broken: &Key) -> String {
    format!(
        "nothing is deleted while Kustomization {broken} cannot be built, since objects may have moved to it; fix or suspend it"
    )
}
