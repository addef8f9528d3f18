//! The HTTP client for a backup store. object_store's own cannot be given pawl's TLS settings.

use std::time::Duration;

use anyhow::Result;
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector};
use pawl_base::tls::{self, Trust};

const TIME_TO_CONNECT: Duration = Duration::from_secs(5);
/// A transfer as a whole has no limit, since a snapshot may be large.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Connector(reqwest::Client);

impl Connector {
    /// Allows plain HTTP only if `endpoint` asks for it.
    pub(super) fn new(authority: Option<&str>, endpoint: Option<&str>) -> Result<Self> {
        let trust = Trust::SystemAnd(authority.filter(|pem| !pem.is_empty()).map(Vec::from));
        let client = reqwest::Client::builder()
            .user_agent(concat!("pawl/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls::client_config(&trust, None, &["http/1.1"])?)
            .https_only(!endpoint.is_some_and(|url| url.starts_with("http:")))
            .connect_timeout(TIME_TO_CONNECT)
            .read_timeout(LONGEST_SILENCE);
        Ok(Self(client.build()?))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}
