//! The HelmChart that is generated from `spec.chart`.

use kube::ResourceExt;
use pawl_api::Key;
use pawl_api::helm::{ChartTemplate, HelmRelease, NAME_LABEL, NAMESPACE_LABEL};
use pawl_api::meta::{KEYRING_SECRET, generation};
use pawl_api::source::{HelmChart, HelmChartSpec, Verification};
use pawl_base::ReconcileError;
use pawl_cluster::FieldManager;
use pawl_prune::marks::label_value;
use serde_json::json;

use super::ReleaseController;

pub(crate) fn generated_chart(release: &HelmRelease) -> Option<Key> {
    let (key, template) = (Key::of(release), release.spec.chart.as_ref()?);
    Some(key.refer(
        template.spec.source_ref.namespace.as_deref(),
        &format!("{}-{}", key.namespace, key.name),
    ))
}

/// The chart as the spec describes it.
pub fn chart_of(release: &HelmRelease) -> Option<HelmChart> {
    Some(from_template(release, release.spec.chart.as_ref()?, &generated_chart(release)?))
}

impl ReleaseController {
    /// Makes the generated HelmChart match `spec.chart`. `recorded` is `status.helmChart`.
    pub(crate) async fn sync_chart(
        &self,
        release: &HelmRelease,
        recorded: &mut Option<String>,
    ) -> Result<(), ReconcileError> {
        let wanted = generated_chart(release);
        if *recorded != wanted.as_ref().map(Key::to_string) {
            self.delete_chart(release, recorded.as_deref()).await?;
            *recorded = None;
        }
        let Some((key, template)) = wanted.zip(release.spec.chart.as_ref()) else { return Ok(()) };
        self.options.check_reference(&Key::of(release), &key)?;
        let (wanted, existing) =
            (from_template(release, template, &key), self.sources.stores.charts.get(&key));
        if existing.as_ref().is_some_and(|existing| !is_for(existing, release)) {
            return Err(ReconcileError::transient(
                "ArtifactFailed",
                format!("HelmChart {key} belongs to another HelmRelease"),
            ));
        }
        // A new generation may have dropped a label. That looks like a label added by someone else, so apply again.
        let is_seen = release
            .status
            .as_ref()
            .is_some_and(|status| status.last_attempted_generation == generation(release));
        if !existing.is_some_and(|existing| {
            let has_keyring = |chart: &HelmChart| chart.annotations().contains_key(KEYRING_SECRET);
            covers(&existing, &wanted)
                && (is_seen || covers(&wanted, &existing))
                && has_keyring(&existing) == has_keyring(&wanted)
        }) {
            let applied =
                self.sources.stores.charts.apply(&key, &json!(wanted), FieldManager::Helm).await;
            applied.map_err(|error| {
                ReconcileError::transient(
                    "ArtifactFailed",
                    format!("cannot apply HelmChart {key}: {error}"),
                )
            })?;
        }
        *recorded = Some(key.to_string());
        Ok(())
    }

    pub(crate) async fn delete_chart(
        &self,
        release: &HelmRelease,
        name: Option<&str>,
    ) -> Result<(), ReconcileError> {
        let key = name
            .and_then(|name| name.split_once('/'))
            .map(|(namespace, name)| Key::new(namespace, name));
        if let Some(key) = key.filter(|key| {
            self.sources.stores.charts.get(key).is_some_and(|chart| is_for(&chart, release))
        }) {
            self.sources.stores.charts.delete(&key).await?;
        }
        Ok(())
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
    let keyring = release.annotations().get_key_value(KEYRING_SECRET);
    chart.annotations_mut().extend(keyring.map(|(name, value)| (name.clone(), value.clone())));
    chart
}

/// The labels by which `flux trace` finds the HelmRelease behind an object.
pub(crate) fn origin_labels(release: &HelmRelease) -> [(String, String); 2] {
    let Key { namespace, name } = Key::of(release);
    let name = label_value(&name);
    [(NAME_LABEL.to_owned(), name.to_owned()), (NAMESPACE_LABEL.to_owned(), namespace)]
}

/// Whether the chart was generated for this HelmRelease. Names can collide: a-b/c and a/b-c both give a-b-c.
fn is_for(chart: &HelmChart, release: &HelmRelease) -> bool {
    origin_labels(release)
        .iter()
        .all(|(label, ours)| chart.labels().get(label).is_none_or(|value| value == ours))
}

/// Whether `chart` has the spec, labels and annotations of `part`. Ignores `suspend`, which anyone may set.
pub(crate) fn covers(chart: &HelmChart, part: &HelmChart) -> bool {
    let mut spec = part.spec.clone();
    spec.suspend = chart.spec.suspend;
    chart.spec == spec
        && part.labels().iter().all(|(name, value)| chart.labels().get(name) == Some(value))
        && part
            .annotations()
            .iter()
            .all(|(name, value)| chart.annotations().get(name) == Some(value))
}
