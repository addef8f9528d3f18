//! Bucket: the objects in S3, Google Cloud Storage or Azure Blob Storage.

mod azure;
mod s3;
mod store;

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use pawl_api::Key;
use pawl_api::source::{Artifact, Bucket};
use pawl_base::memory::{Memory, Reserved};
use pawl_base::{ReconcileError, blocking, digest};

use super::Fetcher;
use super::files::{self, ENTRY_BYTES, File, Files};
use super::ignore::{self, Rules};
use super::scratch::StagedFile;
use super::versions::non_empty;
use crate::Update;
use store::Store;

const FAILED: &str = "BucketOperationFailed";
const DOWNLOADS_AT_ONCE: usize = 8;
/// A larger object is kept on disk, where it costs a file descriptor instead of memory.
const LARGEST_IN_MEMORY: u64 = 1 << 20;
const LARGEST_PAGE_MEBIBYTES: u64 = 16;

struct Object {
    /// Its ETag.
    tag: String,
    size: u64,
}

impl Fetcher {
    /// Downloads the bucket's files, unless its listing shows that `current` is up to date.
    pub async fn bucket_files_unless(
        &self,
        bucket: &Bucket,
        current: Option<Artifact>,
    ) -> Result<Update<(String, Reserved<Files>)>, ReconcileError> {
        let (store, objects) = self.list_bucket(bucket).await?;
        match current.filter(|current| current.revision == revision(&objects)) {
            Some(current) => Ok(Update::Unchanged(current)),
            None => download(&store, objects, bucket, &self.memory).await.map(Update::New),
        }
    }

    /// The revision and files of a Bucket, straight from its store.
    pub async fn bucket_files(
        &self,
        bucket: &Bucket,
    ) -> Result<(String, Reserved<Files>), ReconcileError> {
        let (store, objects) = self.list_bucket(bucket).await?;
        download(&store, objects, bucket, &self.memory).await
    }

    /// The objects that are not ignored, by key.
    async fn list_bucket(
        &self,
        bucket: &Bucket,
    ) -> Result<(Store, BTreeMap<String, Object>), ReconcileError> {
        let (spec, mut store) = (&bucket.spec, Store::open(self, bucket).await?);
        let prefix = non_empty(&spec.prefix).unwrap_or_default();
        let mut objects = store.list(prefix).await?;
        let may_have_rules = objects.remove(ignore::FILE).is_some() || !prefix.is_empty();
        let file =
            if may_have_rules { store.get::<Vec<u8>>(ignore::FILE, 1 << 20).await? } else { None };
        let ignore = spec.ignore.clone();
        blocking(move || {
            let files = file.iter().map(|(_, text)| (ignore::FILE, &text[..])).collect();
            let rules = Rules::own(files, ignore.as_deref())?;
            objects.retain(|key, _| !key.ends_with('/') && !rules.ignores(key));
            Ok((store, objects))
        })
        .await
    }
}

/// Computed as Flux does for S3, so that migrating from Flux changes no chart's version.
fn revision(objects: &BTreeMap<String, Object>) -> String {
    let lines: String =
        objects.iter().map(|(key, object)| format!("{key} {}\n", object.tag)).collect();
    digest::of(lines.as_bytes())
}

/// The revision is computed from the downloaded objects, since they may have changed after the listing.
async fn download(
    store: &Store,
    listed: BTreeMap<String, Object>,
    bucket: &Bucket,
    memory: &Memory,
) -> Result<(String, Reserved<Files>), ReconcileError> {
    let too_much = |error: files::Error| ReconcileError::transient(FAILED, error);
    let (mut files, mut read) = (Files::default(), BTreeMap::new());
    if listed.values().fold(0, |sum, object| object.size.saturating_add(sum)) > files.room() {
        return Err(too_much(files::Error::TooLarge));
    }
    let in_memory = |(key, object): (&String, &Object)| {
        let content = if object.size <= LARGEST_IN_MEMORY { object.size as usize } else { 0 };
        ENTRY_BYTES + key.len() + content
    };
    let bytes = listed.iter().map(in_memory).sum();
    let reservation = memory.reserve(&Key::of(bucket).namespace, bytes).await?;
    let get = |(key, listed): (String, Object)| async move {
        let found = match listed.size {
            ..=LARGEST_IN_MEMORY => {
                let found = store.get::<Vec<u8>>(&key, listed.size).await?;
                found.map(|(tag, data)| (tag, Ok(File::plain(data.into_boxed_slice()))))
            }
            _ => {
                let found = store.get::<StagedFile>(&key, listed.size).await?;
                found.map(|(tag, staged)| (tag, File::open(&staged.path)))
            }
        };
        let Some((tag, file)) = found else { return Ok::<_, ReconcileError>(None) };
        let object = Object { tag: tag.unwrap_or(listed.tag), ..listed };
        Ok(Some((key, object, file.map_err(ReconcileError::storage)?)))
    };
    let mut downloads = futures::stream::iter(listed).map(get).buffer_unordered(DOWNLOADS_AT_ONCE);
    while let Some(found) = downloads.try_next().await? {
        if let Some((key, object, file)) = found {
            files.insert(&key, file).map_err(too_much)?;
            read.insert(key, object);
        }
    }
    Ok((revision(&read), Reserved { value: files, reservation }))
}

fn check_count(objects: &BTreeMap<String, Object>) -> Result<(), ReconcileError> {
    if objects.len() <= files::MOST_FILES {
        return Ok(());
    }
    Err(ReconcileError::transient(
        FAILED,
        format!("{}; spec.prefix can narrow them down", files::Error::TooMany),
    ))
}

/// A key as a URL's path.
fn encode_key(key: &str) -> Result<String, ReconcileError> {
    if key.split('/').any(|part| part == "." || part == "..") {
        let message =
            format!("the key {key:?} cannot be a file's path; spec.ignore can leave it out");
        return Err(ReconcileError::transient(FAILED, message));
    }
    Ok(key.split('/').map(pawl_identity::aws::encode).collect::<Vec<_>>().join("/"))
}

fn field<'a>(parent: roxmltree::Node<'a, '_>, name: &str) -> Option<&'a str> {
    parent.children().find(|child| child.has_tag_name(name))?.text()
}

fn bare_tag(tag: &str) -> String {
    tag.trim_start_matches("W/").trim_matches('"').to_owned()
}
