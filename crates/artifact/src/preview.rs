//! Fetches a HelmChart's chart for a CLI command, which has no controller to build the artifact.

use std::sync::Arc;

use pawl_api::source::{HelmChart, HelmRepository};
use pawl_base::ReconcileError;
use pawl_chart::Chart;
use pawl_cluster::{Detail, Resource};
use pawl_controller::Subscriptions;

use super::{Availability, SOURCE_UNAVAILABLE, SourceKind, Sources, source_of_chart};

impl Sources {
    /// Fetches the chart once. It reads the source objects itself, so the stores need no running watch.
    pub async fn pull_once(&self, chart: &HelmChart) -> Result<Arc<Chart>, ReconcileError> {
        let ((kind, key), Self { stores, fetcher, .. }) = (source_of_chart(chart), self);
        let unreadable = |error| ReconcileError::transient(SOURCE_UNAVAILABLE, error);
        stores.fetch(kind, &key).await.map_err(unreadable)?;
        let missing = || {
            ReconcileError::transient(SOURCE_UNAVAILABLE, format!("{kind} {key} does not exist"))
        };
        if kind == SourceKind::HelmRepository {
            return fetcher
                .repository_chart(chart, &*stores.repositories.get(&key).ok_or_else(missing)?)
                .await;
        }
        let (revision, files) = if let Availability::Ready(artifact) =
            stores.availability(kind, &key, &mut Subscriptions::detached().0)
            && let Ok(files) = self.files(&artifact).await
        {
            (artifact.revision, files)
        } else {
            // An artifact's URL often works only inside the cluster.
            let (revision, files) =
                match stores.git.get(&key).filter(|_| kind == SourceKind::GitRepository) {
                    Some(repository) => fetcher.git_files(&repository).await?,
                    None => {
                        fetcher
                            .bucket_files(&*stores.buckets.get(&key).ok_or_else(missing)?)
                            .await?
                    }
                };
            (revision, Arc::new(files))
        };
        let resource = Resource::of_kind::<HelmRepository>();
        let repositories = self
            .cluster
            .list(&resource, &key.namespace, "", Detail::Whole)
            .await
            .map_err(unreadable)?;
        let repositories: Vec<_> = repositories.into_iter().map(Arc::new).collect();
        fetcher.source_chart(chart, (&revision, files), &repositories).await
    }
}
