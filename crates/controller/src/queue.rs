//! One small task for each object. It reconciles, then sleeps until it is woken or due.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures::FutureExt;
use futures::future::BoxFuture;
use kube::Resource;
use pawl_api::{Key, Reconciled};
use pawl_base::retry::Backoff;
use pawl_cluster::wake::{self, Waker, Wakeups};
use tokio::task::JoinSet;
use tracing::Instrument;

use super::slots::{Group, Slots};
use super::{Metrics, Reconciler, Requeue, Subscriptions, Triggers, lifecycle};

struct Queue<R> {
    reconciler: R,
    slots: Slots,
    metrics: Arc<Metrics>,
}

/// Reconciles for ever, with at most `concurrent` objects at work at once. No object is ever in two passes at once.
pub fn run<R: Reconciler>(
    reconciler: R,
    triggers: Triggers,
    concurrent: usize,
    metrics: Arc<Metrics>,
) -> BoxFuture<'static, ()> {
    metrics.add_kind(reconciler.store().clone(), R::GAUGES);
    Arc::new(Queue { reconciler, slots: Slots::new(concurrent), metrics })
        .dispatch(triggers)
        .boxed()
}

impl<R: Reconciler> Queue<R> {
    async fn dispatch(self: Arc<Self>, mut triggers: Triggers) {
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
            } else if self.own(&key).is_some() || self.reconciler.store().is_own_unreadable(&key) {
                let (waker, wakeups) = wake::channel();
                wakers.insert(key.clone(), waker.clone());
                let kind = R::Kind::kind(&());
                let span = tracing::error_span!("reconcile", controllerKind = %kind, namespace = key.namespace, name = key.name);
                let task =
                    self.clone().reconcile_until_gone(key, Subscriptions::new(waker), wakeups);
                tasks.spawn(task.instrument(span));
            }
        }
    }

    fn own(&self, key: &Key) -> Option<Arc<R::Kind>> {
        let store = self.reconciler.store();
        store.get(key).filter(|object| store.is_ours(object))
    }

    fn group(&self, key: &Key) -> Group {
        let object = self.reconciler.store().get(key);
        let secret = object.as_ref().and_then(|it| it.kube_config()?.secret_ref.as_ref());
        Group { namespace: key.namespace.clone(), remote_cluster: secret.map(|it| it.name.clone()) }
    }

    async fn reconcile_until_gone(
        self: Arc<Self>,
        key: Key,
        mut subscriptions: Subscriptions,
        mut wakeups: Wakeups,
    ) -> Key {
        let (store, kind) = (self.reconciler.store(), R::Kind::kind(&()));
        let mut backoff = Backoff::between_passes();
        let mut is_routine = false;
        loop {
            let is_urgent = async {
                if is_routine {
                    wakeups.next().await;
                }
            };
            let mut slot = Box::pin(self.slots.take_for(self.group(&key), is_urgent)).await;
            wakeups.clear();
            let object = self.own(&key);
            if object.is_none() && !store.is_own_unreadable(&key) {
                self.reconciler.forget(&key);
                self.metrics.forget(&kind, &key);
                store.listener().inspect(|it| it.left(&kind, &key, store.get(&key).is_none()));
                return key;
            }
            let (began, mut renewed) = (Instant::now(), subscriptions.fresh());
            // Boxed, so that a sleeping task does not carry a pass's memory.
            let pass = Box::pin(async {
                let Some(object) = object else {
                    return store.refuse_unreadable(&key).await.map(|()| Requeue::OnChange);
                };
                lifecycle::pass(&self.reconciler, object, &mut slot, &mut renewed, wakeups.clone())
                    .await
            });
            let requeue = match AssertUnwindSafe(pass).catch_unwind().await {
                Ok(Ok(requeue)) => requeue,
                Ok(Err(error)) => {
                    tracing::warn!(%error, "reconciliation failed");
                    Requeue::Backoff
                }
                Err(_) => {
                    tracing::error!("reconciliation panicked; this is a bug in pawl");
                    Requeue::Backoff
                }
            };
            subscriptions = renewed;
            drop(slot);
            self.metrics.count_pass(&kind, &key, began.elapsed());
            if let Some(time) = store.take_recovery(&key) {
                self.metrics.count_recovery(&kind, time);
            }

            let delay = requeue.delay(&mut backoff);
            let is_woken = tokio::time::timeout(delay, wakeups.next()).await.is_ok();
            // A retry gets routine priority, so that an object that keeps failing does not delay changed objects.
            is_routine = !is_woken && !matches!(requeue, Requeue::At(_));
            if is_woken || !requeue.is_retry() {
                backoff.reset();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use kube::ResourceExt;
    use pawl_api::meta::FINALIZER;
    use pawl_api::source::Bucket;
    use pawl_base::{ReconcileError, blocking};
    use tokio::sync::mpsc;

    use super::*;
    use crate::{Cleanup, Context, Store};

    struct Panicking(Arc<Store<Bucket>>, mpsc::UnboundedSender<String>);

    impl Reconciler for Panicking {
        type Kind = Bucket;

        fn store(&self) -> &Arc<Store<Bucket>> {
            &self.0
        }

        async fn reconcile(&self, context: Context<'_, Bucket>) -> Result<Requeue, ReconcileError> {
            let name = context.object.name_any();
            self.1.send(name.clone()).unwrap();
            assert_ne!(name, "panics");
            blocking(move || assert_ne!(name, "panics-off-thread")).await;
            Ok(Requeue::OnChange)
        }

        async fn finalize(&self, _: Context<'_, Bucket>) -> Result<Cleanup, ReconcileError> {
            Ok(Cleanup::Done)
        }

        fn retry(_: &Bucket, _: &ReconcileError) -> Requeue {
            Requeue::OnChange
        }
    }

    #[tokio::test]
    async fn a_panic_frees_its_slot_stops_no_other_object_and_is_tried_again() {
        let ((store, triggers), (sender, mut passes)) =
            (Store::offline(), mpsc::unbounded_channel());
        let names = ["panics", "panics-off-thread", "sound"];
        for name in names {
            let mut object = Bucket::new(name, Default::default());
            object.finalizers_mut().push(FINALIZER.to_owned());
            store.put(object, true);
        }
        tokio::spawn(run(Panicking(store, sender), triggers, 1, Metrics::new()));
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
