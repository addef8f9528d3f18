//! What a build asks of the cluster, and whether that is new.

use kube::ResourceExt;
use pawl_api::Key;
use pawl_api::kustomize::{Kustomization, KustomizationSpec, KustomizationStatus};
use pawl_api::meta::ConditionStatus::True;
use pawl_api::meta::DRIFT;
use pawl_base::{ReconcileError, digest};
use pawl_cluster::{Cluster, Object, ObjectId};
use pawl_controller::ConditionType;
use pawl_controller::change_control::ChangeId;
use pawl_plan::Transition;
use pawl_prune::marks;

use super::apply;
use super::build::BUILD_FAILED;

const MOST_NAMED: usize = 20;

pub(crate) fn digest(objects: &[Object]) -> String {
    digest::of_json(&Vec::from_iter(objects.iter().map(Object::body)))
}

/// It leaves out the revision, so that a commit to other files is no new change.
pub(crate) fn id(ks: &Kustomization, digest: &str) -> ChangeId {
    let KustomizationSpec { kube_config, ignore, force, prune, .. } = &ks.spec;
    ChangeId::of(&ks.metadata, &(digest, kube_config, ignore, force, prune))
}

/// Whether this is the last change that was applied, and no other has begun since.
pub(crate) fn is_applied(id: &ChangeId, status: &KustomizationStatus) -> bool {
    ConditionType::Applied
        .find_if(True, &status.conditions)
        .is_some_and(|it| it.message.contains(&id.to_string()))
}

pub(crate) fn leaves_drift(ks: &Kustomization) -> bool {
    ks.annotations().get(DRIFT).is_some_and(|mode| mode.trim().eq_ignore_ascii_case("warn"))
}

/// Gives the objects their namespaces and their owner's labels, and puts them in the order of applying.
pub(crate) async fn prepare(
    ks: &Kustomization,
    cluster: &Cluster,
    objects: &mut [Object],
) -> Result<(), ReconcileError> {
    cluster.set_namespaces(objects, "").await?;
    for object in objects.iter_mut() {
        let id = &object.id;
        if id.namespace.is_empty()
            && cluster.resource(&id.api_version, &id.kind).await.is_ok_and(|it| it.namespaced)
        {
            let message =
                format!("{id} has no namespace: set metadata.namespace, or spec.targetNamespace");
            return Err(ReconcileError::blocked(BUILD_FAILED, message));
        }
        if pawl_sops::is_encrypted_secret(object.body()) {
            let message = format!("{id} is encrypted with SOPS, and spec.decryption is not set");
            return Err(ReconcileError::blocked(BUILD_FAILED, message));
        }
        marks::mark_for_kustomization(object, &Key::of(ks));
    }
    objects.sort_by(|a, b| apply::order(&a.id, &b.id));
    Ok(())
}

/// Names the objects that differ from Git, or are no longer in it. `None` if there are none.
pub(crate) fn describe(transitions: &[Transition], stale: &[ObjectId]) -> Option<String> {
    let changed = transitions.iter().filter(|it| it.is_change());
    let changed = changed.map(|it| {
        format!("{} {}", it.id, if it.before.is_null() { "is missing" } else { "differs" })
    });
    let mut phrases =
        Vec::from_iter(stale.iter().map(|id| format!("{id} is to be pruned")).chain(changed));
    if phrases.len() > MOST_NAMED {
        let more = phrases.drain(MOST_NAMED..).count();
        phrases.push(format!("and {more} more"));
    }
    Some(phrases.join("; ")).filter(|it| !it.is_empty())
}
