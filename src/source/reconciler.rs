//! What every kind of source has in common: the finalizer, the schedule, and the status.

use std::marker::PhantomData;
use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use pawl_api::meta::ConditionStatus::{False, True, Unknown};
use pawl_api::meta::REQUESTED_AT;
use pawl_api::source::{Artifact, SourceStatus};

use super::Sources;
use super::artifacts::Folder;
use super::failure::{Failure, Outlook};
use super::files::Files;
use super::scratch::Draft;
use super::stores::{Offer, Source, SourceKind};
use crate::cluster;
use crate::runtime::conditions::{Conditions, Kind};
use crate::runtime::events::{Notice, Severity};
use crate::runtime::memory::Reserved;
use crate::runtime::queue::{Next, Reconciler, Turn};
use crate::runtime::store::{Store, generation, is_held};
use crate::runtime::{Key, digest};

const REVISION_ANNOTATION: &str = "source.toolkit.fluxcd.io/revision";

pub(super) trait Fetch: Source {
    /// `None` if it only holds settings for others, and has no artifact or status.
    fn interval(&self) -> Option<pawl_api::Duration>;

    /// Brings the artifact up to date, and fills in the part of the status that is this kind's own.
    fn fetch(
        &self,
        status: &mut Self::Status,
        pass: &mut Pass<'_>,
    ) -> impl Future<Output = Result<Fetched, Failure>> + Send;
}

/// What a fetch works with.
pub(super) struct Pass<'a> {
    pub(super) sources: &'a Sources,
    pub(super) turn: &'a mut Turn,
    /// The last artifact, if it was made for the present spec and its file is intact.
    pub(super) held: Option<Artifact>,
    previous: Option<Artifact>,
    folder: Folder,
}

/// What a look upstream finds.
pub(super) enum Update<T> {
    Unchanged(Artifact),
    New(T),
}

pub(super) struct Fetched {
    pub(super) artifact: Artifact,
    pub(super) reason: &'static str,
    pub(super) message: String,
    /// The reason for a warning event, if the message holds a surprise.
    pub(super) warning: Option<&'static str>,
}

impl Fetched {
    pub(super) fn stored(artifact: Artifact) -> Self {
        let message = format!("stored artifact for revision '{}'", artifact.revision);
        Self { artifact, reason: "Succeeded", message, warning: None }
    }
}

impl Pass<'_> {
    pub(super) async fn publish(
        &self,
        name: &str,
        revision: &str,
        draft: Draft,
    ) -> Result<Artifact, Failure> {
        let (artifacts, previous) = (&self.sources.artifacts, self.previous.as_ref());
        let published = artifacts.publish(&self.folder, name, revision, draft, previous).await;
        published.map_err(Failure::storage)
    }

    /// Publishes an archive that is named for the hash at the end of its revision.
    pub(super) async fn publish_files(
        &self,
        revision: &str,
        files: Reserved<Files>,
    ) -> Result<Artifact, Failure> {
        let draft = self.sources.fetcher.pack(files).await?;
        self.publish(&format!("{}.tar.gz", digest::hex_of(revision)), revision, draft).await
    }

    /// The artifact of another source that this one is made from. Its changes wake this one.
    pub(super) fn input(
        &mut self,
        kind: SourceKind,
        key: &Key,
        reason: &'static str,
    ) -> Result<Artifact, Failure> {
        match self.sources.stores.offer(kind, key, &mut self.turn.interests) {
            Offer::Ready(artifact) | Offer::Stale(artifact, _) => Ok(artifact),
            Offer::Pending => Err(Failure::waiting(format!("waiting for {kind} {key}"))),
            Offer::Missing => Err(Failure::passing(reason, format!("{kind} {key} does not exist"))),
            Offer::Failed(cause) => {
                Err(Failure::passing(reason, format!("{kind} {key} is not ready: {cause}")))
            }
        }
    }
}

pub(super) struct SourceReconciler<K> {
    sources: Arc<Sources>,
    kind: PhantomData<K>,
}

impl<K: Fetch> SourceReconciler<K> {
    pub(super) fn new(sources: Arc<Sources>) -> Self {
        Self { sources, kind: PhantomData }
    }

    /// For an object that is being deleted, or has become one that only holds settings.
    async fn retire(&self, mut object: Arc<K>, folder: &Folder) -> Result<(), cluster::Error> {
        if let Err(error) = self.sources.artifacts.remove(folder).await {
            tracing::warn!(%error, "cannot remove the artifacts");
        }
        let has_reported = object.common().is_some_and(|status| !status.conditions.is_empty());
        if has_reported && object.meta().deletion_timestamp.is_none() {
            object = self.store().write_status(&object, &K::Status::default()).await?;
        }
        match is_held(&*object) {
            true => self.store().let_go(&object).await,
            false => Ok(()),
        }
    }
}

impl<K: Fetch> Reconciler for SourceReconciler<K> {
    type Kind = K;

    fn store(&self) -> &Store<K> {
        K::store(&self.sources.stores)
    }

    async fn reconcile(&self, object: Arc<K>, turn: &mut Turn) -> Result<Next, cluster::Error> {
        let (store, artifacts) = (self.store(), &self.sources.artifacts);
        let folder = Folder::of(K::KIND, &Key::of(&*object));
        let is_deleted = object.meta().deletion_timestamp.is_some();
        let Some(interval) = object.interval().filter(|_| !is_deleted) else {
            return self.retire(object, &folder).await.map(|()| Next::WhenWoken);
        };
        if object.is_suspended() {
            return Ok(Next::WhenWoken);
        }
        let mut status = object.status().cloned().unwrap_or_default();
        let common = K::common_mut(&mut status);
        if let Some(artifact) = &mut common.artifact {
            artifact.url = artifacts.url(&artifact.path);
        }
        let previous = common.artifact.clone();
        let was_ready = Kind::Ready.holds(&common.conditions);
        let is_for_this_spec = Kind::ArtifactInStorage
            .find(&common.conditions)
            .is_some_and(|stored| stored.observed_generation == generation(&*object));
        // Readers wait for a lost file while it is being made again, but not for a source that is failing.
        let _refill = if was_ready { Some(artifacts.refilling(&folder).await) } else { None };
        let held = match &previous {
            Some(artifact) if is_for_this_spec && artifacts.is_intact(artifact).await => {
                previous.clone()
            }
            _ => None,
        };
        store.hold(object.clone()).await?;

        let mut pass = Pass { sources: &self.sources, turn, held, previous, folder };
        let outcome = object.fetch(&mut status, &mut pass).await;
        let next = match &outcome {
            Ok(Fetched { artifact, .. }) => {
                turn.interests.add(|waker| artifacts.on_loss(artifact, waker));
                Next::Interval(interval)
            }
            Err(failure) => match failure.outlook {
                Outlook::Passing => Next::BackoffUpTo(interval),
                Outlook::Throttled(until) => Next::Throttled(until, interval),
                Outlook::Waiting | Outlook::Stalled | Outlook::Refused => Next::WhenWoken,
            },
        };
        let notice = report(K::common_mut(&mut status), &*object, outcome);
        K::repeat_url(&mut status);
        // If the write fails, the next pass finds the same news.
        if Some(&status) != object.status() {
            store.write_status(&object, &status).await?;
        }
        if let Some(notice) = notice {
            store.announce(&object, notice).await;
        }
        Ok(next)
    }
}

/// Puts an outcome into the status. Returns the event, if it is news.
fn report(
    status: &mut SourceStatus,
    object: &impl Resource,
    outcome: Result<Fetched, Failure>,
) -> Option<Notice> {
    let (generation, outlook) = (generation(object), outcome.as_ref().err().map(|it| it.outlook));
    let mut conditions =
        Conditions { list: &mut status.conditions, generation, now: Timestamp::now() };
    let (reason, notice) = match outcome {
        Ok(Fetched { artifact, reason, message, warning }) => {
            conditions.set(Kind::ArtifactInStorage, True, reason, &message);
            let is_new = status.artifact.as_ref().is_none_or(|old| old.digest != artifact.digest);
            let mut notice = match (warning, reason) {
                (Some(warning), _) => Notice::new(Severity::Warning, warning, message),
                (None, "Succeeded") if is_new => {
                    Notice::new(Severity::Normal, "NewArtifact", message)
                }
                (None, _) => Notice::new(Severity::Normal, reason, message),
            };
            notice.annotations.insert(REVISION_ANNOTATION.to_owned(), artifact.revision.clone());
            status.artifact = Some(artifact);
            (reason, notice)
        }
        Err(Failure { reason, message, .. }) => {
            (reason, Notice::new(Severity::Warning, reason, message))
        }
    };
    if outlook == Some(Outlook::Refused) {
        status.artifact = None;
        conditions.remove(Kind::ArtifactInStorage);
    }
    let (ready, raised): (_, &[_]) = match outlook {
        None => (True, &[]),
        Some(Outlook::Waiting) => (Unknown, &[(Kind::Reconciling, reason)]),
        Some(Outlook::Passing | Outlook::Throttled(_)) => {
            (False, &[(Kind::Reconciling, "ProgressingWithRetry"), (Kind::FetchFailed, reason)])
        }
        Some(Outlook::Stalled | Outlook::Refused) => {
            (False, &[(Kind::Stalled, reason), (Kind::FetchFailed, reason)])
        }
    };
    for kind in [Kind::Stalled, Kind::Reconciling, Kind::FetchFailed] {
        match raised.iter().find(|(raised, _)| *raised == kind) {
            Some((_, reason)) => _ = conditions.set(kind, True, reason, &notice.message),
            None => conditions.remove(kind),
        }
    }
    let is_news = conditions.set(Kind::Ready, ready, reason, &notice.message);
    if matches!(outlook, None | Some(Outlook::Stalled | Outlook::Refused)) {
        status.observed_generation = generation;
    }
    if ready == Unknown {
        return None;
    }
    status.last_handled_reconcile_at = object.annotations().get(REQUESTED_AT).cloned();
    is_news.then_some(notice)
}
