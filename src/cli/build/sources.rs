//! The files of a source: from the checkout, from its server, or from an ArtifactGenerator.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use pawl_api::Key;
use pawl_api::generator::ArtifactGenerator;
use pawl_api::source::{Bucket, GitRepository};
use pawl_artifact::{SourceKind, sources_of_generator};
use pawl_base::memory::Reserved;
use pawl_cluster::Object;
use pawl_fetch::Files;
use pawl_fetch::generate::{self, Inputs};

use super::catalog::Catalog;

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
        let unknown = format!("sha1:{:040}", 0);
        Ok(match kind {
            _ if self.is_checkout(kind, key) => (unknown, Files::from_folder(&self.checkout.root)?),
            SourceKind::GitRepository => {
                self.fetcher.git_files(&self.get::<GitRepository>(key)?).await?
            }
            SourceKind::Bucket => self.fetcher.bucket_files(&self.get::<Bucket>(key)?).await?,
            SourceKind::OciRepository => (unknown, self.fetcher.oci_files(&self.get(key)?).await?),
            SourceKind::ExternalArtifact => (unknown, self.generate(key).await?),
            SourceKind::HelmChart | SourceKind::HelmRepository => {
                bail!("the files of a {kind} exist only in a cluster")
            }
        })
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
        let (generator, mut inputs): (ArtifactGenerator, _) = (self.parse(object)?, Inputs::new());
        let spec = &generator.spec;
        if spec.path_pattern.is_none() && spec.artifacts.iter().all(|it| it.name != name) {
            return Ok(None);
        }
        generate::check(spec)?;
        for (source, (kind, key)) in spec.sources.iter().zip(sources_of_generator(&generator)) {
            inputs.insert(source.alias.clone(), self.files(kind, &key).await?);
        }
        let Some(recipe) =
            generate::recipes(spec, &inputs)?.into_iter().find(|it| it.artifact.name == name)
        else {
            return Ok(None);
        };
        Ok(Some(self.fetcher.generate("", &recipe.artifact, &inputs).await?))
    }
}
