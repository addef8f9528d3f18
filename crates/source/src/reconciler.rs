//! What every kind of source has in common: reusing the last artifact, publishing a new one, and the status.

use std::marker::PhantomData;
use std::sync::Arc;

use pawl_api::Key;
use pawl_api::meta::ConditionStatus::True;
use pawl_api::source::Artifact;
use pawl_artifact::{Availability, Folder, Source, SourceKind, Sources};
use pawl_base::memory::Reserved;
use pawl_base::{ErrorKind, ReconcileError, digest};
use pawl_controller::ConditionType::{ArtifactInStorage, FetchFailed, Ready};
use pawl_controller::{
    Cleanup, Context, Reconciler, Report, Requeue, Severity, Slot, Store, Subscriptions,
};
use pawl_fetch::{Files, StagedFile};

const REVISION_ANNOTATION: &str = "source.toolkit.fluxcd.io/revision";

pub(crate) trait Fetch: Source {
    fn interval(&self) -> pawl_api::Duration;

    /// Brings the artifact up to date, and fills in the part of the status that is this kind's own.
    fn fetch(
        &self,
        status: &mut Self::Status,
        pass: &mut Pass<'_>,
    ) -> impl Future<Output = Result<Fetched, ReconcileError>> + Send;
}

/// What a fetch works with.
pub(crate) struct Pass<'a> {
    pub(crate) sources: &'a Sources,
    pub(crate) slot: &'a mut Slot,
    pub(crate) subscriptions: &'a mut Subscriptions,
    /// The last artifact, if it was made for the present spec and its file is intact.
    pub(crate) current: Option<Artifact>,
    previous: Option<Artifact>,
    folder: Folder,
}

pub(crate) struct Fetched {
    pub(crate) artifact: Artifact,
    pub(crate) reason: &'static str,
    pub(crate) message: String,
    /// If set, the event is a warning with this reason.
    pub(crate) warning: Option<&'static str>,
}

impl Fetched {
    pub(crate) fn stored(artifact: Artifact) -> Self {
        let message = format!("stored artifact for revision '{}'", artifact.revision);
        Self { artifact, reason: "Succeeded", message, warning: None }
    }
}

impl Pass<'_> {
    pub(crate) async fn publish(
        &self,
        name: &str,
        revision: &str,
        staged: StagedFile,
    ) -> Result<Artifact, ReconcileError> {
        let (artifacts, previous) = (&self.sources.artifacts, self.previous.as_ref());
        let published = artifacts.publish(&self.folder, name, revision, staged, previous).await;
        published.map_err(ReconcileError::storage)
    }

    /// Publishes an archive that is named for the hash at the end of its revision.
    pub(crate) async fn publish_files(
        &self,
        revision: &str,
        files: Reserved<Files>,
    ) -> Result<Artifact, ReconcileError> {
        let staged = self.sources.fetcher.pack(files).await?;
        self.publish(&format!("{}.tar.gz", digest::hex_of(revision)), revision, staged).await
    }

    /// The artifact of another source that this source is built from. A change to that source triggers a new pass.
    pub(crate) fn input(
        &mut self,
        kind: SourceKind,
        key: &Key,
        reason: &'static str,
    ) -> Result<Artifact, ReconcileError> {
        input(self.sources, (kind, key), reason, self.subscriptions)
    }
}

/// The artifact of a source that something else is built from. `reason` is for the error if there is none.
pub(crate) fn input(
    sources: &Sources,
    (kind, key): (SourceKind, &Key),
    reason: &'static str,
    subscriptions: &mut Subscriptions,
) -> Result<Artifact, ReconcileError> {
    match sources.stores.availability(kind, key, subscriptions) {
        Availability::Ready(artifact) | Availability::Stale(artifact, _) => Ok(artifact),
        Availability::Pending => Err(ReconcileError::waiting(format!("waiting for {kind} {key}"))),
        Availability::Missing => {
            Err(ReconcileError::transient(reason, format!("{kind} {key} does not exist")))
        }
        Availability::Failed(cause) => {
            Err(ReconcileError::transient(reason, format!("{kind} {key} is not ready: {cause}")))
        }
    }
}

pub(crate) struct SourceReconciler<K> {
    sources: Arc<Sources>,
    kind: PhantomData<K>,
}

impl<K: Fetch> SourceReconciler<K> {
    pub(crate) fn new(sources: Arc<Sources>) -> Self {
        Self { sources, kind: PhantomData }
    }
}

impl<K: Fetch> Reconciler for SourceReconciler<K> {
    type Kind = K;

    fn store(&self) -> &Arc<Store<K>> {
        K::store(&self.sources.stores)
    }

    async fn reconcile(&self, context: Context<'_, K>) -> Result<Requeue, ReconcileError> {
        let Context { object, report, slot, subscriptions, .. } = context;
        let (artifacts, folder) =
            (&self.sources.artifacts, Folder::of(K::KIND, &Key::of(&**object)));
        let stored = &mut K::common_mut(&mut report.status).artifact;
        stored.iter_mut().for_each(|artifact| artifact.url = artifacts.url(&artifact.path));
        let previous = stored.clone();
        let is_for_this_spec = ArtifactInStorage
            .find(report.conditions())
            .is_some_and(|stored| stored.observed_generation == report.generation());
        // Make readers of a lost file wait for this fetch, unless the source is already failing.
        let _refill = match Ready.is_true(report.conditions()) {
            true => Some(artifacts.refilling(&folder).await),
            false => None,
        };
        let current = match &previous {
            Some(artifact) if is_for_this_spec && artifacts.is_intact(artifact).await => {
                previous.clone()
            }
            _ => None,
        };

        let mut pass =
            Pass { sources: &self.sources, slot, subscriptions, current, previous, folder };
        let result = match object.fetch(&mut report.status, &mut pass).await {
            Ok(fetched) => {
                subscriptions.add(|waker| artifacts.on_loss(&fetched.artifact, waker));
                report_success(report, fetched);
                Ok(Requeue::Interval(object.interval()))
            }
            Err(error) => {
                report_failure(report, &error);
                Err(error)
            }
        };
        K::repeat_url(&mut report.status);
        result
    }

    async fn finalize(&self, context: Context<'_, K>) -> Result<Cleanup, ReconcileError> {
        let Context { object, report, .. } = context;
        if let Err(error) =
            self.sources.artifacts.remove(&Folder::of(K::KIND, &Key::of(&**object))).await
        {
            tracing::warn!(%error, "cannot remove the artifacts");
        }
        if object.is_static() {
            report.status = K::Status::default();
            self.store().publish(report).await?;
        }
        Ok(Cleanup::Done)
    }

    fn retry(source: &K, error: &ReconcileError) -> Requeue {
        match error.kind {
            // The content exceeds the memory limit. Retry anyway, since no watch reports a change upstream.
            ErrorKind::Blocked => Requeue::BackoffUpTo(source.interval()),
            _ => Requeue::after(error, source.interval()),
        }
    }
}

fn report_success<K: Source>(report: &mut Report<K>, fetched: Fetched) {
    let Fetched { artifact, reason, message, warning } = fetched;
    let revision = artifact.revision.clone();
    report.annotate_events(move |_| [(REVISION_ANNOTATION.to_owned(), revision.clone())].into());
    let stored = &mut K::common_mut(&mut report.status).artifact;
    let is_new = stored.as_ref().is_none_or(|old| old.digest != artifact.digest);
    *stored = Some(artifact);
    report.set(ArtifactInStorage, True, reason, &message);
    report.remove(FetchFailed);
    if report.succeed(reason, &message) {
        let (severity, reason) = match (warning, reason) {
            (Some(warning), _) => (Severity::Warning, warning),
            (None, "Succeeded") if is_new => (Severity::Normal, "NewArtifact"),
            (None, _) => (Severity::Normal, reason),
        };
        report.notify_of_condition(severity, reason, &message);
    }
}

fn report_failure<K: Source>(report: &mut Report<K>, error: &ReconcileError) {
    // The spec may ask for a signature to be checked, so an artifact that was not checked must not be used.
    if error.kind == ErrorKind::Unsupported {
        K::common_mut(&mut report.status).artifact = None;
        report.remove(ArtifactInStorage);
    }
    match error.kind {
        ErrorKind::Waiting => report.remove(FetchFailed),
        _ => _ = report.set(FetchFailed, True, error.reason, &error.message),
    }
}
