//! Tunes the allocator.

use std::ffi::c_long;

use mimalloc::sys::mi_option_purge_delay;

/// Keeps the huge page that the allocator starts on, where the system has them, and takes no other.
///
/// The first saves a small render most of its page faults. More would stay in memory whole while
/// any part is in use, and each can take milliseconds in a virtual machine that gives free memory
/// back to its host.
pub(super) fn take_no_more_huge_pages() {
    // A failure here only costs memory.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(true);
}

/// Returns freed memory after so many milliseconds, as the allocator's
/// own delay of a second adds much to the peak in a burst of work.
pub(super) fn keep_small(milliseconds: c_long) {
    mimalloc::option_set(mi_option_purge_delay, milliseconds);
}
