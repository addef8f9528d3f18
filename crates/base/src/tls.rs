//! TLS settings for clients. They accept the hand-made certificates that Go accepts and rustls alone does not.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, KeyProvider, aws_lc_rs};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{Signer, SigningKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureAlgorithm,
    SignatureScheme,
};
use x509_parser::parse_x509_certificate;

static PROVIDER: LazyLock<CryptoProvider> =
    LazyLock::new(|| CryptoProvider { key_provider: &OpaqueKeys, ..aws_lc_rs::default_provider() });

/// Which servers a client accepts. Certificates are in PEM.
#[derive(Clone, PartialEq, serde::Serialize)]
pub enum Trust {
    /// Those that the system's authorities or these have certified under the name that was asked for.
    SystemAnd(Option<Vec<u8>>),
    /// Those that these authorities have certified, under any name.
    AnyNameUnder(Vec<u8>),
    Anyone,
}

impl Default for Trust {
    fn default() -> Self {
        Self::SystemAnd(None)
    }
}

/// A client's certificate and key, in PEM. Does not implement `Debug`, so that the key cannot end up in a log.
#[derive(Clone, PartialEq, serde::Serialize)]
pub struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

/// No variant quotes its input, which may be a key.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is not in PEM")]
    NotPem(&'static str),
    #[error("the client's key does not belong to its certificate")]
    OtherKey,
    #[error(transparent)]
    Rustls(#[from] rustls::Error),
}

/// Call this before a library makes a TLS client of its own, as kube does.
pub fn install_provider() {
    _ = PROVIDER.clone().install_default();
}

/// `protocols` are those to offer by ALPN. May read the system's certificates from disk.
pub fn client_config(
    trust: &Trust,
    identity: Option<&Identity>,
    protocols: &[&str],
) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(Arc::new(PROVIDER.clone()))
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier::new(trust)?));
    let mut config = match identity.map(Identity::parse).transpose()? {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key)?,
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    Ok(config)
}

impl Identity {
    fn parse(&self) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>), Error> {
        let chain = certificates(&self.certificate, "the client's certificate")?;
        let key = PrivateKeyDer::from_pem_slice(without_bom(&self.key))
            .map_err(|_| Error::NotPem("the client's key"))?;
        let (_, leaf) = parse_x509_certificate(&chain[0]).map_err(|_| bad_encoding())?;
        let signer = aws_lc_rs::sign::any_supported_type(&key)?;
        let is_other = signer.public_key().is_some_and(|it| *it != *leaf.public_key().raw);
        if is_other { Err(Error::OtherKey) } else { Ok((chain, key)) }
    }
}

/// At least one.
fn certificates(pem: &[u8], what: &'static str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(without_bom(pem)).collect::<Result<Vec<_>, _>>();
    found.ok().filter(|found| !found.is_empty()).ok_or(Error::NotPem(what))
}

fn without_bom(pem: &[u8]) -> &[u8] {
    pem.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(pem)
}

fn bad_encoding() -> rustls::Error {
    CertificateError::BadEncoding.into()
}

/// Hides each key's public half. rustls would otherwise compare it with the client's own certificate, and to do so
/// parse that certificate with a parser that refuses X.509 version 1.
#[derive(Debug)]
struct OpaqueKeys;

#[derive(Debug)]
struct OpaqueKey(Arc<dyn SigningKey>);

impl KeyProvider for OpaqueKeys {
    fn load_private_key(
        &self,
        key: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(OpaqueKey(aws_lc_rs::sign::any_supported_type(&key)?)))
    }
}

impl SigningKey for OpaqueKey {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}

#[derive(Debug)]
struct Verifier {
    /// `None` accepts every server.
    roots: Option<RootCertStore>,
    /// The authorities that the user gave. A server may present one of them as its own certificate.
    given: Vec<CertificateDer<'static>>,
    checks_name: bool,
}

impl Verifier {
    fn new(trust: &Trust) -> Result<Self, Error> {
        let (pem, checks_name) = match trust {
            Trust::Anyone => {
                return Ok(Self { roots: None, given: Vec::new(), checks_name: false });
            }
            Trust::AnyNameUnder(pem) => (Some(pem), false),
            Trust::SystemAnd(pem) => (pem.as_ref(), true),
        };
        let given = pem.map_or(Ok(Vec::new()), |pem| certificates(pem, "the CA"))?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(given.clone());
        if let Trust::SystemAnd(_) = trust {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        Ok(Self { roots: Some(roots), given, checks_name })
    }
}

/// What is left to check of a certificate that the user trusts as it is, and that may be marked as a CA.
fn check_given(leaf: &CertificateDer<'_>, now: UnixTime) -> Result<(), rustls::Error> {
    let (_, leaf) = parse_x509_certificate(leaf).map_err(|_| bad_encoding())?;
    let uses = leaf.extended_key_usage().map_err(|_| bad_encoding())?;
    let (validity, now) = (leaf.validity(), now.as_secs().cast_signed());
    if now < validity.not_before.timestamp() {
        Err(CertificateError::NotValidYet.into())
    } else if now > validity.not_after.timestamp() {
        Err(CertificateError::Expired.into())
    } else if uses.is_some_and(|it| !it.value.server_auth && !it.value.any) {
        Err(CertificateError::InvalidPurpose.into())
    } else {
        Ok(())
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(roots) = &self.roots else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(leaf)?;
        if self.given.iter().any(|given| **given == **leaf) {
            check_given(leaf, now)?;
        } else {
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                PROVIDER.signature_verification_algorithms.all,
            )?;
        }
        if self.checks_name {
            rustls::client::verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        crypto::verify_tls12_signature(message, certificate, signature, algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let algorithms = &PROVIDER.signature_verification_algorithms;
        crypto::verify_tls13_signature(message, certificate, signature, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, KeyPair};

    use super::*;

    /// As `openssl req -x509` makes one: marked as a CA. It is for a.test, and valid in 2030.
    fn self_signed(uses: &[ExtendedKeyUsagePurpose]) -> (CertificateDer<'static>, Identity) {
        let mut params = CertificateParams::new(["a.test".to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_before = rcgen::date_time_ymd(2030, 1, 1);
        params.not_after = rcgen::date_time_ymd(2031, 1, 1);
        params.extended_key_usages = uses.to_vec();
        let key = KeyPair::generate().unwrap();
        let der = params.self_signed(&key).unwrap().der().clone();
        let pem = |tag, der: &[u8]| pem::encode(&pem::Pem::new(tag, der)).into_bytes();
        let (certificate, key) =
            (pem("CERTIFICATE", &der), pem("PRIVATE KEY", key.serialized_der()));
        (der, Identity { certificate, key })
    }

    fn accepts(trust: &Trust, leaf: &CertificateDer, name: &str, year: u64) -> bool {
        let now = UnixTime::since_unix_epoch(Duration::from_hours((year - 1970) * 8766 + 4000));
        let (verifier, name) = (Verifier::new(trust).unwrap(), name.try_into().unwrap());
        verifier.verify_server_cert(leaf, &[], &name, &[], now).is_ok()
    }

    #[test]
    fn a_server_may_be_its_own_authority_but_only_under_its_name_and_in_its_time() {
        let (own, Identity { certificate, .. }) = self_signed(&[]);
        let trust = Trust::SystemAnd(Some(["\u{FEFF}".as_bytes(), &certificate].concat()));
        assert!(accepts(&trust, &own, "a.test", 2030));
        assert!(!accepts(&trust, &own, "b.test", 2030));
        assert!(!accepts(&trust, &own, "a.test", 2029));
        assert!(!accepts(&trust, &own, "a.test", 2031));
        assert!(!accepts(&trust, &self_signed(&[]).0, "a.test", 2030));
        assert!(!accepts(&Trust::default(), &own, "a.test", 2030));
        assert!(accepts(&Trust::AnyNameUnder(certificate), &own, "b.test", 2030));

        let (client, Identity { certificate, .. }) =
            self_signed(&[ExtendedKeyUsagePurpose::ClientAuth]);
        assert!(!accepts(&Trust::SystemAnd(Some(certificate)), &client, "a.test", 2030));
    }

    #[test]
    fn a_key_of_another_certificate_is_named_as_the_cause() {
        let (one, other) = (self_signed(&[]).1, self_signed(&[]).1);
        assert!(client_config(&Trust::Anyone, Some(&one), &[]).is_ok());
        let mixed = Identity { key: other.key, ..one };
        assert!(matches!(client_config(&Trust::Anyone, Some(&mixed), &[]), Err(Error::OtherKey)));
    }
}
