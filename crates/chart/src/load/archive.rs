//! Reads the files of a gzipped tar archive into memory.

use std::io::{self, Read, Seek, SeekFrom};

use flate2::bufread::MultiGzDecoder;

use super::{Allowance, File};
use crate::limits::{MAX_ARCHIVE_BYTES, MAX_PATH_BYTES, Share};
use crate::{Error, Limit};

pub(super) fn read(bytes: &[u8], allowance: &mut Allowance) -> Result<Vec<File>, Error> {
    if bytes.len() > MAX_ARCHIVE_BYTES {
        return Err(Limit::ArchiveSize.into());
    }
    // Not buffered: reading ahead could find damage past the archive's end, which Helm does not see.
    let unpacked = MultiGzDecoder::new(bytes);
    let share = allowance.share.clone();
    // Headers and long names take room too, so the whole stream is bounded.
    let stream = Forward { reader: unpacked.take(allowance.bytes), position: 0, share };
    let mut archive = tar::Archive::new(stream);
    let files = read_entries(&mut archive, allowance);
    allowance.bytes = allowance.bytes.min(archive.into_inner().reader.limit());
    if allowance.bytes == 0 { Err(Limit::UnpackedSize.into()) } else { files }
}

fn read_entries(
    archive: &mut tar::Archive<impl Read + Seek>,
    allowance: &mut Allowance,
) -> Result<Vec<File>, Error> {
    let mut files = Vec::new();
    for entry in archive.entries_with_seek().map_err(Error::Archive)? {
        let mut entry = entry.map_err(Error::Archive)?;
        allowance.count_entry()?;
        let kind = entry.header().entry_type();
        let path = entry.path_bytes();
        if kind.is_dir() || kind.is_pax_global_extensions() || path.ends_with(b"/") {
            continue;
        }
        if path.len() > MAX_PATH_BYTES {
            return Err(Limit::PathLength.into());
        }
        let name = name_in_chart(&String::from_utf8_lossy(&path))?;
        if (kind.is_symlink() || kind.is_hard_link()) && allowance.share.0.is_some() {
            return Err(Error::Link(name));
        }
        // A sparse file is larger than its share of the stream.
        let size = allowance.count_file(&name, entry.size())?;
        let mut data = vec![0; size];
        entry.read_exact(&mut data).map_err(Error::Archive)?;
        files.push(File::new(name, data));
    }
    Ok(files)
}

/// Skips by reading. Without `Seek`, `tar` clears a large buffer for each entry to do that.
struct Forward<R> {
    reader: R,
    position: u64,
    share: Share,
}

impl<R: Read> Read for Forward<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // `tar` holds all of a long name in memory, however long it is.
        self.share.ask(|quota| quota.has_room(self.position as usize)).map_err(io::Error::other)?;
        self.reader.read(buffer).inspect(|&len| self.position += len as u64)
    }
}

impl<R: Read> Seek for Forward<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Current(gap @ 0..) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let (mut left, mut block) = (gap.unsigned_abs(), [0; 512]);
        while left > 0 {
            let most = left.min(block.len() as u64) as usize;
            match self.read(&mut block[..most])? {
                0 => return Err(io::Error::other("it ends early")),
                len => left -= len as u64,
            }
        }
        Ok(self.position)
    }
}

/// The path without the chart's own folder, which it must stay inside.
fn name_in_chart(path: &str) -> Result<String, Error> {
    let outside = || Error::file(path, "the path is outside the chart's folder");
    let slashed = path.replace('\\', "/");
    let (folder, rest) = slashed.split_once('/').ok_or_else(outside)?;
    let mut parts = Vec::new();
    for part in rest.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop().ok_or_else(outside)?),
            _ => parts.push(part),
        }
    }
    let name = parts.join("/");
    let has_drive =
        matches!(name.as_bytes(), [letter, b':', b'/', ..] if letter.is_ascii_alphabetic());
    let is_absolute = rest.starts_with('/') || has_drive;
    if name.is_empty() || name.starts_with("..") || is_absolute || folder == "Chart.yaml" {
        return Err(outside());
    }
    Ok(name)
}
