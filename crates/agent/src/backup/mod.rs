//! Backups: full snapshots and deltas, written by the agent beside the leader.

mod audit;
mod backlog;
mod cipher;
mod compare;
pub(crate) mod delta;
pub(crate) mod full;
mod fulls;
pub(crate) mod import;
mod leases;
mod packing;
pub(crate) mod progress;
mod resume;
mod store;
mod writer;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use pawl_agent_protocol::Timeline;
use pawl_agent_protocol::schedule::{DEFAULT_DELTA_PERIOD, delta_period};
use pawl_agent_protocol::settings::Settings;
use pawl_api::etcd::BackupStatus;
use pawl_base::retry::Backoff;
use pawl_etcd::Client;
use tokio::sync::{mpsc, oneshot};

use super::member::{Member, in_time};
use progress::Progress;
use writer::Writer;

pub(crate) use cipher::WrongKey;
pub(crate) use store::{BrokenBackup, Damaged, Store};

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// Of a watch.
const LONGEST_LAG: Duration = Duration::from_secs(30);
const STEADY_AFTER: Duration = Duration::from_secs(120);
/// With etcd's own time to answer, this stays within the controller's patience.
const TIME_TO_CATCH_UP: Duration = Duration::from_millis(1500);

pub(crate) struct Backups {
    progress: Mutex<Progress>,
    requests: mpsc::UnboundedSender<WriterRequest>,
    received: tokio::sync::Mutex<mpsc::UnboundedReceiver<WriterRequest>>,
}

/// Dropping one refuses it.
enum WriterRequest {
    Flush(oneshot::Sender<()>),
    Snapshot(oneshot::Sender<String>),
}

impl Default for Backups {
    fn default() -> Self {
        let (requests, received) = mpsc::unbounded_channel();
        Self { progress: Mutex::default(), requests, received: received.into() }
    }
}

impl Backups {
    pub(crate) fn status(&self) -> Option<BackupStatus> {
        self.progress.lock().report()
    }

    /// Saves a revision that the controller is about to hear of.
    ///
    /// It never restores by itself to less than it has heard of, so under steady writes it would
    /// otherwise stop at most losses. A longer period than the default asks for fewer requests, and is kept to.
    pub(crate) async fn catch_up_to(&self, revision: i64, member: &Member) {
        let is_behind =
            |it: BackupStatus| it.failure.is_none() && it.revision.is_some_and(|it| it < revision);
        let is_frequent = |it: Settings| {
            delta_period(it.backup.as_ref().map(|it| &it.spec)) <= DEFAULT_DELTA_PERIOD
        };
        // A writer that is only slow is waited for too, so that the controller hears at once when it has caught up.
        let status = self.progress.lock().status.clone();
        if status.is_some_and(is_behind) && member.settings().is_ok_and(is_frequent) {
            _ = tokio::time::timeout(TIME_TO_CATCH_UP, self.flush()).await;
        }
    }

    /// Saves what etcd has by now, if this agent is the writer.
    pub(crate) async fn flush(&self) {
        let (done, answer) = oneshot::channel();
        _ = self.requests.send(WriterRequest::Flush(done));
        _ = answer.await;
    }

    /// Returns where it is. Without a store, the volume keeps the last one.
    pub(crate) async fn snapshot(&self, member: &Member) -> Result<String> {
        let client = in_time(member.connect()).await?;
        if member.settings()?.backup.is_none() {
            return full::save_on_volume(client, member.volume().root()).await;
        }
        let (done, answer) = oneshot::channel();
        _ = self.requests.send(WriterRequest::Snapshot(done));
        answer.await.map_err(|_| match self.status().and_then(|status| status.failure) {
            Some(failure) => anyhow!(failure),
            None => anyhow!("this member is not the leader"),
        })
    }

    /// Runs for as long as etcd does.
    pub(crate) async fn keep(&self, member: &Member, timeline: Timeline) -> Infallible {
        let mut requests = self.received.lock().await;
        self.progress.lock().status = None;
        let (mut backoff, mut client, mut request) = (Backoff::between_requests(), None, None);
        loop {
            let mut delay = BETWEEN_LOOKS;
            if let Ok(true) = in_time(is_writer(member, &mut client)).await {
                self.progress.lock().status.get_or_insert_default();
                // It holds those who wait for a snapshot, and they must find the failure once it goes.
                let (began, mut writer) = (Instant::now(), None);
                let writing = async {
                    let begun = Writer::begin(member, timeline, &self.progress).await?;
                    writer.insert(begun).run(request.take(), &mut requests).await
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
            drop(request);
            request = tokio::time::timeout(delay, requests.recv()).await.ok().flatten();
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
