//! All objects of one kind, kept current by a watch and by our own writes.
//!
//! The response to each write goes into the store, so a pass never sees an older status than the previous pass wrote.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Debug;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use kube::runtime::watcher;
use kube::{Resource, ResourceExt};
use parking_lot::{Mutex, RwLock};
use pawl_api::Key;
use pawl_api::helm::Propagation;
use pawl_cluster::wake::{Match, Subscribers, Subscription, Version, Waker};
use pawl_cluster::{
    Cluster, Error, FieldManager, ObjectId, Patch, finalizer_addition, finalizer_removal,
    has_finalizer,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};

use super::listener::own_metadata;
use super::unreadable::{self, Parsed, ReadError, Unreadable};
use super::{Event, Involved, Listener, Recorder, Severity, Shard};

/// The limit on concurrent requests for one kind, not counting its watch.
const MOST_REQUESTS: usize = 16;

pub trait Stored:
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

pub struct Store<K> {
    /// Its field manager is that of our writes, and the source of our events.
    cluster: Cluster,
    recorder: Recorder,
    objects: RwLock<HashMap<Key, Arc<K>>>,
    /// Objects that exist but cannot be parsed. Lock order: `objects` first, then this.
    unreadable: RwLock<HashMap<Key, Arc<Unreadable<K>>>>,
    subscribers: Subscribers,
    triggers: mpsc::UnboundedSender<Key>,
    listed: watch::Sender<bool>,
    shard: OnceLock<Shard>,
    /// For the time-to-ready metric: when we first wrote each object as not Ready, and whether it has recovered.
    unready: Mutex<HashMap<Key, (Instant, bool)>>,
}

/// The keys of objects that were created, deleted, or changed in more than their status.
pub type Triggers = mpsc::UnboundedReceiver<Key>;

impl<K: Stored> Store<K> {
    pub fn new(
        cluster: &Cluster,
        manager: FieldManager,
        recorder: &Recorder,
    ) -> (Arc<Self>, Triggers) {
        let (triggers, receiver) = mpsc::unbounded_channel();
        let (objects, unreadable, subscribers, listed, shard, unready) = Default::default();
        (
            Arc::new(Self {
                cluster: cluster.as_manager(manager).with_own_limit(MOST_REQUESTS),
                recorder: recorder.clone(),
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

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.objects.read().get(key).cloned()
    }

    /// Why [`Self::get`] gives nothing for an object that exists.
    pub fn read_error(&self, key: &Key) -> Option<ReadError> {
        self.unreadable.read().get(key).map(|object| object.read_error.clone())
    }

    /// The objects that exist but cannot be parsed, and that [`Self::filter`] therefore leaves out.
    pub fn unreadable(&self) -> Vec<Arc<Unreadable<K>>> {
        self.unreadable.read().values().cloned().collect()
    }

    pub fn filter(&self, wanted: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.objects.read().values().filter(|object| wanted(object)).cloned().collect()
    }

    /// Wakes `waker` on any change of the object, its status included.
    pub fn subscribe(&self, key: &Key, waker: &Waker) -> Subscription {
        self.subscribers.add(Match::Exact, key.clone(), waker)
    }

    /// Likewise for every object in a namespace.
    pub fn subscribe_to_all(&self, namespace: &str, waker: &Waker) -> Subscription {
        self.subscribers.add(Match::Prefix, Key::new(namespace, ""), waker)
    }

    /// Asks for a pass of every object whenever the value changes. It never returns.
    pub async fn trigger_all_on(self: Arc<Self>, mut changes: watch::Receiver<bool>) {
        while changes.changed().await.is_ok() {
            self.filter(|_| true).iter().for_each(|it| self.trigger(&Key::of(&**it)));
        }
        std::future::pending().await
    }

    /// Reads one object from the API server into the store, without relying on the watch.
    pub async fn fetch(&self, key: &Key) -> Result<Option<Arc<K>>, Error> {
        let found = self.cluster.get(&pawl_cluster::Resource::of_kind::<K>(), key).await?;
        found.map(|object| Ok(self.put(readable(object)?, true))).transpose()
    }

    /// For a command, whose store follows no watch.
    pub fn fill(&self, objects: impl IntoIterator<Item = K>) {
        objects.into_iter().for_each(|object| _ = self.put(object, true));
    }

    /// Asks for a pass, as a change would.
    pub fn trigger(&self, key: &Key) {
        _ = self.triggers.send(key.clone());
    }

    /// Whether the object is in this process's shard.
    pub fn is_ours(&self, object: &K) -> bool {
        self.shard.get().is_none_or(|shard| shard.contains(object))
    }

    pub(crate) fn is_own_unreadable(&self, key: &Key) -> bool {
        let is_ours =
            |it: &Arc<Unreadable<K>>| self.shard.get().is_none_or(|shard| shard.contains(&it.head));
        self.unreadable.read().get(key).is_some_and(is_ours)
    }

    /// Returns once the first listing is in.
    pub async fn listed(&self) {
        _ = self.listed.subscribe().wait_for(|listed| *listed).await;
    }

    /// Follows the API server for ever, in one namespace or in all.
    pub async fn follow(&self, namespace: Option<&str>, shard: Option<Shard>) {
        shard.map(|shard| self.shard.set(shard));
        let (mut unlisted, mut unlisted_unreadable) = (HashMap::new(), HashMap::new());
        let take = |event: Option<watcher::Event<Parsed<K>>>| match event {
            Some(watcher::Event::Init) => {
                unlisted = self.objects.read().clone();
                unlisted_unreadable = self.unreadable.read().clone();
            }
            Some(watcher::Event::InitApply(object) | watcher::Event::Apply(object)) => {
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
            Some(watcher::Event::Delete(object)) => self.remove(&Key::of(&object), object.uid()),
            Some(watcher::Event::InitDone) => {
                let unreadable = std::mem::take(&mut unlisted_unreadable).into_keys();
                let gone = std::mem::take(&mut unlisted).into_keys().chain(unreadable);
                gone.for_each(|key| self.remove(&key, None));
                self.listed.send_replace(true);
            }
            None => {}
        };
        self.cluster.follow(namespace, None, take).await;
    }

    /// Keeps the newer of `object` and what is there, and returns it.
    pub(crate) fn put(&self, object: K, may_add: bool) -> Arc<K> {
        self.put_over(object, may_add, None)
    }

    /// Like [`Self::put`], but replaces `earlier`, the entry from before a relist, even with a lower resourceVersion,
    /// since the cluster's etcd may have been restored.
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
            // Leave an unreadable object to the watch, which reports when it can be parsed again.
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

    /// Triggers a pass even for a status change, since a running pass may have overwritten the error status.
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

    /// The whole pass for an object that cannot be parsed: reports the error, or removes the finalizer on deletion.
    pub(crate) async fn refuse_unreadable(&self, key: &Key) -> Result<(), Error> {
        let Some(object) = self.unreadable.read().get(key).cloned() else { return Ok(()) };
        let (head, mut message) = (&object.head, object.message());
        let is_deleted = head.metadata.deletion_timestamp.is_some();
        let patch = match is_deleted {
            // Without a spec, neither its cluster nor its rights are known, so nothing is cleaned up.
            true => has_finalizer(head).then(|| finalizer_removal(head)),
            false => object.status_patch(Timestamp::now()),
        };
        let Some(patch) = patch else { return Ok(()) };
        let kind = if is_deleted { Patch::Merge } else { Patch::MergeStatus };
        let written = match patch_object::<K>(&self.cluster, key, kind, &patch).await {
            // The object has changed or gone, and the watch will trigger another pass.
            Err(error) if matches!(error.code(), Some(404 | 409)) => return Ok(()),
            other => other?,
        };
        if is_deleted {
            message += "; it is deleted, and all that it managed stays";
        } else if written.resource_version() == head.resource_version() {
            return Ok(());
        }
        let event = Event::new(Severity::Warning, unreadable::REASON, message);
        self.record(head, event).await;
        Ok(())
    }

    /// Replaces the status, unless the object has since been deleted and made again.
    pub async fn write_status(&self, object: &K, status: &impl Serialize) -> Result<Arc<K>, Error> {
        let operations = json!([
            { "op": "test", "path": "/metadata/uid", "value": object.uid() },
            { "op": "add", "path": "/status", "value": serde_json::to_value(status)? },
        ]);
        self.update(object, Patch::JsonStatus, &operations).await
    }

    /// Sets an annotation, or with `None` removes it, unless the object has since been deleted and made again.
    pub async fn annotate(&self, object: &K, name: &str, value: Option<&str>) -> Result<(), Error> {
        let patch = json!({ "metadata": { "uid": object.uid(), "annotations": { name: value } } });
        let written = patch_object(
            &self.cluster.as_manager(FieldManager::Pawl),
            &Key::of(object),
            Patch::Merge,
            &patch,
        )
        .await?;
        self.put(readable(written)?, false);
        Ok(())
    }

    pub(crate) async fn add_finalizer(&self, object: &K) -> Result<Arc<K>, Error> {
        self.update(object, Patch::Merge, &finalizer_addition(object)).await
    }

    pub(crate) async fn remove_finalizer(&self, object: &K) -> Result<(), Error> {
        let patch = finalizer_removal(object);
        match patch_object::<K>(&self.cluster, &Key::of(object), Patch::Merge, &patch).await {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }

    async fn update(&self, object: &K, kind: Patch, patch: &Value) -> Result<Arc<K>, Error> {
        let written = patch_object(&self.cluster, &Key::of(object), kind, patch).await?;
        Ok(self.put(readable(written)?, false))
    }

    /// Creates or updates an object server-side.
    pub async fn apply(
        &self,
        key: &Key,
        object: &Value,
        manager: FieldManager,
    ) -> Result<Arc<K>, Error> {
        let written =
            patch_object(&self.cluster.as_manager(manager), key, Patch::Apply, object).await?;
        Ok(self.put(readable(written)?, true))
    }

    pub async fn delete(&self, key: &Key) -> Result<(), Error> {
        let id = ObjectId::new(&K::api_version(&()), &K::kind(&()), key.clone());
        self.cluster.delete(&id, None, Propagation::Background).await
    }

    /// Sends an event at once, for an action that cannot wait for its report to be published.
    pub async fn announce(&self, object: &K, mut event: Event) {
        event.annotations.extend(own_metadata(object));
        self.record(object, event).await;
    }

    async fn record(&self, object: &impl Resource<DynamicType = ()>, event: Event) {
        Box::pin(self.recorder.record(&self.cluster, self.involved(object), event)).await;
    }

    pub(crate) fn involved(&self, object: &impl Resource<DynamicType = ()>) -> Involved {
        Involved::of(object, self.cluster.manager())
    }

    pub(crate) fn listener(&self) -> Option<&dyn Listener> {
        self.recorder.listener()
    }

    pub(crate) fn note_readiness(&self, object: &K, is_ready: bool) {
        match self.unready.lock().entry(Key::of(object)) {
            Entry::Vacant(_) if is_ready => {}
            entry => entry.or_insert((Instant::now(), false)).1 = is_ready,
        }
    }

    /// If the object has become Ready again, returns how long it was not. Each recovery is returned once.
    pub(crate) fn take_recovery(&self, key: &Key) -> Option<Duration> {
        let mut unready = self.unready.lock();
        unready.get(key).filter(|(_, is_over)| *is_over)?;
        unready.remove(key).map(|(since, _)| since.elapsed())
    }
}

async fn patch_object<K: Stored>(
    cluster: &Cluster,
    key: &Key,
    kind: Patch,
    patch: &Value,
) -> Result<Parsed<K>, Error> {
    Box::pin(cluster.patch(&pawl_cluster::Resource::of_kind::<K>(), key, kind, patch)).await
}

fn readable<K: Stored>(object: Parsed<K>) -> Result<K, Error> {
    let key = Key::of(&object);
    object.readable().map_err(|read_error| {
        let message = format_args!("{} {key} cannot be read: {read_error}", K::kind(&()));
        Error::Malformed(serde::de::Error::custom(message))
    })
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

    impl<K: Stored> Store<K> {
        /// For a test that sends no request.
        pub(crate) fn offline() -> (Arc<Self>, Triggers) {
            pawl_base::tls::install_provider();
            let config = kube::Config::new("http://127.0.0.1:0".parse().unwrap());
            Self::new(
                &Cluster::new(config.try_into().unwrap()),
                FieldManager::Pawl,
                &Recorder::default(),
            )
        }
    }

    #[tokio::test]
    async fn a_listing_replaces_what_came_before_it_but_not_a_write_made_meanwhile() {
        let (store, _triggers) = Store::offline();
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
