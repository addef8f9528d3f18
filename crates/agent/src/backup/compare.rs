//! Compares a single-member cluster's snapshot with the backup before uploading it, to detect disk corruption.
//!
//! bbolt has no checksums, and a lone member has no peer to compare with. But what a revision wrote never changes, so
//! each entry must match the last snapshot or a later delta.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use futures::{StreamExt, TryStreamExt, stream};
use pawl_agent_protocol::Entry;
use pawl_agent_protocol::plan::{self, Plan, Target};
use pawl_base::blocking;
use pawl_etcd::{Client, KeyValue, disk};

use super::delta::Delta;
use super::{Damaged, Store, WrongKey, full};
use crate::volume::Volume;

const DOWNLOADS: usize = 4;
/// Disk space left for the WAL and the database to grow during the comparison.
const SPARE_ROOM: u64 = 128 << 20;

/// A revision, and a checksum of one key that it wrote.
type Fingerprint = (i64, u32);

/// Saves a snapshot, unless it is a lone member's and differs from the backup that it continues.
pub(super) async fn save_if_unchanged(
    mut client: Client,
    store: &Store,
    entry: &Entry,
    volume: &Volume,
) -> Result<()> {
    if client.members().await?.len() > 1 {
        return full::save(client, store, entry).await;
    }
    let entries = store.list_from(entry.timeline, 0).await?;
    let Some(plan) = plan::restore(&entries, Target::Newest, &[]) else {
        return full::save(client, store, entry).await;
    };
    let size = plan.full.size.max(client.status().await?.size.cast_unsigned());
    if volume.free_bytes()? < size + SPARE_ROOM {
        tracing::warn!("the volume has no room to compare the snapshot with the backup");
        return full::save(client, store, entry).await;
    }
    let scratch = volume.scratch()?;
    let file = scratch.path().join("snapshot");
    let known = match fingerprints(store, &plan, &file).await {
        Err(error) if error.is::<Damaged>() || error.is::<WrongKey>() => {
            tracing::warn!("cannot compare the snapshot with the backup: {error}");
            return full::save(client, store, entry).await;
        }
        known => known?,
    };
    tokio::fs::remove_file(&file).await?;
    full::save_as(client, &file).await?;
    let (snapshot, reach) = (file.clone(), plan.reaches());
    if let Some(revision) = blocking(move || first_change(&snapshot, &known, reach)).await? {
        bail!(
            "what etcd's database holds for revision {revision} is not what was written then, so the disk may have \
             changed it; `pawl etcd restore --from-backup` brings the original back"
        );
    }
    full::upload(&file, store, entry).await
}

/// The sorted fingerprints of every write in the plan's snapshot and deltas.
async fn fingerprints(store: &Store, plan: &Plan, file: &Path) -> Result<Vec<Fingerprint>> {
    full::fetch(store, &plan.full, file, |_| {}).await?;
    let (file, entry) = (PathBuf::from(file), plan.full);
    let read = blocking(move || {
        let mut known = Vec::new();
        disk::visit_writes(&file, &mut |write| known.push(fingerprint(write))).map(|()| known)
    });
    let mut known = match read.await {
        Err(disk::Error::Damaged(why)) => bail!(Damaged { entry, why }),
        known => known?,
    };
    let fetches = stream::iter(plan.deltas.clone()).map(|it| Delta::fetch(store.clone(), it));
    let mut deltas = fetches.buffered(DOWNLOADS);
    while let Some(delta) = deltas.try_next().await? {
        let events = delta.revisions.iter().flat_map(|revision| &revision.events);
        known.extend(events.map(|event| fingerprint(&event.kv)));
    }
    known.sort_unstable();
    Ok(known)
}

fn first_change(snapshot: &Path, known: &[Fingerprint], reach: i64) -> Result<Option<i64>> {
    let mut first = None;
    disk::visit_writes(snapshot, &mut |write| {
        if write.mod_revision <= reach && known.binary_search(&fingerprint(write)).is_err() {
            first.get_or_insert(write.mod_revision);
        }
    })
    .context("etcd's snapshot is not whole")?;
    Ok(first)
}

fn fingerprint(write: &KeyValue) -> Fingerprint {
    let parts = [&write.key[..], &write.value, &write.lease.to_be_bytes()];
    (write.mod_revision, parts.into_iter().fold(0, crc32c::crc32c_append))
}
