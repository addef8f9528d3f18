//! Tunes the allocator for a command's lifetime.
//!
//! Every process starts on transparent huge pages, where the system has them: faulting small pages
//! in one by one takes a fifth of an ordinary render.

use std::ffi::c_long;

use mimalloc::sys::mi_option_purge_delay;

/// For a process that stays. It returns freed memory after so many milliseconds, as the allocator's
/// own delay of a second adds much to the peak in a burst of work.
pub(super) fn keep_small(milliseconds: c_long) {
    // A huge page stays in memory whole while any of it is in use. Without this it only takes more.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
    mimalloc::option_set(mi_option_purge_delay, milliseconds);
}

/// For a process that ends soon. Freed memory is used again, but returning it would split huge pages.
pub(super) fn keep_until_exit() {
    mimalloc::option_set(mi_option_purge_delay, -1);
}
