//! Shared watches. They see only metadata, keep nothing, and only wake those who then read for themselves.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use kube::api::WatchEvent;
use parking_lot::Mutex;
use serde::Deserialize;

use super::request::{Call, Detail, Page};
use super::{Error, Resource};
use crate::runtime::Key;
use crate::runtime::retry::Backoff;
use crate::runtime::wake::{Match, Subscribers, Subscription, Waker};

/// A watch that nobody needs any more ends when it is next renewed.
const RENEW_AFTER_SECONDS: &str = "120";

#[derive(Clone)]
pub(super) struct Watches {
    client: kube::Client,
    running: Arc<Mutex<HashMap<Resource, Subscribers>>>,
}

#[derive(Clone, Deserialize)]
struct Changed {
    metadata: ChangedMetadata,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ChangedMetadata {
    namespace: String,
    name: String,
    resource_version: String,
}

impl Watches {
    pub(super) fn new(client: kube::Client) -> Self {
        Self { client, running: Arc::default() }
    }

    pub(super) fn subscribe(
        &self,
        resource: &Resource,
        scope: Match,
        key: Key,
        waker: &Waker,
    ) -> Subscription {
        let mut running = self.running.lock();
        let subscribers = running.entry(resource.clone()).or_insert_with(|| {
            let subscribers = Subscribers::default();
            tokio::spawn(self.clone().run(resource.clone(), subscribers.clone()));
            subscribers
        });
        subscribers.add(scope, key, waker)
    }

    async fn run(self, resource: Resource, subscribers: Subscribers) {
        let (mut position, mut backoff) = (None, Backoff::between_requests());
        loop {
            match self.follow(&resource, &subscribers, position.take()).await {
                Ok(reached) => {
                    position = Some(reached);
                    backoff.reset();
                }
                // Where watching is forbidden, this makes the subscribers poll.
                Err(error) => {
                    tracing::debug!(resource = %resource.plural, %error, "the watch broke");
                    tokio::time::sleep(backoff.next()).await;
                    subscribers.wake_all();
                }
            }
            let mut running = self.running.lock();
            if subscribers.is_empty() {
                running.remove(&resource);
                return;
            }
        }
    }

    /// Watches from a resourceVersion, or from now, until the server ends it. Returns where it got to.
    async fn follow(
        &self,
        resource: &Resource,
        subscribers: &Subscribers,
        from: Option<String>,
    ) -> Result<String, Error> {
        let mut position = match from {
            Some(position) => position,
            None => {
                let call =
                    Call::collection(resource, "")?.detail(Detail::Metadata).query("limit", "1");
                let page: Page<Changed> = self.client.request(call.build(None)?).await?;
                // What happened before this point is seen by reading.
                subscribers.wake_all();
                page.metadata.resource_version.unwrap_or_default()
            }
        };
        let call = Call::collection(resource, "")?
            .accept("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", RENEW_AFTER_SECONDS)
            .query("resourceVersion", &position);
        let mut events = self.client.request_events::<Changed>(call.build(None)?).await?.boxed();
        while let Some(event) = events.try_next().await? {
            position = match event {
                WatchEvent::Added(changed)
                | WatchEvent::Modified(changed)
                | WatchEvent::Deleted(changed) => {
                    let ChangedMetadata { namespace, name, resource_version } = changed.metadata;
                    subscribers.wake(&Key { namespace, name });
                    resource_version
                }
                WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(Error::Refused(status)),
            };
        }
        Ok(position)
    }
}
