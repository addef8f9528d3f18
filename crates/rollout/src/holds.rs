//! Holds keep pods from being deleted. This checks that they are enforced, and undoes a policy's changes to a workload.

use kube::ResourceExt;
use pawl_api::Key;
use pawl_api::etcd::CLUSTER_LABEL;
use pawl_api::rollout::{DRAINING, HELD, RolloutPolicy, TargetKind};
use pawl_cluster::pod::Pod;
use pawl_cluster::{Cluster, Detail, Error, FieldManager, ObjectId, Resource};
use pawl_controller::Shard;
use serde_json::json;

use super::pass::Target;

const ADMISSION_POLICY: &str = "pawl-hold-pods";

/// A message if the admission policy that enforces holds is missing. A namespaced controller cannot check this.
pub(crate) async fn missing_admission_policy(cluster: &Cluster) -> Result<Option<String>, Error> {
    for kind in ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"] {
        let key = Key::new("", ADMISSION_POLICY);
        match cluster.find(&ObjectId::new("admissionregistration.k8s.io/v1", kind, key)).await {
            Ok(None) => {
                return Ok(Some(format!(
                    "no pod is held without the ValidatingAdmissionPolicy {ADMISSION_POLICY} and its binding; `pawl install` or config/admission has them"
                )));
            }
            Err(error) if error.code() != Some(403) => return Err(error),
            _ => {}
        }
    }
    Ok(None)
}

/// Removes the policy's holds, and deletes the pods that it is draining, which will never be healthy again.
pub(crate) async fn release_pods(cluster: &Cluster, policy: &RolloutPolicy) -> Result<(), Error> {
    let (key, uid) = (Key::of(policy), policy.uid().unwrap_or_default());
    let labelled = async |label: &str| {
        let selector = format!("{label}={uid}");
        cluster.list::<Pod>(&Resource::PODS, &key.namespace, &selector, Detail::Metadata).await
    };
    for pod in labelled(HELD).await? {
        pod.patch_metadata(cluster, json!({ "labels": { HELD: null } })).await?;
    }
    for pod in labelled(DRAINING).await?.into_iter().filter(|pod| !pod.is_terminating()) {
        match policy.spec.etcd {
            // Deleting an etcd member could cost quorum, which is not checked here, so only remove the label.
            Some(_) => pod.patch_metadata(cluster, json!({ "labels": { DRAINING: null } })).await?,
            None => pod.delete(cluster).await?,
        }
    }
    Ok(())
}

/// Undoes the changes of a policy that is being deleted.
pub(crate) async fn restore_workload(
    cluster: &Cluster,
    policy: &RolloutPolicy,
) -> Result<(), Error> {
    release_pods(cluster, policy).await?;
    let key = Target::key_of(policy);
    if policy.spec.target_ref.kind == TargetKind::StatefulSet
        && let Some(live) = cluster.get(&Resource::STATEFUL_SETS, &key).await?
    {
        cluster.align_strategy(&key, &live).await?;
    }
    Ok(())
}

/// Hands every workload in `namespace` ("" for all) back to Kubernetes, and removes its policy's finalizer. The
/// policies stay, so stop the controller first. It is safe to repeat.
pub async fn release_all_pods(
    cluster: &Cluster,
    namespace: &str,
    shard: Option<&Shard>,
) -> Result<(), Error> {
    let cluster = cluster.as_manager(FieldManager::Pawl);
    let policies = match cluster
        .list::<RolloutPolicy>(&Resource::ROLLOUT_POLICIES, namespace, "", Detail::Whole)
        .await
    {
        Err(error) if error.is_not_found() => return Ok(()),
        listed => listed?,
    };
    for policy in policies.into_iter().filter(|it| shard.is_none_or(|shard| shard.contains(it))) {
        release_pods(&cluster, &policy).await?;
        // An EtcdCluster's StatefulSet stays OnDelete: Kubernetes would replace members without regard to quorum, and
        // nothing would let them rejoin.
        let is_managed = policy.labels().contains_key(CLUSTER_LABEL);
        if policy.spec.target_ref.kind == TargetKind::StatefulSet && !is_managed {
            cluster.restore_strategy(&Target::key_of(&policy)).await?;
        }
        cluster.remove_finalizer(&Resource::ROLLOUT_POLICIES, &Key::of(&policy)).await?;
    }
    Ok(())
}
