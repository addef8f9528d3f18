//! How long a restore would take to replay the deltas since the last snapshot. No I/O.
//!
//! The costs are what `benches/backup.py` measures on two cores, rounded up.

use std::time::Duration;

use pawl_agent_protocol::{Entry, Kind};
use prost::Message;

use super::delta::Revision;

/// The estimate that triggers a snapshot: a third of the minute that a replay may take, since writes go on during the
/// snapshot and machines differ.
const LONGEST: Duration = Duration::from_secs(20);
/// Replay costs in nanoseconds. A delta's is the store's latency, shared among a few parallel downloads.
const PER_DELTA: u64 = 5_000_000;
const PER_REVISION: u64 = 400_000;
const PER_EVENT: u64 = 50_000;
const PER_BYTE: u64 = 40;
/// The compression ratio assumed for deltas of which only the names and sizes are known.
const USUAL_COMPRESSION: u64 = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) struct Backlog(Duration);

impl Backlog {
    /// Estimates the backlog of the deltas that an earlier writer has left.
    pub(super) fn of_stored(deltas: &[Entry]) -> Self {
        let mut backlog = Self::default();
        for delta in deltas {
            let Kind::Delta { first } = delta.kind else { continue };
            let revisions = delta.revision.abs_diff(first) + 1;
            backlog.add_costs(revisions, revisions, delta.size.saturating_mul(USUAL_COMPRESSION));
        }
        backlog
    }

    /// Adds the revisions of one delta.
    pub(super) fn add(&mut self, revisions: &[Revision]) {
        let events = revisions.iter().flat_map(|revision| &revision.events);
        let bytes: usize = events.clone().map(Message::encoded_len).sum();
        self.add_costs(revisions.len() as u64, events.count() as u64, bytes as u64);
    }

    fn add_costs(&mut self, revisions: u64, events: u64, bytes: u64) {
        let costs =
            [(1, PER_DELTA), (revisions, PER_REVISION), (events, PER_EVENT), (bytes, PER_BYTE)];
        for (count, cost) in costs {
            self.0 = self.0.saturating_add(Duration::from_nanos(count.saturating_mul(cost)));
        }
    }

    pub(super) fn calls_for_snapshot(self) -> bool {
        self.0 >= LONGEST
    }
}

#[cfg(test)]
mod tests {
    use pawl_etcd::Event;

    use super::*;

    #[test]
    fn each_kind_of_load_calls_for_a_snapshot_and_a_quiet_hour_does_not() {
        // The columns: deltas, revisions per delta, events per revision, and bytes per value.
        for (deltas, revisions, events, bytes, expected) in [
            (720, 10, 1, 2000, false),
            (3600, 1, 1, 100, false),
            (7200, 1, 1, 100, true),
            (50, 1000, 1, 500, true),
            (5, 1, 100_000, 0, true),
            (150, 4, 1, 1 << 20, true),
        ] {
            let mut event = Event::default();
            event.kv.value = vec![0; bytes].into();
            let revision = Revision { events: vec![event; events], ..Revision::default() };
            let (delta, mut backlog) = (vec![revision; revisions], Backlog::default());
            (0..deltas).for_each(|_| backlog.add(&delta));
            assert_eq!(
                backlog.calls_for_snapshot(),
                expected,
                "{deltas}, {revisions}: {backlog:?}"
            );
        }
    }

    #[test]
    fn a_new_writer_counts_what_the_last_one_left() {
        let stored = |last: i64, size| {
            let name = format!("0001-00000001/delta-{:019}-{last:019}-20300102T030405.000Z.gz", 2);
            Backlog::of_stored(&[Entry::parse(&name, size).unwrap()]).calls_for_snapshot()
        };
        assert_eq!(
            [stored(1000, 1 << 20), stored(50_000, 0), stored(2, u64::MAX)],
            [false, true, true]
        );
    }
}
