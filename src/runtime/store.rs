//! All objects of one kind, kept current by a watch and by our own writes.
//!
//! Because a write's answer goes into the store, a pass never sees a status older than the one
//! that the pass before it wrote.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Debug;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{Api, ApiResource, DeleteParams, DynamicObject, Patch, PatchParams};
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};
use parking_lot::{Mutex, RwLock};
use pawl_api::meta::FINALIZER;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::Key;
use super::events::{self, Notice, Severity};
use super::follow::follow;
use super::shard::Shard;
use super::unreadable::{self, Flaw, Parsed, Unreadable};
use super::wake::{Match, Subscribers, Subscription, Version, Waker};
use crate::cluster::{Error, Throttle};

/// Requests in flight for one kind, its watch aside.
const MOST_REQUESTS: usize = 16;

pub(crate) trait Stored:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Stored for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

pub(crate) struct Store<K> {
    client: kube::Client,
    in_flight: Throttle,
    /// The field manager of our writes, and the source of our events.
    manager: &'static str,
    objects: RwLock<HashMap<Key, Arc<K>>>,
    /// These exist, but are not in `objects`. Lock that first.
    unreadable: RwLock<HashMap<Key, Arc<Unreadable<K>>>>,
    subscribers: Subscribers,
    triggers: mpsc::UnboundedSender<Key>,
    listed: watch::Sender<bool>,
    shard: OnceLock<Shard>,
    /// Since when each has not been Ready by our own writes, and whether it is again.
    unready: Mutex<HashMap<Key, (Instant, bool)>>,
}

/// The keys of objects that came, went, or changed in more than their status.
pub(crate) type Triggers = mpsc::UnboundedReceiver<Key>;

impl<K: Stored> Store<K> {
    pub(crate) fn new(client: kube::Client, manager: &'static str) -> (Arc<Self>, Triggers) {
        let (triggers, receiver) = mpsc::unbounded_channel();
        let (objects, unreadable, subscribers, listed, shard, unready) = Default::default();
        (
            Arc::new(Self {
                client,
                in_flight: Throttle::new(MOST_REQUESTS),
                manager,
                objects,
                unreadable,
                subscribers,
                triggers,
                listed,
                shard,
                unready,
            }),
            receiver,
        )
    }

    pub(crate) fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.objects.read().get(key).cloned()
    }

    /// Why [`Self::get`] gives nothing for an object that exists.
    pub(crate) fn flaw(&self, key: &Key) -> Option<Flaw> {
        self.unreadable.read().get(key).map(|object| object.flaw.clone())
    }

    /// The objects that exist, but that [`Self::filter`] cannot give.
    pub(crate) fn unreadable(&self) -> Vec<Arc<Unreadable<K>>> {
        self.unreadable.read().values().cloned().collect()
    }

    pub(crate) fn filter(&self, wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.objects.read().values().filter(|object| wanted(object)).cloned().collect()
    }

    /// Wakes `waker` on any change of the object, its status included.
    pub(crate) fn subscribe(&self, key: &Key, waker: &Waker) -> Subscription {
        self.subscribers.add(Match::Exact, key.clone(), waker)
    }

    /// Reads one object into a store that follows nothing.
    pub(crate) async fn fetch(&self, key: &Key) -> Result<Option<Arc<K>>, Error> {
        let found = self.in_flight.run(self.api(key).get_opt(&key.name)).await?;
        found.map(|object| Ok(self.put(readable(object)?, true))).transpose()
    }

    fn api(&self, key: &Key) -> Api<Parsed<K>> {
        Api::namespaced(self.client.clone(), &key.namespace)
    }

    /// Asks for a pass, as a change would.
    pub(crate) fn trigger(&self, key: &Key) {
        _ = self.triggers.send(key.clone());
    }

    /// Whether it is for this process to reconcile.
    pub(crate) fn is_ours(&self, object: &K) -> bool {
        self.shard.get().is_none_or(|shard| shard.holds(object))
    }

    pub(crate) fn is_own_unreadable(&self, key: &Key) -> bool {
        let is_ours =
            |it: &Arc<Unreadable<K>>| self.shard.get().is_none_or(|shard| shard.holds(&it.head));
        self.unreadable.read().get(key).is_some_and(is_ours)
    }

    /// Returns once the first listing is in.
    pub(crate) async fn listed(&self) {
        _ = self.listed.subscribe().wait_for(|listed| *listed).await;
    }

    /// Follows the API server for ever, in one namespace or in all.
    pub(crate) async fn follow(&self, namespace: Option<&str>, shard: Option<Shard>) {
        shard.map(|shard| self.shard.set(shard));
        let (mut unlisted, mut unlisted_unreadable) = (HashMap::new(), HashMap::new());
        let take = |event: Option<Event<Parsed<K>>>| match event {
            Some(Event::Init) => {
                unlisted = self.objects.read().clone();
                unlisted_unreadable = self.unreadable.read().clone();
            }
            Some(Event::InitApply(object) | Event::Apply(object)) => {
                let key = Key::of(&object);
                let before_listing = unlisted.remove(&key);
                unlisted_unreadable.remove(&key);
                match object {
                    Parsed::Readable(object) => {
                        self.unreadable.write().remove(&key);
                        self.put_over(object, true, before_listing.as_deref());
                    }
                    Parsed::Unreadable(object) => self.put_unreadable(key, object.into()),
                }
            }
            Some(Event::Delete(object)) => self.remove(&Key::of(&object), object.uid()),
            Some(Event::InitDone) => {
                let unreadable = std::mem::take(&mut unlisted_unreadable).into_keys();
                let gone = std::mem::take(&mut unlisted).into_keys().chain(unreadable);
                gone.for_each(|key| self.remove(&key, None));
                self.listed.send_replace(true);
            }
            None => {}
        };
        follow(&self.client, namespace, None, take).await;
    }

    /// Keeps the newer of `object` and what is there, and returns it.
    pub(super) fn put(&self, object: K, may_add: bool) -> Arc<K> {
        self.put_over(object, may_add, None)
    }

    /// `earlier` gives way even to a lower version: the cluster's etcd may have been restored.
    fn put_over(&self, mut object: K, may_add: bool, earlier: Option<&K>) -> Arc<K> {
        object.meta_mut().managed_fields = None;
        let (key, object) = (Key::of(&object), Arc::new(object));
        let mut objects = self.objects.write();
        let triggers = match objects.get(&key) {
            Some(old)
                if earlier
                    .is_some_and(|it| std::ptr::eq(it, &**old) && !is_not_newer(it, &object)) =>
            {
                true
            }
            Some(old) if is_not_newer(&*object, old) => return old.clone(),
            Some(old) => differs_beyond_status(&**old, &object),
            // The answer to a write must not bring back an object whose deletion was seen since.
            None if !may_add => return object,
            // The watch tells when it can be read again.
            None if self.unreadable.read().contains_key(&key) => return object,
            None => true,
        };
        objects.insert(key.clone(), object.clone());
        drop(objects);
        self.subscribers.wake(&key);
        if triggers {
            _ = self.triggers.send(key);
        }
        object
    }

    /// Any change triggers, since a pass that was under way may have written a status since.
    fn put_unreadable(&self, key: Key, object: Arc<Unreadable<K>>) {
        let mut objects = self.objects.write();
        objects.remove(&key);
        self.unreadable.write().insert(key.clone(), object);
        drop(objects);
        self.subscribers.wake(&key);
        _ = self.triggers.send(key);
    }

    fn remove(&self, key: &Key, only_uid: Option<String>) {
        let mut objects = self.objects.write();
        let is_meant = |object: &Arc<K>| only_uid.is_none() || object.uid() == only_uid;
        if self.unreadable.write().remove(key).is_some() || objects.get(key).is_some_and(is_meant) {
            objects.remove(key);
            self.unready.lock().remove(key);
            drop(objects);
            self.subscribers.wake(key);
            _ = self.triggers.send(key.clone());
        }
    }

    /// All of the pass for an object that cannot be read: its status says so, and it can be deleted.
    pub(super) async fn refuse_unreadable(&self, key: &Key) -> Result<(), Error> {
        let Some(object) = self.unreadable.read().get(key).cloned() else { return Ok(()) };
        let (head, mut message) = (&object.head, object.message());
        let is_deleted = head.metadata.deletion_timestamp.is_some();
        let patch = match is_deleted {
            // Without a spec, neither its cluster nor its rights are known, so nothing is cleaned up.
            true => is_held(head).then(|| letting_go(head)),
            false => object.status_patch(Timestamp::now()),
        };
        let Some(patch) = patch else { return Ok(()) };
        let written = match self.patch(key, Patch::Merge(patch), self.manager, !is_deleted).await {
            // It has changed, and the watch will trigger another pass.
            Err(error) if matches!(error.code(), Some(404 | 409)) => return Ok(()),
            other => other?,
        };
        if is_deleted {
            message += "; it is deleted, and all that it managed stays";
        } else if written.resource_version() == head.resource_version() {
            return Ok(());
        }
        let notice = Notice::new(Severity::Warning, unreadable::REASON, message);
        self.record(head.object_ref(&()), notice).await;
        Ok(())
    }

    async fn patch(
        &self,
        key: &Key,
        patch: Patch<Value>,
        manager: &str,
        to_status: bool,
    ) -> Result<Parsed<K>, Error> {
        let api = self.api(key);
        let force = matches!(patch, Patch::Apply(_));
        let params = PatchParams {
            field_manager: Some(manager.to_owned()),
            force,
            ..PatchParams::default().validation_ignore()
        };
        let request = async {
            match to_status {
                true => api.patch_status(&key.name, &params, &patch).await,
                false => api.patch(&key.name, &params, &patch).await,
            }
        };
        Box::pin(self.in_flight.run(request)).await
    }

    /// Replaces the status, unless the object has since been deleted and made again.
    pub(crate) async fn write_status(
        &self,
        object: &K,
        status: &impl Serialize,
    ) -> Result<Arc<K>, Error> {
        let status = serde_json::to_value(status)?;
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let is_ready = conditions.any(|it| it["type"] == "Ready" && it["status"] == "True");
        match self.unready.lock().entry(Key::of(object)) {
            Entry::Vacant(_) if is_ready => {}
            entry => entry.or_insert((Instant::now(), false)).1 = is_ready,
        }
        let operations = json!([
            { "op": "test", "path": "/metadata/uid", "value": object.uid() },
            { "op": "add", "path": "/status", "value": status },
        ]);
        let patch = Patch::Json(serde_json::from_value(operations)?);
        let written = self.patch(&Key::of(object), patch, self.manager, true).await?;
        Ok(self.put(readable(written)?, false))
    }

    /// How long an object was not Ready, once, when it is Ready again.
    pub(super) fn take_recovery(&self, key: &Key) -> Option<Duration> {
        let mut unready = self.unready.lock();
        unready.get(key).filter(|(_, is_over)| *is_over)?;
        unready.remove(key).map(|(since, _)| since.elapsed())
    }

    /// Adds our finalizer if it is missing.
    pub(crate) async fn hold(&self, object: Arc<K>) -> Result<Arc<K>, Error> {
        if is_held(&*object) {
            return Ok(object);
        }
        let finalizers =
            object.finalizers().iter().map(String::as_str).chain([FINALIZER]).collect();
        let patch = Patch::Merge(with_finalizers(&*object, finalizers));
        let written = self.patch(&Key::of(&*object), patch, self.manager, false).await?;
        Ok(self.put(readable(written)?, false))
    }

    /// Takes our finalizer off.
    pub(crate) async fn let_go(&self, object: &K) -> Result<(), Error> {
        match self
            .patch(&Key::of(object), Patch::Merge(letting_go(object)), self.manager, false)
            .await
        {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    /// Creates or updates an object server-side.
    pub(crate) async fn apply(
        &self,
        key: &Key,
        object: Value,
        manager: &str,
    ) -> Result<Arc<K>, Error> {
        let written = self.patch(key, Patch::Apply(object), manager, false).await?;
        Ok(self.put(readable(written)?, true))
    }

    pub(crate) async fn delete(&self, key: &Key) -> Result<(), Error> {
        let resource = ApiResource::erase::<K>(&());
        let api =
            Api::<DynamicObject>::namespaced_with(self.client.clone(), &key.namespace, &resource);
        match self.in_flight.run(api.delete(&key.name, &DeleteParams::default())).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn announce(&self, object: &K, notice: Notice) {
        self.record(object.object_ref(&()), notice).await;
    }

    async fn record(&self, object: ObjectReference, notice: Notice) {
        let record = events::record(&self.client, self.manager, object, notice);
        // Events are a courtesy: one that cannot be stored is only logged.
        if let Err(error) = Box::pin(self.in_flight.run(record)).await {
            tracing::debug!(%error, "could not store the event");
        }
    }
}

fn readable<K: Stored>(object: Parsed<K>) -> Result<K, Error> {
    let key = Key::of(&object);
    object.readable().map_err(|flaw| {
        let message = format_args!("{} {key} cannot be read: {flaw}", K::kind(&()));
        Error::Malformed(serde::de::Error::custom(message))
    })
}

pub(crate) fn is_held(object: &impl Resource) -> bool {
    object.finalizers().iter().any(|name| name == FINALIZER)
}

/// The merge patch that takes our finalizer off.
pub(crate) fn letting_go(object: &impl Resource) -> Value {
    let names = object.finalizers().iter().map(String::as_str);
    with_finalizers(object, names.filter(|name| *name != FINALIZER).collect())
}

/// The list is replaced as a whole, so the patch must fail if it has changed since.
fn with_finalizers(object: &impl Resource, finalizers: Vec<&str>) -> Value {
    json!({ "metadata": { "resourceVersion": object.resource_version(), "finalizers": finalizers } })
}

pub(crate) fn generation(object: &impl Resource) -> i64 {
    object.meta().generation.unwrap_or_default()
}

fn is_not_newer<K: Resource>(new: &K, old: &K) -> bool {
    let version = |object: &K| Version::parse(object.meta().resource_version.as_deref()?);
    matches!((version(new), version(old)), (Some(new), Some(old)) if new <= old)
}

fn differs_beyond_status<K: Resource>(old: &K, new: &K) -> bool {
    let (old, new) = (old.meta(), new.meta());
    (&old.uid, old.generation, &old.annotations, &old.labels, &old.deletion_timestamp)
        != (&new.uid, new.generation, &new.annotations, &new.labels, &new.deletion_timestamp)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;

    use super::*;

    #[tokio::test]
    async fn a_listing_replaces_what_came_before_it_but_not_a_write_made_meanwhile() {
        _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        // It is sent no request.
        let config = kube::Config::new("http://127.0.0.1:0".parse().unwrap());
        let (store, _triggers) = Store::new(config.try_into().unwrap(), "test");
        let at = |version: u32| {
            let mut object = ConfigMap::default();
            object.metadata.resource_version = Some(version.to_string());
            object
        };
        let earlier = store.put(at(50), true);
        assert_eq!(*store.put(at(7), true), at(50));
        let restored = store.put_over(at(7), true, Some(&earlier));
        assert_eq!(*restored, at(7));
        store.put(at(9), false);
        assert_eq!(*store.put_over(at(6), true, Some(&restored)), at(9));
    }
}
