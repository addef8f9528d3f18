//! Builds the data of a new timeline's first member. Until that is complete, the old data is only read.

mod replay;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use pawl_agent_protocol::plan::{self, Plan, Target};
use pawl_agent_protocol::settings::{Settings, WithKeys};
use pawl_agent_protocol::{Entry, Founding, Source, Timeline};
use pawl_base::blocking;
use pawl_etcd::disk;

use self::replay::LeaseExpired;
use super::backup::{BrokenBackup, Damaged, Store, WrongKey, full, import};
use super::member::Member;
use super::server::{self, Identity, ScratchEtcd};
use super::volume;

/// A restore raises the revision by this much, so that it is above any revision that a client can have seen.
const BUMP: i64 = 10_000_000_000;
/// How often a replay is tried while leases expire under it.
const REPLAYS: usize = 5;

/// Receives progress messages.
type OnProgress<'a> = &'a (dyn Fn(String) + Sync);

struct RestoreJob<'a> {
    member: &'a Member,
    folder: PathBuf,
    tell: OnProgress<'a>,
}

/// The backup has nothing to start from.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct NoSnapshot(String);

pub(crate) async fn found(
    member: &Member,
    founding: &Founding,
    tell: OnProgress<'_>,
) -> Result<()> {
    let (settings, volume) = (member.settings()?, member.volume());
    let (store, job) = (Store::own(&settings)?, RestoreJob { member, folder: volume.job()?, tell });
    let listing = match &store {
        Some(store) => store.list().await,
        None => Ok(Vec::new()),
    };
    let newest = listing.iter().flatten().last().map(|entry| entry.timeline);
    let lineage = founding.previous.or(newest).map(|timeline| timeline.lineage);
    let is_ours = |entry: &Entry| Some(entry.timeline.lineage) == lineage;
    let listing = listing.map(|entries| entries.into_iter().filter(is_ours).collect::<Vec<_>>());
    let stored = listing.iter().flatten().last().copied();

    let database = match founding.source {
        Source::First => {
            listing.context("a new cluster starts only once its store is known to be empty")?;
            if let Some((Store { url, .. }, Entry { time, .. })) = store.zip(stored) {
                bail!(
                    "{url} holds a backup from {time:.0}. If the cluster that made it is gone, run `pawl etcd restore`; \
                     if not, choose another URL"
                );
            }
            job.first(&settings).await?
        }
        Source::Emptied => job.empty().await?,
        Source::Newest { use_own_data, at_least } => {
            let mut entries = match listing {
                Err(_) if use_own_data && at_least.is_none() => Vec::new(),
                listing if use_own_data => {
                    listing.context("anything newer that the backup has would be lost")?
                }
                listing => listing?,
            };
            let is_foreign =
                |entry: &Entry| founding.previous.is_some_and(|own| entry.timeline > own);
            if let Some(later) = stored.filter(|entry| is_foreign(entry) && at_least.is_some()) {
                bail!(
                    "another cluster has begun timeline {} in the store, and its revisions would be lost",
                    later.timeline
                );
            }
            entries.retain(|entry| !is_foreign(entry));
            let own = match use_own_data {
                true => Some(job.with_log_applied(volume.data()).await?),
                false => None,
            };
            job.newest(own, store.as_ref(), &entries, at_least).await?
        }
    };

    tell("writing the data directory".to_owned());
    let timeline = Timeline {
        number: founding.number.max(stored.map_or(0, |entry| entry.timeline.number + 1)),
        lineage: lineage.map_or_else(random, Ok)?,
    };
    let restored = disk::summarize(&database)?;
    let seen = founding.seen.max(stored.map_or(0, |entry| entry.revision)).max(restored.revision);
    let is_new = founding.source == Source::First && settings.restore_from.is_none();
    let bump = if is_new { 0 } else { seen + BUMP - restored.last_entry };
    let (built, token) = (job.folder.join("built"), timeline.to_string());
    let identity = Identity { name: &member.name, peer_url: &member.peer_url, token: &token };
    server::unpack(&database, &built, &identity, bump).await?;
    // Blocks on purpose: at an await, a Halt order could cancel the restore between the renames.
    volume.adopt(&built, timeline)?;
    tracing::info!(%timeline, revision = restored.revision, "built the data of a new timeline");
    Ok(())
}

/// Goes as far as a restore would before it touches a member, and counts the keys.
pub(crate) async fn rehearse(member: &Member) -> Result<()> {
    let store = Store::own(&member.settings()?)?.context("this shard has no backup")?;
    let said = parking_lot::Mutex::new(String::new());
    let tell = |line: String| {
        if std::mem::replace(&mut *said.lock(), line.clone()) != line {
            println!("{line}");
        }
    };
    let job = RestoreJob { member, folder: member.volume().job()?, tell: &tell };
    let database = job.restore(&store, &store.list().await?, Target::Newest, Some(0)).await?;
    let revision = disk::summarize(&database)?.revision;
    let mut etcd =
        ScratchEtcd::start(member, &job.folder.join("rehearsed"), Some(&database)).await?;
    println!(
        "the backup restores to revision {revision}, with {} keys",
        etcd.client.count_keys().await?
    );
    etcd.server.stop().await
}

/// Restores `plan` in `folder`, and runs an etcd on the result. A damaged object is an error, and is not skipped.
pub(crate) async fn try_out(
    member: &Member,
    store: &Store,
    plan: &Plan,
    folder: &Path,
) -> Result<ScratchEtcd> {
    check_loss(plan.reaches(), plan.missing.as_ref().map(|missing| *missing.end()), &[])?;
    let job = RestoreJob { member, folder: folder.to_owned(), tell: &|_| {} };
    let database = job.carry_out(store, plan, Target::Newest).await?;
    ScratchEtcd::start(member, &folder.join("rehearsed"), Some(&database)).await
}

impl RestoreJob<'_> {
    async fn first(&self, settings: &Settings) -> Result<PathBuf> {
        let Some(WithKeys { spec, credentials }) = &settings.restore_from else {
            return self.empty().await;
        };
        if let Some(name) = &spec.snapshot_file {
            let (store, file) =
                (Store::root(&spec.store, credentials)?, self.folder.join("snapshot"));
            let tell = |percent| (self.tell)(format!("downloading {name}: {percent}%"));
            return import::fetch(&store, name, &file, tell).await.map(|()| file);
        }
        let store = Store::open(&spec.store, credentials, &settings.shard)?;
        let time = spec.time.as_ref().map(|time| Target::Time(time.0));
        let target = spec.revision.map(Target::Revision).or(time).unwrap_or(Target::Newest);
        let entries = store.list().await?;
        if spec.snapshot_only {
            let snapshots = plan::snapshots_by(&entries, target);
            return self.restore(&store, &snapshots, Target::Newest, Some(0)).await;
        }
        self.restore(&store, &entries, target, Some(0)).await
    }

    /// The member's database. If its WAL is intact and has newer writes, a copy with those writes applied.
    async fn with_log_applied(&self, data: PathBuf) -> Result<PathBuf> {
        let (own, copy) = (disk::database_in(&data), self.folder.join("survivor"));
        let source = data.clone();
        match blocking(move || disk::check(&source)).await {
            Ok(checked) if checked.highest_revision > checked.database.revision => {}
            Ok(_) | Err(disk::Error::Damaged(_)) => return Ok(own),
            Err(error) => return Err(error.into()),
        }
        (self.tell)("replaying the member's WAL".to_owned());
        volume::copy_tree(&data, &copy).await.context("cannot copy the member's data")?;
        if ScratchEtcd::apply_log(self.member, &copy).await? {
            return Ok(disk::database_in(&copy));
        }
        tracing::warn!("etcd does not start from the member's WAL, so only its database is used");
        volume::remove(&copy)?;
        Ok(own)
    }

    /// The member's `own` database or the restored backup, whichever has the higher revision.
    async fn newest(
        &self,
        own: Option<PathBuf>,
        store: Option<&Store>,
        entries: &[Entry],
        at_least: Option<i64>,
    ) -> Result<PathBuf> {
        let Some(own) = own else {
            let store = store.context("no member's data can be used, and there is no backup; any files are still on the volumes")?;
            return self.restore(store, entries, Target::Newest, at_least).await;
        };
        let held = disk::summarize(&own)?.revision;
        let reachable = plan::restore(entries, Target::Newest, &[]).map(|plan| plan.reaches());
        if let Some(store) = store.filter(|_| reachable > Some(held)) {
            match self.restore(store, entries, Target::Newest, at_least).await {
                Ok(database) if disk::summarize(&database)?.revision > held => return Ok(database),
                // If the age key is lost and a loss is accepted, fall back to the member's own data.
                Err(error) if error.is::<WrongKey>() && at_least.is_none() => {}
                Err(error) if !error.is::<NoSnapshot>() => return Err(error),
                _ => {}
            }
        }
        let stored = entries.last().map_or(0, |entry| entry.revision);
        check_loss(held, at_least.map(|least| least.max(stored)), &[]).map(|()| own)
    }

    async fn empty(&self) -> Result<PathBuf> {
        let data = self.folder.join("empty");
        ScratchEtcd::start(self.member, &data, None).await?.server.stop().await?;
        Ok(disk::database_in(&data))
    }

    /// Restores the backup and returns the database. If an object turns out damaged, it plans again without it.
    async fn restore(
        &self,
        store: &Store,
        entries: &[Entry],
        target: Target,
        at_least: Option<i64>,
    ) -> Result<PathBuf> {
        let mut damaged: Vec<Damaged> = Vec::new();
        loop {
            let unusable: Vec<_> = damaged.iter().map(|it| it.entry).collect();
            let plan = plan::restore(entries, target, &unusable).ok_or_else(|| {
                NoSnapshot(format!(
                    "{} holds no full snapshot to restore from{}",
                    store.url,
                    because(&damaged)
                ))
            })?;
            let wanted = plan.missing.as_ref().map_or(0, |missing| *missing.end());
            check_loss(plan.reaches(), at_least.map(|least| least.max(wanted)), &damaged)?;
            match self
                .carry_out(store, &plan, target)
                .await
                .map_err(anyhow::Error::downcast::<Damaged>)
            {
                Ok(database) => return Ok(database),
                Err(Ok(found)) => {
                    tracing::warn!("{found}");
                    (self.tell)(found.to_string());
                    damaged.push(found);
                }
                Err(Err(error)) => return Err(error),
            }
        }
    }

    async fn carry_out(&self, store: &Store, plan: &Plan, target: Target) -> Result<PathBuf> {
        for _ in 1..REPLAYS {
            match self.load_and_replay(store, plan, target).await {
                Err(error) if error.is::<LeaseExpired>() => {
                    tracing::warn!("{error}; starting again")
                }
                result => return result,
            }
        }
        self.load_and_replay(store, plan, target).await
    }

    async fn load_and_replay(&self, store: &Store, plan: &Plan, target: Target) -> Result<PathBuf> {
        let (snapshot, data, entry) =
            (self.folder.join("snapshot"), self.folder.join("replayed"), plan.full);
        let tell = |size: u64| {
            (self.tell)(format!("downloading {entry}: {}%", size * 10 / entry.size.max(1) * 10))
        };
        full::fetch(store, &entry, &snapshot, tell).await?;
        let revision = match (read(&snapshot).await, target) {
            (Ok(found), Target::Revision(wanted)) if found.revision > wanted => {
                bail!(Damaged { entry, why: format!("it goes on to revision {}", found.revision) })
            }
            (Ok(found), _) if found.has_corruption_alarm => {
                bail!(Damaged { entry, why: "it was taken under the alarm CORRUPT".into() })
            }
            (Err(disk::Error::Damaged(why)), _) => bail!(Damaged { entry, why }),
            (found, _) => found?.revision,
        };
        if revision >= plan.reaches() {
            return Ok(snapshot);
        }
        (self.tell)("loading the snapshot".to_owned());
        volume::remove(&data)?;
        let mut etcd = ScratchEtcd::start(self.member, &data, Some(&snapshot)).await?;
        tokio::fs::remove_file(snapshot).await?;
        let renewer = self.member.connect_to(etcd.port).await?;
        let reached = tokio::select! {
            reached = replay::replay(&mut etcd.client, store, plan, revision, target, self.tell) => reached,
            error = replay::renew_leases(renewer) => Err(error),
        };
        drop(etcd.client);
        etcd.server.stop().await?;
        let (reached, database) = (reached?, disk::database_in(&data));
        replay::check_revision(disk::summarize(&database)?.revision, reached)?;
        Ok(database)
    }
}

async fn read(database: &Path) -> Result<disk::Database, disk::Error> {
    let database = database.to_owned();
    blocking(move || disk::read_database(&database)).await
}

fn check_loss(reaches: i64, wanted: Option<i64>, damaged: &[Damaged]) -> Result<()> {
    let Some(wanted) = wanted.filter(|wanted| *wanted > reaches) else { return Ok(()) };
    bail!(BrokenBackup(format!(
        "what can be restored ends at revision {reaches}, so revisions {} to {wanted} would be lost{}",
        reaches + 1,
        because(damaged)
    )))
}

fn because(damaged: &[Damaged]) -> String {
    damaged.iter().take(3).map(|it| format!("; {it}")).collect()
}

fn random() -> Result<u32> {
    let mut bytes = [0; 4];
    aws_lc_rs::rand::fill(&mut bytes).ok().context("no random numbers")?;
    Ok(u32::from_le_bytes(bytes))
}
