//! GitRepository: the files of one commit, fetched by Git's own protocol.

mod checkout;
mod delta;
mod known_hosts;
mod object;
mod pack;
mod place;
mod protocol;
mod reference;
mod remote;
mod ssh;
mod submodules;

use std::collections::HashSet;

use pawl_api::source::{
    Artifact, GitInclude, GitProvider, GitRepository, GitRepositorySpec, GitRepositoryStatus,
};
use url::Url;

pub(crate) use place::repository_place;

use super::failure::Failure;
use super::files::{self, Files};
use super::reconciler::{Fetch, Fetched, Pass, Update};
use super::versions::given;
use super::{Fetcher, SourceKind, Sources};
use crate::runtime::Key;
use crate::runtime::memory::Reserved;
use checkout::Checkout;
use reference::{Choice, Wanted};
use remote::{Access, Remote};
use submodules::Submodule;

const FAILED: &str = "GitOperationFailed";
const INCLUDE_UNAVAILABLE: &str = "IncludeUnavailable";

impl Fetch for GitRepository {
    fn interval(&self) -> Option<pawl_api::Duration> {
        Some(self.spec.interval)
    }

    async fn fetch(
        &self,
        status: &mut GitRepositoryStatus,
        pass: &mut Pass<'_>,
    ) -> Result<Fetched, Failure> {
        let (spec, sources) = (&self.spec, pass.sources);
        refuse_unsupported(self)?;
        let included = included_artifacts(self, pass)?;
        let digests = |all: &[Artifact]| all.iter().map(|it| it.digest.clone()).collect::<Vec<_>>();
        let held =
            pass.held.take().filter(|_| digests(&included) == digests(&status.included_artifacts));

        let (fetcher, slot) = (&sources.fetcher, &mut pass.turn.slot);
        let artifact = match slot.idle(fetcher.checkout_unless(self, held)).await? {
            Update::Unchanged(held) => held,
            Update::New((revision, mut checkout)) => {
                for (include, artifact) in spec.include.iter().zip(&included) {
                    checkout = add_included(checkout, include, artifact, sources).await?;
                }
                let files = checkout.into_files(spec.ignore.clone(), fetcher.scratch.clone());
                // The memory budget bounds this, and large sources take turns in it.
                let files = pass.turn.slot.idle_if_slow(files).await?;
                pass.publish_files(&revision, files).await?
            }
        };
        status.included_artifacts = included;
        status.observed_ignore.clone_from(&spec.ignore);
        status.observed_include.clone_from(&spec.include);
        status.observed_recurse_submodules = spec.recurse_submodules;
        status.observed_sparse_checkout.clone_from(&spec.sparse_checkout);
        Ok(Fetched::stored(artifact))
    }
}

/// A commit that is about to be fetched.
struct Found<'a> {
    remote: Remote<'a>,
    access: Access,
    choice: Choice,
}

impl Fetcher {
    /// The revision and files of a GitRepository, straight from its server.
    pub(crate) async fn git_files(
        &self,
        repository: &GitRepository,
    ) -> Result<(String, Reserved<Files>), Failure> {
        refuse_unsupported(repository)?;
        if !repository.spec.include.is_empty() {
            return Err(Failure::unsupported("spec.include without the controller's artifacts"));
        }
        let found = self.find_commit(repository).await?;
        let revision = found.choice.revision.clone();
        let checkout = self.checkout(&repository.spec, found).await?;
        let files = checkout.into_files(repository.spec.ignore.clone(), self.scratch.clone());
        Ok((revision, files.await?))
    }

    /// Costs one listing if `held` is of the newest commit.
    async fn checkout_unless(
        &self,
        repository: &GitRepository,
        held: Option<Artifact>,
    ) -> Result<Update<(String, Checkout)>, Failure> {
        let found = self.find_commit(repository).await?;
        let revision = found.choice.revision.clone();
        match held.filter(|held| held.revision == revision) {
            Some(held) => {
                found.remote.close().await;
                Ok(Update::Unchanged(held))
            }
            None => Ok(Update::New((revision, self.checkout(&repository.spec, found).await?))),
        }
    }

    async fn find_commit(&self, repository: &GitRepository) -> Result<Found<'_>, Failure> {
        let spec = &repository.spec;
        let url = Url::parse(&spec.url).map_err(|error| {
            let hint =
                if spec.url.starts_with("ssh:") { "; write ssh://USER@HOST/PATH" } else { "" };
            Failure::invalid_url(format!("spec.url is not a URL: {error}{hint}"))
        })?;
        let wanted = Wanted::of(&spec.reference.clone().unwrap_or_default())?;
        let access = Access::of(self, repository, &url).await?;
        let remote = Remote::open(self, &url, &access).await?;
        Ok(Found { choice: wanted.choose(&remote.listing)?, remote, access })
    }

    async fn checkout(
        &self,
        spec: &GitRepositorySpec,
        found: Found<'_>,
    ) -> Result<Checkout, Failure> {
        let sparse = spec.sparse_checkout.iter().map(|it| path("spec.sparseCheckout", it));
        let (sparse, namespace) =
            (sparse.collect::<Result<_, _>>()?, found.access.namespace.clone());
        let checkout =
            Checkout::new(sparse, spec.recurse_submodules, self.memory.clone(), namespace);
        let mut checkout = checkout.add(found.remote.fetch(&found.choice).await?, "").await?;
        while let Some(Submodule { path, url, commit }) = checkout.next_submodule()? {
            let add = async {
                let remote = Remote::open(self, &url, &found.access).await?;
                let choice = Wanted::Commit(commit, None).choose(&remote.listing)?;
                checkout.add(remote.fetch(&choice).await?, &path).await
            };
            checkout = add.await.map_err(|failure| {
                failure.passing_as(FAILED).during(format!("submodule {path}"))
            })?;
        }
        checkout.check_sparse_folders()?;
        Ok(checkout)
    }
}

async fn add_included(
    checkout: Checkout,
    include: &GitInclude,
    artifact: &Artifact,
    sources: &Sources,
) -> Result<Checkout, Failure> {
    let name = &include.repository.name;
    let failed = |why| {
        Failure::passing(INCLUDE_UNAVAILABLE, format!("cannot include GitRepository {name}: {why}"))
    };
    let from = path("spec.include[].fromPath", given(&include.from_path).unwrap_or(""))?;
    let to = path("spec.include[].toPath", given(&include.to_path).unwrap_or(name))?;
    let files = sources.files(artifact).await.map_err(failed)?;
    checkout.include(files, from, to).await?.map_err(|error| failed(error.to_string()))
}

fn refuse_unsupported(repository: &GitRepository) -> Result<(), Failure> {
    let spec = &repository.spec;
    match spec.provider.unwrap_or_default() {
        _ if spec.verify.is_some() => Err(Failure::unsupported("spec.verify")),
        GitProvider::Generic => Ok(()),
        provider => Err(Failure::unsupported(format!("spec.provider: {provider}"))),
    }
}

fn path(field: &str, text: &str) -> Result<String, Failure> {
    let outside = || {
        Failure::stalled("IllegalPath", format!("{field} leads out of the repository: {text:?}"))
    };
    files::clean(text).ok_or_else(outside)
}

fn included_artifacts(
    repository: &GitRepository,
    pass: &mut Pass<'_>,
) -> Result<Vec<Artifact>, Failure> {
    let own = Key::of(repository);
    let includes = |of: &GitRepository| -> Vec<Key> {
        of.spec.include.iter().map(|include| own.refer(None, &include.repository.name)).collect()
    };
    // In a cycle each new artifact would cause another, larger one.
    let (mut reached, mut seen) = (includes(repository), HashSet::new());
    while let Some(key) = reached.pop() {
        if key == own {
            return Err(Failure::stalled(
                INCLUDE_UNAVAILABLE,
                "spec.include leads back to this GitRepository",
            ));
        }
        if seen.insert(key.clone())
            && let Some(next) = pass.turn.interests.track(&pass.sources.stores.git, &key)
        {
            reached.extend(includes(&next));
        }
    }
    let input = |key| pass.input(SourceKind::GitRepository, &key, INCLUDE_UNAVAILABLE);
    includes(repository).into_iter().map(input).collect()
}
