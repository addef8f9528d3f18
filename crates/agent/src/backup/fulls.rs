//! Schedules full snapshots. One runs at a time, alongside the deltas, and expired backups are deleted after it.

use anyhow::{Result, anyhow};
use croner::Cron;
use jiff::Timestamp;
use pawl_agent_protocol::Entry;
use pawl_agent_protocol::retention::{self, Retention};
use pawl_agent_protocol::schedule::{next_after, schedule};
use pawl_api::etcd::Backup;
use pawl_base::retry::Backoff;
use pawl_etcd::AuthStatus;
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::{Store, resume};

/// A full snapshot in the store.
#[derive(Clone, Copy)]
pub(super) struct Full {
    pub(super) entry: Entry,
    /// The state of etcd's users, roles and auth switch in this snapshot, if known. Deltas do not record them.
    pub(super) auth: Option<AuthStatus>,
}

impl Full {
    pub(super) fn lacks(&self, auth: AuthStatus) -> bool {
        let was_never_used = !auth.is_enabled && auth.revision <= 1;
        !was_never_used && self.auth != Some(auth)
    }
}

pub(super) struct Saved {
    pub(super) full: Full,
    place: String,
    is_early: bool,
    /// Why the objects that this snapshot made redundant could not be deleted.
    pub(super) retention_failure: Option<String>,
}

pub(super) struct FullSnapshots {
    schedule: Cron,
    retention: Retention,
    due: Timestamp,
    /// A snapshot is needed regardless of the schedule, so it must not be skipped.
    is_needed: bool,
    running: JoinSet<Result<Saved>>,
    /// The last two snapshots taken only to shorten a replay. Names do not mark these, so a writer prunes only its own.
    early: Vec<Entry>,
    /// The callers that wait for the running snapshot, and those that wait for the next.
    askers: Vec<oneshot::Sender<String>>,
    next_askers: Vec<oneshot::Sender<String>>,
    backoff: Backoff,
    failure: Option<String>,
}

impl FullSnapshots {
    pub(super) fn new(backup: &Backup, last: Option<Timestamp>) -> Result<Self> {
        let schedule = schedule(backup).map_err(|why| anyhow!(why))?;
        Ok(Self {
            due: last.map_or(Timestamp::MIN, |time| next_after(&schedule, time)),
            schedule,
            is_needed: last.is_none(),
            retention: Retention::of(backup),
            running: JoinSet::new(),
            early: Vec::new(),
            askers: Vec::new(),
            next_askers: Vec::new(),
            backoff: Backoff::between_passes(),
            failure: None,
        })
    }

    pub(super) fn ask(&mut self, asker: oneshot::Sender<String>) {
        self.next_askers.push(asker);
    }

    /// Whether an extra snapshot may start: not while one is running, and not during the backoff after a failure.
    pub(super) fn has_room_for_another(&self) -> bool {
        self.running.is_empty() && self.failure.is_none()
    }

    pub(super) fn make_due(&mut self) {
        if self.has_room_for_another() {
            (self.due, self.is_needed) = (Timestamp::MIN, true);
        }
    }

    pub(super) fn is_due(&self) -> bool {
        self.running.is_empty() && (self.due <= Timestamp::now() || !self.next_askers.is_empty())
    }

    /// Whether the snapshot that is due may be skipped if nothing has changed since the last.
    pub(super) fn is_optional(&self) -> bool {
        !self.is_needed && self.next_askers.is_empty() && self.failure.is_none()
    }

    /// Why the last snapshot failed, if it did.
    pub(super) fn failure(&self) -> Option<String> {
        self.failure.clone()
    }

    /// Runs `saving`, which uploads the snapshot, and then applies retention. A snapshot that is not due counts as
    /// early.
    pub(super) fn begin(
        &mut self,
        saving: impl Future<Output = Result<()>> + Send + 'static,
        store: Store,
        full: Full,
    ) {
        let (entry, now, retention) = (full.entry, Timestamp::now(), self.retention.clone());
        let (is_early, early) = (!self.is_due(), self.early.clone());
        (self.due, self.is_needed) = (next_after(&self.schedule, now), false);
        self.askers = std::mem::take(&mut self.next_askers);
        self.running.spawn(async move {
            saving.await?;
            let mut entries = resume::own_entries(&store, entry.timeline).await?;
            let expired = retention.expired(&entries, now);
            let deleted = delete(&store, &expired, &retention::borders(&entries)).await;
            let retention_failure = deleted.err().map(|error| format!("{error:#}"));
            entries.retain(|entry| expired.binary_search(entry).is_err());
            // Not a retention failure: a locked bucket always refuses this, and the snapshot then expires normally.
            if let Err(error) = store.delete(&retention::superseded(&entries, &early)).await {
                tracing::info!("an early snapshot stays: {error:#}");
            }
            Ok(Saved { full, place: format!("{}/{entry}", store.url), is_early, retention_failure })
        });
    }

    /// Waits for the running snapshot; `None` if it failed. Never returns if none is running.
    pub(super) async fn end(&mut self) -> Option<Saved> {
        let Some(joined) = self.running.join_next().await else {
            return std::future::pending().await;
        };
        match joined.unwrap_or_else(|error| Err(error.into())) {
            Ok(saved) => {
                self.backoff.reset();
                self.failure = None;
                self.early.extend(saved.is_early.then_some(saved.full.entry));
                self.early.drain(..self.early.len().saturating_sub(2));
                Some(saved)
            }
            Err(error) => {
                let failure = format!("the full snapshot failed: {error:#}");
                tracing::warn!("{failure}");
                self.due = Timestamp::now()
                    .saturating_add(self.backoff.next_delay())
                    .unwrap_or(Timestamp::MIN);
                self.failure = Some(failure);
                None
            }
        }
    }

    /// Answers the callers that waited for the snapshot that has ended.
    pub(super) fn answer(&mut self, saved: Option<&Saved>) {
        for asker in self.askers.drain(..) {
            if let Some(saved) = saved {
                _ = asker.send(saved.place.clone());
            }
        }
    }
}

/// Deletes the timeline borders last and in order: they must outlast any earlier snapshot that cannot be deleted.
async fn delete(store: &Store, expired: &[Entry], borders: &[Entry]) -> Result<()> {
    let (last, first): (Vec<_>, Vec<_>) = expired.iter().partition(|it| borders.contains(it));
    store.delete(&first).await?;
    for border in last {
        store.delete(&[border]).await?;
    }
    Ok(())
}
