//! The files of a source: from the checkout, from its server, or from an ArtifactGenerator.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use kube::Resource;
use pawl_api::Key;
use pawl_api::generator::ArtifactGenerator;
use pawl_api::image::{ImagePolicy, ImageRepository, ImageUpdateAutomation};
use pawl_api::kustomize::Kustomization;
use pawl_api::notification::{Alert, Provider, Receiver};
use pawl_api::source::{
    Artifact, Bucket, GitRepository, GitRepositorySpec, HelmChart, HelmRepository, OciRepository,
};
use pawl_artifact::{SourceKind, Sources, sources_of_generator};
use pawl_base::memory::Reserved;
use pawl_chart::Chart;
use pawl_cluster::{Object, ObjectId};
use pawl_fetch::generate::{self, Inputs, Recipe};
use pawl_fetch::{Fetcher, Files};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::live::path_of;
use super::{Catalog, encrypted, is_a};

/// A revision, and its files.
type Snapshot = (String, Arc<Reserved<Files>>);

/// Each source that has been asked for. `None` while it is being made, so that a circle is noticed.
#[derive(Default)]
pub(super) struct Downloads {
    sources: RefCell<HashMap<String, Option<Snapshot>>>,
    /// By the spec of their HelmChart.
    pub(super) charts: RefCell<HashMap<String, Arc<Chart>>>,
}

/// Where sources come from. The catalogs of two commits share one, so that a branch cannot move between them.
pub(in crate::cli) struct Upstream {
    access: Access,
    /// By kind and spec.
    fetched: RefCell<HashMap<String, Snapshot>>,
}

enum Access {
    Standalone(Box<Fetcher>),
    Cluster(Arc<Sources>),
}

impl Upstream {
    pub(in crate::cli) fn standalone() -> Rc<Self> {
        Rc::new(Self {
            access: Access::Standalone(Fetcher::standalone().for_user().into()),
            fetched: RefCell::default(),
        })
    }

    pub(in crate::cli) fn of_cluster(sources: Arc<Sources>) -> Rc<Self> {
        Rc::new(Self { access: Access::Cluster(sources), fetched: RefCell::default() })
    }

    pub(super) fn fetcher(&self) -> &Fetcher {
        match &self.access {
            Access::Standalone(fetcher) => fetcher,
            Access::Cluster(sources) => &sources.fetcher,
        }
    }

    pub(super) fn cluster(&self) -> Option<&Sources> {
        match &self.access {
            Access::Standalone(_) => None,
            Access::Cluster(sources) => Some(sources),
        }
    }
}

impl Catalog {
    /// Whether the checkout stands in for a GitRepository. One that is not among the objects is taken to be the checkout.
    pub(super) fn is_checkout(&self, key: &Key) -> bool {
        let Some(checkout) = &self.checkout else { return false };
        if let Some(source) = &checkout.source {
            return *source == (SourceKind::GitRepository, key.clone());
        }
        let spec = |key: &Key| self.find("GitRepository", key).map(|it| &it.body()["spec"]);
        let kustomizations =
            self.built().iter().chain(&self.live).filter(|it| is_a::<Kustomization>(&it.id));
        let mut homes =
            kustomizations.filter(|it| path_of(it) == checkout.folder).filter_map(|object| {
                let source = &object.body()["spec"]["sourceRef"];
                spec(
                    &self.key(object).refer(source["namespace"].as_str(), source["name"].as_str()?),
                )
            });
        match spec(key) {
            Some(spec) => {
                checkout.stands_for(spec, homes.find(|home| checkout.is_of_repository(home)))
            }
            None => self.upstream.cluster().is_none(),
        }
    }

    /// The GitRepositories that follow a branch of this repository for which the checkout does not stand.
    pub(in crate::cli) fn other_branches(&self) -> impl Iterator<Item = (&ObjectId, String)> {
        let others = self.all::<GitRepository>().filter(|it| !self.is_checkout(&self.key(it)));
        others
            .filter_map(|it| Some((&it.id, self.checkout.as_ref()?.branch_of(&it.body()["spec"])?)))
    }

    /// Whether the checkout's files may go into a source.
    pub(super) fn draws_on_checkout(&self, kind: SourceKind, key: &Key) -> bool {
        self.checkout.as_ref().is_some_and(|checkout| match kind {
            _ if checkout.source == Some((kind, key.clone())) => true,
            SourceKind::GitRepository => {
                self.is_checkout(key)
                    || self
                        .find("GitRepository", key)
                        .is_some_and(|it| it.body()["spec"]["include"][0].is_object())
            }
            SourceKind::ExternalArtifact => self.generators_in(&key.namespace).next().is_some(),
            _ => false,
        })
    }

    /// The live source, if the commit leaves it and its files as they are.
    pub(super) fn unchanged_source(&self, kind: SourceKind, key: &Key) -> Option<&Object> {
        let live = self
            .find_live(&kind.to_string(), key)
            .filter(|_| !self.draws_on_checkout(kind, key))?;
        let is_same = |built: &Object| match kind {
            SourceKind::GitRepository => has_spec_of::<GitRepository>(built, live),
            SourceKind::OciRepository => has_spec_of::<OciRepository>(built, live),
            SourceKind::Bucket => has_spec_of::<Bucket>(built, live),
            SourceKind::HelmRepository => has_spec_of::<HelmRepository>(built, live),
            SourceKind::HelmChart => has_spec_of::<HelmChart>(built, live),
            SourceKind::ExternalArtifact => true,
        };
        self.find_built(&kind.to_string(), key).is_none_or(is_same).then_some(live)
    }

    pub(super) async fn files(&self, kind: SourceKind, key: &Key) -> Result<Arc<Reserved<Files>>> {
        Ok(self.snapshot(kind, key).await?.1)
    }

    pub(super) async fn snapshot(&self, kind: SourceKind, key: &Key) -> Result<Snapshot> {
        let name = format!("{kind} {key}");
        if let Some(known) = self.downloads.sources.borrow().get(&name) {
            return known.clone().with_context(|| format!("{name} is made from itself"));
        }
        self.downloads.sources.borrow_mut().insert(name.clone(), None);
        let fetched = Box::pin(self.fetch_once(kind, key)).await;
        match &fetched {
            Ok(snapshot) => {
                self.downloads.sources.borrow_mut().insert(name, Some(snapshot.clone()))
            }
            Err(_) => self.downloads.sources.borrow_mut().remove(&name),
        };
        fetched
    }

    async fn fetch_once(&self, kind: SourceKind, key: &Key) -> Result<Snapshot> {
        let source =
            self.find(&kind.to_string(), key).filter(|_| !self.draws_on_checkout(kind, key));
        let name = source.map(|it| format!("{kind} {key} {}", it.body()["spec"]));
        if let Some(known) =
            name.as_ref().and_then(|name| self.upstream.fetched.borrow().get(name).cloned())
        {
            return Ok(known);
        }
        let artifact = self
            .unchanged_source(kind, key)
            .and_then(|it| Artifact::deserialize(&it.body()["status"]["artifact"]).ok());
        // An artifact's URL often works only inside the cluster. Its revision is then fetched from upstream.
        if let Some((sources, artifact)) = self.upstream.cluster().zip(artifact.as_ref())
            && let Ok(files) = sources.files(artifact).await
        {
            return Ok((artifact.revision.clone(), files));
        }
        let (revision, files) =
            self.fetch(kind, key, artifact.as_ref().map(|it| &*it.revision)).await?;
        let snapshot = (revision, Arc::new(files));
        self.upstream.fetched.borrow_mut().extend(name.map(|name| (name, snapshot.clone())));
        Ok(snapshot)
    }

    async fn fetch(
        &self,
        kind: SourceKind,
        key: &Key,
        revision: Option<&str>,
    ) -> Result<(String, Reserved<Files>)> {
        let (fetcher, named) = (self.fetcher(), revision.unwrap_or_default().to_owned());
        let checkout = self.checkout.as_ref().filter(|it| it.source == Some((kind, key.clone())));
        Ok(match (kind, checkout) {
            (SourceKind::GitRepository, _) => self.git_files(key, revision).await?,
            (_, Some(checkout)) => {
                let spec = GitRepositorySpec::default();
                (
                    checkout.revision(),
                    fetcher.files_of(fetcher.local_checkout(&spec, &checkout.root)?, &spec).await?,
                )
            }
            (SourceKind::Bucket, _) => {
                let (found, files) = fetcher.bucket_files(&self.get::<Bucket>(key)?).await?;
                ensure!(
                    revision.is_none_or(|it| it == found),
                    "the bucket has changed since the controller fetched it"
                );
                (found, files)
            }
            (SourceKind::OciRepository, _) => {
                let mut repository: OciRepository = self.get(key)?;
                if let Some(digest) = revision.and_then(|it| it.rsplit('@').next()) {
                    repository.spec.reference.get_or_insert_default().digest =
                        Some(digest.to_owned());
                    repository.spec.verify = None;
                }
                (named, fetcher.oci_files(&repository).await?)
            }
            (SourceKind::ExternalArtifact, _) => (named, self.generate(key).await?),
            (SourceKind::HelmChart | SourceKind::HelmRepository, _) => {
                bail!("the files of a {kind} exist only in a cluster")
            }
        })
    }

    async fn git_files(
        &self,
        key: &Key,
        revision: Option<&str>,
    ) -> Result<(String, Reserved<Files>)> {
        let local = self.checkout.as_ref().filter(|_| self.is_checkout(key));
        let mut repository = match self.find("GitRepository", key) {
            None if local.is_some() => {
                let id =
                    ObjectId::new(&GitRepository::api_version(&()), "GitRepository", key.clone());
                self.warn(
                    &id,
                    "is not among the objects, and is taken to be the checkout".to_owned(),
                );
                GitRepository::new(&key.name, GitRepositorySpec::default())
            }
            _ => self.get(key)?,
        };
        if let Some(commit) = revision.and_then(|it| it.rsplit(':').next()) {
            repository.spec.reference.get_or_insert_default().commit = Some(commit.to_owned());
            // The controller has checked this revision, perhaps by a tag that is no longer named here.
            repository.spec.verify = None;
        }
        let (spec, fetcher) = (&repository.spec, self.fetcher());
        let (revision, mut checkout) = match local {
            Some(local) => (local.revision(), fetcher.local_checkout(spec, &local.root)?),
            None => fetcher.git_checkout(&repository).await?,
        };
        for include in &spec.include {
            let other = key.refer(None, &include.repository.name);
            let added = async {
                let files = self.files(SourceKind::GitRepository, &other).await?;
                anyhow::Ok(checkout.add_included(include, files).await??)
            };
            checkout =
                added.await.with_context(|| format!("cannot include GitRepository {other}"))?;
        }
        Ok((revision, fetcher.files_of(checkout, spec).await?))
    }

    pub(super) fn generators_in(&self, namespace: &str) -> impl Iterator<Item = &Object> {
        self.objects.iter().rev().chain(&self.live).filter(move |it| {
            it.id.kind == "ArtifactGenerator" && self.key(it).namespace == namespace
        })
    }

    pub(super) async fn generate(&self, key: &Key) -> Result<Reserved<Files>> {
        for object in self.generators_in(&key.namespace) {
            let files = self.generate_with(object, &key.name).await;
            if let Some(files) = files.with_context(|| object.id.to_string())? {
                return Ok(files);
            }
        }
        bail!("no ArtifactGenerator among the objects makes it")
    }

    /// `None` if the generator makes no artifact of that name.
    async fn generate_with(&self, object: &Object, name: &str) -> Result<Option<Reserved<Files>>> {
        let generator: ArtifactGenerator = self.parse(object)?;
        let spec = &generator.spec;
        if spec.path_pattern.is_none() && spec.artifacts.iter().all(|it| it.name != name) {
            return Ok(None);
        }
        let (recipes, inputs) = self.recipes(&generator).await?;
        let Some(recipe) = recipes.iter().find(|it| it.artifact.name == name) else {
            return Ok(None);
        };
        Ok(Some(self.fetcher().generate("", &recipe.artifact, &inputs).await?))
    }

    /// Makes all of its artifacts, since the controller publishes none if one fails.
    async fn check_generator(&self, object: &Object) -> Result<()> {
        let (recipes, inputs) = self.recipes(&self.parse(object)?).await?;
        for recipe in recipes {
            self.fetcher().generate("", &recipe.artifact, &inputs).await?;
        }
        Ok(())
    }

    async fn recipes(&self, generator: &ArtifactGenerator) -> Result<(Vec<Recipe>, Inputs)> {
        let (spec, mut inputs) = (&generator.spec, Inputs::new());
        generate::check(spec)?;
        for (source, (kind, key)) in spec.sources.iter().zip(sources_of_generator(generator)) {
            inputs.insert(source.alias.clone(), self.files(kind, &key).await?);
        }
        Ok((generate::recipes(spec, &inputs)?, inputs))
    }
}

/// Whether a manifest has the spec of a live object, once the defaults are filled in.
fn has_spec_of<K: DeserializeOwned + Serialize>(built: &Object, live: &Object) -> bool {
    let [built, live] =
        [built, live].map(|it| K::deserialize(it.body()).ok().map(|it| json!(it)["spec"].take()));
    built.is_some() && built == live
}

/// Checks each source and each object for notifications or images against its CRD, and runs each generator. Returns the failures.
pub(in crate::cli) async fn check_sources(catalog: &Catalog) -> Vec<(&Object, anyhow::Error)> {
    let mut failures = Vec::new();
    for object in catalog
        .built()
        .iter()
        .filter(|it| !catalog.is_skipped(it) && !encrypted::is_encrypted(it.body()))
    {
        let checked = match &object.id {
            id if is_a::<GitRepository>(id) => catalog.parse::<GitRepository>(object).map(drop),
            id if is_a::<OciRepository>(id) => catalog.parse::<OciRepository>(object).map(drop),
            id if is_a::<HelmRepository>(id) => catalog.parse::<HelmRepository>(object).map(drop),
            id if is_a::<HelmChart>(id) => catalog.parse::<HelmChart>(object).map(drop),
            id if is_a::<Bucket>(id) => catalog.parse::<Bucket>(object).map(drop),
            id if is_a::<Alert>(id) => catalog.parse::<Alert>(object).map(drop),
            id if is_a::<Provider>(id) => catalog.parse::<Provider>(object).map(drop),
            id if is_a::<Receiver>(id) => catalog.parse::<Receiver>(object).map(drop),
            id if is_a::<ImageRepository>(id) => catalog.parse::<ImageRepository>(object).map(drop),
            id if is_a::<ImagePolicy>(id) => catalog.parse::<ImagePolicy>(object).map(drop),
            id if is_a::<ImageUpdateAutomation>(id) => {
                catalog.parse::<ImageUpdateAutomation>(object).map(drop)
            }
            id if is_a::<ArtifactGenerator>(id) => catalog.check_generator(object).await,
            _ => Ok(()),
        };
        failures.extend(checked.err().map(|error| (object, error)));
    }
    failures
}
