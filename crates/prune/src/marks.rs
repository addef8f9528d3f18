//! The labels and annotations by which an object belongs to a Kustomization or a release, or asks for special treatment.

use pawl_api::{Key, helm, kustomize};
use pawl_base::truncate;
use pawl_cluster::Object;
use serde_json::{Value, json};

use super::target::Target;

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";

/// A label or an annotation under `kustomize.toolkit.fluxcd.io/`, with its value.
#[derive(Clone, Copy)]
pub struct Mark(&'static str, &'static str);

pub const CREATE_ONLY: Mark = Mark("ssa", "IfNotPresent");
pub const FORCE: Mark = Mark("force", "enabled");
pub const KEEP: Mark = Mark("prune", "disabled");
/// Fields that someone added with kubectl stay.
pub const MERGE: Mark = Mark("ssa", "Merge");

impl Mark {
    pub fn is_on(self, object: &Value) -> bool {
        let name = format!("kustomize.toolkit.fluxcd.io/{}", self.0);
        let mut values = ["labels", "annotations"]
            .into_iter()
            .filter_map(|map| object["metadata"][map][&name].as_str());
        values.any(|value| value.eq_ignore_ascii_case(self.1))
    }
}

/// Whether the object is marked to be neither applied nor pruned.
pub fn is_left_alone(object: &Value) -> bool {
    [Mark("reconcile", "disabled"), Mark("ssa", "Ignore")].iter().any(|mark| mark.is_on(object))
}

/// The labels and annotations that tie an object to an owner. It can have a Kustomization's and a release's at once.
#[derive(Clone, Debug)]
pub enum Ownership {
    Kustomization(Key),
    /// The Helm release, and the key of its HelmRelease.
    Release(Target, Key),
}

impl Ownership {
    pub fn is_on(&self, live: &Value) -> bool {
        match self {
            Self::Kustomization(key) => kustomization_of(live).as_ref() == Some(key),
            Self::Release(target, _) => is_of_release(live, target),
        }
    }

    pub(crate) fn is_same_release(&self, other: &Self) -> bool {
        matches!((self, other), (Self::Release(a, _), Self::Release(b, _)) if a == b)
    }

    /// Whether the object asks this kind of owner not to delete it.
    pub fn is_kept(&self, live: &Value) -> bool {
        match self {
            Self::Kustomization(_) => KEEP.is_on(live) || is_left_alone(live),
            Self::Release(..) => is_kept_by_helm(live),
        }
    }

    /// The merge patch that puts these marks on an object.
    pub(crate) fn patch(&self) -> Value {
        let metadata = match self {
            Self::Kustomization(key) => json!({ "labels": {
                kustomize::NAME_LABEL: key.name,
                kustomize::NAMESPACE_LABEL: key.namespace,
            } }),
            Self::Release(target, key) => json!({
                "labels": {
                    MANAGED_BY: "Helm",
                    helm::NAME_LABEL: label_value(&key.name),
                    helm::NAMESPACE_LABEL: key.namespace,
                },
                "annotations": { RELEASE_NAME: target.name, RELEASE_NAMESPACE: target.namespace },
            }),
        };
        json!({ "metadata": metadata })
    }

    /// The merge patch that removes these marks, except `managed-by`, which a chart or manifest may set itself.
    pub(crate) fn removal(&self) -> Value {
        let mut patch = self.patch();
        let maps = patch["metadata"].as_object_mut().into_iter().flat_map(|it| it.values_mut());
        for map in maps.filter_map(Value::as_object_mut) {
            map.remove(MANAGED_BY);
            map.values_mut().for_each(|value| *value = Value::Null);
        }
        patch
    }
}

/// Truncates a name to a valid label value, which has at most 63 characters.
pub fn label_value(name: &str) -> &str {
    truncate(name, 63).trim_end_matches(['-', '.'])
}

pub fn mark_for_kustomization(object: &mut Object, owner: &Key) {
    object.set_label(kustomize::NAME_LABEL, &owner.name);
    object.set_label(kustomize::NAMESPACE_LABEL, &owner.namespace);
}

/// Helm adds these when it applies, and leaves them out of the stored manifest.
pub fn mark_for_release(object: &mut Object, target: &Target) {
    object.set_label(MANAGED_BY, "Helm");
    object.set_annotation(RELEASE_NAME, &target.name);
    object.set_annotation(RELEASE_NAMESPACE, &target.namespace);
}

pub(crate) fn kustomization_of(live: &Value) -> Option<Key> {
    key_in(&live["metadata"]["labels"], kustomize::NAMESPACE_LABEL, kustomize::NAME_LABEL)
}

pub(crate) fn helm_release_of(live: &Value) -> Option<Key> {
    key_in(&live["metadata"]["labels"], helm::NAMESPACE_LABEL, helm::NAME_LABEL)
}

/// The release that a live object says it belongs to.
pub fn release_of(live: &Value) -> Option<Key> {
    key_in(&live["metadata"]["annotations"], RELEASE_NAMESPACE, RELEASE_NAME)
}

pub fn is_of_release(live: &Value, target: &Target) -> bool {
    release_of(live) == Some(Key::new(&target.namespace, &target.name))
}

fn is_kept_by_helm(live: &Value) -> bool {
    let policy = live["metadata"]["annotations"]["helm.sh/resource-policy"].as_str();
    policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// Whether any Kustomization or release has applied it.
pub fn is_managed(live: &Value) -> bool {
    kustomization_of(live).is_some() || release_of(live).is_some()
}

fn key_in(map: &Value, namespace: &str, name: &str) -> Option<Key> {
    Some(Key::new(map[namespace].as_str()?, map[name].as_str()?))
}
