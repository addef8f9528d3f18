//! Tunes the allocator for the controller and the agent.
//!
//! Every process starts on transparent huge pages, where the system has them: faulting small pages
//! in one by one takes a fifth of an ordinary render.

use std::ffi::c_long;

use mimalloc::sys::mi_option_purge_delay;

/// Returns freed memory after so many milliseconds, as the allocator's
/// own delay of a second adds much to the peak in a burst of work.
pub(super) fn keep_small(milliseconds: c_long) {
    // A huge page stays in memory whole while any of it is in use. A failure here only costs memory.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    mimalloc::option_set(mi_option_purge_delay, milliseconds);
}
