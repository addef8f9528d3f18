//! Waits for objects to become healthy or be deleted. It relies on watches, and polls only for kinds not yet served.

mod deadline;
mod jobs;

use std::time::Duration;

use pawl_base::retry::Backoff;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::json::{items, text};
use super::{Cluster, Error, Health, HealthRules, ObjectId};
use crate::wake::{self, Subscription, Version, Waker, Wakeups};
use deadline::Deadline;
use jobs::JobWatches;

/// How long to wait before the first progress message, so that short waits skip the diagnosis.
const EXPLAIN_AFTER: Duration = Duration::from_secs(1);
/// Limits the rate of progress messages, since pods and events change in bursts.
const BETWEEN_EXPLANATIONS: Duration = Duration::from_secs(1);
/// Debounces reads, since a controller often changes an object several times in a row.
const TIME_TO_SETTLE: Duration = Duration::from_millis(50);
const BETWEEN_POLLS: Duration = Duration::from_secs(3);
const MOST_EXPLAINED: usize = 5;

/// The channel on which a wait publishes what it is waiting for.
pub type Progress = watch::Sender<String>;

#[derive(Clone, Copy)]
pub enum Goal<'a> {
    Healthy(&'a HealthRules),
    Gone,
}

#[derive(Debug, thiserror::Error)]
pub enum WaitError {
    #[error("{0}")]
    Failed(String),
    #[error("timed out after {0} waiting for {1}")]
    TimedOut(pawl_api::Duration, String),
    #[error(transparent)]
    Cluster(#[from] Error),
}

/// An object that has not reached its goal, as it was last read.
pub(crate) struct UnreadyObject {
    id: ObjectId,
    pub(crate) live: Value,
    pub(crate) reason: String,
}

/// An object being waited for. It is read again only when its watch reports a change.
struct Awaited {
    object: UnreadyObject,
    /// `None` while its kind is not served.
    subscription: Option<Subscription>,
    must_read: bool,
}

impl UnreadyObject {
    /// Drops `managedFields` to save memory: they are half of an object, and a thousand objects may be waiting.
    pub(crate) fn new(id: ObjectId, mut live: Value, reason: String) -> Self {
        if let Some(metadata) = live.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        Self { id, live, reason }
    }
}

impl Awaited {
    fn is_out_of_date(&mut self) -> bool {
        let seen = Version::parse(text(&self.object.live["metadata"]["resourceVersion"]));
        let subscription = self.subscription.as_ref();
        self.must_read |= subscription.is_none_or(|it| it.take_change(seen.unwrap_or_default()));
        self.must_read
    }
}

impl Goal<'_> {
    fn judge(self, id: &ObjectId, uid: &Value, live: Option<&Value>) -> Health {
        match (self, live) {
            (Self::Healthy(rules), Some(live)) if id.is_job() => jobs::judge(rules, live),
            (Self::Healthy(rules), Some(live)) => rules.judge(live),
            (Self::Healthy(_), None) => Health::InProgress("it does not exist".to_owned()),
            (Self::Gone, Some(live)) if live["metadata"]["uid"] == *uid => {
                let finalizers: Vec<&str> =
                    items(&live["metadata"]["finalizers"]).iter().map(text).collect();
                Health::InProgress(format!(
                    "it is being deleted (finalizers: [{}])",
                    finalizers.join(", ")
                ))
            }
            (Self::Gone, _) => Health::Current,
        }
    }
}

impl Cluster {
    /// Waits until each object has reached the goal. Each comes with its last known state, or null if there is none.
    pub async fn wait_for(
        &self,
        goal: Goal<'_>,
        objects: Vec<(ObjectId, Value)>,
        timeout: pawl_api::Duration,
        progress: &Progress,
    ) -> Result<(), WaitError> {
        let (waker, mut changes) = wake::channel();
        let mut deadline = Deadline::new(self, goal, &waker, timeout.get());
        let mut awaited = Vec::new();
        for (id, live) in objects {
            let (reason, must_read) = match goal.judge(&id, &live["metadata"]["uid"], Some(&live)) {
                _ if live.is_null() => (String::new(), true),
                Health::Current => continue,
                Health::InProgress(reason) => (reason, matches!(goal, Goal::Gone)),
                Health::Failed(reason) => (reason, true),
            };
            let resource = self.resource_in_any_version(&id).await?;
            let subscription = resource.map(|it| self.subscribe(&it, id.key(), &waker));
            awaited.push(Awaited {
                object: UnreadyObject::new(id, live, reason),
                subscription,
                must_read,
            });
        }
        let (mut explainer, mut backoff) = (Explainer::new(), Backoff::between_requests());
        let mut jobs = JobWatches::new(self, goal);
        loop {
            awaited.iter().for_each(|it| jobs.follow(&it.object));
            changes.clear();
            for it in &awaited {
                Box::pin(deadline.follow(&it.object)).await;
            }
            let is_over = Instant::now() >= deadline.at();
            awaited.iter_mut().for_each(|it| it.must_read |= is_over);
            let reading =
                Box::pin(self.read_again(goal, &mut awaited, &mut jobs, &mut deadline)).await;
            let lagging: Vec<_> = awaited.iter().map(|it| &it.object).collect();
            match reading {
                Ok(()) if lagging.is_empty() => return Ok(()),
                Ok(()) if is_over => {
                    return Err(WaitError::TimedOut(
                        timeout,
                        Box::pin(self.explain(&lagging)).await,
                    ));
                }
                Ok(()) => {}
                Err(WaitError::Cluster(error))
                    if error.code() != Some(403) && Instant::now() < deadline.at() =>
                {
                    sleep(backoff.next_delay()).await;
                    continue;
                }
                Err(error) => return Err(error),
            }
            let has_unserved = awaited.iter().any(|it| it.subscription.is_none());
            explainer.waker.wake();
            tokio::select! {
                biased;
                () = explainer.keep_explaining(self, &lagging, progress) => {}
                () = async { changes.next().await; sleep(TIME_TO_SETTLE).await } => {}
                () = jobs.next_end() => {}
                // A kind cannot be watched before its CRD is there.
                () = sleep(BETWEEN_POLLS), if has_unserved => {}
                () = sleep_until(deadline.at()) => {}
            }
        }
    }

    /// Reads the objects that have changed, and removes from `awaited` those that have reached the goal.
    async fn read_again(
        &self,
        goal: Goal<'_>,
        awaited: &mut Vec<Awaited>,
        jobs: &mut JobWatches<'_>,
        deadline: &mut Deadline<'_>,
    ) -> Result<(), WaitError> {
        for index in (0..awaited.len()).rev() {
            if !(awaited[index].is_out_of_date() || jobs.has_news(&awaited[index].object)) {
                continue;
            }
            let Awaited { object, must_read, .. } = &mut awaited[index];
            let live = self.find(&object.id).await?;
            *must_read = false;
            let health = jobs.verdict(object, live.as_ref()).unwrap_or_else(|| {
                goal.judge(&object.id, &object.live["metadata"]["uid"], live.as_ref())
            });
            if let Some(live) = live {
                *object = UnreadyObject::new(object.id.clone(), live, String::new());
            }
            match health {
                Health::Current => drop(awaited.remove(index)),
                Health::InProgress(reason) => {
                    object.reason = reason;
                    jobs.follow(object);
                }
                Health::Failed(reason) => {
                    object.reason = reason;
                    // Ignore a failure during a drain, since a Deployment's progress deadline
                    // does not allow for drains.
                    if !deadline.is_draining(&object.id).await {
                        return Err(WaitError::Failed(self.explain(&[object]).await));
                    }
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn explain(&self, lagging: &[&UnreadyObject]) -> String {
        let mut parts = Vec::new();
        for UnreadyObject { id, live, reason } in lagging.iter().take(MOST_EXPLAINED) {
            parts.push(match self.diagnose(id, live).await {
                Some(cause) => format!("{id}: {reason}: {cause}"),
                None => format!("{id}: {reason}"),
            });
        }
        if lagging.len() > MOST_EXPLAINED {
            parts.push(format!("and {} more", lagging.len() - MOST_EXPLAINED));
        }
        parts.join("; ")
    }
}

/// Keeps a wait's progress message up to date, at a limited rate.
pub(crate) struct Explainer {
    pub(crate) waker: Waker,
    symptoms: Wakeups,
    subscriptions: Vec<[Subscription; 2]>,
    not_before: Instant,
}

impl Explainer {
    pub(crate) fn new() -> Self {
        let (waker, symptoms) = wake::channel();
        Self {
            waker,
            symptoms,
            subscriptions: Vec::new(),
            not_before: Instant::now() + EXPLAIN_AFTER,
        }
    }

    /// Never returns.
    pub(crate) async fn keep_explaining(
        &mut self,
        cluster: &Cluster,
        lagging: &[&UnreadyObject],
        progress: &Progress,
    ) {
        loop {
            sleep_until(self.not_before).await;
            self.symptoms.next().await;
            let explained = lagging.iter().take(MOST_EXPLAINED);
            self.subscriptions = explained
                .map(|object| cluster.subscribe_to_symptoms(&object.id, &self.waker))
                .collect();
            // Rate-limit this: listing pods and events is expensive, and many waits at once may mean a slow server.
            let explanation = cluster
                .shared
                .explaining
                .run(async { Box::pin(cluster.explain(lagging)).await })
                .await;
            let explanation = format!("waiting for {explanation}");
            self.not_before = Instant::now() + BETWEEN_EXPLANATIONS;
            progress
                .send_if_modified(|old| std::mem::replace(old, explanation.clone()) != explanation);
        }
    }
}
