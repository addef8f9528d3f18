//! Finding a chart in a repository of either type, and downloading it.

use std::sync::Arc;

use pawl_api::source::{CloudProvider, HelmRepository};
use pawl_chart::Chart;
use url::Url;

use super::LARGEST_CHART_MEBIBYTES;
use super::index::{Entry, FindError};
use super::repository::is_oci;
use crate::runtime::{Key, digest};
use crate::source::download::printable;
use crate::source::failure::Failure;
use crate::source::oci::{self, Address, Login, Reference, Registry};
use crate::source::scratch::Draft;
use crate::source::stores::{Offer, Source};
use crate::source::{Fetcher, versions};

pub(super) const NOT_FOUND: &str = "InvalidChartReference";
const PULL_FAILED: &str = "ChartPullError";
/// The second is from before Helm 3.7.
const CHART_LAYERS: [&str; 2] = [oci::CHART_LAYER, "application/tar+gzip"];

impl From<FindError> for Failure {
    fn from(error: FindError) -> Self {
        Self::passing(NOT_FOUND, error)
    }
}

impl Fetcher {
    /// The entry with exactly this version, or else the newest in this range.
    pub(super) async fn find_chart(
        &self,
        repository: &HelmRepository,
        name: &str,
        wanted: &str,
    ) -> Result<Entry, Failure> {
        if is_oci(repository) {
            return self.find_in_registry(repository, name, wanted).await;
        }
        if let Offer::Ready(artifact) = repository.offer()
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
    ) -> Result<Entry, Failure> {
        let address =
            Address::parse(&format!("{}/{name}", repository.spec.url.trim_end_matches('/')))?;
        let url = address.to_string();
        // A tag cannot hold the `+` of a version, so Helm writes `_`.
        let entry = |version: &str| Entry {
            version: version.into(),
            url: format!("{url}:{}", version.replace('+', "_")).into(),
            digest: "".into(),
        };
        if pawl_semver::Version::parse_strict(wanted).is_ok() {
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
            tags.iter().filter_map(|tag| Some((versions::of_tag(tag)?, tag))),
        );
        let none =
            || Failure::passing(NOT_FOUND, format!("{url} has no version that matches {wanted:?}"));
        newest.map(|version| entry(version)).ok_or_else(none)
    }

    /// An index may point to a registry too.
    pub(super) async fn download_chart(
        &self,
        repository: &HelmRepository,
        entry: &Entry,
    ) -> Result<(Draft, Arc<Chart>), Failure> {
        let (draft, url) = match entry.url.strip_prefix("oci://") {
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
                    .map_err(|why| Failure::passing(PULL_FAILED, why))?;
                (registry.blob(layer, LARGEST_CHART_MEBIBYTES).await?, entry.url.to_string())
            }
            None => {
                let (session, request) =
                    self.request(repository, &entry.url, LARGEST_CHART_MEBIBYTES).await?;
                let reply = session.fetch::<Draft>(&request).await;
                (
                    reply.map_err(|error| error.into_failure(PULL_FAILED))?.body,
                    printable(&request.url),
                )
            }
        };
        if !entry.digest.is_empty() && digest::hex_of(&draft.digest) != &*entry.digest {
            let message = format!(
                "{url} has the digest {}, but the index says sha256:{}",
                draft.digest, entry.digest
            );
            return Err(Failure::passing(PULL_FAILED, message));
        }
        let chart = self.chart_in(&Key::of(repository).namespace, &draft).await;
        Ok((draft, chart.map_err(|cause| Failure::passing(PULL_FAILED, cause).during(url))?))
    }

    async fn registry(
        &self,
        repository: &HelmRepository,
        address: Address,
    ) -> Result<Registry, Failure> {
        let (spec, key) = (&repository.spec, Key::of(repository));
        let is_home = Url::parse(&spec.url).is_ok_and(|url| address.is_beside(&url));
        let secret = spec.secret_ref.as_ref().filter(|_| is_home || spec.pass_credentials);
        let access = oci::Access {
            login: Login::find(self.secret(&key, secret).await?.as_slice(), &address)?,
            route: self.route(&key, spec.cert_secret_ref.as_ref(), None).await?,
            allows_http: spec.insecure,
            timeout: spec.timeout(),
        };
        Registry::open(self, address, access).await
    }
}

/// A repository of type oci has no status of its own, so its charts report what is wrong with it.
pub(super) fn refuse_unsupported(repository: &HelmRepository) -> Result<(), Failure> {
    let field = match &repository.spec {
        spec if spec.access_from.is_some() => "spec.accessFrom".to_owned(),
        spec if is_oci(repository) && spec.provider != CloudProvider::Generic => {
            format!("spec.provider: {}", spec.provider)
        }
        _ => return Ok(()),
    };
    Err(Failure::unsupported(format!("{field}, which HelmRepository {} has", Key::of(repository))))
}
