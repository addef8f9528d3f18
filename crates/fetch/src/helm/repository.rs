//! The index of a Helm repository, and the requests to its server.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use pawl_api::Key;
use pawl_api::source::{Artifact, HelmRepository};
use pawl_base::ReconcileError;
use pawl_base::memory::Reserved;
use url::Url;

use super::index::{Index, ParseError};
use crate::download::{self, Reply, Request, Session, printable};
use crate::scratch::StagedFile;
use crate::{Fetcher, Update};

const LARGEST_INDEX_MEBIBYTES: u64 = 256;
/// For conditional requests: the key in the artifact's metadata, the response header and the request header.
const VALIDATORS: [(&str, HeaderName, HeaderName); 2] = [
    ("pawl.dev/etag", header::ETAG, header::IF_NONE_MATCH),
    ("pawl.dev/last-modified", header::LAST_MODIFIED, header::IF_MODIFIED_SINCE),
];

/// Where the indexes that have been fetched before are kept.
pub trait IndexStore: Send + Sync {
    /// The artifact of a repository whose last fetch succeeded.
    fn current(&self, repository: &HelmRepository) -> Option<Artifact>;

    fn locate<'a>(&'a self, artifact: &'a Artifact) -> BoxFuture<'a, Option<PathBuf>>;

    /// Reports that the artifact's file is missing or damaged.
    fn report_loss(&self, artifact: &Artifact);
}

fn validators(headers: &HeaderMap) -> BTreeMap<String, String> {
    // Last-Modified counts whole seconds. If it is not before Date, the file could change again unnoticed.
    let [changed, sent] = [header::LAST_MODIFIED, header::DATE]
        .map(|name| download::date(download::text(headers, name)?));
    let is_settled = changed.zip(sent).is_none_or(|(changed, sent)| changed < sent);
    let kept = VALIDATORS.into_iter().filter(|(_, name, _)| is_settled || name == header::ETAG);
    let found = kept.filter_map(|(key, name, _)| {
        Some((key.to_owned(), download::text(headers, name)?.to_owned()))
    });
    found.filter(|(_, value)| value.len() <= 256).collect()
}

impl Fetcher {
    /// Downloads and checks a repository's index, unless `current` is up to date.
    /// A new file comes with artifact metadata (ETag, Last-Modified) that makes the next request conditional.
    pub async fn index_unless(
        &self,
        repository: &HelmRepository,
        current: Option<Artifact>,
    ) -> Result<Update<(StagedFile, BTreeMap<String, String>)>, ReconcileError> {
        let (session, mut request) =
            self.request(repository, "index.yaml", LARGEST_INDEX_MEBIBYTES).await?;
        for (key, _, name) in VALIDATORS {
            let value = current.as_ref().and_then(|current| current.metadata.get(key));
            request = request.with(name, value.and_then(|it| HeaderValue::try_from(it).ok()));
        }
        let reply = session.fetch::<StagedFile>(&request).await;
        drop(session);
        match (reply, current) {
            (Err(error), Some(current)) if error.is(StatusCode::NOT_MODIFIED) => {
                Ok(Update::Unchanged(current))
            }
            (Err(error), _) => Err(error.into_error("Failed")),
            (Ok(reply), Some(current)) if reply.body.digest == current.digest => {
                Ok(Update::Unchanged(Artifact { metadata: validators(&reply.headers), ..current }))
            }
            (Ok(reply), _) => {
                self.index_in(repository, &reply).await?;
                Ok(Update::New((reply.body, validators(&reply.headers))))
            }
        }
    }

    /// A repository's index, straight from its server.
    pub(crate) async fn download_index(
        &self,
        repository: &HelmRepository,
    ) -> Result<Arc<Reserved<Index>>, ReconcileError> {
        let known = self.indexes_of_this_run.lock().get(&repository.spec.url).cloned();
        if let Some(index) = known {
            return Ok(index);
        }
        let (session, request) =
            self.request(repository, "index.yaml", LARGEST_INDEX_MEBIBYTES).await?;
        let reply = session.fetch(&request).await.map_err(|error| error.into_error("Failed"))?;
        let index = self.index_in(repository, &reply).await?;
        if self.user.is_some() {
            self.indexes_of_this_run.lock().insert(repository.spec.url.clone(), index.clone());
        }
        Ok(index)
    }

    /// The index in one of our own artifacts.
    pub async fn stored_index(
        &self,
        artifact: &Artifact,
    ) -> Result<Arc<Reserved<Index>>, ParseError> {
        let artifacts = self
            .stored_indexes
            .as_ref()
            .ok_or(std::io::Error::from(std::io::ErrorKind::NotFound))?;
        if let Some(index) = self.indexes.get(&artifact.digest) {
            return Ok(index);
        }
        // Locate the file before starting the cache load. `locate` may wait for the repository to fetch the index
        // again, and that fetch shares the load, so the two would deadlock.
        let file = artifacts.locate(artifact).await.unwrap_or_default();
        self.index(artifact.namespace(), &artifact.digest, file)
            .await
            .inspect_err(|_| artifacts.report_loss(artifact))
    }

    async fn index_in(
        &self,
        repository: &HelmRepository,
        reply: &Reply<StagedFile>,
    ) -> Result<Arc<Reserved<Index>>, ReconcileError> {
        let namespace = Key::of(repository).namespace;
        let index = self.index(&namespace, &reply.body.digest, reply.body.path.to_path_buf()).await;
        index.map_err(|cause| {
            ReconcileError::transient(
                "IndexationFailed",
                format!("cannot read {}: {cause}", printable(&reply.url)),
            )
        })
    }

    /// The index with this digest; `file` is read only if it has not been parsed yet.
    async fn index(
        &self,
        namespace: &str,
        digest: &str,
        file: PathBuf,
    ) -> Result<Arc<Reserved<Index>>, ParseError> {
        let parse = async {
            tracing::debug!(digest, "parsing an index");
            let parsed = self.memory.run(namespace, move |meter| {
                Index::read(std::io::BufReader::new(std::fs::File::open(&file)?), meter)
            });
            parsed.await?.transpose()
        };
        self.indexes.get_or_load(digest, parse).await
    }

    /// How to download something that a repository offers. `link` may be relative to it.
    pub async fn request(
        &self,
        repository: &HelmRepository,
        link: &str,
        most_mebibytes: u64,
    ) -> Result<(Session, Request), ReconcileError> {
        let (spec, key) = (&repository.spec, Key::of(repository));
        let (url, is_same_server) = resolve(&spec.url, link)?;
        let mut route = self.route(&key, spec.cert_secret_ref.as_ref(), None).await?;
        let mut authorization = None;
        let secret = match self.login_secret(&key, spec.secret_ref.as_ref()).await? {
            None => self.users_repository(&spec.url)?,
            found => found,
        };
        if let Some(secret) = secret {
            // Older specs keep certificates in secretRef instead of certSecretRef.
            let has_certificates =
                spec.cert_secret_ref.is_none() && secret.add_certificates(&mut route)?;
            match secret.login()? {
                Some((user, password)) if is_same_server || spec.pass_credentials => {
                    authorization = Some(download::basic(&user, &password)?);
                }
                None if !has_certificates => return Err(secret.fault("has no key username")),
                _ => {}
            }
        }
        let session = self.downloader.session(&url, &route, spec.timeout()).await?;
        Ok((session, Request::get(url, most_mebibytes).with(header::AUTHORIZATION, authorization)))
    }
}

/// The link's URL, and whether it is on the repository's own server. Errors quote neither: they can hold a login.
fn resolve(repository: &str, link: &str) -> Result<(Url, bool), ReconcileError> {
    let invalid = |why: String| ReconcileError::invalid_url(why);
    let mut base = Url::parse(repository)
        .map_err(|error| invalid(format!("spec.url is not a URL: {error}")))?;
    if base.scheme() == "oci" {
        return Err(invalid("an oci:// URL needs `type: oci`".to_owned()));
    }
    base.set_path(&format!("{}/", base.path().trim_end_matches('/')));
    let mut url = base
        .join(link)
        .map_err(|error| invalid(format!("the index gives an invalid URL: {error}")))?;
    if !matches!(url.scheme(), "http" | "https") {
        let scheme = url.scheme();
        return Err(invalid(format!(
            "the index points to a {scheme}: URL; pawl supports only http and https"
        )));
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
        assert!(
            resolve("http://a.test", "file:///etc/passwd").unwrap_err().message.contains("file:")
        );
    }
}
