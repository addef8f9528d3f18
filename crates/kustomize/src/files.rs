//! Where a build gets its files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::{Quota, Remotes};

const MAX_FILE_MIB: u64 = 64;

/// A tree of files. Paths use `/`, and have `..` only at their start. The root is `.`.
pub trait Files {
    /// What is at `path`, or an error of the kind [`ErrorKind::NotFound`].
    fn entry(&self, path: &str) -> io::Result<Entry>;
    /// The content of a file.
    fn read(&self, path: &str) -> io::Result<Vec<u8>>;
    /// The names in a folder, in any order.
    fn list(&self, path: &str) -> io::Result<Vec<String>>;
    /// Whom a build of these files must ask for memory, if anyone.
    fn quota(&self) -> Option<Quota> {
        None
    }
    /// Where a build of these files gets what they name by URL. Without it, a URL is an error.
    fn remotes(&self) -> Option<&dyn Remotes> {
        None
    }
}

/// What a path leads to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A file.
    File,
    /// A folder, and its path with links followed.
    Folder(String),
}

/// A folder on disk.
#[derive(Clone, Debug)]
pub struct Folder {
    root: PathBuf,
    reach: Reach,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Reach {
    Inside,
    Anywhere,
}

impl Folder {
    /// No path and no link leads out of `root`, provided that nothing changes it during the build.
    pub fn confined(root: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self { root: fs::canonicalize(root)?, reach: Reach::Inside })
    }

    /// Paths start at `root`, and may lead anywhere.
    pub fn unconfined(root: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self { root: fs::canonicalize(root)?, reach: Reach::Anywhere })
    }

    fn resolve(&self, path: &str) -> io::Result<PathBuf> {
        if self.reach == Reach::Anywhere {
            return fs::canonicalize(self.root.join(path));
        }
        let real = fs::canonicalize(self.root.join(inside(path)?))?;
        // No artifact has Git's own folder, in which a CI runner keeps its token.
        let is_of_git = |below: &Path| below.iter().any(|part| part.eq_ignore_ascii_case(".git"));
        match real.strip_prefix(&self.root).map(is_of_git) {
            Ok(false) => Ok(real),
            Ok(true) => Err(ErrorKind::NotFound.into()),
            Err(_) => Err(outside()),
        }
    }
}

impl Files for Folder {
    fn entry(&self, path: &str) -> io::Result<Entry> {
        let real = self.resolve(path)?;
        if !real.is_dir() {
            return Ok(Entry::File);
        }
        let short = real.strip_prefix(&self.root).unwrap_or(&real);
        Ok(Entry::Folder(join(".", &short.to_string_lossy())))
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let real = self.resolve(path)?;
        // Opening a pipe would wait for ever.
        if !real.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        if File::open(real)?.take((MAX_FILE_MIB << 20) + 1).read_to_end(&mut bytes)? as u64
            > MAX_FILE_MIB << 20
        {
            return Err(io::Error::other(format!("it is larger than {MAX_FILE_MIB} MiB")));
        }
        Ok(bytes)
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.resolve(path)?)?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.filter(|name| !matches!(name, Ok(name) if name == ".git")).collect()
    }
}

/// Files in memory, by paths such as `apps/web.yaml`. A folder exists if a file is in it.
impl<Bytes: AsRef<[u8]>> Files for BTreeMap<String, Bytes> {
    fn entry(&self, path: &str) -> io::Result<Entry> {
        if self.contains_key(inside(path)?) {
            Ok(Entry::File)
        } else if path == "." || below(self, path).next().is_some() {
            Ok(Entry::Folder(path.to_owned()))
        } else {
            Err(ErrorKind::NotFound.into())
        }
    }

    fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        Ok(self.get(inside(path)?).ok_or(ErrorKind::NotFound)?.as_ref().to_vec())
    }

    fn list(&self, path: &str) -> io::Result<Vec<String>> {
        let names: BTreeSet<_> =
            below(self, path).filter_map(|rest| rest.split('/').next()).collect();
        Ok(names.into_iter().map(str::to_owned).collect())
    }
}

fn below<'a, T>(files: &'a BTreeMap<String, T>, folder: &str) -> impl Iterator<Item = &'a str> {
    let prefix = if folder == "." { String::new() } else { format!("{folder}/") };
    files.range(prefix.clone()..).map_while(move |(path, _)| path.strip_prefix(&prefix))
}

fn inside(path: &str) -> io::Result<&str> {
    if path.starts_with('/') || path.split('/').any(|part| part == "..") {
        return Err(outside());
    }
    Ok(path)
}

fn outside() -> io::Error {
    io::Error::new(ErrorKind::PermissionDenied, "it is outside the source")
}

/// `path` as seen from `folder`, in the form that [`Files`] takes.
pub(crate) fn join(folder: &str, path: &str) -> String {
    let whole = if path.starts_with('/') { path.to_owned() } else { format!("{folder}/{path}") };
    let mut parts = Vec::new();
    for part in whole.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part != ".." || parts.pop_if(|last| *last != "..").is_none() {
            parts.push(part);
        }
    }
    match (whole.starts_with('/'), parts.join("/")) {
        (true, rest) => format!("/{rest}"),
        (false, rest) if rest.is_empty() => ".".to_owned(),
        (false, rest) => rest,
    }
}
