//! A pack of Git objects. It stays on disk, and objects are inflated when they are asked for.
//!
//! Objects are indexed by the hash of their inflated content, so a lookup never returns a damaged object.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::time::Instant;

use bytes::Bytes;
use flate2::bufread::ZlibDecoder;
use pawl_base::memory::{Meter, Refused};

use super::delta;
use super::object::{Hasher, Id, Kind, id_of};
use crate::files::MOST_MEBIBYTES;

pub(super) const LARGEST_OBJECT: u64 = MOST_MEBIBYTES << 20;
const MOST_OBJECTS: u32 = 2_000_000;
const CACHE_BYTES: usize = 16 << 20;
/// The memory that one object takes in the index.
const ENTRY_BYTES: usize = 160;

pub struct Pack {
    file: BufReader<File>,
    /// In the order of the file.
    entries: Vec<Entry>,
    by_id: HashMap<Id, (usize, Kind)>,
    /// Recently read objects, since the next delta is likely to have one of them as its base.
    cache: HashMap<usize, Bytes>,
    cached_bytes: usize,
    deadline: Instant,
}

struct Entry {
    start: u64,
    data: u64,
    /// The inflated size.
    size: u64,
    /// For a delta, the index of its base entry.
    base: Option<usize>,
}

/// How a delta names its base.
#[derive(PartialEq, Eq, Hash)]
enum Base {
    Start(u64),
    Id(Id),
}

enum Form {
    Whole(Kind),
    Delta(Base),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the server sent damaged data")]
    Damaged,
    #[error("the server sent an object that was made to have the same SHA-1 as another")]
    Collision,
    #[error("the server has no {0} {1}")]
    Missing(Kind, Id),
    #[error("a file is larger than the limit of {MOST_MEBIBYTES} MiB")]
    TooLarge,
    #[error("there are more than the limit of {MOST_OBJECTS} objects")]
    TooMany,
    #[error("unpacking took longer than spec.timeout")]
    TooSlow,
    #[error(transparent)]
    Memory(#[from] Refused),
    #[error("cannot read what the server sent: {0}")]
    Read(#[from] io::Error),
}

impl Pack {
    /// Computes the ID of every object. Indexing and later reads fail after `deadline`.
    pub fn index(mut file: File, deadline: Instant, meter: &Meter) -> Result<Self, Error> {
        file.rewind()?;
        let (entries, by_id, cache) = Default::default();
        let file = BufReader::new(file);
        let mut pack = Self { file, entries, by_id, cache, cached_bytes: 0, deadline };
        let [b'P', b'A', b'C', b'K', 0, 0, 0, 2 | 3, count @ ..] = pack.bytes::<12>()? else {
            return Err(Error::Damaged);
        };
        if u32::from_be_bytes(count) > MOST_OBJECTS {
            return Err(Error::TooMany);
        }
        let (mut named, mut deltas) = (Vec::new(), HashMap::<Base, Vec<usize>>::new());
        for index in 0..u32::from_be_bytes(count) as usize {
            meter.charge(ENTRY_BYTES)?;
            let start = pack.file.stream_position()?;
            let (form, size) = pack.header(start)?;
            pack.entries.push(Entry {
                start,
                data: pack.file.stream_position()?,
                size,
                base: None,
            });
            match form {
                Form::Whole(kind) => {
                    let mut hasher = Hasher::new(kind, size);
                    pack.inflate(size, |bytes| hasher.update(bytes))?;
                    named.push((index, kind, hasher.finish()?));
                }
                Form::Delta(base) => {
                    pack.inflate(size, |_| ())?;
                    deltas.entry(base).or_default().push(index);
                }
            }
        }
        // A delta is linked to its base only once the base's ID is known, so delta chains cannot form a cycle.
        while let Some((base, kind, id)) = named.pop() {
            pack.by_id.insert(id, (base, kind));
            let names = [Base::Start(pack.entries[base].start), Base::Id(id)];
            for index in names.iter().filter_map(|name| deltas.remove(name)).flatten() {
                pack.entries[index].base = Some(base);
                let data = pack.content(index, meter)?;
                named.push((index, kind, id_of(kind, &data)?));
            }
        }
        pack.forget();
        Ok(pack)
    }

    /// Clears the object cache, whose memory is reserved only while a read is in progress.
    pub fn forget(&mut self) {
        self.cache.clear();
        self.cached_bytes = 0;
    }

    pub(super) fn has(&self, id: Id) -> bool {
        self.by_id.contains_key(&id)
    }

    pub fn read(&mut self, kind: Kind, id: Id, meter: &Meter) -> Result<Bytes, Error> {
        self.check_time()?;
        let found = self.by_id.get(&id).filter(|(_, found)| *found == kind);
        self.content(found.ok_or(Error::Missing(kind, id))?.0, meter)
    }

    pub(crate) fn extend_deadline(&mut self, deadline: Instant) {
        self.deadline = deadline;
    }

    fn content(&mut self, mut index: usize, meter: &Meter) -> Result<Bytes, Error> {
        let mut deltas = Vec::new();
        let mut data = loop {
            match (self.cache.get(&index), self.entries[index].base) {
                (Some(data), _) => break data.clone(),
                (None, Some(base)) => deltas.push(std::mem::replace(&mut index, base)),
                (None, None) => {
                    let data = self.data(index, 0, meter)?;
                    break self.remember(index, data);
                }
            }
        };
        while let Some(index) = deltas.pop() {
            let result = delta::apply(&data, &self.data(index, data.len(), meter)?, meter)?;
            data = self.remember(index, result);
        }
        Ok(data)
    }

    fn remember(&mut self, index: usize, data: Vec<u8>) -> Bytes {
        if data.len() > CACHE_BYTES {
            return data.into();
        } else if self.cached_bytes > CACHE_BYTES {
            self.forget();
        }
        self.cached_bytes += data.len() + 128;
        self.cache.entry(index).insert_entry(data.into()).get().clone()
    }

    /// `held` is the size of another object that is in memory meanwhile.
    fn data(&mut self, index: usize, held: usize, meter: &Meter) -> Result<Vec<u8>, Error> {
        let Entry { data, size, .. } = self.entries[index];
        if size > LARGEST_OBJECT {
            return Err(Error::TooLarge);
        }
        meter.make_room(self.cached_bytes + held + size as usize)?;
        self.file.seek(SeekFrom::Start(data))?;
        let mut data = Vec::with_capacity(size as usize);
        self.inflate(size, |bytes| data.extend_from_slice(bytes))?;
        Ok(data)
    }

    fn header(&mut self, start: u64) -> Result<(Form, u64), Error> {
        let [first] = self.bytes()?;
        let (mut byte, mut size, mut shift) = (first, u64::from(first & 0x0f), 4);
        while byte >= 0x80 {
            [byte] = self.bytes()?;
            size |= u64::from(byte & 0x7f).checked_shl(shift).ok_or(Error::Damaged)?;
            shift += 7;
        }
        let form = match first >> 4 & 7 {
            1 => Form::Whole(Kind::Commit),
            2 => Form::Whole(Kind::Tree),
            3 => Form::Whole(Kind::Blob),
            4 => Form::Whole(Kind::Tag),
            6 => {
                Form::Delta(Base::Start(start.checked_sub(self.distance()?).ok_or(Error::Damaged)?))
            }
            7 => Form::Delta(Base::Id(Id::from(self.bytes::<20>()?))),
            _ => return Err(Error::Damaged),
        };
        Ok((form, size))
    }

    /// Reads the offset to a delta's base: a big-endian varint in which each continuation byte adds one.
    fn distance(&mut self) -> Result<u64, Error> {
        let mut distance = 0;
        for _ in 0..8 {
            let [byte] = self.bytes()?;
            distance = distance << 7 | u64::from(byte & 0x7f);
            if byte < 0x80 {
                return Ok(distance);
            }
            distance += 1;
        }
        Err(Error::Damaged)
    }

    fn bytes<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_exact(&mut bytes).map(|()| bytes)
    }

    fn inflate(&mut self, mut size: u64, mut sink: impl FnMut(&[u8])) -> Result<(), Error> {
        let (mut decoder, mut buffer) = (ZlibDecoder::new(&mut self.file), [0; 16 << 10]);
        while Instant::now() < self.deadline {
            let count = decoder.read(&mut buffer)?;
            if count == 0 {
                return if size == 0 { Ok(()) } else { Err(Error::Damaged) };
            }
            size = size.checked_sub(count as u64).ok_or(Error::Damaged)?;
            sink(&buffer[..count]);
        }
        Err(Error::TooSlow)
    }

    fn check_time(&self) -> Result<(), Error> {
        if Instant::now() < self.deadline { Ok(()) } else { Err(Error::TooSlow) }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;

    /// Versions of one text with their object IDs, and a pack of them made by `git` for each kind of delta.
    fn packed() -> (Vec<(Id, String)>, [Vec<u8>; 2]) {
        let folder = tempfile::tempdir().unwrap();
        let git = |args: &str, input: &str| {
            let mut git = Command::new("git");
            git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(&folder).args(args.split(' '));
            let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            git.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
            git.wait_with_output().unwrap().stdout
        };
        git("init -q", "");
        let version = |n: u32| {
            let text: String =
                (0..200).map(|line| format!("{} {}\n", line * 7919, line / 25 < n)).collect();
            (Id::from_hex(&git("hash-object -w --stdin", &text)[..40]).unwrap(), text)
        };
        let blobs: Vec<_> = (0..8).map(version).collect();
        let list: String = blobs.iter().map(|(id, _)| format!("{id}\n")).collect();
        let packs = ["", " --delta-base-offset"]
            .map(|flag| git(&format!("pack-objects -q --stdout{flag}"), &list));
        (blobs, packs)
    }

    fn index(bytes: &[u8], time: Duration) -> Result<Pack, Error> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(bytes).unwrap();
        Pack::index(file, Instant::now() + time, &Meter::unlimited())
    }

    #[test]
    fn gits_packs_are_read_and_damage_never_gives_wrong_content() {
        let ((blobs, packs), hour) = (packed(), Duration::from_secs(3600));
        for bytes in &packs {
            let mut pack = index(bytes, hour).unwrap();
            assert!(pack.entries.iter().any(|entry| entry.base.is_some()));
            for (id, text) in &blobs {
                assert_eq!(pack.read(Kind::Blob, *id, &Meter::unlimited()).unwrap(), text);
                assert!(matches!(
                    pack.read(Kind::Tree, *id, &Meter::unlimited()),
                    Err(Error::Missing(..))
                ));
            }
            assert!(matches!(index(bytes, Duration::ZERO), Err(Error::TooSlow)));
        }
        proptest!(|(which in 0..2usize, at: prop::sample::Index, byte: u8)| {
            let mut bytes = packs[which].clone();
            *at.get_mut(&mut bytes) = byte;
            if let Ok(mut pack) = index(&bytes, hour) {
                for (id, text) in &blobs {
                    prop_assert!(pack.read(Kind::Blob, *id, &Meter::unlimited()).ok().is_none_or(|found| found == text));
                }
            }
        });
    }
}
