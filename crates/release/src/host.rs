//! What a render in the controller may reach: the cluster, and remote schemas.

use std::sync::Arc;

use jiff::Timestamp;
use pawl_api::Key;
use pawl_artifact::Sources;
use pawl_base::Cache;
use pawl_chart::{Host, HostError};
use pawl_cluster::{Cluster, Detail};
use serde_json::{Value, json};
use tokio::runtime::Handle;

use super::action::ActionContext;
use super::inputs::Inputs;
use super::inputs::secrets::Secrets;

/// Serves a template's `lookup` calls with the release's own permissions, and fetches remote schemas.
pub(crate) struct LiveHost {
    runtime: Handle,
    cluster: Cluster,
    schemas: Option<Arc<RemoteSchemas>>,
    resolves_names: bool,
    secrets: Secrets,
}

impl LiveHost {
    pub(crate) fn new(work: &ActionContext<'_>, inputs: &Inputs) -> Self {
        Self {
            runtime: Handle::current(),
            cluster: work.cluster.clone(),
            schemas: work.controller.schemas.clone(),
            resolves_names: work.controller.options.feature_gates.allow_dns_lookups,
            secrets: inputs.secrets.clone(),
        }
    }
}

impl Host for LiveHost {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, HostError> {
        let lookup = async {
            let resource = self.cluster.resource(api_version, kind).await?;
            if !name.is_empty() {
                return self.cluster.get(&resource, &Key::new(namespace, name)).await;
            }
            let mut items: Vec<Value> =
                self.cluster.list(&resource, namespace, "", Detail::Whole).await?;
            for item in items.iter_mut().filter_map(Value::as_object_mut) {
                item.extend([
                    ("apiVersion".to_owned(), api_version.into()),
                    ("kind".to_owned(), kind.into()),
                ]);
            }
            Ok(Some(
                json!({ "apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": items }),
            ))
        };
        let found = self.runtime.block_on(lookup)?;
        found.iter().filter(|_| kind == "Secret").for_each(|it| self.secrets.looked_up(it));
        Ok(found)
    }

    fn resolves_names(&self) -> bool {
        self.resolves_names
    }

    fn fetch_schema(&self, url: &str) -> Result<Vec<u8>, HostError> {
        let schemas =
            self.schemas.as_ref().ok_or("the controller runs with --no-remote-schemas")?;
        Ok(self.runtime.block_on(schemas.get(url))?)
    }
}

/// The documents that values schemas refer to, each fetched at most once an hour.
pub(crate) struct RemoteSchemas {
    sources: Arc<Sources>,
    cache: Cache<Vec<u8>>,
}

impl RemoteSchemas {
    pub(crate) fn new(sources: Arc<Sources>) -> Self {
        Self { sources, cache: Cache::new(32 << 20, Vec::len) }
    }

    async fn get(&self, url: &str) -> Result<Vec<u8>, pawl_fetch::ReadError> {
        let key = format!("{} {url}", Timestamp::now().as_second() / 3600);
        self.cache
            .get_or_load(&key, self.sources.fetcher.schema(url))
            .await
            .map(Arc::unwrap_or_clone)
    }
}
