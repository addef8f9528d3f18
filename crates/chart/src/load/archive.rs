//! Reads the files of a gzipped tar archive into memory.

use std::io::Read;

use flate2::bufread::MultiGzDecoder;

use super::{Allowance, File};
use crate::limits::{MAX_ARCHIVE_BYTES, MAX_PATH_BYTES};
use crate::{Error, Limit};

pub(super) fn read(bytes: &[u8], allowance: &mut Allowance) -> Result<Vec<File>, Error> {
    if bytes.len() > MAX_ARCHIVE_BYTES {
        return Err(Limit::ArchiveSize.into());
    }
    // Headers and long names take room too, so the whole stream is bounded.
    let mut archive = tar::Archive::new(MultiGzDecoder::new(bytes).take(allowance.bytes));
    let files = read_entries(&mut archive, allowance);
    allowance.bytes = allowance.bytes.min(archive.into_inner().limit());
    if allowance.bytes == 0 { Err(Limit::UnpackedSize.into()) } else { files }
}

fn read_entries(
    archive: &mut tar::Archive<impl Read>,
    allowance: &mut Allowance,
) -> Result<Vec<File>, Error> {
    let mut files = Vec::new();
    for entry in archive.entries().map_err(Error::Archive)? {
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
        // A sparse file is larger than its share of the stream.
        let size = allowance.count_file(&name, entry.size())?;
        let mut data = vec![0; size];
        entry.read_exact(&mut data).map_err(Error::Archive)?;
        files.push(File::new(name, data));
    }
    Ok(files)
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
