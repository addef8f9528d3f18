//! HelmChart: keeps a chart from a repository, or from the files of another source.

use pawl_api::source::{Artifact, HelmChart, HelmChartStatus, HelmRepository};
use pawl_api::{Key, Reconciled};
use pawl_artifact::{
    Availability, SOURCE_UNAVAILABLE, Source, SourceKind, Sources, source_of_chart,
};
use pawl_base::{ReconcileError, digest};
use pawl_fetch::helm::Entry;
use pawl_fetch::helm::build::{self, Built};
use pawl_fetch::helm::pull::{self, NOT_FOUND};
use pawl_fetch::{Policy, Signers};

use super::reconciler::{Fetch, Fetched, Pass};

/// The metadata key for the digest of a packaged chart's input. Unset if the artifact is the pulled chart itself.
const ORIGIN: &str = "pawl.dev/origin-digest";

impl Fetch for HelmChart {
    fn interval(&self) -> pawl_api::Duration {
        self.spec.interval
    }

    async fn fetch(
        &self,
        status: &mut HelmChartStatus,
        pass: &mut Pass<'_>,
    ) -> Result<Fetched, ReconcileError> {
        match source_of_chart(self) {
            (SourceKind::HelmRepository, key) => from_repository(self, &key, status, pass).await,
            (kind, key) => from_files(self, (kind, &key), status, pass).await,
        }
    }

    async fn recheck(
        &self,
        artifact: &Artifact,
        sources: &Sources,
        policy: &Policy,
    ) -> Option<Signers> {
        let (repository, fetcher) =
            (sources.stores.repositories.get(&source_of_chart(self).1)?, &sources.fetcher);
        let entry = fetcher
            .find_chart(&repository, &self.spec.chart, build::pulled_version(self, artifact))
            .await
            .ok()?;
        let built = fetcher.pull(self, &repository, &entry, policy).await.ok()?;
        (built.origin == origin(artifact)).then_some(built.signers)
    }
}

async fn from_repository(
    chart: &HelmChart,
    key: &Key,
    status: &mut HelmChartStatus,
    pass: &mut Pass<'_>,
) -> Result<Fetched, ReconcileError> {
    let (spec, sources) = (&chart.spec, pass.sources);
    let missing = || {
        ReconcileError::transient(
            SOURCE_UNAVAILABLE,
            format!("HelmRepository {key} does not exist"),
        )
    };
    let repository =
        pass.subscriptions.track(&sources.stores.repositories, key).ok_or_else(missing)?;
    pull::refuse_unsupported(&repository)?;
    let (entry, revision) = if repository.is_static() {
        let entry = sources.fetcher.find_chart(&repository, &spec.chart, &spec.version);
        (pass.slot.idle(entry).await?, None)
    } else {
        let index = pass.input(SourceKind::HelmRepository, key, SOURCE_UNAVAILABLE)?;
        let is_seen = status.observed_source_artifact_revision.as_ref() == Some(&index.revision);
        if let Some(current) = pass.current.take_if(|_| is_seen) {
            return Ok(summary(chart, current, status));
        }
        (in_index(chart, &repository, &index, sources).await?, Some(index.revision))
    };
    let is_wanted = |current: &Artifact| match &*entry.digest {
        "" => current.revision == build::version(chart, &entry.version, None),
        wanted => digest::hex_of(origin(current)) == wanted,
    };
    let artifact = match pass.current.take().filter(is_wanted) {
        Some(current) => current,
        None => {
            let built = pass
                .slot
                .idle(sources.fetcher.pull(chart, &repository, &entry, &pass.checks.policy))
                .await?;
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
) -> Result<Entry, ReconcileError> {
    let index = sources.fetcher.stored_index(index).await.map_err(|cause| {
        let key = Key::of(repository);
        ReconcileError::transient(
            SOURCE_UNAVAILABLE,
            format!("cannot read the index of HelmRepository {key}: {cause}"),
        )
    })?;
    index.find(&chart.spec.chart, &chart.spec.version).cloned().map_err(|error| {
        match repository.availability() {
            Availability::Stale(_, cause) => ReconcileError::stalled(
                NOT_FOUND,
                format!("{error}; the index may be out of date: {cause}"),
            ),
            _ => ReconcileError::stalled(NOT_FOUND, error),
        }
    })
}

async fn from_files(
    chart: &HelmChart,
    (kind, key): (SourceKind, &Key),
    status: &mut HelmChartStatus,
    pass: &mut Pass<'_>,
) -> Result<Fetched, ReconcileError> {
    let (sources, source) = (pass.sources, pass.input(kind, key, SOURCE_UNAVAILABLE)?);
    let files = sources.files(&source).await.map_err(|cause| {
        ReconcileError::transient(
            SOURCE_UNAVAILABLE,
            format!("cannot read the artifact of {kind} {key}: {cause}"),
        )
    })?;
    let (package, content) = sources.fetcher.gather(chart, files).await?;
    let version = build::version(chart, &package.metadata.version, Some(&source.revision));
    let has_same_name = status.observed_chart_name.as_ref() == Some(&package.metadata.name);
    let artifact =
        match pass.current.take().filter(|current| has_same_name && current.revision == version) {
            Some(current) => current,
            None => {
                let repositories = sources
                    .stores
                    .repositories
                    .filter(|it| it.metadata.namespace.as_ref() == Some(&key.namespace));
                let built =
                    sources.fetcher.build(chart, package, version, content.clone(), &repositories);
                publish(pass.slot.idle(built).await?, status, pass).await?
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
) -> Result<Artifact, ReconcileError> {
    let (name, version) = (&built.chart.metadata().name, &built.chart.metadata().version);
    let mut artifact =
        pass.publish(&format!("{name}-{version}.tgz"), version, built.staged).await?;
    if built.origin != artifact.digest {
        artifact.metadata.insert(ORIGIN.to_owned(), built.origin);
    }
    status.observed_chart_name = Some(name.clone());
    status.observed_values_files = built.values_files;
    Ok(pass.checks.signed(artifact, &built.signers))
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
