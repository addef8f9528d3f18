//! Lets a pass publish progress while a long action runs, and cut the action short when its inputs change.

use pawl_cluster::wake::Wakeups;
use pawl_cluster::{Error, Progress};
use tokio_util::sync::CancellationToken;

/// A pass, while one of its actions runs.
pub trait Supervisor: Send {
    fn has_new_inputs(&self) -> impl Future<Output = bool> + Send;

    /// Publishes what the action waits for.
    fn show(&mut self, progress: String) -> impl Future<Output = Result<(), Error>> + Send;
}

/// How an action and its pass reach each other.
#[derive(Clone)]
pub struct Supervision {
    pub progress: Progress,
    /// Cancelled when the inputs have changed, so that carrying on would only delay the new ones.
    pub overtaken: CancellationToken,
    wakeups: Wakeups,
}

impl Supervision {
    pub fn new(wakeups: Wakeups) -> Self {
        Self { progress: Progress::default(), overtaken: CancellationToken::new(), wakeups }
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
