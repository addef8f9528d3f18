//! Checks that an object could be made again, before the live one is deleted to change an immutable field.

use kube::core::Status;

use super::{Cluster, Error, Object, ObjectId};

impl Cluster {
    /// Whether the object could take the place of the live one.
    pub async fn check_recreation(&self, object: &Object) -> Result<(), Error> {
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
}

/// Whether recreating the object may fix the error. Never for the kinds whose deletion destroys their data.
///
/// A rule in a CRD may forbid a change in any words. Only [`Cluster::check_recreation`] tells that from a plain mistake.
pub fn can_recreate(id: &ObjectId, error: &Error) -> bool {
    let holds_data = id.is_crd()
        || matches!(
            id.group_kind(),
            ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
        );
    let is_invalid = error.code() == Some(422) && error.is_invalid_object();
    (is_invalid || error.is_immutable_field()) && !holds_data
}
