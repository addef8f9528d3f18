//! Deletes objects of a release.

use pawl_api::Duration;
use pawl_api::helm::Propagation;
use serde_json::Value;

use super::{Halt, Work};
use crate::cluster::{Goal, ObjectId};
use crate::release::manifest;

impl Work<'_> {
    /// Deletes in Helm's order, and returns what it deleted. It spares `spared`, what asks to be kept,
    /// and what now belongs to someone else.
    pub(super) async fn delete_objects(
        &self,
        mut ids: Vec<ObjectId>,
        spared: &[ObjectId],
        propagation: Propagation,
    ) -> Result<Vec<(ObjectId, Value)>, Halt> {
        ids.retain(|id| !spared.iter().any(|other| other.identity() == id.identity()));
        ids.sort_by(|a, b| pawl_chart::uninstall_order(&a.kind, &b.kind));
        let mut deleted = Vec::new();
        for id in ids {
            let refused = |error| Halt::at(format!("cannot delete {id}"), error);
            let live = match self.cluster.find(&id).await {
                // The API server refused to create it under that name, too.
                Err(crate::cluster::Error::BadName(_)) => None,
                live => live.map_err(refused)?,
            };
            if let Some(live) = live
                .filter(|live| manifest::is_owned(live, self.target()) && !manifest::is_kept(live))
            {
                self.cluster
                    .delete(&id, live["metadata"]["uid"].as_str(), propagation)
                    .await
                    .map_err(refused)?;
                deleted.push((id, live));
            }
        }
        Ok(deleted)
    }

    /// Deletes one object, whoever it belongs to, and waits until its name is free.
    pub(super) async fn remove(
        &mut self,
        id: &ObjectId,
        propagation: Propagation,
        timeout: Duration,
    ) -> Result<(), Halt> {
        let refused = |error| Halt::at(format!("cannot delete {id}"), error);
        let Some(live) = self.cluster.find(id).await.map_err(refused)? else { return Ok(()) };
        self.cluster
            .delete(id, live["metadata"]["uid"].as_str(), propagation)
            .await
            .map_err(refused)?;
        self.await_gone(vec![(id.clone(), live)], timeout).await
    }

    pub(super) async fn await_gone(
        &mut self,
        deleted: Vec<(ObjectId, Value)>,
        timeout: Duration,
    ) -> Result<(), Halt> {
        Ok(self
            .slot
            .idle(self.cluster.wait_for(Goal::Gone, deleted, timeout, &self.progress))
            .await?)
    }
}
