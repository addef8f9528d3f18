//! Bounds on what pawl asks of an API server.

use std::time::Duration;

use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, sleep_until};

use super::Error;

/// The API server gives up on a request after a minute.
const TIMEOUT: Duration = Duration::from_secs(70);
/// A [`BackgroundLimiter`] pauses for this multiple of the time that its last job took.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(2);

/// Limits the number of concurrent requests, and the time that each may take.
pub(crate) struct Throttle(Semaphore);

impl Throttle {
    pub(crate) fn new(most: usize) -> Self {
        Self(Semaphore::new(most))
    }

    /// The permit stays held during a `Retry-After` wait inside `request`, so a busy server gets fewer new requests.
    pub(crate) async fn run<T>(
        &self,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let _in_flight = self.0.acquire().await;
        let too_slow = |_| Error::Unreachable(format!("no answer within {} s", TIMEOUT.as_secs()));
        Ok(tokio::time::timeout(TIMEOUT, request).await.map_err(too_slow)??)
    }
}

/// Runs low-priority jobs one at a time, with pauses that grow as the server gets slower.
pub(crate) struct BackgroundLimiter(Mutex<Instant>);

impl BackgroundLimiter {
    pub(crate) fn new() -> Self {
        Self(Mutex::new(Instant::now()))
    }

    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let mut rested = self.0.lock().await;
        sleep_until(*rested).await;
        let began = Instant::now();
        let result = work.await;
        *rested = Instant::now() + (began.elapsed() * REST).min(LONGEST_REST);
        result
    }
}
