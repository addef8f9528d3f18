//! One conversation with a Git server, over HTTP or SSH: its listing, then perhaps a pack in either direction.

use std::io::BufReader;

use http::{HeaderValue, header};
use pawl_api::Key;
use pawl_api::source::GitRepository;
use pawl_base::memory::Reserved;
use pawl_base::{ReconcileError, blocking};
use tempfile::TempPath;
use url::{Origin, Url};

use super::object::Id;
use super::pack::Pack;
use super::protocol::{Listing, Service};
use super::reference::Choice;
use super::{FAILED, ssh};
use crate::Fetcher;
use crate::download::{self, Request, Route, Session, printable};
use crate::files::File;
use crate::scratch::StagedFile;
use crate::secrets::Secret;

pub(super) const LARGEST_LISTING_MEBIBYTES: u64 = 64;
pub(super) const LARGEST_PACK_MEBIBYTES: u64 = 1024;
/// Some hosts answer with a web page unless the User-Agent starts with `git/`.
const AGENT: HeaderValue =
    HeaderValue::from_static(concat!("git/2 (pawl/", env!("CARGO_PKG_VERSION"), ")"));

/// How a GitRepository reaches its server, and those of its submodules.
pub(super) struct Access {
    pub secret: Secret,
    pub route: Route,
    pub timeout: pawl_api::Duration,
    pub namespace: String,
    /// The only HTTP server that gets the password or token.
    home: Origin,
    /// By `spec.provider`. It takes the place of any login in the Secret.
    issued: Option<HeaderValue>,
}

pub(super) struct Remote<'a> {
    pub listing: Reserved<Listing>,
    namespace: String,
    fetcher: &'a Fetcher,
    pub url: Url,
    timeout: pawl_api::Duration,
    service: Service,
    transport: Transport,
}

enum Transport {
    Http(Session, Box<Request>),
    Ssh(ssh::Connection),
}

/// A commit, and a pack that should hold it.
pub struct Download {
    pub pack: Reserved<Pack>,
    pub commit: Id,
    pub url: Url,
    pub timeout: pawl_api::Duration,
}

impl Access {
    pub(super) async fn of(
        fetcher: &Fetcher,
        repository: &GitRepository,
        url: &Url,
    ) -> Result<Self, ReconcileError> {
        let (spec, key) = (&repository.spec, Key::of(repository));
        let secret = fetcher.secret(&key, spec.secret_ref.as_ref()).await?.unwrap_or_default();
        let mut route = fetcher.route(&key, None, spec.proxy_secret_ref.as_ref()).await?;
        secret.add_certificates(&mut route)?;
        Ok(Self {
            issued: fetcher.provider_login(repository, url, (&secret, &route)).await?,
            secret,
            route,
            timeout: spec.timeout(),
            namespace: key.namespace,
            home: url.origin(),
        })
    }

    pub(super) fn authorization(&self, url: &Url) -> Result<Option<HeaderValue>, ReconcileError> {
        let user = percent_encoding::percent_decode_str(url.username()).decode_utf8_lossy();
        let header = match (self.secret.text("bearerToken"), self.secret.text("password")) {
            _ if url.origin() != self.home => None,
            _ if self.issued.is_some() => self.issued.clone().map(Ok),
            (Some(token), _) => Some(download::authorization("Bearer", &token)),
            (None, Some(password)) if self.secret.get("username").is_none() && !user.is_empty() => {
                Some(download::basic(&user, &password))
            }
            (None, _) => {
                self.secret.login()?.map(|(user, password)| download::basic(&user, &password))
            }
        };
        header.transpose()
    }
}

impl<'a> Remote<'a> {
    pub(super) async fn open(
        fetcher: &'a Fetcher,
        url: &Url,
        access: &Access,
    ) -> Result<Self, ReconcileError> {
        Self::open_for(Service::UploadPack, fetcher, url, access).await
    }

    pub(super) async fn open_for(
        service: Service,
        fetcher: &'a Fetcher,
        url: &Url,
        access: &Access,
    ) -> Result<Self, ReconcileError> {
        let (transport, listing) = match url.scheme() {
            "http" | "https" => {
                let opened = open_http(fetcher, url, access, service).await;
                opened.map_err(|failure| match service {
                    Service::UploadPack => failure,
                    Service::ReceivePack => failure.during(context(service, url)),
                })?
            }
            "ssh" => {
                let opened = ssh::Connection::open(fetcher, url, access, service).await;
                let (connection, listing) =
                    opened.map_err(|failure| failure.during(context(service, url)))?;
                (Transport::Ssh(connection), File::plain(listing))
            }
            other => {
                return Err(ReconcileError::transient(
                    FAILED,
                    format!("pawl does not fetch from {other}: URLs"),
                ));
            }
        };
        let parsed = fetcher.memory.run(&access.namespace, move |meter| {
            // Parsed references take about twice their text.
            meter.charge(2 * listing.size() as usize).map_err(std::io::Error::from)?;
            Listing::parse(&listing.read(meter)?)
        });
        let listing = parsed.await?.transpose().map_err(|error| failed(url, error))?;
        let (namespace, url, timeout) = (access.namespace.clone(), url.clone(), access.timeout);
        Ok(Self { listing, namespace, fetcher, url, timeout, service, transport })
    }

    pub(super) async fn close(self) {
        if let Transport::Ssh(connection) = self.transport {
            connection.close().await;
        }
    }

    /// Sends the conversation's one request, and returns the listing with the file that holds the answer.
    pub(super) async fn exchange(
        self,
        body: Vec<u8>,
    ) -> Result<(Reserved<Listing>, TempPath), ReconcileError> {
        let answer = match self.transport {
            Transport::Http(session, request) => {
                let reply = session
                    .fetch::<StagedFile>(&request.post(self.service.media_types().0, body))
                    .await;
                reply.map_err(|error| error.into_error(FAILED))?.body.path
            }
            Transport::Ssh(connection) => {
                let (file, path) =
                    self.fetcher.scratch.file().map_err(ReconcileError::storage)?.into_parts();
                let answered = connection.exchange(body, file.into()).await;
                answered
                    .map(|()| path)
                    .map_err(|failure| failure.during(context(self.service, &self.url)))?
            }
        };
        Ok((self.listing, answer))
    }

    pub(super) async fn fetch(self, choice: &Choice) -> Result<Download, ReconcileError> {
        let (fetcher, timeout) = (self.fetcher, self.timeout);
        let (namespace, url) = (self.namespace.clone(), self.url.clone());
        let wish = self.listing.request(&choice.wants, choice.depth);
        let (listing, answer) = self.exchange(wish).await?;
        // The pack's file is unlinked at once, so it disappears when the `Pack` closes it.
        let file = fetcher.scratch.file().map_err(ReconcileError::storage)?.into_file();
        let server = url.clone();
        let file = blocking(move || {
            let answer =
                BufReader::new(std::fs::File::open(answer).map_err(ReconcileError::storage)?);
            listing.unwrap_pack(answer, &file).map_err(|error| failed(&server, error))?;
            Ok::<_, ReconcileError>(file)
        });
        let file = file.await?;
        let indexed = fetcher.memory.run(&namespace, move |meter| {
            Pack::index(file.try_clone()?, std::time::Instant::now() + timeout.get(), meter)
        });
        let pack = indexed.await?.transpose().map_err(|error| failed(&url, error))?;
        if let Some(branch) = choice.claimed_branch.as_ref().filter(|_| !pack.has(choice.commit)) {
            let commit = choice.commit;
            return Err(failed(&url, format!("the branch {branch:?} has no commit {commit}")));
        }
        Ok(Download { pack, commit: choice.commit, url, timeout })
    }
}

async fn open_http(
    fetcher: &Fetcher,
    url: &Url,
    access: &Access,
    service: Service,
) -> Result<(Transport, File), ReconcileError> {
    let authorization = access.authorization(url)?;
    let mut listing = url.clone();
    listing.set_path(&format!("{}/info/refs", url.path().trim_end_matches('/')));
    listing.query_pairs_mut().append_pair("service", service.name());
    let session = fetcher.downloader.session(url, &access.route, access.timeout).await?;
    let request = Request::get(listing, LARGEST_LISTING_MEBIBYTES)
        .with(header::USER_AGENT, AGENT)
        .with(header::AUTHORIZATION, authorization);
    let reply =
        session.fetch::<StagedFile>(&request).await.map_err(|error| error.into_error(FAILED))?;

    // If the listing was redirected, request the pack from the new location too.
    let is_same_server = download::keeps_login(url, &reply.url);
    let authorization = request.headers.get(header::AUTHORIZATION).cloned();
    let mut next = reply.url.clone();
    next.set_path(&format!(
        "{}/{}",
        reply.url.path().trim_end_matches("/info/refs"),
        service.name()
    ));
    next.set_query(url.query().filter(|_| is_same_server));
    let request = Request::get(next, LARGEST_PACK_MEBIBYTES)
        .with(header::USER_AGENT, AGENT)
        .with(header::AUTHORIZATION, authorization.filter(|_| is_same_server))
        .with(header::ACCEPT, HeaderValue::from_static(service.media_types().1));
    let listing = File::open(&reply.body.path).map_err(ReconcileError::storage)?;
    Ok((Transport::Http(session, Box::new(request)), listing))
}

pub(super) fn context(service: Service, url: &Url) -> String {
    let action = if service == Service::UploadPack { "fetch from" } else { "push to" };
    format!("cannot {action} {}", printable(url))
}

pub(super) fn failed(url: &Url, cause: impl std::fmt::Display) -> ReconcileError {
    ReconcileError::transient(FAILED, cause).during(context(Service::UploadPack, url))
}
