//! Tunes the allocator.

use std::ffi::c_long;

use mimalloc::sys::mi_option_purge_delay;

/// Returns freed memory to the OS after this delay. mimalloc's default of a second raises the peak in a burst of work.
pub(super) fn keep_small(milliseconds: c_long) {
    mimalloc::option_set(mi_option_purge_delay, milliseconds);
}
