//! HTTP downloads: limited in size and time, hashed on the way, and tried again when that can help.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use jiff::Timestamp;
use parking_lot::Mutex;
use pawl_base::http::Clients;
pub(crate) use pawl_base::http::{Route, USER_AGENT};
use pawl_base::{ErrorKind, KeyedSemaphore, Permit, ReconcileError, digest, retry, with_causes};
use percent_encoding::percent_decode_str;
use reqwest::{Client, Method, Response, StatusCode};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::time::Instant;
use url::{Position, Url};

use super::scratch::{Scratch, StagedFile};

const MOST_PER_SERVER: usize = 8;
const MOST_REDIRECTS: usize = 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
const LONGEST_REFUSAL: usize = 8 << 10;

pub(crate) struct Downloader {
    clients: Clients,
    servers: KeyedSemaphore,
    scratch: Scratch,
}

/// A permit to use one server, and the deadline for all requests made under that permit.
pub struct ServerPermit {
    pub deadline: Instant,
    pub timeout: pawl_api::Duration,
    _permit: Permit,
}

/// An HTTP client for the requests of one [`ServerPermit`].
pub struct Session {
    client: Arc<Client>,
    scratch: Scratch,
    pub visit: ServerPermit,
}

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub most_mebibytes: u64,
}

pub struct Reply<T> {
    /// The final URL, after redirects.
    pub url: Url,
    pub headers: HeaderMap,
    pub body: T,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot download {url}: {cause}")]
pub struct Error {
    /// Without the login and the query, which can hold credentials.
    url: String,
    cause: Cause,
}

/// An answer other than 200 or 201. Its text stays out of messages, since it may repeat credentials.
#[derive(Debug)]
pub struct Refusal {
    pub status: StatusCode,
    /// The final URL, after redirects.
    pub url: Url,
    pub headers: HeaderMap,
    pub text: String,
    retry_after: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Network(String),
    #[error("the server answered {}", .0.status)]
    Refused(Box<Refusal>),
    #[error("{0}")]
    Redirect(&'static str),
    #[error("it took longer than {0}")]
    TooSlow(pawl_api::Duration),
    #[error("it is larger than the limit of {0} MiB")]
    TooLarge(u64),
    #[error("cannot write it to the storage folder: {0}")]
    Disk(#[from] io::Error),
}

impl From<reqwest::Error> for Cause {
    fn from(error: reqwest::Error) -> Self {
        Self::Network(with_causes(&error.without_url()))
    }
}

impl Error {
    pub fn refusal(&self) -> Option<&Refusal> {
        match &self.cause {
            Cause::Refused(refusal) => Some(refusal),
            _ => None,
        }
    }

    pub fn is(&self, status: StatusCode) -> bool {
        self.refusal().is_some_and(|refusal| refusal.status == status)
    }

    pub fn into_error(self, reason: &'static str) -> ReconcileError {
        let failure = ReconcileError::transient(reason, &self);
        let wait = self.refusal().and_then(|refusal| refusal.retry_after);
        match wait.and_then(|wait| Timestamp::now().checked_add(wait).ok()) {
            Some(until) => ReconcileError { kind: ErrorKind::Throttled(until), ..failure },
            None => failure,
        }
    }
}

impl Request {
    /// A login in the URL becomes a header, so that it outlasts a redirect as any other login does.
    pub fn get(mut url: Url, most_mebibytes: u64) -> Self {
        let [user, password] = [url.username(), url.password().unwrap_or_default()]
            .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
        let has_login = !(user.is_empty() && password.is_empty());
        let login = basic(&user, &password).ok().filter(|_| has_login);
        _ = (url.set_password(None), url.set_username(""));
        let (headers, body) = Default::default();
        Self { method: Method::GET, url, headers, body, most_mebibytes }
            .with(header::AUTHORIZATION, login)
    }

    pub fn post(mut self, content_type: &'static str, body: impl Into<Bytes>) -> Self {
        (self.method, self.body) = (Method::POST, body.into());
        self.with(header::CONTENT_TYPE, HeaderValue::from_static(content_type))
    }

    /// Replaces the header, unless `value` is `None`.
    pub fn with(mut self, name: HeaderName, value: impl Into<Option<HeaderValue>>) -> Self {
        if let Some(value) = value.into() {
            self.headers.insert(name, value);
        }
        self
    }
}

impl Downloader {
    pub(crate) fn new(scratch: Scratch) -> Self {
        Self { clients: Clients::default(), servers: KeyedSemaphore::new(MOST_PER_SERVER), scratch }
    }

    /// Waits for a permit for the server. The wait does not count against `timeout`.
    pub(crate) async fn visit(&self, server: &Url, timeout: pawl_api::Duration) -> ServerPermit {
        let permit = self.servers.acquire(authority(server)).await;
        ServerPermit { deadline: Instant::now() + timeout.get(), timeout, _permit: permit }
    }

    pub(crate) async fn session(
        &self,
        server: &Url,
        route: &Route,
        timeout: pawl_api::Duration,
    ) -> Result<Session, ReconcileError> {
        let (client, visit) = (self.client(route).await?, self.visit(server, timeout).await);
        Ok(Session { client, scratch: self.scratch.clone(), visit })
    }

    pub(crate) async fn client(&self, route: &Route) -> Result<Arc<Client>, ReconcileError> {
        self.clients.get(route).await
    }
}

impl Session {
    /// Whether the server responds within five seconds, with any status. Does not retry.
    pub async fn answers(&self, url: Url) -> bool {
        let answer = tokio::time::timeout(Duration::from_secs(5), self.client.get(url).send());
        matches!(answer.await, Ok(Ok(_)))
    }

    pub async fn fetch<T: Body>(&self, request: &Request) -> Result<Reply<T>, Error> {
        let ServerPermit { deadline, timeout, .. } = self.visit;
        let pause = Mutex::new(Duration::ZERO);
        let is_transient = |cause: &Cause| match cause {
            Cause::Refused(refusal) => {
                let wait = refusal.retry_after.unwrap_or_default();
                *pause.lock() = wait;
                is_overload(refusal.status) && Instant::now() + 2 * wait < deadline
            }
            other => matches!(other, Cause::Network(_)),
        };
        let attempt = || async {
            let wait = std::mem::take(&mut *pause.lock());
            if !wait.is_zero() {
                tokio::time::sleep(wait).await;
            }
            let response = self.send(request.clone()).await?;
            let (url, headers) = (response.url().clone(), response.headers().clone());
            Ok(Reply {
                url,
                headers,
                body: T::read(response, request.most_mebibytes, &self.scratch).await?,
            })
        };
        let result = tokio::time::timeout_at(deadline, retry::briefly(is_transient, attempt)).await;
        let result = result.unwrap_or(Err(Cause::TooSlow(timeout)));
        result.map_err(|cause| Error { url: printable(&request.url), cause })
    }

    /// Follows redirects, and drops the Authorization header if one leads to another server.
    async fn send(&self, mut request: Request) -> Result<Response, Cause> {
        for _ in 0..=MOST_REDIRECTS {
            let mut builder = self.client.request(request.method.clone(), request.url.clone());
            if !request.method.is_safe() {
                builder = builder.body(request.body.clone());
            }
            let response = builder.headers(request.headers.clone()).send().await?;
            if matches!(response.status(), StatusCode::OK | StatusCode::CREATED) {
                return Ok(response);
            }
            let is_moved = response.status().is_redirection() && request.method.is_safe();
            let Some(location) = text(response.headers(), header::LOCATION).filter(|_| is_moved)
            else {
                return Err(Cause::Refused(Box::new(Refusal::read(response).await)));
            };
            let next = request.url.join(location);
            let next = next.map_err(|_| Cause::Redirect("it redirects to an invalid URL"))?;
            if !["https", request.url.scheme()].contains(&next.scheme()) {
                return Err(Cause::Redirect("it redirects to a URL that is not https"));
            }
            if !keeps_login(&request.url, &next) {
                request.headers.remove(header::AUTHORIZATION);
            }
            request.url = next;
        }
        Err(Cause::Redirect("it redirects too often"))
    }
}

/// Whether a login for `from` may go to `to`: the same origin, or a step up to HTTPS on the same host.
pub(crate) fn keeps_login(from: &Url, to: &Url) -> bool {
    let is_upgrade = (from.scheme(), to.scheme()) == ("http", "https") && from.host() == to.host();
    is_upgrade || from.origin() == to.origin()
}

/// Where a download goes: into memory, or into a file.
pub trait Body: Sized + Send {
    fn read(
        response: Response,
        most_mebibytes: u64,
        scratch: &Scratch,
    ) -> impl Future<Output = Result<Self, Cause>> + Send;
}

impl Body for Vec<u8> {
    async fn read(response: Response, most_mebibytes: u64, _: &Scratch) -> Result<Self, Cause> {
        let mut bytes = Vec::new();
        copy(response, most_mebibytes, &mut bytes).await.map(|_| bytes)
    }
}

impl Body for StagedFile {
    async fn read(
        response: Response,
        most_mebibytes: u64,
        scratch: &Scratch,
    ) -> Result<Self, Cause> {
        let (file, path) = scratch.file()?.into_parts();
        let (digest, size) =
            copy(response, most_mebibytes, &mut tokio::fs::File::from(file)).await?;
        Ok(Self { path, digest, size })
    }
}

impl Refusal {
    async fn read(mut response: Response) -> Self {
        let mut body = Vec::new();
        while body.len() < LONGEST_REFUSAL
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
        let (status, headers) = (response.status(), response.headers().clone());
        let wait = text(&headers, header::RETRY_AFTER).filter(|_| is_overload(status));
        Self {
            retry_after: wait.and_then(|wait| retry_after(wait, Timestamp::now())),
            url: response.url().clone(),
            text: String::from_utf8_lossy(&body).into_owned(),
            status,
            headers,
        }
    }
}

pub(crate) fn is_overload(status: StatusCode) -> bool {
    status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS
}

/// The header is a number of seconds or a date.
pub fn retry_after(text: &str, now: Timestamp) -> Option<Duration> {
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => date(text)?.duration_since(now).try_into().ok()?,
    };
    (!wait.is_zero()).then(|| wait.min(LONGEST_RETRY_AFTER))
}

pub(crate) fn date(text: &str) -> Option<Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}

/// Returns the digest and the size.
async fn copy(
    mut response: Response,
    most_mebibytes: u64,
    sink: &mut (impl AsyncWrite + Unpin),
) -> Result<(String, u64), Cause> {
    let check = |size| match size > most_mebibytes << 20 {
        true => Err(Cause::TooLarge(most_mebibytes)),
        false => Ok(()),
    };
    check(response.content_length().unwrap_or(0))?;
    let (mut hasher, mut size) = (digest::Hasher::default(), 0);
    while let Some(chunk) = response.chunk().await? {
        size += chunk.len() as u64;
        check(size)?;
        hasher.update(&chunk);
        sink.write_all(&chunk).await?;
    }
    sink.flush().await?;
    Ok((hasher.finish(), size))
}

pub(crate) fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

/// The value of an Authorization header.
pub(crate) fn authorization(scheme: &str, token: &str) -> Result<HeaderValue, ReconcileError> {
    let mut value = HeaderValue::try_from(format!("{scheme} {}", token.trim())).map_err(|_| {
        ReconcileError::authentication("the credentials hold a character that HTTP does not allow")
    })?;
    value.set_sensitive(true);
    Ok(value)
}

pub(crate) fn basic(user: &str, password: &str) -> Result<HeaderValue, ReconcileError> {
    authorization("Basic", &BASE64.encode(format!("{user}:{password}")))
}

/// HOST or HOST:PORT.
pub(crate) fn authority(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

pub(crate) fn printable(url: &Url) -> String {
    format!("{}://{}{}", url.scheme(), authority(url), url.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_follows_a_redirect_only_on_its_own_server_or_up_to_https() {
        for (from, to, keeps) in [
            ("https://a.test/x", "https://a.test/y", true),
            ("http://a.test:8080", "https://a.test:8443", true),
            ("http://a.test", "https://b.a.test", false),
            ("http://a.test", "http://a.test:8080", false),
            ("https://a.test", "https://a.test:8443", false),
        ] {
            assert_eq!(keeps_login(&from.parse().unwrap(), &to.parse().unwrap()), keeps, "{to}");
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = "2030-01-01T00:00:00Z".parse().unwrap();
        for (text, seconds) in [
            ("7", Some(7)),
            ("Tue, 01 Jan 2030 00:01:00 GMT", Some(60)),
            ("Mon, 01 Jan 2029 00:00:00 GMT", None),
            ("18446744073709551615", Some(3600)),
            ("0", None),
            ("soon", None),
        ] {
            assert_eq!(retry_after(text, now), seconds.map(Duration::from_secs), "{text}");
        }
    }
}
