//! What `pawl template` may reach: remote schemas, and no cluster.

use pawl_chart::HostError;
use pawl_fetch::Fetcher;

pub(super) struct HttpHost;

impl pawl_chart::Host for HttpHost {
    fn lookup(
        &self,
        _: &str,
        _: &str,
        _: &str,
        _: &str,
    ) -> Result<Option<serde_json::Value>, HostError> {
        Ok(None)
    }

    fn fetch_schema(&self, url: &str) -> Result<Vec<u8>, HostError> {
        Ok(super::block_on(async || Ok(Fetcher::standalone().schema(url).await?))?)
    }
}
