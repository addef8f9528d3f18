//! When full snapshots are taken. One runs at a time, beside the deltas, and old backups go after it.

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
    /// Users, roles and the switch are in no delta. `None` if it is not known which it holds.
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
    /// Why the objects that it made redundant are still there.
    pub(super) retention_failure: Option<String>,
}

pub(super) struct FullSnapshots {
    schedule: Cron,
    retention: Retention,
    due: Timestamp,
    /// For another reason than the schedule.
    is_needed: bool,
    running: JoinSet<Result<Saved>>,
    /// The last two that were taken only to shorten a replay. No name tells that, so no other writer's are thinned out.
    early: Vec<Entry>,
    /// They wait for the one that is running, and for the next.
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

    /// After a failure the backoff decides, and one that is running may be enough.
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

    /// Whether the one that is due can be left out, if nothing has changed since the last.
    pub(super) fn is_optional(&self) -> bool {
        !self.is_needed && self.next_askers.is_empty() && self.failure.is_none()
    }

    /// That of the last one.
    pub(super) fn failure(&self) -> Option<String> {
        self.failure.clone()
    }

    /// `saving` is what writes it to the store. One that is not due counts as early.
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
            // A locked bucket refuses this whatever the retention is, and the snapshot then expires like any other.
            if let Err(error) = store.delete(&retention::superseded(&entries, &early)).await {
                tracing::info!("an early snapshot stays: {error:#}");
            }
            Ok(Saved { full, place: format!("{}/{entry}", store.url), is_early, retention_failure })
        });
    }

    /// Waits for the one that is running, if there is one, and else for ever. `None` if it failed.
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
                self.due =
                    Timestamp::now().saturating_add(self.backoff.next()).unwrap_or(Timestamp::MIN);
                self.failure = Some(failure);
                None
            }
        }
    }

    /// Answers those who waited for the one that has ended.
    pub(super) fn answer(&mut self, saved: Option<&Saved>) {
        for asker in self.askers.drain(..) {
            if let Some(saved) = saved {
                _ = asker.send(saved.place.clone());
            }
        }
    }
}

/// A border goes only once all before it has gone, since the store may keep any snapshot.
async fn delete(store: &Store, expired: &[Entry], borders: &[Entry]) -> Result<()> {
    let (last, first): (Vec<_>, Vec<_>) = expired.iter().partition(|it| borders.contains(it));
    store.delete(&first).await?;
    for border in last {
        store.delete(&[border]).await?;
    }
    Ok(())
}
