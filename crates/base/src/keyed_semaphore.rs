//! One semaphore for each key, such as a server's address.

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::per_key::PerKey;

pub struct KeyedSemaphore {
    permits: usize,
    semaphores: PerKey<String, Semaphore>,
}

/// Dropping it gives the permit back.
pub struct Permit {
    _held: Option<OwnedSemaphorePermit>,
}

impl KeyedSemaphore {
    pub fn new(permits: usize) -> Self {
        Self { permits, semaphores: PerKey::default() }
    }

    pub async fn acquire(&self, key: &str) -> Permit {
        let semaphore = self.semaphores.get(key.to_owned(), || Semaphore::new(self.permits));
        Permit { _held: semaphore.acquire_owned().await.ok() }
    }
}
