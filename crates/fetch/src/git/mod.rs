//! GitRepository: the files of one commit, fetched by Git's own protocol. Also makes and pushes commits.
//!
//! The client is our own, since the Git libraries want a repository on disk and an `ssh` program. This one reads a
//! shallow pack within the memory budget and the limits on size, and needs nothing else in the image.

mod builds;
mod checkout;
mod commit;
mod delta;
mod known_hosts;
mod login;
mod object;
mod pack;
mod place;
mod protocol;
mod pull_request;
mod push;
mod reference;
mod remote;
mod server;
mod signatures;
mod snapshot;
mod ssh;
mod ssh_key;
mod ssh_proxy;
mod submodules;
mod work_tree;

use std::path::Path;
use std::sync::Arc;

use pawl_api::Key;
use pawl_api::source::{Artifact, GitInclude, GitRepository, GitRepositorySpec};
use pawl_base::ReconcileError;
use pawl_base::memory::Reserved;
use url::Url;

use super::Fetcher;
use super::files::{self, Files};
use super::versions::non_empty;
use crate::{Policy, Signable, Signers, Update};
use reference::{Choice, Wanted};
use remote::{Access, Remote};
use submodules::Submodule;

pub use checkout::Checkout;
pub use commit::{Commit, Draft};
pub use place::{is_same_repository, repository_identity};
pub use pull_request::{Forge, PullRequest};
pub use server::{GitServer, Pushed, Tip};
pub use snapshot::Snapshot;

const FAILED: &str = "GitOperationFailed";

/// A commit that is about to be fetched.
struct Found<'a> {
    remote: Remote<'a>,
    access: Access,
    choice: Choice,
}

impl Fetcher {
    /// The revision and files of a GitRepository, straight from its server.
    pub async fn git_files(
        &self,
        repository: &GitRepository,
    ) -> Result<(String, Reserved<Files>), ReconcileError> {
        if !repository.spec.include.is_empty() {
            return Err(ReconcileError::unsupported(
                "spec.include without the controller's artifacts",
            ));
        }
        let (revision, checkout) = self.git_checkout(repository).await?;
        Ok((revision, self.files_of(checkout, &repository.spec).await?))
    }

    /// The selected revision, and its commit without `spec.include`.
    pub async fn git_checkout(
        &self,
        repository: &GitRepository,
    ) -> Result<(String, Checkout), ReconcileError> {
        let policy = self.policy(&Key::of(repository), &repository.requirement()).await?;
        let found = self.find_commit(repository, Wanted::of(&repository.spec)?).await?;
        Ok((
            found.choice.revision.clone(),
            self.checkout(&repository.spec, found, &policy).await?.0,
        ))
    }

    /// What the server would send, if the work tree at `root` were committed.
    pub fn local_checkout(
        &self,
        spec: &GitRepositorySpec,
        root: &Path,
    ) -> Result<Checkout, ReconcileError> {
        let mut checkout = self.empty_checkout(spec, "")?;
        checkout.add_local(root).map_err(|error| {
            ReconcileError::transient(FAILED, format!("cannot read {}: {error}", root.display()))
        })?;
        checkout.check_sparse_folders()?;
        Ok(checkout)
    }

    /// The files that the ignore rules leave.
    pub async fn files_of(
        &self,
        checkout: Checkout,
        spec: &GitRepositorySpec,
    ) -> Result<Reserved<Files>, ReconcileError> {
        checkout.into_files(spec.ignore.clone(), self.scratch.clone()).await
    }

    fn empty_checkout(
        &self,
        spec: &GitRepositorySpec,
        namespace: &str,
    ) -> Result<Checkout, ReconcileError> {
        let sparse = spec.sparse_checkout.iter().map(|it| path("spec.sparseCheckout", it));
        let sparse = sparse.collect::<Result<_, _>>()?;
        Ok(Checkout::new(
            sparse,
            spec.recurse_submodules,
            self.memory.clone(),
            namespace.to_owned(),
        ))
    }

    /// All files of a repository that a kustomization names as a base.
    pub(crate) async fn base_files(
        &self,
        namespace: &str,
        base: &pawl_kustomize::Repository,
    ) -> Result<Reserved<Files>, ReconcileError> {
        let mut repository = GitRepository::new("", GitRepositorySpec::default());
        repository.metadata.namespace = Some(namespace.to_owned());
        (repository.spec.url, repository.spec.recurse_submodules) =
            (base.url.clone(), base.submodules);
        let found = self.find_commit(&repository, Wanted::named(&base.reference)).await?;
        let (checkout, _) = self.checkout(&repository.spec, found, &Policy::default()).await?;
        checkout.into_files(Some("!*".to_owned()), self.scratch.clone()).await
    }

    /// Checks out the selected commit, unless the server's list of references shows that `current` is up to date.
    pub async fn checkout_unless(
        &self,
        repository: &GitRepository,
        policy: &Policy,
        current: Option<Artifact>,
    ) -> Result<Update<(String, Checkout, Signers)>, ReconcileError> {
        let found = self.find_commit(repository, Wanted::of(&repository.spec)?).await?;
        let revision = found.choice.revision.clone();
        match current.filter(|current| current.revision == revision) {
            Some(current) => {
                found.remote.close().await;
                Ok(Update::Unchanged(current))
            }
            None => {
                let (checkout, signers) = self.checkout(&repository.spec, found, policy).await?;
                Ok(Update::New((revision, checkout, signers)))
            }
        }
    }

    async fn find_commit(
        &self,
        repository: &GitRepository,
        wanted: Wanted,
    ) -> Result<Found<'_>, ReconcileError> {
        let spec = &repository.spec;
        let url = Url::parse(&spec.url).map_err(|error| {
            let hint =
                if spec.url.starts_with("ssh:") { "; write ssh://USER@HOST/PATH" } else { "" };
            ReconcileError::invalid_url(format!("spec.url is not a URL: {error}{hint}"))
        })?;
        let access = Access::of(self, repository, &url).await?;
        let remote = Remote::open(self, &url, &access).await?;
        let (choice, mut builds) =
            (wanted.choose(&remote.listing)?, wanted.builds(&remote.listing));
        if builds.iter().all(|build| build.commit == choice.commit) {
            return Ok(Found { choice, remote, access });
        }
        // A conversation fetches only once, and two at a time could wait for each other's permit.
        remote.close().await;
        let latest = self.latest_build(&builds, &url, &access).await?;
        let choice = builds.swap_remove(latest);
        Ok(Found { choice, remote: Remote::open(self, &url, &access).await?, access })
    }

    async fn checkout(
        &self,
        spec: &GitRepositorySpec,
        found: Found<'_>,
        policy: &Policy,
    ) -> Result<(Checkout, Signers), ReconcileError> {
        let checkout = self.empty_checkout(spec, &found.access.namespace)?;
        let download = found.remote.fetch(&found.choice).await?;
        let (download, signers) =
            self.verify_git(download, (&found.choice, &found.access.namespace), policy).await?;
        let mut checkout = checkout.add(download, "").await?;
        while let Some(Submodule { path, url, commit }) = checkout.next_submodule()? {
            let add = async {
                let remote = Remote::open(self, &url, &found.access).await?;
                let choice = Wanted::Commit(commit, None).choose(&remote.listing)?;
                checkout.add(remote.fetch(&choice).await?, &path).await
            };
            checkout = add.await.map_err(|failure| {
                failure.transient_as(FAILED).during(format!("submodule {path}"))
            })?;
        }
        checkout.check_sparse_folders()?;
        Ok((checkout, signers))
    }
}

impl Checkout {
    /// Copies in the files that one entry of `spec.include` names.
    pub async fn add_included(
        self,
        include: &GitInclude,
        files: Arc<Reserved<Files>>,
    ) -> Result<Result<Self, checkout::Error>, ReconcileError> {
        let from = path("spec.include[].fromPath", non_empty(&include.from_path).unwrap_or(""))?;
        let to = path(
            "spec.include[].toPath",
            non_empty(&include.to_path).unwrap_or(&include.repository.name),
        )?;
        self.include(files, from, to).await
    }
}

fn path(field: &str, text: &str) -> Result<String, ReconcileError> {
    let outside = || {
        ReconcileError::stalled(
            "IllegalPath",
            format!("{field} leads out of the repository: {text:?}"),
        )
    };
    files::clean(text).ok_or_else(outside)
}
