//! The part of a pass (one reconciliation of one object) that is the same for every kind.
//!
//! The finalizer is on the object before [`Reconciler::reconcile`] is first called, and stays until
//! [`Reconciler::finalize`] says that the cleanup is done. The process can die at any point, so both must be
//! safe to repeat.

use std::sync::Arc;

use kube::ResourceExt;
use pawl_api::{Key, Reconciled};
use pawl_base::ReconcileError;
use pawl_cluster::wake::Wakeups;
use pawl_cluster::{Error, has_finalizer};

use super::{Background, Gauge, Repeat, Report, Requeue, Slot, Store, Stored, Subscriptions};

/// A controller for one kind.
pub trait Reconciler: Send + Sync + 'static {
    type Kind: Stored + Reconciled;

    /// When a persistent failure gets another event.
    const REPEAT_EVENTS: Repeat = Repeat::OnNewMessage;
    /// Metrics for each object, besides those that all kinds have.
    const GAUGES: &[Gauge<Self::Kind>] = &[];

    fn store(&self) -> &Arc<Store<Self::Kind>>;

    /// Makes the actual state match the spec, and records the result in the report. The caller reports an error.
    fn reconcile(
        &self,
        context: Context<'_, Self::Kind>,
    ) -> impl Future<Output = Result<Requeue, ReconcileError>> + Send;

    /// Cleans up after an object that is being deleted or has become static, even if it is suspended.
    fn finalize(
        &self,
        context: Context<'_, Self::Kind>,
    ) -> impl Future<Output = Result<Cleanup, ReconcileError>> + Send;

    /// When to try again. [`Requeue::after`] is the usual answer.
    fn retry(object: &Self::Kind, error: &ReconcileError) -> Requeue;

    /// Called instead of `reconcile` for a suspended object, for status updates that must happen anyway.
    fn while_suspended(&self, _: Context<'_, Self::Kind>) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// What an alert says about a failure besides the conditions.
    fn background(_object: &Self::Kind) -> Background {
        Background::default()
    }

    /// Drops what is kept in memory about an object that has gone, or has moved to another shard.
    fn forget(&self, _key: &Key) {}
}

/// What a pass works with.
pub struct Context<'a, K: Reconciled> {
    /// As it was when the pass began.
    pub object: &'a Arc<K>,
    pub report: &'a mut Report<K>,
    pub slot: &'a mut Slot,
    pub subscriptions: &'a mut Subscriptions,
    /// Fires for any trigger or subscribed change since this pass began.
    pub wakeups: Wakeups,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cleanup {
    /// The finalizer can be removed.
    Done,
    Unfinished(Requeue),
}

/// Runs one pass. Fails only if the object's finalizer or status could not be written.
pub(crate) async fn pass<R: Reconciler>(
    reconciler: &R,
    mut object: Arc<R::Kind>,
    slot: &mut Slot,
    subscriptions: &mut Subscriptions,
    wakeups: Wakeups,
) -> Result<Requeue, Error> {
    let store = reconciler.store();
    let is_leaving =
        kube::Resource::meta(&*object).deletion_timestamp.is_some() || object.is_static();
    match has_finalizer(&*object) {
        false if is_leaving => return Ok(Requeue::OnChange),
        false => object = store.add_finalizer(&object).await?,
        true => {}
    }
    let mut report = Report::new(object.clone(), R::REPEAT_EVENTS);
    report.background = R::background;
    let context = Context { object: &object, report: &mut report, slot, subscriptions, wakeups };
    let result = if is_leaving {
        match reconciler.finalize(context).await {
            Ok(Cleanup::Done) => {
                store.send_events(&mut report).await;
                return remove_finalizer(store, &object).await.map(|()| Requeue::OnChange);
            }
            Ok(Cleanup::Unfinished(requeue)) => Ok(requeue),
            Err(error) => Err(error),
        }
    } else if object.is_suspended() {
        reconciler.while_suspended(context).await;
        Ok(Requeue::OnChange)
    } else {
        reconciler.reconcile(context).await
    };
    let requeue = result.unwrap_or_else(|error| {
        report.fail(&error);
        R::retry(&object, &error)
    });
    if let Err(error) = store.publish(&mut report).await {
        report.drop_condition_events();
        store.send_events(&mut report).await;
        return Err(error);
    }
    Ok(requeue)
}

/// Builds the patch from the store's newest copy of the object, since it has a resourceVersion precondition.
async fn remove_finalizer<K: Stored>(store: &Store<K>, object: &K) -> Result<(), Error> {
    match store.get(&Key::of(object)).filter(|present| present.uid() == object.uid()) {
        Some(present) => store.remove_finalizer(&present).await,
        None => Ok(()),
    }
}
