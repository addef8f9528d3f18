//! The request that deletes an object. Releases and Kustomizations reach it only through `prune`.

use http::Method;
use pawl_api::helm::Propagation;
use serde_json::{Value, json};

use super::error::optional;
use super::request::{Call, JSON};
use super::{Cluster, Error, ObjectId};

impl Cluster {
    /// Deletes an object if it exists. With a `uid`, a newer object of the same name is left alone.
    pub async fn delete(
        &self,
        id: &ObjectId,
        uid: Option<&str>,
        propagation: Propagation,
    ) -> Result<(), Error> {
        match self.delete_if(id, json!({ "uid": uid }), propagation).await {
            Err(error) if !error.is_other_object() => Err(error),
            _ => Ok(()),
        }
    }

    /// Deletes an object only if it is still as it was read. Returns false if it has changed.
    pub async fn delete_unchanged(
        &self,
        id: &ObjectId,
        live: &Value,
        propagation: Propagation,
    ) -> Result<bool, Error> {
        let metadata = &live["metadata"];
        let seen =
            json!({ "uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"] });
        match self.delete_if(id, seen, propagation).await {
            Err(error) if error.code() == Some(409) => Ok(false),
            result => result.map(|()| true),
        }
    }

    async fn delete_if(
        &self,
        id: &ObjectId,
        preconditions: Value,
        propagation: Propagation,
    ) -> Result<(), Error> {
        let Some(resource) = self.resource_in_any_version(id).await? else { return Ok(()) };
        let policy = match propagation {
            Propagation::Background => "Background",
            Propagation::Foreground => "Foreground",
            Propagation::Orphan => "Orphan",
        };
        let options = json!({ "propagationPolicy": policy, "preconditions": preconditions });
        let call = Call::object(&resource, &id.key())?.sending(Method::DELETE, JSON, &options);
        optional(self.send(&call).await).map(drop)
    }

    /// Whether this user may change the object.
    pub async fn may_patch(&self, id: &ObjectId) -> Result<bool, Error> {
        let Some(resource) = self.resource_in_any_version(id).await? else { return Ok(false) };
        let call = Call::object(&resource, &id.key())?;
        let call = call.sending(Method::PATCH, "application/merge-patch+json", &json!({}));
        match self.send(&call.query("dryRun", "All")).await {
            Err(error) if error.is_outage() => Err(error),
            result => Ok(result.is_ok()),
        }
    }
}
