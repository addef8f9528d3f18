//! A delta: a run of whole revisions, as one gzipped protobuf message and then the SHA-256 of that.
//! Where there are age keys, all of it is then encrypted.

use std::io::{Read, Write};

use anyhow::Result;
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use pawl_agent_protocol::{Entry, Kind};
use pawl_base::blocking;
use pawl_etcd::Event;
use prost::Message;

use super::cipher::Cipher;
use super::full::TrailingHash;
use super::{Damaged, Store};

/// No protobuf message is larger.
const LARGEST: u64 = 2 << 30;

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Delta {
    #[prost(message, repeated, tag = "1")]
    pub(crate) revisions: Vec<Revision>,
    /// The leases that the delta's events use, and all that were alive when it was written.
    #[prost(message, repeated, tag = "2")]
    pub(crate) leases: Vec<Lease>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Revision {
    #[prost(int64, tag = "1")]
    pub(crate) number: i64,
    /// When the agent saw the revision, in milliseconds since 1970.
    #[prost(int64, tag = "2")]
    pub(crate) seen_at: i64,
    #[prost(message, repeated, tag = "3")]
    pub(crate) events: Vec<Event>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Lease {
    #[prost(int64, tag = "1")]
    pub(crate) id: i64,
    /// The granted TTL in seconds. Zero if the lease ended before the agent could ask.
    #[prost(int64, tag = "2")]
    pub(crate) ttl: i64,
    #[prost(bool, tag = "3")]
    pub(crate) is_alive: bool,
}

impl Delta {
    pub(super) fn pack(&self, cipher: &Cipher) -> Result<Bytes> {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(&self.encode_to_vec())?;
        let (packed, mut stored) = (packer.finish()?, cipher.encrypt(Vec::new())?);
        stored.write_all(&packed)?;
        stored.write_all(digest(&SHA256, &packed).as_ref())?;
        Ok(stored.finish()?.into())
    }

    fn open(stored: &[u8], entry: &Entry, cipher: &Cipher) -> Result<Self> {
        let mut packed = Vec::new();
        let read = cipher.decrypt(entry, stored)?.read_to_end(&mut packed);
        read.map_err(|error| Damaged::because(entry, error))?;
        Ok(Self::unpack(&packed, entry).map_err(|why| Damaged::because(entry, why))?)
    }

    fn unpack(packed: &[u8], entry: &Entry) -> Result<Self, String> {
        let (mut seal, mut plain) = (TrailingHash::new(), Vec::new());
        seal.update(packed);
        if !seal.holds() {
            return Err("its checksum is wrong".to_owned());
        }
        GzDecoder::new(packed)
            .take(LARGEST)
            .read_to_end(&mut plain)
            .map_err(|error| error.to_string())?;
        let delta = Self::decode(Bytes::from(plain)).map_err(|error| error.to_string())?;
        let numbers = delta.revisions.iter().map(|revision| revision.number);
        match entry.kind {
            Kind::Delta { first } if numbers.eq(first..=entry.revision) => Ok(delta),
            _ => Err("it does not hold the revisions in its name".to_owned()),
        }
    }

    pub(crate) async fn fetch(store: Store, entry: Entry) -> Result<Self> {
        let stored =
            store.get(&entry).await?.bytes().await.map_err(|error| store.failed("read", &error))?;
        blocking(move || Self::open(&stored, &entry, &store.cipher)).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delta_must_be_whole_and_hold_what_its_name_says() {
        let revisions = (8..=9).map(|number| Revision { number, ..Revision::default() }).collect();
        let delta = Delta { revisions, leases: Vec::new() };
        let named = |first: i64| {
            let name = format!("0001-00000001/delta-{first:019}-{:019}-20300102T030405.000Z.gz", 9);
            Entry::parse(&name, 0).unwrap()
        };
        let packed = delta.pack(&Cipher::None).unwrap();
        assert_eq!(Delta::unpack(&packed, &named(8)), Ok(delta));
        assert!(Delta::unpack(&packed, &named(7)).unwrap_err().contains("in its name"));
        for cut in 0..packed.len() {
            assert!(Delta::unpack(&packed[..cut], &named(8)).unwrap_err().contains("checksum"));
        }
    }
}
