//! A full snapshot: what `etcdctl snapshot save` writes, which is the database and then its SHA-256.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{self, SHA256, SHA256_OUTPUT_LEN};
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStoreExt, WriteMultipart};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{Damaged, Store};
use crate::agent::protocol::Entry;
use crate::etcd::Client;

/// S3 takes 10,000 parts, so this allows 58 GiB.
const PART: usize = 6 << 20;
const PARTS_IN_FLIGHT: usize = 2;
const ON_VOLUME: &str = "snapshot.db";

/// Hashes all of a stream but its last bytes, which should be that hash.
pub(super) struct Seal {
    hash: digest::Context,
    tail: Vec<u8>,
}

impl Seal {
    pub(super) fn new() -> Self {
        Self { hash: digest::Context::new(&SHA256), tail: Vec::new() }
    }

    pub(super) fn update(&mut self, bytes: &[u8]) {
        let (body, end) = bytes.split_at(bytes.len().saturating_sub(SHA256_OUTPUT_LEN));
        let surplus = (self.tail.len() + end.len()).saturating_sub(SHA256_OUTPUT_LEN);
        self.hash.update(self.tail.drain(..surplus).as_slice());
        self.hash.update(body);
        self.tail.extend(end);
    }

    pub(super) fn holds(self) -> bool {
        self.hash.finish().as_ref() == self.tail
    }
}

/// An upload that is dropped unfinished is aborted, since its parts would be paid for for ever.
struct Upload(Option<WriteMultipart>);

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(upload) = self.0.take() {
            tokio::spawn(upload.abort());
        }
    }
}

pub(super) async fn save(client: Client, store: &Store, entry: &Entry) -> Result<()> {
    let upload = WriteMultipart::new_with_chunk_size(store.upload(entry).await?, PART);
    send(client, upload).await.map_err(|error| match error.downcast() {
        Ok(error) => store.failed("write to", &error),
        Err(error) => error,
    })
}

pub(super) async fn save_on_volume(client: Client, volume: &Path) -> Result<String> {
    let file = volume.join(ON_VOLUME);
    save_as(client, &file).await?;
    tokio::fs::File::open(&file).await?.sync_all().await?;
    Ok(file.display().to_string())
}

pub(super) async fn save_as(client: Client, file: &Path) -> Result<()> {
    let place = object_store::path::Path::from_absolute_path(std::path::absolute(file)?)?;
    let upload = LocalFileSystem::new().put_multipart(&place).await?;
    send(client, WriteMultipart::new_with_chunk_size(upload, PART)).await
}

/// Stores a file that [`save_as`] has written.
pub(super) async fn upload(file: &Path, store: &Store, entry: &Entry) -> Result<()> {
    let failed = |error| store.failed("write to", &error);
    let upload = WriteMultipart::new_with_chunk_size(store.upload(entry).await?, PART);
    let (mut guard, mut file) = (Upload(Some(upload)), tokio::fs::File::open(file).await?);
    let mut piece = vec![0; 1 << 20];
    while let (length @ 1.., Some(upload)) = (file.read(&mut piece).await?, &mut guard.0) {
        upload.wait_for_capacity(PARTS_IN_FLIGHT).await.map_err(failed)?;
        upload.write(&piece[..length]);
    }
    guard.0.take().context("the upload is gone")?.finish().await.map_err(failed)?;
    Ok(())
}

/// The object appears only if the hash is right.
async fn send(mut client: Client, upload: WriteMultipart) -> Result<()> {
    let (mut guard, mut seal) = (Upload(Some(upload)), Seal::new());
    let mut pieces = client.snapshot().await?;
    while let (Some(piece), Some(upload)) = (pieces.next().await?, &mut guard.0) {
        seal.update(&piece.blob);
        upload.wait_for_capacity(PARTS_IN_FLIGHT).await?;
        upload.write(&piece.blob);
    }
    ensure!(seal.holds(), "etcd's snapshot does not match its own checksum");
    guard.0.take().context("the upload is gone")?.finish().await?;
    Ok(())
}

/// Writes the database alone to `file`. `tell` hears of the bytes so far.
pub(in crate::agent) async fn fetch(
    store: &Store,
    entry: &Entry,
    file: &Path,
    tell: impl Fn(u64),
) -> Result<()> {
    let (mut pieces, mut seal, mut size) = (store.get(entry).await?.into_stream(), Seal::new(), 0);
    let mut file =
        tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::create(file).await?);
    while let Some(piece) = pieces.try_next().await.map_err(|error| store.failed("read", &error))? {
        seal.update(&piece);
        file.write_all(&piece).await.context("cannot write the snapshot to the volume")?;
        size += piece.len() as u64;
        tell(size);
    }
    file.flush().await.context("cannot write the snapshot to the volume")?;
    ensure!(seal.holds(), Damaged { entry: *entry, why: "its checksum is wrong".to_owned() });
    Ok(file.get_ref().set_len(size - SHA256_OUTPUT_LEN as u64).await?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::runtime::seeded())]

        #[test]
        fn a_seal_holds_however_it_is_cut_and_no_changed_byte_passes(
            body in prop::collection::vec(any::<u8>(), 0..200),
            piece in 1..80usize,
            changed: Option<prop::sample::Index>,
        ) {
            let mut whole = [&body[..], digest::digest(&SHA256, &body).as_ref()].concat();
            if let Some(at) = &changed {
                *at.get_mut(&mut whole) ^= 1;
            }
            let mut seal = Seal::new();
            whole.chunks(piece).for_each(|piece| seal.update(piece));
            prop_assert_eq!(seal.holds(), changed.is_none());
        }
    }
}
