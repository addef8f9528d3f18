//! Checks the store periodically, since objects can vanish and another cluster can start to use it.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pawl_agent_protocol::{Entry, Timeline, plan};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};

use super::{Store, resume};

/// The interval and the timeout together stay within the two minutes in which a lost object must be noticed.
const BETWEEN_AUDITS: Duration = Duration::from_secs(30);
const LONGEST_AUDIT: Duration = Duration::from_secs(60);

pub(super) struct Audits {
    due: Instant,
    running: JoinSet<Result<()>>,
}

impl Audits {
    pub(super) fn new() -> Self {
        Self { due: Instant::now() + BETWEEN_AUDITS, running: JoinSet::new() }
    }

    pub(super) fn make_due(&mut self) {
        self.due = Instant::now();
    }

    /// Starts an audit that the store belongs to `own`, and that `full`, if any, and the deltas reach revision `saved`.
    pub(super) fn begin_if_due(
        &mut self,
        store: &Store,
        own: Timeline,
        full: Option<Entry>,
        saved: i64,
    ) {
        if self.running.is_empty() && self.due <= Instant::now() {
            self.due = Instant::now() + BETWEEN_AUDITS;
            let store = store.clone();
            self.running.spawn(async move {
                let result = timeout(LONGEST_AUDIT, audit(&store, own, full, saved)).await;
                result.with_context(|| format!("cannot list {} in time", store.url))?
            });
        }
    }

    /// Waits for the running audit. Never returns if there is none.
    pub(super) async fn end(&mut self) -> Result<()> {
        match self.running.join_next().await {
            Some(joined) => joined?,
            None => std::future::pending().await,
        }
    }
}

/// Lists only the objects since `full` unless they look wrong, since a backup has tens of thousands.
async fn audit(store: &Store, own: Timeline, full: Option<Entry>, saved: i64) -> Result<()> {
    let Some(full) = full else { return resume::own_entries(store, own).await.map(drop) };
    let is_whole = |entries: &[Entry]| {
        entries.iter().any(|entry| entry.is_same_object(&full))
            && plan::restores_to(entries, own, saved)
    };
    if !store.timelines().await?.into_iter().any(|other| plan::displaces(other, own))
        && is_whole(&store.list_from(own, full.revision + 1).await?)
    {
        return Ok(());
    }
    ensure!(
        is_whole(&resume::own_entries(store, own).await?),
        "{} has lost objects that a restore to revision {saved} needs",
        store.url
    );
    Ok(())
}
