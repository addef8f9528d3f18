//! The last scan of each ImageRepository, shared by its policies.
//!
//! The tags lie in a scratch file, so that memory does not grow with them. They are lost in a restart.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use parking_lot::Mutex;
use pawl_api::Key;
use pawl_api::image::ImageRepository;
use pawl_base::{ErrorKind, ReconcileError};
use pawl_cluster::wake::{Match, Subscribers};
use pawl_controller::Subscriptions;
use pawl_fetch::{StagedFile, canonical_image_name};

#[derive(Default)]
pub(crate) struct Scans {
    entries: Mutex<HashMap<Key, Entry>>,
    /// By namespace and registry: until when it has asked not to be called.
    pauses: Mutex<HashMap<(String, String), ReconcileError>>,
    subscribers: Subscribers,
}

struct Entry {
    /// The UID and generation that were scanned.
    version: (Option<String>, Option<i64>),
    due: Timestamp,
    /// One in each line.
    tags: Option<Arc<StagedFile>>,
}

fn version(repository: &ImageRepository) -> (Option<String>, Option<i64>) {
    (repository.uid(), repository.metadata.generation)
}

impl Scans {
    /// When the next scan is due. If none is planned, `first` is.
    pub(crate) fn due(&self, repository: &ImageRepository, first: Timestamp) -> Timestamp {
        let mut entries = self.entries.lock();
        let entry = || Entry { version: version(repository), due: first, tags: None };
        entries.entry(Key::of(repository)).or_insert_with(entry).due
    }

    pub(crate) fn keep(&self, repository: &ImageRepository, tags: StagedFile, due: Timestamp) {
        let (key, tags) = (Key::of(repository), Some(Arc::new(tags)));
        self.entries.lock().insert(key.clone(), Entry { version: version(repository), due, tags });
        self.subscribers.wake(&key);
    }

    /// Makes a scan due at once, and drops the tags. Returns false if that had been done before.
    pub(crate) fn expire(&self, repository: &ImageRepository) -> bool {
        let entry = Entry { version: version(repository), due: Timestamp::MIN, tags: None };
        self.entries
            .lock()
            .insert(Key::of(repository), entry)
            .is_none_or(|old| old.due != Timestamp::MIN)
    }

    pub(crate) fn forget(&self, key: &Key) {
        self.entries.lock().remove(key);
    }

    /// The tags for the repository's present spec. The next scan wakes the subscriber.
    pub(crate) fn tags(
        &self,
        repository: &ImageRepository,
        subscriptions: &mut Subscriptions,
    ) -> Option<Arc<StagedFile>> {
        let key = Key::of(repository);
        subscriptions.add(|waker| self.subscribers.add(Match::Exact, key.clone(), waker));
        self.entries.lock().get(&key).filter(|it| it.version == version(repository))?.tags.clone()
    }

    /// Runs `ask`, unless the registry has told this namespace to wait. `Retry-After` is seldom about one image only.
    pub(crate) async fn politely<T>(
        &self,
        repository: &ImageRepository,
        ask: impl Future<Output = Result<T, ReconcileError>>,
    ) -> Result<T, ReconcileError> {
        let name = canonical_image_name(&repository.spec.image)?;
        let place =
            (Key::of(repository).namespace, name.split('/').next().unwrap_or_default().to_owned());
        let is_in_force = |error: &ReconcileError| matches!(error.kind, ErrorKind::Throttled(until) if until > Timestamp::now());
        self.pauses.lock().retain(|_, error| is_in_force(error));
        if let Some(pause) = self.pauses.lock().get(&place) {
            return Err(pause.clone());
        }
        ask.await.inspect_err(|error| {
            if is_in_force(error) {
                self.pauses.lock().insert(place, error.clone());
            }
        })
    }
}
