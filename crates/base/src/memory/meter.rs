//! Counts the memory that one attempt at a render, build or fetch uses.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::{Memory, Reservation, STEP};

/// A render that runs longer than this needs one of its namespace's permits for slow renders.
const QUICK: Duration = Duration::from_secs(1);

/// Work reports each allocation to the meter beforehand, and may be refused. Clones share one account.
#[derive(Clone)]
pub struct Meter(Arc<Mutex<Account>>);

struct Account {
    reservation: Reservation,
    charged: usize,
    began: Instant,
    slow_permit: Option<OwnedSemaphorePermit>,
    lacked: Option<Lack>,
}

/// What an attempt could not get.
#[derive(Clone, Copy)]
pub(super) enum Lack {
    Bytes(usize),
    SlowPermit,
}

/// The meter refused an allocation, so the work should stop.
/// The attempt's result is discarded, so it does not matter how the work reports this error.
#[derive(Debug, thiserror::Error)]
#[error("there is no memory for it")]
pub struct Refused;

impl From<Refused> for io::Error {
    fn from(refused: Refused) -> Self {
        Self::new(io::ErrorKind::OutOfMemory, refused)
    }
}

impl Meter {
    pub(super) fn new(reservation: Reservation, slow_permit: Option<OwnedSemaphorePermit>) -> Self {
        let (charged, began, lacked) = (0, Instant::now(), None);
        Self(Arc::new(Mutex::new(Account { reservation, charged, began, slow_permit, lacked })))
    }

    /// A meter without a limit, for work that has the process to itself.
    pub fn unlimited() -> Self {
        Self::new(Reservation::empty(&Memory::unlimited(), ""), None)
    }

    /// Accounts for bytes that stay allocated.
    pub fn charge(&self, bytes: usize) -> Result<(), Refused> {
        let mut account = self.0.lock();
        account.charged = account.charged.saturating_add(bytes);
        account.cover(0)
    }

    /// Ensures room for temporary bytes, which are freed before the next charge.
    pub fn make_room(&self, bytes: usize) -> Result<(), Refused> {
        self.0.lock().cover(bytes)
    }

    /// Resets the charged total to `bytes`, the amount that is still in use.
    pub fn set_charged(&self, bytes: usize) -> Result<(), Refused> {
        let mut account = self.0.lock();
        account.charged = bytes;
        account.cover(0)
    }

    pub fn charged(&self) -> usize {
        self.0.lock().charged
    }

    pub fn for_charts(&self) -> Arc<dyn pawl_chart::Quota> {
        Arc::new(self.clone())
    }

    pub fn for_kustomize(&self) -> pawl_kustomize::Quota {
        let meter = self.clone();
        // Half as much again, because a build briefly holds each object in two representations.
        std::rc::Rc::new(move |bytes| meter.charge(bytes.saturating_add(bytes / 2)).is_ok())
    }

    /// Ends the attempt. The reservation that comes back covers what is still charged.
    pub(super) fn finish(&self) -> Result<Reservation, Lack> {
        let mut account = self.0.lock();
        let empty = Reservation::empty(&account.reservation.memory, &account.reservation.namespace);
        let mut reservation = std::mem::replace(&mut account.reservation, empty);
        account.slow_permit = None;
        reservation.shrink_to(account.charged);
        account.lacked.map_or(Ok(reservation), Err)
    }
}

impl Account {
    fn cover(&mut self, more: usize) -> Result<(), Refused> {
        let needed = self.charged.saturating_add(more);
        if needed > self.reservation.bytes && self.lacked.is_none() {
            let wanted = needed.checked_next_multiple_of(STEP).unwrap_or(needed);
            self.lacked = (!self.reservation.grow_to(wanted)).then_some(Lack::Bytes(wanted));
        }
        self.lacked.map_or(Ok(()), |_| Err(Refused))
    }
}

impl pawl_chart::Quota for Meter {
    fn charge(&self, bytes: usize) -> bool {
        Self::charge(self, bytes).is_ok()
    }

    fn has_room(&self, bytes: usize) -> bool {
        self.make_room(bytes).is_ok()
    }

    fn has_time(&self) -> bool {
        let mut account = self.0.lock();
        if account.slow_permit.is_none() && account.began.elapsed() > QUICK {
            let Reservation { memory, namespace, .. } = &account.reservation;
            account.slow_permit = memory.slow_permits(namespace).try_acquire_owned().ok();
            if account.slow_permit.is_none() {
                account.lacked.get_or_insert(Lack::SlowPermit);
            }
        }
        account.lacked.is_none()
    }
}
