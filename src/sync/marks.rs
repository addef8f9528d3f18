//! The labels and annotations by which an object belongs to a Kustomization, or asks for special treatment.

use pawl_api::kustomize::{NAME_LABEL, NAMESPACE_LABEL};
use serde_json::Value;

use crate::cluster::Object;
use crate::runtime::Key;

/// A label or an annotation under `kustomize.toolkit.fluxcd.io/`, with its value.
#[derive(Clone, Copy)]
pub(super) struct Mark(&'static str, &'static str);

pub(super) const CREATE_ONLY: Mark = Mark("ssa", "IfNotPresent");
pub(super) const FORCE: Mark = Mark("force", "enabled");
pub(super) const KEEP: Mark = Mark("prune", "disabled");
/// Fields that someone added with kubectl stay.
pub(super) const MERGE: Mark = Mark("ssa", "Merge");

impl Mark {
    pub(super) fn is_on(self, object: &Value) -> bool {
        let name = format!("kustomize.toolkit.fluxcd.io/{}", self.0);
        let mut values = ["labels", "annotations"]
            .into_iter()
            .filter_map(|map| object["metadata"][map][&name].as_str());
        values.any(|value| value.eq_ignore_ascii_case(self.1))
    }
}

/// Neither applied nor pruned.
pub(super) fn is_left_alone(object: &Value) -> bool {
    [Mark("reconcile", "disabled"), Mark("ssa", "Ignore")].iter().any(|mark| mark.is_on(object))
}

pub(super) fn claim(object: &mut Object, owner: &Key) {
    object.set_label(NAME_LABEL, &owner.name);
    object.set_label(NAMESPACE_LABEL, &owner.namespace);
}

pub(super) fn is_claimed(live: &Value, owner: &Key) -> bool {
    let labels = &live["metadata"]["labels"];
    labels[NAME_LABEL] == owner.name.as_str() && labels[NAMESPACE_LABEL] == owner.namespace.as_str()
}
