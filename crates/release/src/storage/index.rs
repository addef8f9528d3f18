//! An index of each release's revisions, kept by one metadata watch on Helm's Secrets.
//!
//! To list one release's Secrets, the API server scans all Secrets in the namespace, so listing per release is
//! quadratic in the number of releases. The index may lag, so its users verify the newest revision.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::core::PartialObjectMeta;
use kube::runtime::watcher::Event;
use parking_lot::{Mutex, RwLock};
use pawl_api::Key;
use pawl_cluster::Cluster;
use pawl_cluster::wake::Version;
use tokio::sync::watch;

use super::label::{self, Label};
use crate::target::Target;

/// How long releases wait for the first listing before they start without the index.
const PATIENCE: Duration = Duration::from_secs(30);

/// Each release's revisions, unordered, by storage namespace and release name.
type RevisionsByRelease = HashMap<Key, Vec<Label>>;

#[derive(Default)]
pub struct Index {
    /// Empty during a listing, since a partial history could pass the check of its newest revision.
    releases: RwLock<RevisionsByRelease>,
    was_tried: watch::Sender<bool>,
    /// The resourceVersion of the latest change that the watch has delivered.
    reached: Mutex<Version>,
    expectations: Mutex<HashMap<Key, Expectation>>,
}

/// A release's newest revision as a pass left it, and what to do when another client changes that.
struct Expectation {
    newest: Label,
    on_change: Box<dyn FnOnce() + Send>,
}

impl Index {
    pub async fn follow(&self, cluster: &Cluster, namespace: Option<&str>) {
        let mut listed = RevisionsByRelease::new();
        cluster.follow(namespace, Some(label::OWNER), |event| self.take(event, &mut listed)).await;
    }

    fn take(
        &self,
        event: Option<Event<PartialObjectMeta<Secret>>>,
        listed: &mut RevisionsByRelease,
    ) {
        match event {
            Some(Event::Init) => {
                (*listed, *self.releases.write(), *self.reached.lock()) = Default::default()
            }
            Some(Event::InitApply(secret)) => {
                _ = put(listed, &secret, Label::read(&secret.metadata))
            }
            Some(Event::InitDone) => {
                *self.releases.write() = std::mem::take(listed);
                self.was_tried.send_replace(true);
                let expected: Vec<_> = self.expectations.lock().keys().cloned().collect();
                expected.iter().for_each(|key| self.compare(key, Version::UNKNOWN));
            }
            Some(Event::Apply(secret)) => self.change(&secret, Label::read(&secret.metadata)),
            Some(Event::Delete(secret)) => self.change(&secret, None),
            None => _ = self.was_tried.send_replace(true),
        }
    }

    fn change(&self, secret: &PartialObjectMeta<Secret>, label: Option<Label>) {
        let version = secret.metadata.resource_version.as_deref().and_then(Version::parse);
        let changed = put(&mut self.releases.write(), secret, label);
        if let Some((key, version)) = changed.zip(version) {
            *self.reached.lock() = version;
            self.compare(&key, version);
        }
    }

    /// Calls `on_change` if the newest revision is not the expected one. A difference is only watch lag until the index
    /// has `reached` the expected resourceVersion.
    fn compare(&self, key: &Key, reached: Version) {
        let mut expectations = self.expectations.lock();
        let newest = self
            .releases
            .read()
            .get(key)
            .and_then(|it| it.iter().max_by_key(|it| it.version).copied());
        let is_broken = |it: &Expectation| {
            it.newest.resource_version <= Some(reached) && newest != Some(it.newest)
        };
        if expectations.get(key).is_some_and(is_broken) {
            expectations.remove(key).into_iter().for_each(|it| (it.on_change)());
        }
    }

    /// Calls `on_change` once, when the release's newest revision is no longer the given one.
    pub(crate) fn expect(
        &self,
        target: &Target,
        newest: Label,
        on_change: impl FnOnce() + Send + 'static,
    ) {
        let expectation = Expectation { newest, on_change: Box::new(on_change) };
        self.expectations.lock().insert(key_of(target), expectation);
        let reached = *self.reached.lock();
        self.compare(&key_of(target), reached);
    }

    /// Cancels [`Self::expect`], for a pass that is about to read the release and may write it.
    pub(crate) fn stop_expecting(&self, target: &Target) {
        self.expectations.lock().remove(&key_of(target));
    }

    /// Returns once the first listing is in, has failed, or takes too long.
    pub async fn tried(&self) {
        let mut was_tried = self.was_tried.subscribe();
        _ = tokio::time::timeout(PATIENCE, was_tried.wait_for(|it| *it)).await;
    }

    /// The release's revisions. `None` does not prove that it has none, since the index may lag.
    pub(crate) fn revisions(&self, target: &Target) -> Option<Vec<Label>> {
        self.releases.read().get(&key_of(target)).cloned()
    }
}

fn key_of(target: &Target) -> Key {
    Key::new(&target.storage_namespace, &target.name)
}

/// Sets or removes a revision, and returns its release. Goes by the Secret's name, since labels can be copied.
fn put(
    releases: &mut RevisionsByRelease,
    secret: &PartialObjectMeta<Secret>,
    label: Option<Label>,
) -> Option<Key> {
    let Key { namespace, name } = Key::of(secret);
    let (release, version) = label::parse_secret_name(&name)?;
    let key = Key::new(namespace, release);
    let mut labels = releases.remove(&key).unwrap_or_default();
    labels.retain(|it| it.version != version);
    labels.extend(label);
    if !labels.is_empty() {
        releases.insert(key.clone(), labels);
    }
    Some(key)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::storage::Status;

    fn secret(name: &str, version: u32, status: &str) -> PartialObjectMeta<Secret> {
        let labels = json!({ "name": "a.v1", "version": version.to_string(), "status": status });
        let metadata =
            json!({ "namespace": "apps", "name": name, "resourceVersion": "7", "labels": labels });
        serde_json::from_value(json!({ "metadata": metadata })).unwrap()
    }

    #[test]
    fn it_offers_no_half_listing_and_is_not_misled_by_copies() {
        let (index, mut listed) = (Index::default(), RevisionsByRelease::new());
        let mut after = |event| {
            index.take(Some(event), &mut listed);
            let known = index.releases.read().get(&Key::new("apps", "a.v1")).cloned();
            known.map(|it| it.iter().map(|it| (it.version, it.status)).collect::<Vec<_>>())
        };
        let first = |status| secret("sh.helm.release.v1.a.v1.v1", 1, status);
        assert_eq!(after(Event::InitApply(first("deployed"))), None);
        let deployed = Some(vec![(1, Status::Deployed)]);
        assert_eq!(after(Event::InitDone), deployed);
        for copy in ["copy", "sh.helm.release.v1.a.v1.v01", "sh.helm.release.v1.a.v1.v9"] {
            assert_eq!(after(Event::Apply(secret(copy, 1, "failed"))), deployed, "{copy}");
            assert_eq!(after(Event::Delete(secret(copy, 1, "failed"))), deployed, "{copy}");
        }
        assert_eq!(after(Event::Apply(first("superseded"))), Some(vec![(1, Status::Superseded)]));
        assert_eq!(after(Event::Delete(first("superseded"))), None);
        assert_eq!(after(Event::Apply(first("deployed"))), deployed);
        assert_eq!(after(Event::Init), None);
        assert_eq!(after(Event::InitDone), None);
    }
}
