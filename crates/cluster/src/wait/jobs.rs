//! Watches each awaited Job separately.
//! `ttlSecondsAfterFinished` can delete a Job the moment it ends, and then only the watch shows whether it completed.

use std::collections::HashMap;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use pawl_api::Key;
use serde_json::Value;

use super::{Goal, UnreadyObject};
use crate::{Cluster, Health, HealthRules, ObjectId, text};

const VANISHED: &str = "it was deleted before it was seen to complete";
const AWAITING_WATCH: &str = "it has been deleted";

pub(super) struct JobWatches<'a> {
    cluster: &'a Cluster,
    goal: Goal<'a>,
    running: FuturesUnordered<BoxFuture<'a, (Key, Watch)>>,
    watches: HashMap<Key, Watch>,
}

enum Watch {
    Running,
    /// The Job has ended, or is gone.
    Ended(Health),
    /// The user may read Jobs, but not watch them.
    Forbidden,
}

impl<'a> JobWatches<'a> {
    pub(super) fn new(cluster: &'a Cluster, goal: Goal<'a>) -> Self {
        Self { cluster, goal, running: FuturesUnordered::new(), watches: HashMap::new() }
    }

    /// Starts to follow the object from its last known state, if it is a Job that has been seen.
    pub(super) fn follow(&mut self, UnreadyObject { id, live, .. }: &UnreadyObject) {
        if let Goal::Healthy(rules) = self.goal
            && id.is_job()
            && !live.is_null()
            && !self.watches.contains_key(&id.key())
        {
            self.watches.insert(id.key(), Watch::Running);
            self.running.push(await_end(self.cluster, rules, id.clone(), live.clone()).boxed());
        }
    }

    /// Returns when one of the watches has come to its end.
    pub(super) async fn next_end(&mut self) {
        match self.running.next().await {
            Some((key, watch)) => drop(self.watches.insert(key, watch)),
            None => std::future::pending().await,
        }
    }

    pub(super) fn has_news(&self, object: &UnreadyObject) -> bool {
        matches!(self.watch_of(object), Some(Watch::Ended(_)))
            || (object.reason == AWAITING_WATCH
                && matches!(self.watch_of(object), Some(Watch::Forbidden)))
    }

    /// The Job's health according to its watch, or `None` if the caller should judge it from `live`.
    pub(super) fn verdict(&self, object: &UnreadyObject, live: Option<&Value>) -> Option<Health> {
        match (self.watch_of(object)?, live) {
            (Watch::Ended(health), _) => Some(health.clone()),
            (_, Some(_)) => None,
            (Watch::Running, None) => Some(Health::InProgress(AWAITING_WATCH.to_owned())),
            (Watch::Forbidden, None) => Some(Health::Failed(VANISHED.to_owned())),
        }
    }

    fn watch_of(&self, object: &UnreadyObject) -> Option<&Watch> {
        self.watches.get(&object.id.key()).filter(|_| object.id.is_job())
    }
}

/// Ignores `deletionTimestamp` for a finished Job, so that it keeps its result while it is being deleted.
pub(super) fn judge(rules: &HealthRules, live: &Value) -> Health {
    let mut live = live.clone();
    let is_deleted = live.pointer_mut("/metadata/deletionTimestamp").map(Value::take).is_some();
    match rules.judge(&live) {
        Health::InProgress(_) if is_deleted => Health::Failed(VANISHED.to_owned()),
        health => health,
    }
}

async fn await_end(
    cluster: &Cluster,
    rules: &HealthRules,
    id: ObjectId,
    live: Value,
) -> (Key, Watch) {
    let from = text(&live["metadata"]["resourceVersion"]).to_owned();
    let mut states =
        futures::stream::iter([Ok(Some(live))]).chain(cluster.states_of(&id, from)).boxed();
    let watch = loop {
        match states.next().await {
            Some(Ok(Some(live))) => match judge(rules, &live) {
                Health::InProgress(_) => {}
                health => break Watch::Ended(health),
            },
            Some(Ok(None)) => break Watch::Ended(Health::Failed(VANISHED.to_owned())),
            Some(Err(_)) | None => break Watch::Forbidden,
        }
    };
    (id.key(), watch)
}
