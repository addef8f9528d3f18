//! HTTP downloads: limited in size and time, hashed on the way, and tried again when that can help.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use reqwest::{Certificate, Client, Identity, StatusCode};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Semaphore;
use url::{Origin, Url};

use super::artifacts::{Artifacts, Draft};
use crate::runtime::cache::Cache;
use crate::runtime::{blocking, digest, retry, with_causes};

const MOST_PER_SERVER: usize = 8;
const MOST_CLIENTS: usize = 64;

pub(crate) struct Downloader {
    /// One for each distinct set of certificates.
    clients: Cache<Client>,
    servers: Mutex<HashMap<Origin, Weak<Semaphore>>>,
}

pub(crate) struct Request {
    pub(crate) url: Url,
    pub(crate) most_mebibytes: u64,
    pub(crate) timeout: pawl_api::Duration,
    pub(crate) access: Access,
}

#[derive(Default)]
pub(crate) struct Access {
    /// User name and password.
    pub(super) login: Option<(String, String)>,
    /// PEM: authorities to trust besides the system's.
    pub(super) authorities: Vec<u8>,
    /// PEM: a client certificate and its key.
    pub(super) identity: Vec<u8>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot download {url}: {cause}")]
pub(crate) struct Error {
    /// Without the login and the query, which can hold credentials.
    url: String,
    cause: Cause,
}

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0}")]
    Network(String),
    #[error("the server answered {0}")]
    Status(StatusCode),
    #[error("it took longer than {0}")]
    TooSlow(pawl_api::Duration),
    #[error("it is larger than the limit of {0} MiB")]
    TooLarge(u64),
    #[error("the TLS certificates cannot be used: {0}")]
    Certificates(String),
    #[error("cannot write it to the storage folder: {0}")]
    Disk(#[from] io::Error),
}

impl From<reqwest::Error> for Cause {
    fn from(error: reqwest::Error) -> Self {
        Self::Network(with_causes(&error.without_url()))
    }
}

impl Cause {
    fn may_pass(&self) -> bool {
        match self {
            Self::Status(status) => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            other => matches!(other, Self::Network(_)),
        }
    }
}

impl Downloader {
    pub(crate) fn new() -> Self {
        Self { clients: Cache::new(MOST_CLIENTS, |_| 1), servers: Mutex::default() }
    }

    pub(super) async fn to_draft(
        &self,
        request: &Request,
        artifacts: &Artifacts,
    ) -> Result<Draft, Error> {
        self.persistently(request, || async {
            let (file, path) = artifacts.scratch_file()?.into_parts();
            let (digest, size) = self.copy(request, &mut tokio::fs::File::from_std(file)).await?;
            Ok(Draft { path, digest, size })
        })
        .await
    }

    pub(crate) async fn to_memory(&self, request: &Request) -> Result<Vec<u8>, Error> {
        self.persistently(request, || async {
            let mut bytes = Vec::new();
            self.copy(request, &mut bytes).await.map(|_| bytes)
        })
        .await
    }

    async fn persistently<T, F>(
        &self,
        request: &Request,
        attempt: impl FnMut() -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Cause>>,
    {
        let server = self.server(&request.url);
        let _connection = server.acquire().await;
        let attempts =
            tokio::time::timeout(request.timeout.get(), retry::briefly(Cause::may_pass, attempt));
        let result = attempts.await.unwrap_or(Err(Cause::TooSlow(request.timeout)));
        result.map_err(|cause| Error { url: printable(&request.url), cause })
    }

    fn server(&self, url: &Url) -> Arc<Semaphore> {
        let mut servers = self.servers.lock();
        servers.retain(|_, server| server.strong_count() > 0);
        let entry = servers.entry(url.origin()).or_default();
        let server = entry.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(MOST_PER_SERVER)));
        *entry = Arc::downgrade(&server);
        server
    }

    /// Returns the digest and the size.
    async fn copy(
        &self,
        request: &Request,
        sink: &mut (impl AsyncWrite + Unpin),
    ) -> Result<(String, u64), Cause> {
        let mut get = self.client(&request.access).await?.get(request.url.clone());
        if let Some((user, password)) = &request.access.login {
            get = get.basic_auth(user, Some(password));
        }
        let mut response = get.send().await?;
        if response.status() != StatusCode::OK {
            return Err(Cause::Status(response.status()));
        }
        let check = |size| match size > request.most_mebibytes << 20 {
            true => Err(Cause::TooLarge(request.most_mebibytes)),
            false => Ok(()),
        };
        check(response.content_length().unwrap_or(0))?;
        let (mut hasher, mut size) = (digest::Hasher::new(), 0);
        while let Some(chunk) = response.chunk().await? {
            size += chunk.len() as u64;
            check(size)?;
            hasher.update(&chunk);
            sink.write_all(&chunk).await?;
        }
        sink.flush().await?;
        Ok((hasher.finish(), size))
    }

    async fn client(&self, access: &Access) -> Result<Arc<Client>, Cause> {
        let (authorities, identity) = (access.authorities.clone(), access.identity.clone());
        let key = digest::of(&authorities) + &digest::of(&identity);
        let build = blocking(move || {
            let mut builder = Client::builder()
                .user_agent(concat!("pawl/", env!("CARGO_PKG_VERSION")))
                .tls_certs_merge(Certificate::from_pem_bundle(&authorities)?);
            if !identity.is_empty() {
                builder = builder.identity(Identity::from_pem(&identity)?);
            }
            builder.build()
        });
        self.clients
            .get_or_load(&key, build)
            .await
            .map_err(|error| Cause::Certificates(with_causes(&error)))
    }
}

pub(super) fn printable(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Fetches a schema that a chart's values.schema.json refers to.
pub(crate) async fn schema(downloader: &Downloader, url: &str) -> Result<Vec<u8>, String> {
    let url = Url::parse(url).map_err(|error| error.to_string())?;
    let request = Request {
        url,
        most_mebibytes: 16,
        timeout: pawl_api::Duration::from_secs(15),
        access: Access::default(),
    };
    downloader.to_memory(&request).await.map_err(|error| error.to_string())
}
