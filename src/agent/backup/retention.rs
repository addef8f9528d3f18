//! Which objects of a backup may go. No I/O.
//!
//! A tier is only a choice of snapshots to leave alone. No object is ever copied, renamed or written
//! twice, which a locked bucket would refuse.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use pawl_api::etcd::{Backup, Tiers};

use crate::agent::protocol::{Entry, Kind};

const WINDOW: Duration = Duration::from_secs(72 * 3600);
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
/// In seconds since 1970. Hours, days and weeks all begin then.
const A_MONDAY: i64 = 4 * DAY;

#[derive(Clone)]
pub(super) struct Retention {
    window: Duration,
    tiers: Tiers,
}

impl Retention {
    pub(super) fn of(backup: &Backup) -> Self {
        let window = backup.retention.map_or(WINDOW, pawl_api::Duration::get);
        Self { window, tiers: backup.keep.clone().unwrap_or_default() }
    }

    /// All before the snapshot that a restore to the window's start takes, but for the tiers' snapshots.
    /// The two newest snapshots always stay. The entries are in their order.
    pub(super) fn expired(&self, entries: &[Entry], now: Timestamp) -> Vec<Entry> {
        let since = now.saturating_sub(self.window).unwrap_or(Timestamp::MIN);
        let fulls = entries.iter().enumerate().rev().filter(|(_, entry)| entry.kind == Kind::Full);
        let end =
            fulls.clone().skip(1).find(|(_, full)| full.time <= since).map_or(0, |(at, _)| at);
        let (Tiers { hourly, daily, weekly, .. }, mut kept) = (&self.tiers, BTreeSet::new());
        for (count, length) in [(hourly, HOUR), (daily, DAY), (weekly, WEEK)] {
            let mut periods = BTreeSet::new();
            let period = |full: &Entry| (full.time.as_second() - A_MONDAY).div_euclid(length);
            let last_of_each = fulls.clone().filter(|(_, full)| periods.insert(period(full)));
            kept.extend(last_of_each.take(count.unwrap_or(0).into()).map(|(at, _)| at));
        }
        (0..end).filter(|at| !kept.contains(at)).map(|at| entries[at]).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::agent::backup::plan::tests::{at, names, store};
    use crate::agent::backup::plan::{Target, restore};

    fn retention(seconds: i64, [hourly, daily, weekly]: [u16; 3]) -> Retention {
        let mut tiers = Tiers::default();
        (tiers.hourly, tiers.daily, tiers.weekly) = (Some(hourly), Some(daily), Some(weekly));
        Retention { window: Duration::from_secs(seconds.cast_unsigned()), tiers }
    }

    fn prune(retention: &Retention, entries: &mut Vec<Entry>, now: Timestamp) {
        let expired = retention.expired(entries, now);
        entries.retain(|entry| !expired.contains(entry));
    }

    #[test]
    fn two_snapshots_and_the_whole_window_stay() {
        let entries = store("F1 2-5 F5 6-9 F9 10-12 F12 13-14");
        for (since, expected) in [(0, ""), (4, ""), (5, "F1 2-5"), (99, "F1 2-5 F5 6-9")] {
            let expired = retention(100 - since, [0; 3]).expired(&entries, at(100));
            assert_eq!(names(&expired), expected, "since {since}");
        }
    }

    #[test]
    fn the_last_snapshot_of_each_hour_day_and_week_stays() {
        let (retention, mut entries) = (retention(0, [3, 3, 4]), Vec::new());
        let [first, last] = ["2029-12-01T00:10:00Z", "2030-01-10T12:10:00Z"]
            .map(|it| it.parse::<Timestamp>().unwrap());
        for second in (first.as_second()..=last.as_second()).step_by(1800) {
            entries.extend(store(&format!("{}-{second} F{second}", second - 1799)));
            prune(&retention, &mut entries, at(second));
        }
        let fulls = entries.iter().filter(|entry| entry.kind == Kind::Full);
        let times: Vec<_> =
            fulls.map(|full| full.time.strftime("%a %d %H:%M").to_string()).collect();
        let expected = "Sun 23 23:40, Sun 30 23:40, Sun 06 23:40, Tue 08 23:40, Wed 09 23:40, \
                        Thu 10 10:40, Thu 10 11:40, Thu 10 12:10";
        assert_eq!((times.join(", "), entries.len()), (expected.to_owned(), 9));
    }

    proptest! {
        #![proptest_config(crate::runtime::seeded())]

        #[test]
        fn pruning_after_each_snapshot_keeps_the_window_and_what_pruning_once_would(
            gaps in prop::collection::vec(prop_oneof![1..2 * HOUR, 1..3 * DAY], 1..40),
            window in 0..3 * DAY,
            tiers in [0..5u16, 0..5u16, 0..5u16],
        ) {
            let (retention, mut now) = (retention(window, tiers), 1);
            let (mut all, mut pruned) = (store("F1"), store("F1"));
            for gap in gaps {
                let new = store(&format!("{}-{} F{1}", now + 1, now + gap));
                now += gap;
                all.extend(&new);
                pruned.extend(new);
                prune(&retention, &mut pruned, at(now));
            }
            for target in [Target::Newest, Target::Time(at(now - window))] {
                prop_assert_eq!(restore(&pruned, target, &[]), restore(&all, target, &[]));
            }
            prune(&retention, &mut all, at(now));
            prop_assert_eq!(pruned, all);
        }
    }
}
