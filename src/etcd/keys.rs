//! The calls that read and write keys and leases.

use super::messages::{
    Changes, CompactionRequest, DeleteRequest, Event, Lease, LeaseGrantRequest, LeaseListResponse,
    LeaseRequest, Operation, PutRequest, RangeRequest, RangeResponse, TxnRequest, TxnResponse,
    WatchCreateRequest, WatchRequest,
};
use super::{Answers, Client, Error};

/// As both ends of a range, it means all keys.
const ALL: [u8; 1] = [0];

impl Client {
    pub(crate) async fn count_keys(&mut self) -> Result<i64, Error> {
        let request = RangeRequest { key: ALL.into(), range_end: ALL.into(), count_only: true };
        Ok(self.call::<RangeResponse>("/etcdserverpb.KV/Range", &request).await?.count)
    }

    /// Every change from this revision on.
    pub(crate) async fn watch(&mut self, start_revision: i64) -> Result<Answers<Changes>, Error> {
        let (key, range_end) = (ALL.into(), ALL.into());
        let create = WatchCreateRequest { key, range_end, start_revision, fragment: true };
        self.logged_in()
            .await?
            .stream("/etcdserverpb.Watch/Watch", &[WatchRequest { create }])
            .await
    }

    /// Makes the changes in one transaction, and returns the revision after it.
    pub(crate) async fn commit(&mut self, events: Vec<Event>) -> Result<i64, Error> {
        let operation = |Event { is_deletion, kv }| match is_deletion {
            true => Operation { put: None, delete: Some(DeleteRequest { key: kv.key }) },
            false => {
                let put = PutRequest { key: kv.key, value: kv.value, lease: kv.lease };
                Operation { put: Some(put), delete: None }
            }
        };
        let request = TxnRequest { success: events.into_iter().map(operation).collect() };
        Ok(self.call::<TxnResponse>("/etcdserverpb.KV/Txn", &request).await?.header.revision)
    }

    /// It returns at once, and frees the space later.
    pub(crate) async fn compact(&mut self, revision: i64) -> Result<(), Error> {
        self.call("/etcdserverpb.KV/Compact", &CompactionRequest { revision }).await
    }

    pub(crate) async fn leases(&mut self) -> Result<Vec<i64>, Error> {
        let list: LeaseListResponse = self.call("/etcdserverpb.Lease/LeaseLeases", &()).await?;
        Ok(list.leases.iter().map(|lease| lease.id).collect())
    }

    pub(crate) async fn lease(&mut self, id: i64, with_keys: bool) -> Result<Option<Lease>, Error> {
        let request = LeaseRequest { id, with_keys };
        let lease: Lease = self.call("/etcdserverpb.Lease/LeaseTimeToLive", &request).await?;
        Ok(Some(lease).filter(|lease| lease.granted > 0))
    }

    pub(crate) async fn grant(&mut self, id: i64, ttl: i64) -> Result<(), Error> {
        self.call("/etcdserverpb.Lease/LeaseGrant", &LeaseGrantRequest { ttl, id }).await
    }

    pub(crate) async fn revoke(&mut self, id: i64) -> Result<(), Error> {
        self.call("/etcdserverpb.Lease/LeaseRevoke", &LeaseRequest { id, with_keys: false }).await
    }

    pub(crate) async fn renew(&mut self, ids: &[i64]) -> Result<Answers<Lease>, Error> {
        let requests: Vec<_> =
            ids.iter().map(|&id| LeaseRequest { id, with_keys: false }).collect();
        self.logged_in().await?.stream("/etcdserverpb.Lease/LeaseKeepAlive", &requests).await
    }
}
