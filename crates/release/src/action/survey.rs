//! Before a revision is stored, finds the objects that it will prune and the existing objects that it takes over.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use pawl_api::Key;
use pawl_cluster::{Object, ObjectId, inventory};
use pawl_controller::{Event, Severity};
use pawl_prune::{Owner, marks};
use serde_json::Value;

use super::{ActionContext, ActionError, without};
use crate::storage::{Journal, Status};

impl ActionContext<'_> {
    /// Every object that the release may have in the cluster, those of failed revisions included.
    pub(crate) async fn tracked_objects(&mut self) -> Result<Vec<ObjectId>, ActionError> {
        let mut held = Vec::new();
        for (version, status) in self.history.current().collect::<Vec<_>>() {
            let revision = self.history.load(version).await?;
            held.extend(
                self.objects_in(&revision.manifest).await?.into_iter().map(|object| object.id),
            );
            held.extend(revision.journal.stale.iter().chain(&revision.journal.held).cloned());
            // A revision made by pawl lists the leftovers of earlier ones, and a deployed revision has pruned them.
            if revision.journal.attempt.is_some() || status == Status::Deployed {
                break;
            }
        }
        let mut seen = HashSet::new();
        Ok(held.iter().filter(|id| seen.insert(id.identity())).cloned().collect())
    }

    /// Checks that the release may own `objects`, and takes over the fields of those that exist. Returns the new
    /// journal, and the objects taken from other releases, each with its release.
    pub(super) async fn survey(
        &mut self,
        objects: &[Object],
        may_take_over: bool,
        is_undo: bool,
    ) -> Result<(Journal, Vec<(ObjectId, Key)>), ActionError> {
        let held = self.tracked_objects().await?;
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
            .as_ref()
            .filter(|_| !self.history.has_succeeded())
            .and_then(|it| it.info.first_deployed.get());

        let (mut added, mut taken) = (Vec::new(), Vec::new());
        let held_identities: HashSet<_> = held.iter().map(ObjectId::identity).collect();
        for Object { id, .. } in objects {
            let is_tracked = held_identities.contains(&id.identity());
            if is_tracked && !is_foreign {
                continue;
            }
            let live = self
                .cluster
                .find(id)
                .await
                .map_err(|error| ActionError::at(format!("cannot read {id}"), error))?;
            let Some(live) = live.filter(|live| live["metadata"]["deletionTimestamp"].is_null())
            else {
                added.extend((!held.is_empty() && !is_tracked).then(|| id.clone()));
                continue;
            };
            let is_ours = marks::is_of_release(&live, self.target());
            let other = marks::release_of(&live).filter(|_| !is_ours);
            if !is_tracked && !may_take_over && !is_ours {
                let whose =
                    other.map_or("no release".to_owned(), |other| format!("release {other}"));
                return Err(ActionError::Failed(format!(
                    "{id} exists and belongs to {whose}, and disableTakeOwnership is set"
                )));
            }
            taken.extend(other.map(|other| (id.clone(), other)));
            if !is_tracked || install_began.is_some_and(|began| is_older(&live, began)) {
                preexisting.push(id.clone());
            }
            let adopted = self.cluster.adopt_fields(id, &live).await;
            adopted.map_err(|error| {
                ActionError::at(format!("cannot take over the fields of {id}"), error)
            })?;
        }

        let wanted: Vec<_> = objects.iter().map(|object| object.id.clone()).collect();
        let (stale, owed) = match previous {
            Some(previous) => (held, previous.journal.held.clone()),
            None => (self.survivors.clone(), self.survivors.clone()),
        };
        let (stale, held) = (without(stale, &wanted), without(owed, &wanted));
        Ok((Journal { stale, held, preexisting, added, ..Journal::default() }, taken))
    }

    /// Warns both HelmReleases of shared objects, since they would otherwise overwrite each other unnoticed.
    pub(super) async fn warn_of_taken(&mut self, taken: &[(ObjectId, Key)]) {
        const REASON: &str = "ObjectShared";
        let mut by_release = BTreeMap::<_, Vec<_>>::new();
        taken.iter().for_each(|(id, other)| by_release.entry(other).or_default().push(id));
        for (other, ids) in by_release {
            let names: Vec<_> = ids.iter().map(ToString::to_string).collect();
            let message = format!(
                "release {} takes over from release {other}: {}. Each is deleted only when no HelmRelease wants it",
                self.target(),
                names.join(", ")
            );
            let listing = self.controller.owners.listing(&inventory::entry_id(ids[0]));
            for owner in listing.into_iter().filter(|it| it.cluster() == self.owner().cluster()) {
                if let Owner::Release(release) = owner
                    && Key::of(&*release) != Key::of(&*self.release)
                {
                    let event = Event::new(Severity::Warning, REASON, &message);
                    self.controller.store.announce(&release, event).await;
                }
            }
            self.warn(REASON, message);
        }
    }
}

fn is_older(live: &Value, than: Timestamp) -> bool {
    let created = live["metadata"]["creationTimestamp"]
        .as_str()
        .and_then(|time| time.parse::<Timestamp>().ok());
    created.is_some_and(|created| created.as_second() < than.as_second())
}
