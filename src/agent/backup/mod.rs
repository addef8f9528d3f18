//! Backups: full snapshots and deltas, written by the agent beside the leader.

mod audit;
mod backlog;
mod cipher;
mod compare;
pub(super) mod delta;
pub(super) mod full;
mod fulls;
pub(super) mod import;
mod leases;
mod names;
mod packing;
pub(super) mod plan;
mod progress;
mod resume;
mod retention;
mod store;
mod writer;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use pawl_api::etcd::{Backup, BackupStatus};
use tokio::sync::{mpsc, oneshot};

use super::member::{Member, in_time};
use super::protocol::Timeline;
use super::settings::Settings;
use crate::etcd::Client;
use crate::runtime::retry::Backoff;
pub(super) use cipher::WrongKey;
pub(crate) use fulls::{next_after, parse_schedule, schedule};
use progress::Progress;
pub(crate) use store::address;
pub(super) use store::{Damaged, Store, Unsound};
use writer::Writer;

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// Of a watch.
const LONGEST_LAG: Duration = Duration::from_secs(30);
const STEADY_AFTER: Duration = Duration::from_secs(120);
const DELTA_PERIOD: Duration = Duration::from_secs(5);
/// With etcd's own time to answer, this stays within the controller's patience.
const TIME_TO_CATCH_UP: Duration = Duration::from_millis(1500);

pub(crate) fn delta_period(backup: Option<&Backup>) -> Duration {
    backup.and_then(|backup| backup.delta_period).map_or(DELTA_PERIOD, pawl_api::Duration::get)
}

pub(super) struct Backups {
    progress: Mutex<Progress>,
    wishes: mpsc::UnboundedSender<Wish>,
    received: tokio::sync::Mutex<mpsc::UnboundedReceiver<Wish>>,
}

/// Dropping one refuses it.
enum Wish {
    Flush(oneshot::Sender<()>),
    Snapshot(oneshot::Sender<String>),
}

impl Default for Backups {
    fn default() -> Self {
        let (wishes, received) = mpsc::unbounded_channel();
        Self { progress: Mutex::default(), wishes, received: received.into() }
    }
}

impl Backups {
    pub(super) fn status(&self) -> Option<BackupStatus> {
        self.progress.lock().report()
    }

    /// Saves a revision that the controller is about to hear of.
    ///
    /// It never restores by itself to less than it has heard of, so under steady writes it would
    /// otherwise stop at most losses. A longer period than the default asks for fewer requests, and is kept to.
    pub(super) async fn catch_up_to(&self, revision: i64, member: &Member) {
        let is_behind =
            |it: BackupStatus| it.failure.is_none() && it.revision.is_some_and(|it| it < revision);
        let is_frequent =
            |it: Settings| delta_period(it.backup.as_ref().map(|it| &it.spec)) <= DELTA_PERIOD;
        // A writer that is only slow is waited for too, so that the controller hears at once when it has caught up.
        let status = self.progress.lock().status.clone();
        if status.is_some_and(is_behind) && member.settings().is_ok_and(is_frequent) {
            _ = tokio::time::timeout(TIME_TO_CATCH_UP, self.flush()).await;
        }
    }

    /// Saves what etcd has by now, if this agent is the writer.
    pub(super) async fn flush(&self) {
        let (done, answer) = oneshot::channel();
        _ = self.wishes.send(Wish::Flush(done));
        _ = answer.await;
    }

    /// Returns where it is. Without a store, the volume keeps the last one.
    pub(super) async fn snapshot(&self, member: &Member) -> Result<String> {
        let client = in_time(member.connect()).await?;
        if member.settings()?.backup.is_none() {
            return full::save_on_volume(client, member.volume().root()).await;
        }
        let (done, answer) = oneshot::channel();
        _ = self.wishes.send(Wish::Snapshot(done));
        answer.await.map_err(|_| match self.status().and_then(|status| status.failure) {
            Some(failure) => anyhow!(failure),
            None => anyhow!("this member is not the leader"),
        })
    }

    /// Runs for as long as etcd does.
    pub(super) async fn keep(&self, member: &Member, timeline: Timeline) -> Infallible {
        let mut wishes = self.received.lock().await;
        self.progress.lock().status = None;
        let (mut backoff, mut client, mut wish) = (Backoff::between_requests(), None, None);
        loop {
            let mut delay = BETWEEN_LOOKS;
            if let Ok(true) = in_time(is_writer(member, &mut client)).await {
                self.progress.lock().status.get_or_insert_default();
                // It holds those who wait for a snapshot, and they must find the failure once it goes.
                let (began, mut writer) = (Instant::now(), None);
                let writing = async {
                    let begun = Writer::begin(member, timeline, &self.progress).await?;
                    writer.insert(begun).run(wish.take(), &mut wishes).await
                };
                if let Err(error) = writing.await {
                    tracing::warn!("cannot back up: {error:#}");
                    self.progress.lock().status.get_or_insert_default().failure =
                        Some(format!("{error:#}"));
                    if began.elapsed() > STEADY_AFTER {
                        backoff.reset();
                    }
                    delay = backoff.next().max(delay);
                }
            } else {
                self.progress.lock().status = None;
            }
            drop(wish);
            wish = tokio::time::timeout(delay, wishes.recv()).await.ok().flatten();
        }
    }
}

async fn is_writer(member: &Member, kept: &mut Option<Client>) -> Result<bool> {
    member.settings()?.backup.context("there is no store")?;
    let mut client = match kept.take() {
        Some(client) => client,
        None => member.connect().await?,
    };
    let status = client.status().await?;
    *kept = Some(client);
    Ok(status.leader == status.header.member_id)
}
