//! The state that all fetches share. The module of each source kind adds its own methods to [`Fetcher`].

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pawl_api::source::Artifact;
use pawl_base::memory::{Memory, Reserved, Shortage};
use pawl_base::{Cache, ReconcileError, Renewing};
use pawl_chart::Chart;
use pawl_identity::Identities;
use pawl_signature::TrustedRoot;
use url::Url;

use super::download::{self, Body, Downloader, Request, Route};
use super::files::{self, File, Files, Spool};
use super::helm::{self, Index, IndexStore};
use super::scratch::{Scratch, StagedFile};
use super::secrets::CredentialStore;
use super::user::User;

const MOST_BUILD_LISTS: usize = 1000;

/// Fetches from upstream. It publishes no artifact and looks up no source object, so CLI commands can use it too.
pub struct Fetcher {
    /// If `None`, only sources that need no Secret can be fetched.
    pub(crate) credentials: Option<Box<dyn CredentialStore>>,
    /// Set for a command. A Secret that cannot be read then counts as none.
    pub(crate) user: Option<User>,
    pub(crate) identities: Arc<Identities>,
    pub(crate) trusted_root: Renewing<Arc<TrustedRoot>>,
    pub(crate) stored_indexes: Option<Arc<dyn IndexStore>>,
    pub(crate) downloader: Downloader,
    pub scratch: Scratch,
    pub memory: Memory,
    pub(crate) indexes: Cache<Reserved<Index>>,
    /// By URL. A command downloads each index once; a controller keeps none here.
    pub(crate) indexes_of_this_run: Mutex<HashMap<String, Arc<Reserved<Index>>>>,
    pub charts: Cache<Chart>,
    /// For a list of commits, the position of the latest.
    pub(crate) latest_builds: Cache<usize>,
}

/// The result of checking upstream for changes.
pub enum Update<T> {
    /// The artifact from before is still current.
    Unchanged(Artifact),
    New(T),
}

/// Why an archive, or a file at a URL, could not be read. Trying again may help.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("the URL is invalid: {0}")]
    Url(#[from] url::ParseError),
    #[error(transparent)]
    Download(#[from] download::Error),
    #[error("cannot read the artifact: {0}")]
    Io(#[from] std::io::Error),
    #[error("pawl cannot check the artifact's {0} digest")]
    UnknownDigest(String),
    #[error("the artifact has the digest {found}, but its source says {expected}")]
    WrongDigest { found: String, expected: String },
    #[error("cannot unpack the artifact: {0}")]
    Unpack(#[from] files::Error),
    #[error(transparent)]
    Memory(#[from] Shortage),
    #[error(transparent)]
    Other(#[from] ReconcileError),
}

impl Fetcher {
    /// For a CLI command that runs without a cluster.
    pub fn standalone() -> Self {
        Self::new(Memory::unlimited(), Scratch(std::env::temp_dir()), None, None)
    }

    pub fn new(
        memory: Memory,
        scratch: Scratch,
        credentials: Option<Box<dyn CredentialStore>>,
        stored_indexes: Option<Arc<dyn IndexStore>>,
    ) -> Self {
        Self {
            credentials,
            user: None,
            identities: Identities::new(None, Default::default()),
            trusted_root: Renewing::new(1),
            indexes_of_this_run: Mutex::default(),
            stored_indexes,
            downloader: Downloader::new(scratch.clone()),
            scratch,
            indexes: Cache::new(memory.cache_size(), |index| index.size()),
            charts: Cache::new(memory.cache_size(), Chart::size),
            latest_builds: Cache::new(MOST_BUILD_LISTS, |_| 1),
            memory,
        }
    }

    /// With the logins and the cache of whoever runs the command.
    pub fn for_user(self) -> Self {
        Self { user: Some(User::from_environment()), ..self }
    }

    /// Without this, no source can use a cloud's identity.
    pub fn with_identities(self, identities: Arc<Identities>) -> Self {
        Self { identities, ..self }
    }

    /// An HTTP client that follows no redirect, for requests that are not downloads.
    pub async fn client(
        &self,
        route: &download::Route,
    ) -> Result<Arc<reqwest::Client>, ReconcileError> {
        self.downloader.client(route).await
    }

    /// Fetches a schema that a chart's values.schema.json refers to.
    pub async fn schema(&self, url: &str) -> Result<Vec<u8>, ReadError> {
        self.get(url, 16, pawl_api::Duration::from_secs(15)).await
    }

    /// Downloads a file that needs no credentials.
    pub async fn download(
        &self,
        url: &str,
        most_mebibytes: u64,
        timeout: pawl_api::Duration,
    ) -> Result<StagedFile, ReadError> {
        self.get(url, most_mebibytes, timeout).await
    }

    pub(crate) async fn get<T: Body>(
        &self,
        url: &str,
        most_mebibytes: u64,
        timeout: pawl_api::Duration,
    ) -> Result<T, ReadError> {
        let url = Url::parse(url)?;
        let session = self.downloader.session(&url, &Route::default(), timeout).await?;
        Ok(session.fetch(&Request::get(url, most_mebibytes)).await?.body)
    }

    /// Runs `work` with a [`Spool`] to store files in, within the memory budget. `work` may run more than once.
    pub async fn with_spool<T: Send + 'static>(
        &self,
        namespace: &str,
        work: impl Fn(&mut Spool) -> T + Send + 'static,
    ) -> Result<Reserved<T>, Shortage> {
        let scratch = self.scratch.clone();
        self.memory.run(namespace, move |meter| work(&mut Spool::new(&scratch, meter))).await
    }

    pub async fn pack(&self, files: Reserved<Files>) -> Result<StagedFile, ReconcileError> {
        self.scratch.stage(move |sink| files.pack(sink)).await.map_err(ReconcileError::storage)
    }

    /// The chart with this digest; `archive` is awaited only if it has not been parsed yet.
    pub async fn load_chart(
        &self,
        namespace: &str,
        digest: &str,
        archive: impl Future<Output = Result<File, ReadError>>,
    ) -> Result<Arc<Chart>, ReadError> {
        let load = async {
            let archive = archive.await?;
            let loaded =
                self.with_spool(namespace, move |spool| helm::load_archive(&archive, spool));
            let Reserved { value, reservation } = loaded.await?;
            Ok(value?.guarded_by(reservation))
        };
        self.charts.get_or_load(digest, load).await
    }

    pub async fn chart_in(
        &self,
        namespace: &str,
        staged: &StagedFile,
    ) -> Result<Arc<Chart>, ReadError> {
        let archive = async { Ok(File::open(&staged.path)?) };
        self.load_chart(namespace, &staged.digest, archive).await
    }
}
