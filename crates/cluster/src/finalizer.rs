//! pawl's finalizer.

use kube::ResourceExt;
use kube::core::DynamicObject;
use pawl_api::Key;
use pawl_api::meta::FINALIZER;
use pawl_base::retry;
use serde_json::{Value, json};

use super::error::optional;
use super::{Cluster, Error, Resource};

/// Flux gives an ArtifactGenerator a finalizer of another name. pawl takes it as its own.
fn is_ours(name: &str) -> bool {
    name == FINALIZER || name == "source.extensions.fluxcd.io/finalizer"
}

pub fn has_finalizer(object: &impl kube::Resource) -> bool {
    object.finalizers().iter().any(|name| is_ours(name))
}

/// The merge patch that adds the finalizer.
pub fn finalizer_addition(object: &impl kube::Resource) -> Value {
    let names = object.finalizers().iter().map(String::as_str);
    with_finalizers(object, names.chain([FINALIZER]).collect())
}

/// The merge patch that removes the finalizer.
pub fn finalizer_removal(object: &impl kube::Resource) -> Value {
    let names = object.finalizers().iter().map(String::as_str);
    with_finalizers(object, names.filter(|name| !is_ours(name)).collect())
}

/// A merge patch replaces the whole list, so include the resourceVersion to fail if the list has changed.
fn with_finalizers(object: &impl kube::Resource, finalizers: Vec<&str>) -> Value {
    json!({ "metadata": { "resourceVersion": object.resource_version(), "finalizers": finalizers } })
}

impl Cluster {
    /// Removes pawl's finalizer, retrying on conflicts with other writers.
    pub async fn remove_finalizer(&self, resource: &Resource, key: &Key) -> Result<(), Error> {
        let attempt = async || match self.get::<DynamicObject>(resource, key).await? {
            Some(object) if has_finalizer(&object) => {
                optional(self.merge(resource, key, &finalizer_removal(&object)).await).map(drop)
            }
            _ => Ok(()),
        };
        retry::briefly(|error: &Error| error.code() == Some(409), attempt).await
    }
}
