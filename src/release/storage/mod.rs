//! Helm's storage: one Secret for each revision of a release.

mod codec;
mod journal;
mod revision;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use pawl_api::helm::Propagation;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

pub(crate) use journal::Journal;
pub(crate) use journal::{Action, Attempt, End, PostRendering, Removal};
pub(crate) use revision::{GoTime, Hook, HookPhase, HookRun, Info, Revision, Status, StoredChart};

use super::target::Target;
use crate::cluster::{self, Cluster, Detail, ObjectId, Resource};
use crate::runtime::{Key, blocking};

/// The labels that Helm sets itself. Any other is the user's, and is carried into the next revision.
const HELM_LABELS: [&str; 6] = ["name", "owner", "status", "version", "createdAt", "modifiedAt"];

/// Only a list shows revisions beyond a gap, as after a restore of Secrets, so one is made this often.
const LISTING_LIFETIME: Duration = Duration::from_secs(60 * 60);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot list the release's Secrets: {0}")]
    List(cluster::Error),
    #[error("cannot {verb} the release Secret {key}: {error}")]
    Request { verb: &'static str, key: Key, error: cluster::Error },
    #[error("the release Secret {0} was deleted while in use")]
    Vanished(Key),
    #[error("cannot read the release Secret {0}: {1}")]
    Decode(Key, codec::Error),
    #[error("cannot store the release: {0}")]
    Encode(codec::Error),
}

/// The stored revisions of one release. It reads a revision's content only when asked, and sees its own writes.
pub(crate) struct History {
    cluster: Cluster,
    target: Target,
    /// Oldest first.
    entries: Vec<Entry>,
    listed_at: Instant,
}

struct Entry {
    version: u32,
    status: Status,
    metadata: ObjectMeta,
    content: Option<Arc<Revision>>,
}

impl Entry {
    fn read(metadata: ObjectMeta) -> Option<Self> {
        let labels = metadata.labels.as_ref()?;
        let status = serde_json::from_value(labels.get("status")?.as_str().into()).ok()?;
        let version = labels.get("version")?.parse().ok()?;
        Some(Self {
            version,
            status,
            metadata: ObjectMeta { managed_fields: None, ..metadata },
            content: None,
        })
    }
}

/// What a HelmRelease's status says of its storage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expected {
    Nothing,
    Revisions,
}

/// Which revisions a release had, small enough to keep until its next pass.
pub(crate) struct Listing {
    target: Target,
    revisions: Vec<(u32, Status)>,
    newest_resource_version: String,
    listed_at: Instant,
}

#[derive(Deserialize)]
struct Listed {
    metadata: ObjectMeta,
}

fn selector(target: &Target) -> String {
    format!("owner=helm,name={}", target.name)
}

impl History {
    /// Lists the revisions, and reads the newest.
    pub(crate) async fn read(cluster: &Cluster, target: &Target) -> Result<Self, Error> {
        let (namespace, selector) = (&target.storage_namespace, selector(target));
        let listed = cluster.list(&Resource::SECRETS, namespace, &selector, Detail::Metadata).await;
        let mut history = Self::new(cluster, target, listed.map_err(Error::List)?);
        if let Some(newest) = history.entries.last().map(|entry| entry.version) {
            history.load(newest).await?;
        }
        Ok(history)
    }

    /// The same from an earlier listing or the API server's cache, if that proves to be up to date. Any list
    /// makes the server go through every Secret in the namespace, and an ordinary one also wait for its cache.
    pub(crate) async fn read_cheaply(
        cluster: &Cluster,
        target: &Target,
        expected: Expected,
        earlier: Option<Listing>,
    ) -> Result<Self, Error> {
        let is_usable =
            |it: &Listing| it.target == *target && it.listed_at.elapsed() < LISTING_LIFETIME;
        let mut history = match earlier.filter(is_usable) {
            Some(listing) => Self::recall(cluster, listing),
            None => {
                let (namespace, selector) = (&target.storage_namespace, selector(target));
                let listed = cluster.list_cached(&Resource::SECRETS, namespace, &selector).await;
                Self::new(cluster, target, listed.map_err(Error::List)?)
            }
        };
        match history.is_up_to_date(expected).await {
            true => Ok(history),
            false => Self::read(cluster, target).await,
        }
    }

    fn new(cluster: &Cluster, target: &Target, listed: Vec<Listed>) -> Self {
        let mut entries: Vec<_> =
            listed.into_iter().filter_map(|it| Entry::read(it.metadata)).collect();
        entries.sort_by_key(|entry| entry.version);
        Self {
            cluster: cluster.clone(),
            target: target.clone(),
            entries,
            listed_at: Instant::now(),
        }
    }

    /// The rest of a revision's metadata comes with its content, which is read before any update.
    fn recall(cluster: &Cluster, listing: Listing) -> Self {
        let blank = |(version, status)| Entry {
            version,
            status,
            metadata: ObjectMeta::default(),
            content: None,
        };
        let mut entries: Vec<_> = listing.revisions.into_iter().map(blank).collect();
        if let Some(newest) = entries.last_mut() {
            newest.metadata.resource_version = Some(listing.newest_resource_version);
        }
        Self {
            cluster: cluster.clone(),
            target: listing.target,
            entries,
            listed_at: listing.listed_at,
        }
    }

    pub(crate) fn listing(&self) -> Option<Listing> {
        Some(Listing {
            newest_resource_version: self.entries.last()?.metadata.resource_version.clone()?,
            target: self.target.clone(),
            listed_at: self.listed_at,
            revisions: self.entries.iter().map(|entry| (entry.version, entry.status)).collect(),
        })
    }

    /// Every action ends with a write to its own revision, so the newest and the next tell. Reads the newest.
    async fn is_up_to_date(&mut self, expected: Expected) -> bool {
        let stamp = |it: &Self| {
            it.entries.last().map(|it| (it.version, it.metadata.resource_version.clone()))
        };
        // If another client has just stored a first revision, storing ours will fail.
        let Some(listed) = stamp(self) else { return expected == Expected::Nothing };
        let next = self.secret(self.next_version());
        self.load(listed.0).await.is_ok()
            && stamp(self) == Some(listed)
            && matches!(self.cluster.get::<IgnoredAny>(&Resource::SECRETS, &next).await, Ok(None))
    }

    /// For a preview: as it will be once the release is uninstalled.
    pub(crate) fn forget(&mut self) {
        self.entries.clear();
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    pub(crate) fn newest(&self) -> Option<Arc<Revision>> {
        self.entries.last()?.content.clone()
    }

    /// The newest revision, unless that was uninstalled.
    pub(crate) fn installed(&self) -> Option<Arc<Revision>> {
        self.newest().filter(|newest| newest.info.status != Status::Uninstalled)
    }

    pub(crate) fn next_version(&self) -> u32 {
        self.entries.last().map_or(1, |newest| newest.version.saturating_add(1))
    }

    pub(crate) fn status_of(&self, version: u32) -> Option<Status> {
        self.entries.iter().find(|entry| entry.version == version).map(|entry| entry.status)
    }

    /// The revisions since the release was last uninstalled, newest first.
    pub(crate) fn current(&self) -> impl Iterator<Item = (u32, Status)> {
        let newest_first = self.entries.iter().rev().map(|entry| (entry.version, entry.status));
        newest_first.take_while(|(_, status)| *status != Status::Uninstalled)
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        self.current().any(|(_, status)| status.is_success())
    }

    /// The best of the revisions that `is_acceptable` admits. Helm also marks some failed revisions as
    /// superseded, so a deployed one goes first.
    pub(crate) fn last_good(&self, is_acceptable: impl Fn(u32) -> bool) -> Option<u32> {
        let newest = |wanted| {
            self.current().find(|(version, status)| *status == wanted && is_acceptable(*version))
        };
        newest(Status::Deployed).or_else(|| newest(Status::Superseded)).map(|(version, _)| version)
    }

    pub(crate) fn secret(&self, version: u32) -> Key {
        Key::new(
            &self.target.storage_namespace,
            format!("sh.helm.release.v1.{}.v{version}", self.target.name),
        )
    }

    pub(crate) async fn load(&mut self, version: u32) -> Result<Arc<Revision>, Error> {
        let key = self.secret(version);
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.version == version) else {
            return Err(Error::Vanished(key));
        };
        if let Some(content) = &entry.content {
            return Ok(content.clone());
        }
        let secret: Secret = match self.cluster.get(&Resource::SECRETS, &key).await {
            Ok(Some(secret)) => secret,
            Ok(None) => return Err(Error::Vanished(key)),
            Err(error) => return Err(Error::Request { verb: "read", key, error }),
        };
        let text = secret.data.and_then(|mut data| data.remove("release")).unwrap_or_default();
        let revision = blocking(move || codec::decode(&text.0))
            .await
            .map_err(|error| Error::Decode(key, error))?;
        entry.status = revision.info.status;
        entry.metadata = ObjectMeta { managed_fields: None, ..secret.metadata };
        Ok(entry.content.insert(Arc::new(revision)).clone())
    }

    /// Creates or updates a revision. It fails if someone else has written that revision since it was read.
    pub(crate) async fn save(&mut self, revision: &Revision) -> Result<(), Error> {
        let (key, version, status) =
            (self.secret(revision.version), revision.version, revision.info.status);
        let position = self.entries.iter().position(|entry| entry.version == version);
        let mut metadata = match position {
            // One empty entry ends the tracking of field owners, a third of the server's work here.
            Some(position) => ObjectMeta {
                managed_fields: Some(vec![Default::default()]),
                ..self.entries[position].metadata.clone()
            },
            None => ObjectMeta {
                name: Some(key.name.clone()),
                labels: Some(self.user_labels()),
                ..Default::default()
            },
        };
        let time_label = if position.is_some() { "modifiedAt" } else { "createdAt" };
        let labels = [
            ("name", revision.name.clone()),
            ("owner", "helm".to_owned()),
            ("status", status.to_string()),
            ("version", version.to_string()),
            (time_label, Timestamp::now().as_second().to_string()),
        ];
        metadata
            .labels
            .get_or_insert_default()
            .extend(labels.map(|(name, value)| (name.to_owned(), value)));

        let mut revision = revision.clone();
        let encoded = blocking(move || {
            codec::encode(&mut revision, position.is_none()).map(|text| (revision, text))
        });
        let (revision, text) = encoded.await.map_err(Error::Encode)?;
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "helm.sh/release.v1",
            "metadata": metadata,
            "data": { "release": ByteString(text.into_bytes()) },
        });
        let written = self.cluster.put(&Resource::SECRETS, &key, &secret).await;
        metadata.resource_version =
            Some(written.map_err(|error| Error::Request { verb: "write", key, error })?);

        metadata.managed_fields = None;
        let entry = Entry { version, status, metadata, content: Some(Arc::new(revision)) };
        match position {
            Some(position) => self.entries[position] = entry,
            None => self.entries.push(entry),
        }
        Ok(())
    }

    fn user_labels(&self) -> BTreeMap<String, String> {
        let mut labels = self
            .entries
            .last()
            .and_then(|newest| newest.metadata.labels.clone())
            .unwrap_or_default();
        labels.retain(|name, _| !HELM_LABELS.contains(&name.as_str()));
        labels
    }

    /// Marks the deployed revisions other than `successor` as superseded.
    pub(crate) async fn supersede(&mut self, successor: u32) -> Result<(), Error> {
        let deployed = self
            .current()
            .filter(|(version, status)| *status == Status::Deployed && *version != successor);
        for (version, _) in deployed.collect::<Vec<_>>() {
            let mut revision = Arc::unwrap_or_clone(self.load(version).await?);
            revision.info.status = Status::Superseded;
            self.save(&revision).await?;
        }
        Ok(())
    }

    /// Deletes the oldest revisions beyond `limit`, but never the newest, the last good one, or `keep`.
    pub(crate) async fn trim(&mut self, limit: usize, keep: Option<u32>) -> Result<(), Error> {
        let kept =
            [keep, self.last_good(|_| true), self.entries.last().map(|newest| newest.version)];
        let spare = self
            .entries
            .iter()
            .map(|entry| entry.version)
            .filter(|version| !kept.contains(&Some(*version)));
        self.delete(spare.take(self.entries.len().saturating_sub(limit)).collect()).await
    }

    /// Deletes every revision. The newest goes last, so that an interrupted purge is still seen as one.
    pub(crate) async fn purge(&mut self) -> Result<(), Error> {
        self.delete(self.entries.iter().map(|entry| entry.version).collect()).await
    }

    async fn delete(&mut self, versions: Vec<u32>) -> Result<(), Error> {
        for version in versions {
            let key = self.secret(version);
            let id = ObjectId::new("v1", "Secret", key.clone());
            let deleted = self.cluster.delete(&id, None, Propagation::Background).await;
            deleted.map_err(|error| Error::Request { verb: "delete", key, error })?;
            self.entries.retain(|entry| entry.version != version);
        }
        Ok(())
    }
}
