//! Sharing memory and threads with other renders.

/// What a host that runs many renders at once lets one of them have. A render ends when it is refused.
pub trait Quota: Send + Sync {
    /// Whether this many more bytes may stay in use.
    fn charge(&self, bytes: usize) -> bool;

    /// Whether this many bytes may be in use for a while, besides those that were charged.
    fn has_room(&self, bytes: usize) -> bool;

    /// Whether the render may go on running.
    fn has_time(&self) -> bool;
}
