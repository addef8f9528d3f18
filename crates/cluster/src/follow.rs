//! Lists and watches the objects of one kind, and recovers from any outage.

use std::fmt::Debug;

use futures::StreamExt;
use k8s_openapi::NamespaceResourceScope;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Resource};
use pawl_base::retry::Backoff;
use pawl_base::with_causes;
use serde::de::DeserializeOwned;

use super::Cluster;

/// A small page size, since parsing a page holds several copies of it in memory.
const PAGE: u32 = 100;

impl Cluster {
    /// Follows one namespace or all, for ever, with the controller's own rights. `None` is passed on for each failure.
    pub async fn follow<K>(
        &self,
        namespace: Option<&str>,
        label_selector: Option<&str>,
        mut take: impl FnMut(Option<Event<K>>),
    ) where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        K: Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let client = &self.shared.client;
        let api: Api<K> = match namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        };
        let config = watcher::Config {
            label_selector: label_selector.map(str::to_owned),
            ..Default::default()
        };
        let start = || watcher(api.clone(), config.clone().page_size(PAGE)).boxed();
        let (mut events, mut backoff) = (start(), Backoff::between_listings());
        while let Some(event) = events.next().await {
            match event {
                // These events do not reset the backoff, since a listing that later fails sends them too.
                Ok(event @ (Event::Init | Event::InitApply(_))) => take(Some(event)),
                Ok(event) => {
                    backoff.reset();
                    take(Some(event));
                }
                Err(error) => {
                    tracing::warn!(kind = %K::kind(&()), error = with_causes(&error), "the watch broke");
                    take(None);
                    tokio::time::sleep(backoff.next_delay()).await;
                    if has_lost_its_place(&error) {
                        events = start();
                    }
                }
            }
        }
    }
}

/// Whether the watcher must be restarted. It relists by itself only after a 410 event within a watch, and after these
/// errors would retry the same resourceVersion for ever.
fn has_lost_its_place(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchFailed(kube::Error::Api(status)) => matches!(status.code, 410 | 504),
        watcher::Error::WatchError(status) => status.code == 504,
        _ => false,
    }
}
