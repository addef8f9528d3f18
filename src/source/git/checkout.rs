//! The paths of a commit, its submodules and its includes. Only the files that are kept are read.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::FAILED;
use super::object::{self, Id, Kind, Mode};
use super::pack::{self, Pack};
use super::remote::{Download, failed};
use super::submodules::{self, Submodule};
use crate::runtime::blocking;
use crate::source::failure::Failure;
use crate::source::files::{self, File, Files, LONGEST_PATH, is_within};
use crate::source::ignore::{self, Rules};

/// Trees can share subtrees, so a small pack can name any number of paths.
const MOST_PATH_BYTES: usize = 128 << 20;
const PATH_OVERHEAD: usize = 128;
const MOST_SUBMODULES: usize = 100;

pub(super) struct Checkout {
    /// The only folders to take, if any are named.
    sparse: Vec<String>,
    takes_submodules: bool,
    packs: Vec<Pack>,
    leaves: BTreeMap<String, Leaf>,
    path_bytes: usize,
    /// Those that are still to be added.
    submodules: Vec<Submodule>,
    timeout: Duration,
}

#[derive(Clone)]
enum Leaf {
    Packed { pack: usize, id: Id, is_executable: bool },
    Included(File),
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Pack(#[from] pack::Error),
    #[error(transparent)]
    Files(#[from] files::Error),
    #[error("the commit has too many paths; spec.sparseCheckout can narrow it down")]
    TooManyPaths,
    #[error("the submodule {0} has no usable URL in .gitmodules")]
    NoSubmoduleUrl(String),
}

impl Checkout {
    pub(super) fn new(sparse: Vec<String>, takes_submodules: bool) -> Self {
        let (packs, leaves, path_bytes, submodules, timeout) = Default::default();
        Self { sparse, takes_submodules, packs, leaves, path_bytes, submodules, timeout }
    }

    /// Adds a commit's tree as `folder`.
    pub(super) async fn add(
        mut self,
        mut download: Download,
        folder: &str,
    ) -> Result<Self, Failure> {
        let root = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        blocking(move || {
            self.walk(&mut download, &root).map_err(|error| failed(&download.url, error))?;
            self.timeout = download.timeout.get();
            self.packs.push(download.pack);
            Ok(self)
        })
        .await
    }

    fn walk(&mut self, download: &mut Download, root: &str) -> Result<(), Error> {
        let Download { pack, commit, url, .. } = download;
        let tree = object::tree_of_commit(&pack.read(Kind::Commit, *commit)?);
        let mut folders = vec![(root.to_owned(), tree.ok_or(pack::Error::Damaged)?)];
        let (mut links, mut settings) = (Vec::new(), None);
        while let Some((folder, tree)) = folders.pop() {
            let mut tree = &pack.read(Kind::Tree, tree)?[..];
            while !tree.is_empty() {
                let entry = object::next_entry(&mut tree).ok_or(pack::Error::Damaged)?;
                let (path, id) =
                    (format!("{folder}{}", String::from_utf8_lossy(entry.name)), entry.id);
                self.count(&path)?;
                if folder == root && entry.name == b".gitmodules" {
                    settings = Some(id);
                }
                match entry.mode {
                    Mode::Folder if self.enters(&path) => folders.push((path + "/", id)),
                    Mode::Submodule if self.takes_submodules && self.enters(&path) => {
                        links.push((path, id))
                    }
                    Mode::File { is_executable } if self.takes(&path) => {
                        self.leaves.insert(
                            path,
                            Leaf::Packed { pack: self.packs.len(), id, is_executable },
                        );
                    }
                    _ => {}
                }
            }
        }
        let Some(settings) = settings.filter(|_| !links.is_empty()) else { return Ok(()) };
        let listed = submodules::parse(&String::from_utf8_lossy(&pack.read(Kind::Blob, settings)?));
        for (path, commit) in links {
            // Git also passes over a link that .gitmodules does not list.
            let Some(link) = listed.get(&path[root.len()..]) else { continue };
            let url = submodules::resolve(url, link)
                .ok_or_else(|| Error::NoSubmoduleUrl(path.clone()))?;
            self.submodules.push(Submodule { path, url, commit });
        }
        Ok(())
    }

    fn count(&mut self, path: &str) -> Result<(), Error> {
        self.path_bytes += path.len() + PATH_OVERHEAD;
        match path.len() {
            _ if self.path_bytes > MOST_PATH_BYTES => Err(Error::TooManyPaths),
            ..=LONGEST_PATH => Ok(()),
            _ => Err(files::Error::LongPath.into()),
        }
    }

    fn takes(&self, path: &str) -> bool {
        self.sparse.is_empty() || self.sparse.iter().any(|folder| is_within(path, folder))
    }

    fn enters(&self, folder: &str) -> bool {
        self.takes(folder) || self.sparse.iter().any(|inner| is_within(inner, folder))
    }

    pub(super) fn next_submodule(&mut self) -> Result<Option<Submodule>, Failure> {
        if self.packs.len() + self.submodules.len() > MOST_SUBMODULES + 1 {
            let message = format!("there are more than the limit of {MOST_SUBMODULES} submodules");
            return Err(Failure::passing(FAILED, message));
        }
        Ok(self.submodules.pop())
    }

    /// A mistyped folder would otherwise give an artifact without it, and its objects would be pruned.
    pub(super) fn check_sparse_folders(&self) -> Result<(), Failure> {
        match self
            .sparse
            .iter()
            .find(|folder| !self.leaves.keys().any(|path| is_within(path, folder)))
        {
            Some(folder) => Err(Failure::passing(
                FAILED,
                format!("spec.sparseCheckout names {folder:?}, which is not in the commit"),
            )),
            None => Ok(()),
        }
    }

    /// Adds the file or folder `from` as `to`, over whatever is there.
    pub(super) fn include(&mut self, files: &Files, from: &str, to: &str) -> Result<(), String> {
        let single = files.get(from).map(|file| ("", file));
        let mut included = single.into_iter().chain(files.under(from)).peekable();
        included.peek().ok_or_else(|| format!("it has no path {from:?}"))?;
        for (path, file) in included {
            let path = format!("{to}/{path}").trim_matches('/').to_owned();
            self.count(&path).map_err(|error| error.to_string())?;
            self.leaves.insert(path, Leaf::Included(file.clone()));
        }
        Ok(())
    }

    /// `ignore` is `spec.ignore`.
    pub(super) async fn into_files(mut self, ignore: Option<String>) -> Result<Files, Failure> {
        blocking(move || {
            let deadline = Instant::now() + self.timeout;
            self.packs.iter_mut().for_each(|pack| pack.extend_deadline(deadline));
            let rules = Rules::in_files(&self.read(ignore::is_rule_file)?, ignore.as_deref())?;
            self.read(|path| !rules.ignores(path))
        })
        .await
    }

    fn read(&mut self, is_wanted: impl Fn(&str) -> bool) -> Result<Files, Failure> {
        let mut files = Files::default();
        for (path, leaf) in self.leaves.iter().filter(|(path, _)| is_wanted(path)) {
            let file = match leaf.clone() {
                Leaf::Included(file) => Ok(file),
                Leaf::Packed { pack, id, is_executable } => {
                    self.packs[pack].read(Kind::Blob, id).map(|data| File { data, is_executable })
                }
            };
            let added = file.map_err(Error::Pack).and_then(|file| Ok(files.insert(path, file)?));
            added.map_err(|error| {
                Failure::passing("ArchiveOperationFailed", format!("cannot add {path}: {error}"))
            })?;
        }
        Ok(files)
    }
}
