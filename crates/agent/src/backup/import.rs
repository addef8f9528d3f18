//! A snapshot that pawl did not take. Its name says nothing, so its first bytes tell how it is packed.

use std::fs::File;
use std::io::{BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use flate2::read::MultiGzDecoder;
use pawl_base::blocking;
use pawl_etcd::disk;

use super::cipher::Cipher;
use super::{Store, full};

const AGE: &[u8] = b"age-encryption.org/";
const GZIP: &[u8] = &[0x1f, 0x8b];
/// Enough bytes to recognize any of the formats.
const HEAD: u64 = 32;

/// Downloads the database to `file`, and checks every page. `tell` is called with the percentage downloaded.
pub(crate) async fn fetch(
    store: &Store,
    name: &str,
    file: &Path,
    tell: impl Fn(u64),
) -> Result<()> {
    let (object, place) = (store.get_file(name).await?, format!("{}/{name}", store.url));
    let (total, cipher, file) = (object.meta.size.max(1), store.cipher.clone(), file.to_owned());
    let (output, named) = (File::create(&file)?, place.clone());
    let unpack = move |download| unpack_into(output, &cipher, &named, download);
    full::download(store, object, |size| tell(size * 10 / total * 10), unpack).await?;
    let database = match blocking(move || disk::read_database(&file)).await {
        Err(disk::Error::Damaged(why)) => return Err(damaged(&place, why)),
        database => database?,
    };
    ensure!(
        !database.has_corruption_alarm,
        damaged(&place, "it was taken under the alarm CORRUPT")
    );
    Ok(())
}

fn unpack_into(file: File, cipher: &Cipher, place: &str, stored: impl Read) -> Result<()> {
    let (mut head, mut content) = peek(stored, place)?;
    if head.starts_with(AGE) {
        (head, content) = peek(cipher.decrypt_file(place, BufReader::new(content))?, place)?;
    }
    if head.starts_with(GZIP) {
        (head, content) = peek(MultiGzDecoder::new(content), place)?;
    }
    ensure!(
        disk::begins_like_database(&head),
        "{place} is not a snapshot of etcd; give a file from `etcdctl snapshot save`, as it is or packed by gzip or age"
    );
    full::unseal(content, file, |why| damaged(place, why))
}

/// The first bytes, and a reader that still has them.
fn peek<'a>(mut input: impl Read + 'a, place: &str) -> Result<(Vec<u8>, Box<dyn Read + 'a>)> {
    let mut head = Vec::new();
    input.by_ref().take(HEAD).read_to_end(&mut head).map_err(|error| damaged(place, error))?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(input))))
}

fn damaged(place: &str, why: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("{place} is damaged: {why}; take another with `etcdctl snapshot save`")
}
