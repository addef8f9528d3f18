//! One spell of writing. It takes up where the store ends, and lasts while this member leads.
//!
//! Two writers can meet for a moment when the leader changes. That does no harm: both write what
//! raft has committed, under names that say which revisions those are.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use pawl_api::etcd::BackupStatus;
use prost::Message;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::delta::{Delta, Revision};
use super::fulls::Fulls;
use super::leases::Leases;
use super::resume::{self, Position};
use super::{BETWEEN_LOOKS, LONGEST_LAG, Store, Wish, full};
use crate::agent::member::{Member, in_time};
use crate::agent::protocol::{Entry, Kind, Timeline};
use crate::agent::settings::Settings;
use crate::etcd::{Answers, Changes, Client, Status};
use crate::runtime::blocking;
use crate::runtime::conditions::whole_seconds;

const DELTA_PERIOD: Duration = Duration::from_secs(5);
/// A delta is written early once it has this many bytes.
const LARGEST_DELTA: usize = 4 << 20;

pub(super) struct Writer<'a> {
    member: &'a Member,
    timeline: Timeline,
    settings: Settings,
    store: Store,
    status: &'a Mutex<Option<BackupStatus>>,
    client: Client,
    changes: Answers<Changes>,
    leases: Leases,
    /// The last revision in the store.
    saved: i64,
    /// Those after it.
    unsaved: Vec<Revision>,
    unsaved_bytes: usize,
    /// The last of them may have more events to come.
    is_mid_revision: bool,
    fulls: Fulls,
}

impl<'a> Writer<'a> {
    pub(super) async fn begin(
        member: &'a Member,
        timeline: Timeline,
        status: &'a Mutex<Option<BackupStatus>>,
    ) -> Result<Self> {
        let settings = member.settings()?;
        let (Some(backup), Some(store)) = (&settings.backup, Store::own(&settings)?) else {
            bail!("there is no store")
        };
        let mut client = in_time(member.connect()).await?;
        let Position { saved, last_full } = resume::position(&store, &mut client, timeline).await?;
        let fulls = Fulls::new(&backup.spec, last_full)?;
        status.lock().get_or_insert_default().full_snapshot_at = last_full.map(whole_seconds);
        let (changes, leases, unsaved) =
            (client.watch(saved + 1).await?, Leases::default(), Vec::new());
        Ok(Self {
            member,
            timeline,
            settings,
            store,
            status,
            client,
            changes,
            leases,
            saved,
            unsaved,
            unsaved_bytes: 0,
            is_mid_revision: false,
            fulls,
        })
    }

    /// Returns when it is no longer for this writer to go on.
    pub(super) async fn run(
        mut self,
        first: Option<Wish>,
        wishes: &mut mpsc::UnboundedReceiver<Wish>,
    ) -> Result<()> {
        let spec = self.settings.backup.as_ref().map(|backup| &backup.spec);
        let period =
            spec.and_then(|spec| spec.delta_period).map_or(DELTA_PERIOD, pawl_api::Duration::get);
        let (mut looks, mut due) = (interval(BETWEEN_LOOKS), Instant::now());
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        if let Some(wish) = first {
            self.grant(wish).await?;
        }
        loop {
            tokio::select! {
                changes = self.changes.next() => self.take(changes?).await?,
                Some(wish) = wishes.recv() => self.grant(wish).await?,
                result = self.fulls.end() => self.note_full(result),
                now = looks.tick() => {
                    let Status { leader, header, .. } = self.etcd_status().await?;
                    // With no leader, nobody else will save these.
                    if leader == 0 {
                        return self.save_all().await;
                    } else if leader != header.member_id || self.member.settings()? != self.settings {
                        return Ok(());
                    }
                    if now + BETWEEN_LOOKS / 2 >= due {
                        due = now + period;
                        self.save_all().await?;
                        self.notice_new_users().await;
                    }
                    self.begin_full_if_due().await?;
                }
            }
        }
    }

    async fn grant(&mut self, wish: Wish) -> Result<()> {
        match wish {
            Wish::Flush(done) => self.save_all().await.map(|()| _ = done.send(())),
            Wish::Snapshot(done) => {
                self.fulls.ask(done);
                self.begin_full_if_due().await
            }
        }
    }

    async fn etcd_status(&mut self) -> Result<Status> {
        in_time(async { Ok(self.client.status().await?) }).await
    }

    /// The last revision that has been seen whole.
    fn seen(&self) -> i64 {
        self.saved + self.unsaved.len() as i64 - i64::from(self.is_mid_revision)
    }

    async fn take(&mut self, changes: Option<Changes>) -> Result<()> {
        let changes = changes.context("etcd ended the watch")?;
        if changes.compact_revision > 0 {
            return self.skip_to_present().await;
        }
        ensure!(!changes.is_cancelled, "etcd cancelled the watch: {}", changes.cancel_reason);
        let leases: Vec<_> = changes.events.iter().map(|event| event.kv.lease).collect();
        self.leases.learn(&mut self.client, leases).await;
        for event in changes.events {
            let number = event.kv.mod_revision;
            if self.unsaved.last().is_none_or(|last| last.number != number) {
                self.is_mid_revision = false;
                if number != self.seen() + 1 {
                    return self.skip_to_present().await;
                } else if self.unsaved_bytes >= LARGEST_DELTA {
                    self.save().await?;
                }
                self.unsaved.push(Revision {
                    number,
                    seen_at: Timestamp::now().as_millisecond(),
                    events: Vec::new(),
                });
            }
            self.unsaved_bytes += size_of_val(&event) + event.encoded_len();
            self.unsaved
                .last_mut()
                .into_iter()
                .zip([event])
                .for_each(|(last, event)| last.events.push(event));
            self.is_mid_revision = changes.is_fragment;
        }
        Ok(())
    }

    /// etcd no longer has the next revision. Only a full snapshot mends the chain.
    async fn skip_to_present(&mut self) -> Result<()> {
        tracing::warn!(after = self.seen(), "revisions were compacted before they were backed up");
        self.save().await?;
        let entry = self.entry(Kind::Full, 0);
        let entry = Entry { revision: self.etcd_status().await?.header.revision, ..entry };
        full::save(self.member.connect().await?, &self.store, &entry).await?;
        self.note_full(Ok(entry));
        (self.saved, self.unsaved_bytes, self.is_mid_revision) = (entry.revision, 0, false);
        self.unsaved.clear();
        self.changes = self.client.watch(self.saved + 1).await?;
        Ok(())
    }

    /// Saves all that etcd has at this moment.
    async fn save_all(&mut self) -> Result<()> {
        let (now, revision) = (Timestamp::now(), self.etcd_status().await?.header.revision);
        while self.seen() < revision {
            let changes =
                timeout(LONGEST_LAG, self.changes.next()).await.context("the watch has stalled")?;
            self.take(changes?).await?;
        }
        self.save().await?;
        let mut status = self.status.lock();
        let status = status.get_or_insert_default();
        // Deltas alone restore nothing.
        if status.full_snapshot_at.is_some() {
            (status.revision, status.current_at) = (Some(self.saved), Some(whole_seconds(now)));
            status.failure = self.fulls.failure();
        }
        Ok(())
    }

    /// Saves the revisions that are whole.
    async fn save(&mut self) -> Result<()> {
        let entry = self.entry(Kind::Delta { first: self.saved + 1 }, self.seen());
        let revisions: Vec<_> =
            self.unsaved.drain(..(entry.revision - self.saved) as usize).collect();
        if !revisions.is_empty() {
            let delta = Delta {
                leases: self.leases.for_delta(&mut self.client, &revisions).await?,
                revisions,
            };
            self.store.put(&entry, blocking(move || delta.pack()).await?).await?;
            (self.saved, self.unsaved_bytes) = (entry.revision, 0);
        }
        Ok(())
    }

    fn entry(&self, kind: Kind, revision: i64) -> Entry {
        Entry { timeline: self.timeline, revision, kind, time: Timestamp::now(), size: 0 }
    }

    async fn notice_new_users(&mut self) {
        // Asking goes through raft, and so fails while a leader is being chosen.
        if let Ok(revision) = in_time(async { Ok(self.client.auth_revision().await?) }).await {
            self.fulls.note_users(revision);
        }
    }

    /// The deltas reach each snapshot, so that the one before can stand in for it.
    async fn begin_full_if_due(&mut self) -> Result<()> {
        if self.fulls.is_due() {
            self.save_all().await?;
            let client = in_time(self.member.connect()).await?;
            self.fulls.begin(client, self.store.clone(), self.entry(Kind::Full, self.saved));
        }
        Ok(())
    }

    fn note_full(&self, result: Result<Entry, String>) {
        let mut status = self.status.lock();
        let status = status.get_or_insert_default();
        status.failure = result.as_ref().err().cloned();
        if let Ok(entry) = result {
            tracing::info!(%entry, "saved a full snapshot");
            status.full_snapshot_at = Some(whole_seconds(entry.time));
            status.current_at = status.current_at.clone().max(status.full_snapshot_at.clone());
            status.revision = status.revision.max(Some(entry.revision));
        }
    }
}
