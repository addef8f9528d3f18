//! Waking a task when an object that it cares about changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::Key;

/// Wakes one task. Wake-ups merge, and one that comes while the task is busy is kept.
#[derive(Clone)]
pub(crate) struct Waker(watch::Sender<()>);

/// The task's side of a [`Waker`]. Each clone sees every wake-up.
#[derive(Clone)]
pub(crate) struct Wakeups(watch::Receiver<()>);

pub(crate) fn channel() -> (Waker, Wakeups) {
    let (sender, receiver) = watch::channel(());
    (Waker(sender), Wakeups(receiver))
}

impl Waker {
    pub(crate) fn wake(&self) {
        self.0.send_replace(());
    }
}

impl Wakeups {
    pub(crate) async fn next(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Forgets the wake-ups so far. Call it before reading the facts that they were about.
    pub(crate) fn clear(&mut self) {
        self.0.mark_unchanged();
    }
}

/// Which names in a key's namespace a subscription covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Match {
    Exact,
    Prefix,
}

/// The tasks that care about objects of one kind.
#[derive(Clone, Default)]
pub(crate) struct Subscribers(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    last_id: u64,
    wakers: BTreeMap<(Match, Key, u64), Waker>,
}

/// Wake-ups stop when this is dropped.
pub(crate) struct Subscription {
    subscribers: Subscribers,
    entry: (Match, Key, u64),
}

impl Subscribers {
    pub(crate) fn add(&self, scope: Match, key: Key, waker: &Waker) -> Subscription {
        let mut table = self.0.lock();
        table.last_id += 1;
        let entry = (scope, key, table.last_id);
        table.wakers.insert(entry.clone(), waker.clone());
        Subscription { subscribers: self.clone(), entry }
    }

    pub(crate) fn wake(&self, changed: &Key) {
        let table = self.0.lock();
        let exact = table
            .wakers
            .range((Match::Exact, changed.clone(), 0)..=(Match::Exact, changed.clone(), u64::MAX));
        let namespace_start = Key::new(&changed.namespace, "");
        let by_prefix = table
            .wakers
            .range((Match::Prefix, namespace_start, 0)..=(Match::Prefix, changed.clone(), u64::MAX))
            .filter(|((_, prefix, _), _)| changed.name.starts_with(&prefix.name));
        exact.chain(by_prefix).for_each(|(_, waker)| waker.wake());
    }

    pub(crate) fn wake_all(&self) {
        self.0.lock().wakers.values().for_each(Waker::wake);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.lock().wakers.is_empty()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.subscribers.0.lock().wakers.remove(&self.entry);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_matching_changes_wake_and_only_while_subscribed() {
        for (scope, namespace, name, expected) in [
            (Match::Exact, "a", "web", true),
            (Match::Exact, "a", "web-1", false),
            (Match::Exact, "b", "web", false),
            (Match::Prefix, "a", "web", true),
            (Match::Prefix, "a", "web-1", true),
            (Match::Prefix, "a", "worker", false),
            (Match::Prefix, "b", "web-1", false),
        ] {
            let (subscribers, (waker, mut wakeups)) = (Subscribers::default(), channel());
            let subscription = subscribers.add(scope, Key::new("a", "web"), &waker);
            subscribers.wake(&Key::new(namespace, name));
            assert_eq!(
                wakeups.next().now_or_never().is_some(),
                expected,
                "{scope:?} {namespace}/{name}"
            );

            drop(subscription);
            subscribers.wake_all();
            assert!(wakeups.next().now_or_never().is_none() && subscribers.is_empty());
        }
    }
}
