//! Takes over the fields that Helm's CLI, or Flux under client-side apply, has written.
//!
//! Server-side apply removes a field only when its last owner drops it. Without this, a field that the
//! old manager set would outlive its removal from the chart.

use http::Method;
use serde_json::{Value, json};

use super::apply::FIELD_MANAGER;
use super::request::Call;
use super::{Cluster, Error, ObjectId};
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

    async fn fold_owners(&self, id: &ObjectId, live: &Value) -> Result<(), Error> {
        let metadata = &live["metadata"];
        let Some(owners) = metadata["managedFields"].as_array().and_then(|owners| folded(owners))
        else {
            return Ok(());
        };
        let Some(resource) = self.resource_in_any_version(id).await? else { return Ok(()) };
        let patch = json!({ "metadata": { "resourceVersion": metadata["resourceVersion"], "managedFields": owners } });
        let call = Call::object(&resource, &id.key())?.sending(
            Method::PATCH,
            "application/merge-patch+json",
            &patch,
        );
        self.send(&call.query("fieldManager", FIELD_MANAGER)).await.map(drop)
    }
}

/// The owners with our predecessors' entries merged into ours, or `None` if there are no such entries.
fn folded(owners: &[Value]) -> Option<Vec<Value>> {
    let is_ours =
        |owner: &Value| owner["manager"] == FIELD_MANAGER && owner["operation"] == "Apply";
    let (mut related, mut others): (Vec<Value>, Vec<Value>) =
        owners.iter().cloned().partition(|owner| {
            owner["subresource"].is_null()
                && (owner["manager"] == "helm" || owner["manager"] == FIELD_MANAGER)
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
    ours["manager"] = FIELD_MANAGER.into();
    ours["operation"] = "Apply".into();
    others.push(ours);
    Some(others)
}
