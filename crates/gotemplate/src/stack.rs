//! Lets deep recursion run on any thread, whatever the size of its stack.

/// Levels between two looks at the stack. Most charts never get as deep as the first.
const INTERVAL: usize = 32;
/// Room for `INTERVAL` levels and one function call, such as printing the deepest value allowed.
const RED_ZONE: usize = 1 << 20;
const SEGMENT: usize = 4 << 20;

/// Runs the `level`th nested step, on a fresh stack segment if the present one is running out.
#[inline]
pub(crate) fn with_room<T>(level: usize, step: impl FnOnce() -> T) -> T {
    if level.is_multiple_of(INTERVAL) { grow(step) } else { step() }
}

#[cold]
fn grow<T>(step: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(RED_ZONE, SEGMENT, step)
}
