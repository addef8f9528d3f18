//! TLS for connections to etcd. The host name is not verified, since the stream already leads to the member.

use std::sync::Arc;
use std::time::Duration;

use pawl_base::tls::{self, Identity, Trust};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Error;

/// How long to wait for the server's first bytes. etcd sends them at once, but another server may never do so.
const TIME_TO_GREET: Duration = Duration::from_secs(3);

/// PEM data. Does not implement `Debug`, so that the key cannot end up in a log.
#[derive(Clone, PartialEq)]
pub struct Tls {
    /// The CA certificate. If `None`, any server certificate is accepted, which etcd's `--auto-tls` requires.
    pub authority: Option<Vec<u8>>,
    pub identity: Option<Identity>,
}

impl Tls {
    pub(crate) async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
    ) -> Result<TlsStream<S>, Error> {
        let name = ServerName::from(std::net::Ipv4Addr::LOCALHOST);
        let trust = self.authority.clone().map_or(Trust::Anyone, Trust::AnyNameUnder);
        let config = tls::client_config(&trust, self.identity.as_ref(), &["h2"]).map_err(failed)?;
        let connector = TlsConnector::from(Arc::new(config));
        let greeted = async {
            let mut stream = connector.connect(name, stream).await?;
            // TLS 1.3 rejects a client certificate only after the handshake.
            // Read first, as a write could lose the alert.
            if let Ok(greeting) = tokio::time::timeout(TIME_TO_GREET, stream.fill_buf()).await {
                greeting?;
            }
            Ok(stream)
        };
        greeted.await.map_err(|error: std::io::Error| match error.downcast::<rustls::Error>() {
            Ok(error) => failed(error),
            Err(error) => Error::Unreachable(error.to_string()),
        })
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::Tls(cause.to_string())
}
