//! GitRepository: the files of one commit, with those of the repositories that it includes.

use std::collections::HashSet;

use pawl_api::Key;
use pawl_api::source::{
    Artifact, GitReference, GitRepository, GitRepositoryStatus, GitVerificationMode,
};
use pawl_artifact::{SourceKind, Sources};
use pawl_base::ReconcileError;
use pawl_fetch::{Policy, Signers, Update};

use super::reconciler::{Fetch, Fetched, Pass};

const INCLUDE_UNAVAILABLE: &str = "IncludeUnavailable";

impl Fetch for GitRepository {
    fn interval(&self) -> pawl_api::Duration {
        self.spec.interval
    }

    async fn fetch(
        &self,
        status: &mut GitRepositoryStatus,
        pass: &mut Pass<'_>,
    ) -> Result<Fetched, ReconcileError> {
        let (spec, sources) = (&self.spec, pass.sources);
        let included = included_artifacts(self, pass)?;
        let digests = |all: &[Artifact]| all.iter().map(|it| it.digest.clone()).collect::<Vec<_>>();
        let current = pass
            .current
            .take()
            .filter(|_| digests(&included) == digests(&status.included_artifacts));

        let artifact = match pass
            .slot
            .idle(sources.fetcher.checkout_unless(self, &pass.checks.policy, current))
            .await?
        {
            Update::Unchanged(current) => current,
            Update::New((revision, mut checkout, signers)) => {
                for (include, artifact) in spec.include.iter().zip(&included) {
                    let failed = |why: &dyn std::error::Error| {
                        let name = &include.repository.name;
                        ReconcileError::transient(
                            INCLUDE_UNAVAILABLE,
                            format!("cannot include GitRepository {name}: {why}"),
                        )
                    };
                    let files = sources.files(artifact).await.map_err(|it| failed(&it))?;
                    checkout =
                        checkout.add_included(include, files).await?.map_err(|it| failed(&it))?;
                }
                let files =
                    checkout.into_files(spec.ignore.clone(), sources.fetcher.scratch.clone());
                // Release the slot if this is slow. The memory budget limits how many large checkouts run at once.
                let files = pass.slot.idle_if_slow(files).await?;
                pass.checks.signed(pass.publish_files(&revision, files).await?, &signers)
            }
        };
        status.source_verification_mode = spec.verify.as_ref().map(|it| match it.mode {
            GitVerificationMode::LowercaseHead => GitVerificationMode::Head.to_string(),
            mode => mode.to_string(),
        });
        status.included_artifacts = included;
        status.observed_ignore.clone_from(&spec.ignore);
        status.observed_include.clone_from(&spec.include);
        status.observed_recurse_submodules = spec.recurse_submodules;
        status.observed_sparse_checkout.clone_from(&spec.sparse_checkout);
        Ok(Fetched::stored(artifact))
    }

    async fn recheck(
        &self,
        artifact: &Artifact,
        sources: &Sources,
        policy: &Policy,
    ) -> Option<Signers> {
        let (mut pinned, mut reference) = (self.clone(), GitReference::default());
        let (label, commit) = artifact.revision.rsplit_once("sha1:")?;
        match (self.spec.verify.as_ref()?.mode, label.trim_end_matches('@')) {
            (GitVerificationMode::Head | GitVerificationMode::LowercaseHead, _) => {
                reference.commit = Some(commit.to_owned())
            }
            (_, tag) => reference.tag = Some(tag.trim_start_matches("refs/tags/").to_owned()),
        }
        pinned.spec.reference = Some(reference);
        let Update::New((revision, _, signers)) =
            sources.fetcher.checkout_unless(&pinned, policy, None).await.ok()?
        else {
            return None;
        };
        revision.ends_with(commit).then_some(signers)
    }
}

fn included_artifacts(
    repository: &GitRepository,
    pass: &mut Pass<'_>,
) -> Result<Vec<Artifact>, ReconcileError> {
    let own = Key::of(repository);
    let includes = |of: &GitRepository| -> Vec<Key> {
        of.spec.include.iter().map(|include| own.refer(None, &include.repository.name)).collect()
    };
    // Refuse a cycle of includes, in which each new artifact would trigger another, larger one.
    let (mut reached, mut seen) = (includes(repository), HashSet::new());
    while let Some(key) = reached.pop() {
        if key == own {
            return Err(ReconcileError::stalled(
                INCLUDE_UNAVAILABLE,
                "spec.include leads back to this GitRepository",
            ));
        }
        if seen.insert(key.clone())
            && let Some(next) = pass.subscriptions.track(&pass.sources.stores.git, &key)
        {
            reached.extend(includes(&next));
        }
    }
    let input = |key| pass.input(SourceKind::GitRepository, &key, INCLUDE_UNAVAILABLE);
    includes(repository).into_iter().map(input).collect()
}
