//! A cache of values that expire, such as tokens. It gets each anew well before its end.

use std::convert::Infallible;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::Mutex;

use crate::Cache;

/// Even a long-lived value is got anew after this time, so that a change of rights takes effect.
const LONGEST_USE: SignedDuration = SignedDuration::from_hours(1);
const PAUSE_AFTER_FAILURE: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone)]
pub struct Expiring<V> {
    pub value: V,
    pub until: Timestamp,
}

pub struct Renewing<V>(Cache<Mutex<Option<Entry<V>>>>);

struct Entry<V> {
    held: Expiring<V>,
    renew_at: Timestamp,
}

impl<V> Expiring<V> {
    pub fn lasting(value: V, seconds: i64) -> Self {
        Self { value, until: after(Timestamp::now(), SignedDuration::from_secs(seconds)) }
    }
}

impl<V: Clone> Renewing<V> {
    pub fn new(most_entries: usize) -> Self {
        Self(Cache::new(most_entries, |_| 1))
    }

    /// Awaits `load` once four fifths of the value's life are over. If that fails, the old value serves until it expires.
    pub async fn get<E>(
        &self,
        key: &str,
        load: impl Future<Output = Result<Expiring<V>, E>>,
    ) -> Result<Expiring<V>, E> {
        self.get_by(Timestamp::now, key, load).await
    }

    async fn get_by<E>(
        &self,
        clock: impl Fn() -> Timestamp,
        key: &str,
        load: impl Future<Output = Result<Expiring<V>, E>>,
    ) -> Result<Expiring<V>, E> {
        let Ok(slot) =
            self.0.get_or_load(key, async { Ok::<_, Infallible>(Mutex::new(None)) }).await;
        let mut slot = slot.lock().await;
        if let Some(entry) = slot.as_ref().filter(|entry| clock() < entry.renew_at) {
            return Ok(entry.held.clone());
        }
        let (loaded, now) = (load.await, clock());
        let (held, pause) = match (loaded, slot.take()) {
            (Ok(new), _) => (new, LONGEST_USE),
            (Err(_), Some(old)) if now < old.held.until => (old.held, PAUSE_AFTER_FAILURE),
            (Err(error), _) => return Err(error),
        };
        let renew_at = after(now, pause.min(held.until.duration_since(now) / 5 * 4));
        Ok(slot.insert(Entry { held, renew_at }).held.clone())
    }
}

fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    time.saturating_add(span).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_value_is_renewed_early_and_outlasts_an_outage_only_until_it_expires() {
        let (cache, at) = (Renewing::new(2), |second| Timestamp::from_second(second).unwrap());
        // The time, what a load would give and for how long, and what the caller gets.
        for (now, offer, expected) in [
            (0, Ok(("a", 100)), Ok("a")),
            (79, Ok(("b", 100)), Ok("a")),
            (80, Err(()), Ok("a")),
            (81, Ok(("b", 100)), Ok("a")),
            (90, Ok(("b", 100)), Ok("b")),
            (190, Err(()), Err(())),
            (191, Ok(("c", 90_000)), Ok("c")),
            (3790, Ok(("d", 100)), Ok("c")),
            (3791, Ok(("d", 100)), Ok("d")),
        ] {
            let load =
                async { offer.map(|(value, life)| Expiring { value, until: at(now + life) }) };
            let got = cache.get_by(|| at(now), "key", load).await;
            assert_eq!(got.map(|it| it.value), expected, "at {now}");
        }
    }
}
