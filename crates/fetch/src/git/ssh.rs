//! Git's services over SSH, with the key and the trusted hosts from a Secret.

use std::sync::Arc;

use bytes::Bytes;
use pawl_base::{ReconcileError, blocking};
use percent_encoding::percent_decode_str;
use russh::client::{self, Handle, Msg};
use russh::keys::{
    Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey, PublicKeyOrCertificate,
};
use russh::{Channel, ChannelMsg, Disconnect, kex};
use tokio::io::AsyncWriteExt;
use url::Url;

use super::protocol::Service;
use super::remote::{Access, LARGEST_LISTING_MEBIBYTES, LARGEST_PACK_MEBIBYTES};
use super::{FAILED, known_hosts, protocol, ssh_key, ssh_proxy};
use crate::Fetcher;
use crate::download::{ServerPermit, authority};
use crate::secrets::Secret;

const LONGEST_COMPLAINT: usize = 4096;
/// Group exchange comes after the usual fixed groups, since the server may pick a group that we must refuse.
const KEY_EXCHANGES: &[kex::Name] = &[
    kex::CURVE25519,
    kex::CURVE25519_PRE_RFC_8731,
    kex::ECDH_SHA2_NISTP256,
    kex::ECDH_SHA2_NISTP384,
    kex::ECDH_SHA2_NISTP521,
    kex::DH_G14_SHA256,
    kex::DH_G16_SHA512,
    kex::DH_GEX_SHA256,
    kex::DH_G18_SHA512,
    kex::EXTENSION_SUPPORT_AS_CLIENT,
    kex::EXTENSION_OPENSSH_STRICT_KEX_AS_CLIENT,
];

pub(super) struct Connection {
    session: Handle<Trust>,
    process: Process,
    visit: ServerPermit,
}

/// The server's process.
struct Process {
    channel: Channel<Msg>,
    /// Its stderr.
    complaint: Vec<u8>,
    has_failed: bool,
}

/// The host keys to accept.
struct Trust(Vec<PublicKey>);

impl client::Handler for Trust {
    type Error = Error;

    async fn check_server_key(&mut self, offered: &PublicKeyOrCertificate) -> Result<bool, Error> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = offered else { return Ok(false) };
        if self.0.iter().any(|trusted| trusted.key_data() == key.key_data()) {
            return Ok(true);
        }
        Err(Error::HostKey(key.fingerprint(HashAlg::Sha256).to_string()))
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("the server's host key {0} is not the one in known_hosts")]
    HostKey(String),
    #[error("the server has no host key of a type that known_hosts lists for it")]
    HostKeyType,
    #[error(transparent)]
    Other(russh::Error),
}

impl From<russh::Error> for Error {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { kind: russh::AlgorithmKind::Key, .. } => Self::HostKeyType,
            other => Self::Other(other),
        }
    }
}

impl From<Error> for ReconcileError {
    fn from(error: Error) -> Self {
        Self::transient(FAILED, error)
    }
}

impl Connection {
    /// Connects, starts the service and returns its list of references.
    pub(super) async fn open(
        fetcher: &Fetcher,
        url: &Url,
        access: &Access,
        service: Service,
    ) -> Result<(Self, Vec<u8>), ReconcileError> {
        let secret = &access.secret;
        if !secret.exists() {
            return Err(ReconcileError::authentication(
                "SSH needs a spec.secretRef with identity and known_hosts",
            ));
        }
        let (host, port) =
            (url.host_str().unwrap_or_default().trim_matches(['[', ']']), url.port().unwrap_or(22));
        let trusted = known_hosts::keys_of(&secret.require("known_hosts")?, host, port);
        if trusted.is_empty() {
            return Err(
                secret.fault(&format!("has no host key for {} in known_hosts", authority(url)))
            );
        }
        let identity = identity(secret).await?;
        let visit = fetcher.downloader.visit(url, access.timeout).await;
        let (session, process, listing) = within(&visit, async {
            let config = config(&trusted, access.timeout);
            let stream = ssh_proxy::dial(url, access.route.proxy.as_ref()).await?;
            let mut session = client::connect_stream(config, stream, Trust(trusted)).await?;
            log_in(&mut session, url, identity, secret).await?;
            let channel = session.channel_open_session().await.map_err(Error::from)?;
            channel.exec(true, command(service, url)).await.map_err(Error::from)?;
            let mut process = Process { channel, complaint: Vec::new(), has_failed: false };
            let listing = process.listing().await?;
            Ok((session, process, listing))
        })
        .await?;
        Ok((Self { session, process, visit }, listing))
    }

    /// Writes the answer to `sink`.
    pub(super) async fn exchange(
        mut self,
        request: Vec<u8>,
        mut sink: tokio::fs::File,
    ) -> Result<(), ReconcileError> {
        let process = &mut self.process;
        within(&self.visit, async {
            process.channel.data_bytes(request).await.map_err(Error::from)?;
            process.channel.eof().await.map_err(Error::from)?;
            let mut size = 0;
            while let Some(data) = process.next().await? {
                size += data.len();
                check_size(size, LARGEST_PACK_MEBIBYTES)?;
                sink.write_all(&data).await.map_err(ReconcileError::storage)?;
            }
            sink.flush().await.map_err(ReconcileError::storage)
        })
        .await?;
        self.hang_up().await;
        Ok(())
    }

    /// Sends a flush packet before disconnecting, so that the server does not log an error.
    pub(super) async fn close(mut self) {
        let process = &mut self.process;
        _ = within(&self.visit, async {
            process.channel.data_bytes(protocol::FLUSH).await.map_err(Error::from)?;
            process.channel.eof().await.map_err(Error::from)?;
            process.next().await
        })
        .await;
        self.hang_up().await;
    }

    async fn hang_up(self) {
        let goodbye = self.session.disconnect(Disconnect::ByApplication, "", "");
        _ = tokio::time::timeout_at(self.visit.deadline, goodbye).await;
    }
}

impl Process {
    async fn listing(&mut self) -> Result<Vec<u8>, ReconcileError> {
        let (mut listing, mut checked) = (Vec::new(), 0);
        while !protocol::is_over(&listing, &mut checked)
            && let Some(data) = self.next().await?
        {
            listing.extend_from_slice(&data);
            check_size(listing.len(), LARGEST_LISTING_MEBIBYTES)?;
        }
        Ok(listing)
    }

    /// The next chunk of the process's stdout, or `None` once it has exited without an error.
    async fn next(&mut self) -> Result<Option<Bytes>, ReconcileError> {
        loop {
            match self.channel.wait().await {
                Some(ChannelMsg::Data { data }) => return Ok(Some(data)),
                Some(ChannelMsg::ExtendedData { data, .. })
                    if self.complaint.len() < LONGEST_COMPLAINT =>
                {
                    self.complaint.extend_from_slice(&data);
                }
                Some(ChannelMsg::ExitStatus { exit_status }) => self.has_failed = exit_status != 0,
                Some(ChannelMsg::Failure) => {
                    return Err(ReconcileError::transient(FAILED, "the server refuses to run Git"));
                }
                Some(ChannelMsg::Close) | None if self.has_failed && !self.complaint.is_empty() => {
                    let said = protocol::Error::Said(protocol::printable(&self.complaint));
                    return Err(ReconcileError::transient(FAILED, said));
                }
                Some(ChannelMsg::Close) | None => return Ok(None),
                Some(_) => {}
            }
        }
    }
}

async fn within<T>(
    visit: &ServerPermit,
    work: impl Future<Output = Result<T, ReconcileError>>,
) -> Result<T, ReconcileError> {
    let slow =
        |_| ReconcileError::transient(FAILED, format!("it took longer than {}", visit.timeout));
    tokio::time::timeout_at(visit.deadline, work).await.map_err(slow)?
}

fn check_size(size: usize, most_mebibytes: u64) -> Result<(), ReconcileError> {
    if size as u64 <= most_mebibytes << 20 {
        return Ok(());
    }
    Err(ReconcileError::transient(
        FAILED,
        format!("it is larger than the limit of {most_mebibytes} MiB"),
    ))
}

pub(super) async fn identity(secret: &Secret) -> Result<PrivateKey, ReconcileError> {
    let (text, password) = (secret.require("identity")?, secret.text("password"));
    blocking(move || ssh_key::decode(&text, password.as_deref())).await.ok_or_else(|| {
        secret.fault(
            "has an identity that is not a private key, or that its password does not decrypt",
        )
    })
}

/// Offers only the algorithms of trusted host keys. Otherwise the server might present a key of another type.
fn config(trusted: &[PublicKey], timeout: pawl_api::Duration) -> Arc<client::Config> {
    let is_trusted = |wanted: &Algorithm| {
        trusted.iter().map(PublicKey::algorithm).any(|known| match (&known, wanted) {
            (Algorithm::Rsa { .. }, Algorithm::Rsa { .. }) => true,
            _ => known == *wanted,
        })
    };
    let mut config =
        client::Config { inactivity_timeout: Some(timeout.get()), ..Default::default() };
    config.preferred.key.to_mut().retain(is_trusted);
    config.preferred.kex = KEY_EXCHANGES.into();
    // Some servers have no group larger than 2,048 bits, which is also the least that OpenSSH and Go accept.
    config.gex = client::GexParams::new(2048, 3072, 8192).unwrap_or_default();
    Arc::new(config)
}

async fn log_in(
    session: &mut Handle<Trust>,
    url: &Url,
    key: PrivateKey,
    secret: &Secret,
) -> Result<(), ReconcileError> {
    let user = percent_decode_str(url.username()).decode_utf8_lossy();
    let user = if user.is_empty() { "git" } else { &user };
    let hash = match key.algorithm().is_rsa() {
        true => session
            .best_supported_rsa_hash()
            .await
            .map_err(Error::from)?
            .unwrap_or(Some(HashAlg::Sha256)),
        false => None,
    };
    let key = PrivateKeyWithHashAlg::new(Arc::new(key), hash);
    match session.authenticate_publickey(user, key).await.map_err(Error::from)?.success() {
        true => Ok(()),
        false => Err(secret.fault("has an identity that the server does not accept")),
    }
}

/// The server runs this command in a shell, so the path is quoted.
fn command(service: Service, url: &Url) -> String {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    let path = path.strip_prefix('/').filter(|rest| rest.starts_with('~')).unwrap_or(&path);
    format!("{} '{}'", service.name(), path.replace('\'', r"'\''").replace('!', r"'\!'"))
}
