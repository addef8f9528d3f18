//! What every kind of source has in common: reusing the last artifact, publishing a new one, and the status.

use std::marker::PhantomData;
use std::sync::Arc;

use pawl_api::Key;
use pawl_api::meta::ConditionStatus::{False, True};
use pawl_api::source::Artifact;
use pawl_artifact::{Availability, Folder, Source, SourceKind, Sources, Verified};
use pawl_base::memory::Reserved;
use pawl_base::{ErrorKind, ReconcileError, digest};
use pawl_controller::ConditionType::{ArtifactInStorage, FetchFailed, Ready, SourceVerified};
use pawl_controller::{
    Cleanup, Context, Reconciler, Report, Requeue, Severity, Slot, Store, Subscriptions,
};
use pawl_fetch::{Files, Policy, Signers, StagedFile, VERIFICATION_REASONS};

use super::checks::Checks;

const REVISION_ANNOTATION: &str = "source.toolkit.fluxcd.io/revision";

pub(crate) trait Fetch: Source {
    fn interval(&self) -> pawl_api::Duration;

    /// Brings the artifact up to date, and fills in the part of the status that is this kind's own.
    fn fetch(
        &self,
        status: &mut Self::Status,
        pass: &mut Pass<'_>,
    ) -> impl Future<Output = Result<Fetched, ReconcileError>> + Send;

    /// Fetches the content of an earlier artifact again, and returns its signers if the policy accepts it.
    fn recheck(
        &self,
        _: &Artifact,
        _: &Sources,
        _: &Policy,
    ) -> impl Future<Output = Option<Signers>> + Send {
        async { None }
    }
}

/// What a fetch works with.
pub(crate) struct Pass<'a> {
    pub(crate) sources: &'a Sources,
    pub(crate) slot: &'a mut Slot,
    pub(crate) subscriptions: &'a mut Subscriptions,
    /// The last artifact, if it was made for the present spec and its file is intact.
    pub(crate) current: Option<Artifact>,
    pub(crate) checks: &'a Checks,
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

    async fn update(
        &self,
        object: &K,
        report: &mut Report<K>,
        (slot, subscriptions): (&mut Slot, &mut Subscriptions),
    ) -> Result<(), ReconcileError> {
        let (sources, key) = (&*self.sources, Key::of(object));
        let (artifacts, folder) = (&sources.artifacts, Folder::of(K::KIND, &key));
        let stored = &mut K::common_mut(&mut report.status).artifact;
        stored.iter_mut().for_each(|artifact| artifact.url = artifacts.url(&artifact.path));
        let previous = stored.clone();
        let made = ArtifactInStorage.find(report.conditions()).cloned();
        let made = made.filter(|it| it.observed_generation == report.generation());
        let checks = Checks::load(sources, object, report, subscriptions).await?;
        let is_withdrawn =
            previous.is_some() && K::common_mut(&mut report.status).artifact.is_none();
        if is_withdrawn {
            // The fetch can take long.
            self.store().publish(report).await?;
        }
        // Make readers of a lost file wait for this fetch, unless the source is already failing.
        let _refill = match Ready.is_true(report.conditions()) {
            true => Some(artifacts.refilling(&folder).await),
            false => None,
        };
        let lineage = sources.stores.lineage((K::KIND, key), &mut Subscriptions::detached().0);
        let usable = previous.clone().filter(|it| made.is_some() && lineage.covers(it));
        let current = match &usable {
            Some(artifact) if !is_withdrawn && artifacts.is_intact(artifact).await => {
                usable.clone()
            }
            _ => None,
        };

        let known = current.as_ref().map(|it| it.digest.clone());
        let mut pass =
            Pass { sources, slot, subscriptions, current, checks: &checks, previous, folder };
        match object.fetch(&mut report.status, &mut pass).await {
            Ok(mut fetched) => {
                if known.as_ref() != Some(&fetched.artifact.digest) {
                    checks.confirm(sources, object).await?;
                }
                lineage.record(&mut fetched.artifact);
                subscriptions.add(|waker| artifacts.on_loss(&fetched.artifact, waker));
                report_success(report, fetched);
                Ok(())
            }
            Err(error) => {
                // The new keys refuse what upstream has now, but may well accept what was in use.
                if let Some((artifact, made)) = usable.zip(made).filter(|_| is_withdrawn)
                    && VERIFICATION_REASONS.contains(&error.reason)
                    && let Some(signers) =
                        slot.idle(object.recheck(&artifact, sources, &checks.policy)).await
                {
                    checks.confirm(sources, object).await?;
                    K::common_mut(&mut report.status).artifact =
                        Some(checks.signed(artifact, &signers));
                    report.set(ArtifactInStorage, True, &made.reason, &made.message);
                }
                Err(error)
            }
        }
    }
}

impl<K: Fetch> Reconciler for SourceReconciler<K> {
    type Kind = K;

    fn store(&self) -> &Arc<Store<K>> {
        K::store(&self.sources.stores)
    }

    async fn reconcile(&self, context: Context<'_, K>) -> Result<Requeue, ReconcileError> {
        let Context { object, report, slot, subscriptions, .. } = context;
        let result = self.update(object, report, (slot, subscriptions)).await;
        result.as_ref().err().inspect(|error| report_failure(report, error));
        K::repeat_url(&mut report.status);
        result.map(|()| Requeue::Interval(object.interval()))
    }

    /// A key is often removed during an incident, when the source has been suspended already.
    async fn while_suspended(&self, context: Context<'_, K>) {
        let Context { object, report, subscriptions, .. } = context;
        _ = Checks::load(&self.sources, &**object, report, subscriptions).await;
        K::repeat_url(&mut report.status);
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
    if let Some(verified) =
        Verified::of(&artifact).filter(|_| report.object().requirement().digest().is_some())
    {
        report.set(SourceVerified, True, "Succeeded", &verified.signers);
    }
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
    // The field may be meant to restrict who uses the artifact.
    if error.kind == ErrorKind::Unsupported {
        K::common_mut(&mut report.status).artifact = None;
        report.remove(ArtifactInStorage);
    }
    match error.kind {
        ErrorKind::Waiting => report.remove(FetchFailed),
        _ if VERIFICATION_REASONS.contains(&error.reason) => {
            report.remove(FetchFailed);
            report.set(SourceVerified, False, error.reason, &error.message);
        }
        _ => _ = report.set(FetchFailed, True, error.reason, &error.message),
    }
}
