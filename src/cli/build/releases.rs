//! Fetches and renders the charts of the HelmReleases in a catalog.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use pawl_api::Key;
use pawl_api::helm::{ChartKind, HelmRelease};
use pawl_api::source::{HelmChart, HelmRepository};
use pawl_artifact::{SourceKind, source_of_chart};
use pawl_base::{Data, blocking};
use pawl_chart::{Capabilities, Chart};
use pawl_cluster::Object;
use pawl_release::chart_object;
use pawl_release::offline::{self, ChartSource};

use super::catalog::Catalog;
use super::{count_failure, encrypted};
use crate::cli::host::HttpHost;
use crate::cli::output;

/// Returns how many failed.
pub(super) async fn render_all(catalog: &Catalog, capabilities: &Capabilities) -> usize {
    let mut failures = 0;
    for object in catalog.all::<HelmRelease>().filter(|it| !catalog.is_skipped(it)) {
        let job = prepare(object, catalog, capabilities).await;
        let may_blame_placeholders = match &job {
            Ok(_) => encrypted::is_encrypted(object.body()),
            Err(_) => encrypted::hides_more_than_values(object.body()),
        };
        match async { render(job?).await }.await {
            Ok(()) if may_blame_placeholders => output::progress(format_args!(
                "! {} is rendered with placeholders for its encrypted values",
                object.id
            )),
            Ok(()) => output::progress(format_args!("✔ {}", object.id)),
            Err(error) if may_blame_placeholders => output::progress(format_args!(
                "! {} is encrypted, and cannot be checked with placeholders: {error:#}",
                object.id
            )),
            failed => failures += count_failure(object, &failed),
        }
    }
    failures
}

async fn render(job: offline::Job) -> Result<()> {
    Ok(output::data(&blocking(move || job.run(Box::new(HttpHost))).await?)?)
}

async fn prepare(
    object: &Object,
    catalog: &Catalog,
    capabilities: &Capabilities,
) -> Result<offline::Job> {
    let fetcher = &catalog.fetcher;
    let mut release: HelmRelease = catalog.parse(object)?;
    ensure!(
        release.spec.chart.is_some() != release.spec.chart_ref.is_some(),
        "set exactly one of chart and chartRef"
    );
    let (own, mut values) = (Key::of(&release), offline::ValuesObjects::new());
    for source in &mut release.spec.values_from {
        let key = own.refer(None, &source.name);
        let found = catalog.find(&source.kind.to_string(), &key);
        // Only warn of a missing object, since Secrets are often not in the repository.
        if found.is_none() && !std::mem::replace(&mut source.optional, true) {
            output::progress(format_args!(
                "! {} is rendered without {} {key}",
                object.id, source.kind
            ));
        }
        let (data, unreadable) = found.map(|it| Data::readable_part(it.body())).unzip();
        for why in unreadable.into_iter().flatten() {
            output::progress(format_args!("! in {} {key}, {why}", source.kind));
        }
        values.insert((source.kind, source.name.clone()), data);
    }
    let (source, chart) = match chart_object(&release).context("it names no chart")? {
        (ChartKind::OciRepository, key) => {
            let (revision, chart) = fetcher.oci_chart(&catalog.get(&key)?).await?;
            let source = ChartSource::at_revision(&chart, &revision, catalog.gates);
            (source?, chart)
        }
        (ChartKind::HelmChart, key) => {
            let wanted = offline::chart_of(&release).map_or_else(|| catalog.get(&key), Ok)?;
            let chart = pull(&wanted, catalog).await?;
            (ChartSource::local(&chart), chart)
        }
        (ChartKind::ExternalArtifact, key) => {
            let files = catalog
                .generate(&key)
                .await
                .with_context(|| format!("cannot get ExternalArtifact {key}"))?;
            let chart = fetcher.chart_in("", &fetcher.pack(files).await?).await?;
            (ChartSource::local(&chart), chart)
        }
    };
    Ok(offline::Job {
        release,
        values,
        source,
        chart,
        capabilities: capabilities.clone(),
        gates: catalog.gates,
    })
}

async fn pull(chart: &HelmChart, catalog: &Catalog) -> Result<Arc<Chart>> {
    let ((kind, source), fetcher) = (source_of_chart(chart), &catalog.fetcher);
    if kind == SourceKind::HelmRepository {
        return Ok(fetcher.repository_chart(chart, &catalog.get(&source)?).await?);
    }
    let (revision, files) = catalog.snapshot(kind, &source).await?;
    let repositories = catalog.all::<HelmRepository>().filter_map(|it| catalog.parse(it).ok());
    let repositories: Vec<_> = repositories.map(Arc::new).collect();
    Ok(fetcher.source_chart(chart, (&revision, files), &repositories).await?)
}
