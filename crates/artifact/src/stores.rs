//! The source objects of all kinds, and whether each has an artifact to use.

use std::fmt;
use std::sync::Arc;

use pawl_api::generator::{ArtifactGenerator, InputKind};
use pawl_api::helm::ChartKind;
use pawl_api::kustomize::{Kustomization, ManifestsKind};
use pawl_api::meta::ConditionStatus::False;
use pawl_api::meta::{Condition, generation};
use pawl_api::source::{
    Artifact, Bucket, ExternalArtifact, GitRepository, HelmChart, HelmRepository, OciRepository,
    SourceStatus,
};
use pawl_api::{Key, Reconciled, source as api};
use pawl_cluster::{Cluster, FieldManager};
use pawl_controller::{ConditionType, Recorder, Store, Stored, Subscriptions, Triggers};
use pawl_fetch::Signable;

use crate::verified::is_verified;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SourceKind {
    GitRepository,
    OciRepository,
    Bucket,
    HelmRepository,
    HelmChart,
    ExternalArtifact,
}

impl SourceKind {
    pub const RECONCILED: [Self; 5] = [
        Self::GitRepository,
        Self::OciRepository,
        Self::Bucket,
        Self::HelmRepository,
        Self::HelmChart,
    ];
}

impl fmt::Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OciRepository => f.write_str("OCIRepository"),
            other => fmt::Debug::fmt(other, f),
        }
    }
}

impl From<ChartKind> for SourceKind {
    fn from(kind: ChartKind) -> Self {
        match kind {
            ChartKind::OciRepository => Self::OciRepository,
            ChartKind::HelmChart => Self::HelmChart,
            ChartKind::ExternalArtifact => Self::ExternalArtifact,
        }
    }
}

impl From<api::SourceKind> for SourceKind {
    fn from(kind: api::SourceKind) -> Self {
        match kind {
            api::SourceKind::HelmRepository => Self::HelmRepository,
            api::SourceKind::GitRepository => Self::GitRepository,
            api::SourceKind::Bucket => Self::Bucket,
        }
    }
}

impl From<InputKind> for SourceKind {
    fn from(kind: InputKind) -> Self {
        match kind {
            InputKind::GitRepository => Self::GitRepository,
            InputKind::OciRepository => Self::OciRepository,
            InputKind::Bucket => Self::Bucket,
            InputKind::HelmChart => Self::HelmChart,
            InputKind::ExternalArtifact => Self::ExternalArtifact,
        }
    }
}

/// Whether a source has an artifact that its consumers can use.
#[derive(Debug, PartialEq)]
pub enum Availability {
    /// There is no such object.
    Missing,
    /// The source has not been reconciled for its current spec yet.
    Pending,
    /// The source has no artifact for its current spec. Holds the cause.
    Failed(String),
    /// The last fetch failed with this cause, but the previous artifact still matches the spec.
    Stale(Artifact, String),
    Ready(Artifact),
}

/// A kind that pawl reconciles.
pub trait Source: Stored + Reconciled + Signable {
    const KIND: SourceKind;

    fn store(stores: &Stores) -> &Arc<Store<Self>>;
    fn common(&self) -> Option<&SourceStatus>;
    fn common_mut(status: &mut Self::Status) -> &mut SourceStatus;
    /// Copies the artifact's URL to `status.url`, if the kind has that field.
    fn repeat_url(_status: &mut Self::Status) {}

    fn availability(&self) -> Availability {
        let judge = |status| availability(generation(self), self.is_suspended(), status);
        match self.common().map_or(Availability::Pending, judge) {
            Availability::Stale(_, cause) if !is_verified(self) => Availability::Failed(cause),
            Availability::Ready(_) if !is_verified(self) => match self.is_suspended() {
                true => Availability::Failed(
                    "it is suspended, and its signature is not checked yet".to_owned(),
                ),
                false => Availability::Pending,
            },
            availability => availability,
        }
    }
}

macro_rules! sources {
    ($($kind:ident in $store:ident $(with $url:ident)?,)*) => {
        pub struct Stores {
            $(pub $store: Arc<Store<$kind>>,)*
            pub external: Arc<Store<ExternalArtifact>>,
            /// Empty unless this process runs the source controller.
            pub generators: Arc<Store<ArtifactGenerator>>,
        }

        /// What the reconcilers listen to. Drop it if they do not run.
        pub struct AllTriggers {
            $(pub $store: Triggers,)*
            pub generators: Triggers,
        }

        impl Stores {
            /// The stores are empty until their watches are started.
            pub fn new(cluster: &Cluster, recorder: &Recorder) -> (Self, AllTriggers) {
                $(let $store = Store::new(cluster, FieldManager::Source, recorder);)*
                let external = Store::new(cluster, FieldManager::Source, recorder).0;
                let generators = Store::new(cluster, FieldManager::Generator, recorder);
                let stores = Self { $($store: $store.0,)* external, generators: generators.0 };
                (stores, AllTriggers { $($store: $store.1,)* generators: generators.1 })
            }

            async fn fetch_one(&self, kind: SourceKind, key: &Key) -> Result<(), pawl_cluster::Error> {
                match kind {
                    $(SourceKind::$kind => self.$store.fetch(key).await.map(drop),)*
                    SourceKind::ExternalArtifact => self.external.fetch(key).await.map(drop),
                }
            }

            pub(crate) fn own_availability(&self, kind: SourceKind, key: &Key, subscriptions: &mut Subscriptions) -> Availability {
                match kind {
                    $(SourceKind::$kind => availability_in(&self.$store, key, subscriptions, Source::availability),)*
                    SourceKind::ExternalArtifact => {
                        availability_in(&self.external, key, subscriptions, external_availability)
                    }
                }
            }

            pub fn has(&self, kind: SourceKind, key: &Key) -> bool {
                match kind {
                    $(SourceKind::$kind => self.$store.get(key).is_some(),)*
                    SourceKind::ExternalArtifact => self.external.get(key).is_some(),
                }
            }
        }

        $(impl Source for $kind {
            const KIND: SourceKind = SourceKind::$kind;

            fn store(stores: &Stores) -> &Arc<Store<Self>> {
                &stores.$store
            }

            fn common(&self) -> Option<&SourceStatus> {
                self.status.as_ref().map(|status| &status.source)
            }

            fn common_mut(status: &mut Self::Status) -> &mut SourceStatus {
                &mut status.source
            }

            $(fn repeat_url(status: &mut Self::Status) {
                status.$url = status.source.artifact.as_ref().map(|artifact| artifact.url.clone());
            })?
        })*
    };
}

sources! {
    GitRepository in git,
    OciRepository in oci with url,
    Bucket in buckets with url,
    HelmRepository in repositories with url,
    HelmChart in charts with url,
}

fn availability_in<K: Stored>(
    store: &Store<K>,
    key: &Key,
    subscriptions: &mut Subscriptions,
    availability: fn(&K) -> Availability,
) -> Availability {
    match (subscriptions.track(store, key), store.read_error(key)) {
        (Some(source), _) => availability(&source),
        (None, Some(read_error)) => Availability::Failed(read_error.to_string()),
        (None, None) => Availability::Missing,
    }
}

impl Stores {
    /// The source's current availability. The task is woken when it may have changed.
    pub fn availability(
        &self,
        kind: SourceKind,
        key: &Key,
        subscriptions: &mut Subscriptions,
    ) -> Availability {
        let availability = self.own_availability(kind, key, subscriptions);
        if let Availability::Ready(artifact) | Availability::Stale(artifact, _) = &availability {
            let uncovered = |subscriptions: &mut Subscriptions| {
                Some(self.lineage((kind, key.clone()), subscriptions))
                    .filter(|it| !it.covers(artifact))
            };
            if let Some(lineage) =
                uncovered(&mut Subscriptions::detached().0).and_then(|_| uncovered(subscriptions))
            {
                return lineage.withheld();
            }
        }
        let is_behind = |subscriptions: &mut Subscriptions| match kind {
            SourceKind::HelmChart => self.chart_lags(key, subscriptions),
            SourceKind::ExternalArtifact => self.generator_lags(key, subscriptions),
            _ => false,
        };
        // Subscribe to what it is made from only if it lags. Otherwise watching the source itself is enough.
        let mut lags = || is_behind(&mut Subscriptions::detached().0) && is_behind(subscriptions);
        match availability {
            Availability::Ready(_) if lags() => Availability::Pending,
            Availability::Stale(_, cause) if lags() => Availability::Failed(cause),
            availability => availability,
        }
    }

    /// Whether a HelmChart has not yet seen its source's current revision.
    /// Consumers then wait, since the same commit may have changed both the chart and their values.
    fn chart_lags(&self, key: &Key, subscriptions: &mut Subscriptions) -> bool {
        let Some(chart) = self.charts.get(key).filter(|chart| !chart.spec.suspend) else {
            return false;
        };
        let (kind, source) = source_of_chart(&chart);
        let seen = chart.status().and_then(|it| it.observed_source_artifact_revision.as_ref());
        kind != SourceKind::HelmRepository
            && !matches!(self.own_availability(kind, &source, subscriptions),
                Availability::Ready(present) | Availability::Stale(present, _) if Some(&present.revision) == seen)
    }

    /// Reads the objects that [`Self::availability`] needs, for stores that have no running watch.
    pub async fn fetch(&self, kind: SourceKind, key: &Key) -> Result<(), pawl_cluster::Error> {
        self.fetch_one(kind, key).await?;
        match self
            .charts
            .get(key)
            .filter(|_| kind == SourceKind::HelmChart)
            .as_deref()
            .map(source_of_chart)
        {
            Some((kind, key)) => self.fetch_one(kind, &key).await,
            None => Ok(()),
        }
    }
}

pub fn source_of_chart(chart: &HelmChart) -> (SourceKind, Key) {
    (chart.spec.source_ref.kind.into(), Key::of(chart).refer(None, &chart.spec.source_ref.name))
}

pub fn source_of_kustomization(ks: &Kustomization) -> (SourceKind, Key) {
    let reference = &ks.spec.source_ref;
    let kind = match reference.kind {
        ManifestsKind::OciRepository => SourceKind::OciRepository,
        ManifestsKind::GitRepository => SourceKind::GitRepository,
        ManifestsKind::Bucket => SourceKind::Bucket,
        ManifestsKind::ExternalArtifact => SourceKind::ExternalArtifact,
    };
    (kind, Key::of(ks).refer(reference.namespace.as_deref(), &reference.name))
}

/// A failed fetch leaves the last artifact usable, unless the spec has changed since.
fn availability(generation: i64, is_suspended: bool, status: &SourceStatus) -> Availability {
    let conditions = &status.conditions;
    // Suspending bumps the generation, and a suspended source never observes it.
    let is_current = |observed| observed == generation || is_suspended;
    let failure = ConditionType::Ready
        .find_if(False, conditions)
        .filter(|it| is_current(it.observed_generation));
    let made_for = match (failure, ConditionType::ArtifactInStorage.find(conditions)) {
        (Some(_), Some(stored)) => stored.observed_generation,
        _ => status.observed_generation,
    };
    let fits = is_current(made_for) && !ConditionType::Stalled.is_true(conditions);
    match judge(status.artifact.as_ref().filter(|_| fits), failure) {
        Availability::Pending if is_suspended => Availability::Failed("it is suspended".to_owned()),
        availability => availability,
    }
}

/// Checks no generation: an ExternalArtifact has no observedGeneration, as its publisher also writes the spec.
fn external_availability(source: &ExternalArtifact) -> Availability {
    let Some(status) = &source.status else { return Availability::Pending };
    judge(status.artifact.as_ref(), ConditionType::Ready.find_if(False, &status.conditions))
}

fn judge(artifact: Option<&Artifact>, failure: Option<&Condition>) -> Availability {
    match (artifact.cloned(), failure.map(|failure| failure.message.clone())) {
        (Some(artifact), None) => Availability::Ready(artifact),
        (Some(artifact), Some(cause)) => Availability::Stale(artifact, cause),
        (None, Some(cause)) => Availability::Failed(cause),
        (None, None) => Availability::Pending,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_artifact_is_offered_only_for_the_spec_that_it_was_made_for() {
        let time = "2030-01-01T00:00:00Z";
        let artifact =
            json!({ "path": "", "url": "", "revision": "", "digest": "", "lastUpdateTime": time });
        // All cases are at generation 2: suspended, observedGeneration, conditions with their generations, expected.
        let cases: [(_, _, &[_], _); 8] = [
            (false, 2, &[("Ready", "True", 2)], "Ready"),
            (false, 1, &[("Ready", "True", 1)], "Pending"),
            (true, 1, &[("Ready", "True", 1)], "Ready"),
            (false, 1, &[("Ready", "False", 1)], "Pending"),
            (false, 1, &[("Ready", "False", 2)], "Failed"),
            (false, 2, &[("Ready", "False", 2), ("ArtifactInStorage", "True", 2)], "Stale"),
            (false, 2, &[("Ready", "False", 2), ("ArtifactInStorage", "True", 1)], "Failed"),
            (false, 2, &[("Ready", "False", 2), ("Stalled", "True", 2)], "Failed"),
        ];
        for (is_suspended, observed, conditions, expected) in cases {
            let conditions: Vec<_> = conditions
                .iter()
                .map(|(kind, status, generation)| {
                    json!({
                        "type": kind, "status": status, "observedGeneration": generation,
                        "reason": "", "message": "", "lastTransitionTime": time,
                    })
                })
                .collect();
            let status = json!({ "observedGeneration": observed, "artifact": artifact, "conditions": conditions });
            let found =
                availability(2, is_suspended, &serde_json::from_value(status.clone()).unwrap());
            assert!(format!("{found:?}").starts_with(expected), "{found:?} for {status}");
        }
    }
}
