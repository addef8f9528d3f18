//! Limits how many may be at one place at once, for any number of places.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(super) struct Turnstiles {
    width: usize,
    places: Mutex<HashMap<String, Weak<Semaphore>>>,
}

/// Dropping it lets the next one in.
pub(super) struct Permit {
    _held: Option<OwnedSemaphorePermit>,
}

impl Turnstiles {
    pub(super) fn new(width: usize) -> Self {
        Self { width, places: Mutex::default() }
    }

    pub(super) async fn enter(&self, place: &str) -> Permit {
        let turnstile = {
            let mut places = self.places.lock();
            places.retain(|_, turnstile| turnstile.strong_count() > 0);
            let entry = places.entry(place.to_owned()).or_default();
            let turnstile = entry.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(self.width)));
            *entry = Arc::downgrade(&turnstile);
            turnstile
        };
        Permit { _held: turnstile.acquire_owned().await.ok() }
    }
}
