//! Fetches and renders the charts of the HelmReleases in a catalog.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use pawl_api::Key;
use pawl_api::helm::{ChartKind, HelmRelease};
use pawl_api::source::{Bucket, GitRepository, HelmChart, HelmRepository, SourceKind};
use pawl_base::{Data, blocking};
use pawl_chart::{Capabilities, Chart};
use pawl_cluster::Object;
use pawl_fetch::{Fetcher, Files};
use pawl_release::chart_object;
use pawl_release::offline::{self, ChartSource};

use super::catalog::Catalog;
use crate::cli::host::HttpHost;
use crate::cli::output;

/// Returns how many failed.
pub(super) async fn render_all(catalog: &Catalog, capabilities: &Capabilities) -> Result<usize> {
    let fetcher = Fetcher::standalone();
    let mut failures = 0;
    for object in catalog.all::<HelmRelease>() {
        match render(object, catalog, &fetcher, capabilities).await {
            Ok(manifests) => {
                output::data(&manifests)?;
                output::progress(format_args!("✔ {}", object.id));
            }
            Err(error) => {
                output::progress(format_args!("✗ {}: {error:#}", object.id));
                failures += 1;
            }
        }
    }
    Ok(failures)
}

async fn render(
    object: &Object,
    catalog: &Catalog,
    fetcher: &Fetcher,
    capabilities: &Capabilities,
) -> Result<String> {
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
            let chart = pull(&wanted, catalog, fetcher).await?;
            (ChartSource::local(&chart), chart)
        }
        (ChartKind::ExternalArtifact, _) => bail!("an ExternalArtifact exists only in a cluster"),
    };
    let job = offline::Job {
        release,
        values,
        source,
        chart,
        capabilities: capabilities.clone(),
        gates: catalog.gates,
    };
    Ok(blocking(move || job.run(Box::new(HttpHost))).await?)
}

async fn pull(chart: &HelmChart, catalog: &Catalog, fetcher: &Fetcher) -> Result<Arc<Chart>> {
    let source = Key::of(chart).refer(None, &chart.spec.source_ref.name);
    let (revision, files) = match chart.spec.source_ref.kind {
        SourceKind::HelmRepository => {
            return Ok(fetcher.repository_chart(chart, &catalog.get(&source)?).await?);
        }
        SourceKind::GitRepository if catalog.is_checkout(&source) => {
            (format!("sha1:{:040}", 0), Files::from_folder(&catalog.checkout)?)
        }
        SourceKind::GitRepository => {
            fetcher.git_files(&catalog.get::<GitRepository>(&source)?).await?
        }
        SourceKind::Bucket => fetcher.bucket_files(&catalog.get::<Bucket>(&source)?).await?,
    };
    let repositories = catalog.all::<HelmRepository>().filter_map(|it| catalog.parse(it).ok());
    let repositories: Vec<_> = repositories.map(Arc::new).collect();
    Ok(fetcher.source_chart(chart, (&revision, Arc::new(files)), &repositories).await?)
}
