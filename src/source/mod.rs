//! Sources: they fetch from upstream and publish the result as an artifact.

pub(crate) mod artifacts;
mod chart;
pub(crate) mod download;
mod index;
mod reconciler;
mod repository;

use std::sync::Arc;

use pawl_api::source::{HelmChart, HelmRepository};

use crate::cluster::Cluster;
use crate::runtime::cache::Cache;
use crate::runtime::queue::{self, Observer};
use crate::runtime::store::{Store, Triggers};
use artifacts::Artifacts;
use download::Downloader;
use index::Index;
use reconciler::SourceReconciler;
pub(crate) use reconciler::{Availability, availability};

/// The field manager of the sources' status.
pub(crate) const MANAGER: &str = "source-controller";
const INDEX_CACHE_BYTES: usize = 64 << 20;
const CHART_CACHE_BYTES: usize = 64 << 20;
/// Sources at work at once, of each kind. One that waits for a download does not count.
const CONCURRENT: usize = 8;

/// What the sources work with. Releases read their charts through it too.
pub(crate) struct Sources {
    pub(crate) cluster: Cluster,
    pub(crate) charts: Arc<Store<HelmChart>>,
    pub(crate) artifacts: Arc<Artifacts>,
    pub(crate) downloader: Downloader,
    indexes: Cache<Index>,
    loaded_charts: Cache<pawl_chart::Chart>,
}

impl Sources {
    pub(crate) fn new(
        cluster: Cluster,
        charts: Arc<Store<HelmChart>>,
        artifacts: Arc<Artifacts>,
    ) -> Self {
        Self {
            cluster,
            charts,
            artifacts,
            downloader: Downloader::new(),
            indexes: Cache::new(INDEX_CACHE_BYTES, Index::size),
            loaded_charts: Cache::new(CHART_CACHE_BYTES, pawl_chart::Chart::size),
        }
    }

    /// Reconciles Helm repositories and charts for ever.
    pub(crate) async fn run(
        self: Arc<Self>,
        repositories: Arc<Store<HelmRepository>>,
        (repository_triggers, chart_triggers): (Triggers, Triggers),
        observer: Observer,
    ) {
        let repository =
            repository::Repositories { sources: self.clone(), store: repositories.clone() };
        let chart = chart::Charts { sources: self.clone(), repositories };
        tokio::join!(
            queue::run(
                SourceReconciler::new(repository, &self),
                repository_triggers,
                CONCURRENT,
                observer.clone()
            ),
            queue::run(SourceReconciler::new(chart, &self), chart_triggers, CONCURRENT, observer),
        );
    }
}
