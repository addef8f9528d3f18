//! The folder that holds artifacts.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::future::BoxFuture;
use jiff::Timestamp;
use pawl_api::Key;
use pawl_api::meta::whole_seconds;
use pawl_api::source::{Artifact, HelmRepository};
use pawl_base::{KeyedSemaphore, Permit, blocking, truncate};
use pawl_cluster::wake::{Match, Subscribers, Subscription, Waker};
use pawl_fetch::helm::IndexStore;
use pawl_fetch::{Scratch, StagedFile, digest_of_file};

use super::{Availability, Source, SourceKind};

/// Downloads in progress. The dot keeps them from being served.
const SCRATCH: &str = ".partial";
/// How long a reader waits for a source to recreate a lost file.
const REFILL_PATIENCE: Duration = Duration::from_secs(10);

pub struct Artifacts {
    root: PathBuf,
    /// HOST:PORT, as others reach the server.
    advertised: String,
    /// The sources to wake when a file is found missing, by its path.
    keepers: Subscribers,
    /// One lock per folder, held while its source may be recreating a lost file.
    refills: KeyedSemaphore,
}

impl Artifacts {
    pub fn open(root: PathBuf, advertised: String) -> io::Result<Self> {
        let scratch = root.join(SCRATCH);
        ignore_missing(std::fs::remove_dir_all(&scratch))?;
        std::fs::create_dir_all(&scratch)?;
        Ok(Self {
            root,
            advertised,
            keepers: Subscribers::default(),
            refills: KeyedSemaphore::new(1),
        })
    }

    /// On the same file system, so that a staged file is published by renaming it.
    pub fn scratch(&self) -> Scratch {
        Scratch(self.root.join(SCRATCH))
    }

    /// Where a path from a status or a request is on disk, if it is inside the folder.
    pub fn file(&self, path: &str) -> Option<PathBuf> {
        let is_plain =
            |part: &str| !part.is_empty() && !part.starts_with('.') && !part.contains(['\\', '\0']);
        path.split('/').all(is_plain).then(|| self.root.join(path))
    }

    pub async fn is_intact(&self, artifact: &Artifact) -> bool {
        let file = self.file(&artifact.path).unwrap_or_default();
        blocking(move || digest_of_file(&file)).await.is_ok_and(|found| found == artifact.digest)
    }

    /// The path of an artifact's file, if it is stored here. Waits briefly if its source is recreating it.
    pub async fn locate(&self, artifact: &Artifact) -> Option<PathBuf> {
        let file = self.file(&artifact.path)?;
        if !file.is_file() {
            let (folder, _) = artifact.path.rsplit_once('/')?;
            _ = tokio::time::timeout(REFILL_PATIENCE, self.refills.acquire(folder)).await;
        }
        file.is_file().then_some(file)
    }

    /// Makes readers of a missing file in `folder` wait, while the permit is held.
    pub async fn refilling(&self, folder: &Folder) -> Permit {
        self.refills.acquire(&folder.0).await
    }

    /// Wakes `waker` when someone finds the artifact's file missing or damaged.
    pub fn on_loss(&self, artifact: &Artifact, waker: &Waker) -> Subscription {
        self.keepers.add(Match::Exact, Key::new("", &artifact.path), waker)
    }

    pub fn report_loss(&self, path: &str) {
        self.keepers.wake(&Key::new("", path));
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.advertised)
    }

    /// Makes `staged` an object's artifact, and deletes its older files except `previous`, which may still be in use.
    pub async fn publish(
        &self,
        folder: &Folder,
        name: &str,
        revision: &str,
        staged: StagedFile,
        previous: Option<&Artifact>,
    ) -> io::Result<Artifact> {
        let path = format!("{}/{}", folder.0, file_name(name));
        let (folder, file) = (self.root.join(&folder.0), self.root.join(&path));
        let kept = previous.and_then(|previous| self.file(&previous.path));
        blocking(move || {
            std::fs::create_dir_all(&folder)?;
            staged.path.persist(&file)?;
            for other in std::fs::read_dir(&folder)? {
                let other = other?.path();
                if other != file && Some(&other) != kept.as_ref() {
                    std::fs::remove_file(other)?;
                }
            }
            Ok::<_, io::Error>(())
        })
        .await?;
        let unchanged = previous.filter(|previous| previous.digest == staged.digest);
        Ok(Artifact {
            url: self.url(&path),
            path,
            revision: revision.to_owned(),
            last_update_time: unchanged
                .map_or(whole_seconds(Timestamp::now()), |same| same.last_update_time.clone()),
            digest: staged.digest,
            size: staged.size.try_into().ok(),
            metadata: Default::default(),
        })
    }

    pub async fn remove(&self, folder: &Folder) -> io::Result<()> {
        ignore_missing(tokio::fs::remove_dir_all(self.root.join(&folder.0)).await)
    }

    /// Removes the folders of the objects of a kind that do not exist.
    pub async fn sweep(&self, kind: SourceKind, exists: impl Fn(&Key) -> bool) -> io::Result<()> {
        let root = self.root.join(kind.to_string().to_lowercase());
        let keys = blocking(move || {
            let mut keys = Vec::new();
            for namespace in subfolders(&root) {
                let names = subfolders(&root.join(&namespace));
                keys.extend(names.into_iter().map(|name| Key::new(&namespace, name)));
            }
            keys
        });
        for key in keys.await {
            if !exists(&key) {
                self.remove(&Folder::of(kind, &key)).await?;
            }
        }
        Ok(())
    }
}

impl IndexStore for Artifacts {
    fn current(&self, repository: &HelmRepository) -> Option<Artifact> {
        match repository.availability() {
            Availability::Ready(artifact) => Some(artifact),
            _ => None,
        }
    }

    fn locate<'a>(&'a self, artifact: &'a Artifact) -> BoxFuture<'a, Option<PathBuf>> {
        Box::pin(self.locate(artifact))
    }

    fn report_loss(&self, artifact: &Artifact) {
        self.report_loss(&artifact.path);
    }
}

/// The folder of one object's artifacts.
pub struct Folder(String);

impl Folder {
    pub fn of(kind: SourceKind, key: &Key) -> Self {
        Self(format!("{}/{key}", kind.to_string().to_lowercase()))
    }
}

fn subfolders(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// Sanitizes a file name, which comes from upstream and ends up in a path and a URL.
fn file_name(name: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || "+-._:".contains(c) { c } else { '_' };
    truncate(name.trim_start_matches('.'), 200).chars().map(safe).collect()
}

fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leaves_the_folder() {
        let root = tempfile::tempdir().unwrap();
        let artifacts = Artifacts::open(root.path().to_owned(), String::new()).unwrap();
        assert_eq!(
            artifacts.file("helmchart/a/b/c-1.0.0+x.tgz"),
            Some(root.path().join("helmchart/a/b/c-1.0.0+x.tgz"))
        );
        for path in ["", "/etc/passwd", "../x", "a/../../x", "a//b", ".partial/x", "a\\b"] {
            assert_eq!(artifacts.file(path), None, "{path}");
        }
        assert_eq!(file_name("../../a b?.tgz"), "_.._a_b_.tgz");
    }
}
