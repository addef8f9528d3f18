//! Caches the TTL of each lease, since a watch event carries only the lease's ID.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use pawl_etcd::Client;

use super::delta::{Lease, Revision};
use crate::member::in_time;

#[derive(Default)]
pub(super) struct Leases(BTreeMap<i64, i64>);

impl Leases {
    /// Looks up unknown TTLs. That needs a leader; errors are ignored, since saving the events matters more.
    pub(super) async fn learn(&mut self, client: &mut Client, ids: impl IntoIterator<Item = i64>) {
        for id in ids.into_iter().filter(|id| *id != 0) {
            if let Entry::Vacant(unknown) = self.0.entry(id) {
                let Ok(lease) = in_time(async { Ok(client.lease(id, false).await?) }).await else {
                    return;
                };
                unknown.insert(lease.map_or(0, |lease| lease.granted));
            }
        }
    }

    pub(super) async fn for_delta(
        &mut self,
        client: &mut Client,
        revisions: &[Revision],
    ) -> Result<Vec<Lease>> {
        let alive = BTreeSet::from_iter(in_time(async { Ok(client.leases().await?) }).await?);
        self.learn(client, alive.clone()).await;
        let mut ids = alive.clone();
        ids.extend(revisions.iter().flat_map(|it| &it.events).map(|event| event.kv.lease));
        ids.remove(&0);
        let lease = |id| Lease {
            id,
            ttl: self.0.get(&id).copied().unwrap_or_default(),
            is_alive: alive.contains(&id),
        };
        let leases = ids.into_iter().map(lease).collect();
        self.0.retain(|id, _| alive.contains(id));
        Ok(leases)
    }
}
