//! Before a revision is stored: what it leaves behind, and what it finds already there.

use std::collections::HashSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{Halt, Work};
use crate::cluster::{Object, ObjectId};
use crate::release::manifest;
use crate::release::storage::{Journal, Status};

impl Work<'_> {
    /// Every object that the release may have in the cluster, those of failed revisions included.
    pub(in crate::release) async fn held_objects(&mut self) -> Result<Vec<ObjectId>, Halt> {
        let mut held = Vec::new();
        for (version, status) in self.history.current().collect::<Vec<_>>() {
            let revision = self.history.load(version).await?;
            held.extend(
                self.objects_in(&revision.manifest).await?.into_iter().map(|object| object.id),
            );
            held.extend(revision.journal.stale.iter().cloned());
            // Our own revisions account for all before them.
            if revision.journal.attempt.is_some() || status == Status::Deployed {
                break;
            }
        }
        let mut seen = HashSet::new();
        Ok(held.iter().filter(|id| seen.insert(id.identity())).cloned().collect())
    }

    /// Checks that the release may have `objects`, and takes over the fields of those that exist.
    pub(super) async fn survey(
        &mut self,
        objects: &[Object],
        may_take_over: bool,
        is_undo: bool,
    ) -> Result<Journal, Halt> {
        let held = self.held_objects().await?;
        let previous = self.history.installed();
        let is_foreign =
            previous.as_ref().is_some_and(|previous| previous.journal.attempt.is_none());
        let unsettled = previous
            .as_ref()
            .filter(|previous| is_undo || previous.info.status != Status::Deployed);
        let mut preexisting =
            unsettled.map(|previous| previous.journal.preexisting.clone()).unwrap_or_default();
        // Another tool's failed install does not say what it took over, but the objects' age does.
        let install_began = previous
            .filter(|_| !self.history.has_succeeded())
            .and_then(|it| it.info.first_deployed.get());

        let mut added = Vec::new();
        let held_identities: HashSet<_> = held.iter().map(ObjectId::identity).collect();
        for Object { id, .. } in objects {
            let is_held = held_identities.contains(&id.identity());
            if is_held && !is_foreign {
                continue;
            }
            let live = self
                .cluster
                .find(id)
                .await
                .map_err(|error| Halt::at(format!("cannot read {id}"), error))?;
            let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null())
            else {
                added.extend((!held.is_empty() && !is_held).then(|| id.clone()));
                continue;
            };
            if !is_held && !may_take_over && !manifest::is_owned(&live, self.target()) {
                let whose = manifest::owner(&live)
                    .map_or("no release".to_owned(), |(ns, name)| format!("release {ns}/{name}"));
                return Err(Halt::Failed(format!(
                    "{id} exists and belongs to {whose}, and disableTakeOwnership is set"
                )));
            }
            if !is_held || install_began.is_some_and(|began| is_older(&live, began)) {
                preexisting.push(id.clone());
            }
            let adopted = self.cluster.adopt_fields(id, &live).await;
            adopted
                .map_err(|error| Halt::at(format!("cannot take over the fields of {id}"), error))?;
        }

        let wanted: HashSet<_> = objects.iter().map(|object| object.id.identity()).collect();
        let stale = held.iter().filter(|id| !wanted.contains(&id.identity())).cloned().collect();
        Ok(Journal { stale, preexisting, added, ..Journal::default() })
    }
}

fn is_older(live: &Value, than: Timestamp) -> bool {
    let created = live["metadata"]["creationTimestamp"]
        .as_str()
        .and_then(|time| time.parse::<Timestamp>().ok());
    created.is_some_and(|created| created.as_second() < than.as_second())
}
