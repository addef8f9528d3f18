//! HelmChart: keeps a copy of the newest chart in a range.

use std::sync::Arc;

use kube::Resource;
use pawl_api::meta::ConditionStatus;
use pawl_api::source::{
    Artifact, HelmChart, HelmChartStatus, HelmRepository, RepositoryKind, SourceKind, SourceStatus,
};
use pawl_chart::Chart;

use super::Sources;
use super::artifacts::{Draft, Folder};
use super::download::{Access, Request, printable};
use super::index::Entry;
use super::reconciler::{Availability, Failure, Fetched, Schedule, Source, availability};
use crate::runtime::conditions::Kind;
use crate::runtime::queue::Turn;
use crate::runtime::store::{Store, generation};
use crate::runtime::{Key, blocking, digest};

const LARGEST_CHART_MEBIBYTES: u64 = pawl_chart::MAX_ARCHIVE_BYTES as u64 >> 20;
const PULL_FAILED: &str = "ChartPullError";

pub(super) struct Charts {
    pub(super) sources: Arc<Sources>,
    pub(super) repositories: Arc<Store<HelmRepository>>,
}

impl Source for Charts {
    type Kind = HelmChart;
    type Status = HelmChartStatus;

    fn store(&self) -> &Store<HelmChart> {
        &self.sources.charts
    }

    fn schedule(chart: &HelmChart) -> Schedule {
        if chart.spec.suspend { Schedule::Suspended } else { Schedule::Every(chart.spec.interval) }
    }

    fn status(chart: &HelmChart) -> Option<&HelmChartStatus> {
        chart.status.as_ref()
    }

    fn common(status: &mut HelmChartStatus) -> &mut SourceStatus {
        &mut status.source
    }

    async fn fetch(
        &self,
        chart: &HelmChart,
        status: &mut HelmChartStatus,
        turn: &mut Turn,
    ) -> Result<Fetched, Failure> {
        let (spec, artifacts) = (&chart.spec, &self.sources.artifacts);
        refuse_unsupported(chart)?;
        let key = Key::of(chart).refer(None, &spec.source_ref.name);
        let missing = || {
            Failure::Passing("SourceUnavailable", format!("HelmRepository {key} does not exist"))
        };
        let repository = turn.interests.track(&self.repositories, &key).ok_or_else(missing)?;
        let index_artifact = index_of(&repository)?;
        let file = artifacts.file(&index_artifact.path).unwrap_or_default();
        let index = self.sources.index(&index_artifact.digest, file).await.map_err(|cause| {
            Failure::Passing(
                "SourceUnavailable",
                format!("cannot read the index of HelmRepository {key}: {cause}"),
            )
        })?;
        let entry = index.find(&spec.chart, &spec.version).map_err(|error| {
            let conditions =
                repository.status.as_ref().map_or(&[][..], |status| &status.conditions);
            let message = match Kind::Ready.find_if(ConditionStatus::False, conditions) {
                Some(failure) => {
                    format!("{error}; the index may be out of date: {}", failure.message)
                }
                None => error.to_string(),
            };
            Failure::Stalled("InvalidChartReference", message)
        })?;

        let previous = status.source.artifact.as_ref();
        let is_wanted = |held: &&Artifact| match &*entry.digest {
            "" => {
                held.revision == *entry.version
                    && status.source.observed_generation == generation(chart)
            }
            wanted => digest::hex_of(&held.digest) == wanted,
        };
        let artifact = match previous.filter(is_wanted).and_then(|held| artifacts.still_held(held))
        {
            Some(artifact) => artifact,
            None => {
                let (artifact, name) = self.pull(chart, &repository, entry, previous, turn).await?;
                status.observed_chart_name = Some(name);
                artifact
            }
        };
        status.observed_source_artifact_revision = Some(index_artifact.revision.clone());
        let message = format!("pulled '{}' chart with version '{}'", spec.chart, artifact.revision);
        Ok(Fetched { artifact, reason: "ChartPullSucceeded", message })
    }
}

impl Charts {
    /// Returns the new artifact, and the name in its Chart.yaml.
    async fn pull(
        &self,
        chart: &HelmChart,
        repository: &HelmRepository,
        entry: &Entry,
        previous: Option<&Artifact>,
        turn: &mut Turn,
    ) -> Result<(Artifact, String), Failure> {
        let (draft, loaded) =
            turn.slot.idle(self.sources.download_chart(repository, entry)).await?;
        let artifacts = &self.sources.artifacts;
        let (name, version) = (&loaded.metadata().name, &loaded.metadata().version);
        let file = format!("{name}-{version}.tgz");
        let published =
            artifacts.publish(Folder::of(chart), &file, version.clone(), draft, previous).await;
        Ok((published.map_err(Failure::storage)?, name.clone()))
    }
}

impl Sources {
    async fn download_chart(
        &self,
        repository: &HelmRepository,
        entry: &Entry,
    ) -> Result<(Draft, Arc<Chart>), Failure> {
        let request = self.request(repository, &entry.url, LARGEST_CHART_MEBIBYTES).await?;
        let draft = self.downloader.to_draft(&request, &self.artifacts).await;
        let draft = draft.map_err(|error| Failure::Passing(PULL_FAILED, error.to_string()))?;
        let url = printable(&request.url);
        if !entry.digest.is_empty() && digest::hex_of(&draft.digest) != &*entry.digest {
            let message = format!(
                "{url} has the digest {}, but the index says sha256:{}",
                draft.digest, entry.digest
            );
            return Err(Failure::Passing(PULL_FAILED, message));
        }
        let bytes = async { tokio::fs::read(&draft.path).await.map_err(|error| error.to_string()) };
        let loaded = self.load(&draft.digest, bytes).await;
        Ok((
            draft,
            loaded.map_err(|cause| Failure::Passing(PULL_FAILED, format!("{url}: {cause}")))?,
        ))
    }

    /// Fetches what a HelmChart asks for straight from its repository, and publishes nothing.
    pub(crate) async fn pull_once(&self, chart: &HelmChart) -> Result<Arc<Chart>, String> {
        let explain = |failure| match failure {
            Failure::Passing(_, message)
            | Failure::Stalled(_, message)
            | Failure::Waiting(message) => message,
        };
        refuse_unsupported(chart).map_err(explain)?;
        let key = Key::of(chart).refer(None, &chart.spec.source_ref.name);
        let read = async {
            let resource =
                self.cluster.resource(&HelmRepository::api_version(&()), "HelmRepository").await?;
            self.cluster.get::<HelmRepository>(&resource, &key).await
        };
        let repository = read
            .await
            .map_err(|error| error.to_string())?
            .ok_or_else(|| format!("HelmRepository {key} does not exist"))?;
        let (draft, _) = self.download_index(&repository).await.map_err(explain)?;
        let index = self.index(&draft.digest, draft.path.to_path_buf()).await?;
        let entry = index
            .find(&chart.spec.chart, &chart.spec.version)
            .map_err(|error| error.to_string())?;
        Ok(self.download_chart(&repository, entry).await.map_err(explain)?.1)
    }

    /// The chart in an artifact, from memory, from our own folder, or from whoever serves it.
    pub(crate) async fn chart(&self, artifact: &Artifact) -> Result<Arc<Chart>, String> {
        let bytes = async {
            if let Ok(bytes) =
                tokio::fs::read(self.artifacts.file(&artifact.path).unwrap_or_default()).await
                && digest::of(&bytes) == artifact.digest
            {
                return Ok(bytes);
            }
            let request = Request {
                url: artifact
                    .url
                    .parse()
                    .map_err(|error| format!("the artifact's URL is invalid: {error}"))?,
                most_mebibytes: LARGEST_CHART_MEBIBYTES,
                timeout: pawl_api::Duration::from_secs(60),
                access: Access::default(),
            };
            let bytes =
                self.downloader.to_memory(&request).await.map_err(|error| error.to_string())?;
            match digest::of(&bytes) {
                found if found == artifact.digest => Ok(bytes),
                found => Err(format!(
                    "the artifact has the digest {found}, but its source says {}",
                    artifact.digest
                )),
            }
        };
        self.load(&artifact.digest, bytes).await
    }

    async fn load(
        &self,
        digest: &str,
        bytes: impl Future<Output = Result<Vec<u8>, String>>,
    ) -> Result<Arc<Chart>, String> {
        let load = async {
            let bytes = bytes.await?;
            blocking(move || Chart::from_archive(&bytes))
                .await
                .map_err(|error| format!("not a valid chart: {error}"))
        };
        self.loaded_charts.get_or_load(digest, load).await
    }
}

fn refuse_unsupported(chart: &HelmChart) -> Result<(), Failure> {
    match &chart.spec {
        spec if spec.source_ref.kind != SourceKind::HelmRepository => {
            Err(Failure::unsupported(&format!("a spec.sourceRef of kind {}", spec.source_ref.kind)))
        }
        spec if spec.verify.is_some() => Err(Failure::unsupported("spec.verify")),
        spec if !spec.values_files.is_empty() => Err(Failure::unsupported("spec.valuesFiles")),
        _ => Ok(()),
    }
}

fn index_of(repository: &HelmRepository) -> Result<&Artifact, Failure> {
    let key = Key::of(repository);
    if repository.spec.kind == Some(RepositoryKind::Oci) {
        return Err(Failure::unsupported(&format!("`type: oci`, which HelmRepository {key} has")));
    }
    match availability(generation(repository), repository.status.as_ref()) {
        Availability::Ready(artifact) => Ok(artifact),
        // Suspending changes the generation, and then nothing catches up with it.
        Availability::Pending if repository.spec.suspend => {
            let artifact = repository.status.as_ref().and_then(|status| status.artifact.as_ref());
            artifact.ok_or_else(|| {
                Failure::Passing("SourceUnavailable", format!("HelmRepository {key} is suspended"))
            })
        }
        Availability::Pending => Err(Failure::Waiting(format!("waiting for HelmRepository {key}"))),
        Availability::Failed(cause) => Err(Failure::Passing(
            "SourceUnavailable",
            format!("HelmRepository {key} is not ready: {cause}"),
        )),
    }
}
