//! Short-lived tokens from AWS, Azure, Google Cloud, GitHub and Vault.
//!
//! A [`Caller`] is who asks: the process itself, or a tenant's ServiceAccount. [`Credentials`] say what is asked for.
//! The clouds' SDKs are not used, since each is a large dependency for a handful of requests. The environment
//! variables are theirs.

pub mod aws;
pub mod azure;
mod caller;
mod cluster;
pub mod gcp;
pub mod github;
mod hosts;
mod jwt;
mod kubernetes;
mod registry;
mod request;
pub mod vault;

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::BoxFuture;
use pawl_api::Key;
use pawl_base::http::Clients;
use pawl_base::{Expiring, ReconcileError, Renewing};
use serde::Serialize;

pub use caller::Caller;
pub use cluster::{Endpoint, RemoteCluster};
pub use hosts::Hosts;
pub use registry::{Password, RegistryLogin};
pub use request::{Request, decoded, required};

/// Why a command cannot do something that the controller can.
pub const ONLY_THE_CONTROLLER: &str = "only the controller has the identity for this";
const MOST_TOKENS: usize = 4096;

/// A way to get a token. Everything that the token depends on, besides the caller, must be serialized: it is the key
/// under which [`Caller::token`] caches and renews it.
pub trait Credentials: Serialize + Sync {
    type Token: Clone + Send + Sync + 'static;

    /// False if these are complete in themselves, as a key from a Secret is.
    fn needs_identity(&self) -> bool {
        true
    }

    /// True if these name an identity of the node, which not every caller may use.
    fn is_the_nodes(&self) -> bool {
        false
    }

    fn issue(
        &self,
        caller: &Caller,
    ) -> impl Future<Output = Result<Expiring<Self::Token>, ReconcileError>> + Send;
}

/// The ServiceAccounts of the cluster that pawl runs in.
pub trait Accounts: Send + Sync {
    fn find<'a>(&'a self, key: &'a Key) -> BoxFuture<'a, Result<Option<Account>, ReconcileError>>;

    fn token<'a>(
        &'a self,
        key: &'a Key,
        audiences: &'a [String],
    ) -> BoxFuture<'a, Result<Expiring<String>, ReconcileError>>;

    /// The one that this process runs as.
    fn own(&self) -> BoxFuture<'_, Result<Key, ReconcileError>>;
}

#[derive(Clone, Serialize)]
pub struct Account {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub annotations: BTreeMap<String, String>,
}

/// What kind of process this is, which decides whether it has an identity of its own.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Process {
    /// It has none.
    #[default]
    Command,
    /// It has its pod's, or else its node's.
    Controller,
    /// It has only its pod's.
    Agent,
}

#[derive(Clone, Default)]
pub struct Settings {
    pub process: Process,
    /// If set, an object that names no ServiceAccount gets this one, and never the identity of the process.
    pub default_account: Option<String>,
    /// The feature gate ObjectLevelWorkloadIdentity is off.
    pub refuses_accounts: bool,
    /// HOST or HOST:PORT of servers that may get a cloud's tokens, besides that cloud's own.
    pub trusted_hosts: Vec<String>,
}

/// The tokens of all callers.
pub struct Identities {
    accounts: Option<Box<dyn Accounts>>,
    settings: Settings,
    clients: Clients,
    tokens: Renewing<Arc<dyn Any + Send + Sync>>,
}

impl Identities {
    pub fn new(accounts: Option<Box<dyn Accounts>>, settings: Settings) -> Arc<Self> {
        let (clients, tokens) = (Clients::default(), Renewing::new(MOST_TOKENS));
        Arc::new(Self { accounts, settings, clients, tokens })
    }

    fn accounts(&self) -> Result<&dyn Accounts, ReconcileError> {
        let none = || ReconcileError::authentication(ONLY_THE_CONTROLLER);
        self.accounts.as_deref().ok_or_else(none)
    }
}

/// An environment variable. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The file that an environment variable names. It is read each time, since the kubelet replaces tokens.
pub async fn file_in(name: &str) -> Result<Option<String>, ReconcileError> {
    let Some(path) = variable(name) else { return Ok(None) };
    let text = tokio::fs::read_to_string(&path).await.map_err(|error| {
        ReconcileError::authentication(format!("cannot read {path}, which {name} names: {error}"))
    })?;
    Ok(Some(text.trim().to_owned()))
}
