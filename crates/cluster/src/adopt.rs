//! Takes over fields from earlier field managers:
//! the Helm CLI for a release, kubectl for a Kustomization, and Flux when it used client-side apply.
//!
//! Server-side apply removes a field only when its last owner drops it. Without this, a field that the
//! old manager set would outlive its removal from the manifest.

use http::Method;
use pawl_base::retry;
use serde_json::{Map, Value, json};

use super::apply::foreign::finalizer_field;
use super::request::Call;
use super::{Cluster, Error, FieldManager, ObjectId};

/// What `kubectl rollout restart` sets. Removing it would restart the pods again.
const RESTARTED_AT: &str = "f:kubectl.kubernetes.io/restartedAt";

/// Chooses field managers by name.
type Managers = fn(&str) -> bool;

impl Cluster {
    /// `live` is the object as it was just read.
    pub async fn adopt_fields(&self, id: &ObjectId, live: &Value) -> Result<(), Error> {
        self.adopt(id, live, predecessors(self.manager)).await
    }

    /// Takes over only what this manager has set with a write other than an apply.
    pub(crate) async fn adopt_own_fields(&self, id: &ObjectId, live: &Value) -> Result<(), Error> {
        self.adopt(id, live, |_| false).await
    }

    async fn adopt(&self, id: &ObjectId, live: &Value, came_before: Managers) -> Result<(), Error> {
        match self.fold_owners(id, live, came_before).await {
            Err(error) if error.code() == Some(409) => {
                let again = || async {
                    let Some(live) = self.find(id).await? else { return Ok(()) };
                    self.fold_owners(id, &live, came_before).await
                };
                retry::briefly(|error: &Error| error.code() == Some(409), again).await
            }
            result => result,
        }
    }

    pub fn has_fields_to_adopt(&self, live: &Value) -> bool {
        folded(live, self.manager, predecessors(self.manager)).is_some()
    }

    async fn fold_owners(
        &self,
        id: &ObjectId,
        live: &Value,
        came_before: Managers,
    ) -> Result<(), Error> {
        let metadata = &live["metadata"];
        let Some(owners) = folded(live, self.manager, came_before) else {
            return Ok(());
        };
        let Some(resource) = self.resource_in_any_version(id).await? else { return Ok(()) };
        let patch = json!({ "metadata": { "resourceVersion": metadata["resourceVersion"], "managedFields": owners } });
        let call = Call::object(&resource, &id.key())?.sending(
            Method::PATCH,
            "application/merge-patch+json",
            &patch,
        );
        self.send(&call.query("fieldManager", self.manager.name())).await.map(drop)
    }
}

fn predecessors(manager: FieldManager) -> Managers {
    match manager {
        FieldManager::Helm => |name| name == "helm",
        FieldManager::Kustomize => {
            |name| name.starts_with("kubectl") || name == "before-first-apply"
        }
        FieldManager::Source
        | FieldManager::Generator
        | FieldManager::Notification
        | FieldManager::ImageReflector
        | FieldManager::ImageAutomation
        | FieldManager::Pawl => |_| false,
    }
}

/// `managedFields` with the earlier managers' fields moved into our Apply entry. `None` if there are none to move.
fn folded(live: &Value, manager: FieldManager, came_before: Managers) -> Option<Vec<Value>> {
    let (mut ours, mut taken, mut others) = (None, Vec::new(), Vec::new());
    for mut owner in live["metadata"]["managedFields"].as_array()?.iter().cloned() {
        let is_namesake = owner["manager"] == manager.name();
        let is_related = is_namesake || owner["manager"].as_str().is_some_and(came_before);
        if !is_related || !owner["subresource"].is_null() {
            others.push(owner);
        } else if is_namesake && owner["operation"] == "Apply" {
            ours = Some(owner);
        } else {
            let (adopted, spared) = split(&owner["fieldsV1"]);
            if let Some(fields) = spared {
                owner["fieldsV1"] = fields;
                others.push(owner.clone());
            }
            if let Some(fields) = adopted {
                owner["fieldsV1"] = fields;
                taken.push(owner);
            }
        }
    }
    let last = taken.last()?;
    let mut ours = ours.unwrap_or_else(|| last.clone());
    for predecessor in taken {
        // A field set is a tree of maps, so a merge patch is the union.
        json_patch::merge(&mut ours["fieldsV1"], &predecessor["fieldsV1"]);
    }
    ours["manager"] = manager.name().into();
    ours["operation"] = "Apply".into();
    others.push(ours);
    Some(others)
}

/// Splits a field set into the fields to take over, and those left with their manager so that no apply removes them.
fn split(fields: &Value) -> (Option<Value>, Option<Value>) {
    let (mut adopted, mut spared) = (Map::new(), Map::new());
    for (name, inner) in fields.as_object().into_iter().flatten() {
        let parts = match name == RESTARTED_AT || *name == finalizer_field() {
            true => (None, Some(inner.clone())),
            false => split(inner),
        };
        adopted.extend(parts.0.map(|fields| (name.clone(), fields)));
        spared.extend(parts.1.map(|fields| (name.clone(), fields)));
    }
    if spared.is_empty() {
        return (Some(adopted.into()), None);
    }
    // "." is the map or list itself, which must stay as long as a member does.
    spared.extend(adopted.remove_entry("."));
    ((!adopted.is_empty()).then(|| adopted.into()), Some(spared.into()))
}
