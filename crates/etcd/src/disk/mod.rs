//! Reads a data directory without etcd, and says whether etcd can be trusted with it. It writes nothing.

mod bolt;
mod wal;

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use prost::Message;

use super::KeyValue;
use bolt::Bolt;

pub use bolt::begins_like_database;

const DATABASE: &str = "member/snap/db";
/// The length of a revision key: main revision, `_` and sub-revision. A tombstone's key has an extra `t`.
const REVISION_KEY: usize = 17;
/// The end of a CORRUPT alarm's key. The key is the alarm in protobuf, whose last field is the alarm type.
const CORRUPT: [u8; 2] = [0x10, 2];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Damaged(String),
    /// An I/O error, which does not mean that the data is damaged.
    #[error("cannot read the data: {0}")]
    Unreadable(io::Error),
    #[error("another process has the database open")]
    Locked,
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error)
    }
}

fn damaged<T>(what: impl Into<String>) -> Result<T, Error> {
    Err(Error::Damaged(what.into()))
}

/// What a database holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Database {
    pub revision: i64,
    /// The revision of the last entry, to which etcdutl adds a revision bump.
    /// After compaction it can be lower than `revision`.
    pub last_entry: i64,
    pub members: usize,
    pub has_corruption_alarm: bool,
    applied_index: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Checked {
    pub member_id: u64,
    pub database: Database,
    pub committed_index: u64,
    /// An upper bound on the revision after etcd has replayed the WAL.
    pub highest_revision: i64,
}

pub fn database_in(data: &Path) -> std::path::PathBuf {
    data.join(DATABASE)
}

/// Whether etcd has neither logged nor stored anything there.
pub fn is_unused(data: &Path) -> bool {
    let database = database_in(data);
    let is_empty = !database.exists() || summarize(&database).is_ok_and(|it| it.last_entry == 0);
    is_empty && !data.join("member/wal").exists()
}

/// Checks every record of the log, every page of the database, and that the two fit together.
pub fn check(data: &Path) -> Result<Checked, Error> {
    let database = read_database(&database_in(data))?;
    let log = wal::read(&data.join("member/wal"), &data.join("member/snap"))?;
    let applied = database.applied_index;
    // If the WAL is behind the database, etcd would start, but skip new writes until the WAL has caught up.
    let Some(unapplied) = log.last_index.checked_sub(applied) else {
        return damaged(format!(
            "the WAL ends at entry {}, before the database's {applied}",
            log.last_index
        ));
    };
    let received = data.join(format!("member/snap/{:016x}.snap.db", log.start));
    if applied < log.start && !received.exists() {
        return damaged(format!(
            "the database ends at entry {applied}, before the WAL's {}",
            log.start
        ));
    }
    let highest_revision = database.revision.saturating_add_unsigned(unapplied);
    Ok(Checked {
        member_id: log.member_id,
        database,
        committed_index: log.committed.max(applied),
        highest_revision,
    })
}

/// Checks every page of a database, or of a snapshot.
pub fn read_database(path: &Path) -> Result<Database, Error> {
    let mut bolt = open(path)?;
    bolt.read_ahead()?;
    for name in bolt.buckets() {
        bolt.visit(&name, &mut |key, value| match &name[..] {
            b"key" => check_entry(key, value),
            _ => Ok(()),
        })?;
    }
    bolt.check_free_pages()?;
    summarize(path)
}

/// Visits each put that a database or snapshot still holds, oldest first.
pub fn visit_writes(path: &Path, visit: &mut dyn FnMut(&KeyValue)) -> Result<(), Error> {
    open(path)?.visit(b"key", &mut |key, value| {
        check_entry(key, value)?;
        if key.len() == REVISION_KEY && !value.is_empty() {
            visit(&KeyValue::decode(value).or_else(|error| damaged(error.to_string()))?);
        }
        Ok(())
    })
}

/// Reads the revision, members and alarms without checking the whole database.
pub fn summarize(path: &Path) -> Result<Database, Error> {
    let (mut bolt, mut found) = (open(path)?, Database::default());
    let number = |bytes: &[u8]| bytes.first_chunk().map_or(0, |bytes| i64::from_be_bytes(*bytes));
    found.last_entry = bolt.last_key(b"key")?.map_or(0, |key| number(&key));
    found.revision = found.last_entry.max(1);
    bolt.visit(b"meta", &mut |key, value| {
        match key {
            b"consistent_index" => found.applied_index = number(value).cast_unsigned(),
            b"finishedCompactRev" | b"scheduledCompactRev" => {
                found.revision = found.revision.max(number(value));
            }
            _ => {}
        }
        Ok(())
    })?;
    bolt.visit(b"alarm", &mut |alarm, _| {
        found.has_corruption_alarm |= alarm.ends_with(&CORRUPT);
        Ok(())
    })?;
    bolt.visit(b"members", &mut |_, _| {
        found.members += 1;
        Ok(())
    })?;
    Ok(found)
}

fn open(path: &Path) -> Result<Bolt, Error> {
    let file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return damaged("the database is missing");
        }
        opened => opened?,
    };
    match file.try_lock_shared() {
        Ok(()) => Bolt::open(file),
        Err(TryLockError::WouldBlock) => Err(Error::Locked),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// bbolt has no data checksums, so compare an entry's `mod_revision` with its key.
/// Tombstones and the entries of a revision bump have no `mod_revision`.
fn check_entry(key: &[u8], value: &[u8]) -> Result<(), Error> {
    #[derive(Message)]
    struct Stamp {
        #[prost(int64, tag = "3")]
        mod_revision: i64,
    }
    let revision = key.first_chunk().filter(|_| key.len() >= REVISION_KEY);
    match (revision.map(|bytes| i64::from_be_bytes(*bytes)), Stamp::decode(value)) {
        (Some(revision), Ok(stamp)) if stamp.mod_revision == revision => Ok(()),
        (Some(_), Ok(_)) if key.len() > REVISION_KEY || value.is_empty() => Ok(()),
        (revision, _) => damaged(format!(
            "the database's entry for revision {} is garbled",
            revision.unwrap_or_default()
        )),
    }
}
