//! Backups: full snapshots and deltas, written by the agent beside the leader.

mod audit;
mod backlog;
mod cipher;
mod compare;
mod connector;
pub(crate) mod delta;
pub(crate) mod full;
mod fulls;
mod identity;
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
/// How long to wait for etcd's watch to deliver a revision.
const LONGEST_LAG: Duration = Duration::from_secs(30);
const STEADY_AFTER: Duration = Duration::from_secs(120);
/// Added to the agent's timeouts for etcd, this stays within the controller's timeout for a report.
const TIME_TO_CATCH_UP: Duration = Duration::from_millis(1500);

pub(crate) struct Backups {
    progress: Mutex<Progress>,
    requests: mpsc::UnboundedSender<WriterRequest>,
    received: tokio::sync::Mutex<mpsc::UnboundedReceiver<WriterRequest>>,
}

/// A request to the backup writer. Dropping it tells the caller that it failed.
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

    /// Backs up `revision` before it is reported to the controller.
    ///
    /// The controller never restores automatically to less than a reported revision, so without this a busy cluster
    /// could rarely recover by itself. It is skipped if the user has chosen a longer delta period than the default.
    pub(crate) async fn catch_up_to(&self, revision: i64, member: &Member) {
        let is_behind =
            |it: BackupStatus| it.failure.is_none() && it.revision.is_some_and(|it| it < revision);
        let is_frequent = |it: Settings| {
            delta_period(it.backup.as_ref().map(|it| &it.spec)) <= DEFAULT_DELTA_PERIOD
        };
        // Read the raw status, in which a slow store is no failure, so that the controller sees a catch-up at once.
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

    /// Takes a full snapshot and returns its location. Without a store, the latest one is kept on the volume.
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

    /// Writes backups whenever this member is the leader. Runs for as long as etcd does.
    pub(crate) async fn keep(&self, member: &Member, timeline: Timeline) -> Infallible {
        let mut requests = self.received.lock().await;
        self.progress.lock().status = None;
        let (mut backoff, mut client, mut request) = (Backoff::between_requests(), None, None);
        loop {
            let mut delay = BETWEEN_LOOKS;
            if let Ok(true) = in_time(is_writer(member, &mut client)).await {
                self.progress.lock().status.get_or_insert_default();
                // `writer` must be dropped after the failure is recorded: that wakes snapshot callers, who then read
                // it.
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
                    delay = backoff.next_delay().max(delay);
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
