//! ImageRepository: the tags of an image, and what a policy asks about one of them.

use jiff::Timestamp;
use pawl_api::Key;
use pawl_api::image::ImageRepository;
use pawl_base::ReconcileError;
use serde::Deserialize;

use super::address::DOCKER_HUB;
use super::registry::{FAILED, Manifest};
use super::{Address, Reference, Registry, RegistrySettings};
use crate::policy::UNVERIFIED;
use crate::versions::non_empty;
use crate::{Fetcher, Policy};

const CREATED: &str = "org.opencontainers.image.created";

/// One conversation with an image's registry. `spec.timeout` is for all of it.
pub struct Image<'a> {
    fetcher: &'a Fetcher,
    registry: Registry,
}

#[derive(Deserialize)]
struct Config {
    created: String,
}

/// With the registry and `library/` spelled out, as Flux reports it.
pub fn canonical_image_name(image: &str) -> Result<String, ReconcileError> {
    let Address { registry, repository } = Address::of_image(image)?;
    Ok(format!(
        "{}/{repository}",
        if registry == DOCKER_HUB { "index.docker.io" } else { &registry }
    ))
}

impl Fetcher {
    pub async fn image(&self, repository: &ImageRepository) -> Result<Image<'_>, ReconcileError> {
        let spec = &repository.spec;
        let settings = RegistrySettings {
            secret: spec.secret_ref.as_ref(),
            certificates: spec.cert_secret_ref.as_ref(),
            proxy: spec.proxy_secret_ref.as_ref(),
            account: non_empty(&spec.service_account_name),
            provider: spec.provider,
            is_insecure: spec.insecure,
            timeout: spec.timeout(),
        };
        let address = Address::of_image(&spec.image)?;
        let registry = self.open_registry(&Key::of(repository), address, settings).await?;
        Ok(Image { fetcher: self, registry })
    }
}

impl Image<'_> {
    /// All pages or none. What is not a valid tag is left out, since tags end up in users' files.
    pub async fn tags(&mut self) -> Result<Vec<String>, ReconcileError> {
        let mut tags = self.registry.tags().await.map_err(as_read_failure)?;
        tags.retain(|tag| Reference::tag(tag).is_ok());
        Ok(tags)
    }

    /// `None` if the tag does not exist.
    pub async fn digest(&mut self, tag: &str) -> Result<Option<String>, ReconcileError> {
        let digest =
            self.registry.find_digest(&Reference::tag(tag)?).await.map_err(as_read_failure)?;
        let check = |digest: String| match Reference::digest(&digest) {
            Ok(_) => Ok(digest),
            Err(_) => Err(ReconcileError::transient(
                FAILED,
                format!("the registry gives no SHA-256 digest for {tag}"),
            )),
        };
        digest.map(check).transpose().map_err(as_read_failure)
    }

    /// The latest time of creation that the image states, in an annotation or in its configuration.
    pub async fn created(&mut self, digest: &str) -> Result<Option<Timestamp>, ReconcileError> {
        let annotated = |it: &Manifest| it.annotations.as_ref()?.get(CREATED)?.parse().ok();
        let read = async {
            let mut manifest = self.registry.document(&Reference::digest(digest)?).await?.1;
            let of_index = annotated(&manifest);
            if let Some(first) = manifest.manifests.iter().flatten().next() {
                manifest = self.registry.document(&first.reference()?).await?.1;
            }
            let config = match &manifest.config {
                Some(config) => {
                    serde_json::from_slice::<Config>(&self.registry.small_blob(config).await?).ok()
                }
                None => None,
            };
            Ok(of_index
                .max(annotated(&manifest))
                .max(config.and_then(|it| it.created.parse().ok())))
        };
        read.await.map_err(as_read_failure)
    }

    /// Why the policy refuses the image, if it does. An error means that the registry could not be asked.
    pub async fn refusal(
        &mut self,
        digest: &str,
        policy: &Policy,
    ) -> Result<Option<String>, ReconcileError> {
        match self.fetcher.verify_manifest(&mut self.registry, digest, policy).await {
            Ok(_) => Ok(None),
            Err(error) if error.reason == UNVERIFIED => Ok(Some(error.message)),
            Err(error) => Err(as_read_failure(error)),
        }
    }
}

/// Gives the registry's failures the reason that Flux has for an image.
fn as_read_failure(error: ReconcileError) -> ReconcileError {
    let reason = if error.reason == FAILED { "ReadOperationFailed" } else { error.reason };
    ReconcileError { reason, ..error }
}
