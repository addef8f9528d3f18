//! HelmRepository: keeps a copy of the index.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use pawl_api::meta::LocalRef;
use pawl_api::source::{HelmRepository, RepositoryKind, SourceStatus};
use url::Url;

use super::Sources;
use super::artifacts::{Draft, Folder};
use super::download::{Access, Request, printable};
use super::index::Index;
use super::reconciler::{Failure, Fetched, Schedule, Source};
use crate::cluster::Resource;
use crate::runtime::queue::Turn;
use crate::runtime::store::Store;
use crate::runtime::{Key, blocking, digest};

const LARGEST_INDEX_MEBIBYTES: u64 = 256;

pub(super) struct Repositories {
    pub(super) sources: Arc<Sources>,
    pub(super) store: Arc<Store<HelmRepository>>,
}

impl Source for Repositories {
    type Kind = HelmRepository;
    type Status = SourceStatus;

    fn store(&self) -> &Store<HelmRepository> {
        &self.store
    }

    fn schedule(repository: &HelmRepository) -> Schedule {
        match &repository.spec {
            spec if spec.kind == Some(RepositoryKind::Oci) => Schedule::Static,
            spec if spec.suspend => Schedule::Suspended,
            spec => Schedule::Every(spec.interval()),
        }
    }

    fn status(repository: &HelmRepository) -> Option<&SourceStatus> {
        repository.status.as_ref()
    }

    fn common(status: &mut SourceStatus) -> &mut SourceStatus {
        status
    }

    async fn fetch(
        &self,
        repository: &HelmRepository,
        status: &mut SourceStatus,
        turn: &mut Turn,
    ) -> Result<Fetched, Failure> {
        let artifacts = &self.sources.artifacts;
        if repository.spec.access_from.is_some() {
            return Err(Failure::unsupported("spec.accessFrom"));
        }
        let (draft, url) = turn.slot.idle(self.sources.download_index(repository)).await?;

        let previous = status.artifact.as_ref();
        let unchanged = previous.filter(|previous| previous.digest == draft.digest);
        let artifact = match unchanged.and_then(|same| artifacts.still_held(same)) {
            Some(artifact) => artifact,
            None => {
                self.sources.index(&draft.digest, draft.path.to_path_buf()).await.map_err(
                    |cause| {
                        Failure::Passing("IndexationFailed", format!("cannot read {url}: {cause}"))
                    },
                )?;
                let (name, revision) =
                    (format!("index-{}.yaml", digest::hex_of(&draft.digest)), draft.digest.clone());
                let published = artifacts
                    .publish(Folder::of(repository), &name, revision, draft, previous)
                    .await;
                published.map_err(Failure::storage)?
            }
        };
        let message = format!("stored artifact: revision '{}'", artifact.revision);
        Ok(Fetched { artifact, reason: "Succeeded", message })
    }
}

impl Sources {
    /// Also returns the URL, fit for a message.
    pub(super) async fn download_index(
        &self,
        repository: &HelmRepository,
    ) -> Result<(Draft, String), Failure> {
        let request = self.request(repository, "index.yaml", LARGEST_INDEX_MEBIBYTES).await?;
        let draft = self.downloader.to_draft(&request, &self.artifacts).await;
        Ok((
            draft.map_err(|error| Failure::Passing("Failed", error.to_string()))?,
            printable(&request.url),
        ))
    }

    /// The index with this digest; `file` is read only if it has not been parsed yet.
    pub(super) async fn index(
        &self,
        digest: &str,
        file: std::path::PathBuf,
    ) -> Result<Arc<Index>, String> {
        let parse = blocking(move || {
            let text = std::fs::read(file).map_err(|error| error.to_string())?;
            Index::parse(&text).map_err(|error| error.to_string())
        });
        self.indexes.get_or_load(digest, parse).await
    }

    /// How to download something that a repository offers. `link` may be relative to it.
    pub(super) async fn request(
        &self,
        repository: &HelmRepository,
        link: &str,
        most_mebibytes: u64,
    ) -> Result<Request, Failure> {
        let spec = &repository.spec;
        let (url, is_same_server) =
            resolve(&spec.url, link).map_err(|why| Failure::Stalled("URLInvalid", why))?;
        let mut access = Access::default();
        if let Some(secret) = self.secret(repository, spec.secret_ref.as_ref()).await? {
            let text =
                |key| secret.require(key).map(|bytes| String::from_utf8_lossy(bytes).into_owned());
            let login = (text("username")?, text("password")?);
            access.login = (is_same_server || spec.pass_credentials).then_some(login);
        }
        if let Some(secret) = self.secret(repository, spec.cert_secret_ref.as_ref()).await? {
            if secret.get("tls.crt").or(secret.get("tls.key")).is_some() {
                access.identity =
                    [secret.require("tls.crt")?, b"\n", secret.require("tls.key")?].concat();
                access.authorities = secret.get("ca.crt").unwrap_or_default().to_vec();
            } else {
                access.authorities = secret.require("ca.crt")?.to_vec();
            }
        }
        Ok(Request { url, most_mebibytes, timeout: spec.timeout(), access })
    }

    async fn secret(
        &self,
        of: &HelmRepository,
        name: Option<&LocalRef>,
    ) -> Result<Option<Credentials>, Failure> {
        let Some(name) = name else { return Ok(None) };
        let key = Key::of(of).refer(None, &name.name);
        match self.cluster.get(&Resource::SECRETS, &key).await {
            Ok(Some(secret)) => Ok(Some(Credentials(secret))),
            Ok(None) => {
                Err(Failure::Passing(AUTHENTICATION, format!("the Secret {key} does not exist")))
            }
            Err(error) => Err(Failure::Passing(
                AUTHENTICATION,
                format!("cannot read the Secret {key}: {error}"),
            )),
        }
    }
}

const AUTHENTICATION: &str = "AuthenticationFailed";

struct Credentials(Secret);

impl Credentials {
    fn get(&self, key: &str) -> Option<&[u8]> {
        Some(&self.0.data.as_ref()?.get(key)?.0)
    }

    fn require(&self, key: &str) -> Result<&[u8], Failure> {
        let missing = || format!("the Secret {} has no key {key}", Key::of(&self.0));
        self.get(key).ok_or_else(|| Failure::Passing(AUTHENTICATION, missing()))
    }
}

/// The link's URL, and whether it is on the repository's own server. Errors quote neither: they can hold a login.
fn resolve(repository: &str, link: &str) -> Result<(Url, bool), String> {
    let mut base =
        Url::parse(repository).map_err(|error| format!("spec.url is not a URL: {error}"))?;
    if base.scheme() == "oci" {
        return Err("an oci:// URL needs `type: oci`".to_owned());
    }
    base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
    let mut url =
        base.join(link).map_err(|error| format!("the index gives an invalid URL: {error}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(format!(
            "the index points to a {}: URL; pawl supports only http and https",
            url.scheme()
        ));
    }
    // A token in the repository's query is needed for its relative links too.
    if Url::parse(link).is_err() && url.query().is_none() && url.origin() == base.origin() {
        url.set_query(base.query());
    }
    let is_same_server = url.origin() == base.origin();
    Ok((url, is_same_server))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_resolve_against_the_repository_as_a_folder() {
        for (repository, link, expected, is_same_server) in [
            ("http://a.test", "index.yaml", "http://a.test/index.yaml", true),
            ("http://a.test/charts", "x-1.tgz", "http://a.test/charts/x-1.tgz", true),
            ("http://a.test/charts//?t=1", "../x.tgz", "http://a.test/x.tgz?t=1", true),
            ("http://a.test/?t=1", "//b.test/x.tgz", "http://b.test/x.tgz", false),
            ("https://a.test/?t=1", "http://a.test/x.tgz", "http://a.test/x.tgz", false),
        ] {
            assert_eq!(
                resolve(repository, link).unwrap(),
                (expected.parse().unwrap(), is_same_server)
            );
        }
        assert!(resolve("http://a.test", "file:///etc/passwd").unwrap_err().contains("file:"));
    }
}
