//! Lets a pass publish progress while a long action runs, and cut the action short when its inputs change.

use pawl_cluster::wake::Wakeups;
use pawl_cluster::{Error, Progress};
use tokio_util::sync::CancellationToken;

/// The callbacks that a pass provides while one of its actions runs.
pub trait Supervisor: Send {
    fn has_new_inputs(&self) -> impl Future<Output = bool> + Send;

    /// Publishes what the action waits for.
    fn show(&mut self, progress: String) -> impl Future<Output = Result<(), Error>> + Send;
}

/// The channels between a running action and its pass.
#[derive(Clone)]
pub struct Supervision {
    pub progress: Progress,
    /// Cancelled when the inputs have changed, so that the action can stop and the next pass can begin.
    pub superseded: CancellationToken,
    wakeups: Wakeups,
}

impl Supervision {
    pub fn new(wakeups: Wakeups) -> Self {
        Self { progress: Progress::default(), superseded: CancellationToken::new(), wakeups }
    }

    pub async fn run<T>(
        &mut self,
        mut supervisor: impl Supervisor,
        action: impl Future<Output = T>,
    ) -> T {
        let (done, mut progress) = (CancellationToken::new(), self.progress.subscribe());
        let act = async {
            let _done = done.drop_guard_ref();
            action.await
        };
        // This loop is never cancelled during a write, since a dropped request could take effect after a later one.
        let watch = async {
            loop {
                tokio::select! {
                    biased;
                    () = done.cancelled() => return,
                    () = self.wakeups.next() => {
                        if Box::pin(supervisor.has_new_inputs()).await {
                            self.superseded.cancel();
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
