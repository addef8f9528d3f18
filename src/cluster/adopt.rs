//! Takes over the fields that came before: from Helm's CLI for a release, from kubectl for a Kustomization,
//! and from Flux under client-side apply.
//!
//! Server-side apply removes a field only when its last owner drops it. Without this, a field that the
//! old manager set would outlive its removal from the manifest.

use http::Method;
use serde_json::{Value, json};

use super::request::Call;
use super::{Cluster, Error, FieldManager, ObjectId};
use crate::runtime::retry;

impl Cluster {
    /// `live` is the object as it was just read.
    pub(crate) async fn adopt_fields(&self, id: &ObjectId, live: &Value) -> Result<(), Error> {
        match self.fold_owners(id, live).await {
            Err(error) if error.code() == Some(409) => {
                let again = || async {
                    let Some(live) = self.find(id).await? else { return Ok(()) };
                    self.fold_owners(id, &live).await
                };
                retry::briefly(|error: &Error| error.code() == Some(409), again).await
            }
            result => result,
        }
    }

    pub(crate) fn has_fields_to_adopt(&self, live: &Value) -> bool {
        folded(live, self.manager).is_some()
    }

    async fn fold_owners(&self, id: &ObjectId, live: &Value) -> Result<(), Error> {
        let metadata = &live["metadata"];
        let Some(owners) = folded(live, self.manager) else {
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

/// The owners with our predecessors' entries merged into ours, or `None` if there are no such entries.
fn folded(live: &Value, manager: FieldManager) -> Option<Vec<Value>> {
    let owners = live["metadata"]["managedFields"].as_array()?;
    let came_before = |name: &str| match manager {
        FieldManager::Helm => name == "helm",
        FieldManager::Kustomize => name.starts_with("kubectl") || name == "before-first-apply",
        FieldManager::Pawl => false,
    };
    let is_ours =
        |owner: &Value| owner["manager"] == manager.name() && owner["operation"] == "Apply";
    let (mut related, mut others): (Vec<Value>, Vec<Value>) =
        owners.iter().cloned().partition(|owner| {
            owner["subresource"].is_null()
                && (owner["manager"].as_str().is_some_and(came_before)
                    || owner["manager"] == manager.name())
        });
    if related.iter().all(is_ours) {
        return None;
    }
    related.sort_by_key(is_ours);
    let mut ours = related.pop()?;
    for predecessor in related {
        // A field set is a tree of maps, so a merge patch is the union.
        json_patch::merge(&mut ours["fieldsV1"], &predecessor["fieldsV1"]);
    }
    ours["manager"] = manager.name().into();
    ours["operation"] = "Apply".into();
    others.push(ours);
    Some(others)
}
