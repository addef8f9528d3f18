//! Writes the backup while this member is the leader, resuming where the store ends.
//!
//! Two writers can overlap briefly when the leader changes. That does no harm: both write what raft has committed,
//! under names that say which revisions an object holds.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use pawl_agent_protocol::settings::Settings;
use pawl_agent_protocol::{Entry, Kind, Timeline};
use pawl_api::meta::whole_seconds;
use pawl_base::blocking;
use pawl_etcd::{AuthStatus, Changes, Client, ResponseStream, Status};
use prost::Message;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::audit::Audits;
use super::backlog::Backlog;
use super::delta::{Delta, Revision};
use super::fulls::{Full, FullSnapshots, Saved};
use super::leases::Leases;
use super::resume::{self, Position};
use super::{BETWEEN_LOOKS, LONGEST_LAG, Progress, Store, WriterRequest, compare, full};
use crate::member::{Member, in_time};

/// How often the store is probed while there is nothing to write.
const BETWEEN_PROBES: Duration = Duration::from_secs(5);
const AUTH_NOT_SAVED: &str =
    "no full snapshot is known to hold etcd's users and roles as they are now";
/// A delta is written early once it has this many bytes.
const LARGEST_DELTA: usize = 4 << 20;

pub(super) struct Writer<'a> {
    member: &'a Member,
    timeline: Timeline,
    settings: Settings,
    store: Store,
    progress: &'a Mutex<Progress>,
    client: Client,
    changes: ResponseStream<Changes>,
    leases: Leases,
    /// The last revision in the store.
    saved: i64,
    /// The revisions after `saved`.
    unsaved: Vec<Revision>,
    unsaved_bytes: usize,
    /// More events of the last unsaved revision are still to come.
    is_mid_revision: bool,
    fulls: FullSnapshots,
    /// The replay cost since the last snapshot began. Resetting it then is safe, since a failed snapshot is retried.
    backlog: Backlog,
    /// The snapshot that the deltas build on. Without it they restore nothing.
    last_full: Option<Full>,
    /// The existing backup was written for other age keys, but is otherwise usable.
    has_new_keys: bool,
    /// etcd's auth status as last seen.
    auth: Option<AuthStatus>,
    audits: Audits,
}

impl<'a> Writer<'a> {
    pub(super) async fn begin(
        member: &'a Member,
        timeline: Timeline,
        progress: &'a Mutex<Progress>,
    ) -> Result<Self> {
        let settings = member.settings()?;
        let (Some(backup), Some(store)) = (&settings.backup, Store::own(&settings)?) else {
            bail!("there is no store")
        };
        let mut client = in_time(member.connect()).await?;
        let Position { saved, last_full, is_for_other_keys, backlog } =
            resume::position(&store, &mut client, timeline).await?;
        let for_these_keys = last_full.filter(|_| !is_for_other_keys);
        let fulls = FullSnapshots::new(&backup.spec, for_these_keys.map(|entry| entry.time))?;
        let recipients = for_these_keys.map(|_| store.cipher.recipients());
        let last_full = progress.lock().resume(last_full, recipients);
        let (changes, leases, unsaved) =
            (client.watch(saved + 1).await?, Leases::default(), Vec::new());
        Ok(Self {
            member,
            timeline,
            settings,
            store,
            progress,
            client,
            changes,
            leases,
            saved,
            unsaved,
            unsaved_bytes: 0,
            is_mid_revision: false,
            fulls,
            backlog,
            last_full,
            has_new_keys: is_for_other_keys,
            auth: None,
            audits: Audits::new(),
        })
    }

    /// Returns when this member is no longer the leader, or the settings have changed.
    pub(super) async fn run(
        &mut self,
        first: Option<WriterRequest>,
        requests: &mut mpsc::UnboundedReceiver<WriterRequest>,
    ) -> Result<()> {
        let period = pawl_agent_protocol::schedule::delta_period(
            self.settings.backup.as_ref().map(|it| &it.spec),
        );
        let (mut looks, mut due) = (interval(BETWEEN_LOOKS), Instant::now());
        looks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        if let Some(request) = first {
            self.grant(request).await?;
        }
        loop {
            tokio::select! {
                changes = self.changes.next() => self.take(changes?).await?,
                Some(request) = requests.recv() => self.grant(request).await?,
                saved = self.fulls.end() => self.end_full(saved),
                result = self.audits.end() => result?,
                now = looks.tick() => {
                    let Status { leader, header, .. } = self.etcd_status().await?;
                    // With no leader, no other agent will save the remaining revisions.
                    if leader == 0 {
                        return self.save_all().await;
                    } else if leader != header.member_id || self.member.settings()? != self.settings {
                        return Ok(());
                    }
                    if now + BETWEEN_LOOKS / 2 >= due {
                        due = now + period;
                        self.look_at_auth().await;
                        self.save_all().await?;
                    }
                    self.begin_full_if_due().await?;
                    self.probe_if_due().await?;
                    let full = self.last_full.map(|it| it.entry);
                    self.audits.begin_if_due(&self.store, self.timeline, full, self.saved);
                }
            }
        }
    }

    async fn grant(&mut self, request: WriterRequest) -> Result<()> {
        match request {
            WriterRequest::Flush(done) => {
                self.save_all().await?;
                _ = done.send(());
                Ok(())
            }
            WriterRequest::Snapshot(done) => {
                self.fulls.ask(done);
                self.begin_full_if_due().await
            }
        }
    }

    async fn etcd_status(&mut self) -> Result<Status> {
        in_time(async { Ok(self.client.status().await?) }).await
    }

    /// The last revision whose events have all been received.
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

    /// Takes a full snapshot and resumes after it, for when etcd has compacted the next revision away.
    async fn skip_to_present(&mut self) -> Result<()> {
        tracing::warn!(after = self.seen(), "revisions were compacted before they were backed up");
        self.save().await?;
        self.look_at_auth().await;
        let entry = self.entry(Kind::Full, 0);
        let entry = Entry { revision: self.etcd_status().await?.header.revision, ..entry };
        self.save_full(self.member.connect().await?, entry).await?;
        self.note_full(Full { entry, auth: self.auth });
        (self.saved, self.unsaved_bytes, self.is_mid_revision) = (entry.revision, 0, false);
        self.unsaved.clear();
        self.backlog = Backlog::default();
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
        // Report progress only once etcd's auth status is known, since the snapshot may lack its users and roles.
        if self.last_full.is_some() && self.auth.is_some() {
            let mut progress = self.progress.lock();
            let status = progress.status.get_or_insert_default();
            (status.revision, status.current_at) = (Some(self.saved), Some(whole_seconds(now)));
            status.failure = self.failure();
        }
        Ok(())
    }

    /// Saves the complete revisions as one delta.
    async fn save(&mut self) -> Result<()> {
        let entry = self.entry(Kind::Delta { first: self.saved + 1 }, self.seen());
        let revisions: Vec<_> =
            self.unsaved.drain(..(entry.revision - self.saved) as usize).collect();
        if !revisions.is_empty() {
            self.backlog.add(&revisions);
            let delta = Delta {
                leases: self.leases.for_delta(&mut self.client, &revisions).await?,
                revisions,
            };
            let cipher = self.store.cipher.clone();
            self.store.put(&entry, blocking(move || delta.pack(&cipher)).await?).await?;
            (self.saved, self.unsaved_bytes) = (entry.revision, 0);
            self.progress.lock().note_answer();
        }
        Ok(())
    }

    fn entry(&self, kind: Kind, revision: i64) -> Entry {
        let (time, packing) = (Timestamp::now(), self.store.cipher.packing());
        Entry { timeline: self.timeline, revision, kind, time, size: 0, packing }
    }

    async fn probe_if_due(&mut self) -> Result<()> {
        let is_due = self.progress.lock().silence() >= BETWEEN_PROBES;
        if let Some(full) = self.last_full.filter(|_| is_due) {
            self.store.probe(&full.entry).await?;
            self.progress.lock().note_answer();
            // Check auth here too: a long delta period may lose recent keys, but must not lose changes to users.
            self.look_at_auth().await;
        }
        Ok(())
    }

    async fn look_at_auth(&mut self) {
        // The request goes through raft, and so fails during a leader election.
        if let Ok(auth) = in_time(async { Ok(self.client.auth_status().await?) }).await {
            self.auth = Some(auth);
        }
        if self.is_auth_unsaved() {
            self.fulls.make_due();
        }
    }

    fn is_auth_unsaved(&self) -> bool {
        self.last_full.zip(self.auth).is_some_and(|(full, auth)| full.lacks(auth))
    }

    fn failure(&self) -> Option<String> {
        self.fulls.failure().or(self.is_auth_unsaved().then(|| AUTH_NOT_SAVED.to_owned()))
    }

    /// Saves the deltas first, so that the previous snapshot and the deltas can replace the new one if it is damaged.
    async fn begin_full_if_due(&mut self) -> Result<()> {
        let is_early = self.backlog.calls_for_snapshot() && self.fulls.has_room_for_another();
        if !is_early && !self.fulls.is_due() {
            return Ok(());
        }
        self.look_at_auth().await;
        self.save_all().await?;
        match self.last_full.filter(|last| last.entry.revision == self.saved) {
            // An idle cluster needs no new snapshot, but retention must still run.
            Some(last) if !is_early && self.fulls.is_optional() => {
                self.fulls.begin(async { Ok(()) }, self.store.clone(), last);
            }
            _ => {
                let client = in_time(self.member.connect()).await?;
                let full = Full { entry: self.entry(Kind::Full, self.saved), auth: self.auth };
                self.fulls.begin(self.save_full(client, full.entry), self.store.clone(), full);
                self.backlog = Backlog::default();
            }
        }
        Ok(())
    }

    fn save_full(&self, client: Client, entry: Entry) -> impl Future<Output = Result<()>> + use<> {
        let (store, volume) = (self.store.clone(), self.member.volume());
        let continues_backup = self.last_full.is_some() || self.has_new_keys;
        async move {
            match continues_backup {
                true => compare::save_if_unchanged(client, &store, &entry, &volume).await,
                false => full::save(client, &store, &entry).await,
            }
        }
    }

    /// Updates the status before answering callers, who read the cause of a failure from it.
    fn end_full(&mut self, saved: Option<Saved>) {
        if let Some(saved) = &saved {
            self.note_full(saved.full);
        }
        {
            let mut progress = self.progress.lock();
            let status = progress.status.get_or_insert_default();
            status.failure = self.failure();
            if let Some(saved) = &saved {
                status.retention_failure.clone_from(&saved.retention_failure);
            }
        }
        self.fulls.answer(saved.as_ref());
        self.audits.make_due();
    }

    fn note_full(&mut self, full: Full) {
        let entry = full.entry;
        if self.last_full.is_none_or(|last| last.entry != entry) {
            tracing::info!(%entry, "saved a full snapshot");
        }
        // A background snapshot can finish after a newer one from `skip_to_present`.
        if self.last_full.is_some_and(|last| last.entry.revision > entry.revision) {
            return;
        }
        let mut progress = self.progress.lock();
        (self.last_full, progress.last_full) = (Some(full), Some(full));
        progress.note_answer();
        let status = progress.status.get_or_insert_default();
        status.encrypted_for = self.store.cipher.recipients();
        status.full_snapshot_at = Some(whole_seconds(entry.time));
        status.current_at = status.current_at.clone().max(status.full_snapshot_at.clone());
        status.revision = status.revision.max(Some(entry.revision));
    }
}
