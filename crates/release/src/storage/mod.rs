//! Helm's storage: one Secret for each revision of a release.

mod codec;
mod index;
mod journal;
mod label;
mod revision;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::core::ObjectMeta;
use pawl_api::Key;
use pawl_api::helm::Propagation;
use pawl_base::blocking;
use pawl_cluster::{Cluster, Detail, ObjectId, Resource};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::target::Target;
use label::Label;

pub use index::Index;
pub(crate) use journal::{Action, Attempt, End, Journal, PostRendering, Removal, SecretInputs};
pub(crate) use revision::{GoTime, Hook, HookPhase, HookRun, Info, Revision, Status, StoredChart};

/// The labels that Helm sets itself. Any other is the user's, and is carried into the next revision.
const HELM_LABELS: [&str; 6] = ["name", "owner", "status", "version", "createdAt", "modifiedAt"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot list the release's Secrets: {0}")]
    List(pawl_cluster::Error),
    #[error("cannot {verb} the release Secret {key}: {error}")]
    Request { verb: &'static str, key: Key, error: pawl_cluster::Error },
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
}

struct Entry {
    version: u32,
    status: Status,
    loaded: Option<Loaded>,
}

struct Loaded {
    metadata: ObjectMeta,
    content: Arc<Revision>,
}

impl Entry {
    fn loaded(version: u32, metadata: ObjectMeta, content: Arc<Revision>) -> Self {
        let metadata = ObjectMeta { managed_fields: None, ..metadata };
        Self { version, status: content.info.status, loaded: Some(Loaded { metadata, content }) }
    }
}

/// What a HelmRelease's status says of its storage.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Expected {
    Nothing,
    /// Revisions may exist. Holds the newest version in `status.history`, or zero.
    Revisions(i64),
}

#[derive(Deserialize)]
struct Listed {
    metadata: ObjectMeta,
}

fn selector(target: &Target) -> String {
    format!("{},name={}", label::OWNER, target.name)
}

fn labels(listed: Result<Vec<Listed>, pawl_cluster::Error>) -> Result<Vec<Label>, Error> {
    Ok(listed.map_err(Error::List)?.iter().filter_map(|it| Label::read(&it.metadata)).collect())
}

impl History {
    /// Lists the revisions, and reads the newest.
    pub(crate) async fn read(cluster: &Cluster, target: &Target) -> Result<Self, Error> {
        let (namespace, selector) = (&target.storage_namespace, selector(target));
        let listed = cluster.list(&Resource::SECRETS, namespace, &selector, Detail::Metadata).await;
        let mut history = Self::new(cluster, target, &labels(listed)?);
        if let Some(newest) = history.entries.last().map(|entry| entry.version) {
            history.load(newest).await?;
        }
        Ok(history)
    }

    /// Like [`Self::read`], but lists from `index` or the API server's cache, unless that proves to be stale.
    pub(crate) async fn read_cheaply(
        cluster: &Cluster,
        target: &Target,
        expected: Expected,
        index: Option<&Index>,
    ) -> Result<Self, Error> {
        let labels = match index.and_then(|index| index.revisions(target)) {
            Some(labels) => labels,
            None => {
                let (namespace, selector) = (&target.storage_namespace, selector(target));
                labels(cluster.list_cached(&Resource::SECRETS, namespace, &selector).await)?
            }
        };
        let mut history = Self::new(cluster, target, &labels);
        let is_up_to_date = match (labels.iter().max_by_key(|label| label.version), expected) {
            // The listing is stale, but `ends_with` could miss that: failed upgrades do not touch the deployed
            // revision, and trimming the history may have deleted the revision after it.
            (Some(newest), Expected::Revisions(known)) if i64::from(newest.version) < known => {
                false
            }
            (Some(newest), _) => history.ends_with(newest).await,
            // A stale empty listing is safe: if another client has stored revision 1, storing ours will fail.
            (None, _) => expected == Expected::Nothing,
        };
        match is_up_to_date {
            true => Ok(history),
            false => Self::read(cluster, target).await,
        }
    }

    fn new(cluster: &Cluster, target: &Target, labels: &[Label]) -> Self {
        let unread = |&Label { version, status, .. }| Entry { version, status, loaded: None };
        let mut entries: Vec<_> = labels.iter().map(unread).collect();
        entries.sort_by_key(|entry| entry.version);
        Self { cluster: cluster.clone(), target: target.clone(), entries }
    }

    /// Whether `newest` is still the newest revision and unchanged; loads it. Every action ends by writing its own
    /// revision, so it is enough to check this Secret and that no next one exists.
    async fn ends_with(&mut self, newest: &Label) -> bool {
        let next = self.secret(self.next_version());
        newest.resource_version.is_some()
            && self.load(newest.version).await.is_ok()
            && self.newest_label() == Some(*newest)
            && matches!(self.cluster.get::<IgnoredAny>(&Resource::SECRETS, &next).await, Ok(None))
    }

    fn loaded_newest(&self) -> Option<&Loaded> {
        self.entries.last()?.loaded.as_ref()
    }

    pub(crate) fn newest_label(&self) -> Option<Label> {
        Label::read(&self.loaded_newest()?.metadata)
    }

    /// Empties the history in memory only, to preview the state after an uninstall.
    pub(crate) fn forget(&mut self) {
        self.entries.clear();
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    pub(crate) fn newest(&self) -> Option<Arc<Revision>> {
        Some(self.loaded_newest()?.content.clone())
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

    /// The newest deployed revision that `is_acceptable` admits, or else the newest superseded one. Deployed comes
    /// first because Helm also marks some failed revisions as superseded.
    pub(crate) fn last_good(&self, is_acceptable: impl Fn(u32) -> bool) -> Option<u32> {
        let newest = |wanted| {
            self.current().find(|(version, status)| *status == wanted && is_acceptable(*version))
        };
        newest(Status::Deployed).or_else(|| newest(Status::Superseded)).map(|(version, _)| version)
    }

    pub(crate) fn secret(&self, version: u32) -> Key {
        Key::new(&self.target.storage_namespace, label::secret_name(&self.target.name, version))
    }

    pub(crate) async fn load(&mut self, version: u32) -> Result<Arc<Revision>, Error> {
        let key = self.secret(version);
        let Some(entry) = self.entries.iter_mut().find(|entry| entry.version == version) else {
            return Err(Error::Vanished(key));
        };
        if let Some(loaded) = &entry.loaded {
            return Ok(loaded.content.clone());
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
        let revision = Arc::new(revision);
        *entry = Entry::loaded(version, secret.metadata, revision.clone());
        Ok(revision)
    }

    /// Creates or updates a revision. It fails if someone else has written that revision since it was read.
    pub(crate) async fn save(&mut self, revision: &Revision) -> Result<(), Error> {
        let (key, version, status) =
            (self.secret(revision.version), revision.version, revision.info.status);
        let position = self.entries.iter().position(|entry| entry.version == version);
        let stored = position.and_then(|position| self.entries[position].loaded.as_ref());
        let is_new = stored.is_none();
        let mut metadata = match stored {
            // A single empty entry turns off managedFields tracking, a third of the API server's work for this write.
            Some(stored) => ObjectMeta {
                managed_fields: Some(vec![Default::default()]),
                ..stored.metadata.clone()
            },
            None => ObjectMeta {
                name: Some(key.name.clone()),
                labels: Some(self.user_labels()),
                ..Default::default()
            },
        };
        let time_label = if is_new { "createdAt" } else { "modifiedAt" };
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
        let encoded =
            blocking(move || codec::encode(&mut revision, is_new).map(|text| (revision, text)));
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

        let entry = Entry::loaded(version, metadata, Arc::new(revision));
        match position {
            Some(position) => self.entries[position] = entry,
            None => self.entries.push(entry),
        }
        Ok(())
    }

    fn user_labels(&self) -> BTreeMap<String, String> {
        let mut labels = self
            .loaded_newest()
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

    /// Deletes every revision. The newest goes last, so that an interrupted purge is noticed and finished.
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
