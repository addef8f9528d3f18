//! etcd's API, over any stream of bytes, and its data directory. It knows nothing of Kubernetes.

pub mod disk;
mod grpc;
mod hash;
mod keys;
mod maintenance;
mod messages;
mod tls;

use tokio::io::{AsyncRead, AsyncWrite};

use grpc::{Channel, Code};
use messages::{AuthenticateRequest, AuthenticateResponse, MemberListResponse, RangeRequest};

pub use grpc::ResponseStream;
pub use hash::KeysHash;
pub use messages::{AuthStatus, Changes, Event, KeyValue, Member, Status};
pub use tls::Tls;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no answer from etcd: {0}")]
    Unreachable(String),
    #[error("the answer is not etcd's: {0}")]
    NotEtcd(String),
    #[error("TLS failed: {0}")]
    Tls(String),
    #[error("{message}")]
    Refused { code: Code, message: String },
}

impl Error {
    /// Whether the call failed because of the TLS certificates or the login.
    pub fn is_about_credentials(&self) -> bool {
        match self {
            Self::Tls(_) => true,
            Self::Refused { code: Code::UNAUTHENTICATED | Code::PERMISSION_DENIED, .. } => true,
            _ => self.says("user name is empty") || self.says("authentication failed"),
        }
    }

    /// Matches on the message, since etcd uses the same gRPC code for many errors.
    fn says(&self, words: &str) -> bool {
        matches!(self, Self::Refused { message, .. } if message.contains(words))
    }
}

/// Does not implement `Debug`, so that the password cannot end up in a log.
#[derive(Clone, PartialEq)]
pub struct Login {
    pub user: String,
    pub password: String,
}

/// One connection to one member. No call has a time limit of its own.
pub struct Client {
    channel: Channel,
    /// `Some` until the client has authenticated.
    login: Option<Login>,
}

impl Client {
    pub async fn connect(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        tls: Option<&Tls>,
        login: Option<Login>,
    ) -> Result<Self, Error> {
        let channel = match tls {
            Some(tls) => Channel::open(tls.connect(stream).await?).await?,
            None => Channel::open(stream).await?,
        };
        Ok(Self { channel, login })
    }

    /// Authenticating needs quorum, so this first tries without. Only some etcd versions require it for Status.
    pub async fn status(&mut self) -> Result<Status, Error> {
        const METHOD: &str = "/etcdserverpb.Maintenance/Status";
        match self.channel.call(METHOD, &()).await {
            Err(error) if error.is_about_credentials() && self.login.is_some() => {
                self.call(METHOD, &()).await
            }
            result => result,
        }
    }

    pub async fn members(&mut self) -> Result<Vec<Member>, Error> {
        let list: MemberListResponse = self.call("/etcdserverpb.Cluster/MemberList", &()).await?;
        Ok(list.members)
    }

    /// Makes a linearizable read: returns once the member has applied everything committed before this call.
    pub async fn catch_up(&mut self) -> Result<(), Error> {
        let read =
            RangeRequest { key: b"health".to_vec(), range_end: Vec::new(), count_only: true };
        match self.call("/etcdserverpb.KV/Range", &read).await {
            // etcd checks permissions only after the member has caught up, so a denial counts as success.
            Err(Error::Refused { code: Code::PERMISSION_DENIED, .. }) => Ok(()),
            result => result,
        }
    }

    async fn call<T: prost::Message + Default>(
        &mut self,
        method: &'static str,
        request: &impl prost::Message,
    ) -> Result<T, Error> {
        self.logged_in().await?.call(method, request).await
    }

    async fn logged_in(&mut self) -> Result<&mut Channel, Error> {
        if let Some(Login { user, password }) = self.login.clone() {
            let login = AuthenticateRequest { name: user, password };
            match self.channel.call("/etcdserverpb.Auth/Authenticate", &login).await {
                Ok(AuthenticateResponse { token }) => self.channel.set_token(&token)?,
                Err(error) if error.says("authentication is not enabled") => {}
                Err(error) => return Err(error),
            }
            self.login = None;
        }
        Ok(&mut self.channel)
    }
}
