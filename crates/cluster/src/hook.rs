//! Waits for a hook, on a watch of its own.

use std::sync::Arc;

use futures::StreamExt;
use kube::api::WatchEvent;
use parking_lot::Mutex;
use pawl_base::retry::Backoff;
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::request::Call;
use super::wait::{Explainer, UnreadyObject};
use super::watches::{GIVE_UP_AFTER, RENEW_AFTER};
use super::{Cluster, Error, Health, ObjectId, Progress, WaitError, text};

type States = futures::stream::BoxStream<'static, Option<Value>>;
/// The resourceVersion from which the next watch resumes, so that no change is missed. `None` if it has expired.
type Position = Arc<Mutex<Option<String>>>;

impl Cluster {
    /// Waits for a hook's Job or Pod to end.
    ///
    /// The watch delivers whole objects, because a hook that is deleted when it ends could not be read afterwards.
    pub async fn wait_for_hook(
        &self,
        id: &ObjectId,
        live: Value,
        timeout: pawl_api::Duration,
        progress: &Progress,
    ) -> Result<(), WaitError> {
        let deadline = Instant::now() + timeout.get();
        let mut states =
            self.states_of(id, text(&live["metadata"]["resourceVersion"]).to_owned()).boxed();
        let mut hook = UnreadyObject::new(id.clone(), live, String::new());
        let (mut explainer, mut exists) = (Explainer::new(), true);
        loop {
            match Health::of_hook(&hook.live) {
                Health::Current => return Ok(()),
                Health::InProgress(_) if !exists => {
                    return Err(WaitError::Failed(format!("{id} was deleted before it ended")));
                }
                Health::InProgress(reason) => hook.reason = reason,
                Health::Failed(reason) => {
                    hook.reason = reason;
                    return Err(WaitError::Failed(self.explain(&[&hook]).await));
                }
            }
            explainer.waker.wake();
            let hooks = [&hook];
            let state = tokio::select! {
                Some(state) = states.next() => state?,
                () = explainer.keep_explaining(self, &hooks, progress) => continue,
                // Read once more before timing out, in case the watch has silently stalled.
                () = sleep_until(deadline) => match self.find(id).await? {
                    Some(live) if !matches!(Health::of_hook(&live), Health::InProgress(_)) => Some(live),
                    _ => return Err(WaitError::TimedOut(timeout, self.explain(&[&hook]).await)),
                },
            };
            match state {
                Some(live) => hook.live = live,
                None => exists = false,
            }
        }
    }

    /// Each state of an object after a resourceVersion. A deletion gives the last state, then `None`.
    pub(crate) fn states_of(
        &self,
        id: &ObjectId,
        from: String,
    ) -> impl futures::Stream<Item = Result<Option<Value>, Error>> {
        let start = (Arc::new(Mutex::new(Some(from))), Backoff::between_requests(), Instant::now());
        let watches = futures::stream::unfold(start, async |(position, mut backoff, due)| {
            if due.elapsed() > RENEW_AFTER / 2 {
                backoff.reset();
            }
            sleep_until(due).await;
            let (from, due) = (position.lock().clone(), Instant::now() + backoff.next_delay());
            let states = match from {
                Some(from) => self.watch_one(id, from, position.clone()).await,
                None => self.catch_up(id, position.clone()).await,
            };
            let states = match states {
                Ok(states) => states.map(Ok).boxed(),
                Err(error) if error.code() == Some(403) => {
                    futures::stream::iter([Err(error)]).boxed()
                }
                Err(error) => {
                    position.lock().take_if(|_| error.has_lost_position());
                    futures::stream::empty().boxed()
                }
            };
            Some((states, (position, backoff, due)))
        });
        watches.flatten()
    }

    /// Reads the object's current state, then watches it from there.
    async fn catch_up(&self, id: &ObjectId, position: Position) -> Result<States, Error> {
        let live = self.find(id).await?;
        let later = match live {
            // A watch without a resourceVersion begins with the current state.
            Some(_) => self.watch_one(id, String::new(), position).await?,
            None => futures::stream::empty().boxed(),
        };
        Ok(futures::stream::iter([live]).chain(later).boxed())
    }

    /// Ends when the watch does, for whatever reason.
    async fn watch_one(
        &self,
        id: &ObjectId,
        from: String,
        position: Position,
    ) -> Result<States, Error> {
        let call =
            Call::collection(&self.resource(&id.api_version, &id.kind).await?, &id.namespace)?
                .query("watch", "true")
                .query("allowWatchBookmarks", "true")
                .query("fieldSelector", format!("metadata.name={}", id.name))
                .query("timeoutSeconds", RENEW_AFTER.as_secs().to_string())
                .query("resourceVersion", from);
        let request = call.build(self.impersonated.as_ref())?;
        let events = self.shared.client.request_events::<Value>(request).await?;
        let read = move |event: kube::Result<WatchEvent<Value>>| {
            let version =
                |live: &Value| Some(text(&live["metadata"]["resourceVersion"]).to_owned());
            let (reached, states) = match event.map_err(Error::from) {
                Ok(WatchEvent::Added(live) | WatchEvent::Modified(live)) => {
                    (version(&live), Some(vec![Some(live)]))
                }
                Ok(WatchEvent::Deleted(last)) => (version(&last), Some(vec![Some(last), None])),
                Ok(WatchEvent::Bookmark(mark)) => {
                    (Some(mark.metadata.resource_version), Some(Vec::new()))
                }
                Err(error) if !error.has_lost_position() => return None,
                Ok(WatchEvent::Error(_)) | Err(_) => (None, None),
            };
            *position.lock() = reached;
            states
        };
        let states = events.map(read).take_while(|states| std::future::ready(states.is_some()));
        let states = states.flat_map(|states| futures::stream::iter(states.unwrap_or_default()));
        Ok(states.take_until(sleep(GIVE_UP_AFTER)).boxed())
    }
}
