//! Finding a chart in a repository of either type, and downloading it.

use std::sync::Arc;

use http::StatusCode;
use pawl_api::meta::KEYRING_SECRET;
use pawl_api::source::HelmRepository;
use pawl_api::{Key, Reconciled};
use pawl_base::{ReconcileError, digest};
use pawl_chart::Chart;
use pawl_signature::{SignedChart, Verifier};
use url::Url;

use super::LARGEST_CHART_MEBIBYTES;
use super::index::{Entry, FindError};
use crate::download::{Request, printable};
use crate::oci::{self, Address, Login, Reference, Registry, Scope};
use crate::policy::{UNVERIFIED, judge};
use crate::scratch::StagedFile;
use crate::{Fetcher, Policy, Signers, versions};

pub const NOT_FOUND: &str = "InvalidChartReference";
const PULL_FAILED: &str = "ChartPullError";
/// The media types of a chart layer. Helm used the second before 3.7.
const CHART_LAYERS: [&str; 2] = [oci::CHART_LAYER, "application/tar+gzip"];
const PROVENANCE_LAYER: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";

struct Download {
    staged: StagedFile,
    /// For messages.
    url: String,
    /// The `.prov` file, if it is wanted and there is one.
    provenance: Option<Vec<u8>>,
    signers: Signers,
}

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

    /// An index may point to a registry too. Nothing reads the archive before its signatures are checked.
    pub(crate) async fn download_chart(
        &self,
        repository: &HelmRepository,
        (name, entry): (&str, &Entry),
        policy: &Policy,
    ) -> Result<(StagedFile, Arc<Chart>, Signers), ReconcileError> {
        let Download { staged, url, provenance, mut signers } =
            match entry.url.strip_prefix("oci://") {
                Some(rest) => self.download_from_registry(repository, entry, rest, policy).await?,
                None => self.download_from_server(repository, entry, policy).await?,
            };
        if !entry.digest.is_empty() && digest::hex_of(&staged.digest) != &*entry.digest {
            let message = format!(
                "{url} has the digest {}, but the index says sha256:{}",
                staged.digest, entry.digest
            );
            return Err(ReconcileError::transient(PULL_FAILED, message));
        }
        if let Some(keys) = &policy.provenance {
            let (name, version) = (name.rsplit('/').next().unwrap_or(name), &*entry.version);
            let chart = SignedChart {
                name,
                version,
                digest: &staged.digest,
                provenance: provenance.as_deref(),
            };
            let verdict = keys.verify(chart, jiff::Timestamp::now());
            signers.push(judge(UNVERIFIED, format!("the chart {name}-{version}.tgz"), verdict)?);
        }
        let chart = self.chart_in(&Key::of(repository).namespace, &staged).await;
        let chart =
            chart.map_err(|cause| ReconcileError::transient(PULL_FAILED, cause).during(url))?;
        Ok((staged, chart, signers))
    }

    async fn download_from_registry(
        &self,
        repository: &HelmRepository,
        entry: &Entry,
        place: &str,
        policy: &Policy,
    ) -> Result<Download, ReconcileError> {
        let tagged = place.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let (address, tag) = tagged.unwrap_or((place, &entry.version));
        let (address, tag) =
            (Address::parse(&format!("oci://{address}"))?, Reference::tag(&tag.replace('+', "_"))?);
        let mut registry = self.registry(repository, address).await?;
        let (digest, manifest) = registry.manifest(&tag).await?;
        let signers = self.verify_manifest(&mut registry, &digest, policy).await?;
        let layer = manifest
            .layer(&CHART_LAYERS)
            .map_err(|why| ReconcileError::transient(PULL_FAILED, why))?;
        let staged =
            self.cached(&layer.digest, registry.blob(layer, LARGEST_CHART_MEBIBYTES)).await?;
        let provenance = match manifest.layer(&[PROVENANCE_LAYER]) {
            Ok(layer) if policy.provenance.is_some() => Some(registry.small_blob(layer).await?),
            _ => None,
        };
        Ok(Download { staged, url: entry.url.to_string(), provenance, signers })
    }

    async fn download_from_server(
        &self,
        repository: &HelmRepository,
        entry: &Entry,
        policy: &Policy,
    ) -> Result<Download, ReconcileError> {
        if policy.cosign.is_some() {
            let message = format!(
                "spec.verify needs a chart in an OCI registry; for a .prov file, use {KEYRING_SECRET}"
            );
            return Err(ReconcileError::stalled(UNVERIFIED, message));
        }
        let (session, mut request) =
            self.request(repository, &entry.url, LARGEST_CHART_MEBIBYTES).await?;
        let download = async {
            let reply = session.fetch::<StagedFile>(&request).await;
            Ok(reply.map_err(|error| error.into_error(PULL_FAILED))?.body)
        };
        let staged = self.cached(&format!("{}{}", digest::PREFIX, entry.digest), download).await?;
        let (url, mut provenance) = (printable(&request.url), None);
        if policy.provenance.is_some() {
            request.url.set_path(&format!("{}.prov", request.url.path()));
            provenance = match session.fetch(&Request { most_mebibytes: 1, ..request }).await {
                Ok(reply) => Some(reply.body),
                Err(error) if error.is(StatusCode::NOT_FOUND) => None,
                Err(error) => return Err(error.into_error(UNVERIFIED)),
            };
        }
        Ok(Download { staged, url, provenance, signers: Signers::new() })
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
        let provider = if repository.is_static() { spec.provider } else { Default::default() };
        let access = self.or_cloud_login(access, &address, provider, (&key, None)).await?;
        Registry::open(self, address, access).await
    }
}

/// A repository of type oci has no status of its own, so its charts report what is wrong with it.
pub fn refuse_unsupported(repository: &HelmRepository) -> Result<(), ReconcileError> {
    if repository.spec.access_from.is_none() {
        return Ok(());
    }
    let key = Key::of(repository);
    Err(ReconcileError::unsupported(format!("spec.accessFrom, which HelmRepository {key} has")))
}
