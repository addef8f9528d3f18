//! One reconciliation of a cluster, whose shards are reconciled side by side.

use futures::future::{join_all, try_join_all};
use kube::ResourceExt;
use pawl_api::etcd::{EtcdCluster, ManagementType};
use pawl_api::{Duration, Key};
use pawl_base::ReconcileError;
use pawl_cluster::Resource;
use pawl_controller::{Requeue, Slot, Subscriptions};
use serde_json::json;

use super::deploy::ShardInputs;
use super::layout::{self, Shard};
use super::owned::Owner;
use super::record::{RESTORE, Restore};
use super::report::Report;
use super::shard_pass::ShardPass;
use super::{EtcdController, certificates, chart, memory, settings};

/// The polling interval. A change inside an agent causes no watch event, and an automatic restore needs a recent check.
pub(crate) const BETWEEN_CHECKS: Duration = Duration::from_secs(5);

pub(crate) async fn converge(
    controller: &EtcdController,
    etcd: &EtcdCluster,
    slot: &mut Slot,
    subscriptions: &mut Subscriptions,
    report: &mut Report<'_>,
) -> Result<Requeue, ReconcileError> {
    let (shards, key) = (layout::shards(etcd), Key::of(etcd));
    report.routes(etcd, &shards);
    if etcd.spec.management_type == ManagementType::Unmanaged {
        return Ok(Requeue::OnChange);
    }
    let owner = Owner { etcd, cluster: controller.connect(etcd).await? };
    for resource in [Resource::PODS, Resource::HELM_RELEASES] {
        subscriptions.add(|waker| owner.cluster.subscribe_by_name_prefix(&resource, &key, waker));
    }
    let request = etcd.annotations().get(RESTORE);
    let restore = request.map(|text| serde_json::from_str::<Restore>(text)).transpose();
    let restore = restore.unwrap_or_else(|error| {
        report.warn(
            "InvalidRestoreRequest",
            &format!("The annotation {RESTORE} is dropped: {error}. Use `pawl etcd restore`"),
        );
        None
    });

    // Observe all shards before writing anything, so that nothing is created if one name is taken.
    let mut memories = controller.memories.of(etcd).await;
    let mut observing = Vec::new();
    for (shard, memory) in memory::pair(&shards, &mut memories) {
        observing.push(ShardPass::observe(&owner, shard, memory, restore.as_ref()));
    }
    let observed = try_join_all(observing);
    let mut passes = slot.idle(observed).await?;
    // Remove the request only in a later pass, when the status reflects it: `pawl etcd restore` trusts the status as
    // soon as the annotation is gone.
    if request.is_some() && passes.iter().all(|pass| pass.facts().request.is_none()) {
        let handled = json!({ "metadata": { "resourceVersion": etcd.resource_version(), "annotations": { RESTORE: null } } });
        // After a conflict, the next pass tries again.
        _ = controller.access.home.merge(&Resource::ETCD_CLUSTERS, &key, &handled).await;
    }
    // Members must be repaired even if the inputs for the shards' objects fail, so that error is reported later.
    let has_begun = passes.iter().all(|pass| pass.record.timeline.is_some());
    let inputs = shard_inputs(controller, &owner, &shards, has_begun, subscriptions).await;
    let steps = passes
        .iter_mut()
        .enumerate()
        .map(|(place, pass)| pass.reconcile(inputs.as_ref().ok(), place));
    let outcomes = slot.idle(join_all(steps)).await;
    let soonest = outcomes.iter().filter_map(|outcome| outcome.look_again_in).min();
    report.reconciled(passes, outcomes);
    let window = layout::defragmentation_window(etcd).map_err(|why| {
        ReconcileError::stalled("InvalidWindow", format!("spec.defragmentationWindow: {why}"))
    });
    if let Err(error) = inputs.and(window) {
        report.add_failure(error);
    }
    let due = soonest.and_then(|delay| jiff::Timestamp::now().checked_add(delay).ok());
    Ok(due.map_or(Requeue::Interval(BETWEEN_CHECKS), Requeue::At))
}

async fn shard_inputs<'a>(
    controller: &'a EtcdController,
    owner: &Owner<'_>,
    shards: &[Shard<'_>],
    has_begun: bool,
    subscriptions: &mut Subscriptions,
) -> Result<ShardInputs<'a>, ReconcileError> {
    chart::ensure(owner, &controller.sources, subscriptions).await?;
    let tls = certificates::ensure(owner, shards, &controller.cluster_domain).await?;
    let settings = settings::gather(owner, has_begun).await?;
    Ok(ShardInputs {
        settings,
        tls,
        default_agent_image: controller.agent_image.as_deref(),
        home: &controller.access.home,
    })
}
