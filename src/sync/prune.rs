//! Deletes the objects that a Kustomization no longer has, and all of them when it goes itself.

use std::time::Duration;

use pawl_api::helm::Propagation;
use pawl_api::kustomize::DeletionPolicy;
use serde_json::Value;

use super::apply::order;
use super::inputs::source_of;
use super::marks::{self, KEEP};
use super::pass::Pass;
use crate::cluster::{self, Cluster, Goal, ObjectId, Progress, inventory};
use crate::runtime::Key;
use crate::runtime::events::Severity;
use crate::runtime::obstacle::Obstacle;

const FAILED: &str = "PruneFailed";
const TIME_TO_CLAIM: Duration = Duration::from_secs(15);

impl Pass<'_> {
    /// A commit can move an object to another Kustomization, which must get to claim it first.
    pub(super) async fn await_siblings(&mut self) {
        let (own, source) = (Key::of(&*self.sync), source_of(&self.sync));
        let (syncs, standstill) = (self.syncs, self.syncs.standstill());
        let (mut interests, mut wakeups) = crate::runtime::queue::Interests::detached();
        let wait = async {
            loop {
                wakeups.clear();
                interests = interests.fresh();
                let siblings = syncs.store.filter(|other| source_of(other) == source);
                let mut keys =
                    siblings.iter().map(|other| Key::of(&**other)).filter(|key| *key != own);
                if !keys.any(|key| standstill.is_changing(&key, &mut interests)) {
                    return;
                }
                wakeups.next().await;
            }
        };
        _ = self.turn.slot.idle(tokio::time::timeout(TIME_TO_CLAIM, wait)).await;
    }

    /// Returns what it deleted. It spares what asks to be kept, and what now belongs to someone else.
    pub(super) async fn delete(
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

    pub(super) async fn finalize(&mut self) -> Result<(), Obstacle> {
        let sync = self.sync.clone();
        let (policy, ids) = (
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
            self.await_siblings().await;
            let mut deleted = self.delete(&cluster, ids).await?;
            deleted.retain(|(id, _)| {
                policy == DeletionPolicy::WaitForTermination && !self.is_itself(id)
            });
            let progress = Progress::default();
            let wait = cluster.wait_for(Goal::Gone, deleted, sync.spec.wait_timeout(), &progress);
            if let Err(error) = self.turn.slot.idle(wait).await {
                self.report.notify(Severity::Warning, FAILED, &error.to_string());
            }
        }
        self.announce().await;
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
