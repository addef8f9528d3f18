//! Finds, reads and stores the artifacts of sources. Controllers share this crate instead of importing each other.

mod barrier;
mod credentials;
mod external;
mod generated;
mod preview;
mod read;
mod server;
mod storage;
mod stores;
mod verified;

use std::sync::Arc;

use pawl_base::Cache;
use pawl_base::memory::{Memory, Reserved};
use pawl_cluster::Cluster;
use pawl_fetch::{Fetcher, Files};

pub use barrier::ApplyBarrier;
pub use generated::{digest_of_inputs, sources_of_generator};
pub use storage::{Artifacts, Folder};
pub use stores::{
    AllTriggers, Availability, Source, SourceKind, Stores, source_of_chart, source_of_kustomization,
};
pub use verified::{Lineage, Verified};

/// The reason in a HelmChart's status when it cannot get at its source.
pub const SOURCE_UNAVAILABLE: &str = "SourceUnavailable";

/// The sources in a cluster, and their artifacts.
pub struct Sources {
    /// The controller's own cluster, with the controller's own rights.
    pub cluster: Cluster,
    pub stores: Stores,
    pub fetcher: Fetcher,
    pub artifacts: Arc<Artifacts>,
    unpacked: Cache<Reserved<Files>>,
}

impl Sources {
    pub fn new(
        memory: Memory,
        cluster: Cluster,
        stores: Stores,
        artifacts: Arc<Artifacts>,
    ) -> Self {
        let credentials = Box::new(credentials::InCluster(cluster.clone()));
        Self {
            unpacked: Cache::new(memory.cache_size(), |files| files.weight()),
            fetcher: Fetcher::new(
                memory,
                artifacts.scratch(),
                Some(credentials),
                Some(artifacts.clone()),
            ),
            cluster,
            stores,
            artifacts,
        }
    }

    /// For a command, with the logins and the cache of whoever runs it.
    pub fn for_user(self) -> Self {
        Self { fetcher: self.fetcher.for_user(), ..self }
    }

    /// For the controller, whose sources may use cloud identities.
    pub fn with_identities(self, options: &pawl_controller::Options) -> Self {
        let identities = options.identities(&self.cluster, None);
        Self { fetcher: self.fetcher.with_identities(identities), ..self }
    }

    /// The budget of the whole process.
    pub fn memory(&self) -> &Memory {
        &self.fetcher.memory
    }
}
