//! A release's objects as Helm stores them, and the marks that make an object a release's own.

use pawl_yaml::{Reader, Scalars, footprint};
use serde_json::Value;

use super::target::Target;
use crate::cluster::Object;
use crate::runtime::memory::Meter;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

pub(super) fn parse(text: &str) -> Result<Vec<Object>, String> {
    parse_within(text, &Meter::unlimited())
}

/// Each document is charged before it is copied: aliases can make it a thousand times its text.
pub(super) fn parse_within(text: &str, meter: &Meter) -> Result<Vec<Object>, String> {
    let parse = || -> Result<_, Box<dyn std::error::Error>> {
        meter.make_room(footprint::of_reading(text.as_bytes()))?;
        let (mut reader, mut objects) = (Reader::new(text.as_bytes())?, Vec::new());
        while let Some(document) = reader.next_document()? {
            meter.charge(footprint::of_node(document))?;
            objects.extend(Object::all_in(document.to_json(Scalars::Typed))?);
        }
        Ok(objects)
    };
    parse().map_err(|error| error.to_string())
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
