//! What every kind of source has in common: the finalizer, the schedule, and the status.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use pawl_api::meta::ConditionStatus::{False, True, Unknown};
use pawl_api::meta::REQUESTED_AT;
use pawl_api::source::{Artifact, SourceStatus};
use serde::Serialize;

use super::Sources;
use super::artifacts::{Artifacts, Folder};
use crate::cluster;
use crate::runtime::conditions::{Conditions, Kind};
use crate::runtime::events::{Notice, Severity};
use crate::runtime::queue::{Next, Reconciler, Turn};
use crate::runtime::store::{Store, Stored, generation, is_held};

pub(super) trait Source: Send + Sync + 'static {
    type Kind: Stored;
    type Status: Clone + Default + PartialEq + Serialize + Send + Sync;

    fn store(&self) -> &Store<Self::Kind>;
    fn schedule(object: &Self::Kind) -> Schedule;
    fn status(object: &Self::Kind) -> Option<&Self::Status>;
    fn common(status: &mut Self::Status) -> &mut SourceStatus;

    /// Brings the artifact up to date, and fills in the part of the status that is this kind's own.
    fn fetch(
        &self,
        object: &Self::Kind,
        status: &mut Self::Status,
        turn: &mut Turn,
    ) -> impl Future<Output = Result<Fetched, Failure>> + Send;
}

pub(super) enum Schedule {
    Every(pawl_api::Duration),
    Suspended,
    /// It only holds settings for others, and has no artifact or status.
    Static,
}

pub(super) struct Fetched {
    pub(super) artifact: Artifact,
    pub(super) reason: &'static str,
    pub(super) message: String,
}

pub(super) enum Failure {
    /// Trying again may help. Holds the reason and the message.
    Passing(&'static str, String),
    /// Only a change of the spec or of the upstream helps.
    Stalled(&'static str, String),
    /// It needs another object, which is on its way.
    Waiting(String),
}

impl Failure {
    pub(super) fn unsupported(field: &str) -> Self {
        Self::Stalled("UnsupportedField", format!("pawl does not support {field}"))
    }

    pub(super) fn storage(error: std::io::Error) -> Self {
        Self::Passing("StorageOperationFailed", format!("cannot use the storage folder: {error}"))
    }
}

/// What a source has to offer to those who consume it.
pub(crate) enum Availability<'a> {
    Ready(&'a Artifact),
    /// It has not dealt with its present spec yet.
    Pending,
    Failed(&'a str),
}

/// A failed fetch leaves the last artifact usable, unless the spec has changed since.
pub(crate) fn availability(generation: i64, status: Option<&SourceStatus>) -> Availability<'_> {
    let Some(status) = status else { return Availability::Pending };
    let failure = Kind::Ready
        .find_if(False, &status.conditions)
        .filter(|it| it.observed_generation == generation);
    let is_current =
        status.observed_generation == generation && !Kind::Stalled.holds(&status.conditions);
    match (&status.artifact, failure) {
        (Some(artifact), _) if is_current => Availability::Ready(artifact),
        (_, Some(failure)) => Availability::Failed(&failure.message),
        (_, None) => Availability::Pending,
    }
}

pub(super) struct SourceReconciler<S> {
    source: S,
    artifacts: Arc<Artifacts>,
}

impl<S> SourceReconciler<S> {
    pub(super) fn new(source: S, sources: &Sources) -> Self {
        Self { source, artifacts: sources.artifacts.clone() }
    }
}

impl<S: Source> Reconciler for SourceReconciler<S> {
    type Kind = S::Kind;

    fn store(&self) -> &Store<S::Kind> {
        self.source.store()
    }

    async fn reconcile(
        &self,
        object: Arc<S::Kind>,
        turn: &mut Turn,
    ) -> Result<Next, cluster::Error> {
        let store = self.store();
        if object.meta().deletion_timestamp.is_some() {
            if let Err(error) = self.artifacts.remove(Folder::of(&*object)).await {
                tracing::warn!(%error, "cannot remove the artifacts");
            }
            if is_held(&*object) {
                store.let_go(&object).await?;
            }
            return Ok(Next::WhenWoken);
        }
        let Schedule::Every(interval) = S::schedule(&object) else { return Ok(Next::WhenWoken) };
        let held = store.hold(object.clone()).await?;

        let mut status = S::status(&held).cloned().unwrap_or_default();
        let outcome = self.source.fetch(&object, &mut status, turn).await;
        let next = match outcome {
            Ok(_) => Next::Interval(interval),
            Err(Failure::Passing(..)) => Next::BackoffUpTo(interval),
            Err(Failure::Stalled(..) | Failure::Waiting(_)) => Next::WhenWoken,
        };
        let notice = report(S::common(&mut status), &*object, outcome);
        if Some(&status) != S::status(&held) {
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
    let generation = generation(object);
    if !matches!(outcome, Err(Failure::Waiting(_))) {
        status.last_handled_reconcile_at = object.annotations().get(REQUESTED_AT).cloned();
    }
    let mut conditions =
        Conditions { list: &mut status.conditions, generation, now: Timestamp::now() };
    let (kept, severity, reason, message): (&[Kind], _, _, _) = match outcome {
        Ok(Fetched { artifact, reason, message }) => {
            conditions.set(Kind::ArtifactInStorage, True, reason, &message);
            status.observed_generation = generation;
            status.url = Some(artifact.url.clone());
            status.artifact = Some(artifact);
            (&[], Some(Severity::Normal), reason, message)
        }
        Err(Failure::Passing(reason, message)) => {
            (&[Kind::Reconciling, Kind::FetchFailed], Some(Severity::Warning), reason, message)
        }
        Err(Failure::Stalled(reason, message)) => {
            status.observed_generation = generation;
            (&[Kind::Stalled, Kind::FetchFailed], Some(Severity::Warning), reason, message)
        }
        Err(Failure::Waiting(message)) => (&[Kind::Reconciling], None, "Progressing", message),
    };
    for kind in [Kind::Stalled, Kind::Reconciling, Kind::FetchFailed] {
        let reason = if kind == Kind::Reconciling && severity.is_some() {
            "ProgressingWithRetry"
        } else {
            reason
        };
        match kept.contains(&kind) {
            true => _ = conditions.set(kind, True, reason, &message),
            false => conditions.remove(kind),
        }
    }
    let ready = match severity {
        Some(Severity::Normal) => True,
        Some(Severity::Warning) => False,
        None => Unknown,
    };
    let is_news = conditions.set(Kind::Ready, ready, reason, &message);
    severity.filter(|_| is_news).map(|severity| Notice::new(severity, reason, message))
}
