//! A release's chart: the artifact to render.

use std::sync::Arc;

use pawl_api::Key;
use pawl_api::helm::{ChartKind, HelmRelease};
use pawl_api::meta::KEYRING_SECRET;
use pawl_api::meta::generation;
use pawl_api::source::{Artifact, HelmChart};
use pawl_artifact::{Availability, Sources};
use pawl_base::{ErrorKind, ReconcileError, digest, truncate};
use pawl_chart::Chart;
use pawl_controller::{Gates, Subscriptions};
use pawl_semver::Version;

use crate::ReleaseController;
use crate::generated_chart::{chart_of, covers, generated_chart};

/// Enough to tell whether a release is in sync, without loading the chart.
#[derive(Clone)]
pub struct ChartSource {
    /// `None` for a chart that was not taken from a source.
    artifact: Option<Artifact>,
    pub(crate) name: String,
    /// The version that the release will record. For an OCI artifact it includes the digest.
    pub version: String,
    pub(crate) oci_digest: Option<String>,
}

impl ChartSource {
    /// Describes `chart` as a release would record it when its source is at `revision`.
    pub fn at_revision(
        chart: &Chart,
        revision: &str,
        gates: Gates,
    ) -> Result<Self, ReconcileError> {
        let mut source = Self::local(chart);
        if let Some(oci_digest) = oci_digest(revision) {
            let tracked = with_digest(&source.version, revision, oci_digest)?;
            if !gates.disable_chart_digest_tracking {
                source.version = tracked;
            }
            source.oci_digest = Some(oci_digest.to_owned());
        }
        Ok(source)
    }

    pub fn local(chart: &Chart) -> Self {
        let (name, version) = (chart.metadata().name.clone(), chart.metadata().version.clone());
        Self { artifact: None, name, version, oci_digest: None }
    }
}

/// The object whose artifact is the release's chart.
pub fn chart_object(release: &HelmRelease) -> Option<(ChartKind, Key)> {
    let referenced = release.spec.chart_ref.as_ref().map(|reference| {
        (reference.kind, Key::of(release).refer(reference.namespace.as_deref(), &reference.name))
    });
    referenced.or_else(|| Some((ChartKind::HelmChart, generated_chart(release)?)))
}

impl ReleaseController {
    pub(super) async fn chart_source(
        &self,
        release: &HelmRelease,
        subscriptions: &mut Subscriptions,
    ) -> Result<ChartSource, ReconcileError> {
        let neither = || {
            ReconcileError::stalled(
                "ArtifactFailed",
                "set one of spec.chart and spec.chartRef".to_owned(),
            )
        };
        let (kind, key) = chart_object(release).ok_or_else(neither)?;
        self.options.check_reference(&Key::of(release), &key)?;
        if release.spec.chart_ref.is_some()
            && kube::ResourceExt::annotations(release).contains_key(KEYRING_SECRET)
        {
            let message =
                format!("{KEYRING_SECRET} needs spec.chart; with chartRef, put it on a HelmChart");
            return Err(ReconcileError::stalled("VerificationError", message));
        }
        let artifact = match self.sources.stores.availability(kind.into(), &key, subscriptions) {
            Availability::Ready(artifact) | Availability::Stale(artifact, _) => artifact,
            Availability::Pending => {
                return Err(ReconcileError::waiting(format!("waiting for {kind} {key}")));
            }
            Availability::Missing => {
                return Err(ReconcileError::blocked(
                    "ArtifactFailed",
                    format!("{kind} {key} does not exist"),
                ));
            }
            Availability::Failed(cause) => {
                let message = format!("{kind} '{key}' is not ready: {cause}");
                return Err(ReconcileError::blocked("SourceNotReady", message));
            }
        };
        let described =
            self.sources.stores.charts.get(&key).filter(|_| kind == ChartKind::HelmChart);
        let status = described.as_ref().and_then(|chart| chart.status.as_ref());
        let status = status.filter(|status| status.source.artifact.as_ref() == Some(&artifact));
        let source = match status.and_then(|status| status.observed_chart_name.clone()) {
            Some(name) => ChartSource {
                artifact: None,
                name,
                version: artifact.revision.clone(),
                oci_digest: None,
            },
            None => ChartSource::at_revision(
                &*self.load_artifact(&artifact).await?,
                &artifact.revision,
                self.options.feature_gates,
            )?,
        };
        Ok(ChartSource { artifact: Some(artifact), ..source })
    }

    /// The HelmChart that `spec.chart` asks for, if the cluster lacks it or has it with another spec.
    async fn outdated_chart(
        &self,
        release: &HelmRelease,
    ) -> Result<Option<HelmChart>, ReconcileError> {
        let (stores, Some((kind, key))) = (&self.sources.stores, chart_object(release)) else {
            return Ok(None);
        };
        stores.fetch(kind.into(), &key).await?;
        let existing = stores.charts.get(&key);
        let outdated = chart_of(release)
            .filter(|wanted| existing.as_ref().is_none_or(|existing| !covers(existing, wanted)));
        Ok(outdated.map(|wanted| succeeding(wanted, existing.as_deref())))
    }

    pub(crate) async fn source_for_preview(
        &self,
        release: &HelmRelease,
        subscriptions: &mut Subscriptions,
    ) -> Result<ChartSource, ReconcileError> {
        if self.outdated_chart(release).await?.is_none()
            && let Ok(source) = self.chart_source(release, subscriptions).await
        {
            return Ok(source);
        }
        Ok(self.chart_for_preview(release, subscriptions).await?.0)
    }

    /// The chart that a release would get, although its HelmChart may not exist yet or not match its spec.
    pub(crate) async fn chart_for_preview(
        &self,
        release: &HelmRelease,
        subscriptions: &mut Subscriptions,
    ) -> Result<(ChartSource, Arc<Chart>), ReconcileError> {
        let (Sources { stores, fetcher, .. }, object) = (&*self.sources, chart_object(release));
        let outdated = self.outdated_chart(release).await?;
        let key_of =
            |wanted| object.as_ref().filter(|(kind, _)| *kind == wanted).map(|(_, key)| key);
        let existing = key_of(ChartKind::HelmChart).and_then(|key| stores.charts.get(key));
        let failed = |cause: String| ReconcileError::transient("ArtifactFailed", cause);
        let upstream = match outdated {
            Some(wanted) => wanted,
            None => {
                let served = async {
                    let source = self.chart_source(release, subscriptions).await?;
                    self.load_chart(&source).await.map(|chart| (source, chart))
                };
                // An artifact's URL often works only inside the cluster.
                let error = match served.await {
                    Err(error) if error.kind == ErrorKind::Transient => error,
                    other => return other,
                };
                if let Some(repository) =
                    key_of(ChartKind::OciRepository).and_then(|key| stores.oci.get(key))
                {
                    let pulled = fetcher.oci_chart(&repository).await;
                    let (revision, chart) = pulled.map_err(|cause| failed(cause.to_string()))?;
                    return Ok((
                        ChartSource::at_revision(&chart, &revision, self.options.feature_gates)?,
                        chart,
                    ));
                }
                pinned(Arc::unwrap_or_clone(existing.ok_or(error)?))
            }
        };
        let chart =
            self.sources.pull_once(&upstream).await.map_err(|cause| failed(cause.to_string()))?;
        Ok((ChartSource::local(&chart), chart))
    }

    pub(crate) async fn load_chart(
        &self,
        source: &ChartSource,
    ) -> Result<Arc<Chart>, ReconcileError> {
        let none =
            || ReconcileError::transient("ArtifactFailed", "the chart has no artifact".to_owned());
        self.load_artifact(source.artifact.as_ref().ok_or_else(none)?).await
    }

    async fn load_artifact(&self, artifact: &Artifact) -> Result<Arc<Chart>, ReconcileError> {
        let loaded = self.sources.chart(artifact).await;
        loaded.map_err(|cause| {
            ReconcileError::transient("ArtifactFailed", format!("cannot load the chart: {cause}"))
        })
    }
}

/// Gives a HelmChart the generation that it would get in place of `existing`, since that can be a part of its version.
pub fn succeeding(mut chart: HelmChart, existing: Option<&HelmChart>) -> HelmChart {
    chart.metadata.generation =
        existing.map(|it| generation(it) + i64::from(it.spec != chart.spec));
    chart
}

/// Pins `spec.version` to the version of the HelmChart's current artifact.
fn pinned(mut chart: HelmChart) -> HelmChart {
    if let Some(artifact) = chart.status.as_ref().and_then(|status| status.source.artifact.as_ref())
    {
        chart.spec.version = pawl_fetch::helm::build::pulled_version(&chart, artifact).to_owned();
    }
    chart
}

/// The digest in a revision of the form TAG@DIGEST or DIGEST.
fn oci_digest(revision: &str) -> Option<&str> {
    revision.rsplit('@').next().filter(|last| last.starts_with(digest::PREFIX))
}

/// The version with the digest as its build metadata, so that a tag that moves makes an upgrade.
fn with_digest(version: &str, revision: &str, oci_digest: &str) -> Result<String, ReconcileError> {
    let refuse = |message| ReconcileError::blocked("ChartMutateError", message);
    let parsed = Version::parse(version)
        .map_err(|_| refuse(format!("the chart's version {version:?} is not semver")))?;
    if let Some((tag, _)) = revision.split_once('@')
        && Version::parse_strict(tag.trim_start_matches('v').replace('_', "+").as_str())
            .is_ok_and(|tag| tag.cmp(&parsed).is_ne())
    {
        return Err(refuse(format!(
            "the artifact's tag {tag} does not match the chart's version {version}"
        )));
    }
    let normalised = parsed.to_string();
    Ok(format!(
        "{}+{}",
        normalised.split('+').next().unwrap_or_default(),
        truncate(digest::hex_of(oci_digest), 12)
    ))
}
