//! A full snapshot: what `etcdctl snapshot save` writes, which is the database and then its SHA-256. In a store it is
//! compressed, and may be encrypted.

use std::io::{BufReader, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{self, SHA256, SHA256_OUTPUT_LEN};
use bytes::{Buf, Bytes};
use futures::TryStreamExt;
use object_store::local::LocalFileSystem;
use object_store::{GetResult, MultipartUpload, ObjectStoreExt, WriteMultipart};
use pawl_agent_protocol::Entry;
use pawl_base::blocking;
use pawl_etcd::Client;
use tokio::io::AsyncReadExt;
use tokio::sync::mpsc;

use super::packing::{self, Packer};
use super::{Damaged, Store};

const PIECE: usize = 1 << 20;
const PIECES_IN_FLIGHT: usize = 16;
/// S3 takes 10,000 parts, so this allows 58 GiB.
const PART: usize = 6 << 20;
const PARTS_IN_FLIGHT: usize = 2;
const ON_VOLUME: &str = "snapshot.db";

/// Hashes all of a stream but its last bytes, which should be that hash.
pub(super) struct TrailingHash {
    hash: digest::Context,
    tail: Vec<u8>,
}

impl TrailingHash {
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

struct Upload {
    /// `None` once the upload is finished.
    parts: Option<WriteMultipart>,
    /// `None` for a file on the volume.
    packer: Option<Packer>,
}

impl Upload {
    fn new(parts: Box<dyn MultipartUpload>, packer: Option<Packer>) -> Self {
        Self { parts: Some(WriteMultipart::new_with_chunk_size(parts, PART)), packer }
    }

    async fn to_store(store: &Store, entry: &Entry) -> Result<Self> {
        let packer = Packer::new(&store.cipher)?;
        Ok(Self::new(store.upload(entry).await?, Some(packer)))
    }

    async fn write(&mut self, mut piece: Bytes) -> Result<()> {
        if let Some(mut packer) = self.packer.take() {
            let (packed, packer) = blocking(move || (packer.pack(&piece), packer)).await;
            (piece, self.packer) = (packed?.into(), Some(packer));
        }
        let parts = self.parts.as_mut().context("the upload is gone")?;
        parts.wait_for_capacity(PARTS_IN_FLIGHT).await?;
        parts.write(&piece);
        Ok(())
    }

    async fn finish(mut self) -> Result<()> {
        if let Some(packer) = self.packer.take() {
            self.write(packer.finish()?.into()).await?;
        }
        self.parts.take().context("the upload is gone")?.finish().await?;
        Ok(())
    }
}

/// Aborts an unfinished upload, since the store would keep and bill its parts for ever.
impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(parts) = self.parts.take() {
            tokio::spawn(parts.abort());
        }
    }
}

pub(super) async fn save(client: Client, store: &Store, entry: &Entry) -> Result<()> {
    let upload = Upload::to_store(store, entry).await?;
    send(client, upload).await.map_err(|error| without_keys(store, error))
}

fn without_keys(store: &Store, error: anyhow::Error) -> anyhow::Error {
    error.downcast().map_or_else(|other| other, |error| store.failed("write to", &error))
}

pub(super) async fn save_on_volume(client: Client, volume: &Path) -> Result<String> {
    let file = volume.join(ON_VOLUME);
    save_as(client, &file).await?;
    tokio::fs::File::open(&file).await?.sync_all().await?;
    Ok(file.display().to_string())
}

pub(super) async fn save_as(client: Client, file: &Path) -> Result<()> {
    let place = object_store::path::Path::from_absolute_path(std::path::absolute(file)?)?;
    send(client, Upload::new(LocalFileSystem::new().put_multipart(&place).await?, None)).await
}

/// Stores a file that [`save_as`] has written.
pub(super) async fn upload(file: &Path, store: &Store, entry: &Entry) -> Result<()> {
    let mut upload = Upload::to_store(store, entry).await?;
    let uploading = async {
        let (mut file, mut piece) = (tokio::fs::File::open(file).await?, vec![0; PIECE]);
        while let length @ 1.. = file.read(&mut piece).await? {
            upload.write(Bytes::copy_from_slice(&piece[..length])).await?;
        }
        upload.finish().await
    };
    uploading.await.map_err(|error| without_keys(store, error))
}

/// Streams etcd's snapshot into `upload`, and completes the upload only if the checksum is right.
async fn send(mut client: Client, mut upload: Upload) -> Result<()> {
    let (mut pieces, mut seal) = (client.snapshot().await?, TrailingHash::new());
    while let Some(piece) = pieces.next().await? {
        seal.update(&piece.blob);
        upload.write(piece.blob).await?;
    }
    ensure!(seal.holds(), "etcd's snapshot does not match its own checksum");
    upload.finish().await
}

/// Downloads a snapshot's database to `file`. `tell` is called with the number of bytes downloaded so far.
pub(crate) async fn fetch(
    store: &Store,
    entry: &Entry,
    file: &Path,
    tell: impl Fn(u64),
) -> Result<()> {
    let object = store.get(entry).await?;
    let (file, cipher, entry) = (std::fs::File::create(file)?, store.cipher.clone(), *entry);
    let unpack = move |download| {
        let snapshot = packing::unpack(&cipher, &entry, BufReader::new(download))?;
        unseal(snapshot, file, |why| Damaged::because(&entry, why).into())
    };
    download(store, object, tell, unpack).await
}

/// Streams the object into `unpack`, which runs on a blocking thread.
pub(super) async fn download(
    store: &Store,
    object: GetResult,
    tell: impl Fn(u64),
    unpack: impl FnOnce(Download) -> Result<()> + Send + 'static,
) -> Result<()> {
    let mut pieces = object.into_stream();
    let (sender, received) = mpsc::channel(PIECES_IN_FLIGHT);
    let downloading = async move {
        let mut size = 0;
        while let Some(piece) = pieces.try_next().await? {
            size += piece.len() as u64;
            if sender.send(piece).await.is_err() {
                break;
            }
            tell(size);
        }
        Ok(())
    };
    let download = Download { received, piece: Bytes::new() };
    let unpacking = blocking(move || unpack(download));
    let (downloaded, unpacked) = tokio::join!(downloading, unpacking);
    // Report the download's error first: to `unpack`, a broken download looks like a damaged object.
    downloaded.map_err(|error| store.failed("read", &error)).and(unpacked)
}

/// Verifies a snapshot's trailing checksum, and writes the snapshot to `file` without it.
pub(super) fn unseal(
    mut snapshot: impl Read,
    mut file: std::fs::File,
    damaged: impl Fn(String) -> anyhow::Error,
) -> Result<()> {
    let (mut piece, mut seal, mut size) = (vec![0; PIECE], TrailingHash::new(), 0);
    while let length @ 1.. = snapshot.read(&mut piece).map_err(|it| damaged(it.to_string()))? {
        seal.update(&piece[..length]);
        file.write_all(&piece[..length]).context("cannot write the snapshot to the volume")?;
        size += length as u64;
    }
    ensure!(seal.holds(), damaged("its checksum is wrong or missing".to_owned()));
    Ok(file.set_len(size - SHA256_OUTPUT_LEN as u64)?)
}

/// A blocking reader of a download. It reaches its end when the download finishes or is dropped.
pub(super) struct Download {
    received: mpsc::Receiver<Bytes>,
    piece: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        while self.piece.is_empty() {
            let Some(piece) = self.received.blocking_recv() else { return Ok(0) };
            self.piece = piece;
        }
        (&mut self.piece).reader().read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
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
            let mut seal = TrailingHash::new();
            whole.chunks(piece).for_each(|piece| seal.update(piece));
            prop_assert_eq!(seal.holds(), changed.is_none());
        }
    }
}
