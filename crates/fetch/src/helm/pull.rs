//! Finding a chart in a repository of either type, and downloading it.

use std::sync::Arc;

use pawl_api::source::{CloudProvider, HelmRepository};
use pawl_api::{Key, Reconciled};
use pawl_base::{ReconcileError, digest};
use pawl_chart::Chart;
use url::Url;

use super::LARGEST_CHART_MEBIBYTES;
use super::index::{Entry, FindError};
use crate::download::printable;
use crate::oci::{self, Address, Login, Reference, Registry, Scope};
use crate::scratch::StagedFile;
use crate::{Fetcher, versions};

pub const NOT_FOUND: &str = "InvalidChartReference";
const PULL_FAILED: &str = "ChartPullError";
/// The media types of a chart layer. Helm used the second before 3.7.
const CHART_LAYERS: [&str; 2] = [oci::CHART_LAYER, "application/tar+gzip"];

impl From<FindError> for ReconcileError {
    fn from(error: FindError) -> Self {
        Self::transient(NOT_FOUND, error)
    }
}

impl Fetcher {
    /// The entry with exactly this version, or else the newest in this range.
    pub async fn find_chart(
        &self,
        repository: &HelmRepository,
        name: &str,
        wanted: &str,
    ) -> Result<Entry, ReconcileError> {
        if repository.is_static() {
            return self.find_in_registry(repository, name, wanted).await;
        }
        if let Some(artifact) = self.stored_indexes.as_ref().and_then(|it| it.current(repository))
            && let Ok(index) = self.stored_index(&artifact).await
            && let Ok(entry) = index.find(name, wanted)
        {
            return Ok(entry.clone());
        }
        Ok(self.download_index(repository).await?.find(name, wanted)?.clone())
    }

    async fn find_in_registry(
        &self,
        repository: &HelmRepository,
        name: &str,
        wanted: &str,
    ) -> Result<Entry, ReconcileError> {
        let address =
            Address::parse(&format!("{}/{name}", repository.spec.url.trim_end_matches('/')))?;
        let url = address.to_string();
        // A tag cannot hold the `+` of a version, so Helm writes `_`.
        let entry = |version: &str| Entry {
            version: version.into(),
            url: format!("{url}:{}", version.replace('+', "_")).into(),
            digest: "".into(),
            created: None,
        };
        if versions::parse(wanted).is_some() {
            return Ok(entry(wanted));
        }
        let tags = self.registry(repository, address).await?.tags().await?;
        let tags: Vec<_> = tags.iter().map(|tag| tag.replace('_', "+")).collect();
        if tags.iter().any(|tag| tag == wanted) {
            return Ok(entry(wanted));
        }
        let range =
            versions::range("the chart's version", if wanted.is_empty() { "*" } else { wanted })?;
        let newest = versions::newest(
            &range,
            tags.iter().filter_map(|tag| Some((versions::parse(tag)?, tag))),
        )
        .pop();
        let none = || {
            ReconcileError::transient(
                NOT_FOUND,
                format!("{url} has no version that matches {wanted:?}"),
            )
        };
        newest.map(|version| entry(version)).ok_or_else(none)
    }

    /// An index may point to a registry too.
    pub(crate) async fn download_chart(
        &self,
        repository: &HelmRepository,
        entry: &Entry,
    ) -> Result<(StagedFile, Arc<Chart>), ReconcileError> {
        let (staged, url) = match entry.url.strip_prefix("oci://") {
            Some(rest) => {
                let tagged = rest.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
                let (address, tag) = tagged.unwrap_or((rest, &entry.version));
                let (address, tag) = (
                    Address::parse(&format!("oci://{address}"))?,
                    Reference::tag(&tag.replace('+', "_"))?,
                );
                let mut registry = self.registry(repository, address).await?;
                let (_, manifest) = registry.manifest(&tag).await?;
                let layer = manifest
                    .layer(&CHART_LAYERS)
                    .map_err(|why| ReconcileError::transient(PULL_FAILED, why))?;
                (
                    self.cached(&layer.digest, registry.blob(layer, LARGEST_CHART_MEBIBYTES))
                        .await?,
                    entry.url.to_string(),
                )
            }
            None => {
                let (session, request) =
                    self.request(repository, &entry.url, LARGEST_CHART_MEBIBYTES).await?;
                let download = async {
                    let reply = session.fetch::<StagedFile>(&request).await;
                    Ok(reply.map_err(|error| error.into_error(PULL_FAILED))?.body)
                };
                (
                    self.cached(&format!("{}{}", digest::PREFIX, entry.digest), download).await?,
                    printable(&request.url),
                )
            }
        };
        if !entry.digest.is_empty() && digest::hex_of(&staged.digest) != &*entry.digest {
            let message = format!(
                "{url} has the digest {}, but the index says sha256:{}",
                staged.digest, entry.digest
            );
            return Err(ReconcileError::transient(PULL_FAILED, message));
        }
        let chart = self.chart_in(&Key::of(repository).namespace, &staged).await;
        Ok((
            staged,
            chart.map_err(|cause| ReconcileError::transient(PULL_FAILED, cause).during(url))?,
        ))
    }

    async fn registry(
        &self,
        repository: &HelmRepository,
        address: Address,
    ) -> Result<Registry, ReconcileError> {
        let (spec, key) = (&repository.spec, Key::of(repository));
        let is_home = Url::parse(&spec.url).is_ok_and(|url| address.is_beside(&url));
        let secret = spec.secret_ref.as_ref().filter(|_| is_home || spec.pass_credentials);
        let access = oci::Access {
            login: Login::find(
                self.login_secret(&key, secret).await?.as_slice(),
                &address,
                Scope::Host,
            )?,
            route: self.route(&key, spec.cert_secret_ref.as_ref(), None).await?,
            allows_http: spec.insecure,
            timeout: spec.timeout(),
        };
        Registry::open(self, address, access).await
    }
}

/// A repository of type oci has no status of its own, so its charts report what is wrong with it.
pub fn refuse_unsupported(repository: &HelmRepository) -> Result<(), ReconcileError> {
    let field = match &repository.spec {
        spec if spec.access_from.is_some() => "spec.accessFrom".to_owned(),
        spec if repository.is_static() && spec.provider != CloudProvider::Generic => {
            format!("spec.provider: {}", spec.provider)
        }
        _ => return Ok(()),
    };
    Err(ReconcileError::unsupported(format!(
        "{field}, which HelmRepository {} has",
        Key::of(repository)
    )))
}
