//! Shared metadata-only watches. They cache nothing: they wake subscribers, which then read the objects themselves.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube::api::WatchEvent;
use parking_lot::Mutex;
use pawl_api::Key;
use pawl_base::retry::Backoff;
use serde::Deserialize;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::request::{Call, Detail, Page};
use super::{Error, Resource};
use crate::wake::{Match, Subscribers, Subscription, Version, Waker};

/// How long one watch request lasts. A watch without subscribers is not renewed.
pub(crate) const RENEW_AFTER: Duration = Duration::from_secs(120);
/// A client-side timeout for a watch, since a connection can die silently.
pub(crate) const GIVE_UP_AFTER: Duration = Duration::from_secs(150);

#[derive(Clone)]
pub(crate) struct Watches {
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
    pub(crate) fn new(client: kube::Client) -> Self {
        Self { client, running: Arc::default() }
    }

    pub(crate) fn subscribe(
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
            let (began, from) = (Instant::now(), position.clone());
            let ended =
                timeout(GIVE_UP_AFTER, self.follow(&resource, &subscribers, &mut position)).await;
            if began.elapsed() >= RENEW_AFTER || (from.is_some() && position != from) {
                backoff.reset();
            }
            match ended {
                Ok(Err(error)) if error.has_lost_position() => {
                    tracing::debug!(resource = %resource.plural, %error, "the watch broke");
                    sleep(backoff.next_delay()).await;
                    // The listing failed too, perhaps as forbidden.
                    // Waking everyone on each retry falls back to polling.
                    if position.take().is_none() {
                        subscribers.wake_all(Version::UNKNOWN);
                    }
                }
                // After an outage, resume from the same resourceVersion, so that no subscriber has to read again.
                _ => sleep_until(began + backoff.next_delay()).await,
            }
            let mut running = self.running.lock();
            if subscribers.is_empty() {
                running.remove(&resource);
                return;
            }
        }
    }

    /// Watches from a resourceVersion, or from now, until the server ends it.
    async fn follow(
        &self,
        resource: &Resource,
        subscribers: &Subscribers,
        position: &mut Option<String>,
    ) -> Result<(), Error> {
        let version = |text: &str| Version::parse(text).unwrap_or(Version::UNKNOWN);
        let position = match position {
            Some(position) => position,
            None => {
                let call =
                    Call::collection(resource, "")?.detail(Detail::Metadata).query("limit", "1");
                let page: Page<Changed> = self.client.request(call.build(None)?).await?;
                let now = page.metadata.resource_version.unwrap_or_default();
                // The watch will miss earlier changes, so make every subscriber read its object.
                subscribers.wake_all(version(&now));
                position.insert(now)
            }
        };
        let call = Call::collection(resource, "")?
            .accept("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1")
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", RENEW_AFTER.as_secs().to_string())
            .query("resourceVersion", &*position);
        let mut events = self.client.request_events::<Changed>(call.build(None)?).await?.boxed();
        while let Some(event) = events.try_next().await? {
            *position = match event {
                WatchEvent::Added(changed)
                | WatchEvent::Modified(changed)
                | WatchEvent::Deleted(changed) => {
                    let ChangedMetadata { namespace, name, resource_version } = changed.metadata;
                    subscribers.wake_at(&Key { namespace, name }, version(&resource_version));
                    resource_version
                }
                WatchEvent::Bookmark(bookmark) => bookmark.metadata.resource_version,
                WatchEvent::Error(status) => return Err(Error::Refused(status)),
            };
        }
        Ok(())
    }
}
