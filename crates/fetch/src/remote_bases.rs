//! Fetches the files and repositories that a kustomization names by URL.
//!
//! A build cannot wait for the network, since it holds memory that a fetch may need. So it stops at the first thing
//! that it lacks, and runs again once that has been fetched.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use pawl_api::Duration;
use pawl_base::ReconcileError;
use pawl_base::memory::{Meter, Reserved};
use pawl_kustomize::{Remotes, Repository};

use crate::{BuildFiles, Fetcher, File, Files, StagedFile};

const MOST_REMOTES: usize = 100;
const LARGEST_FILE_MEBIBYTES: u64 = 64;
const TIME_FOR_A_FILE: Duration = Duration::from_secs(60);

/// Whether builds may fetch what they name by URL.
#[derive(Clone, Copy, PartialEq)]
pub enum RemoteBases {
    Fetch,
    Refuse,
}

impl RemoteBases {
    /// `is_forbidden` is the flag `--no-remote-bases`.
    pub fn unless(is_forbidden: bool) -> Self {
        if is_forbidden { Self::Refuse } else { Self::Fetch }
    }
}

enum Wanted {
    File(String),
    Repository(Repository),
}

/// What has been asked for, or why it could not be had.
#[derive(Clone, Default)]
struct Fetched {
    files: HashMap<String, Result<Arc<File>, String>>,
    repositories: HashMap<Repository, Result<Arc<Reserved<Files>>, String>>,
}

/// What one attempt at a build sees.
struct Attempt<'a> {
    fetched: &'a Fetched,
    trees: HashMap<&'a Repository, Result<BuildFiles<'a>, &'a String>>,
    meter: &'a Meter,
    policy: RemoteBases,
    first_missing: OnceCell<Wanted>,
}

impl Attempt<'_> {
    fn lacks(&self, wanted: Wanted) -> io::Error {
        if self.policy == RemoteBases::Refuse {
            return io::Error::other("--no-remote-bases forbids it");
        } else if self.fetched.files.len() + self.trees.len() >= MOST_REMOTES {
            return io::Error::other(format!("a build may fetch at most {MOST_REMOTES} times"));
        }
        _ = self.first_missing.set(wanted);
        io::Error::other("it is not fetched yet")
    }
}

impl Remotes for Attempt<'_> {
    fn file(&self, url: &str) -> io::Result<Vec<u8>> {
        let file =
            self.fetched.files.get(url).ok_or_else(|| self.lacks(Wanted::File(url.to_owned())))?;
        file.as_ref().map_err(|why| io::Error::other(why.clone()))?.read_for_build(self.meter)
    }

    fn repository(&self, repository: &Repository) -> io::Result<&dyn pawl_kustomize::Files> {
        let tree = self
            .trees
            .get(repository)
            .ok_or_else(|| self.lacks(Wanted::Repository(repository.clone())))?;
        Ok(tree.as_ref().map_err(|why| io::Error::other((*why).clone()))?)
    }

    fn were_used(&self) -> bool {
        !(self.fetched.files.is_empty() && self.trees.is_empty())
    }
}

impl Fetcher {
    /// Runs `build` within the memory budget, as often as it takes to fetch all that it asks for. Sends no login.
    pub async fn with_remotes<T: Send + 'static>(
        &self,
        namespace: &str,
        policy: RemoteBases,
        build: impl Fn(&dyn Remotes, &Meter) -> T + Send + Sync + 'static,
    ) -> Result<Reserved<T>, ReconcileError> {
        let (build, mut fetched) = (Arc::new(build), Fetched::default());
        loop {
            let (build, known) = (build.clone(), fetched.clone());
            let attempt = self.memory.run(namespace, move |meter| {
                let trees = known.repositories.iter().map(|(repository, files)| {
                    (repository, files.as_ref().map(|files| BuildFiles(files, meter)))
                });
                let first_missing = OnceCell::new();
                let attempt = Attempt {
                    fetched: &known,
                    trees: trees.collect(),
                    meter,
                    policy,
                    first_missing,
                };
                let built = build(&attempt, meter);
                attempt.first_missing.into_inner().map_or(Ok(built), Err)
            });
            let wanted = match attempt.await?.transpose() {
                Ok(built) => return Ok(built),
                Err(wanted) => wanted,
            };
            match wanted {
                Wanted::File(url) => {
                    let staged =
                        self.get::<StagedFile>(&url, LARGEST_FILE_MEBIBYTES, TIME_FOR_A_FILE).await;
                    let file = staged.and_then(|staged| Ok(Arc::new(File::open(&staged.path)?)));
                    fetched.files.insert(url, file.map_err(|error| error.to_string()));
                }
                Wanted::Repository(repository) => {
                    let files = Box::pin(self.base_files(namespace, &repository)).await;
                    fetched
                        .repositories
                        .insert(repository, files.map(Arc::new).map_err(|error| error.message));
                }
            }
        }
    }
}
