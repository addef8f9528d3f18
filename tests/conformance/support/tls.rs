//! An authority (ca.crt), and its certificate for 127.0.0.1 and any tunnel (tls.crt, tls.key), made by the real `openssl`.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tempfile::TempDir;

pub(crate) struct Certificates(TempDir);

impl Certificates {
    pub(crate) fn new() -> Self {
        let certificates = Self(TempDir::new().unwrap());
        let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1";
        let tunnel = super::tunnel::address().map(|it| format!(",IP:{it}")).unwrap_or_default();
        let leaf = format!(
            "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1{tunnel}"
        );
        for args in [
            format!("{new} -subj /CN=ca -keyout ca.key -out ca.crt"),
            format!("{new} {leaf} -subj /CN=leaf -keyout tls.key -out tls.crt"),
        ] {
            assert!(certificates.openssl(&args).output().unwrap().status.success());
        }
        certificates
    }

    /// Runs in their folder.
    pub(crate) fn openssl(&self, args: &str) -> Command {
        let mut command = Command::new("openssl");
        command.args(args.split(' ')).current_dir(&self.0).stdin(Stdio::null());
        command
    }

    pub(crate) fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.file(name)).unwrap()
    }

    pub(super) fn server(&self) -> Arc<rustls::ServerConfig> {
        let chain = vec![CertificateDer::from_pem_file(self.file("tls.crt")).unwrap()];
        let key = PrivateKeyDer::from_pem_file(self.file("tls.key")).unwrap();
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        Arc::new(config.with_single_cert(chain, key).unwrap())
    }
}
