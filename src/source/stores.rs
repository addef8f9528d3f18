//! The source objects of all kinds, and what each has to offer.

use std::fmt;
use std::sync::Arc;

use pawl_api::helm::ChartKind;
use pawl_api::meta::Condition;
use pawl_api::meta::ConditionStatus::False;
use pawl_api::source::{
    self as api, Artifact, Bucket, ExternalArtifact, GitRepository, HelmChart, HelmRepository,
    OciRepository, SourceStatus,
};

use super::MANAGER;
use crate::cluster;
use crate::runtime::Key;
use crate::runtime::conditions::Kind;
use crate::runtime::queue::Interests;
use crate::runtime::store::{Store, Stored, Triggers, generation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SourceKind {
    GitRepository,
    OciRepository,
    Bucket,
    HelmRepository,
    HelmChart,
    ExternalArtifact,
}

impl SourceKind {
    pub(super) const RECONCILED: [Self; 5] = [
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

/// What a source has for those who consume it.
#[derive(Debug, PartialEq)]
pub(crate) enum Offer {
    /// There is no such object.
    Missing,
    /// It has not dealt with its present spec yet.
    Pending,
    /// It has no artifact that fits its spec. Holds the cause.
    Failed(String),
    /// Its last fetch failed for this cause. The artifact from before still fits the spec.
    Stale(Artifact, String),
    Ready(Artifact),
}

/// A kind that pawl reconciles.
pub(super) trait Source: Stored {
    const KIND: SourceKind;
    type Status: Clone + Default + PartialEq + serde::Serialize + Send + Sync;

    fn store(stores: &Stores) -> &Store<Self>;
    fn is_suspended(&self) -> bool;
    fn status(&self) -> Option<&Self::Status>;
    fn common(&self) -> Option<&SourceStatus>;
    fn common_mut(status: &mut Self::Status) -> &mut SourceStatus;
    /// Copies the artifact's URL to `status.url`, if the kind has that field.
    fn repeat_url(_status: &mut Self::Status) {}

    fn offer(&self) -> Offer {
        let judge = |status| offer(generation(self), self.is_suspended(), status);
        self.common().map_or(Offer::Pending, judge)
    }
}

macro_rules! sources {
    ($($kind:ident in $store:ident: $status:ident $(with $url:ident)?,)*) => {
        pub(crate) struct Stores {
            $(pub(crate) $store: Arc<Store<$kind>>,)*
            pub(crate) external: Arc<Store<ExternalArtifact>>,
        }

        /// What the reconcilers listen to. Drop it if they do not run.
        pub(crate) struct AllTriggers {
            $(pub(super) $store: Triggers,)*
        }

        impl Stores {
            /// They stay empty until they follow the cluster.
            pub(crate) fn new(client: &kube::Client) -> (Self, AllTriggers) {
                $(let $store = Store::new(client.clone(), MANAGER);)*
                let external = Store::new(client.clone(), MANAGER).0;
                (Self { $($store: $store.0,)* external }, AllTriggers { $($store: $store.1,)* })
            }

            async fn fetch_one(&self, kind: SourceKind, key: &Key) -> Result<(), cluster::Error> {
                match kind {
                    $(SourceKind::$kind => self.$store.fetch(key).await.map(drop),)*
                    SourceKind::ExternalArtifact => self.external.fetch(key).await.map(drop),
                }
            }

            fn own_offer(&self, kind: SourceKind, key: &Key, interests: &mut Interests) -> Offer {
                match kind {
                    $(SourceKind::$kind => offer_in(&self.$store, key, interests, Source::offer),)*
                    SourceKind::ExternalArtifact => {
                        offer_in(&self.external, key, interests, external_offer)
                    }
                }
            }

            pub(super) fn has(&self, kind: SourceKind, key: &Key) -> bool {
                match kind {
                    $(SourceKind::$kind => self.$store.get(key).is_some(),)*
                    SourceKind::ExternalArtifact => self.external.get(key).is_some(),
                }
            }
        }

        $(impl Source for $kind {
            const KIND: SourceKind = SourceKind::$kind;
            type Status = api::$status;

            fn store(stores: &Stores) -> &Store<Self> {
                &stores.$store
            }

            fn is_suspended(&self) -> bool {
                self.spec.suspend
            }

            fn status(&self) -> Option<&Self::Status> {
                self.status.as_ref()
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
    GitRepository in git: GitRepositoryStatus,
    OciRepository in oci: OciRepositoryStatus with url,
    Bucket in buckets: BucketStatus with url,
    HelmRepository in repositories: HelmRepositoryStatus with url,
    HelmChart in charts: HelmChartStatus with url,
}

fn offer_in<K: Stored>(
    store: &Store<K>,
    key: &Key,
    interests: &mut Interests,
    offer: fn(&K) -> Offer,
) -> Offer {
    match (interests.track(store, key), store.flaw(key)) {
        (Some(source), _) => offer(&source),
        (None, Some(flaw)) => Offer::Failed(flaw.to_string()),
        (None, None) => Offer::Missing,
    }
}

impl Stores {
    /// What a source offers now. The task is woken when that may have changed.
    pub(crate) fn offer(&self, kind: SourceKind, key: &Key, interests: &mut Interests) -> Offer {
        let offer = self.own_offer(kind, key, interests);
        // Only a chart that lags makes its source's changes wake the task; any other changes itself.
        let mut lags = || {
            kind == SourceKind::HelmChart
                && self.chart_lags(key, &mut Interests::detached().0)
                && self.chart_lags(key, interests)
        };
        match offer {
            Offer::Ready(_) if lags() => Offer::Pending,
            Offer::Stale(_, cause) if lags() => Offer::Failed(cause),
            offer => offer,
        }
    }

    /// Whether a chart is not of its source's present files. The commit that changed those may have changed its values too.
    fn chart_lags(&self, key: &Key, interests: &mut Interests) -> bool {
        let Some(chart) = self.charts.get(key).filter(|chart| !chart.spec.suspend) else {
            return false;
        };
        let (kind, source) = source_of(&chart);
        let seen = chart.status().and_then(|it| it.observed_source_artifact_revision.as_ref());
        kind != SourceKind::HelmRepository
            && !matches!(self.own_offer(kind, &source, interests),
                Offer::Ready(present) | Offer::Stale(present, _) if Some(&present.revision) == seen)
    }

    /// Reads what [`Self::offer`] needs into stores that follow nothing.
    pub(crate) async fn fetch(&self, kind: SourceKind, key: &Key) -> Result<(), cluster::Error> {
        self.fetch_one(kind, key).await?;
        match self
            .charts
            .get(key)
            .filter(|_| kind == SourceKind::HelmChart)
            .as_deref()
            .map(source_of)
        {
            Some((kind, key)) => self.fetch_one(kind, &key).await,
            None => Ok(()),
        }
    }
}

pub(super) fn source_of(chart: &HelmChart) -> (SourceKind, Key) {
    (chart.spec.source_ref.kind.into(), Key::of(chart).refer(None, &chart.spec.source_ref.name))
}

/// A failed fetch leaves the last artifact usable, unless the spec has changed since.
fn offer(generation: i64, is_suspended: bool, status: &SourceStatus) -> Offer {
    let conditions = &status.conditions;
    // Suspending changes the generation, and then nothing catches up with it.
    let is_current = |observed| observed == generation || is_suspended;
    let failure =
        Kind::Ready.find_if(False, conditions).filter(|it| is_current(it.observed_generation));
    let made_for = match (failure, Kind::ArtifactInStorage.find(conditions)) {
        (Some(_), Some(stored)) => stored.observed_generation,
        _ => status.observed_generation,
    };
    let fits = is_current(made_for) && !Kind::Stalled.holds(conditions);
    match judge(status.artifact.as_ref().filter(|_| fits), failure) {
        Offer::Pending if is_suspended => Offer::Failed("it is suspended".to_owned()),
        offer => offer,
    }
}

/// It has no observedGeneration: whoever publishes the artifact also writes the spec.
fn external_offer(source: &ExternalArtifact) -> Offer {
    let Some(status) = &source.status else { return Offer::Pending };
    judge(status.artifact.as_ref(), Kind::Ready.find_if(False, &status.conditions))
}

fn judge(artifact: Option<&Artifact>, failure: Option<&Condition>) -> Offer {
    match (artifact.cloned(), failure.map(|failure| failure.message.clone())) {
        (Some(artifact), None) => Offer::Ready(artifact),
        (Some(artifact), Some(cause)) => Offer::Stale(artifact, cause),
        (None, Some(cause)) => Offer::Failed(cause),
        (None, None) => Offer::Pending,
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
        // At generation 2: is it suspended, what has it observed, and its conditions with their generations.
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
            let found = offer(2, is_suspended, &serde_json::from_value(status.clone()).unwrap());
            assert!(format!("{found:?}").starts_with(expected), "{found:?} for {status}");
        }
    }
}
