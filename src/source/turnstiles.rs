//! Limits how many may be at one place at once, for any number of places.

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::runtime::per_key::PerKey;

pub(super) struct Turnstiles {
    width: usize,
    places: PerKey<String, Semaphore>,
}

/// Dropping it lets the next one in.
pub(super) struct Permit {
    _held: Option<OwnedSemaphorePermit>,
}

impl Turnstiles {
    pub(super) fn new(width: usize) -> Self {
        Self { width, places: PerKey::default() }
    }

    pub(super) async fn enter(&self, place: &str) -> Permit {
        let turnstile = self.places.get(place.to_owned(), || Semaphore::new(self.width));
        Permit { _held: turnstile.acquire_owned().await.ok() }
    }
}
