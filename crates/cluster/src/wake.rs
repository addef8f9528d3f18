//! Waking a task when an object that it cares about changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pawl_api::Key;
use tokio::sync::watch;

/// Wakes one task. Wake-ups merge, and one that comes while the task is busy is kept.
#[derive(Clone)]
pub struct Waker(watch::Sender<()>);

/// The task's side of a [`Waker`]. Each clone sees every wake-up.
#[derive(Clone)]
pub struct Wakeups(watch::Receiver<()>);

pub fn channel() -> (Waker, Wakeups) {
    let (sender, receiver) = watch::channel(());
    (Waker(sender), Wakeups(receiver))
}

impl Waker {
    pub fn wake(&self) {
        self.0.send_replace(());
    }
}

impl Wakeups {
    pub async fn next(&mut self) {
        if self.0.changed().await.is_err() {
            std::future::pending().await
        }
    }

    /// Discards pending wake-ups. Call it before reading the state, so that no later change is missed.
    pub fn clear(&mut self) {
        self.0.mark_unchanged();
    }
}

/// Which names in a key's namespace a subscription covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    Exact,
    Prefix,
}

/// The tasks that care about objects of one kind.
#[derive(Clone, Default)]
pub struct Subscribers(Arc<Mutex<Table>>);

#[derive(Default)]
struct Table {
    last_id: u64,
    listeners: BTreeMap<(Match, Key, u64), Listener>,
    /// The version of the last change that was delivered. A new listener may have missed any change up to it.
    reached: Version,
}

struct Listener {
    waker: Waker,
    /// The version of the newest change that the listener may not have seen.
    unread: Version,
}

/// A numeric resourceVersion. These increase within one resource, so they can be compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(u128);

impl Version {
    /// Compares as newer than any real version.
    pub const UNKNOWN: Self = Self(u128::MAX);

    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }
}

impl Listener {
    fn tell(&mut self, version: Version) {
        self.unread = self.unread.max(version);
        self.waker.wake();
    }
}

/// Wake-ups stop when this is dropped.
pub struct Subscription {
    subscribers: Subscribers,
    entry: (Match, Key, u64),
}

impl Subscribers {
    pub fn add(&self, scope: Match, key: Key, waker: &Waker) -> Subscription {
        let mut table = self.0.lock();
        table.last_id += 1;
        let entry = (scope, key, table.last_id);
        let listener = Listener { waker: waker.clone(), unread: table.reached };
        table.listeners.insert(entry.clone(), listener);
        Subscription { subscribers: self.clone(), entry }
    }

    pub fn wake(&self, changed: &Key) {
        self.wake_at(changed, Version::UNKNOWN);
    }

    pub(crate) fn wake_at(&self, changed: &Key, version: Version) {
        let mut table = self.0.lock();
        table.reached = version;
        let last = |scope| (scope, changed.clone(), u64::MAX);
        let exact =
            table.listeners.range_mut((Match::Exact, changed.clone(), 0)..=last(Match::Exact));
        exact.for_each(|(_, listener)| listener.tell(version));
        let namespace_start = (Match::Prefix, Key::new(&changed.namespace, ""), 0);
        table
            .listeners
            .range_mut(namespace_start..=last(Match::Prefix))
            .filter(|((_, prefix, _), _)| changed.name.starts_with(&prefix.name))
            .for_each(|(_, listener)| listener.tell(version));
    }

    /// Wakes every listener, for when any change up to `reached` may have been missed.
    pub(crate) fn wake_all(&self, reached: Version) {
        let mut table = self.0.lock();
        table.reached = reached;
        table.listeners.values_mut().for_each(|listener| listener.tell(Version::UNKNOWN));
    }

    pub fn is_empty(&self) -> bool {
        self.0.lock().listeners.is_empty()
    }
}

impl Subscription {
    /// Whether the object may have changed after version `seen`, even before the subscription began.
    /// Each change is reported once.
    pub(crate) fn take_change(&self, seen: Version) -> bool {
        let mut table = self.subscribers.0.lock();
        table.listeners.get_mut(&self.entry).is_some_and(|it| std::mem::take(&mut it.unread) > seen)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.subscribers.0.lock().listeners.remove(&self.entry);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_a_change_after_the_reading_counts_even_one_from_before_subscribing() {
        let (subscribers, (waker, _), key) =
            (Subscribers::default(), channel(), Key::new("a", "web"));
        subscribers.wake_at(&key, Version(10));
        let subscribe = || subscribers.add(Match::Exact, key.clone(), &waker);
        assert!(subscribe().take_change(Version(9)));

        let subscription = subscribe();
        assert!(!subscription.take_change(Version(11)));
        subscribers.wake_at(&key, Version(11));
        subscribers.wake_at(&Key::new("a", "other"), Version(12));
        assert!(!subscription.take_change(Version(11)));
        subscribers.wake_at(&key, Version(13));
        assert!(subscription.take_change(Version(11)) && !subscription.take_change(Version(11)));
        subscribers.wake_all(Version(5));
        assert!(subscription.take_change(Version(13)));
    }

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
            subscribers.wake_all(Version::UNKNOWN);
            assert!(wakeups.next().now_or_never().is_none() && subscribers.is_empty());
        }
    }
}
