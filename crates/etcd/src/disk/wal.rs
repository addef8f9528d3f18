//! etcd's write-ahead log: framed records under one running CRC-32C, and the snapshots that it can start from.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use prost::Message;

use super::{Error, damaged};

const METADATA: i64 = 1;
const ENTRY: i64 = 2;
const STATE: i64 = 3;
const CHECKSUM: i64 = 4;
const SNAPSHOT: i64 = 5;
const SECTOR: usize = 512;

pub(super) struct Log {
    pub(super) member_id: u64,
    /// The snapshot that etcd will replay from, or zero.
    pub(super) start: u64,
    pub(super) last_index: u64,
    pub(super) committed: u64,
}

#[derive(Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(uint32, tag = "2")]
    checksum: u32,
    #[prost(bytes = "bytes", tag = "3")]
    data: Bytes,
}

/// Decodes protobuf field 1: the member ID of a metadata record, or the index of a snapshot record.
#[derive(Message)]
struct First {
    #[prost(uint64, tag = "1")]
    number: u64,
}

/// Decodes protobuf field 3: the index of an entry record, or the commit index of a state record.
#[derive(Message)]
struct Third {
    #[prost(uint64, tag = "3")]
    number: u64,
}

#[derive(Message)]
struct SnapshotFile {
    #[prost(uint32, tag = "1")]
    checksum: u32,
    #[prost(bytes = "bytes", tag = "2")]
    data: Bytes,
}

#[derive(Default)]
struct Reader {
    checksum: u32,
    member_id: u64,
    last_entry: u64,
    committed: u64,
    snapshots: Vec<u64>,
}

pub(super) fn read(folder: &Path, snapshots: &Path) -> Result<Log, Error> {
    let (files, mut reader) = (numbered(folder, "wal")?, Reader::default());
    let Some(&((first, first_index), _)) = files.first() else {
        return damaged("the WAL is missing");
    };
    for (at, ((sequence, _), path)) in files.iter().enumerate() {
        if sequence - first != at as u64 {
            return damaged(format!("a file of the WAL is missing before {sequence:016x}"));
        }
        reader.read_file(path, at + 1 == files.len())?;
    }
    let mut start = 0;
    for ((_, index), path) in numbered(snapshots, "snap")? {
        if index <= reader.committed && reader.snapshots.contains(&index) && is_intact(&path)? {
            start = start.max(index);
        }
    }
    if first_index > start {
        return damaged("no snapshot file is left that the WAL can start from");
    }
    let last_index = reader.last_entry.max(start);
    if reader.committed > last_index {
        return damaged(format!(
            "the WAL ends at entry {last_index}, before the committed {}",
            reader.committed
        ));
    }
    Ok(Log { member_id: reader.member_id, start, last_index, committed: reader.committed })
}

impl Reader {
    /// Accepts a half-written record at the end of the last file: it was never acknowledged, and etcd truncates it.
    fn read_file(&mut self, path: &Path, is_last: bool) -> Result<(), Error> {
        let file = File::open(path)?;
        let (size, mut file, mut at) = (file.metadata()?.len(), BufReader::new(file), 0);
        let name = path.file_name().unwrap_or_default().display();
        while at < size {
            let garbled = || damaged(format!("the WAL's file {name} is garbled at byte {at}"));
            let cut = || if is_last { Ok(()) } else { garbled() };
            let mut prefix = [0; 8];
            if size - at < 8 {
                return cut();
            }
            file.read_exact(&mut prefix)?;
            let padding = if prefix[7] & 0x80 == 0 { 0 } else { u64::from(prefix[7] & 7) };
            let length = u64::from_le_bytes(prefix) & (u64::MAX >> 8);
            if prefix == [0; 8] {
                return Ok(());
            } else if length + padding > size - at - 8 {
                return cut();
            }
            let mut frame = vec![0; (length + padding) as usize];
            file.read_exact(&mut frame)?;
            let frame = Bytes::from(frame);
            let record = Record::decode(frame.slice(..length as usize)).ok();
            if record.and_then(|record| self.take(record)).is_none() {
                return if has_unwritten_sector(&frame, at + 8) { cut() } else { garbled() };
            }
            at += 8 + length + padding;
        }
        Ok(())
    }

    fn take(&mut self, Record { kind, checksum, data }: Record) -> Option<()> {
        let expected = match kind {
            CHECKSUM if self.checksum == 0 => checksum,
            CHECKSUM => self.checksum,
            _ => crc32c::crc32c_append(self.checksum, &data),
        };
        self.checksum = Some(checksum).filter(|found| *found == expected)?;
        match kind {
            METADATA => self.member_id = First::decode(data).ok()?.number,
            ENTRY => self.last_entry = Third::decode(data).ok()?.number,
            STATE => self.committed = Third::decode(data).ok()?.number,
            SNAPSHOT => self.snapshots.push(First::decode(data).ok()?.number),
            CHECKSUM => {}
            _ => return None,
        }
        Some(())
    }
}

fn has_unwritten_sector(frame: &[u8], offset: u64) -> bool {
    let (head, rest) = frame.split_at(frame.len().min(SECTOR - offset as usize % SECTOR));
    rest.chunks(SECTOR).chain([head]).any(|sector| sector.iter().all(|byte| *byte == 0))
}

fn is_intact(snapshot: &Path) -> io::Result<bool> {
    let file = SnapshotFile::decode(Bytes::from(std::fs::read(snapshot)?));
    Ok(file.is_ok_and(|file| !file.data.is_empty() && crc32c::crc32c(&file.data) == file.checksum))
}

/// The files named `HEX-HEX.extension`, sorted by those two numbers.
fn numbered(folder: &Path, extension: &str) -> io::Result<Vec<((u64, u64), PathBuf)>> {
    let entries = match std::fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    let numbers = |path: &Path| {
        let name = path.file_name()?.to_str()?.strip_suffix(extension)?.strip_suffix('.')?;
        let (first, second) = name.split_once('-')?;
        u64::from_str_radix(first, 16).ok().zip(u64::from_str_radix(second, 16).ok())
    };
    let paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    let mut files: Vec<_> =
        paths.into_iter().filter_map(|path| Some((numbers(&path)?, path))).collect();
    files.sort();
    Ok(files)
}
