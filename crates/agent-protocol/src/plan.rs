//! Plans which of a store's objects a restore needs. No I/O.
//!
//! Every function expects `entries` to be sorted.

use std::ops::RangeInclusive;

use jiff::Timestamp;

use crate::messages::{Entry, Kind, Timeline};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Newest,
    Revision(i64),
    Time(Timestamp),
}

#[derive(Debug, PartialEq)]
pub struct Plan {
    pub full: Entry,
    /// Deltas may overlap, but leave no gap. The last may go beyond the target.
    pub deltas: Vec<Entry>,
    /// The revisions that belong to the target, and cannot be reached.
    pub missing: Option<RangeInclusive<i64>>,
}

impl Plan {
    pub fn reaches(&self) -> i64 {
        self.deltas.last().unwrap_or(&self.full).revision
    }
}

/// Plans a restore from the newest usable snapshot that is not beyond the target. `None` if there is none.
pub fn restore(entries: &[Entry], target: Target, unusable: &[Entry]) -> Option<Plan> {
    let is_within = |entry: &Entry| match target {
        Target::Newest => true,
        Target::Revision(revision) => entry.revision <= revision,
        Target::Time(time) => entry.time <= time,
    };
    let usable = || entries.iter().filter(|entry| !unusable.contains(entry));
    let full = *usable().rfind(|entry| entry.kind == Kind::Full && is_within(entry))?;
    let mut plan = Plan { full, deltas: Vec::new(), missing: None };
    // Deltas are sorted by their last revision, so one that would leave a gap now cannot fit later.
    for delta in usable().filter(|entry| entry.timeline == full.timeline) {
        let reached = plan.reaches();
        if matches!(delta.kind, Kind::Delta { first } if (first..=delta.revision).contains(&(reached + 1)))
            && target != Target::Revision(reached)
        {
            plan.deltas.push(*delta);
            if !is_within(delta) {
                return Some(plan);
            }
        }
    }
    let wanted = match target {
        Target::Revision(revision) => revision,
        // Writes after the last usable delta may predate the target time, so any later object of this timeline means a
        // gap.
        _ => entries.iter().rfind(|it| is_within(it) || it.timeline == full.timeline)?.revision,
    };
    plan.missing = Some(plan.reaches() + 1..=wanted).filter(|missing| !missing.is_empty());
    Some(plan)
}

/// Whether a timeline's own objects reach a revision without a gap.
pub fn restores_to(entries: &[Entry], timeline: Timeline, revision: i64) -> bool {
    let own: Vec<_> = entries.iter().copied().filter(|it| it.timeline == timeline).collect();
    restore(&own, Target::Newest, &[]).is_some_and(|plan| plan.reaches() >= revision)
}

/// The object that first saved the newest revision that can be restored.
pub fn newest_write(entries: &[Entry]) -> Option<Entry> {
    let plan = restore(entries, Target::Newest, &[])?;
    let last = entries.iter().filter(|it| it.timeline == plan.full.timeline);
    last.filter(|it| it.revision == plan.reaches()).min_by_key(|it| it.time).copied()
}

/// Whether a store with objects of both timelines belongs to `other`.
///
/// Two clusters that are created at once both find the store empty. The greater lineage keeps it: both can work that
/// out without a lock, and deleting old objects does not change the answer.
pub fn displaces(other: Timeline, own: Timeline) -> bool {
    (other.lineage, other.number) > (own.lineage, own.number)
}

/// The store owner's timeline, if the store belongs to another cluster.
pub fn other_owner(entries: &[Entry], own: Timeline) -> Option<Timeline> {
    let owner = entries.iter().map(|it| it.timeline).max_by_key(|it| (it.lineage, it.number))?;
    (owner.lineage != own.lineage || displaces(owner, own)).then_some(owner)
}

/// The full snapshots up to the target. Times are compared in whole seconds, as `pawl etcd snapshots` lists them.
pub fn snapshots_by(entries: &[Entry], target: Target) -> Vec<Entry> {
    let is_within = |entry: &&Entry| match target {
        Target::Newest => true,
        Target::Revision(revision) => entry.revision <= revision,
        Target::Time(time) => entry.time.as_second() <= time.as_second(),
    };
    entries.iter().filter(|entry| entry.kind == Kind::Full).filter(is_within).copied().collect()
}

#[cfg(test)]
pub mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::messages::Packing;
    use crate::retention::Retention;

    /// "F5" is a snapshot and "6-9" a delta; "|" begins a timeline. An object's time in seconds equals its revision.
    pub fn store(text: &str) -> Vec<Entry> {
        let mut entries = Vec::new();
        for (number, names) in (1..).zip(text.split('|')) {
            entries.extend(names.split_whitespace().map(|name| {
                let (kind, last) = match name.split_once('-') {
                    Some((first, last)) => (Kind::Delta { first: first.parse().unwrap() }, last),
                    None => (Kind::Full, &name[1..]),
                };
                let revision = last.parse().unwrap();
                Entry {
                    timeline: Timeline { number, lineage: 1 },
                    revision,
                    kind,
                    time: at(revision),
                    size: 0,
                    packing: Packing::Compressed,
                }
            }));
        }
        entries.sort();
        entries
    }

    pub fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn name(entry: &Entry) -> String {
        match entry.kind {
            Kind::Full => format!("F{}", entry.revision),
            Kind::Delta { first } => format!("{first}-{}", entry.revision),
        }
    }

    pub fn names<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> String {
        entries.into_iter().map(name).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_restore_takes_the_newest_snapshot_and_names_any_gap() {
        use Target::{Newest, Revision, Time};
        for (entries, target, damaged, expected) in [
            ("F1 2-5 F5 6-9", Newest, "", "F5 6-9"),
            ("F1 2-5 F5 6-9", Newest, "F5", "F1 2-5 6-9"),
            ("F1 2-4 F5 6-9", Newest, "F5", "F1 2-4, without 5..=9"),
            ("F1 2-4 F5", Newest, "F5", "F1 2-4, without 5..=5"),
            ("F1 2-5 6-7 8-9", Newest, "6-7", "F1 2-5, without 6..=9"),
            ("F1 2-5 6-7 6-8 8-9", Newest, "6-7", "F1 2-5 6-8 8-9"),
            ("F1 2-7 F5", Newest, "", "F5 2-7"),
            ("F1 2-5 | F100 101-102", Newest, "", "F100 101-102"),
            ("F1 2-5 | F100 101-102", Newest, "F100", "F1 2-5, without 6..=102"),
            ("F1 2-5 | 101-102", Newest, "", "F1 2-5, without 6..=102"),
            ("2-5", Newest, "", ""),
            ("F1 2-5 F5 6-9", Revision(3), "", "F1 2-5"),
            ("F1 2-5 6-9", Revision(5), "", "F1 2-5"),
            ("F1 2-5", Revision(7), "", "F1 2-5, without 6..=7"),
            ("F4 5-6", Revision(3), "", ""),
            ("F1 2-5 6-9 F9", Time(at(7)), "", "F1 2-5 6-9"),
            ("F1 2-5 8-9", Time(at(7)), "", "F1 2-5, without 6..=9"),
            ("F1 2-5 | F100", Time(at(50)), "", "F1 2-5"),
        ] {
            let entries = store(entries);
            let unusable: Vec<_> =
                entries.iter().copied().filter(|it| name(it) == damaged).collect();
            let found = restore(&entries, target, &unusable).map_or(String::new(), |plan| {
                let missing = plan.missing.map(|missing| format!(", without {missing:?}"));
                names([&plan.full].into_iter().chain(&plan.deltas)) + &missing.unwrap_or_default()
            });
            assert_eq!(found, expected, "{} to {target:?}", names(&entries));
        }
    }

    #[test]
    fn the_newest_write_is_the_last_that_can_be_restored() {
        for (entries, expected) in
            [("F1 2-5 F5", Some("2-5")), ("F1 2-4 6-9", Some("2-4")), ("2-5", None)]
        {
            assert_eq!(newest_write(&store(entries)).as_ref().map(name).as_deref(), expected);
        }
    }

    #[test]
    fn a_store_belongs_to_one_cluster() {
        let of = |(number, lineage)| Timeline { number, lineage };
        for (stored, own, expected) in [
            (&[][..], (1, 5), None),
            (&[(1, 5)], (2, 5), None),
            (&[(1, 5), (2, 5)], (1, 5), Some((2, 5))),
            (&[(1, 3)], (1, 5), Some((1, 3))),
            (&[(1, 3), (1, 5)], (1, 5), None),
            (&[(1, 3), (1, 5)], (1, 3), Some((1, 5))),
            (&[(1, 3), (1, 5)], (2, 3), Some((1, 5))),
        ] {
            let entry = |it: &(u32, u32)| Entry { timeline: of(*it), ..store("F1")[0] };
            let entries: Vec<_> = stored.iter().map(entry).collect();
            assert_eq!(other_owner(&entries, of(own)), expected.map(of), "{own:?} in {stored:?}");
        }
    }

    proptest! {
        /// Deltas overlap at random, with snapshots and gaps anywhere.
        #[test]
        fn a_plan_is_whole_just_when_the_store_is_and_retention_never_changes_it(
            objects in prop::collection::vec((1..30i64, prop::option::weighted(0.8, 0..6i64)), 1..25),
            since in 0..40i64,
        ) {
            let text = objects.iter().map(|(first, length)| match length {
                Some(length) => format!("{first}-{} ", first + length),
                None => format!("F{first} "),
            });
            let entries = store(&text.collect::<String>());
            let Some(plan) = restore(&entries, Target::Newest, &[]) else { return Ok(()) };
            let holds = |entries: &[Entry], revision| {
                entries.iter().any(|it| matches!(it.kind, Kind::Delta { first } if (first..=it.revision).contains(&revision)))
            };
            let newest = entries.last().unwrap().revision;
            let first_hole = (plan.full.revision + 1..=newest).find(|it| !holds(&entries, *it));
            prop_assert_eq!(&plan.missing, &first_hole.map(|hole| hole..=newest));
            prop_assert!((plan.full.revision + 1..=plan.reaches()).all(|it| holds(&plan.deltas, it)));

            // The default window is 72 hours.
            let expired = Retention::of(&Default::default()).expired(&entries, at(since + 72 * 3600));
            let kept = &entries[expired.len()..];
            for unusable in [&[][..], &[plan.full]] {
                let [before, after] = [&entries[..], kept].map(|it| restore(it, Target::Newest, unusable));
                let is_twice = entries.iter().filter(|it| **it == plan.full).count() > 1;
                prop_assert!(before == after || is_twice && !unusable.is_empty());
            }
        }
    }
}
