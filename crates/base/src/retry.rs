//! The one retry policy: exponential backoff with jitter.

use std::time::Duration;

use backoff::backoff::Backoff as _;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

pub struct Backoff(ExponentialBackoff);

impl Backoff {
    /// Between reconciliations that keep failing, as in Flux.
    pub fn between_passes() -> Self {
        Self::new(Duration::from_millis(750), Duration::from_secs(15 * 60))
    }

    /// Between tries of one request or watch.
    pub fn between_requests() -> Self {
        Self::new(Duration::from_millis(200), Duration::from_secs(10))
    }

    /// Between LIST requests for a whole kind, which are expensive.
    pub fn between_listings() -> Self {
        Self::new(Duration::from_millis(800), Duration::from_secs(15))
    }

    fn new(first: Duration, longest: Duration) -> Self {
        Self(
            ExponentialBackoffBuilder::new()
                .with_initial_interval(first)
                .with_max_interval(longest)
                .with_multiplier(2.0)
                .with_randomization_factor(0.1)
                .with_max_elapsed_time(None)
                .build(),
        )
    }

    pub fn next_delay(&mut self) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval)
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }
}

/// The interval plus or minus 5%, so that objects created together do not keep reconciling together.
pub fn jittered(interval: Duration) -> Duration {
    let mut once = ExponentialBackoffBuilder::new()
        .with_initial_interval(interval)
        .with_randomization_factor(0.05)
        .with_max_elapsed_time(None)
        .build();
    once.next_backoff().unwrap_or(interval)
}

/// The pause that a server asked for, plus up to 10%, so that throttled clients do not all retry at once.
pub fn at_least(pause: Duration) -> Duration {
    jittered(pause) + pause / 20
}

/// Retries a few times, with backoff, while `is_transient` says that the error is transient.
pub async fn briefly<T, E, F: Future<Output = Result<T, E>>>(
    is_transient: impl Fn(&E) -> bool,
    mut attempt: impl FnMut() -> F,
) -> Result<T, E> {
    const RETRIES: usize = 3;
    let mut backoff = Backoff::between_requests();
    for _ in 0..RETRIES {
        match attempt().await {
            Err(error) if is_transient(&error) => {}
            result => return result,
        }
        tokio::time::sleep(backoff.next_delay()).await;
    }
    attempt().await
}
