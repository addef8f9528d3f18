//! A release's objects as Helm stores them, and the marks that make an object a release's own.

use serde_json::Value;

use super::target::Target;
use crate::cluster::Object;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

pub(super) fn parse(text: &str) -> Result<Vec<Object>, String> {
    let mut objects = Vec::new();
    for document in pawl_yaml::documents(text.as_bytes()) {
        objects.extend(
            Object::all_in(document.map_err(|error| error.to_string())?)
                .map_err(|error| error.to_string())?,
        );
    }
    Ok(objects)
}

pub(super) fn yaml(object: &Object) -> String {
    pawl_yaml::to_string_with(object.body(), pawl_yaml::Style::default().fold(false))
}

/// Helm adds these when it applies, and leaves them out of the stored manifest.
pub(super) fn mark_as_owned(object: &mut Object, target: &Target) {
    object.set_label(MANAGED_BY, "Helm");
    object.set_annotation(RELEASE_NAME, &target.name);
    object.set_annotation(RELEASE_NAMESPACE, &target.namespace);
}

/// The namespace and name of the release that a live object says it belongs to.
pub(super) fn owner(live: &Value) -> Option<(&str, &str)> {
    let annotations = &live["metadata"]["annotations"];
    annotations[RELEASE_NAMESPACE].as_str().zip(annotations[RELEASE_NAME].as_str())
}

pub(super) fn is_owned(live: &Value, target: &Target) -> bool {
    owner(live) == Some((&target.namespace, &target.name))
}

pub(super) fn is_kept(live: &Value) -> bool {
    let policy = live["metadata"]["annotations"]["helm.sh/resource-policy"].as_str();
    policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}
