//! The names of a backup's objects. They say all that planning a restore takes.

use std::fmt;

use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::agent::protocol::{Entry, Kind};

const TIME: &str = "%Y%m%dT%H%M%S%.3fZ";

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { timeline, revision, .. }, time) = (self, self.time.strftime(TIME));
        match self.kind {
            Kind::Full => write!(f, "{timeline}/full-{revision:019}-{time}.db"),
            Kind::Delta { first } => {
                write!(f, "{timeline}/delta-{first:019}-{revision:019}-{time}.gz")
            }
        }
    }
}

impl Entry {
    /// A name keeps neither the size nor the time's last digits.
    pub(super) fn is_same_object(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }

    /// `None` for anything that pawl did not name.
    pub(super) fn parse(name: &str, size: u64) -> Option<Self> {
        let (timeline, file) = name.split_once('/')?;
        let (kind, revision, time) = match file.rsplit_once('.')?.0.split('-').collect::<Vec<_>>()[..]
        {
            ["full", revision, time] => (Kind::Full, revision, time),
            ["delta", first, last, time] => {
                (Kind::Delta { first: first.parse().ok()? }, last, time)
            }
            _ => return None,
        };
        let time = Offset::UTC.to_timestamp(DateTime::strptime(TIME, time).ok()?).ok()?;
        let entry = Self {
            timeline: timeline.parse().ok()?,
            revision: revision.parse().ok()?,
            kind,
            time,
            size,
        };
        (entry.to_string() == name).then_some(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_documented_names_are_read() {
        let delta =
            "0002-00c0ffee/delta-0000000000000000008-0000000000000000012-20300102T030405.060Z.gz";
        let entry = Entry::parse(delta, 7).unwrap();
        assert_eq!((entry.kind, entry.revision), (Kind::Delta { first: 8 }, 12));
        assert_eq!((entry.timeline.number, entry.timeline.lineage), (2, 0xc0ffee));
        assert_eq!(entry.time.to_string(), "2030-01-02T03:04:05.06Z");
        let full = "0001-00c0ffee/full-0000000000000000001-20300102T030405.000Z.db";
        assert_eq!(Entry::parse(full, 0).unwrap().kind, Kind::Full);
        for other in
            [&full[1..], &full.replace(".db", ".gz"), &format!("{full}.part"), "a/b", "notes"]
        {
            assert_eq!(Entry::parse(other, 0), None, "{other}");
        }
    }
}
