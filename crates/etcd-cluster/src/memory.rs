//! Each shard's in-memory state between passes. Losing it only makes pawl more careful, or repeats a request.

use std::collections::HashMap;
use std::sync::Arc;

use kube::ResourceExt;
use pawl_api::etcd::EtcdCluster;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::agents::Background;
use super::backup::Audits;
use super::checks::Checks;
use super::layout::Shard;
use super::repeats::StepBackoff;

#[derive(Default)]
pub(crate) struct ShardState {
    pub(crate) checks: Checks,
    pub(crate) repeats: StepBackoff,
    pub(crate) audits: Audits,
    /// The defragmentation in progress, with the member's ordinal.
    pub(crate) defragmentation: Option<(usize, Background<()>)>,
    /// The snapshot in progress before a change of version.
    pub(crate) snapshot: Option<Background<String>>,
}

/// By the cluster's UID.
#[derive(Default)]
pub(crate) struct ShardStates(parking_lot::Mutex<HashMap<Option<String>, Arc<Mutex<ByShard>>>>);

pub(crate) type ByShard = HashMap<String, ShardState>;

impl ShardStates {
    pub(crate) async fn of(&self, etcd: &EtcdCluster) -> OwnedMutexGuard<ByShard> {
        let shards = self.0.lock().entry(etcd.uid()).or_default().clone();
        shards.lock_owned().await
    }

    pub(crate) fn forget(&self, etcd: &EtcdCluster) {
        self.0.lock().remove(&etcd.uid());
    }
}

/// Pairs each shard with its state by name, since the spec may reorder the shards.
pub(crate) fn pair<'a>(
    shards: &'a [Shard<'a>],
    memories: &'a mut ByShard,
) -> Vec<(&'a Shard<'a>, &'a mut ShardState)> {
    shards.iter().for_each(|shard| _ = memories.entry(shard.name.to_owned()).or_default());
    let mut memories: HashMap<_, _> = memories.iter_mut().map(|(name, it)| (&**name, it)).collect();
    shards.iter().filter_map(|shard| Some((shard, memories.remove(shard.name)?))).collect()
}
