//! One reconciliation of a cluster, whose shards are tended side by side.

use futures::future::{join_all, try_join_all};
use kube::ResourceExt;
use pawl_api::Duration;
use pawl_api::etcd::{EtcdCluster, ManagementType};
use serde_json::json;

use super::deploy::Supplies;
use super::layout::{self, Shard};
use super::owned::Owner;
use super::record::{RESTORE, Restore};
use super::report::Report;
use super::tend::Tending;
use super::{Clusters, certificates, chart, memory, settings};
use crate::cluster::Resource;
use crate::runtime::Key;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::queue::{Interests, Next, Turn};

/// No watch tells of a change inside an agent, and a restore goes by the last check.
pub(super) const BETWEEN_CHECKS: Duration = Duration::from_secs(5);

pub(super) async fn converge(
    clusters: &Clusters,
    etcd: &EtcdCluster,
    turn: &mut Turn,
    report: &mut Report,
) -> Result<Next, Obstacle> {
    let (shards, key) = (layout::shards(etcd), Key::of(etcd));
    report.routes(etcd, &shards);
    if etcd.spec.management_type == ManagementType::Unmanaged {
        return Ok(Next::WhenWoken);
    }
    let owner = Owner { etcd, cluster: clusters.connect(etcd).await? };
    for resource in [Resource::PODS, Resource::HELM_RELEASES] {
        turn.interests.add(|waker| owner.cluster.subscribe_to_offspring(&resource, &key, waker));
    }
    let request = etcd.annotations().get(RESTORE);
    let restore: Option<Restore> = request.and_then(|text| serde_json::from_str(text).ok());

    // If one name is taken, nothing is made.
    let mut memories = clusters.memories.of(etcd).await;
    let mut observing = Vec::new();
    for (shard, memory) in memory::pair(&shards, &mut memories) {
        observing.push(Tending::observe(&owner, shard, memory, restore.as_ref()));
    }
    let observed = try_join_all(observing);
    let mut tendings = turn.slot.idle(observed).await?;
    // Only once the status has told of it, which is when `pawl etcd restore` begins to believe the status.
    if request.is_some() && tendings.iter().all(|tending| tending.facts().request.is_none()) {
        let handled = json!({ "metadata": { "resourceVersion": etcd.resource_version(), "annotations": { RESTORE: null } } });
        // After a conflict, the next pass does it.
        _ = clusters.access.home.merge(&Resource::ETCD_CLUSTERS, &key, &handled).await;
    }
    // What keeps the objects from being written must not keep a member from being repaired.
    let has_begun = tendings.iter().all(|tending| tending.record.timeline.is_some());
    let supplies = supplies(clusters, &owner, &shards, has_begun, &mut turn.interests).await;
    let tend = tendings
        .iter_mut()
        .enumerate()
        .map(|(place, tending)| tending.tend(supplies.as_ref().ok(), place));
    let outcomes = turn.slot.idle(join_all(tend)).await;
    let soonest = outcomes.iter().filter_map(|outcome| outcome.look_again_in).min();
    report.tended(tendings, outcomes);
    let window = layout::defragmentation_window(etcd).map_err(|why| {
        Obstacle::stalled("InvalidWindow", format!("spec.defragmentationWindow: {why}"))
    });
    if let Err(obstacle) = supplies.and(window) {
        report.obstructed(obstacle);
    }
    let due = soonest.and_then(|delay| jiff::Timestamp::now().checked_add(delay).ok());
    Ok(due.map_or(Next::Interval(BETWEEN_CHECKS), Next::At))
}

async fn supplies<'a>(
    clusters: &'a Clusters,
    owner: &Owner<'_>,
    shards: &[Shard<'_>],
    has_begun: bool,
    interests: &mut Interests,
) -> Result<Supplies<'a>, Obstacle> {
    chart::provide(owner, &clusters.sources, interests).await?;
    let tls = certificates::provide(owner, shards, &clusters.cluster_domain).await?;
    let settings = settings::gather(owner, has_begun).await?;
    Ok(Supplies { settings, tls, default_agent_image: clusters.agent_image.as_deref() })
}
