//! The files and symbolic links of an artifact.

mod archive;
mod content;
mod kustomize;
mod links;

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;

use pawl_base::memory::Refused;

pub use content::{File, Spool};
pub use kustomize::BuildFiles;
pub use links::BadLink;

pub const MOST_MEBIBYTES: u64 = 256;
pub const MOST_FILES: usize = 200_000;
pub const LONGEST_PATH: usize = 4096;
/// What an entry takes in memory besides its path and content.
pub const ENTRY_BYTES: usize = 160;

/// Entries keyed by clean paths, which have no empty, `.` or `..` segment. The root is the empty path.
#[derive(Clone, Debug, Default)]
pub struct Files {
    entries: BTreeMap<String, Entry>,
    size: u64,
}

#[derive(Clone, Debug)]
enum Entry {
    File(File),
    /// The target, as it is written.
    Link(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the files are larger than the limit of {MOST_MEBIBYTES} MiB")]
    TooLarge,
    #[error("there are more than the limit of {MOST_FILES} files")]
    TooMany,
    #[error("a path is longer than the limit of {LONGEST_PATH} bytes")]
    LongPath,
    #[error("the path {0:?} leads out of the artifact")]
    Outside(String),
    #[error(transparent)]
    Link(#[from] BadLink),
    #[error(transparent)]
    Memory(#[from] Refused),
    #[error("it is not a gzipped tar archive: {0}")]
    Archive(#[from] io::Error),
}

impl Entry {
    fn file(&self) -> Option<&File> {
        if let Self::File(file) = self { Some(file) } else { None }
    }

    fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.size(),
            Self::Link(target) => target.len() as u64,
        }
    }
}

impl Files {
    fn entries_under(&self, folder: &str) -> impl Iterator<Item = (&str, &Entry)> + use<'_> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let rest = self.entries.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
        rest.map_while(move |(path, entry)| Some((path.strip_prefix(&prefix)?, entry)))
    }

    /// The regular files below `folder`, sorted, with paths relative to it. No link is followed.
    pub(crate) fn under(&self, folder: &str) -> impl Iterator<Item = (&str, &File)> + use<'_> {
        self.entries_under(folder).filter_map(|(path, entry)| Some((path, entry.file()?)))
    }

    /// `path` must contain no links. A folder exists only if it has an entry.
    pub(crate) fn is_folder(&self, path: &str) -> bool {
        path.is_empty() || self.entries_under(path).next().is_some()
    }

    /// The names of the folder's direct children. `folder` must contain no links.
    fn names_in(&self, folder: &str) -> Vec<String> {
        let names = self.entries_under(folder).filter_map(|(path, _)| path.split('/').next());
        std::collections::BTreeSet::from_iter(names).into_iter().map(str::to_owned).collect()
    }

    /// The size that a cache counts: the memory used, or an eighth of the total size if that is more.
    pub fn weight(&self) -> usize {
        let in_memory = |(path, entry): (&String, &Entry)| {
            ENTRY_BYTES
                + path.len()
                + entry.file().map_or(entry.size() as usize, File::size_in_memory)
        };
        self.entries.iter().map(in_memory).sum::<usize>().max(self.size as usize / 8)
    }

    /// How many more bytes fit.
    pub fn room(&self) -> u64 {
        (MOST_MEBIBYTES << 20).saturating_sub(self.size)
    }

    /// Replaces whatever is at that path.
    pub fn insert(&mut self, path: &str, file: File) -> Result<(), Error> {
        self.add(path, Entry::File(file))
    }

    pub fn link(&mut self, path: &str, target: &str) -> Result<(), Error> {
        // A tar archive cannot store such a target. Use `/` instead, which cannot be followed either.
        let is_odd = target.is_empty() || target.contains('\0') || target.len() > LONGEST_PATH;
        self.add(path, Entry::Link(if is_odd { "/" } else { target }.to_owned()))
    }

    fn add(&mut self, path: &str, entry: Entry) -> Result<(), Error> {
        if path.len() > LONGEST_PATH {
            return Err(Error::LongPath);
        }
        let clean = clean(path).filter(|clean| !clean.is_empty());
        let path = clean.ok_or_else(|| Error::Outside(path.to_owned()))?;
        let size = path.len() as u64 + entry.size();
        if size > self.room() {
            return Err(Error::TooLarge);
        }
        if self.entries.len() >= MOST_FILES {
            return Err(Error::TooMany);
        }
        self.size += size;
        self.entries.insert(path, entry);
        Ok(())
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.entries.retain(|path, _| keep(path));
        self.size = self.entries.iter().map(|(path, entry)| path.len() as u64 + entry.size()).sum();
    }
}

/// Normalizes a path, or returns `None` if it leads out of the artifact. A leading `/` means the artifact's root.
pub fn clean(path: &str) -> Option<String> {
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

/// Both arguments must be clean paths.
pub fn join(folder: &str, path: &str) -> String {
    if folder.is_empty() || path.is_empty() {
        [folder, path].concat()
    } else {
        format!("{folder}/{path}")
    }
}

/// Whether `path` is `folder` or lies in it. Both are clean.
pub fn is_within(path: &str, folder: &str) -> bool {
    let rest = path.strip_prefix(folder);
    folder.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_holds_no_file_of_a_sibling_with_a_longer_name() {
        let mut files = Files::default();
        for path in ["a", "a-b/x", "a/x", "a/y/z", "ab/x"] {
            files.insert(path, File::plain("")).unwrap();
        }
        assert_eq!(files.under("a").map(|(path, _)| path).collect::<Vec<_>>(), ["x", "y/z"]);
        assert_eq!(files.under("").count(), 5);
        assert_eq!(files.names_in(""), ["a", "a-b", "ab"]);
    }
}
