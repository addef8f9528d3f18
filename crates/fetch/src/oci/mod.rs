//! OCIRepository: one layer of an artifact in a registry.
//!
//! The client is our own, since a pull is only three kinds of request, and these must go through the shared
//! downloader for its limits, its proxies, and its rule that no credentials follow a redirect.

mod address;
mod challenge;
mod image;
mod login;
mod registry;
mod signatures;

use std::collections::BTreeMap;
use std::sync::Arc;

use pawl_api::Key;
use pawl_api::meta::LocalRef;
use pawl_api::source::{Artifact, CloudProvider, LayerOperation, OciRepository, OciRepositorySpec};
use pawl_base::ReconcileError;
use pawl_base::memory::Reserved;
use pawl_base::tls::Trust;
use pawl_chart::Chart;
use pawl_identity::{Password, RegistryLogin};

use super::Fetcher;
use super::files::{self, Files};
use super::ignore::Rules;
use super::scratch::StagedFile;
use super::versions::{self, non_empty};
use crate::{Policy, Signable, Signers, Update};

pub(crate) use address::{Address, Reference};
pub use image::{Image, canonical_image_name};
pub(crate) use login::{Login, Scope};
pub(crate) use registry::{Access, Registry};

pub(crate) const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const LAYER_FAILED: &str = "OCIArtifactLayerOperationFailed";

/// The layer that an OCIRepository selects.
pub struct Pulled {
    pub revision: String,
    /// The manifest's digest.
    pub digest: String,
    pub annotations: BTreeMap<String, String>,
    pub layer: StagedFile,
    pub signers: Signers,
}

/// The fields with which an object says how to reach a registry.
struct RegistrySettings<'a> {
    secret: Option<&'a LocalRef>,
    certificates: Option<&'a LocalRef>,
    proxy: Option<&'a LocalRef>,
    account: Option<&'a str>,
    provider: CloudProvider,
    is_insecure: bool,
    timeout: pawl_api::Duration,
}

impl Fetcher {
    /// Pulls the selected layer, unless the manifest's digest shows that `current` is up to date.
    pub async fn pull_unless(
        &self,
        repository: &OciRepository,
        policy: &Policy,
        current: Option<Artifact>,
    ) -> Result<Update<Pulled>, ReconcileError> {
        let (mut registry, reference) = self.find_artifact(repository).await?;
        if let Some(current) = current
            && reference.revision(&registry.digest(&reference).await?) == current.revision
        {
            return Ok(Update::Unchanged(current));
        }
        self.pull_layer(&mut registry, &reference, &repository.spec, policy).await.map(Update::New)
    }

    async fn pull_once(&self, repository: &OciRepository) -> Result<Pulled, ReconcileError> {
        let policy = self.policy(&Key::of(repository), &repository.requirement()).await?;
        let (mut registry, reference) = self.find_artifact(repository).await?;
        self.pull_layer(&mut registry, &reference, &repository.spec, &policy).await
    }

    /// The revision of an OCIRepository and the chart in it, straight from its registry.
    pub async fn oci_chart(
        &self,
        repository: &OciRepository,
    ) -> Result<(String, Arc<Chart>), ReconcileError> {
        let pulled = self.pull_once(repository).await?;
        let staged = self.convert(pulled.layer, repository).await?;
        let chart = self.chart_in(&Key::of(repository).namespace, &staged).await;
        Ok((
            pulled.revision,
            chart.map_err(|cause| ReconcileError::transient(LAYER_FAILED, cause))?,
        ))
    }

    /// The files of an OCIRepository, straight from its registry.
    pub async fn oci_files(
        &self,
        repository: &OciRepository,
    ) -> Result<Reserved<Files>, ReconcileError> {
        self.extract(self.pull_once(repository).await?.layer, repository).await
    }

    async fn find_artifact(
        &self,
        repository: &OciRepository,
    ) -> Result<(Registry, Reference), ReconcileError> {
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
        let mut registry =
            self.open_registry(&Key::of(repository), Address::parse(&spec.url)?, settings).await?;
        let reference = choose(&mut registry, spec).await?;
        Ok((registry, reference))
    }

    async fn open_registry(
        &self,
        owner: &Key,
        address: Address,
        settings: RegistrySettings<'_>,
    ) -> Result<Registry, ReconcileError> {
        let RegistrySettings {
            secret,
            certificates,
            proxy,
            account,
            provider,
            is_insecure,
            timeout,
        } = settings;
        let mut secrets = Vec::from_iter(self.login_secret(owner, secret).await?);
        if let Some(account) = account.filter(|_| provider == CloudProvider::Generic) {
            match self.pull_secrets(&owner.refer(None, account)).await {
                Err(_) if self.user.is_some() => {}
                found => secrets.extend(found?),
            }
        }
        let mut route = self.route(owner, certificates, proxy).await?;
        // Whoever allows plain HTTP, and names no certificate, has asked for no proof of the server.
        if is_insecure && certificates.is_none() {
            route.trust = Trust::Anyone;
        }
        let login = Login::find(&secrets, &address, Scope::Path)?;
        let access = Access { login, route, allows_http: is_insecure, timeout };
        let access = self.or_cloud_login(access, &address, provider, (owner, account)).await?;
        Registry::open(self, address, access).await
    }

    /// Logs in with a cloud's identity if no Secret has a login. A command leaves that to the user's Docker settings.
    pub(crate) async fn or_cloud_login(
        &self,
        access: Access,
        address: &Address,
        provider: CloudProvider,
        (owner, account): (&Key, Option<&str>),
    ) -> Result<Access, ReconcileError> {
        if provider == CloudProvider::Generic
            || !matches!(access.login, Login::Anonymous)
            || self.user.is_some()
        {
            return Ok(access);
        }
        let origin =
            format!("{}://{}", if access.allows_http { "http" } else { "https" }, address.registry);
        let caller = self.identities.caller(&owner.namespace, account).through(&access.route);
        let login = caller.token(&RegistryLogin { provider, origin }).await;
        let Password { user, password } =
            login.map_err(|it| it.during(format!("provider {provider}")))?;
        Ok(Access { login: Login::Password { user, password }, ..access })
    }

    /// The tag is resolved once. The signature is checked for that manifest, and the layer is pulled by its digest.
    async fn pull_layer(
        &self,
        registry: &mut Registry,
        reference: &Reference,
        spec: &OciRepositorySpec,
        policy: &Policy,
    ) -> Result<Pulled, ReconcileError> {
        let (digest, manifest) = registry.manifest(reference).await?;
        let signers = self.verify_manifest(registry, &digest, policy).await?;
        let layer = manifest
            .layer(media_type(spec).as_slice())
            .map_err(|why| ReconcileError::transient(LAYER_FAILED, why))?;
        let layer = self.cached(&layer.digest, registry.blob(layer, files::MOST_MEBIBYTES)).await?;
        Ok(Pulled {
            revision: reference.revision(&digest),
            digest,
            annotations: manifest.into_annotations(),
            layer,
            signers,
        })
    }

    /// Makes a layer into the artifact's file.
    pub async fn convert(
        &self,
        layer: StagedFile,
        repository: &OciRepository,
    ) -> Result<StagedFile, ReconcileError> {
        match repository.spec.layer_selector.as_ref().and_then(|it| it.operation) {
            Some(LayerOperation::Copy) => Ok(layer),
            _ => self.pack(self.extract(layer, repository).await?).await,
        }
    }

    async fn extract(
        &self,
        layer: StagedFile,
        repository: &OciRepository,
    ) -> Result<Reserved<Files>, ReconcileError> {
        let (ignore, Key { namespace, .. }) = (repository.spec.ignore.clone(), Key::of(repository));
        let files = self.with_spool(&namespace, move |spool| {
            let packed = std::fs::File::open(&layer.path).map_err(ReconcileError::storage)?;
            let mut files = Files::unpack(packed, spool).map_err(|error| {
                ReconcileError::transient(
                    LAYER_FAILED,
                    format!("cannot extract the layer: {error}"),
                )
            })?;
            let rules = Rules::in_files(&files, ignore.as_deref(), spool.meter)?;
            files.retain(|path| !rules.ignores(path));
            Ok::<_, ReconcileError>(files)
        });
        files.await?.transpose()
    }
}

fn media_type(spec: &OciRepositorySpec) -> Option<&str> {
    non_empty(&spec.layer_selector.as_ref()?.media_type)
}

async fn choose(
    registry: &mut Registry,
    spec: &OciRepositorySpec,
) -> Result<Reference, ReconcileError> {
    let wanted = spec.reference.clone().unwrap_or_default();
    if let Some(digest) = non_empty(&wanted.digest) {
        return Reference::digest(digest);
    }
    let Some(range) = non_empty(&wanted.semver) else {
        return Reference::tag(non_empty(&wanted.tag).unwrap_or("latest"));
    };
    let range = versions::range("spec.ref.semver", range)?;
    let filter = regex::Regex::new(non_empty(&wanted.semver_filter).unwrap_or_default()).map_err(
        |error| {
            ReconcileError::stalled(
                "InvalidReference",
                format!("spec.ref.semverFilter is invalid: {error}"),
            )
        },
    )?;
    // A tag cannot hold the `+` of a version, so Helm writes `_`.
    let plus = if media_type(spec) == Some(CHART_LAYER) { "+" } else { "_" };
    let tags = registry.tags().await?;
    let tags = tags.iter().filter(|tag| filter.is_match(tag));
    let versions = tags.filter_map(|tag| Some((versions::parse(&tag.replace('_', plus))?, tag)));
    let none = || {
        ReconcileError::transient(
            registry::FAILED,
            format!("{} has no tag in the range {range}", registry.address),
        )
    };
    Reference::tag(versions::newest(&range, versions).pop().ok_or_else(none)?)
}
