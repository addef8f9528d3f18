//! The calls that read and write keys and leases.

use std::collections::HashMap;

use super::messages::{
    Changes, CompactionRequest, DeleteRequest, Event, Lease, LeaseGrantRequest, LeaseListResponse,
    LeaseRequest, Operation, PutRequest, RangeRequest, RangeResponse, TxnRequest, TxnResponse,
    WatchCreateRequest, WatchRequest,
};
use super::{Client, Error, ResponseStream};

/// Used as both `key` and `range_end`, this selects all keys.
const ALL: [u8; 1] = [0];

impl Client {
    pub async fn count_keys(&mut self) -> Result<i64, Error> {
        let request = RangeRequest { key: ALL.into(), range_end: ALL.into(), count_only: true };
        Ok(self.call::<RangeResponse>("/etcdserverpb.KV/Range", &request).await?.count)
    }

    /// Every change from this revision on.
    pub async fn watch(&mut self, start_revision: i64) -> Result<ResponseStream<Changes>, Error> {
        let (key, range_end) = (ALL.into(), ALL.into());
        let create = WatchCreateRequest { key, range_end, start_revision, fragment: true };
        self.logged_in()
            .await?
            .stream("/etcdserverpb.Watch/Watch", &[WatchRequest { create }])
            .await
    }

    /// Makes the changes in one transaction, and returns the revision after it.
    pub async fn commit(&mut self, events: Vec<Event>) -> Result<i64, Error> {
        let request = TxnRequest { success: operations(events) };
        Ok(self.call::<TxnResponse>("/etcdserverpb.KV/Txn", &request).await?.header.revision)
    }

    /// Returns at once. etcd frees the space in the background.
    pub async fn compact(&mut self, revision: i64) -> Result<(), Error> {
        self.call("/etcdserverpb.KV/Compact", &CompactionRequest { revision }).await
    }

    pub async fn leases(&mut self) -> Result<Vec<i64>, Error> {
        let list: LeaseListResponse = self.call("/etcdserverpb.Lease/LeaseLeases", &()).await?;
        Ok(list.leases.iter().map(|lease| lease.id).collect())
    }

    pub async fn lease(&mut self, id: i64, with_keys: bool) -> Result<Option<Lease>, Error> {
        let request = LeaseRequest { id, with_keys };
        let lease: Lease = self.call("/etcdserverpb.Lease/LeaseTimeToLive", &request).await?;
        Ok(Some(lease).filter(|lease| lease.granted > 0))
    }

    pub async fn grant(&mut self, id: i64, ttl: i64) -> Result<(), Error> {
        self.call("/etcdserverpb.Lease/LeaseGrant", &LeaseGrantRequest { ttl, id }).await
    }

    pub async fn revoke(&mut self, id: i64) -> Result<(), Error> {
        self.call("/etcdserverpb.Lease/LeaseRevoke", &LeaseRequest { id, with_keys: false }).await
    }

    pub async fn renew(&mut self, ids: &[i64]) -> Result<ResponseStream<Lease>, Error> {
        let requests: Vec<_> =
            ids.iter().map(|&id| LeaseRequest { id, with_keys: false }).collect();
        self.logged_in().await?.stream("/etcdserverpb.Lease/LeaseKeepAlive", &requests).await
    }
}

/// Turns the events of one revision into the operations of one transaction.
/// etcd refuses a transaction that changes a key twice, but misses two cases, which a revision can therefore hold:
/// an open-ended range delete followed by a put, and a put followed by a delete in nested transactions.
fn operations(events: Vec<Event>) -> Vec<Operation> {
    let last: HashMap<_, _> =
        events.iter().enumerate().map(|(at, it)| (it.kv.key.clone(), at)).collect();
    let has_repeats = last.len() < events.len();
    let operation = |(at, Event { is_deletion, kv })| {
        let mut operation = Operation::default();
        if is_deletion {
            let range_end = if last[&kv.key] > at { ALL.into() } else { Vec::new() };
            operation.delete = Some(DeleteRequest { key: kv.key, range_end });
        } else {
            operation.put = Some(PutRequest { key: kv.key, value: kv.value, lease: kv.lease });
        }
        match has_repeats {
            true => Operation {
                nested: Some(TxnRequest { success: vec![operation] }),
                ..Operation::default()
            },
            false => operation,
        }
    };
    events.into_iter().enumerate().map(operation).collect()
}
