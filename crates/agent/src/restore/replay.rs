//! Replays deltas: one transaction for each revision, under the original leases.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use pawl_agent_protocol::plan::{Plan, Target};
use pawl_etcd::Client;
use prost::Message;

use super::OnProgress;
use crate::backup::delta::{Delta, Lease, Revision};
use crate::backup::{BrokenBackup, Store};

const DOWNLOADS: usize = 6;
/// Compact after this many replayed bytes, since the whole history since a snapshot might not fit on the volume.
const BETWEEN_COMPACTIONS: usize = 32 << 20;
/// The TTL for a lease that ended before the agent could ask. It matters only in a restore to before that end.
const UNKNOWN_TTL: i64 = 60;

/// The replay stood still for longer than a lease lives. That is no fault of the backup, and a new replay can succeed.
#[derive(Debug, thiserror::Error)]
#[error("a lease expired during the replay, because the machine was too busy to renew it")]
pub(super) struct LeaseExpired;

/// Returns the revision that the replay reached.
pub(super) async fn replay(
    client: &mut Client,
    store: &Store,
    plan: &Plan,
    mut reached: i64,
    target: Target,
    tell: OnProgress<'_>,
) -> Result<i64> {
    let is_wanted = |revision: &Revision| match target {
        Target::Newest => true,
        Target::Revision(last) => revision.number <= last,
        Target::Time(time) => revision.seen_at <= time.as_millisecond(),
    };
    let (first, mut last_leases, mut uncompacted) = (reached, None, 0);
    let mut granted = HashSet::from_iter(client.leases().await?);
    // A lease that has expired by now is not in that list.
    check_revision(client.status().await?.header.revision, first)?;
    let entries: Vec<_> =
        plan.deltas.iter().copied().filter(|delta| delta.revision > first).collect();
    let fetches =
        stream::iter(entries).map(|entry| tokio::spawn(Delta::fetch(store.clone(), entry)));
    let mut deltas = fetches.buffered(DOWNLOADS);
    while let Some(delta) = deltas.next().await {
        let (Delta { revisions, leases }, from) = (delta??, reached);
        let total = plan.reaches() - first;
        tell(format!("replaying {total} revisions: {}%", (reached - first) * 10 / total * 10));
        let ttls: HashMap<_, _> = leases.iter().map(|lease| (lease.id, lease.ttl)).collect();
        for Revision { number, events, .. } in
            revisions.into_iter().skip_while(|it| it.number <= from).take_while(is_wanted)
        {
            for id in events.iter().map(|event| event.kv.lease).filter(|id| *id != 0) {
                grant(client, &mut granted, id, ttls.get(&id).copied().unwrap_or_default()).await?;
            }
            uncompacted += events.iter().map(Message::encoded_len).sum::<usize>();
            reached = client.commit(events).await.map_err(|error| not_replayed(number, error))?;
            check_revision(reached, number)?;
        }
        if reached > from {
            last_leases = Some(leases);
        }
        if uncompacted > BETWEEN_COMPACTIONS {
            uncompacted = 0;
            client.compact(reached).await?;
        }
    }
    // The revisions do not show an expiry that deleted no key, or that came just before a deletion of one of its keys.
    ensure!(client.leases().await?.len() == granted.len(), LeaseExpired);
    if let Some(leases) = last_leases {
        settle_leases(client, granted, &leases).await?;
    }
    Ok(reached)
}

/// A transaction makes at most one revision, so only an expiry can put etcd ahead of the backup.
pub(super) fn check_revision(found: i64, expected: i64) -> Result<()> {
    ensure!(found <= expected, LeaseExpired);
    ensure!(
        found == expected,
        BrokenBackup(format!("revision {expected} was replayed as {found}"))
    );
    Ok(())
}

/// Blames the backup only for errors about the transaction itself. etcd also refuses for lack of space or time.
fn not_replayed(revision: i64, error: pawl_etcd::Error) -> anyhow::Error {
    let what = format!("cannot replay revision {revision}");
    let faults = ["duplicate key", "key is not provided", "too many operations", "too large"];
    match error {
        // Each lease was granted before its first use.
        pawl_etcd::Error::Refused { message, .. } if message.contains("lease not found") => {
            LeaseExpired.into()
        }
        pawl_etcd::Error::Refused { message, .. }
            if faults.iter().any(|it| message.contains(it)) =>
        {
            BrokenBackup(format!("{what}: {message}")).into()
        }
        error => anyhow::Error::new(error).context(what),
    }
}

async fn grant(client: &mut Client, granted: &mut HashSet<i64>, id: i64, ttl: i64) -> Result<()> {
    if granted.insert(id) {
        client.grant(id, if ttl > 0 { ttl } else { UNKNOWN_TTL }).await?;
    }
    Ok(())
}

/// Makes the leases match the last delta's list, since grants and revocations make no revision. An ended lease that
/// still has keys is kept: it ended after the last replayed revision.
async fn settle_leases(
    client: &mut Client,
    mut granted: HashSet<i64>,
    last: &[Lease],
) -> Result<()> {
    for lease in last.iter().filter(|lease| lease.is_alive) {
        grant(client, &mut granted, lease.id, lease.ttl).await?;
        granted.remove(&lease.id);
    }
    for id in granted {
        if client.lease(id, true).await?.is_some_and(|lease| lease.keys.is_empty()) {
            client.revoke(id).await?;
        }
    }
    Ok(())
}

/// Keeps leases alive during the replay. An expiry would delete keys, and use up a revision number.
pub(super) async fn renew_leases(mut client: Client) -> anyhow::Error {
    let mut due = HashMap::new();
    loop {
        if let Err(error) = renew_due(&mut client, &mut due).await {
            return error.context("cannot keep the leases alive");
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

async fn renew_due(client: &mut Client, due: &mut HashMap<i64, Instant>) -> Result<()> {
    let (mut ids, now) = (client.leases().await?, Instant::now());
    ids.retain(|id| due.get(id).is_none_or(|due| *due <= now));
    let mut renewed = client.renew(&ids).await?;
    while let Some(lease) = renewed.next().await? {
        due.insert(
            lease.id,
            now + Duration::from_secs(lease.remaining.clamp(0, 3600).cast_unsigned()) / 4,
        );
    }
    Ok(())
}
