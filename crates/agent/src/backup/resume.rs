//! Finds where a new writer resumes the backup, and checks that the backup matches etcd's history.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use pawl_agent_protocol::plan::{self, Target};
use pawl_agent_protocol::{Entry, Kind, Timeline};
use pawl_etcd::Client;
use tokio::time::timeout;

use super::backlog::Backlog;
use super::delta::Delta;
use super::{Damaged, LONGEST_LAG, Store, WrongKey};
use crate::member::in_time;

const ADVICE: &str = "its volumes may have been wound back; see `pawl etcd restore --from-backup`";

#[derive(Default)]
pub(super) struct Position {
    /// The deltas go on after this revision.
    pub(super) saved: i64,
    /// `None` if the backup cannot be restored without a new full snapshot.
    pub(super) last_full: Option<Entry>,
    /// The backup is complete, but part of it is unencrypted or encrypted for other age keys.
    pub(super) is_for_other_keys: bool,
    pub(super) backlog: Backlog,
}

/// Lists this cluster's objects. Fails if the store belongs to another cluster.
pub(super) async fn own_entries(store: &Store, own: Timeline) -> Result<Vec<Entry>> {
    let mut entries = store.list().await?;
    if let Some(other) = plan::other_owner(&entries, own) {
        bail!(
            "{} holds another cluster's backup, on timeline {other}; choose another URL",
            store.url
        );
    }
    entries.retain(|entry| entry.timeline.lineage == own.lineage);
    Ok(entries)
}

pub(super) async fn position(
    store: &Store,
    client: &mut Client,
    timeline: Timeline,
) -> Result<Position> {
    let mut entries = own_entries(store, timeline).await?;
    entries.retain(|entry| entry.timeline == timeline);
    let revision = in_time(async {
        client.catch_up().await?;
        Ok(client.status().await?.header.revision)
    });
    let (revision, newest) = (revision.await?, entries.last().map_or(0, |entry| entry.revision));
    ensure!(newest <= revision, "etcd is behind the backup's revision {newest}: {ADVICE}");
    // Resume after the last delta even if a snapshot is newer, so that the deltas have no gap.
    let last = entries.iter().rfind(|entry| entry.kind != Kind::Full);
    let is_ours = match last {
        Some(last) => goes_on_from(store, client, *last).await?,
        // Without a delta there is nothing to compare with etcd, so only an empty snapshot can be trusted.
        None => entries.last().is_none_or(|full| full.revision <= 1),
    };
    if !is_ours {
        return Ok(Position { saved: revision, ..Position::default() });
    }
    let whole = plan::restore(&entries, Target::Newest, &[]).filter(|plan| plan.missing.is_none());
    let saved = last.or(entries.first()).map_or(revision, |entry| entry.revision);
    // Each key must restore the newest state by itself, so that any other can be taken away.
    let keys = store.cipher.packing().key_set();
    let needed = whole.iter().flat_map(|plan| plan.deltas.iter().chain([&plan.full]));
    let mut others: BTreeMap<_, _> =
        needed.map(|entry| (entry.packing.key_set(), *entry)).collect();
    others.remove(&keys);
    let (is_for_other_keys, mut last_full) =
        (!others.is_empty(), whole.as_ref().map(|plan| plan.full));
    // Until the new snapshot is saved, the old one counts if the current keys can decrypt all that it needs.
    for entry in others.into_values() {
        if !store.can_open(&entry).await? {
            last_full = None;
        }
    }
    let backlog = Backlog::of_stored(whole.as_ref().map_or(&[], |plan| &plan.deltas));
    Ok(Position { saved, last_full, is_for_other_keys, backlog })
}

/// Whether etcd's history continues the delta `last`. False if that cannot be checked any more; an error if they
/// differ.
async fn goes_on_from(store: &Store, client: &mut Client, last: Entry) -> Result<bool> {
    let stored = match Delta::fetch(store.clone(), last).await {
        Err(error) if error.is::<Damaged>() || error.is::<WrongKey>() => return Ok(false),
        delta => delta?.revisions.pop().unwrap_or_default().events,
    };
    let mut watch = client.watch(last.revision).await?;
    let first_news = timeout(LONGEST_LAG, async {
        loop {
            match watch.next().await? {
                Some(changes) if changes.events.is_empty() && !changes.is_cancelled => {}
                changes => return anyhow::Ok(changes.unwrap_or_default().events),
            }
        }
    });
    // The watch stays silent if compaction has removed all of that revision.
    let mut found = first_news.await.unwrap_or(Ok(Vec::new()))?;
    found.retain(|event| event.kv.mod_revision == last.revision);
    // etcd may return only some of the events: compaction drops deletions first, and large revisions are fragmented.
    let mut stored = stored.iter();
    let is_same = found.iter().all(|event| stored.any(|it| it == event));
    ensure!(is_same, "etcd's revision {} is not the backup's: {ADVICE}", last.revision);
    Ok(!found.is_empty())
}
