//! Reads one repository of an OCI registry. Everything that is fetched by digest is verified against that digest.

use std::collections::BTreeMap;

use http::{HeaderValue, Method, StatusCode, header};
use pawl_base::{ReconcileError, digest};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::address::{Address, Reference};
use super::challenge::Challenge;
use super::login::Login;
use crate::Fetcher;
use crate::download::{self, Body, Reply, Request, Route, Session, printable};
use crate::scratch::StagedFile;

pub(super) const FAILED: &str = "OCIArtifactPullFailed";
pub(super) const LARGEST_DOCUMENT_MEBIBYTES: u64 = 4;
const TAGS_IN_A_PAGE: usize = 1000;
const MOST_REFERRER_PAGES: usize = 20;
const MOST_TAGS: usize = 200_000;
/// Annotations go into the status, which must stay small.
const MOST_ANNOTATION_BYTES: usize = 64 << 10;
const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, \
    application/vnd.docker.distribution.manifest.list.v2+json";

pub(crate) struct Access {
    pub login: Login,
    pub route: Route,
    pub(crate) allows_http: bool,
    pub timeout: pawl_api::Duration,
}

pub(crate) struct Registry {
    pub address: Address,
    /// Ends with /v2/REPOSITORY/.
    base: Url,
    session: Session,
    login: Login,
    authorization: Option<HeaderValue>,
}

/// A manifest, or an index of them.
#[derive(Deserialize)]
pub(crate) struct Manifest {
    pub(super) layers: Option<Vec<Descriptor>>,
    pub(super) manifests: Option<Vec<Descriptor>>,
    pub(super) config: Option<Descriptor>,
    pub(super) annotations: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Descriptor {
    #[serde(default)]
    pub(super) media_type: String,
    pub(super) artifact_type: Option<String>,
    pub(crate) digest: String,
    #[serde(default)]
    pub(super) size: u64,
    pub(super) annotations: Option<BTreeMap<String, String>>,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

#[derive(Deserialize)]
struct TagPage {
    tags: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum NoLayer {
    #[error("the artifact has no layers")]
    AtAll,
    #[error("the artifact has no layer of the type {0}; it has {1:?}")]
    OfType(String, Vec<String>),
}

impl Manifest {
    /// The first layer with one of these media types, or the very first layer if `types` is empty.
    pub(crate) fn layer(&self, types: &[&str]) -> Result<&Descriptor, NoLayer> {
        let layers = self.layers.iter().flatten();
        let found = layers.clone().find(|it| types.is_empty() || types.contains(&&*it.media_type));
        found.ok_or_else(|| match types.first() {
            None => NoLayer::AtAll,
            Some(wanted) => NoLayer::OfType(
                (*wanted).to_owned(),
                layers.map(|it| it.media_type.clone()).take(10).collect(),
            ),
        })
    }

    pub(crate) fn into_annotations(self) -> BTreeMap<String, String> {
        let (mut annotations, mut room) =
            (self.annotations.unwrap_or_default(), MOST_ANNOTATION_BYTES);
        annotations.retain(|name, value| {
            room.checked_sub(name.len() + value.len()).inspect(|left| room = *left).is_some()
        });
        annotations
    }
}

impl Registry {
    pub(crate) async fn open(
        fetcher: &Fetcher,
        address: Address,
        access: Access,
    ) -> Result<Self, ReconcileError> {
        let url = |scheme| {
            let url = format!("{scheme}://{}/v2/{}/", address.registry, address.repository);
            Url::parse(&url).map_err(ReconcileError::invalid_url)
        };
        let mut base = url("https")?;
        let session = fetcher.downloader.session(&base, &access.route, access.timeout).await?;
        if access.allows_http
            && !session.answers(base.join("/v2/").map_err(ReconcileError::invalid_url)?).await
        {
            base = url("http")?;
        }
        let login = fetcher.or_users_login(access.login, &address).await?;
        Ok(Self { address, base, session, login, authorization: None })
    }

    pub(crate) async fn tags(&mut self) -> Result<Vec<String>, ReconcileError> {
        let (mut tags, mut next) =
            (Vec::new(), Some(self.url(&format!("tags/list?n={TAGS_IN_A_PAGE}"))?));
        let mut has_links = false;
        while let Some(url) = next {
            let reply = self.send(Request::get(url, 4 * LARGEST_DOCUMENT_MEBIBYTES)).await?;
            let page = parse::<TagPage>(&reply)?.tags.unwrap_or_default();
            next = next_page(&reply);
            // A registry that links its pages may not know `last`, and would start again.
            has_links |= next.is_some();
            next = next.or_else(|| after_full_page(&reply.url, &page).filter(|_| !has_links));
            next = next.filter(|next| *next != reply.url);
            tags.extend(page);
            if tags.len() > MOST_TAGS {
                let message =
                    format!("{} has more than the limit of {MOST_TAGS} tags", self.address);
                return Err(ReconcileError::transient(FAILED, message));
            }
        }
        Ok(tags)
    }

    pub(crate) async fn digest(&mut self, reference: &Reference) -> Result<String, ReconcileError> {
        self.try_digest(reference).await?.map_err(|error| self.explain(error))
    }

    /// `None` if the registry says that there is no such manifest.
    pub(super) async fn find_digest(
        &mut self,
        reference: &Reference,
    ) -> Result<Option<String>, ReconcileError> {
        match self.try_digest(reference).await? {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            other => other.map(Some).map_err(|error| self.explain(error)),
        }
    }

    /// The manifest's digest. Tries HEAD first, which registries do not count as a pull, and falls back to GET.
    async fn try_digest(
        &mut self,
        reference: &Reference,
    ) -> Result<Result<String, download::Error>, ReconcileError> {
        let request = Request { method: Method::HEAD, ..self.manifest_request(reference)? };
        let told = match self.try_send::<Vec<u8>>(request).await? {
            Ok(reply) => download::text(&reply.headers, "docker-content-digest").map(str::to_owned),
            Err(error) if error.refusal().is_some_and(|it| !download::is_overload(it.status)) => {
                None
            }
            Err(error) => return Ok(Err(error)),
        };
        if let Some(digest) = told {
            return Ok(Ok(digest));
        }
        let reply = self.try_send::<Vec<u8>>(self.manifest_request(reference)?).await?;
        Ok(reply.map(|reply| digest::of(&reply.body)))
    }

    /// The reference's digest and manifest.
    /// From an index, takes the first for linux/amd64 or no platform, as Flux does.
    pub(crate) async fn manifest(
        &mut self,
        reference: &Reference,
    ) -> Result<(String, Manifest), ReconcileError> {
        let (digest, manifest) = self.document(reference).await?;
        let is_usual = |it: &Platform| it.os == "linux" && it.architecture == "amd64";
        match manifest
            .manifests
            .iter()
            .flatten()
            .find(|it| it.platform.as_ref().is_none_or(is_usual))
        {
            Some(inner) => Ok((digest, self.document(&inner.reference()?).await?.1)),
            None => Ok((digest, manifest)),
        }
    }

    pub(crate) async fn blob(
        &mut self,
        layer: &Descriptor,
        most_mebibytes: u64,
    ) -> Result<StagedFile, ReconcileError> {
        let url = self.url(&format!("blobs/{}", layer.reference()?.as_str()))?;
        let staged: StagedFile = self.send(Request::get(url, most_mebibytes)).await?.body;
        self.check("a layer", &staged.digest, &layer.digest).map(|()| staged)
    }

    /// A layer that is small enough to keep in memory.
    pub(crate) async fn small_blob(
        &mut self,
        layer: &Descriptor,
    ) -> Result<Vec<u8>, ReconcileError> {
        let url = self.url(&format!("blobs/{}", layer.reference()?.as_str()))?;
        let bytes: Vec<u8> = self.send(Request::get(url, LARGEST_DOCUMENT_MEBIBYTES)).await?.body;
        self.check("a layer", &digest::of(&bytes), &layer.digest).map(|()| bytes)
    }

    /// `None` if there is none. It is not checked against its digest, so its content must prove itself.
    pub(super) async fn attachment(
        &mut self,
        reference: &Reference,
    ) -> Result<Option<Manifest>, ReconcileError> {
        match self.try_send(self.manifest_request(reference)?).await? {
            Ok(reply) => parse(&reply).map(Some),
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            Err(error) => Err(self.explain(error)),
        }
    }

    /// The manifests that name `digest` as their subject. Registries without this API refuse it in many ways.
    pub(super) async fn referrers(
        &mut self,
        digest: &str,
    ) -> Result<Vec<Descriptor>, ReconcileError> {
        let (mut found, mut next) = (Vec::new(), Some(self.url(&format!("referrers/{digest}"))?));
        for _ in 0..MOST_REFERRER_PAGES {
            let Some(url) = next else { break };
            let reply = match self.try_send(Request::get(url, LARGEST_DOCUMENT_MEBIBYTES)).await? {
                Ok(reply) => reply,
                Err(error)
                    if error.refusal().is_some_and(|it| !download::is_overload(it.status)) =>
                {
                    break;
                }
                Err(error) => return Err(self.explain(error)),
            };
            found.extend(
                parse::<Manifest>(&reply).ok().and_then(|it| it.manifests).into_iter().flatten(),
            );
            next = next_page(&reply);
        }
        Ok(found)
    }

    pub(super) async fn document(
        &mut self,
        reference: &Reference,
    ) -> Result<(String, Manifest), ReconcileError> {
        let reply: Reply<Vec<u8>> = self.send(self.manifest_request(reference)?).await?;
        let found = digest::of(&reply.body);
        if let Reference::Digest(expected) = reference {
            self.check("a manifest", &found, expected)?;
        }
        Ok((found, parse(&reply)?))
    }

    fn check(&self, what: &str, found: &str, expected: &str) -> Result<(), ReconcileError> {
        if found == expected {
            return Ok(());
        }
        let message =
            format!("{} sent {what} with the digest {found} instead of {expected}", self.address);
        Err(ReconcileError::transient(FAILED, message))
    }

    fn manifest_request(&self, reference: &Reference) -> Result<Request, ReconcileError> {
        let url = self.url(&format!("manifests/{}", reference.as_str()))?;
        Ok(Request::get(url, LARGEST_DOCUMENT_MEBIBYTES)
            .with(header::ACCEPT, HeaderValue::from_static(MANIFEST_TYPES)))
    }

    fn url(&self, path: &str) -> Result<Url, ReconcileError> {
        self.base.join(path).map_err(ReconcileError::invalid_url)
    }

    async fn send<T: Body>(&mut self, request: Request) -> Result<Reply<T>, ReconcileError> {
        self.try_send(request).await?.map_err(|error| self.explain(error))
    }

    /// Logs in when the registry asks for it. The outer error is from logging in.
    async fn try_send<T: Body>(
        &mut self,
        request: Request,
    ) -> Result<Result<Reply<T>, download::Error>, ReconcileError> {
        let is_home = |url: &Url| url.origin() == self.base.origin();
        let authorization = self.authorization.clone().filter(|_| is_home(&request.url));
        let first =
            self.session.fetch(&request.clone().with(header::AUTHORIZATION, authorization)).await;
        // Answer only the registry's own challenge, so that another server cannot choose where credentials are sent.
        let refusal = first.as_ref().err().and_then(download::Error::refusal).filter(|refusal| {
            refusal.status == StatusCode::UNAUTHORIZED
                && is_home(&refusal.url)
                && is_home(&request.url)
        });
        let headers = refusal.iter().flat_map(|it| it.headers.get_all(header::WWW_AUTHENTICATE));
        let Some(challenge) = headers.filter_map(|it| it.to_str().ok()).find_map(Challenge::parse)
        else {
            return Ok(first);
        };
        drop(first);
        self.authorization = self.answer(challenge).await?;
        Ok(self
            .session
            .fetch(&request.with(header::AUTHORIZATION, self.authorization.clone()))
            .await)
    }

    async fn answer(&self, challenge: Challenge) -> Result<Option<HeaderValue>, ReconcileError> {
        let basic = match &self.login {
            Login::AccessToken(token) => return download::authorization("Bearer", token).map(Some),
            Login::Password { user, password } => Some(download::basic(user, password)?),
            Login::Anonymous | Login::RefreshToken(_) => None,
        };
        let Challenge::Bearer(parameters) = challenge else { return Ok(basic) };
        let realm = parameters.get("realm").and_then(|realm| Url::parse(realm).ok());
        let mut realm = realm
            .filter(|it| ["https", self.base.scheme()].contains(&it.scheme()))
            .ok_or_else(|| {
                ReconcileError::authentication(format!(
                    "{} names no https server for its tokens",
                    self.address
                ))
            })?;
        // Prefer the challenge's scope, since a proxy may know the repository by another name.
        let own = format!("repository:{}:pull", self.address.repository);
        let scopes = parameters.get("scope").filter(|it| !it.is_empty()).unwrap_or(&own);
        let mut fields = Vec::new();
        fields.extend(parameters.get("service").map(|service| ("service", &**service)));
        let request = if let Login::RefreshToken(token) = &self.login {
            fields.extend([
                ("scope", &**scopes),
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", "pawl"),
            ]);
            let form =
                url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
            Request::get(realm, 1).post("application/x-www-form-urlencoded", form)
        } else {
            fields.extend(scopes.split(' ').map(|scope| ("scope", scope)));
            realm.query_pairs_mut().extend_pairs(fields);
            Request::get(realm, 1).with(header::AUTHORIZATION, basic)
        };
        let reply = self.session.fetch(&request).await;
        let grant: Grant =
            parse(&reply.map_err(|error| self.explain(error).during("cannot get a token"))?)?;
        let token =
            [grant.token, grant.access_token].into_iter().flatten().find(|it| !it.is_empty());
        download::authorization("Bearer", &token.unwrap_or_default()).map(Some)
    }

    fn explain(&self, error: download::Error) -> ReconcileError {
        let is_denied = error.is(StatusCode::UNAUTHORIZED) || error.is(StatusCode::FORBIDDEN);
        let mut failure = error.into_error(FAILED);
        if is_denied && matches!(self.login, Login::Anonymous) {
            failure.message += &format!("; no Secret has a login for {}", self.address.registry);
        }
        failure
    }
}

impl Descriptor {
    pub(super) fn reference(&self) -> Result<Reference, ReconcileError> {
        Reference::digest(&self.digest)
            .map_err(|failure| ReconcileError::transient(FAILED, failure))
    }
}

/// Drops the parser's error, which could quote a token.
fn parse<T: DeserializeOwned>(reply: &Reply<Vec<u8>>) -> Result<T, ReconcileError> {
    serde_json::from_slice(&reply.body).map_err(|_| {
        ReconcileError::transient(
            FAILED,
            format!("the answer from {} is not a registry's", printable(&reply.url)),
        )
    })
}

fn next_page(reply: &Reply<Vec<u8>>) -> Option<Url> {
    let headers = reply.headers.get_all(header::LINK).iter().filter_map(|it| it.to_str().ok());
    let mut links = headers.flat_map(|links| links.split('<')).filter_map(|it| it.split_once('>'));
    let (link, _) = links.find(|(_, parameters)| parameters.contains("next"))?;
    reply.url.join(link).ok()
}

/// The URL of the page after a full one, for registries that paginate without a Link header.
fn after_full_page(url: &Url, page: &[String]) -> Option<Url> {
    let (mut next, last) = (url.clone(), page.last().filter(|_| page.len() == TAGS_IN_A_PAGE)?);
    next.query_pairs_mut()
        .clear()
        .append_pair("n", &page.len().to_string())
        .append_pair("last", last);
    Some(next)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_full_page_is_followed_up_and_only_once_if_the_registry_repeats_it() {
        let first = Url::parse("https://registry.test/v2/a/tags/list?n=1000").unwrap();
        let tags: Vec<_> = (0..1001).map(|number| format!("1.0.{number}")).collect();
        let second = after_full_page(&first, &tags[..1000]).unwrap();
        assert_eq!(second.query(), Some("n=1000&last=1.0.999"));
        assert_eq!(after_full_page(&second, &tags[..1000]), Some(second));
        assert!(
            [0, 999, 1001].iter().all(|size| after_full_page(&first, &tags[..*size]).is_none())
        );
    }
}
