//! What a Kustomization is built from, gathered from the cluster.

use std::sync::Arc;

use pawl_api::helm::ValuesKind;
use pawl_api::kustomize::{Kustomization, ManifestsKind};
use pawl_api::source::Artifact;
use pawl_yaml::footprint;
use serde_json::Value;

use super::Syncs;
use super::build::{self, BUILD_FAILED, Built, Ingredients, entries};
use crate::cluster::Resource;
use crate::runtime::Key;
use crate::runtime::memory::{APPLIED_COPIES, Reserved};
use crate::runtime::obstacle::Obstacle;
use crate::runtime::queue::Interests;
use crate::source::{BuildFiles, Offer, SourceKind};

pub(super) const ARTIFACT_FAILED: &str = "ArtifactFailed";

pub(super) fn source_of(sync: &Kustomization) -> (SourceKind, Key) {
    let reference = &sync.spec.source_ref;
    let kind = match reference.kind {
        ManifestsKind::OciRepository => SourceKind::OciRepository,
        ManifestsKind::GitRepository => SourceKind::GitRepository,
        ManifestsKind::Bucket => SourceKind::Bucket,
        ManifestsKind::ExternalArtifact => SourceKind::ExternalArtifact,
    };
    (kind, Key::of(sync).refer(reference.namespace.as_deref(), &reference.name))
}

impl Syncs {
    pub(super) fn artifact(
        &self,
        sync: &Kustomization,
        interests: &mut Interests,
    ) -> Result<Artifact, Obstacle> {
        let (kind, key) = source_of(sync);
        self.options.check_reference(&Key::of(sync), &key)?;
        match self.sources.stores.offer(kind, &key, interests) {
            Offer::Ready(artifact) | Offer::Stale(artifact, _) => Ok(artifact),
            Offer::Pending => Err(Obstacle::expected(format!("waiting for {kind} {key}"))),
            Offer::Missing => {
                Err(Obstacle::watched(ARTIFACT_FAILED, format!("{kind} {key} does not exist")))
            }
            Offer::Failed(cause) => Err(Obstacle::watched(
                ARTIFACT_FAILED,
                format!("{kind} {key} is not ready: {cause}"),
            )),
        }
    }

    pub(super) async fn build(
        &self,
        sync: Arc<Kustomization>,
        artifact: &Artifact,
        ingredients: Ingredients,
    ) -> Result<Built, Obstacle> {
        Ok(self.build_reserved(sync, artifact, ingredients).await?.value)
    }

    /// With the memory that it takes to apply the objects.
    pub(super) async fn build_reserved(
        &self,
        sync: Arc<Kustomization>,
        artifact: &Artifact,
        ingredients: Ingredients,
    ) -> Result<Reserved<Built>, Obstacle> {
        let files = self.sources.files(artifact).await;
        let (files, gates) = (
            files.map_err(|cause| Obstacle::passing(ARTIFACT_FAILED, cause))?,
            self.options.feature_gates,
        );
        let namespace = Key::of(&*sync).namespace;
        let built = self.sources.memory().run(&namespace, move |meter| {
            let built =
                build::run(&BuildFiles(&files, meter), &sync.spec, ingredients.clone(), gates)?;
            let bytes: usize = built.objects.iter().map(|it| footprint::of_value(it.body())).sum();
            // A refusal is seen by the budget, which then throws the result away.
            _ = meter.settle(APPLIED_COPIES * bytes);
            Ok(built)
        });
        built.await?.transpose()
    }

    pub(super) async fn ingredients(
        &self,
        sync: &Kustomization,
        interests: &mut Interests,
    ) -> Result<Ingredients, Obstacle> {
        let (own, mut found) = (Key::of(sync), Ingredients::default());
        let mut read = async |kind: ValuesKind, name: &str, is_optional: bool| {
            let key = own.refer(None, name);
            let (home, resource) = (&self.access.home, Resource::of_values(kind));
            interests.add(|waker| home.subscribe(&resource, key.clone(), waker));
            match home.get::<Value>(&resource, &key).await {
                Ok(Some(object)) => Ok(object),
                Ok(None) if is_optional => Ok(Value::Null),
                Ok(None) => {
                    Err(Obstacle::watched(BUILD_FAILED, format!("{kind} {key} does not exist")))
                }
                Err(error) => Err(Obstacle::passing(
                    BUILD_FAILED,
                    format!("cannot read {kind} {key}: {error}"),
                )),
            }
        };
        for source in sync.spec.post_build.iter().flat_map(|post_build| &post_build.substitute_from)
        {
            found.add_variables(
                source.kind,
                &read(source.kind, &source.name, source.optional).await?,
            );
        }
        if let Some(decryption) = &sync.spec.decryption {
            let secret = decryption
                .secret_ref
                .as_ref()
                .filter(|_| decryption.service_account_name.is_none());
            let secret = secret.ok_or_else(|| Obstacle::unsupported("spec.decryption by a key service: give a secretRef with age keys, and no serviceAccountName"))?;
            found.keys = Some(entries(&read(ValuesKind::Secret, &secret.name, false).await?));
        }
        Ok(found)
    }
}
