//! OCIRepository: one layer of an artifact in a registry.

mod address;
mod challenge;
mod login;
mod registry;

use std::collections::BTreeMap;
use std::sync::Arc;

use pawl_api::source::{
    Artifact, CloudProvider, LayerOperation, OciRepository, OciRepositorySpec, OciRepositoryStatus,
};
use pawl_chart::Chart;

use super::Fetcher;
use super::failure::Failure;
use super::files::{self, Files};
use super::ignore::Rules;
use super::reconciler::{Fetch, Fetched, Pass, Update};
use super::scratch::Draft;
use super::versions::{self, given};
use crate::runtime::Key;
pub(super) use address::{Address, Reference};
pub(super) use login::Login;
pub(super) use registry::{Access, Registry};

pub(super) const CHART_LAYER: &str = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
const LAYER_FAILED: &str = "OCIArtifactLayerOperationFailed";

struct Pulled {
    revision: String,
    digest: String,
    annotations: BTreeMap<String, String>,
    layer: Draft,
}

impl Fetch for OciRepository {
    fn interval(&self) -> Option<pawl_api::Duration> {
        Some(self.spec.interval)
    }

    async fn fetch(
        &self,
        status: &mut OciRepositoryStatus,
        pass: &mut Pass<'_>,
    ) -> Result<Fetched, Failure> {
        let (fetcher, held) = (&pass.sources.fetcher, pass.held.take());
        let pull = async {
            let (mut registry, reference) = fetcher.find_artifact(self).await?;
            if let Some(held) = held
                && reference.revision(&registry.digest(&reference).await?) == held.revision
            {
                return Ok(Update::Unchanged(held));
            }
            pull(&mut registry, &reference, &self.spec).await.map(Update::New)
        };
        let artifact = match pass.turn.slot.idle(pull).await? {
            Update::Unchanged(held) => held,
            Update::New(Pulled { revision, digest, annotations, layer }) => {
                let draft = fetcher.convert(layer, self).await?;
                let artifact = pass.publish(&format!("{digest}.tar.gz"), &revision, draft).await?;
                Artifact { metadata: annotations, ..artifact }
            }
        };
        status.observed_ignore.clone_from(&self.spec.ignore);
        status.observed_layer_selector.clone_from(&self.spec.layer_selector);
        Ok(Fetched::stored(artifact))
    }
}

impl Fetcher {
    /// The revision of an OCIRepository and the chart in it, straight from its registry.
    pub(crate) async fn oci_chart(
        &self,
        repository: &OciRepository,
    ) -> Result<(String, Arc<Chart>), Failure> {
        let (mut registry, reference) = self.find_artifact(repository).await?;
        let pulled = pull(&mut registry, &reference, &repository.spec).await?;
        let draft = self.convert(pulled.layer, repository).await?;
        let chart = self.chart_in(&Key::of(repository).namespace, &draft).await;
        Ok((pulled.revision, chart.map_err(|cause| Failure::passing(LAYER_FAILED, cause))?))
    }

    async fn find_artifact(
        &self,
        repository: &OciRepository,
    ) -> Result<(Registry, Reference), Failure> {
        let (spec, key) = (&repository.spec, Key::of(repository));
        if spec.verify.is_some() {
            return Err(Failure::unsupported("spec.verify"));
        }
        if spec.provider != CloudProvider::Generic {
            return Err(Failure::unsupported(format!("spec.provider: {}", spec.provider)));
        }
        let address = Address::parse(&spec.url)?;
        let mut secrets = Vec::from_iter(self.secret(&key, spec.secret_ref.as_ref()).await?);
        if let Some(account) = given(&spec.service_account_name) {
            secrets.extend(self.pull_secrets(&key.refer(None, account)).await?);
        }
        let access = Access {
            login: Login::find(&secrets, &address)?,
            route: self
                .route(&key, spec.cert_secret_ref.as_ref(), spec.proxy_secret_ref.as_ref())
                .await?,
            allows_http: spec.insecure,
            timeout: spec.timeout(),
        };
        let mut registry = Registry::open(self, address, access).await?;
        let reference = choose(&mut registry, spec).await?;
        Ok((registry, reference))
    }

    /// Makes a layer into the artifact's file.
    async fn convert(&self, layer: Draft, repository: &OciRepository) -> Result<Draft, Failure> {
        let (spec, Key { namespace, .. }) = (&repository.spec, Key::of(repository));
        if spec.layer_selector.as_ref().and_then(|it| it.operation) == Some(LayerOperation::Copy) {
            return Ok(layer);
        }
        let ignore = spec.ignore.clone();
        let files = self.with_spool(&namespace, move |spool| {
            let packed = std::fs::File::open(&layer.path).map_err(Failure::storage)?;
            let mut files = Files::unpack(packed, spool).map_err(|error| {
                Failure::passing(LAYER_FAILED, format!("cannot extract the layer: {error}"))
            })?;
            let rules = Rules::in_files(&files, ignore.as_deref(), spool.meter)?;
            files.retain(|path| !rules.ignores(path));
            Ok::<_, Failure>(files)
        });
        self.pack(files.await?.transpose()?).await
    }
}

fn media_type(spec: &OciRepositorySpec) -> Option<&str> {
    given(&spec.layer_selector.as_ref()?.media_type)
}

async fn choose(registry: &mut Registry, spec: &OciRepositorySpec) -> Result<Reference, Failure> {
    let wanted = spec.reference.clone().unwrap_or_default();
    if let Some(digest) = given(&wanted.digest) {
        return Reference::digest(digest);
    }
    let Some(range) = given(&wanted.semver) else {
        return Reference::tag(given(&wanted.tag).unwrap_or("latest"));
    };
    let range = versions::range("spec.ref.semver", range)?;
    let filter =
        regex::Regex::new(given(&wanted.semver_filter).unwrap_or_default()).map_err(|error| {
            Failure::stalled(
                "InvalidReference",
                format!("spec.ref.semverFilter is invalid: {error}"),
            )
        })?;
    // A tag cannot hold the `+` of a version, so Helm writes `_`.
    let plus = if media_type(spec) == Some(CHART_LAYER) { "+" } else { "_" };
    let tags = registry.tags().await?;
    let tags = tags.iter().filter(|tag| filter.is_match(tag));
    let versions = tags.filter_map(|tag| Some((versions::of_tag(&tag.replace('_', plus))?, tag)));
    let none = || {
        Failure::passing(
            registry::FAILED,
            format!("{} has no tag in the range {range}", registry.address),
        )
    };
    Reference::tag(versions::newest(&range, versions).ok_or_else(none)?)
}

async fn pull(
    registry: &mut Registry,
    reference: &Reference,
    spec: &OciRepositorySpec,
) -> Result<Pulled, Failure> {
    let (digest, manifest) = registry.manifest(reference).await?;
    let layer = manifest
        .layer(media_type(spec).as_slice())
        .map_err(|why| Failure::passing(LAYER_FAILED, why))?;
    let layer = registry.blob(layer, files::MOST_MEBIBYTES).await?;
    Ok(Pulled {
        revision: reference.revision(&digest),
        digest,
        annotations: manifest.into_annotations(),
        layer,
    })
}
