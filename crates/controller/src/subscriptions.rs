//! The changes that wake an object's task.

use std::sync::Arc;

use pawl_api::Key;
use pawl_cluster::wake::{self, Subscription, Waker, Wakeups};

use super::{Store, Stored};

/// The subscriptions of one pass. They stay active until the end of the object's next pass.
pub struct Subscriptions {
    waker: Waker,
    active: Vec<Subscription>,
}

impl Subscriptions {
    pub(crate) fn new(waker: Waker) -> Self {
        Self { waker, active: Vec::new() }
    }

    /// For one-off work outside an object's task.
    pub fn detached() -> (Self, Wakeups) {
        let (waker, wakeups) = wake::channel();
        (Self::new(waker), wakeups)
    }

    pub fn add(&mut self, subscribe: impl FnOnce(&Waker) -> Subscription) {
        self.active.push(subscribe(&self.waker));
    }

    /// An empty set that wakes the same task.
    pub fn fresh(&self) -> Self {
        Self::new(self.waker.clone())
    }

    /// Reads an object from a store, and wakes this task when it changes, comes or goes.
    pub fn track<K: Stored>(&mut self, store: &Store<K>, key: &Key) -> Option<Arc<K>> {
        self.add(|waker| store.subscribe(key, waker));
        store.get(key)
    }
}
