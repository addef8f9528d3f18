//! Getting a change to an immutable field in, by deleting the object first.

use kube::core::Status;
use pawl_api::helm::Propagation;
use serde_json::Value;

use super::{Cluster, Error, Object, ObjectId};

impl Cluster {
    /// Whether the object could take the place of the live one.
    pub(crate) async fn check_recreation(&self, object: &Object) -> Result<(), Error> {
        self.validate_as_new(object).await?;
        if object.id.group_kind() == ("apps", "StatefulSet")
            && let Some(live) = self.find(&object.id).await?
        {
            let labels = &live["spec"]["template"]["metadata"]["labels"];
            let mut selector =
                object.body()["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
            if selector.any(|(name, value)| labels[name] != *value) {
                let message =
                    "its new spec.selector does not match the pods that it would have to keep";
                return Err(Error::Refused(
                    Status::failure(message, "Invalid").with_code(422).boxed(),
                ));
            }
        }
        Ok(())
    }

    /// Deletes the live object, once it is sure that the new one is valid, and returns what to wait for.
    /// A StatefulSet leaves its pods and claims.
    pub(crate) async fn make_way_for(
        &self,
        object: &Object,
    ) -> Result<Vec<(ObjectId, Value)>, Error> {
        let id = &object.id;
        self.check_recreation(object).await?;
        let Some(live) = self.find(id).await? else { return Ok(Vec::new()) };
        let is_stateful = id.group_kind() == ("apps", "StatefulSet");
        let propagation = if is_stateful { Propagation::Orphan } else { Propagation::Background };
        self.delete(id, live["metadata"]["uid"].as_str(), propagation).await?;
        Ok(vec![(id.clone(), live)])
    }
}

/// Deleting one of the excepted kinds would destroy data.
pub(crate) fn can_recreate(id: &ObjectId, error: &Error) -> bool {
    let holds_data = id.is_crd()
        || matches!(
            id.group_kind(),
            ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
        );
    error.is_immutable_field() && !holds_data
}
