//! Moving an object to another API version of its kind.
//!
//! An apply converts the object to the version of each entry in `managedFields`. That fails for ever
//! once the object has a field that an entry's version lacks, or once that version is gone.

use http::Method;
use serde_json::{Value, json};

use crate::json::items;
use crate::request::Call;
use crate::{Cluster, Error, Object};

const MERGE_PATCH: &str = "application/merge-patch+json";

/// Whether the error comes from converting to another API version.
/// An unknown field in the manifest itself is reported with "typed patch object" instead.
pub(crate) fn is_about_another_version(refusal: &str) -> bool {
    (refusal.contains("field not declared in schema") && !refusal.contains("typed patch object"))
        || refusal.contains("convert CR to an invalid group/version")
}

impl Cluster {
    /// Puts all entries of `managedFields` at the object's version. Returns whether any was at another.
    pub(super) async fn migrate_managed_fields(&self, object: &Object) -> Result<bool, Error> {
        let Some(live) = self.find(&object.id).await? else { return Ok(false) };
        let Some(owners) = migrated_owners(&live, object) else { return Ok(false) };
        let version = &live["metadata"]["resourceVersion"];
        let patch = json!({ "metadata": { "resourceVersion": version, "managedFields": owners } });
        let resource = self.resource(&object.id.api_version, &object.id.kind).await?;
        match self.merge(&resource, &object.id.key(), &patch).await {
            // The object changed after it was read. The next attempt reads it again.
            Err(error) if error.code() == Some(409) => Ok(true),
            result => result.map(|()| true),
        }
    }

    /// Approximates an apply after the migration by a dry-run merge patch, which does not remove dropped fields.
    pub(crate) async fn preview_migrated(&self, object: &Object) -> Result<Value, Error> {
        let resource = self.resource(&object.id.api_version, &object.id.kind).await?;
        let call = Call::object(&resource, &object.id.key())?;
        let call = call.sending(Method::PATCH, MERGE_PATCH, object.body());
        self.json(&call.query("fieldManager", self.manager.name()).query("dryRun", "All")).await
    }
}

fn migrated_owners(live: &Value, object: &Object) -> Option<Vec<Value>> {
    let (present, version) = (items(&live["metadata"]["managedFields"]), &object.id.api_version);
    let mut owners = present.to_vec();
    for owner in owners.iter_mut().filter_map(Value::as_object_mut) {
        owner.insert("apiVersion".to_owned(), version.as_str().into());
    }
    (owners != present).then_some(owners)
}
