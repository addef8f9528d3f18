//! Restores the backup beside the running member, and compares the keys with etcd's at the same revision.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use parking_lot::Mutex;
use pawl_agent_protocol::plan::{self, Plan, Target};
use pawl_agent_protocol::settings::Settings;
use pawl_agent_protocol::{Rehearsing, State, Timeline, store_address};
use pawl_api::etcd::{Rehearsal, RehearsalResult};
use pawl_api::meta::Time;
use pawl_etcd::KeysHash;

use super::backup::{BrokenBackup, Damaged, Store, WrongKey};
use super::member::{Member, in_time};
use super::supervisor::Supervisor;
use super::{restore, room};

const LONGEST: Duration = Duration::from_secs(1800);

#[derive(Default)]
pub(crate) struct Rehearsals(Mutex<Option<Rehearsing>>);

impl Rehearsals {
    pub(crate) fn last(&self) -> Option<Rehearsing> {
        self.0.lock().clone()
    }
}

pub(crate) fn begin(supervisor: Arc<Supervisor>, at: Timestamp) -> Result<()> {
    let State::Running { timeline, .. } = supervisor.state() else { bail!("etcd does not run") };
    let (settings, mut ended) = (supervisor.member.settings()?, Rehearsal::default());
    ended.store = settings.backup.as_ref().map(|it| store_address(&it.spec.store));
    let before = supervisor.rehearsals.0.lock().replace(Rehearsing::Running);
    ensure!(before != Some(Rehearsing::Running), "a rehearsal is under way");
    tokio::spawn(async move {
        (ended.result, ended.message) = tokio::select! {
            biased;
            // Give up if etcd stops: the member's next start or restore clears the work folder and needs the space.
            () = supervisor.stopped() => (RehearsalResult::Skipped, "etcd stopped meanwhile".to_owned()),
            () = tokio::time::sleep(LONGEST) => {
                (RehearsalResult::Skipped, format!("it was not done after {} minutes", LONGEST.as_secs() / 60))
            }
            found = rehearse(&supervisor.member, &settings, timeline) => match found {
                Ok(message) => (RehearsalResult::Verified, message),
                Err(error) => (result_of(&error), format!("{error:#}")),
            },
        };
        tracing::info!(result = %ended.result, "rehearsed a restore: {}", ended.message);
        ended.began_at = Some(Time(at));
        *supervisor.rehearsals.0.lock() = Some(Rehearsing::Ended(ended));
    });
    Ok(())
}

/// Only a known fault of the backup fails a rehearsal. Store or machine errors may be transient, and skip it.
fn result_of(error: &anyhow::Error) -> RehearsalResult {
    match error.is::<Damaged>() || error.is::<WrongKey>() || error.is::<BrokenBackup>() {
        true => RehearsalResult::Failed,
        false => RehearsalResult::Skipped,
    }
}

async fn rehearse(member: &Member, settings: &Settings, timeline: Timeline) -> Result<String> {
    let store = Store::own(settings)?.context("this shard has no backup")?;
    let Some(plan) = plan::restore(&store.list_from(timeline, 0).await?, Target::Newest, &[])
    else {
        bail!(BrokenBackup(format!("{} holds no full snapshot to restore from", store.url)));
    };
    let (mut client, size) = in_time(async {
        let mut client = member.connect().await?;
        client.catch_up().await?;
        let size = client.status().await?.size;
        Ok((client, size))
    })
    .await?;
    room::check(&member.volume(), size.cast_unsigned())?;
    // Hash the live keys first, since the revision may be compacted by the end of the restore.
    let live = client.hash_keys(plan.reaches()).await;
    let live = live.with_context(|| format!("cannot read etcd's revision {}", plan.reaches()))?;
    compare(member, &store, &plan, live).await
}

async fn compare(member: &Member, store: &Store, plan: &Plan, live: KeysHash) -> Result<String> {
    let (scratch, revision) = (member.volume().scratch()?, plan.reaches());
    let mut etcd = restore::try_out(member, store, plan, scratch.path()).await?;
    let restored = etcd.client.hash_keys(revision).await?;
    drop(etcd.client);
    etcd.server.stop().await?;
    ensure!(
        restored == live,
        BrokenBackup(format!(
            "at revision {revision} the backup has {restored}, but the member {} has {live}",
            member.name
        ))
    );
    Ok(format!("at revision {revision} the backup has {restored}, as etcd does"))
}
