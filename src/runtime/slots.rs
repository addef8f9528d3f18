//! Bounds how many objects are worked on at once. One that only waits gives its slot back.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

pub(crate) struct Slots {
    free: Arc<Semaphore>,
    /// Newcomers queue here one by one, so that work which is under way gets the next free slot.
    door: Mutex<()>,
    /// Routine work queues here first, so that only one piece of it is ever ahead of a change.
    back_door: Mutex<()>,
}

pub(crate) struct Slot {
    free: Arc<Semaphore>,
    held: Option<OwnedSemaphorePermit>,
}

impl Slots {
    pub(crate) fn new(count: usize) -> Self {
        Self {
            free: Arc::new(Semaphore::new(count)),
            door: Mutex::new(()),
            back_door: Mutex::new(()),
        }
    }

    pub(crate) async fn take(&self) -> Slot {
        let _first_in_line = self.door.lock().await;
        Slot { free: self.free.clone(), held: self.free.clone().acquire_owned().await.ok() }
    }

    /// For work that can wait, until `is_needed` says otherwise.
    pub(crate) async fn take_at_leisure(&self, is_needed: impl Future<Output = ()>) -> Slot {
        let _first_in_line = tokio::select! {
            first = self.back_door.lock() => Some(first),
            () = is_needed => None,
        };
        self.take().await
    }
}

impl Slot {
    /// Lets others work while `wait` runs.
    pub(crate) async fn idle<T>(&mut self, wait: impl Future<Output = T>) -> T {
        drop(self.held.take());
        let result = wait.await;
        self.held = self.free.clone().acquire_owned().await.ok();
        result
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use futures::future::join_all;
    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test]
    async fn a_change_waits_for_one_routine_pass_at_most() {
        let (slots, order) = (Slots::new(1), parking_lot::Mutex::new(Vec::new()));
        let busy = slots.take().await;
        let takers = [
            ("routine", slots.take_at_leisure(pending()).boxed()),
            ("routine", slots.take_at_leisure(pending()).boxed()),
            ("routine", slots.take_at_leisure(pending()).boxed()),
            ("woken", slots.take_at_leisure(ready(())).boxed()),
            ("new", slots.take().boxed()),
        ];
        let mut all = join_all(takers.map(async |(name, take)| {
            let _slot = take.await;
            order.lock().push(name);
        }));
        assert!(poll!(&mut all).is_pending());
        drop(busy);
        all.await;
        assert_eq!(*order.lock(), ["routine", "woken", "new", "routine", "routine"]);
    }
}
