//! Making a HelmChart's archive, with its dependencies, its values files and its version.

use std::sync::Arc;

use pawl_api::Key;
use pawl_api::meta::generation;
use pawl_api::source::{
    Artifact, HelmChart, HelmRepository, HelmRepositorySpec, ReconcileStrategy, RepositoryKind,
};
use pawl_base::memory::Reserved;
use pawl_base::{ReconcileError, digest, truncate};
use pawl_chart::{Chart, Dependency};

use super::index::Entry;
use super::package::{DEPENDENCY_FAILED, Package};
use super::pull;
use crate::files::{File, Files};
use crate::policy::UNVERIFIED;
use crate::scratch::StagedFile;
use crate::{Fetcher, Policy, Signable, Signers};

pub struct Built {
    pub staged: StagedFile,
    pub chart: Arc<Chart>,
    pub values_files: Vec<String>,
    /// The digest of the archive or files that the chart was built from.
    pub origin: String,
    pub signers: Signers,
}

impl Fetcher {
    /// Fetches a HelmChart's chart directly from its repository.
    pub async fn repository_chart(
        &self,
        chart: &HelmChart,
        repository: &HelmRepository,
    ) -> Result<Arc<Chart>, ReconcileError> {
        pull::refuse_unsupported(repository)?;
        let policy = self.policy(&Key::of(chart), &chart.requirement()).await?;
        let entry = self.find_chart(repository, &chart.spec.chart, &chart.spec.version).await?;
        Ok(self.pull(chart, repository, &entry, &policy).await?.chart)
    }

    /// Builds a HelmChart's chart from its source's files. `repositories` supply the credentials for dependencies.
    pub async fn source_chart(
        &self,
        chart: &HelmChart,
        (revision, files): (&str, Arc<Reserved<Files>>),
        repositories: &[Arc<HelmRepository>],
    ) -> Result<Arc<Chart>, ReconcileError> {
        let (package, origin) = self.gather(chart, files).await?;
        let version = version(chart, &package.metadata.version, Some(revision));
        Ok(self.build(chart, package, version, origin, repositories).await?.chart)
    }

    pub async fn pull(
        &self,
        chart: &HelmChart,
        repository: &HelmRepository,
        entry: &Entry,
        policy: &Policy,
    ) -> Result<Built, ReconcileError> {
        let (staged, loaded, signers) =
            self.download_chart(repository, (&chart.spec.chart, entry), policy).await?;
        let (origin, spec) = (staged.digest.clone(), chart.spec.clone());
        if spec.values_files.is_empty() {
            return Ok(Built { staged, chart: loaded, values_files: Vec::new(), origin, signers });
        }
        let archive = File::open(&staged.path).map_err(ReconcileError::storage)?;
        let namespace = Key::of(chart).namespace;
        let package =
            self.with_spool(&namespace, move |spool| Package::pulled(&archive, &spec, spool));
        let version = version(chart, &loaded.metadata().version, None);
        Ok(Built {
            signers,
            ..self.build(chart, package.await?.transpose()?, version, origin, &[]).await?
        })
    }

    /// Collects the chart's files from a source, and returns them with their digest.
    pub async fn gather(
        &self,
        chart: &HelmChart,
        files: Arc<Reserved<Files>>,
    ) -> Result<(Reserved<Package>, String), ReconcileError> {
        if chart.requirement().digest().is_some() {
            let message =
                "only a chart from a HelmRepository has a signature; verify its source instead";
            return Err(ReconcileError::stalled(UNVERIFIED, message));
        }
        let (spec, Key { namespace, .. }) = (chart.spec.clone(), Key::of(chart));
        let gathered = self.with_spool(&namespace, move |spool| {
            let package = Package::in_source(&files, &spec, spool)?;
            package.digest().map(|digest| (package, digest))
        });
        let Reserved { value: (package, digest), reservation } = gathered.await?.transpose()?;
        Ok((Reserved { value: package, reservation }, digest))
    }

    pub async fn build(
        &self,
        chart: &HelmChart,
        Reserved { value: mut package, reservation }: Reserved<Package>,
        version: String,
        origin: String,
        repositories: &[Arc<HelmRepository>],
    ) -> Result<Built, ReconcileError> {
        for dependency in std::mem::take(&mut package.missing) {
            let (name, file) =
                self.dependency(&dependency, repositories).await.map_err(|failure| {
                    failure
                        .transient_as(DEPENDENCY_FAILED)
                        .during(format!("dependency {}", dependency.name))
                })?;
            package.add(&format!("charts/{name}"), file)?;
        }
        let values_files = std::mem::take(&mut package.values_files);
        let staged = self.pack(Reserved { value: package.finish(&version)?, reservation }).await?;
        let chart = self
            .chart_in(&Key::of(chart).namespace, &staged)
            .await
            .map_err(|cause| ReconcileError::transient("ChartPackageError", cause))?;
        Ok(Built { staged, chart, values_files, origin, signers: Signers::new() })
    }

    /// Downloads a dependency, and returns its file name and archive.
    async fn dependency(
        &self,
        wanted: &Dependency,
        repositories: &[Arc<HelmRepository>],
    ) -> Result<(String, File), ReconcileError> {
        let url = wanted.repository.trim_end_matches('/');
        let known = repositories.iter().filter(|it| it.spec.url.trim_end_matches('/') == url);
        let repository = known.min_by_key(|it| &it.metadata.name).cloned().unwrap_or_else(|| {
            let mut spec = HelmRepositorySpec::default();
            (spec.url, spec.kind) =
                (url.to_owned(), url.starts_with("oci:").then_some(RepositoryKind::Oci));
            Arc::new(HelmRepository::new("", spec))
        });
        pull::refuse_unsupported(&repository)?;
        let entry = self.find_chart(&repository, &wanted.name, &wanted.version).await?;
        let (staged, chart, _) =
            self.download_chart(&repository, (&wanted.name, &entry), &Policy::default()).await?;
        let archive = File::open(&staged.path).map_err(ReconcileError::storage)?;
        Ok((format!("{}-{}.tgz", chart.metadata().name, chart.metadata().version), archive))
    }
}

/// The version of the built chart. A release upgrades when the version changes, so the source revision and the
/// generation are added as semver build metadata where they should cause an upgrade too.
pub fn version(chart: &HelmChart, own: &str, source_revision: Option<&str>) -> String {
    let revision =
        source_revision.filter(|_| chart.spec.reconcile_strategy == ReconcileStrategy::Revision);
    let mut build = Vec::from_iter(revision.map(|it| truncate(digest::hex_of(it), 12).to_owned()));
    if !chart.spec.values_files.is_empty() {
        build.push(generation(chart).max(1).to_string());
    }
    match pawl_semver::Version::parse(own) {
        Ok(parsed) if !build.is_empty() => {
            format!("{}+{}", parsed.to_string().split('+').next().unwrap_or(own), build.join("."))
        }
        _ => own.to_owned(),
    }
}

/// The version in the repository that an artifact was made of.
pub fn pulled_version<'a>(chart: &HelmChart, artifact: &'a Artifact) -> &'a str {
    let added_build =
        artifact.revision.split_once('+').filter(|_| !chart.spec.values_files.is_empty());
    added_build.map_or(&artifact.revision, |(version, _)| version)
}
