//! The files of an artifact, in memory and as a gzipped tar archive.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::ops::Bound;
use std::path::Path;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;

pub(super) const MOST_MEBIBYTES: u64 = 256;
pub(super) const MOST_FILES: usize = 200_000;
pub(super) const LONGEST_PATH: usize = 4096;

/// Regular files by their paths, which have no empty part, `.` or `..`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Files {
    files: BTreeMap<String, File>,
    size: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct File {
    pub(crate) data: Bytes,
    pub(super) is_executable: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("the files are larger than the limit of {MOST_MEBIBYTES} MiB")]
    TooLarge,
    #[error("there are more than the limit of {MOST_FILES} files")]
    TooMany,
    #[error("a path is longer than the limit of {LONGEST_PATH} bytes")]
    LongPath,
    #[error("the path {0:?} leads out of the artifact")]
    Outside(String),
    #[error("it is not a gzipped tar archive: {0}")]
    Archive(#[from] io::Error),
}

impl File {
    pub(crate) fn plain(data: impl Into<Bytes>) -> Self {
        Self { data: data.into(), is_executable: false }
    }
}

impl Files {
    pub(crate) fn get(&self, path: &str) -> Option<&File> {
        self.files.get(path)
    }

    /// The files in a folder and below, in order, by their paths from it. The root is the empty path.
    pub(crate) fn under(&self, folder: &str) -> impl Iterator<Item = (&str, &File)> + use<'_> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let rest = self.files.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
        rest.map_while(move |(path, file)| Some((path.strip_prefix(&prefix)?, file)))
    }

    /// Roughly how many bytes they take in memory.
    pub(super) fn size(&self) -> usize {
        self.size + self.files.len() * 128
    }

    /// How many more bytes fit.
    pub(super) fn room(&self) -> u64 {
        (MOST_MEBIBYTES << 20).saturating_sub(self.size as u64)
    }

    /// Replaces any file at that path.
    pub(crate) fn insert(&mut self, path: &str, file: File) -> Result<(), Error> {
        if path.len() > LONGEST_PATH {
            return Err(Error::LongPath);
        }
        let clean = clean(path).filter(|clean| !clean.is_empty());
        let path = clean.ok_or_else(|| Error::Outside(path.to_owned()))?;
        let size = path.len() + file.data.len();
        if size as u64 > self.room() {
            return Err(Error::TooLarge);
        }
        if self.files.len() >= MOST_FILES {
            return Err(Error::TooMany);
        }
        self.size += size;
        self.files.insert(path, file);
        Ok(())
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.files.retain(|path, _| keep(path));
        self.size = self.files.iter().map(|(path, file)| path.len() + file.data.len()).sum();
    }

    /// The regular files of a Git checkout.
    pub(crate) fn from_folder(root: &Path) -> io::Result<Self> {
        let (mut files, mut folders) = (Self::default(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            for entry in std::fs::read_dir(folder)? {
                let (path, kind) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
                if kind.is_dir() && !path.ends_with(".git") {
                    folders.push(path);
                } else if kind.is_file() {
                    if kind.len() > files.room() {
                        return Err(io::Error::other(Error::TooLarge));
                    }
                    let name = path.strip_prefix(root).unwrap_or(&path).to_string_lossy();
                    files
                        .insert(&name, File::plain(std::fs::read(&path)?))
                        .map_err(io::Error::other)?;
                }
            }
        }
        Ok(files)
    }

    /// Links and anything else that is not a regular file are left out.
    pub(super) fn unpack(packed: impl Read) -> Result<Self, Error> {
        // Headers and long names take room too, so the whole stream is bounded.
        let stream = MultiGzDecoder::new(packed).take(2 * (MOST_MEBIBYTES << 20));
        let (mut archive, mut files) = (tar::Archive::new(stream), Self::default());
        let result = archive.entries()?.try_for_each(|entry| files.add_entry(entry?));
        let mut rest = archive.into_inner();
        // The checksum is at the end.
        let result = result.and_then(|()| Ok(io::copy(&mut rest, &mut io::sink())?));
        if rest.limit() == 0 { Err(Error::TooLarge) } else { result.map(|_| files) }
    }

    fn add_entry(&mut self, mut entry: tar::Entry<'_, impl Read>) -> Result<(), Error> {
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if !entry.header().entry_type().is_file() || path.ends_with('/') {
            return Ok(());
        }
        if entry.size() > self.room() {
            return Err(Error::TooLarge);
        }
        let mut data = vec![0; entry.size() as usize];
        entry.read_exact(&mut data)?;
        let is_executable = entry.header().mode().is_ok_and(|mode| mode & 0o111 != 0);
        self.insert(&path, File { data: data.into(), is_executable })
    }

    /// The same files always give the same bytes.
    pub(super) fn pack(&self, sink: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(GzEncoder::new(sink, Compression::new(2)));
        for (path, file) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Regular);
            header.set_size(file.data.len() as u64);
            header.set_mode(if file.is_executable { 0o755 } else { 0o644 });
            header.set_uid(0);
            header.set_gid(0);
            archive.append_data(&mut header, path, &file.data[..])?;
        }
        archive.into_inner()?.finish().map(drop)
    }
}

/// A path as [`Files`] has it, or `None` if it leads out of the root. A leading `/` means that root.
pub(crate) fn clean(path: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ if part.contains('\0') => return None,
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}

/// Whether `path` is `folder` or lies in it. Both are clean.
pub(super) fn is_within(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder);
    folder.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::runtime::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn packed_files_come_back_and_a_cut_archive_is_refused(
            content in prop::collection::btree_map("[aé ]{1,70}(/[b.]{3,70}){0,3}", any::<(Vec<u8>, bool)>(), 0..6),
            cut: prop::sample::Index,
        ) {
            let (mut files, mut packed) = (Files::default(), Vec::new());
            for (path, (data, is_executable)) in content {
                files.insert(&path, File { data: data.into(), is_executable }).unwrap();
            }
            files.pack(&mut packed).unwrap();
            prop_assert_eq!(Files::unpack(&packed[..]).unwrap(), files);
            prop_assert!(Files::unpack(&packed[..cut.index(packed.len())]).is_err());
        }
    }

    #[test]
    fn an_archive_gives_only_files_that_stay_inside_and_fit() {
        let unpack = |name: &str, kind, size| {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(size);
            header.set_cksum();
            let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
            packed.write_all(header.as_bytes()).unwrap();
            Files::unpack(&packed.finish().unwrap()[..])
        };
        assert!(unpack("./a/../b", tar::EntryType::Regular, 0).unwrap().get("b").is_some());
        assert_eq!(unpack("link", tar::EntryType::Symlink, 0).unwrap(), Files::default());
        assert!(matches!(unpack("a/../../b", tar::EntryType::Regular, 0), Err(Error::Outside(_))));
        assert!(matches!(unpack("a", tar::EntryType::Regular, 1 << 40), Err(Error::TooLarge)));
    }

    #[test]
    fn a_folder_holds_no_file_of_a_sibling_with_a_longer_name() {
        let mut files = Files::default();
        for path in ["a", "a-b/x", "a/x", "a/y/z", "ab/x"] {
            files.insert(path, File::plain("")).unwrap();
        }
        assert_eq!(files.under("a").map(|(path, _)| path).collect::<Vec<_>>(), ["x", "y/z"]);
        assert_eq!(files.under("").count(), 5);
    }
}
