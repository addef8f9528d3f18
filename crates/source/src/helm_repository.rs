//! HelmRepository: keeps a copy of the index.

use pawl_api::source::{Artifact, HelmRepository, HelmRepositoryStatus};
use pawl_base::{ReconcileError, digest};
use pawl_fetch::Update;

use super::reconciler::{Fetch, Fetched, Pass};

impl Fetch for HelmRepository {
    fn interval(&self) -> pawl_api::Duration {
        self.spec.interval()
    }

    async fn fetch(
        &self,
        _: &mut HelmRepositoryStatus,
        pass: &mut Pass<'_>,
    ) -> Result<Fetched, ReconcileError> {
        if self.spec.access_from.is_some() {
            return Err(ReconcileError::unsupported("spec.accessFrom"));
        }
        let update = pass.sources.fetcher.index_unless(self, pass.current.take());
        let artifact = match pass.slot.idle(update).await? {
            Update::Unchanged(current) => current,
            Update::New((index, metadata)) => {
                let revision = index.digest.clone();
                let name = format!("index-{}.yaml", digest::hex_of(&revision));
                Artifact { metadata, ..pass.publish(&name, &revision, index).await? }
            }
        };
        let message = format!("stored artifact: revision '{}'", artifact.revision);
        Ok(Fetched { message, ..Fetched::stored(artifact) })
    }
}
