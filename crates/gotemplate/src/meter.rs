//! Counts the heap memory of strings, lists, maps and parsed templates on this thread.
//!
//! Values are made in many places, the host's functions among them. Counting in their
//! constructors means that no function can forget to.

use std::cell::Cell;

thread_local! {
    static ALLOCATED: Cell<u64> = const { Cell::new(0) };
    static FREED: Cell<u64> = const { Cell::new(0) };
}

/// Bytes ever allocated on this thread.
pub(crate) fn allocated() -> u64 {
    ALLOCATED.get()
}

/// Bytes in use. Only differences mean anything: a string may be freed by another thread.
pub(crate) fn live() -> i64 {
    ALLOCATED.get().wrapping_sub(FREED.get()) as i64
}

/// Counts a number of bytes as in use until it is dropped.
#[derive(Debug)]
pub(crate) struct Held(usize);

impl Held {
    pub(crate) fn new(bytes: usize) -> Self {
        ALLOCATED.set(ALLOCATED.get().wrapping_add(bytes as u64));
        Self(bytes)
    }

    pub(crate) fn grow_to(&mut self, bytes: usize) {
        if bytes > self.0 {
            ALLOCATED.set(ALLOCATED.get().wrapping_add((bytes - self.0) as u64));
            self.0 = bytes;
        }
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        FREED.set(FREED.get().wrapping_add(self.0 as u64));
    }
}
