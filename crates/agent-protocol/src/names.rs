//! The names of a backup's objects. A name holds everything that is needed to plan a restore.

use std::fmt;

use jiff::civil::DateTime;
use jiff::tz::Offset;

use crate::messages::{Entry, KeySet, Kind, Packing};

const TIME: &str = "%Y%m%dT%H%M%S%.3fZ";

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { timeline, revision, .. }, time) = (self, self.time.strftime(TIME));
        match self.kind {
            Kind::Full => write!(f, "{timeline}/full-{revision:019}-{time}"),
            Kind::Delta { first } => {
                write!(f, "{timeline}/delta-{first:019}-{revision:019}-{time}")
            }
        }?;
        if let Some(KeySet(keys)) = self.packing.key_set() {
            write!(f, "-{keys:08x}")?;
        }
        f.write_str(match (self.kind, self.packing) {
            (Kind::Full, Packing::Bare) => ".db",
            (Kind::Full, Packing::Compressed) => ".db.gz",
            (Kind::Full, Packing::Encrypted(_)) => ".db.gz.age",
            (Kind::Delta { .. }, Packing::Bare | Packing::Compressed) => ".gz",
            (Kind::Delta { .. }, Packing::Encrypted(_)) => ".gz.age",
        })
    }
}

impl Entry {
    /// Compares by name, which has neither the size nor more than milliseconds of the time.
    pub fn is_same_object(&self, other: &Self) -> bool {
        self.to_string() == other.to_string()
    }

    /// `None` for anything that pawl did not name.
    pub fn parse(name: &str, size: u64) -> Option<Self> {
        let (timeline, file) = name.split_once('/')?;
        let (stem, ending) = file.split_at(file.find('Z')? + 1);
        let packing = match ending.strip_prefix('-') {
            Some(rest) => Packing::Encrypted(KeySet(u32::from_str_radix(rest.get(..8)?, 16).ok()?)),
            None if ending == ".db" => Packing::Bare,
            None => Packing::Compressed,
        };
        let (kind, revision, time) = match stem.split('-').collect::<Vec<_>>()[..] {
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
            packing,
        };
        (entry.to_string() == name).then_some(entry)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::messages::Timeline;

    #[test]
    fn only_the_documented_names_are_read() {
        let delta =
            "0002-00c0ffee/delta-0000000000000000008-0000000000000000012-20300102T030405.060Z.gz";
        let entry = Entry::parse(delta, 7).unwrap();
        assert_eq!((entry.kind, entry.revision), (Kind::Delta { first: 8 }, 12));
        assert_eq!((entry.timeline.number, entry.timeline.lineage), (2, 0xc0ffee));
        assert_eq!(entry.time.to_string(), "2030-01-02T03:04:05.06Z");
        let full = "0001-00c0ffee/full-0000000000000000001-20300102T030405.000Z.db";
        for (ending, packing) in [
            (".db", Packing::Bare),
            (".db.gz", Packing::Compressed),
            ("-00000a1f.db.gz.age", Packing::Encrypted(KeySet(0xa1f))),
        ] {
            let entry = Entry::parse(&full.replace(".db", ending), 0).unwrap();
            assert_eq!((entry.kind, entry.packing), (Kind::Full, packing));
        }
        assert_eq!(Entry::parse(&format!("{full}.gz.age"), 0), None);
        for other in
            [&full[1..], &full.replace(".db", ".gz"), &format!("{full}.part"), "a/b", "notes"]
        {
            assert_eq!(Entry::parse(other, 0), None, "{other}");
        }
    }

    proptest! {
        #[test]
        fn a_name_gives_its_entry_back_and_no_other_name_does(
            (number, lineage, keys) in any::<(u32, u32, Option<u32>)>(),
            (revision, first) in (0..i64::MAX, prop::option::of(0..i64::MAX)),
            millisecond in 0..4_000_000_000_000i64,
            (at, stray) in any::<(prop::sample::Index, char)>(),
        ) {
            let entry = Entry {
                timeline: Timeline { number, lineage },
                revision,
                kind: first.map_or(Kind::Full, |first| Kind::Delta { first }),
                time: jiff::Timestamp::from_millisecond(millisecond).unwrap(),
                size: 1,
                packing: keys.map_or(Packing::Compressed, |keys| Packing::Encrypted(KeySet(keys))),
            };
            let mut name = entry.to_string();
            prop_assert_eq!(Entry::parse(&name, 1), Some(entry));
            name.insert(at.index(name.len()), stray);
            prop_assert_ne!(Entry::parse(&name, 1), Some(entry));
        }
    }
}
