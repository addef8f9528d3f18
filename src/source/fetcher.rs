//! What it takes to fetch from upstream. Each kind of source adds its methods.

use std::sync::Arc;

use pawl_chart::Chart;
use url::Url;

use super::artifacts::Artifacts;
use super::download::{Body, Downloader, Request, Route};
use super::failure::Failure;
use super::files::{File, Files, Spool};
use super::helm::{self, Index};
use super::scratch::{Draft, Scratch};
use crate::cluster::Cluster;
use crate::runtime::cache::Cache;
use crate::runtime::memory::{Memory, Reserved, Shortage};

/// It publishes nothing and reads no source object, so commands can use it too.
pub(crate) struct Fetcher {
    /// Where Secrets come from. Without one, only what needs no Secret can be fetched.
    pub(super) cluster: Option<Cluster>,
    pub(super) downloader: Downloader,
    pub(super) scratch: Scratch,
    /// Where indexes may be already.
    pub(super) artifacts: Option<Arc<Artifacts>>,
    pub(super) memory: Memory,
    pub(super) indexes: Cache<Reserved<Index>>,
    pub(super) charts: Cache<Chart>,
}

impl Fetcher {
    /// For a command that has no cluster.
    pub(crate) fn standalone() -> Self {
        Self::new(Memory::unlimited(), None, None)
    }

    pub(super) fn new(
        memory: Memory,
        cluster: Option<Cluster>,
        artifacts: Option<Arc<Artifacts>>,
    ) -> Self {
        let scratch =
            artifacts.as_ref().map_or_else(|| Scratch(std::env::temp_dir()), |it| it.scratch());
        Self {
            cluster,
            downloader: Downloader::new(scratch.clone()),
            scratch,
            artifacts,
            indexes: Cache::new(memory.cache_size(), |index| index.size()),
            charts: Cache::new(memory.cache_size(), Chart::size),
            memory,
        }
    }

    /// Fetches a schema that a chart's values.schema.json refers to.
    pub(crate) async fn schema(&self, url: &str) -> Result<Vec<u8>, String> {
        self.public_file(url, 16, pawl_api::Duration::from_secs(15)).await
    }

    pub(super) async fn public_file<T: Body>(
        &self,
        url: &str,
        most_mebibytes: u64,
        timeout: pawl_api::Duration,
    ) -> Result<T, String> {
        let url = Url::parse(url).map_err(|error| format!("the URL is invalid: {error}"))?;
        let session = self.downloader.session(&url, &Route::default(), timeout).await;
        let session = session.map_err(|failure| failure.message)?;
        let reply = session.fetch::<T>(&Request::get(url, most_mebibytes)).await;
        reply.map(|reply| reply.body).map_err(|error| error.to_string())
    }

    /// Makes files within the memory budget. `work` may be run more than once.
    pub(super) async fn with_spool<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl Fn(&mut Spool) -> T + Send + 'static,
    ) -> Result<Reserved<T>, Shortage> {
        let scratch = self.scratch.clone();
        self.memory.run(namespace, move |meter| work(&mut Spool::new(&scratch, meter))).await
    }

    pub(super) async fn pack(&self, files: Reserved<Files>) -> Result<Draft, Failure> {
        self.scratch.draft(move |sink| files.pack(sink)).await.map_err(Failure::storage)
    }

    /// The chart with this digest; `archive` is awaited only if it has not been parsed yet.
    pub(super) async fn load_chart(
        &self,
        namespace: &str,
        digest: &str,
        archive: impl Future<Output = Result<File, String>>,
    ) -> Result<Arc<Chart>, String> {
        let load = async {
            let archive = archive.await?;
            let loaded =
                self.with_spool(namespace, move |spool| helm::load_archive(&archive, spool));
            let Reserved { value, reservation } = loaded.await.map_err(|it| it.to_string())?;
            Ok(value.map_err(|failure| failure.message)?.guarded_by(reservation))
        };
        self.charts.get_or_load(digest, load).await
    }

    pub(super) async fn chart_in(
        &self,
        namespace: &str,
        draft: &Draft,
    ) -> Result<Arc<Chart>, String> {
        let archive = async { File::open(&draft.path).map_err(|error| error.to_string()) };
        self.load_chart(namespace, &draft.digest, archive).await
    }
}
