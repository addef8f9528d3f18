//! Sources: they fetch from upstream and publish the result as an artifact.

pub(crate) mod artifacts;
mod bucket;
mod download;
mod external;
mod failure;
mod fetcher;
mod files;
mod git;
mod helm;
mod ignore;
mod oci;
mod read;
mod reconciler;
mod scratch;
mod secrets;
mod stores;
mod turnstiles;
mod versions;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use pawl_api::source::{Bucket, GitRepository, HelmChart, HelmRepository, OciRepository};

use crate::cluster::Cluster;
use crate::runtime::cache::Cache;
use crate::runtime::memory::{Memory, Reserved};
use crate::runtime::queue::{self, Observer};
use crate::runtime::store::Triggers;
use artifacts::Artifacts;
pub(crate) use fetcher::Fetcher;
pub(crate) use files::{BuildFiles, Files};
pub(crate) use git::repository_place;
use reconciler::{Fetch, SourceReconciler};
pub(crate) use stores::{AllTriggers, Offer, SourceKind, Stores};

/// The field manager of the sources' status.
const MANAGER: &str = "source-controller";
/// Sources at work at once, of each kind. One that waits for a download does not count.
const CONCURRENT: usize = 8;
const SWEEP_INTERVAL: Duration = Duration::from_secs(3600);

/// The sources in a cluster. Other controllers find and read artifacts through it.
pub(crate) struct Sources {
    pub(crate) cluster: Cluster,
    pub(crate) stores: Stores,
    pub(crate) fetcher: Fetcher,
    artifacts: Arc<Artifacts>,
    unpacked: Cache<Reserved<Files>>,
}

impl Sources {
    /// For a command, which needs no memory budget.
    pub(crate) fn new(cluster: Cluster, stores: Stores, artifacts: Arc<Artifacts>) -> Self {
        Self::within(Memory::unlimited(), cluster, stores, artifacts)
    }

    pub(crate) fn within(
        memory: Memory,
        cluster: Cluster,
        stores: Stores,
        artifacts: Arc<Artifacts>,
    ) -> Self {
        Self {
            unpacked: Cache::new(memory.cache_size(), |files| files.weight()),
            fetcher: Fetcher::new(memory, Some(cluster.clone()), Some(artifacts.clone())),
            cluster,
            stores,
            artifacts,
        }
    }

    /// The budget of the whole process.
    pub(crate) fn memory(&self) -> &Memory {
        &self.fetcher.memory
    }

    /// Reconciles all kinds of source for ever. The stores must have been listed.
    pub(crate) async fn run(self: Arc<Self>, triggers: AllTriggers, observer: Observer) {
        futures::future::join_all([
            self.reconcile::<GitRepository>(triggers.git, &observer),
            self.reconcile::<OciRepository>(triggers.oci, &observer),
            self.reconcile::<Bucket>(triggers.buckets, &observer),
            self.reconcile::<HelmRepository>(triggers.repositories, &observer),
            self.reconcile::<HelmChart>(triggers.charts, &observer),
            Box::pin(self.sweep()),
        ])
        .await;
    }

    fn reconcile<K: Fetch>(
        self: &Arc<Self>,
        triggers: Triggers,
        observer: &Observer,
    ) -> BoxFuture<'static, ()> {
        let reconciler = SourceReconciler::<K>::new(self.clone());
        Box::pin(queue::run(reconciler, triggers, CONCURRENT, observer.clone()))
    }

    /// Removes the artifacts of objects that went without their finalizer.
    async fn sweep(&self) {
        loop {
            for kind in SourceKind::RECONCILED {
                let swept = self.artifacts.sweep(kind, |key| self.stores.has(kind, key)).await;
                if let Err(error) = swept {
                    tracing::warn!(%error, "cannot tidy the storage folder");
                }
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }
}
