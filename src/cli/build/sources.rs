//! The files of a source: from the checkout, from its server, or from an ArtifactGenerator.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use kube::Resource;
use pawl_api::Key;
use pawl_api::generator::ArtifactGenerator;
use pawl_api::source::{
    Bucket, GitRepository, GitRepositorySpec, HelmChart, HelmRepository, OciRepository,
};
use pawl_artifact::{SourceKind, sources_of_generator};
use pawl_base::memory::Reserved;
use pawl_cluster::Object;
use pawl_fetch::Files;
use pawl_fetch::generate::{self, Inputs, Recipe};
use serde::de::DeserializeOwned;

use super::catalog::Catalog;
use super::{count_failure, encrypted};
use crate::cli::output;

const UNKNOWN_REVISION: &str = "sha1:0000000000000000000000000000000000000000";

/// A revision, and its files.
type Snapshot = (String, Arc<Reserved<Files>>);

/// Each source that has been asked for. `None` while it is being made, so that a circle is noticed.
#[derive(Default)]
pub(super) struct Downloads(RefCell<HashMap<String, Option<Snapshot>>>);

impl Catalog {
    pub(super) async fn files(&self, kind: SourceKind, key: &Key) -> Result<Arc<Reserved<Files>>> {
        Ok(self.snapshot(kind, key).await?.1)
    }

    pub(super) async fn snapshot(&self, kind: SourceKind, key: &Key) -> Result<Snapshot> {
        let name = format!("{kind} {key}");
        if let Some(known) = self.downloads.0.borrow().get(&name) {
            return known.clone().with_context(|| format!("{name} is made from itself"));
        }
        self.downloads.0.borrow_mut().insert(name.clone(), None);
        let fetched = Box::pin(self.fetch(kind, key))
            .await
            .map(|(revision, files)| (revision, Arc::new(files)));
        match &fetched {
            Ok(snapshot) => self.downloads.0.borrow_mut().insert(name, Some(snapshot.clone())),
            Err(_) => self.downloads.0.borrow_mut().remove(&name),
        };
        fetched
    }

    async fn fetch(&self, kind: SourceKind, key: &Key) -> Result<(String, Reserved<Files>)> {
        let unknown = UNKNOWN_REVISION.to_owned();
        Ok(match kind {
            SourceKind::GitRepository => self.git_files(key).await?,
            SourceKind::Bucket => self.fetcher.bucket_files(&self.get::<Bucket>(key)?).await?,
            SourceKind::OciRepository => (unknown, self.fetcher.oci_files(&self.get(key)?).await?),
            SourceKind::ExternalArtifact => (unknown, self.generate(key).await?),
            SourceKind::HelmChart | SourceKind::HelmRepository => {
                bail!("the files of a {kind} exist only in a cluster")
            }
        })
    }

    async fn git_files(&self, key: &Key) -> Result<(String, Reserved<Files>)> {
        let repository = match self.find("GitRepository", key) {
            Some(_) => self.get(key)?,
            None => {
                output::progress(format_args!(
                    "! GitRepository {key} is not among the objects, and is taken to be the checkout"
                ));
                GitRepository::new(&key.name, GitRepositorySpec::default())
            }
        };
        let (spec, fetcher) = (&repository.spec, &self.fetcher);
        let (revision, mut checkout) = match self.is_checkout(key) {
            true => {
                (UNKNOWN_REVISION.to_owned(), fetcher.local_checkout(spec, &self.checkout.root)?)
            }
            false => fetcher.git_checkout(&repository).await?,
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
        self.known().iter().filter(move |it| {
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
        Ok(Some(self.fetcher.generate("", &recipe.artifact, &inputs).await?))
    }

    /// Makes all of its artifacts, since the controller publishes none if one fails.
    pub(super) async fn check_generator(&self, object: &Object) -> Result<()> {
        let (recipes, inputs) = self.recipes(&self.parse(object)?).await?;
        for recipe in recipes {
            self.fetcher.generate("", &recipe.artifact, &inputs).await?;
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

/// Checks each source against its CRD, and runs each generator. Returns how many failed.
pub(super) async fn check_all(catalog: &Catalog) -> usize {
    let mut failures = check_schemas::<GitRepository>(catalog)
        + check_schemas::<OciRepository>(catalog)
        + check_schemas::<HelmRepository>(catalog)
        + check_schemas::<HelmChart>(catalog)
        + check_schemas::<Bucket>(catalog);
    for object in catalog.all::<ArtifactGenerator>().filter(|it| !catalog.is_skipped(it)) {
        failures += count_failure(object, &catalog.check_generator(object).await);
    }
    failures
}

fn check_schemas<K: Resource<DynamicType = ()> + DeserializeOwned>(catalog: &Catalog) -> usize {
    let readable = catalog
        .all::<K>()
        .filter(|it| !catalog.is_skipped(it) && !encrypted::is_encrypted(it.body()));
    readable.map(|it| count_failure(it, &catalog.parse::<K>(it))).sum()
}
