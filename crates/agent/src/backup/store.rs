//! One shard's folder in an object store. It uses the configured keys or the pod's identity, never the node's.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3Builder, Checksum};
use object_store::azure::{MicrosoftAzureBuilder, split_sas};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{
    GetResult, MultipartUpload, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
};
use pawl_agent_protocol::settings::{Credentials, Keys, Settings};
use pawl_agent_protocol::{Entry, Timeline};
use pawl_api::etcd as api;
use pawl_base::{truncate, with_causes};

use super::cipher::Cipher;
use super::connector::Connector;
use super::identity;

/// The version of the folders' layout, as a part of every path. An object's name tells its format.
const LAYOUT: &str = "v1";
const LONGEST_MESSAGE: usize = 600;
/// A deletion gives up after this many refusals, since the store would refuse the tens of thousands after them too.
const MOST_REFUSALS: usize = 100;
/// How much is read to get an object's age header. It has room for a hundred post-quantum keys.
const LONGEST_HEADER: u64 = 256 << 10;

#[derive(Clone)]
pub(crate) struct Store {
    objects: Arc<dyn ObjectStore>,
    folder: Path,
    pub(crate) url: String,
    keys: Arc<Keys>,
    pub(super) cipher: Arc<Cipher>,
}

/// An object is corrupt, so reading it again will not help.
#[derive(Debug, thiserror::Error)]
#[error("{entry} is damaged: {why}")]
pub(crate) struct Damaged {
    pub(crate) entry: Entry,
    pub(crate) why: String,
}

/// The backup lacks an object or a revision, or restores to the wrong data.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct BrokenBackup(pub(crate) String);

impl Damaged {
    pub(super) fn because(entry: &Entry, why: impl ToString) -> Self {
        Self { entry: *entry, why: why.to_string() }
    }
}

impl Store {
    /// The store that this shard is backed up to, if any.
    pub(crate) fn own(settings: &Settings) -> Result<Option<Self>> {
        let backup = settings.backup.as_ref();
        backup.map(|it| Self::open(&it.spec.store, &it.credentials, &settings.shard)).transpose()
    }

    pub(crate) fn open(spec: &api::Store, credentials: &Credentials, shard: &str) -> Result<Self> {
        Self::below(spec, credentials, &[LAYOUT, shard])
    }

    /// Opens the URL's own folder instead of a shard's, for a snapshot file that the user has put there.
    pub(crate) fn root(spec: &api::Store, credentials: &Credentials) -> Result<Self> {
        Self::below(spec, credentials, &[])
    }

    fn below(spec: &api::Store, credentials: &Credentials, folders: &[&str]) -> Result<Self> {
        let cipher = Cipher::new(spec.encryption.as_ref(), &credentials.age_keys)?;
        let keys = credentials.store_keys();
        let (scheme, place) = spec.url.trim_end_matches('/').split_once("://").unwrap_or_default();
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        let folder = Path::from_iter(
            prefix.split('/').chain(folders.iter().copied()).filter(|part| !part.is_empty()),
        );
        let objects = connect(scheme, bucket, spec, keys).with_context(|| {
            match spec.secret_ref.as_ref().filter(|it| !it.name.is_empty()) {
                Some(secret) => format!("cannot use Secret {} for {}", secret.name, spec.url),
                None => format!("cannot use the pod's identity for {}", spec.url),
            }
        })?;
        Ok(Self {
            url: format!("{scheme}://{bucket}/{folder}").trim_end_matches('/').to_owned(),
            objects,
            folder,
            keys: Arc::new(keys.clone()),
            cipher: Arc::new(cipher),
        })
    }

    /// From the oldest to the newest.
    pub(crate) async fn list(&self) -> Result<Vec<Entry>> {
        self.entries(self.objects.list(Some(&self.folder))).await
    }

    /// A timeline's snapshots, and its deltas that begin at this revision or later.
    pub(crate) async fn list_from(&self, timeline: Timeline, first: i64) -> Result<Vec<Entry>> {
        let folder = format!("{}/{timeline}", self.folder);
        let offset = Path::from(format!("{folder}/delta-{:019}", first.max(0)));
        self.entries(self.objects.list_with_offset(Some(&folder.into()), &offset)).await
    }

    /// The timelines that have a folder. Some stores also list folders whose objects have all been deleted.
    pub(super) async fn timelines(&self) -> Result<Vec<Timeline>> {
        let listing = self.objects.list_with_delimiter(Some(&self.folder)).await;
        let folders = listing.map_err(|error| self.failed("list", &error))?.common_prefixes;
        Ok(folders.iter().filter_map(|folder| folder.filename()?.parse().ok()).collect())
    }

    /// Reads one byte, which is the cheapest proof that the store answers and has the object.
    pub(super) async fn probe(&self, entry: &Entry) -> Result<()> {
        let byte = self.objects.get_range(&self.path(entry), 0..1).await;
        byte.map(drop).map_err(|error| self.failed("read", &error))
    }

    /// Whether the age keys can decrypt the object. Reads only its header.
    pub(super) async fn can_open(&self, entry: &Entry) -> Result<bool> {
        let head = self
            .objects
            .get_range(&self.path(entry), 0..LONGEST_HEADER.min(entry.size).max(1))
            .await;
        let head = head.map_err(|error| self.failed("read", &error))?;
        Ok(self.cipher.decrypt(entry, &head[..]).is_ok())
    }

    async fn entries(
        &self,
        mut listing: BoxStream<'static, object_store::Result<ObjectMeta>>,
    ) -> Result<Vec<Entry>> {
        let (root, mut entries) = (format!("{}/", self.folder), Vec::new());
        while let Some(object) =
            listing.try_next().await.map_err(|error| self.failed("list", &error))?
        {
            let name = object.location.as_ref().strip_prefix(&root);
            entries.extend(name.and_then(|name| Entry::parse(name, object.size)));
        }
        entries.sort();
        Ok(entries)
    }

    pub(super) async fn put(&self, entry: &Entry, content: Bytes) -> Result<()> {
        let stored = self.objects.put(&self.path(entry), content.into()).await;
        stored.map(drop).map_err(|error| self.failed("write to", &error))
    }

    pub(super) async fn upload(&self, entry: &Entry) -> Result<Box<dyn MultipartUpload>> {
        self.objects
            .put_multipart(&self.path(entry))
            .await
            .map_err(|error| self.failed("write to", &error))
    }

    pub(super) async fn get(&self, entry: &Entry) -> Result<GetResult> {
        self.objects.get(&self.path(entry)).await.map_err(|error| match error {
            object_store::Error::NotFound { .. } => {
                BrokenBackup(format!("{} has lost {entry}", self.url)).into()
            }
            error => self.failed("read", &error),
        })
    }

    pub(super) async fn get_file(&self, name: &str) -> Result<GetResult> {
        let path = Path::from(format!("{}/{name}", self.folder));
        self.objects.get(&path).await.map_err(|error| match error {
            object_store::Error::NotFound { .. } => anyhow!("{} has no object {name}", self.url),
            error => self.failed("read", &error),
        })
    }

    /// Deletes the objects, and goes on past a few that are locked.
    pub(super) async fn delete(&self, entries: &[Entry]) -> Result<()> {
        let paths: Vec<_> = entries.iter().map(|entry| Ok(self.path(entry))).collect();
        let deleted = self.objects.delete_stream(futures::stream::iter(paths).boxed());
        // Unlike S3, GCS and Azure return NotFound for an object that is already gone, as after a retried request.
        let is_refusal = |error: &_| !matches!(error, object_store::Error::NotFound { .. });
        let refusals =
            deleted.filter_map(|result| std::future::ready(result.err().filter(is_refusal)));
        let refusals: Vec<_> = refusals.take(MOST_REFUSALS).collect().await;
        refusals.first().map_or(Ok(()), |error| Err(self.failed("delete from", error)))
    }

    /// Builds an error with the credentials redacted, since a server's answer can quote the request.
    pub(super) fn failed(&self, action: &str, error: &object_store::Error) -> anyhow::Error {
        let cause =
            secrets(&self.keys).fold(with_causes(error), |text, it| text.replace(&it, "***"));
        // What follows the message in S3's answer may repeat a session token.
        let cause = cause.split_inclusive("</Message>").next().unwrap_or_default();
        anyhow!("cannot {action} {}: {}", self.url, truncate(cause, LONGEST_MESSAGE))
    }

    fn path(&self, entry: &Entry) -> Path {
        Path::from(format!("{}/{entry}", self.folder))
    }
}

/// The strings to redact. An Azure SAS token is re-encoded before it is sent, so its signature is listed separately.
fn secrets(keys: &Keys) -> impl Iterator<Item = String> {
    let whole = keys.iter().filter(|(name, _)| *name != "accountName").map(|(_, it)| it.trim());
    let sas = keys.get("sasKey").and_then(|token| split_sas(token.trim()).ok()).unwrap_or_default();
    let signatures =
        sas.into_iter().filter(|(name, _)| name == "sig").flat_map(|(_, signature)| {
            [url::form_urlencoded::byte_serialize(signature.as_bytes()).collect(), signature]
        });
    whole.map(str::to_owned).chain(signatures).filter(|secret| secret.len() > 3)
}

fn connect(
    scheme: &str,
    bucket: &str,
    spec: &api::Store,
    keys: &Keys,
) -> Result<Arc<dyn ObjectStore>> {
    let key = |name: &str| {
        keys.get(name).map(|value| value.trim()).with_context(|| format!("it has no key {name}"))
    };
    let endpoint = spec.endpoint.as_deref().map(|url| url.trim_end_matches('/'));
    let connector = Connector::new(key("ca.crt").ok(), endpoint)?;
    // Few retries: the caller retries too, and can report the error in between.
    let retry = RetryConfig {
        max_retries: 3,
        retry_timeout: Duration::from_secs(10),
        ..RetryConfig::default()
    };
    // Keys come first, so that backups go on while the pods are being replaced by those with an identity.
    let has_keys = ["accesskey", "serviceaccount", "accountKey", "sasKey"]
        .iter()
        .any(|it| keys.contains_key(*it));
    let has_identity = spec.service_account_name.is_some() && !has_keys;
    Ok(match scheme {
        "s3" => {
            let mut s3 = AmazonS3Builder::new()
                .with_bucket_name(bucket)
                .with_region(spec.region.as_deref().unwrap_or("us-east-1"))
                // A bucket with Object Lock takes no upload without a checksum.
                .with_checksum_algorithm(Checksum::SHA256)
                // Not every S3-compatible store supports bulk deletion.
                .with_disable_bulk_delete(true);
            s3 = match has_identity {
                true => {
                    s3.with_credentials(Arc::new(identity::Aws { region: spec.region.clone() }))
                }
                false => s3
                    .with_access_key_id(key("accesskey")?)
                    .with_secret_access_key(key("secretkey")?),
            };
            if let Some(endpoint) = endpoint {
                s3 = s3.with_endpoint(endpoint);
            }
            Arc::new(s3.with_http_connector(connector).with_retry(retry).build()?)
        }
        "gs" => {
            let mut gcs = GoogleCloudStorageBuilder::new().with_bucket_name(bucket);
            gcs = match has_identity {
                true => gcs.with_credentials(Arc::new(identity::Gcp)),
                false => gcs.with_service_account_key(key("serviceaccount")?),
            };
            if let Some(endpoint) = endpoint {
                gcs = gcs.with_base_url(endpoint);
            }
            let built = gcs.with_http_connector(connector).with_retry(retry).build();
            // The parser's error can quote the key.
            Arc::new(built.map_err(|_| {
                anyhow!("its serviceaccount is not a service account's key in JSON")
            })?)
        }
        "az" => {
            let host = endpoint.and_then(|url| url.split_once("://")?.1.split_once(".blob."));
            let account =
                key("accountName").or_else(|error| host.map(|(name, _)| name).ok_or(error));
            let account =
                account.context("neither it nor the endpoint names the storage account")?;
            let mut azure =
                MicrosoftAzureBuilder::new().with_container_name(bucket).with_account(account);
            azure = match key("sasKey") {
                _ if has_identity => azure.with_credentials(Arc::new(identity::Azure)),
                Ok(token) => azure.with_sas_authorization(
                    split_sas(token).ok().context("its sasKey is not a query")?,
                ),
                Err(_) => azure.with_access_key(key("accountKey")?),
            };
            if let Some(endpoint) = endpoint {
                azure = azure.with_endpoint(endpoint.to_owned());
            }
            Arc::new(azure.with_http_connector(connector).with_retry(retry).build()?)
        }
        _ => bail!("the URL must begin with s3://, gs:// or az://"),
    })
}
