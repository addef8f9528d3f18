//! Backups: full snapshots and deltas, written by the agent beside the leader.

pub(super) mod delta;
pub(super) mod full;
mod fulls;
mod leases;
mod names;
pub(super) mod plan;
mod resume;
mod store;
mod writer;

use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use parking_lot::Mutex;
use pawl_api::etcd::BackupStatus;
use tokio::sync::{mpsc, oneshot};

use super::member::{Member, in_time};
use super::protocol::Timeline;
use crate::etcd::Client;
use crate::runtime::retry::Backoff;
pub(crate) use fulls::schedule;
pub(super) use store::{Damaged, Store};
use writer::Writer;

const BETWEEN_LOOKS: Duration = Duration::from_millis(500);
/// Of a watch.
const LONGEST_LAG: Duration = Duration::from_secs(30);
const STEADY_AFTER: Duration = Duration::from_secs(120);

pub(super) struct Backups {
    /// `None` unless this agent is the writer.
    status: Mutex<Option<BackupStatus>>,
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
        Self { status: Mutex::default(), wishes, received: received.into() }
    }
}

impl Backups {
    pub(super) fn status(&self) -> Option<BackupStatus> {
        self.status.lock().clone()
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
        let (mut backoff, mut client, mut wish) = (Backoff::between_requests(), None, None);
        loop {
            let mut delay = BETWEEN_LOOKS;
            if let Ok(true) = in_time(is_writer(member, &mut client)).await {
                self.status.lock().get_or_insert_default();
                let began = Instant::now();
                let writing = async {
                    Writer::begin(member, timeline, &self.status)
                        .await?
                        .run(wish.take(), &mut wishes)
                        .await
                };
                if let Err(error) = writing.await {
                    tracing::warn!("cannot back up: {error:#}");
                    self.status.lock().get_or_insert_default().failure = Some(format!("{error:#}"));
                    if began.elapsed() > STEADY_AFTER {
                        backoff.reset();
                    }
                    delay = backoff.next().max(delay);
                }
            } else {
                *self.status.lock() = None;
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
