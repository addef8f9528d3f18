//! HelmChart: keeps a chart from a repository, or from the files of another source.

use std::sync::Arc;

use kube::Resource;
use pawl_api::source::{Artifact, HelmChart, HelmChartStatus, HelmRepository};
use pawl_chart::Chart;

use super::build::{self, Built};
use super::index::Entry;
use super::pull::{self, NOT_FOUND};
use super::repository::is_oci;
use crate::cluster::Detail;
use crate::runtime::queue::Interests;
use crate::runtime::{Key, digest};
use crate::source::failure::Failure;
use crate::source::reconciler::{Fetch, Fetched, Pass};
use crate::source::stores::{Source, source_of};
use crate::source::{Offer, SourceKind, Sources};

const UNAVAILABLE: &str = "SourceUnavailable";
/// In the artifact's metadata: the digest of what it was made from, if that is not the artifact itself.
const ORIGIN: &str = "pawl.dev/origin-digest";

impl Fetch for HelmChart {
    fn interval(&self) -> Option<pawl_api::Duration> {
        Some(self.spec.interval)
    }

    async fn fetch(
        &self,
        status: &mut HelmChartStatus,
        pass: &mut Pass<'_>,
    ) -> Result<Fetched, Failure> {
        build::refuse_unsupported(self)?;
        match source_of(self) {
            (SourceKind::HelmRepository, key) => from_repository(self, &key, status, pass).await,
            (kind, key) => from_files(self, (kind, &key), status, pass).await,
        }
    }
}

async fn from_repository(
    chart: &HelmChart,
    key: &Key,
    status: &mut HelmChartStatus,
    pass: &mut Pass<'_>,
) -> Result<Fetched, Failure> {
    let (spec, sources) = (&chart.spec, pass.sources);
    let missing = || Failure::passing(UNAVAILABLE, format!("HelmRepository {key} does not exist"));
    let repository =
        pass.turn.interests.track(&sources.stores.repositories, key).ok_or_else(missing)?;
    pull::refuse_unsupported(&repository)?;
    let (entry, revision) = if is_oci(&repository) {
        let entry = sources.fetcher.find_chart(&repository, &spec.chart, &spec.version);
        (pass.turn.slot.idle(entry).await?, None)
    } else {
        let index = pass.input(SourceKind::HelmRepository, key, UNAVAILABLE)?;
        let is_seen = status.observed_source_artifact_revision.as_ref() == Some(&index.revision);
        if let Some(held) = pass.held.take_if(|_| is_seen) {
            return Ok(summary(chart, held, status));
        }
        (in_index(chart, &repository, &index, sources).await?, Some(index.revision))
    };
    let is_wanted = |held: &Artifact| match &*entry.digest {
        "" => held.revision == build::version(chart, &entry.version, None),
        wanted => digest::hex_of(origin(held)) == wanted,
    };
    let artifact = match pass.held.take().filter(is_wanted) {
        Some(held) => held,
        None => {
            let built =
                pass.turn.slot.idle(sources.fetcher.pull(chart, &repository, &entry)).await?;
            publish(built, status, pass).await?
        }
    };
    status.observed_source_artifact_revision = revision;
    Ok(summary(chart, artifact, status))
}

async fn in_index(
    chart: &HelmChart,
    repository: &HelmRepository,
    index: &Artifact,
    sources: &Sources,
) -> Result<Entry, Failure> {
    let index = sources.fetcher.stored_index(index).await.map_err(|cause| {
        let key = Key::of(repository);
        Failure::passing(
            UNAVAILABLE,
            format!("cannot read the index of HelmRepository {key}: {cause}"),
        )
    })?;
    index.find(&chart.spec.chart, &chart.spec.version).cloned().map_err(|error| {
        match repository.offer() {
            Offer::Stale(_, cause) => Failure::stalled(
                NOT_FOUND,
                format!("{error}; the index may be out of date: {cause}"),
            ),
            _ => Failure::stalled(NOT_FOUND, error),
        }
    })
}

async fn from_files(
    chart: &HelmChart,
    (kind, key): (SourceKind, &Key),
    status: &mut HelmChartStatus,
    pass: &mut Pass<'_>,
) -> Result<Fetched, Failure> {
    let (sources, source) = (pass.sources, pass.input(kind, key, UNAVAILABLE)?);
    let files = sources.files(&source).await.map_err(|cause| {
        Failure::passing(UNAVAILABLE, format!("cannot read the artifact of {kind} {key}: {cause}"))
    })?;
    let (package, content) = sources.fetcher.gather(chart, files).await?;
    let version = build::version(chart, &package.metadata.version, Some(&source.revision));
    let has_same_name = status.observed_chart_name.as_ref() == Some(&package.metadata.name);
    let artifact = match pass.held.take().filter(|held| has_same_name && held.revision == version) {
        Some(held) => held,
        None => {
            let repositories = sources.repositories_beside(key);
            let built =
                sources.fetcher.build(chart, package, version, content.clone(), &repositories);
            publish(pass.turn.slot.idle(built).await?, status, pass).await?
        }
    };
    status.observed_source_artifact_revision = Some(source.revision);
    let mut fetched = summary(chart, artifact, status);
    if origin(&fetched.artifact) != content {
        fetched.warning = Some("ChartChangeIgnored");
        fetched.message += "; its files have changed since, but that is not released without a new version in Chart.yaml";
    }
    Ok(fetched)
}

fn origin(artifact: &Artifact) -> &str {
    artifact.metadata.get(ORIGIN).unwrap_or(&artifact.digest)
}

async fn publish(
    built: Built,
    status: &mut HelmChartStatus,
    pass: &Pass<'_>,
) -> Result<Artifact, Failure> {
    let (name, version) = (&built.chart.metadata().name, &built.chart.metadata().version);
    let mut artifact = pass.publish(&format!("{name}-{version}.tgz"), version, built.draft).await?;
    if built.origin != artifact.digest {
        artifact.metadata.insert(ORIGIN.to_owned(), built.origin);
    }
    status.observed_chart_name = Some(name.clone());
    status.observed_values_files = built.values_files;
    Ok(artifact)
}

fn summary(chart: &HelmChart, artifact: Artifact, status: &HelmChartStatus) -> Fetched {
    let (reason, verb) = match artifact.metadata.contains_key(ORIGIN) {
        true => ("ChartPackageSucceeded", "packaged"),
        false => ("ChartPullSucceeded", "pulled"),
    };
    let name = status.observed_chart_name.as_ref().unwrap_or(&chart.spec.chart);
    let mut message = format!("{verb} '{name}' chart with version '{}'", artifact.revision);
    if !status.observed_values_files.is_empty() {
        message +=
            &format!(" and merged values files [{}]", status.observed_values_files.join(" "));
    }
    Fetched { artifact, reason, message, warning: None }
}

impl Sources {
    /// What a HelmChart asks for, for a command. The stores need not follow the cluster.
    pub(crate) async fn pull_once(&self, chart: &HelmChart) -> Result<Arc<Chart>, Failure> {
        let ((kind, key), Self { stores, fetcher, .. }) = (source_of(chart), self);
        let unreadable = |error| Failure::passing(UNAVAILABLE, error);
        stores.fetch(kind, &key).await.map_err(unreadable)?;
        let missing = || Failure::passing(UNAVAILABLE, format!("{kind} {key} does not exist"));
        if kind == SourceKind::HelmRepository {
            return fetcher
                .repository_chart(chart, &*stores.repositories.get(&key).ok_or_else(missing)?)
                .await;
        }
        let (revision, files) = if let Offer::Ready(artifact) =
            stores.offer(kind, &key, &mut Interests::detached().0)
            && let Ok(files) = self.files(&artifact).await
        {
            (artifact.revision, files)
        } else {
            // An artifact's URL often works only inside the cluster.
            let (revision, files) =
                match stores.git.get(&key).filter(|_| kind == SourceKind::GitRepository) {
                    Some(repository) => fetcher.git_files(&repository).await?,
                    None => {
                        fetcher
                            .bucket_files(&*stores.buckets.get(&key).ok_or_else(missing)?)
                            .await?
                    }
                };
            (revision, Arc::new(files))
        };
        let resource = self
            .cluster
            .resource(&HelmRepository::api_version(&()), "HelmRepository")
            .await
            .map_err(unreadable)?;
        let repositories = self
            .cluster
            .list(&resource, &key.namespace, "", Detail::Whole)
            .await
            .map_err(unreadable)?;
        let repositories: Vec<_> = repositories.into_iter().map(Arc::new).collect();
        fetcher.source_chart(chart, (&revision, files), &repositories).await
    }

    fn repositories_beside(&self, key: &Key) -> Vec<Arc<HelmRepository>> {
        self.stores.repositories.filter(|it| it.metadata.namespace.as_ref() == Some(&key.namespace))
    }
}
