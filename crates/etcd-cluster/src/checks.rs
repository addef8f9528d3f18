//! Tracks whether a shard's backup was checked shortly before etcd stopped serving. No I/O.
//!
//! This is kept only in memory on purpose: a controller that was down cannot know what was written meanwhile.

use std::time::{Duration, Instant};

/// pawl restores automatically only if etcd can have taken writes unobserved for at most this long.
pub(crate) const LONGEST_UNOBSERVED: Duration = Duration::from_secs(20);
/// A longer gap between passes means that the controller was interrupted, and etcd may have served meanwhile.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// What one pass found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Activity {
    /// The leader's agent has answered.
    Serving(LastCheck),
    /// No leader's agent has answered, but enough members may be running to take writes.
    MayServe,
    Down,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum LastCheck {
    /// There was no check shortly before etcd went down.
    #[default]
    Missing,
    BackupCurrent,
    /// The backup was behind, or the shard has none.
    BackupNotCurrent,
}

#[derive(Default)]
pub(crate) struct Checks {
    last_pass: Option<(Instant, Activity)>,
    found: LastCheck,
    /// How long etcd may have taken writes since the last check.
    unobserved: Duration,
    /// The part of `unobserved` in which pawl kept asking the agents, and no leader answered.
    unanswered: Duration,
}

impl Checks {
    /// Records a pass. `asked` is when the agents were asked, and `now` is when the last answered or timed out.
    pub(crate) fn note(&mut self, activity: Activity, asked: Instant, now: Instant) {
        let (then, before) = self.last_pass.unwrap_or((asked, Activity::Down));
        let elapsed = now.saturating_duration_since(then);
        self.last_pass = Some((now, activity));
        match activity {
            Activity::Serving(found) => {
                (self.found, self.unobserved) = (found, now.saturating_duration_since(asked));
            }
            Activity::Down if before == Activity::Down && elapsed <= LONGEST_PAUSE => {}
            Activity::Down | Activity::MayServe => self.unobserved += elapsed,
        }
        self.unanswered = match activity {
            Activity::MayServe => self.unanswered + elapsed.min(LONGEST_PAUSE),
            Activity::Serving(_) | Activity::Down => Duration::ZERO,
        };
    }

    pub(crate) fn last(&self) -> LastCheck {
        if self.unobserved <= LONGEST_UNOBSERVED { self.found } else { LastCheck::Missing }
    }

    /// Whether etcd may have been taking writes for a while, with no agent known to back them up.
    pub(crate) fn is_writer_missing(&self) -> bool {
        self.unanswered > LONGEST_UNOBSERVED
    }
}

#[cfg(test)]
mod tests {
    use super::Activity::{Down, MayServe, Serving};
    use super::LastCheck::{BackupCurrent, BackupNotCurrent, Missing};
    use super::*;

    #[test]
    fn a_check_counts_while_etcd_cannot_have_served_for_long_after_it() {
        let (good, bad) = (Serving(BackupCurrent), Serving(BackupNotCurrent));
        for (passes, expected) in [
            (&[(0, Down)][..], (Missing, false)),
            (
                &[(0, good), (5, MayServe), (20, Down), (35, Down), (50, Down)],
                (BackupCurrent, false),
            ),
            (&[(0, good), (5, bad), (10, Down)], (BackupNotCurrent, false)),
            (&[(0, good), (21, Down)], (Missing, false)),
            (&[(0, good), (5, Down), (60, Down)], (Missing, false)),
            (&[(0, good), (600, MayServe)], (Missing, false)),
            (&[(0, good), (15, MayServe), (26, MayServe)], (Missing, true)),
            (&[(0, good), (10, MayServe), (11, Down), (21, MayServe)], (Missing, false)),
            (&[(0, good), (600, good), (605, Down)], (BackupCurrent, false)),
        ] {
            let (mut checks, start) = (Checks::default(), Instant::now());
            for (second, activity) in passes {
                let now = start + Duration::from_secs(*second);
                checks.note(*activity, now, now);
            }
            assert_eq!((checks.last(), checks.is_writer_missing()), expected, "{passes:?}");
        }
    }
}
