//! Decides which objects of a backup may be deleted. No I/O.
//!
//! An hourly, daily or weekly tier only exempts snapshots from deletion. No object is ever copied, renamed or written
//! twice, which a locked bucket would refuse.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use pawl_api::etcd::{Backup, Tiers};

use super::plan::{self, Target};
use crate::messages::{Entry, Kind};

const WINDOW: Duration = Duration::from_secs(72 * 3600);
const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const WEEK: i64 = 7 * DAY;
/// A Monday at 00:00 UTC, in seconds since 1970. Hours, days and weeks are counted from it.
const A_MONDAY: i64 = 4 * DAY;

#[derive(Clone)]
pub struct Retention {
    window: Duration,
    tiers: Tiers,
}

impl Retention {
    pub fn of(backup: &Backup) -> Self {
        let window = backup.retention.map_or(WINDOW, pawl_api::Duration::get);
        Self { window, tiers: backup.keep.clone().unwrap_or_default() }
    }

    /// The objects older than the snapshot that a restore to the start of the window needs, except the tiers' snapshots
    /// and the [`borders`] after them. The two newest snapshots always stay. `entries` must be sorted.
    pub fn expired(&self, entries: &[Entry], now: Timestamp) -> Vec<Entry> {
        let since = now.saturating_sub(self.window).unwrap_or(Timestamp::MIN);
        let fulls = entries.iter().enumerate().rev().filter(|(_, entry)| entry.kind == Kind::Full);
        let end =
            fulls.clone().skip(1).find(|(_, full)| full.time <= since).map_or(0, |(at, _)| at);
        let (Tiers { hourly, daily, weekly, .. }, mut kept) = (&self.tiers, BTreeSet::new());
        for (count, length) in [(hourly, HOUR), (daily, DAY), (weekly, WEEK)] {
            let mut periods = BTreeSet::new();
            let last_of_each =
                fulls.clone().filter(|(_, full)| periods.insert(period(full, length)));
            kept.extend(last_of_each.take(count.unwrap_or(0).into()).map(|(at, _)| at));
        }
        let borders = kept.first().map_or(Vec::new(), |oldest| borders(&entries[*oldest..]));
        let unkept = (0..end).filter(|at| !kept.contains(at)).map(|at| entries[at]);
        unkept.filter(|entry| !borders.contains(entry)).collect()
    }
}

fn period(full: &Entry, length: i64) -> i64 {
    (full.time.as_second() - A_MONDAY).div_euclid(length)
}

/// The objects on both sides of each change of timeline. They must be kept as long as any earlier snapshot: a restore
/// from that snapshot needs them to detect that later revisions are missing.
pub fn borders(entries: &[Entry]) -> Vec<Entry> {
    entries
        .windows(2)
        .filter(|pair| pair[0].timeline != pair[1].timeline)
        .flatten()
        .copied()
        .collect()
}

/// The `early` (unscheduled) snapshots that an older snapshot and the deltas make redundant. The two newest snapshots
/// stay, and so does the last of each hour, which a tier may need.
pub fn superseded(entries: &[Entry], early: &[Entry]) -> Vec<Entry> {
    let fulls: Vec<_> = entries.iter().copied().filter(|it| it.kind == Kind::Full).collect();
    let mut found = Vec::new();
    for three in fulls.windows(3) {
        let (full, next) = (three[0], three[1]);
        if !early.iter().any(|it| it.is_same_object(&full))
            || (full.timeline, period(&full, HOUR)) != (next.timeline, period(&next, HOUR))
        {
            continue;
        }
        found.push(full);
        let is_alike = |it: &Entry| (it.timeline, it.packing) == (full.timeline, full.packing);
        let is_bridged = plan::restore(entries, Target::Revision(full.revision), &found)
            .filter(|plan| plan.missing.is_none())
            .is_some_and(|plan| is_alike(&plan.full) && plan.deltas.iter().all(is_alike));
        if !is_bridged {
            found.pop();
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::messages::Packing;
    use crate::plan::restore;
    use crate::plan::tests::{at, names, store};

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

    #[test]
    fn the_borders_of_timelines_stay_for_as_long_as_a_snapshot_before_them() {
        let entries = store("F1 2-5 6-9 | F4000 4001-4002 4003-4004 | F4100 F4200 F4300");
        for (hourly, expected) in
            [(2, "2-5 4001-4002"), (1, "F1 2-5 6-9 F4000 4001-4002 4003-4004 F4100")]
        {
            assert_eq!(names(&retention(0, [hourly, 0, 0]).expired(&entries, at(4300))), expected);
        }
    }

    #[test]
    fn an_early_snapshot_goes_only_if_others_stand_in_for_it() {
        for (text, early, expected) in [
            ("F1 2-5 F5 6-7 F7 8-8 F8 9-9 F9", &[5, 7, 8, 9][..], "F5 F7"),
            ("F1 2-5 F5 6-7 F7 8-8 F8 9-9 F9", &[7], "F7"),
            ("F1 2-4 F5 6-7 F7 8-8 F8 9-9 F9", &[5, 7], "F7"),
            ("2-5 F5 6-7 F7 8-8 F8", &[5], ""),
            ("F1 2-5 | F5 F7 F8", &[5], ""),
            ("F1 2-5 F5 | F7 F8", &[5], ""),
            ("F1 2-3599 F3599 F3600 F3601", &[3599], ""),
        ] {
            let mut entries = store(text);
            let early: Vec<_> = early.iter().flat_map(|it| store(&format!("F{it}"))).collect();
            assert_eq!(names(&superseded(&entries, &early)), expected, "{text}");
            entries[0].packing = Packing::Bare;
            assert!(!names(&superseded(&entries, &early)).contains("F5"), "{text}");
        }
    }

    proptest! {
        #[test]
        fn after_pruning_a_restore_gives_the_same_revision_or_names_a_gap(
            steps in prop::collection::vec((prop_oneof![1..HOUR / 4, 1..2 * DAY], 0..6u8), 1..30),
            window in 0..2 * DAY,
            tiers in [0..4u16, 0..4u16, 0..4u16],
        ) {
            let (mut text, mut now) = ("F1".to_owned(), 1);
            for (gap, step) in steps {
                let first = now + 1;
                now += gap;
                text += &match step {
                    0 => format!(" | F{now}"),
                    1 | 2 => format!(" {first}-{now} F{now}"),
                    _ => format!(" {first}-{now}"),
                };
            }
            let (all, mut pruned) = (store(&text), Vec::new());
            let mut thinned = all.clone();
            for entry in &all {
                pruned.push(*entry);
                prune(&retention(window, tiers), &mut pruned, entry.time);
            }
            let superseded = superseded(&all, &all);
            thinned.retain(|entry| !superseded.contains(entry));
            for moment in all.iter().flat_map(|it| it.revision - 1..=it.revision + 1) {
                for target in [Target::Time(at(moment)), Target::Revision(moment)] {
                    // A replay stops at `moment`, which is both a time and a revision in this test.
                    let reached = |entries: &[Entry]| {
                        let plan = restore(entries, target, &[]).filter(|it| it.missing.is_none())?;
                        Some(plan.reaches().min(moment))
                    };
                    prop_assert!([None, reached(&all)].contains(&reached(&pruned)), "{target:?} in {text}");
                    prop_assert_eq!(reached(&thinned), reached(&all));
                }
            }
        }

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
