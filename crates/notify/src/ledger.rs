//! What an Alert has delivered and is still so, in the form that outlasts a restart.

use std::collections::BTreeMap;
use std::fmt;

use pawl_base::digest;
use serde::Serialize;

/// About 100 KB of an object's 256 KB for annotations. A problem beyond that is announced again after a restart.
const MOST_SAVED: usize = 5000;

/// Stands for one topic of one object, as told to one Provider.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Slot(u64);

/// Stands for what was said.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mark(u64);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Ledger(pub(crate) BTreeMap<Slot, Mark>);

fn hash(parts: &impl Serialize, digits: usize) -> u64 {
    u64::from_str_radix(&digest::hex_of(&digest::of_json(parts))[..digits], 16).unwrap_or_default()
}

impl Slot {
    pub(crate) fn of(parts: &impl Serialize) -> Self {
        Self(hash(parts, 12))
    }
}

impl Mark {
    pub(crate) fn of(parts: &impl Serialize) -> Self {
        Self(hash(parts, 6))
    }
}

impl Ledger {
    /// An entry that cannot be read is left out, which at worst repeats a message.
    pub(crate) fn read(text: &str) -> Self {
        let number = |text| u64::from_str_radix(text, 16).ok();
        let entry = |(slot, mark)| Some((Slot(number(slot)?), Mark(number(mark)?)));
        Self(text.split(',').filter_map(|it| it.split_once(':').and_then(entry)).collect())
    }
}

impl fmt::Display for Ledger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entries = self
            .0
            .iter()
            .take(MOST_SAVED)
            .map(|(Slot(slot), Mark(mark))| format!("{slot:x}:{mark:x}"));
        f.write_str(&Vec::from_iter(entries).join(","))
    }
}
