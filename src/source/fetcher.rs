//! What it takes to fetch from upstream. Each kind of source adds its methods.

use std::sync::Arc;

use pawl_chart::Chart;
use url::Url;

use super::artifacts::Artifacts;
use super::download::{Downloader, Request, Route};
use super::failure::Failure;
use super::files::Files;
use super::helm::Index;
use super::scratch::{Draft, Scratch};
use crate::cluster::Cluster;
use crate::runtime::blocking;
use crate::runtime::cache::Cache;

const INDEX_CACHE_BYTES: usize = 64 << 20;
const CHART_CACHE_BYTES: usize = 64 << 20;

/// It publishes nothing and reads no source object, so commands can use it too.
pub(crate) struct Fetcher {
    /// Where Secrets come from. Without one, only what needs no Secret can be fetched.
    pub(super) cluster: Option<Cluster>,
    pub(super) downloader: Downloader,
    pub(super) scratch: Scratch,
    /// Where indexes may be already.
    pub(super) artifacts: Option<Arc<Artifacts>>,
    pub(super) indexes: Cache<Index>,
    pub(super) charts: Cache<Chart>,
}

impl Fetcher {
    /// For a command that has no cluster.
    pub(crate) fn standalone() -> Self {
        Self::new(None, None)
    }

    pub(super) fn new(cluster: Option<Cluster>, artifacts: Option<Arc<Artifacts>>) -> Self {
        let scratch =
            artifacts.as_ref().map_or_else(|| Scratch(std::env::temp_dir()), |it| it.scratch());
        Self {
            cluster,
            downloader: Downloader::new(scratch.clone()),
            scratch,
            artifacts,
            indexes: Cache::new(INDEX_CACHE_BYTES, Index::size),
            charts: Cache::new(CHART_CACHE_BYTES, Chart::size),
        }
    }

    /// Fetches a schema that a chart's values.schema.json refers to.
    pub(crate) async fn schema(&self, url: &str) -> Result<Vec<u8>, String> {
        self.public_file(url, 16, pawl_api::Duration::from_secs(15)).await
    }

    pub(super) async fn public_file(
        &self,
        url: &str,
        most_mebibytes: u64,
        timeout: pawl_api::Duration,
    ) -> Result<Vec<u8>, String> {
        let url = Url::parse(url).map_err(|error| format!("the URL is invalid: {error}"))?;
        let session = self.downloader.session(&url, &Route::default(), timeout).await;
        let session = session.map_err(|failure| failure.message)?;
        let reply = session.fetch::<Vec<u8>>(&Request::get(url, most_mebibytes)).await;
        reply.map(|reply| reply.body).map_err(|error| error.to_string())
    }

    pub(super) async fn pack(&self, files: Files) -> Result<Draft, Failure> {
        self.scratch.draft(move |sink| files.pack(sink)).await.map_err(Failure::storage)
    }

    /// The chart with this digest; `bytes` is awaited only if it has not been parsed yet.
    pub(super) async fn load_chart(
        &self,
        digest: &str,
        bytes: impl Future<Output = Result<Vec<u8>, String>>,
    ) -> Result<Arc<Chart>, String> {
        let load = async {
            let bytes = bytes.await?;
            let chart = blocking(move || Chart::from_archive(&bytes)).await;
            chart.map_err(|error| format!("not a valid chart: {error}"))
        };
        self.charts.get_or_load(digest, load).await
    }

    pub(super) async fn chart_in(&self, draft: &Draft) -> Result<Arc<Chart>, String> {
        let bytes = async { tokio::fs::read(&draft.path).await.map_err(|error| error.to_string()) };
        self.load_chart(&draft.digest, bytes).await
    }
}
