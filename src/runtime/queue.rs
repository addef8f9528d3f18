//! One small task for each object. It reconciles, then sleeps until it is woken or due.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::Timestamp;
use kube::Resource;
use pawl_api::helm::KubeConfig;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::Key;
use super::retry::{self, Backoff};
use super::slots::{Group, Slot, Slots};
use super::store::{Store, Stored, Triggers};
use super::wake::{self, Subscription, Waker, Wakeups};
use crate::cluster::Error;

/// An interval of zero must not make a busy loop.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

/// When an object's next pass is due, if nothing wakes it before.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Next {
    WhenWoken,
    Interval(pawl_api::Duration),
    At(Timestamp),
    Backoff,
    /// A failure must not make it look less often than it would have anyway.
    BackoffUpTo(pawl_api::Duration),
    /// The same, but not before the time that a server has asked for.
    Throttled(Timestamp, pawl_api::Duration),
}

/// Is told about each object, with its kind.
pub(crate) type Observer = Arc<dyn Fn(&str, &Key, Observation) + Send + Sync>;

#[derive(Clone, Copy)]
pub(crate) enum Observation {
    /// A pass took this long.
    Pass(Duration),
    /// It is Ready, after this long of not being so.
    Ready(Duration),
    Gone,
}

pub(crate) trait Reconciler: Send + Sync + 'static {
    type Kind: Stored;

    fn store(&self) -> &Store<Self::Kind>;

    /// The kubeconfig of the cluster that the object acts on, if that is not the controller's own.
    fn kube_config(_object: &Self::Kind) -> Option<&KubeConfig> {
        None
    }

    /// One pass. An error is logged, and the pass is repeated with backoff.
    fn reconcile(
        &self,
        object: Arc<Self::Kind>,
        turn: &mut Turn,
    ) -> impl Future<Output = Result<Next, Error>> + Send;
}

/// What a pass gets from its task.
pub(crate) struct Turn {
    pub(crate) slot: Slot,
    pub(crate) interests: Interests,
    /// Fires for whatever happened since this pass began.
    pub(crate) wakeups: Wakeups,
}

/// What should wake an object's task, until the end of its next pass.
pub(crate) struct Interests {
    waker: Waker,
    subscriptions: Vec<Subscription>,
}

impl Interests {
    /// For work that is done once, outside any task.
    pub(crate) fn detached() -> (Self, Wakeups) {
        let (waker, wakeups) = wake::channel();
        (Self { waker, subscriptions: Vec::new() }, wakeups)
    }

    pub(crate) fn add(&mut self, subscribe: impl FnOnce(&Waker) -> Subscription) {
        self.subscriptions.push(subscribe(&self.waker));
    }

    /// An empty set that wakes the same task.
    pub(crate) fn fresh(&self) -> Self {
        Self { waker: self.waker.clone(), subscriptions: Vec::new() }
    }

    /// Reads an object from a store, and wakes this task when it changes, comes or goes.
    pub(crate) fn track<K: Stored>(&mut self, store: &Store<K>, key: &Key) -> Option<Arc<K>> {
        self.add(|waker| store.subscribe(key, waker));
        store.get(key)
    }
}

/// Reconciles for ever. No object is ever in two passes at once.
pub(crate) async fn run<R: Reconciler>(
    reconciler: R,
    mut triggers: Triggers,
    concurrent: usize,
    observer: Observer,
) {
    let (reconciler, slots) = (Arc::new(reconciler), Arc::new(Slots::new(concurrent)));
    let mut wakers = HashMap::<Key, Waker>::new();
    let mut tasks = JoinSet::new();
    loop {
        let key = tokio::select! {
            Some(key) = triggers.recv() => key,
            Some(Ok(key)) = tasks.join_next() => {
                wakers.remove(&key);
                key
            }
            else => return,
        };
        if let Some(waker) = wakers.get(&key) {
            waker.wake();
        } else if own(&*reconciler, &key).is_some() || reconciler.store().is_own_unreadable(&key) {
            let (waker, wakeups) = wake::channel();
            wakers.insert(key.clone(), waker.clone());
            let kind = R::Kind::kind(&());
            let span = tracing::error_span!("reconcile", controllerKind = %kind, namespace = key.namespace, name = key.name);
            let task =
                tend(reconciler.clone(), slots.clone(), observer.clone(), key, (waker, wakeups));
            tasks.spawn(task.instrument(span));
        }
    }
}

fn own<R: Reconciler>(reconciler: &R, key: &Key) -> Option<Arc<R::Kind>> {
    reconciler.store().get(key).filter(|object| reconciler.store().is_ours(object))
}

fn group<R: Reconciler>(reconciler: &R, key: &Key) -> Group {
    let object = reconciler.store().get(key);
    let secret = object.as_deref().and_then(R::kube_config).and_then(|it| it.secret_ref.as_ref());
    Group { namespace: key.namespace.clone(), remote_cluster: secret.map(|it| it.name.clone()) }
}

/// Looks after one key until its object is gone.
async fn tend<R: Reconciler>(
    reconciler: Arc<R>,
    slots: Arc<Slots>,
    observer: Observer,
    key: Key,
    (waker, mut wakeups): (Waker, Wakeups),
) -> Key {
    let mut backoff = Backoff::between_passes();
    let mut interests = Interests { waker, subscriptions: Vec::new() };
    let mut is_routine = false;
    loop {
        let (group, is_urgent) = (group(&*reconciler, &key), async {
            if is_routine {
                wakeups.next().await;
            }
        });
        let slot = Box::pin(slots.take_for(group, is_urgent)).await;
        wakeups.clear();
        let object = own(&*reconciler, &key);
        if object.is_none() && !reconciler.store().is_own_unreadable(&key) {
            observer(&R::Kind::kind(&()), &key, Observation::Gone);
            return key;
        }
        let began = Instant::now();
        let mut turn = Turn { slot, interests: interests.fresh(), wakeups: wakeups.clone() };
        // Boxed, so that a sleeping task does not carry a pass's memory.
        let pass = Box::pin(async {
            match object {
                Some(object) => reconciler.reconcile(object, &mut turn).await,
                None => reconciler.store().refuse_unreadable(&key).await.map(|()| Next::WhenWoken),
            }
        });
        let next = match AssertUnwindSafe(pass).catch_unwind().await {
            Ok(Ok(next)) => next,
            Ok(Err(error)) => {
                tracing::warn!(%error, "reconciliation failed");
                Next::Backoff
            }
            Err(_) => {
                tracing::error!("reconciliation panicked; this is a bug in pawl");
                Next::Backoff
            }
        };
        interests = turn.interests;
        drop(turn.slot);
        observer(&R::Kind::kind(&()), &key, Observation::Pass(began.elapsed()));
        if let Some(since) = reconciler.store().take_recovery(&key) {
            observer(&R::Kind::kind(&()), &key, Observation::Ready(since));
        }

        let period = |interval: pawl_api::Duration| interval.get().max(SHORTEST_INTERVAL);
        let until =
            |due: Timestamp| due.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let delay = match next {
            Next::WhenWoken => Duration::MAX,
            Next::Interval(interval) => retry::jittered(period(interval)),
            Next::At(due) => until(due),
            Next::Backoff => backoff.next(),
            Next::BackoffUpTo(interval) => backoff.next().min(period(interval)),
            Next::Throttled(due, interval) => {
                backoff.next().min(period(interval)).max(retry::at_least(until(due)))
            }
        };
        let woken = tokio::time::timeout(delay, wakeups.next()).await.is_ok();
        // What keeps failing must not get ahead of changes either.
        is_routine = !woken && !matches!(next, Next::At(_));
        if woken || matches!(next, Next::WhenWoken | Next::Interval(_) | Next::At(_)) {
            backoff.reset();
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::ResourceExt;
    use tokio::sync::mpsc;

    use super::*;
    use crate::runtime::blocking;

    struct Brittle(Arc<Store<ConfigMap>>, mpsc::UnboundedSender<String>);

    impl Reconciler for Brittle {
        type Kind = ConfigMap;

        fn store(&self) -> &Store<ConfigMap> {
            &self.0
        }

        async fn reconcile(&self, object: Arc<ConfigMap>, _: &mut Turn) -> Result<Next, Error> {
            let name = object.name_any();
            self.1.send(name.clone()).unwrap();
            assert_ne!(name, "panics");
            blocking(move || assert_ne!(name, "panics-off-thread")).await;
            Ok(Next::WhenWoken)
        }
    }

    #[tokio::test]
    async fn a_panic_frees_its_slot_stops_no_other_object_and_is_tried_again() {
        // It is sent no request.
        let client =
            kube::Client::try_from(kube::Config::new("http://127.0.0.1:0".parse().unwrap()));
        let ((store, triggers), (sender, mut passes)) =
            (Store::new(client.unwrap(), "test"), mpsc::unbounded_channel());
        let names = ["panics", "panics-off-thread", "sound"];
        for name in names {
            let mut object = ConfigMap::default();
            object.metadata.name = Some(name.to_owned());
            store.put(object, true);
        }
        tokio::spawn(run(Brittle(store, sender), triggers, 1, Arc::new(|_, _, _| {})));
        let mut counts = HashMap::<String, usize>::new();
        let count = async {
            while names.iter().zip([2, 2, 1]).any(|(name, least)| counts.get(*name) < Some(&least))
            {
                *counts.entry(passes.recv().await.unwrap()).or_default() += 1;
            }
        };
        tokio::time::timeout(Duration::from_secs(120), count).await.unwrap();
        assert_eq!(counts["sound"], 1);
    }
}
