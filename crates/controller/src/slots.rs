//! Shares a controller's workers between namespaces and target clusters.
//!
//! The objects of one namespace that target one cluster form a group. A pass needs one of its group's slots and one
//! shared slot, for which namespaces take turns. It releases the shared slot after a second, so a group whose cluster
//! or webhook hangs delays only itself. A pass that is only waiting releases both slots.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use pawl_base::PerKey;
use pawl_base::memory::Reservation;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::timeout;

/// How long a pass keeps its shared slot.
const TIME_SLICE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Group {
    pub namespace: String,
    /// The name of the kubeconfig Secret. `None` for the controller's own cluster.
    pub(crate) remote_cluster: Option<String>,
}

pub struct Slots {
    count: usize,
    shared: Arc<Semaphore>,
    groups: PerKey<Group, GroupSlots>,
    /// A pass holds its namespace's lock while it waits for a shared slot, so that namespaces take turns.
    namespaces: PerKey<String, Mutex<()>>,
    /// A routine pass holds this while it waits for a shared slot, so a changed object waits behind at most one.
    routine: Mutex<()>,
}

struct GroupSlots {
    free: Arc<Semaphore>,
    /// New passes wait for a slot one at a time, so that a pass resuming from `idle` does not queue behind them all.
    newcomers: Mutex<()>,
    /// Routine passes queue here first, so that at most one of them is ahead of a changed object.
    routine: Mutex<()>,
}

pub struct Slot {
    group: Arc<GroupSlots>,
    shared: Arc<Semaphore>,
    held: Option<Held>,
    memory: Option<Reservation>,
}

struct Held {
    _in_group: Option<OwnedSemaphorePermit>,
    /// Dropping it ends the task that has the shared slot.
    _shared: oneshot::Sender<()>,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        let (groups, namespaces, routine) = Default::default();
        Self { count, shared: Arc::new(Semaphore::new(count)), groups, namespaces, routine }
    }

    /// Takes a slot for a CLI command, which has no competing work.
    pub async fn take(&self) -> Slot {
        self.take_for(Group::default(), std::future::ready(())).await
    }

    /// Waits for a slot. The pass has routine priority, behind changed objects, until `is_urgent` completes.
    pub(crate) async fn take_for(&self, group: Group, is_urgent: impl Future<Output = ()>) -> Slot {
        let namespace = self.namespaces.get(group.namespace.clone(), Mutex::default);
        let slots = self.groups.get(group, || GroupSlots {
            free: Arc::new(Semaphore::new(self.count)),
            newcomers: Mutex::default(),
            routine: Mutex::default(),
        });
        let is_urgent = is_urgent.shared();
        let queue_as_routine = async |line| {
            tokio::select! {
                biased;
                () = is_urgent.clone() => None,
                first = Mutex::lock(line) => Some(first),
            }
        };
        let _first_in_group = queue_as_routine(&slots.routine).await;
        let in_group = {
            let _first_newcomer = slots.newcomers.lock().await;
            slots.free.clone().acquire_owned().await.ok()
        };
        let _first_of_all = queue_as_routine(&self.routine).await;
        let _first_in_namespace = namespace.lock().await;
        let held = Some(Held::with_shared(in_group, &self.shared).await);
        Slot { group: slots.clone(), shared: self.shared.clone(), held, memory: None }
    }
}

impl Held {
    async fn with_shared(in_group: Option<OwnedSemaphorePermit>, shared: &Arc<Semaphore>) -> Self {
        let permit = shared.clone().acquire_owned().await;
        let (sender, ended) = oneshot::channel();
        tokio::spawn(async move {
            _ = timeout(TIME_SLICE, ended).await;
            drop(permit);
        });
        Self { _in_group: in_group, _shared: sender }
    }
}

impl Slot {
    /// Releases the slot while `wait` runs, and takes one again afterwards.
    pub async fn idle<T>(&mut self, wait: impl Future<Output = T>) -> T {
        self.held = None;
        let result = wait.await;
        let in_group = self.group.free.clone().acquire_owned().await.ok();
        self.held = Some(Held::with_shared(in_group, &self.shared).await);
        result
    }

    /// Releases the slot if `work` outlasts the time slice. The caller must limit such work by other means.
    pub async fn idle_if_slow<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        match timeout(TIME_SLICE, &mut work).await {
            Ok(result) => result,
            Err(_) => self.idle(work).await,
        }
    }

    /// Keeps the reservation for the pass's rendered objects until the pass ends, or until the next call replaces it.
    pub fn keep(&mut self, reservation: Option<Reservation>) {
        self.memory = reservation.and_then(Reservation::unless_small);
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::future::{BoxFuture, join_all};
    use futures::poll;

    use super::*;

    fn group(name: &str) -> Group {
        let (namespace, cluster) = name.split_once('/').map_or((name, None), |(a, b)| (a, Some(b)));
        Group { namespace: namespace.to_owned(), remote_cluster: cluster.map(str::to_owned) }
    }

    /// The order in which those who queue behind `busy` get a slot.
    async fn order<'a>(busy: Slot, takers: Vec<(&'a str, BoxFuture<'_, Slot>)>) -> Vec<&'a str> {
        let order = parking_lot::Mutex::new(Vec::new());
        let mut all = join_all(takers.into_iter().map(async |(name, take)| {
            let _slot = take.await;
            order.lock().push(name);
        }));
        assert!(poll!(&mut all).is_pending());
        drop(busy);
        all.await;
        order.into_inner()
    }

    #[tokio::test]
    async fn a_change_waits_for_one_routine_pass_at_most() {
        for namespaces in [["a"; 5], ["a", "b", "c", "d", "e"]] {
            let slots = Slots::new(1);
            let busy = slots.take_for(group("a"), ready(())).await;
            let [a, b, c, d, e] = namespaces.map(group);
            let takers = vec![
                ("routine", slots.take_for(b, pending()).boxed()),
                ("routine", slots.take_for(c, pending()).boxed()),
                ("routine", slots.take_for(a, pending()).boxed()),
                ("change", slots.take_for(d, ready(())).boxed()),
                ("change", slots.take_for(e, ready(())).boxed()),
            ];
            let expected = ["routine", "change", "change", "routine", "routine"];
            assert_eq!(order(busy, takers).await, expected);
        }
    }

    #[tokio::test]
    async fn namespaces_take_turns_however_many_clusters_they_have() {
        let slots = Slots::new(1);
        let busy = slots.take_for(group("z"), ready(())).await;
        let names = ["a/1", "a/2", "a/3", "b", "b", "c"];
        let takers = names.map(|name| (name, slots.take_for(group(name), ready(())).boxed()));
        assert_eq!(order(busy, takers.into()).await[..4], ["a/1", "b", "c", "a/2"]);
    }

    #[tokio::test]
    async fn a_group_that_hangs_holds_up_only_itself() {
        let slots = Slots::new(2);
        let take = |name| slots.take_for(group(name), ready(()));
        let mut hanging = [take("a/remote").await, take("a/remote").await];
        drop([take("a").await, take("b").await]);
        assert!(poll!(pin!(take("a/remote"))).is_pending());
        // `idle_if_slow` releases the group's slot too.
        hanging[0].idle_if_slow(async { drop(take("a/remote").await) }).await;
    }
}
