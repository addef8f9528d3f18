//! TLS for connections to etcd. The host name is not verified, since the stream already leads to the member.

use std::sync::Arc;
use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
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
    /// The client's certificate and key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}

impl Tls {
    pub(crate) async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        stream: S,
    ) -> Result<TlsStream<S>, Error> {
        let name = ServerName::from(std::net::Ipv4Addr::LOCALHOST);
        let connector = TlsConnector::from(Arc::new(self.config()?));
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

    fn config(&self) -> Result<ClientConfig, Error> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let roots = self.authority.as_deref().map(|pem| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(pem, "the CA")?);
            Ok(roots)
        });
        let verifier = Verifier {
            roots: roots.transpose()?,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(failed)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.identity {
            Some((chain, key)) => {
                // Drop the parser's error, which can quote the key.
                let key = PrivateKeyDer::from_pem_slice(key)
                    .map_err(|_| failed("the client's key is not in PEM"))?;
                let chain = certificates(chain, "the client's certificate")?;
                builder.with_client_auth_cert(chain, key).map_err(failed)?
            }
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(config)
    }
}

fn certificates(pem: &[u8], what: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| failed(format!("{what} is not in PEM")))
}

fn failed(cause: impl ToString) -> Error {
    Error::Tls(cause.to_string())
}

#[derive(Debug)]
struct Verifier {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(leaf)?,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
