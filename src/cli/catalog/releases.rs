//! The chart and the values of a HelmRelease in a catalog.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pawl_api::Key;
use pawl_api::helm::{ChartKind, HelmRelease};
use pawl_api::source::{HelmChart, HelmRepository};
use pawl_artifact::{SourceKind, source_of_chart};
use pawl_base::Data;
use pawl_base::redact::Redactor;
use pawl_chart::{Capabilities, Chart};
use pawl_cluster::Object;
use pawl_release::offline::{self, ChartSource, ValuesObjects};
use pawl_release::{Proposal, chart_object};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Catalog, Missing, encrypted, is_a};

impl Catalog {
    /// All that it takes to render a HelmRelease with no cluster.
    pub(in crate::cli) async fn job(
        &self,
        object: &Object,
        capabilities: &Capabilities,
    ) -> Result<offline::Job> {
        let mut release: HelmRelease = self.parse(object)?;
        ensure!(
            release.spec.chart.is_some() != release.spec.chart_ref.is_some(),
            "set exactly one of chart and chartRef"
        );
        let (values, missing) = self.values(&release);
        // Only warn of a missing object, since Secrets are often not in the repository.
        missing
            .iter()
            .for_each(|name| self.warn(&object.id, format!("is rendered without {name}")));
        release
            .spec
            .values_from
            .iter_mut()
            .for_each(|it| it.optional |= values[&(it.kind, it.name.clone())].is_none());
        let ((source, chart), builds) =
            (self.chart(&release).await?, self.builds(object, &release));
        Ok(offline::Job {
            release,
            values,
            source,
            chart,
            builds,
            capabilities: capabilities.clone(),
            gates: self.settings.gates,
        })
    }

    /// For a preview in a cluster. `release` is `object` as the API server would store it.
    pub(in crate::cli) async fn proposal(
        &mut self,
        object: &Object,
        release: HelmRelease,
    ) -> Result<Proposal> {
        for source in &release.spec.values_from {
            self.load(source.kind, &Key::of(&release).refer(None, &source.name)).await;
        }
        let (values, missing) = self.values(&release);
        ensure!(missing.is_empty(), Missing(missing.join(", ")));
        let is_as_in_the_cluster = self
            .chart_sources(&release)
            .iter()
            .all(|(kind, key)| self.unchanged_source(*kind, key).is_some());
        let chart = if is_as_in_the_cluster { None } else { Some(self.chart(&release).await?) };
        let live = self.find_live("HelmRelease", &Key::of(&release));
        let live_values = live.map(|it| it.body()["spec"]["values"].clone()).unwrap_or_default();
        Ok(Proposal {
            chart,
            values,
            live_values,
            builds: self.builds(object, &release),
            release: Arc::new(release),
        })
    }

    /// The manifests that decide what a HelmRelease renders. `None` if files of the checkout do too.
    pub(in crate::cli) fn ingredients(&self, object: &Object) -> Option<Value> {
        let mut release =
            HelmRelease::deserialize(encrypted::with_placeholders(object.body())).ok()?;
        release.metadata.namespace = Some(self.key(object).namespace);
        let sources = Some(self.chart_sources(&release))
            .filter(|all| !all.iter().any(|(kind, key)| self.draws_on_checkout(*kind, key)))?;
        let values = release
            .spec
            .values_from
            .iter()
            .map(|it| (it.kind.to_string(), Key::of(&release).refer(None, &it.name)));
        let named = values.chain(sources.into_iter().map(|(kind, key)| (kind.to_string(), key)));
        Some(json!([
            object.body(),
            Vec::from_iter(named.map(|(kind, key)| self.find_built(&kind, &key).map(Object::body)))
        ]))
    }

    /// The objects of `valuesFrom`, and the names of those that are required and missing, or encrypted.
    fn values(&self, release: &HelmRelease) -> (ValuesObjects, Vec<String>) {
        let (mut values, mut missing) = (ValuesObjects::new(), Vec::new());
        for source in &release.spec.values_from {
            let (kind, key) = (source.kind.to_string(), Key::of(release).refer(None, &source.name));
            let data = self.find(&kind, &key).map(|object| {
                let (data, unreadable) = Data::readable_part(object.body());
                unreadable
                    .iter()
                    .for_each(|why| self.warn(&object.id, format!("is read in part: {why}")));
                data
            });
            let is_needed = !source.optional || self.find_built(&kind, &key).is_some();
            missing.extend((data.is_none() && is_needed).then(|| format!("{kind} {key}")));
            values.insert((source.kind, source.name.clone()), data);
        }
        (values, missing)
    }

    fn builds(&self, object: &Object, release: &HelmRelease) -> Vec<Redactor> {
        let sources = release.spec.values_from.iter();
        let objects = sources.filter_map(|it| {
            self.find(&it.kind.to_string(), &Key::of(release).refer(None, &it.name))
        });
        objects.chain([object]).map(|it| self.redactor(&it.id)).collect()
    }

    /// The sources through which the chart comes, except a HelmChart that is generated from `spec.chart`.
    fn chart_sources(&self, release: &HelmRelease) -> Vec<(SourceKind, Key)> {
        match (offline::chart_of(release), chart_object(release)) {
            (Some(generated), _) => vec![source_of_chart(&generated)],
            (None, Some((ChartKind::HelmChart, key))) => {
                let behind = self.get::<HelmChart>(&key).map(|it| source_of_chart(&it));
                behind.into_iter().chain([(SourceKind::HelmChart, key)]).collect()
            }
            (None, named) => Vec::from_iter(named.map(|(kind, key)| (kind.into(), key))),
        }
    }

    async fn chart(&self, release: &HelmRelease) -> Result<(ChartSource, Arc<Chart>)> {
        let (kind, key) = chart_object(release).context("it names no chart")?;
        let chart = match kind {
            ChartKind::OciRepository => {
                let (revision, chart) = self.fetcher().oci_chart(&self.get(&key)?).await?;
                return Ok((
                    ChartSource::at_revision(&chart, &revision, self.settings.gates)?,
                    chart,
                ));
            }
            ChartKind::HelmChart => {
                let wanted = offline::chart_of(release).map_or_else(|| self.get(&key), Ok)?;
                let existing = self
                    .find_live("HelmChart", &key)
                    .and_then(|it| HelmChart::deserialize(it.body()).ok());
                self.pull(&offline::succeeding(wanted, existing.as_ref())).await?
            }
            ChartKind::ExternalArtifact => {
                let files = self
                    .generate(&key)
                    .await
                    .with_context(|| format!("cannot get ExternalArtifact {key}"))?;
                self.fetcher().chart_in("", &self.fetcher().pack(files).await?).await?
            }
        };
        Ok((ChartSource::local(&chart), chart))
    }

    async fn pull(&self, chart: &HelmChart) -> Result<Arc<Chart>> {
        let ((kind, source), fetcher) = (source_of_chart(chart), self.fetcher());
        let name = json!([source.namespace, chart.metadata.generation, chart.spec]).to_string();
        if let Some(known) = self.downloads.charts.borrow().get(&name) {
            return Ok(known.clone());
        }
        let pulled = if kind == SourceKind::HelmRepository {
            fetcher.repository_chart(chart, &self.get(&source)?).await?
        } else {
            let (revision, files) = self.snapshot(kind, &source).await?;
            let repositories =
                self.built().iter().chain(&self.live).filter(|it| is_a::<HelmRepository>(&it.id));
            let repositories =
                Vec::from_iter(repositories.filter_map(|it| self.parse(it).ok().map(Arc::new)));
            fetcher.source_chart(chart, (&revision, files), &repositories).await?
        };
        self.downloads.charts.borrow_mut().insert(name, pulled.clone());
        Ok(pulled)
    }
}
