//! A hash of all keys at one revision.
//!
//! etcd's own HashKV covers the history since the last compaction too, which a restored copy does not share.

use std::fmt;

use aws_lc_rs::digest::{Context, SHA256};
use bytes::Bytes;
use prost::Message;

use super::{Client, Error, KeyValue};

const FIRST_PAGE: i64 = 16;
const LONGEST_PAGE: i64 = 1000;
/// The page limit doubles while pages are smaller than this, and halves otherwise.
const PAGE_BYTES: usize = 2 << 20;

#[derive(PartialEq)]
pub struct KeysHash {
    count: usize,
    hash: Vec<u8>,
}

/// etcd's RangeRequest.
#[derive(Message)]
struct PageRequest {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    range_end: Vec<u8>,
    #[prost(int64, tag = "3")]
    limit: i64,
    #[prost(int64, tag = "4")]
    revision: i64,
    #[prost(bool, tag = "7")]
    serializable: bool,
}

#[derive(Message)]
struct Page {
    /// Each is a whole KeyValue: the key, its value, both revisions, its version and its lease.
    #[prost(bytes = "bytes", repeated, tag = "2")]
    entries: Vec<Bytes>,
    #[prost(bool, tag = "3")]
    has_more: bool,
}

impl fmt::Display for KeysHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} keys with the hash {:.12}", self.count, hex::encode(&self.hash))
    }
}

impl Client {
    /// Hashes all keys at `revision` in this member's local database, which must have reached that revision.
    pub async fn hash_keys(&mut self, revision: i64) -> Result<KeysHash, Error> {
        let (key, range_end) = (vec![0], vec![0]);
        let mut request =
            PageRequest { key, range_end, limit: FIRST_PAGE, revision, serializable: true };
        let (mut hash, mut count) = (Context::new(&SHA256), 0);
        loop {
            let page: Page = match self.call("/etcdserverpb.KV/Range", &request).await {
                // The response may have exceeded the size limit because of large values. Retry with a small page.
                Err(Error::NotEtcd(_)) if request.limit > FIRST_PAGE => {
                    request.limit = FIRST_PAGE;
                    continue;
                }
                page => page?,
            };
            for entry in &page.entries {
                hash.update(&(entry.len() as u64).to_be_bytes());
                hash.update(entry);
            }
            count += page.entries.len();
            let Some(last) = page.entries.last().filter(|_| page.has_more) else {
                return Ok(KeysHash { count, hash: hash.finish().as_ref().to_vec() });
            };
            let last =
                KeyValue::decode(last.clone()).map_err(|it| Error::NotEtcd(it.to_string()))?;
            request.key = [&last.key[..], &[0]].concat();
            request.limit = match page.entries.iter().map(Bytes::len).sum() {
                ..PAGE_BYTES => (request.limit * 2).min(LONGEST_PAGE),
                _ => (request.limit / 2).max(1),
            };
        }
    }
}
