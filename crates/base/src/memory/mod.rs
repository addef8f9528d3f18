//! The one memory budget of the process, from which renders, builds and fetches reserve.
//!
//! Work does not know its size in advance, so its reservation grows as it runs. If there is no room, the work stops,
//! frees its memory, waits for a larger reservation and starts again. Thus no work waits for memory while holding
//! memory that it could free.

mod ledger;
mod meter;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::blocking;
use super::per_key::PerKey;
use crate::error::ReconcileError;
use ledger::Ledger;
use meter::Lack;

pub use meter::{Meter, Refused};

/// The condition reason for a lack of memory.
pub const SHORTAGE: &str = "InsufficientMemory";
/// A reconciliation holds three copies of each object: desired, live, and from a dry run or an older revision.
pub const APPLIED_COPIES: usize = 3;
/// Reservations grow by this much.
const STEP: usize = 1 << 20;
/// How long to wait for memory. It is long, since other reconciliations keep theirs while they wait for readiness.
const PATIENCE: Duration = Duration::from_secs(300);
const LARGEST_CACHE: usize = 64 << 20;
/// A slow render releases its worker slot, so this limit is what bounds the number of render threads.
const SLOW_RENDERS_PER_NAMESPACE: usize = 4;

#[derive(Clone)]
pub struct Memory(Arc<Shared>);

struct Shared {
    ledger: Mutex<Ledger>,
    freed: Notify,
    /// One queue per namespace and size class. Only the head of a queue asks for memory, so namespaces take turns.
    queues: PerKey<(String, bool), tokio::sync::Mutex<()>>,
    slow_permits: PerKey<String, Semaphore>,
}

/// Dropping it gives the memory back.
pub struct Reservation {
    memory: Memory,
    namespace: String,
    bytes: usize,
}

/// A value, and the reservation for the memory that it takes.
pub struct Reserved<T> {
    pub value: T,
    pub reservation: Reservation,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Shortage {
    #[error("it needs more than the {} MiB of memory that one object may take; the controller's --memory-limit sets that", .0 >> 20)]
    TooLarge(usize),
    #[error("other objects have held the {} MiB of memory that it needs for {} s", .0 >> 20, PATIENCE.as_secs())]
    Busy(usize),
}

impl From<Shortage> for ReconcileError {
    fn from(shortage: Shortage) -> Self {
        match shortage {
            Shortage::TooLarge(_) => Self::blocked(SHORTAGE, shortage),
            Shortage::Busy(_) => Self::transient(SHORTAGE, shortage),
        }
    }
}

impl From<Refused> for ReconcileError {
    fn from(refused: Refused) -> Self {
        Self::transient(SHORTAGE, refused)
    }
}

impl Memory {
    /// Budgets three quarters of `limit`. The rest is for the watch caches and the process's own overhead.
    pub fn within(limit: usize) -> Self {
        let (freed, queues, slow_permits) = Default::default();
        Self(Arc::new(Shared {
            ledger: Ledger::new(limit / 4 * 3).into(),
            freed,
            queues,
            slow_permits,
        }))
    }

    /// No limit, for a CLI command, which works on one thing at a time.
    pub fn unlimited() -> Self {
        Self::within(usize::MAX / 2)
    }

    pub fn cache_size(&self) -> usize {
        self.0.ledger.lock().cache_size().min(LARGEST_CACHE)
    }

    pub fn used(&self) -> usize {
        self.0.ledger.lock().used()
    }

    /// Waits until there is room.
    pub async fn reserve(&self, namespace: &str, bytes: usize) -> Result<Reservation, Shortage> {
        let (largest, is_small) = {
            let ledger = self.0.ledger.lock();
            (ledger.largest(), ledger.is_small(bytes))
        };
        if bytes > largest {
            return Err(Shortage::TooLarge(largest));
        }
        let wait = async {
            let queue = self.0.queues.get((namespace.to_owned(), is_small), Default::default);
            let (_first, mut reservation) =
                (queue.lock().await, Reservation::empty(self, namespace));
            loop {
                let freed = self.0.freed.notified();
                if reservation.grow_to(bytes) {
                    return reservation;
                }
                freed.await;
            }
        };
        tokio::time::timeout(PATIENCE, wait).await.map_err(|_| Shortage::Busy(bytes))
    }

    /// Runs `work` off the async threads. If it is refused memory or a slow-render permit, waits and runs it again.
    pub async fn run<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl Fn(&Meter) -> T + Send + 'static,
    ) -> Result<Reserved<T>, Shortage> {
        Ok(self.run_on(namespace, (), move |(), meter| work(meter)).await?.1)
    }

    /// Like [`Self::run`], with a `state` that all attempts share. A failed attempt must leave `state` reusable.
    pub async fn run_on<S: Send + 'static, T: Send + 'static>(
        &self,
        namespace: &str,
        mut state: S,
        mut work: impl FnMut(&mut S, &Meter) -> T + Send + 'static,
    ) -> Result<(S, Reserved<T>), Shortage> {
        let (mut bytes, mut is_slow) = (STEP, false);
        loop {
            let slow_permit = match is_slow {
                true => self.slow_permits(namespace).acquire_owned().await.ok(),
                false => None,
            };
            let meter = Meter::new(self.reserve(namespace, bytes).await?, slow_permit);
            let attempt;
            (state, work, attempt) = blocking(move || {
                let value = work(&mut state, &meter);
                (state, work, meter.finish().map(|reservation| Reserved { value, reservation }))
            })
            .await;
            match attempt {
                Ok(done) => return Ok((state, done)),
                Err(Lack::SlowPermit) => is_slow = true,
                Err(Lack::Bytes(wanted)) => {
                    let largest = self.0.ledger.lock().largest();
                    bytes = wanted.saturating_mul(2).min(largest).max(wanted);
                }
            }
        }
    }

    fn slow_permits(&self, namespace: &str) -> Arc<Semaphore> {
        self.0.slow_permits.get(namespace.to_owned(), || Semaphore::new(SLOW_RENDERS_PER_NAMESPACE))
    }
}

impl Reservation {
    fn empty(memory: &Memory, namespace: &str) -> Self {
        Self { memory: memory.clone(), namespace: namespace.to_owned(), bytes: 0 }
    }

    /// Releases a small reservation, which then counts as process overhead, so that any number of ordinary objects can
    /// wait for readiness without using up the budget.
    pub fn unless_small(self) -> Option<Self> {
        (self.bytes > STEP).then_some(self)
    }

    fn grow_to(&mut self, bytes: usize) -> bool {
        let has_grown = self.memory.0.ledger.lock().grow(&self.namespace, self.bytes, bytes);
        if has_grown {
            self.bytes = self.bytes.max(bytes);
        }
        has_grown
    }

    fn shrink_to(&mut self, bytes: usize) {
        if bytes < self.bytes {
            self.memory.0.ledger.lock().release(&self.namespace, self.bytes - bytes);
            self.bytes = bytes;
            self.memory.0.freed.notify_waiters();
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl<T> Reserved<T> {
    /// Wraps a value without reserving memory, for a CLI command, which has no budget.
    pub fn for_free(value: T) -> Self {
        Self { value, reservation: Reservation::empty(&Memory::unlimited(), "") }
    }
}

impl<T> Deref for Reserved<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T, E> Reserved<Result<T, E>> {
    pub fn transpose(self) -> Result<Reserved<T>, E> {
        Ok(Reserved { value: self.value?, reservation: self.reservation })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use pawl_chart::Quota;

    use super::*;

    const MIB: usize = 1 << 20;

    #[tokio::test]
    async fn large_work_takes_turns_and_small_work_goes_on_meanwhile() {
        let memory = Memory::within(1024 * MIB);
        let first = memory.reserve("a", 384 * MIB).await.unwrap();
        let (attempts, mut attempted) = tokio::sync::mpsc::unbounded_channel();
        let second = memory.run("a", move |meter| {
            let charged = (0..300).try_for_each(|_| meter.charge(MIB));
            attempts.send(charged.is_ok()).unwrap();
            meter.set_charged(MIB)
        });
        let meanwhile = async {
            assert_eq!(attempted.recv().await, Some(false));
            assert!(memory.run("a", |meter| meter.charge(40 * MIB)).await.unwrap().is_ok());
            drop(first);
            assert_eq!(attempted.recv().await, Some(true));
        };
        let (second, ()) = tokio::join!(second, meanwhile);
        assert_eq!((memory.used(), second.unwrap().is_ok()), (MIB, true));
        assert_eq!(memory.used(), 0);
    }

    #[tokio::test]
    async fn work_that_can_never_fit_fails_even_if_it_hides_the_refusal() {
        let memory = Memory::within(1024 * MIB);
        let result = memory.run("a", |meter| _ = meter.make_room(385 * MIB)).await;
        assert_eq!((result.err(), memory.used()), (Some(Shortage::TooLarge(384 * MIB)), 0));
    }

    #[tokio::test]
    async fn a_slow_render_waits_for_a_place_in_its_own_namespace() {
        let memory = Memory::within(1024 * MIB);
        let places = memory.slow_permits("a");
        let taken = places.acquire_many(SLOW_RENDERS_PER_NAMESPACE as u32).await.unwrap();
        let slow = |attempts: Arc<AtomicUsize>| {
            move |meter: &Meter| {
                std::thread::sleep(Duration::from_millis(1001));
                (meter.has_time(), attempts.fetch_add(1, Ordering::Relaxed) + 1)
            }
        };
        let attempts = Arc::new(AtomicUsize::new(0));
        let other = async {
            assert_eq!(memory.run("b", slow(Arc::default())).await.unwrap().value, (true, 1));
            while attempts.load(Ordering::Relaxed) == 0 {
                tokio::task::yield_now().await;
            }
            drop(taken);
        };
        let (own, ()) = tokio::join!(memory.run("a", slow(attempts.clone())), other);
        assert_eq!(own.unwrap().value, (true, 2));
    }
}
