//! Keeps an object's status true during a pass, and notices when the pass is out of date.

use std::sync::Arc;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::events::Notice;
use super::store::{Store, Stored};
use super::wake::Wakeups;
use crate::cluster::{Error, Progress};

impl<K: Stored> Store<K> {
    /// Writes the status if it has changed, and then sends the events. They go out even if the write
    /// fails, since no later pass would tell of what this one has done.
    pub(crate) async fn publish<S: Serialize + PartialEq>(
        &self,
        object: &K,
        old: Option<&S>,
        new: &S,
        notices: impl IntoIterator<Item = Notice>,
    ) -> Result<(), Error> {
        let written =
            if old == Some(new) { Ok(()) } else { self.write_status(object, new).await.map(drop) };
        for notice in notices {
            self.announce(object, notice).await;
        }
        written
    }
}

/// For a pass that publishes more than once.
pub(crate) struct Publisher<'a, K, S> {
    store: &'a Store<K>,
    status_of: fn(&K) -> Option<&S>,
    /// With the status as it was last written.
    pub(crate) published: Arc<K>,
}

impl<'a, K: Stored, S: Serialize + PartialEq> Publisher<'a, K, S> {
    pub(crate) fn new(
        store: &'a Store<K>,
        object: Arc<K>,
        status_of: fn(&K) -> Option<&S>,
    ) -> Self {
        Self { store, status_of, published: object }
    }

    /// Writes the status if it has changed, and then sends the events. If the write fails, they are kept.
    pub(crate) async fn publish(
        &mut self,
        status: &S,
        notices: &mut Vec<Notice>,
    ) -> Result<(), Error> {
        if (self.status_of)(&self.published) != Some(status) {
            self.published = self.store.write_status(&self.published, status).await?;
        }
        self.announce(notices).await;
        Ok(())
    }

    pub(crate) async fn announce(&self, notices: &mut Vec<Notice>) {
        for notice in std::mem::take(notices) {
            self.store.announce(&self.published, notice).await;
        }
    }
}

/// A pass, while one of its actions runs.
pub(crate) trait Supervisor: Send {
    fn has_new_inputs(&self) -> impl Future<Output = bool> + Send;

    /// Publishes what the action waits for.
    fn show(&mut self, progress: String) -> impl Future<Output = Result<(), Error>> + Send;
}

/// How an action and its pass reach each other.
#[derive(Clone)]
pub(crate) struct Supervision {
    pub(crate) progress: Progress,
    /// Cancelled when the inputs have changed, so that carrying on would only delay the new ones.
    pub(crate) overtaken: CancellationToken,
    wakeups: Wakeups,
}

impl Supervision {
    pub(crate) fn new(wakeups: Wakeups) -> Self {
        Self { progress: Progress::default(), overtaken: CancellationToken::new(), wakeups }
    }

    pub(crate) async fn run<T>(
        &mut self,
        mut supervisor: impl Supervisor,
        action: impl Future<Output = T>,
    ) -> T {
        let (done, mut progress) = (CancellationToken::new(), self.progress.subscribe());
        let act = async {
            let _done = done.drop_guard_ref();
            action.await
        };
        // It stops only between writes: one that was dropped midway could land after a later one.
        let watch = async {
            loop {
                tokio::select! {
                    biased;
                    () = done.cancelled() => return,
                    () = self.wakeups.next() => {
                        if Box::pin(supervisor.has_new_inputs()).await {
                            self.overtaken.cancel();
                        }
                    }
                    Ok(()) = progress.changed() => {
                        let news = progress.borrow_and_update().clone();
                        if let Err(error) = Box::pin(supervisor.show(news)).await {
                            tracing::debug!(%error, "cannot publish progress");
                        }
                    }
                }
            }
        };
        let (result, ()) = tokio::join!(act, watch);
        self.progress.send_replace(String::new());
        result
    }
}
