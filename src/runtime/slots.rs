//! Bounds how many objects are worked on at once. One that only waits gives its slot back.

use std::sync::Arc;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

pub(crate) struct Slots {
    free: Arc<Semaphore>,
    /// Newcomers queue here one by one, so that work which is under way gets the next free slot.
    door: Mutex<()>,
}

pub(crate) struct Slot {
    free: Arc<Semaphore>,
    held: Option<OwnedSemaphorePermit>,
}

impl Slots {
    pub(crate) fn new(count: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count)), door: Mutex::new(()) }
    }

    pub(crate) async fn take(&self) -> Slot {
        let _first_in_line = self.door.lock().await;
        Slot { free: self.free.clone(), held: self.free.clone().acquire_owned().await.ok() }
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
