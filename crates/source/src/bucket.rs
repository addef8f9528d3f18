//! Bucket: the objects in a cloud's store.

use pawl_api::source::{Bucket, BucketStatus};
use pawl_base::ReconcileError;
use pawl_fetch::Update;

use super::reconciler::{Fetch, Fetched, Pass};

impl Fetch for Bucket {
    fn interval(&self) -> pawl_api::Duration {
        self.spec.interval
    }

    async fn fetch(
        &self,
        status: &mut BucketStatus,
        pass: &mut Pass<'_>,
    ) -> Result<Fetched, ReconcileError> {
        let update = pass.sources.fetcher.bucket_files_unless(self, pass.current.take());
        let artifact = match pass.slot.idle(update).await? {
            Update::Unchanged(current) => current,
            Update::New((revision, files)) => pass.publish_files(&revision, files).await?,
        };
        status.observed_ignore.clone_from(&self.spec.ignore);
        Ok(Fetched::stored(artifact))
    }
}
