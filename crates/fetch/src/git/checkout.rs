//! The paths of a commit, its submodules and its includes. Only the files that are kept are read.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use gix_object::tree::{EntryKind, EntryRef};
use pawl_base::ReconcileError;
use pawl_base::memory::{Memory, Meter, Refused, Reservation, Reserved};
use url::Url;

use super::FAILED;
use super::object::{self, Id, Kind};
use super::pack::{self, Pack};
use super::remote::{Download, failed};
use super::submodules::{self, Submodule};
use crate::files::{self, ENTRY_BYTES, File, Files, LONGEST_PATH, Spool, is_within};
use crate::ignore::{self, Rules};
use crate::scratch::Scratch;

/// Trees can share subtrees, so a small pack can name any number of paths.
const MOST_PATH_BYTES: usize = 128 << 20;
const MOST_SUBMODULES: usize = 100;

pub struct Checkout {
    /// The folders of `spec.sparseCheckout`. If empty, everything is checked out.
    sparse: Vec<String>,
    takes_submodules: bool,
    packs: Vec<Reserved<Pack>>,
    leaves: BTreeMap<String, Leaf>,
    path_bytes: usize,
    /// The submodules that have not been fetched yet.
    submodules: Vec<Submodule>,
    timeout: Duration,
    memory: Memory,
    namespace: String,
    /// The memory reserved for `leaves`.
    reservations: Vec<Reservation>,
}

#[derive(Clone)]
enum Leaf {
    Packed {
        pack: usize,
        id: Id,
        is_executable: bool,
    },
    PackedLink {
        pack: usize,
        id: Id,
    },
    Included(File),
    /// A file or a link in a work tree.
    Local(PathBuf),
    /// A link that could not be followed in the repository that it is included from.
    BadLink,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Pack(#[from] pack::Error),
    #[error(transparent)]
    Files(#[from] files::Error),
    #[error(transparent)]
    Memory(#[from] Refused),
    #[error("it has no path {0:?}")]
    NoPath(String),
    #[error("cannot write it to the storage folder: {0}")]
    Disk(std::io::Error),
    #[error(transparent)]
    Local(std::io::Error),
    #[error("the commit has too many paths; spec.sparseCheckout can narrow it down")]
    TooManyPaths,
    #[error("the submodule {0} has no usable URL in .gitmodules")]
    NoSubmoduleUrl(String),
}

impl Checkout {
    pub fn new(
        sparse: Vec<String>,
        takes_submodules: bool,
        memory: Memory,
        namespace: String,
    ) -> Self {
        let (packs, leaves, path_bytes, submodules, timeout, reservations) = Default::default();
        Self {
            sparse,
            takes_submodules,
            packs,
            leaves,
            path_bytes,
            submodules,
            timeout,
            memory,
            namespace,
            reservations,
        }
    }

    /// Runs `add` within the memory budget. It may run more than once, so it must be idempotent.
    async fn grow(
        self,
        add: impl Fn(&mut Self, &Meter) -> Result<(), Error> + Send + 'static,
    ) -> Result<Result<Self, Error>, ReconcileError> {
        let (memory, namespace, before) =
            (self.memory.clone(), self.namespace.clone(), self.path_bytes);
        let attempt = move |checkout: &mut Self, meter: &Meter| {
            checkout.path_bytes = before;
            add(checkout, meter)
        };
        let (mut checkout, added) = memory.run_on(&namespace, self, attempt).await?;
        checkout.reservations.push(added.reservation);
        Ok(added.value.map(|()| checkout))
    }

    /// Adds a commit's tree as `folder`.
    pub async fn add(mut self, download: Download, folder: &str) -> Result<Self, ReconcileError> {
        let Download { pack, commit, url, timeout } = download;
        let root = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.timeout = timeout.get();
        self.packs.push(pack);
        let server = url.clone();
        let walked = self.grow(move |checkout, meter| {
            checkout.with_packs(|checkout| checkout.walk((&server, commit), &root, meter))
        });
        walked.await?.map_err(|error| failed(&url, error))
    }

    /// Adds the files of a work tree, in the place of a commit.
    pub(super) fn add_local(&mut self, root: &Path) -> std::io::Result<()> {
        let mut found = super::work_tree::list(root)?;
        found.retain(|(path, _)| self.enters(path));
        self.leaves.extend(found.into_iter().map(|(path, place)| (path, Leaf::Local(place))));
        Ok(())
    }

    /// Runs `read` with a fresh timeout, then clears the packs' object caches.
    fn with_packs<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let deadline = Instant::now() + self.timeout;
        self.packs.iter_mut().for_each(|pack| pack.value.extend_deadline(deadline));
        let result = read(self);
        self.packs.iter_mut().for_each(|pack| pack.value.forget());
        result
    }

    /// Adds the paths of a commit, which must be in the pack that was added last.
    fn walk(&mut self, (url, commit): (&Url, Id), root: &str, meter: &Meter) -> Result<(), Error> {
        let pack = self.packs.len() - 1;
        let tree =
            object::tree_of_commit(&self.packs[pack].value.read(Kind::Commit, commit, meter)?);
        let mut folders = vec![(root.to_owned(), tree?)];
        let (mut links, mut settings) = (Vec::new(), None);
        while let Some((folder, tree)) = folders.pop() {
            let tree = self.packs[pack].value.read(Kind::Tree, tree, meter)?;
            for entry in object::entries(&tree) {
                let EntryRef { mode, filename, oid } = entry?;
                let (path, id) = (format!("{folder}{filename}"), oid.to_owned());
                self.count(&path, meter)?;
                if folder == root && filename == ".gitmodules" {
                    settings = Some(id);
                }
                match mode.kind() {
                    EntryKind::Tree if self.enters(&path) => folders.push((path + "/", id)),
                    EntryKind::Commit if self.takes_submodules && self.enters(&path) => {
                        links.push((path, id))
                    }
                    EntryKind::Blob | EntryKind::BlobExecutable if self.takes(&path) => {
                        let is_executable = mode.is_executable();
                        self.leaves.insert(path, Leaf::Packed { pack, id, is_executable });
                    }
                    EntryKind::Link if self.enters(&path) => {
                        self.leaves.insert(path, Leaf::PackedLink { pack, id });
                    }
                    _ => {}
                }
            }
        }
        let Some(settings) = settings.filter(|_| !links.is_empty()) else { return Ok(()) };
        let settings = self.packs[pack].value.read(Kind::Blob, settings, meter)?;
        meter.make_room(8 * settings.len())?;
        let listed = submodules::parse(&String::from_utf8_lossy(&settings));
        for (path, commit) in links {
            // Like Git, skip a submodule that .gitmodules does not list.
            let Some(link) = listed.get(&path[root.len()..]) else { continue };
            let url = submodules::resolve(url, link)
                .ok_or_else(|| Error::NoSubmoduleUrl(path.clone()))?;
            self.submodules.push(Submodule { path, url, commit });
        }
        Ok(())
    }

    fn count(&mut self, path: &str, meter: &Meter) -> Result<(), Error> {
        self.path_bytes += path.len() + ENTRY_BYTES;
        meter.charge(path.len() + ENTRY_BYTES)?;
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

    pub(crate) fn next_submodule(&mut self) -> Result<Option<Submodule>, ReconcileError> {
        if self.packs.len() + self.submodules.len() > MOST_SUBMODULES + 1 {
            let message = format!("there are more than the limit of {MOST_SUBMODULES} submodules");
            return Err(ReconcileError::transient(FAILED, message));
        }
        Ok(self.submodules.pop())
    }

    /// Fails if a sparse folder is not in the commit. Otherwise a typo would drop the folder and prune its objects.
    pub(crate) fn check_sparse_folders(&self) -> Result<(), ReconcileError> {
        match self
            .sparse
            .iter()
            .find(|folder| !self.leaves.keys().any(|path| is_within(path, folder)))
        {
            Some(folder) => Err(ReconcileError::transient(
                FAILED,
                format!("spec.sparseCheckout names {folder:?}, which is not in the commit"),
            )),
            None => Ok(()),
        }
    }

    /// Adds the file or folder `from` as `to`, over whatever is there. Its links are followed in `files`.
    pub async fn include(
        self,
        files: Arc<Reserved<Files>>,
        from: String,
        to: String,
    ) -> Result<Result<Self, Error>, ReconcileError> {
        self.grow(move |checkout, meter| {
            let before = checkout.path_bytes;
            let mut add = |path: &str, file: Result<&File, _>| {
                let path = files::join(&to, path);
                checkout.count(&path, meter)?;
                checkout.leaves.insert(path, file.cloned().map_or(Leaf::BadLink, Leaf::Included));
                Ok::<_, Error>(())
            };
            match files.get(&from).map_err(files::Error::from)? {
                Some(file) => add("", Ok(file))?,
                None => files.walk(&from, add)?,
            }
            if checkout.path_bytes == before { Err(Error::NoPath(from.clone())) } else { Ok(()) }
        })
        .await
    }

    /// `ignore` is `spec.ignore`.
    pub async fn into_files(
        self,
        ignore: Option<String>,
        scratch: Scratch,
    ) -> Result<Reserved<Files>, ReconcileError> {
        let (memory, namespace) = (self.memory.clone(), self.namespace.clone());
        let read = move |checkout: &mut Self, meter: &Meter| {
            checkout.with_packs(|checkout| {
                let spool = &mut Spool::new(&scratch, meter);
                let rule_files = checkout.read(ignore::is_rule_file, spool)?;
                let rules = Rules::in_files(&rule_files, ignore.as_deref(), meter)?;
                checkout.read(|path| !rules.ignores(path), spool)
            })
        };
        memory.run_on(&namespace, self, read).await?.1.transpose()
    }

    fn read(
        &mut self,
        is_wanted: impl Fn(&str) -> bool,
        spool: &mut Spool,
    ) -> Result<Files, ReconcileError> {
        let (mut files, meter) = (Files::default(), spool.meter);
        for (path, leaf) in self.leaves.iter().filter(|(path, _)| is_wanted(path)) {
            let mut add = || -> Result<(), Error> {
                meter.charge(path.len() + ENTRY_BYTES)?;
                let added = match *leaf {
                    Leaf::Packed { pack, id, is_executable } => {
                        let data = self.packs[pack].value.read(Kind::Blob, id, meter)?;
                        let file = spool.keep(&data[..], data.len() as u64, is_executable);
                        files.insert(path, file.map_err(Error::Disk)?)
                    }
                    Leaf::PackedLink { pack, id } => {
                        let target = self.packs[pack].value.read(Kind::Blob, id, meter)?;
                        let target = &target[..target.len().min(LONGEST_PATH + 1)];
                        meter.charge(target.len())?;
                        files.link(path, &String::from_utf8_lossy(target))
                    }
                    Leaf::Included(ref file) => files.insert(path, file.clone()),
                    Leaf::Local(ref place) => match std::fs::read_link(place) {
                        Ok(target) => files.link(path, &target.to_string_lossy()),
                        Err(_) => {
                            let file = std::fs::File::open(place).map_err(Error::Local)?;
                            let size = file.metadata().map_err(Error::Local)?.len();
                            if size > files.room() {
                                return Err(files::Error::TooLarge.into());
                            }
                            files.insert(path, spool.keep(file, size, false).map_err(Error::Local)?)
                        }
                    },
                    Leaf::BadLink => files.link(path, "/"),
                };
                Ok(added?)
            };
            add().map_err(|error| {
                ReconcileError::transient(
                    "ArchiveOperationFailed",
                    format!("cannot add {path}: {error}"),
                )
            })?;
        }
        Ok(files)
    }
}
