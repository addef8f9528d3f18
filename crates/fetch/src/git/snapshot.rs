//! A fetched commit, to read files from and to build the next tree on.

use std::collections::BTreeMap;
use std::time::Instant;

use gix_hash::Kind::Sha1;
use gix_object::{CommitRef, Tree, TreeRef, WriteTo};
use pawl_api::Key;
use pawl_base::ReconcileError;
use pawl_base::memory::{Memory, Meter, Reserved};

use super::commit::{Draft, SEAL, seal};
use super::object::{self, Id, Kind};
use super::pack::{Error, Pack};
use super::remote::{Download, failed};
use crate::files::{ENTRY_BYTES, is_within};

/// Trees can share subtrees, so a small pack can name any number of paths.
const MOST_PATH_BYTES: usize = 128 << 20;

pub struct Snapshot {
    download: Download,
    head: Head,
    memory: Memory,
    namespace: String,
}

struct Head {
    tree: Id,
    parents: Vec<Id>,
    committer_email: String,
    seal: Option<String>,
}

impl Snapshot {
    pub(super) async fn new(
        download: Download,
        memory: Memory,
        namespace: String,
    ) -> Result<Self, ReconcileError> {
        let commit = download.commit;
        let read = move |pack: &mut Pack, meter: &Meter| {
            let content = pack.read(Kind::Commit, commit, meter)?;
            let commit = CommitRef::from_bytes(&content, Sha1).map_err(|_| Error::Damaged)?;
            Ok(Head {
                tree: commit.tree(),
                parents: commit.parents().collect(),
                committer_email: commit
                    .committer()
                    .map(|it| it.email.to_string())
                    .unwrap_or_default(),
                seal: commit.extra_headers().find(SEAL).map(ToString::to_string),
            })
        };
        let (download, head) = with_pack(download, &memory, &namespace, read).await?;
        Ok(Self { download, head: head.value, memory, namespace })
    }

    pub fn committer_email(&self) -> &str {
        &self.head.committer_email
    }

    /// The note that `owner` has sealed this commit with, unless someone has amended or rebased it since.
    pub fn note(&self, owner: &Key) -> Option<&str> {
        let (found, note) = self.head.seal.as_ref()?.split_once(' ')?;
        let [parent] = self.head.parents[..] else { return None };
        (found == seal(owner, self.head.tree, parent)).then_some(note)
    }

    pub(super) fn has(&self, commit: Id) -> bool {
        self.download.pack.has(commit)
    }

    /// Gives `read` each file at or below `root` whose path is wanted, and collects what it returns. Links are not
    /// followed. The list is `None` if `root` is no file or folder.
    pub async fn read<T: Send + 'static>(
        self,
        root: String,
        is_wanted: fn(&str) -> bool,
        read: impl Fn(&str, &[u8], &Meter) -> Result<Option<T>, pawl_base::memory::Refused>
        + Send
        + 'static,
    ) -> Result<(Self, Reserved<Option<Vec<T>>>), ReconcileError> {
        let tree = self.head.tree;
        let walk = move |pack: &mut Pack, meter: &Meter| {
            let (mut folders, mut found) = (vec![(String::new(), tree)], Vec::new());
            let (mut has_root, mut path_bytes) = (root.is_empty(), 0);
            while let Some((folder, tree)) = folders.pop() {
                for entry in object::entries(&pack.read(Kind::Tree, tree, meter)?) {
                    let entry = entry?;
                    let Ok(name) = str::from_utf8(entry.filename) else { continue };
                    let (path, id) = (format!("{folder}{name}"), entry.oid.to_owned());
                    path_bytes += path.len() + ENTRY_BYTES;
                    if path_bytes > MOST_PATH_BYTES {
                        return Err(Error::TooMany);
                    }
                    has_root |= path == root && (entry.mode.is_tree() || entry.mode.is_blob());
                    if entry.mode.is_tree() && (is_within(&path, &root) || is_within(&root, &path))
                    {
                        meter.charge(path.len() + ENTRY_BYTES)?;
                        folders.push((path + "/", id));
                    } else if entry.mode.is_blob() && is_within(&path, &root) && is_wanted(&path) {
                        found.extend(read(&path, &pack.read(Kind::Blob, id, meter)?, meter)?);
                    }
                }
            }
            Ok(has_root.then_some(found))
        };
        let (download, found) =
            with_pack(self.download, &self.memory, &self.namespace, walk).await?;
        Ok((Self { download, ..self }, found))
    }

    /// Replaces the content of files that exist. Every other entry, and every mode, stays as it is.
    pub async fn draft(
        self,
        files: BTreeMap<String, Vec<u8>>,
    ) -> Result<Reserved<Draft>, ReconcileError> {
        let (parent, root) = (self.download.commit, self.head.tree);
        let build = move |pack: &mut Pack, meter: &Meter| {
            let mut trees = trees_above(files.keys(), root, pack, meter)?;
            let mut draft = Draft { parent, tree: root, objects: Vec::new() };
            for (path, content) in &files {
                meter.charge(2 * content.len())?;
                *entry(&mut trees, path)? = draft.add(Kind::Blob, content.clone())?;
            }
            // A folder sorts before all that is in it, so the root comes last.
            while let Some((path, tree)) = trees.pop_last() {
                let mut content = Vec::new();
                tree.write_to(&mut content)?;
                draft.tree = draft.add(Kind::Tree, content)?;
                if !path.is_empty() {
                    *entry(&mut trees, path)? = draft.tree;
                }
            }
            // Some servers refuse a pack that has an object twice.
            draft.objects.sort();
            draft.objects.dedup();
            Ok(draft)
        };
        Ok(with_pack(self.download, &self.memory, &self.namespace, build).await?.1)
    }
}

impl Draft {
    fn add(&mut self, kind: Kind, content: Vec<u8>) -> Result<Id, Error> {
        let id = object::id_of(kind, &content);
        self.objects.push((kind, content));
        id
    }
}

/// The folders that lead to these files, by path.
fn trees_above<'a>(
    files: impl Iterator<Item = &'a String>,
    root: Id,
    pack: &mut Pack,
    meter: &Meter,
) -> Result<BTreeMap<&'a str, Tree>, Error> {
    let mut trees = BTreeMap::new();
    let folders = files.flat_map(|path| path.match_indices('/').map(|(end, _)| &path[..end]));
    for folder in std::iter::once("").chain(folders) {
        if !trees.contains_key(folder) {
            let id = if folder.is_empty() { root } else { *entry(&mut trees, folder)? };
            let content = pack.read(Kind::Tree, id, meter)?;
            meter.charge(4 * content.len())?;
            trees.insert(
                folder,
                TreeRef::from_bytes(&content, Sha1).map_err(|_| Error::Damaged)?.into(),
            );
        }
    }
    Ok(trees)
}

fn entry<'a>(trees: &'a mut BTreeMap<&str, Tree>, path: &str) -> Result<&'a mut Id, Error> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let found =
        trees.get_mut(folder).and_then(|it| it.entries.iter_mut().find(|it| it.filename == name));
    found.map(|it| &mut it.oid).ok_or(Error::Damaged)
}

/// Runs `work` within the memory budget, with a fresh timeout. It may run more than once.
async fn with_pack<T: Send + 'static>(
    download: Download,
    memory: &Memory,
    namespace: &str,
    work: impl Fn(&mut Pack, &Meter) -> Result<T, Error> + Send + 'static,
) -> Result<(Download, Reserved<T>), ReconcileError> {
    let attempt = move |download: &mut Download, meter: &Meter| {
        let pack = &mut download.pack.value;
        pack.extend_deadline(Instant::now() + download.timeout.get());
        let result = work(pack, meter);
        pack.forget();
        result
    };
    let (download, result) = memory.run_on(namespace, download, attempt).await?;
    let result = result.transpose().map_err(|error| failed(&download.url, error))?;
    Ok((download, result))
}
