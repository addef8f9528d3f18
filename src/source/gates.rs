//! Limits how many may be at one place at once, for any number of places.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Gates {
    width: usize,
    places: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Dropping it lets the next one in.
pub(super) struct Permit {
    _held: Option<OwnedSemaphorePermit>,
}

impl Gates {
    pub(super) fn new(width: usize) -> Self {
        Self { width, places: Mutex::default() }
    }

    pub(super) async fn enter(&self, place: &str) -> Permit {
        let gate = {
            let mut places = self.places.lock();
            places.retain(|_, gate| gate.strong_count() > 0);
            let entry = places.entry(place.to_owned()).or_default();
            let gate = entry.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(self.width)));
            *entry = Arc::downgrade(&gate);
            gate
        };
        Permit { _held: gate.acquire_owned().await.ok() }
    }
}
