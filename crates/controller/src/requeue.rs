//! When an object is reconciled next. A change to anything that it has subscribed to brings that forward.

use std::time::Duration;

use jiff::Timestamp;
use pawl_base::retry::{self, Backoff};
use pawl_base::{ErrorKind, ReconcileError};

/// An interval of zero must not make a busy loop.
const SHORTEST_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requeue {
    OnChange,
    Interval(pawl_api::Duration),
    At(Timestamp),
    Backoff,
    /// With backoff, but at least as often as this interval.
    BackoffUpTo(pawl_api::Duration),
    /// Like `BackoffUpTo`, but not before the time that a server has asked for.
    Throttled(Timestamp, pawl_api::Duration),
}

impl Requeue {
    /// The usual answer to an error, for an object that is otherwise reconciled at this interval.
    pub fn after(error: &ReconcileError, interval: pawl_api::Duration) -> Self {
        match error.kind {
            ErrorKind::Transient => Self::BackoffUpTo(interval),
            ErrorKind::Throttled(until) => Self::Throttled(until, interval),
            ErrorKind::Waiting
            | ErrorKind::Blocked
            | ErrorKind::Stalled
            | ErrorKind::Unsupported => Self::OnChange,
        }
    }

    pub(crate) fn is_retry(self) -> bool {
        matches!(self, Self::Backoff | Self::BackoffUpTo(_) | Self::Throttled(..))
    }

    pub(crate) fn delay(self, backoff: &mut Backoff) -> Duration {
        let period = |interval: pawl_api::Duration| interval.get().max(SHORTEST_INTERVAL);
        let until =
            |due: Timestamp| due.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        match self {
            Self::OnChange => Duration::MAX,
            Self::Interval(interval) => retry::jittered(period(interval)),
            Self::At(due) => until(due),
            Self::Backoff => backoff.next_delay(),
            Self::BackoffUpTo(interval) => backoff.next_delay().min(period(interval)),
            Self::Throttled(due, interval) => {
                backoff.next_delay().min(period(interval)).max(retry::at_least(until(due)))
            }
        }
    }
}
