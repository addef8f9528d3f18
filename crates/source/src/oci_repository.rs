//! OCIRepository: one layer of an artifact in a registry.

use pawl_api::source::{Artifact, OciRepository, OciRepositoryStatus};
use pawl_base::ReconcileError;
use pawl_fetch::{Pulled, Update};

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
        let artifact = match pass.slot.idle(fetcher.pull_unless(self, current)).await? {
            Update::Unchanged(current) => current,
            Update::New(Pulled { revision, digest, annotations, layer }) => {
                let staged = fetcher.convert(layer, self).await?;
                let artifact = pass.publish(&format!("{digest}.tar.gz"), &revision, staged).await?;
                Artifact { metadata: annotations, ..artifact }
            }
        };
        status.observed_ignore.clone_from(&self.spec.ignore);
        status.observed_layer_selector.clone_from(&self.spec.layer_selector);
        Ok(Fetched::stored(artifact))
    }
}
