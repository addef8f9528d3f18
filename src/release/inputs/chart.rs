//! A release's chart: the HelmChart that `spec.chart` stands for, and the artifact to render.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use pawl_api::helm::{ChartKind, ChartTemplate, HelmRelease, NAME_LABEL, NAMESPACE_LABEL};
use pawl_api::source::{Artifact, HelmChart, HelmChartSpec, SourceStatus, Verification};
use pawl_chart::Chart;
use pawl_semver::Version;
use serde::Deserialize;
use serde_json::json;

use crate::release::obstacle::Obstacle;
use crate::release::{MANAGER, Releases};
use crate::runtime::conditions::truncate;
use crate::runtime::queue::Interests;
use crate::runtime::store::generation;
use crate::runtime::{Key, digest};
use crate::source::{Availability, availability};

/// Enough to tell whether a release is in sync, without loading the chart.
pub(in crate::release) struct ChartSource {
    /// `None` for a chart that was not taken from a source.
    artifact: Option<Artifact>,
    pub(in crate::release) name: String,
    /// As the release will have it, which for an OCI artifact includes its digest.
    pub(in crate::release) version: String,
    pub(in crate::release) oci_digest: Option<String>,
}

impl ChartSource {
    pub(in crate::release) fn local(chart: &Chart) -> Self {
        let (name, version) = (chart.metadata().name.clone(), chart.metadata().version.clone());
        Self { artifact: None, name, version, oci_digest: None }
    }
}

/// The HelmChart that `spec.chart` stands for.
pub(crate) fn generated_chart(release: &HelmRelease) -> Option<Key> {
    let (key, template) = (Key::of(release), release.spec.chart.as_ref()?);
    Some(key.refer(
        template.spec.source_ref.namespace.as_deref(),
        &format!("{}-{}", key.namespace, key.name),
    ))
}

/// The object whose artifact is the release's chart.
pub(crate) fn chart_object(release: &HelmRelease) -> Option<(ChartKind, Key)> {
    let referenced = release.spec.chart_ref.as_ref().map(|reference| {
        (reference.kind, Key::of(release).refer(reference.namespace.as_deref(), &reference.name))
    });
    referenced.or_else(|| Some((ChartKind::HelmChart, generated_chart(release)?)))
}

impl Releases {
    /// Makes the generated HelmChart match `spec.chart`. `recorded` is `status.helmChart`.
    pub(in crate::release) async fn sync_chart(
        &self,
        release: &HelmRelease,
        recorded: &mut Option<String>,
    ) -> Result<(), Obstacle> {
        let wanted = generated_chart(release);
        if *recorded != wanted.as_ref().map(Key::to_string) {
            self.delete_chart(release, recorded.as_deref()).await?;
            *recorded = None;
        }
        let Some((key, template)) = wanted.zip(release.spec.chart.as_ref()) else { return Ok(()) };
        self.check_reference(release, &key)?;
        let (wanted, existing) =
            (from_template(release, template, &key), self.sources.charts.get(&key));
        if existing.as_ref().is_some_and(|existing| !is_for(existing, release)) {
            return Err(Obstacle::passing(
                "ArtifactFailed",
                format!("HelmChart {key} belongs to another HelmRelease"),
            ));
        }
        // A new generation may have dropped a label, which a comparison cannot tell from someone else's.
        let is_seen = release
            .status
            .as_ref()
            .is_some_and(|status| status.last_attempted_generation == generation(release));
        if !existing.is_some_and(|existing| {
            covers(&existing, &wanted) && (is_seen || covers(&wanted, &existing))
        }) {
            let applied = self.sources.charts.apply(&key, json!(wanted), MANAGER).await;
            applied.map_err(|error| {
                Obstacle::passing(
                    "ArtifactFailed",
                    format!("cannot apply HelmChart {key}: {error}"),
                )
            })?;
        }
        *recorded = Some(key.to_string());
        Ok(())
    }

    pub(in crate::release) async fn delete_chart(
        &self,
        release: &HelmRelease,
        name: Option<&str>,
    ) -> Result<(), Obstacle> {
        let key = name
            .and_then(|name| name.split_once('/'))
            .map(|(namespace, name)| Key::new(namespace, name));
        if let Some(key) = key
            .filter(|key| self.sources.charts.get(key).is_some_and(|chart| is_for(&chart, release)))
        {
            self.sources.charts.delete(&key).await?;
        }
        Ok(())
    }

    pub(super) async fn chart_source(
        &self,
        release: &HelmRelease,
        interests: &mut Interests,
    ) -> Result<ChartSource, Obstacle> {
        let neither = || {
            Obstacle::stalled(
                "ArtifactFailed",
                "set one of spec.chart and spec.chartRef".to_owned(),
            )
        };
        let (kind, key) = chart_object(release).ok_or_else(neither)?;
        self.check_reference(release, &key)?;
        let missing =
            || Obstacle::watched("ArtifactFailed", format!("{kind} {key} does not exist"));
        let source = match kind {
            ChartKind::HelmChart => {
                Source::of_chart(&*interests.track(&self.sources.charts, &key).ok_or_else(missing)?)
            }
            ChartKind::OciRepository | ChartKind::ExternalArtifact => {
                let unreadable = |error| {
                    Obstacle::passing(
                        "ArtifactFailed",
                        format!("cannot read {kind} {key}: {error}"),
                    )
                };
                let resource =
                    self.cluster().resource(&HelmChart::api_version(&()), &kind.to_string()).await;
                let resource = resource.map_err(unreadable)?;
                interests.add(|waker| self.cluster().subscribe(&resource, key.clone(), waker));
                self.cluster()
                    .get(&resource, &key)
                    .await
                    .map_err(unreadable)?
                    .ok_or_else(missing)?
            }
        };
        let artifact =
            match (kind, source.status.as_ref().and_then(|status| status.artifact.as_ref())) {
                // It has no observedGeneration: whoever publishes the artifact also writes the spec.
                (ChartKind::ExternalArtifact, Some(artifact)) => artifact,
                _ => match availability(
                    source.metadata.generation.unwrap_or_default(),
                    source.status.as_ref(),
                ) {
                    Availability::Ready(artifact) => artifact,
                    Availability::Pending => {
                        return Err(Obstacle::expected(format!("waiting for {kind} {key}")));
                    }
                    Availability::Failed(cause) => {
                        return Err(Obstacle::watched(
                            "SourceNotReady",
                            format!("{kind} '{key}' is not ready: {cause}"),
                        ));
                    }
                },
            }
            .clone();
        if let Some(name) = source.chart_name {
            return Ok(ChartSource {
                name,
                version: artifact.revision.clone(),
                artifact: Some(artifact),
                oci_digest: None,
            });
        }
        let chart = self.load_artifact(&artifact).await?;
        let (name, mut version) = (chart.metadata().name.clone(), chart.metadata().version.clone());
        let oci_digest = oci_digest(&artifact.revision)
            .filter(|_| kind != ChartKind::HelmChart)
            .map(str::to_owned);
        if let Some(oci_digest) = &oci_digest {
            let tracked = with_digest(&version, &artifact.revision, oci_digest)?;
            if !self.options.feature_gates.disable_chart_digest_tracking {
                version = tracked;
            }
        }
        Ok(ChartSource { artifact: Some(artifact), name, version, oci_digest })
    }

    /// The chart that a release would get, although its HelmChart may not exist yet or not match its spec.
    pub(in crate::release) async fn chart_for_preview(
        &self,
        release: &HelmRelease,
        interests: &mut Interests,
    ) -> Result<(ChartSource, Arc<Chart>), Obstacle> {
        let existing = match chart_object(release) {
            Some((ChartKind::HelmChart, key)) => self.sources.charts.fetch(&key).await?,
            _ => None,
        };
        let wanted = release
            .spec
            .chart
            .as_ref()
            .zip(generated_chart(release))
            .map(|(template, key)| from_template(release, template, &key));
        let outdated = wanted
            .filter(|wanted| existing.as_ref().is_none_or(|existing| !covers(existing, wanted)));
        let upstream = match outdated {
            Some(wanted) => wanted,
            None => {
                let source = self.chart_source(release, interests).await?;
                match (self.load_chart(&source).await, existing) {
                    (Ok(chart), _) => return Ok((source, chart)),
                    (Err(obstacle), None) => return Err(obstacle),
                    // An artifact's URL often works only inside the cluster.
                    (Err(_), Some(existing)) => {
                        let mut pinned = Arc::unwrap_or_clone(existing);
                        pinned.spec.version = source.version;
                        pinned
                    }
                }
            }
        };
        let chart = self
            .sources
            .pull_once(&upstream)
            .await
            .map_err(|cause| Obstacle::passing("ArtifactFailed", cause))?;
        Ok((ChartSource::local(&chart), chart))
    }

    pub(in crate::release) async fn load_chart(
        &self,
        source: &ChartSource,
    ) -> Result<Arc<Chart>, Obstacle> {
        let none = || Obstacle::passing("ArtifactFailed", "the chart has no artifact".to_owned());
        self.load_artifact(source.artifact.as_ref().ok_or_else(none)?).await
    }

    async fn load_artifact(&self, artifact: &Artifact) -> Result<Arc<Chart>, Obstacle> {
        let loaded = self.sources.chart(artifact).await;
        loaded.map_err(|cause| {
            Obstacle::passing("ArtifactFailed", format!("cannot load the chart: {cause}"))
        })
    }

    fn check_reference(&self, release: &HelmRelease, source: &Key) -> Result<(), Obstacle> {
        if self.options.no_cross_namespace_refs
            && release.namespace().as_ref() != Some(&source.namespace)
        {
            let namespace = &source.namespace;
            let message = format!(
                "cannot use a source in the namespace {namespace}: cross-namespace references are off"
            );
            return Err(Obstacle::stalled("AccessDenied", message));
        }
        Ok(())
    }
}

/// What all kinds of source have in common.
#[derive(Deserialize)]
struct Source {
    metadata: kube::core::ObjectMeta,
    status: Option<SourceStatus>,
    #[serde(skip)]
    chart_name: Option<String>,
}

impl Source {
    fn of_chart(chart: &HelmChart) -> Self {
        Self {
            metadata: chart.metadata.clone(),
            status: chart.status.as_ref().map(|status| status.source.clone()),
            chart_name: chart.status.as_ref().and_then(|status| status.observed_chart_name.clone()),
        }
    }
}

fn from_template(release: &HelmRelease, template: &ChartTemplate, key: &Key) -> HelmChart {
    let (from, mut spec) = (&template.spec, HelmChartSpec::default());
    spec.chart.clone_from(&from.chart);
    spec.version.clone_from(&from.version);
    spec.source_ref.kind = from.source_ref.kind;
    spec.source_ref.name.clone_from(&from.source_ref.name);
    spec.interval = from.interval.unwrap_or(release.spec.interval);
    spec.reconcile_strategy = from.reconcile_strategy;
    spec.values_files.clone_from(&from.values_files);
    spec.ignore_missing_values_files = from.ignore_missing_values_files;
    spec.verify = from.verify.clone().map(|signer| {
        let mut verification = Verification::default();
        verification.signer = signer;
        verification
    });
    let (mut chart, extra) =
        (HelmChart::new(&key.name, spec), template.metadata.clone().unwrap_or_default());
    chart.metadata.namespace = Some(key.namespace.clone());
    chart.labels_mut().extend(extra.labels.into_iter().chain(origin_labels(release)));
    chart.annotations_mut().extend(extra.annotations);
    chart
}

/// The labels by which `flux trace` finds the HelmRelease behind an object.
pub(in crate::release) fn origin_labels(release: &HelmRelease) -> [(String, String); 2] {
    let Key { namespace, name } = Key::of(release);
    // A label's value is shorter than a name can be.
    let name = truncate(&name, 63).trim_end_matches(['-', '.']);
    [(NAME_LABEL.to_owned(), name.to_owned()), (NAMESPACE_LABEL.to_owned(), namespace)]
}

/// The releases a-b/c and a/b-c give their charts the same name.
fn is_for(chart: &HelmChart, release: &HelmRelease) -> bool {
    origin_labels(release)
        .iter()
        .all(|(label, ours)| chart.labels().get(label).is_none_or(|value| value == ours))
}

/// Whether `chart` has the spec, labels and annotations of `part`. Anyone may suspend a chart.
fn covers(chart: &HelmChart, part: &HelmChart) -> bool {
    let mut spec = part.spec.clone();
    spec.suspend = chart.spec.suspend;
    chart.spec == spec
        && part.labels().iter().all(|(name, value)| chart.labels().get(name) == Some(value))
        && part
            .annotations()
            .iter()
            .all(|(name, value)| chart.annotations().get(name) == Some(value))
}

/// The digest in a revision of the form TAG@DIGEST or DIGEST.
fn oci_digest(revision: &str) -> Option<&str> {
    revision.rsplit('@').next().filter(|last| last.starts_with(digest::PREFIX))
}

/// The version with the digest as its build metadata, so that a tag that moves makes an upgrade.
fn with_digest(version: &str, revision: &str, oci_digest: &str) -> Result<String, Obstacle> {
    let refuse = |message| Obstacle::watched("ChartMutateError", message);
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
