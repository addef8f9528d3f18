//! The request that deletes an object.

use http::Method;
use pawl_api::helm::Propagation;
use serde_json::json;

use super::error::optional;
use super::request::{Call, JSON};
use super::{Cluster, Error, ObjectId};

impl Cluster {
    /// Deletes an object, if there is one. With a `uid`, only the one that was looked at.
    pub(crate) async fn delete(
        &self,
        id: &ObjectId,
        uid: Option<&str>,
        propagation: Propagation,
    ) -> Result<(), Error> {
        let Some(resource) = self.resource_in_any_version(id).await? else { return Ok(()) };
        let policy = match propagation {
            Propagation::Background => "Background",
            Propagation::Foreground => "Foreground",
            Propagation::Orphan => "Orphan",
        };
        let options = json!({ "propagationPolicy": policy, "preconditions": { "uid": uid } });
        let call = Call::object(&resource, &id.key())?.sending(Method::DELETE, JSON, &options);
        match optional(self.send(&call).await) {
            Err(error) if !error.is_other_object() => Err(error),
            _ => Ok(()),
        }
    }
}
