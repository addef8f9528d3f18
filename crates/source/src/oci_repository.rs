//! OCIRepository: one layer of an artifact in a registry.

use pawl_api::source::{Artifact, OciRepository, OciRepositoryStatus};
use pawl_artifact::Sources;
use pawl_base::ReconcileError;
use pawl_fetch::{Policy, Pulled, Signers, Update};

use super::reconciler::{Fetch, Fetched, Pass};

impl Fetch for OciRepository {
    fn interval(&self) -> pawl_api::Duration {
        self.spec.interval
    }

    async fn fetch(
        &self,
        status: &mut OciRepositoryStatus,
        pass: &mut Pass<'_>,
    ) -> Result<Fetched, ReconcileError> {
        let (fetcher, current) = (&pass.sources.fetcher, pass.current.take());
        let artifact =
            match pass.slot.idle(fetcher.pull_unless(self, &pass.checks.policy, current)).await? {
                Update::Unchanged(current) => current,
                Update::New(Pulled { revision, digest, annotations, layer, signers }) => {
                    let staged = fetcher.convert(layer, self).await?;
                    let artifact =
                        pass.publish(&format!("{digest}.tar.gz"), &revision, staged).await?;
                    pass.checks.signed(Artifact { metadata: annotations, ..artifact }, &signers)
                }
            };
        status.observed_ignore.clone_from(&self.spec.ignore);
        status.observed_layer_selector.clone_from(&self.spec.layer_selector);
        Ok(Fetched::stored(artifact))
    }

    async fn recheck(
        &self,
        artifact: &Artifact,
        sources: &Sources,
        policy: &Policy,
    ) -> Option<Signers> {
        let mut pinned = self.clone();
        pinned.spec.reference.get_or_insert_default().digest =
            artifact.revision.rsplit('@').next().map(str::to_owned);
        let Update::New(pulled) = sources.fetcher.pull_unless(&pinned, policy, None).await.ok()?
        else {
            return None;
        };
        Some(pulled.signers)
    }
}
