//! The fields of etcd's messages that pawl uses. `()` stands for a message with none.

use bytes::Bytes;
use prost::Message;

#[derive(Clone, Message)]
pub struct Header {
    #[prost(uint64, tag = "1")]
    pub cluster_id: u64,
    #[prost(uint64, tag = "2")]
    pub member_id: u64,
    #[prost(int64, tag = "3")]
    pub revision: i64,
}

/// A member's local view of its status.
#[derive(Clone, Message)]
pub struct Status {
    #[prost(message, required, tag = "1")]
    pub header: Header,
    #[prost(string, tag = "2")]
    pub version: String,
    #[prost(int64, tag = "3")]
    pub size: i64,
    /// The leader's ID, or zero if the member knows of no leader.
    #[prost(uint64, tag = "4")]
    pub leader: u64,
    #[prost(uint64, tag = "5")]
    pub committed_index: u64,
    #[prost(uint64, tag = "6")]
    pub term: u64,
    #[prost(uint64, tag = "7")]
    pub applied_index: u64,
    #[prost(string, repeated, tag = "8")]
    pub errors: Vec<String>,
    #[prost(int64, tag = "9")]
    pub size_in_use: i64,
    #[prost(bool, tag = "10")]
    pub is_learner: bool,
}

impl Status {
    /// The cluster's alarms, such as NOSPACE. The Alarm call returns the same, but costs a Raft entry.
    pub fn alarms(&self) -> impl Iterator<Item = &str> {
        self.errors
            .iter()
            .filter_map(|error| error.split_once("alarm:")?.1.split_whitespace().next())
    }
}

#[derive(Clone, Message)]
pub struct Member {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    /// Empty until the member has started for the first time.
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(string, repeated, tag = "3")]
    pub peer_urls: Vec<String>,
    #[prost(bool, tag = "5")]
    pub is_learner: bool,
}

#[derive(Message)]
pub(crate) struct MemberListResponse {
    #[prost(message, repeated, tag = "2")]
    pub(crate) members: Vec<Member>,
}

#[derive(Message)]
pub(crate) struct RangeRequest {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) range_end: Vec<u8>,
    #[prost(bool, tag = "9")]
    pub(crate) count_only: bool,
}

#[derive(Message)]
pub(crate) struct RangeResponse {
    #[prost(int64, tag = "4")]
    pub(crate) count: i64,
}

/// For MoveLeader, MemberRemove and MemberPromote.
#[derive(Message)]
pub(crate) struct MemberRequest {
    #[prost(uint64, tag = "1")]
    pub(crate) id: u64,
}

#[derive(Message)]
pub(crate) struct MemberAddRequest {
    #[prost(string, repeated, tag = "1")]
    pub(crate) peer_urls: Vec<String>,
    #[prost(bool, tag = "2")]
    pub(crate) is_learner: bool,
}

#[derive(Message)]
pub(crate) struct AlarmRequest {
    #[prost(int32, tag = "1")]
    pub(crate) action: i32,
    #[prost(uint64, tag = "2")]
    pub(crate) member_id: u64,
    #[prost(int32, tag = "3")]
    pub(crate) alarm: i32,
}

#[derive(Message)]
pub(crate) struct AlarmResponse {
    #[prost(message, repeated, tag = "2")]
    pub(crate) alarms: Vec<Alarm>,
}

#[derive(Message)]
pub(crate) struct Alarm {
    #[prost(uint64, tag = "1")]
    pub(crate) member_id: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct AuthStatus {
    /// Enabling authentication does not change `revision`.
    #[prost(bool, tag = "2")]
    pub is_enabled: bool,
    #[prost(uint64, tag = "3")]
    pub revision: u64,
}

#[derive(Message)]
pub struct SnapshotPiece {
    #[prost(bytes = "bytes", tag = "3")]
    pub blob: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(int64, tag = "3")]
    pub mod_revision: i64,
    #[prost(bytes = "bytes", tag = "5")]
    pub value: Bytes,
    #[prost(int64, tag = "6")]
    pub lease: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Event {
    /// On the wire, an enum with two values.
    #[prost(bool, tag = "1")]
    pub(crate) is_deletion: bool,
    #[prost(message, required, tag = "2")]
    pub kv: KeyValue,
}

#[derive(Message)]
pub(crate) struct WatchRequest {
    #[prost(message, required, tag = "1")]
    pub(crate) create: WatchCreateRequest,
}

#[derive(Message)]
pub(crate) struct WatchCreateRequest {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) range_end: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub(crate) start_revision: i64,
    #[prost(bool, tag = "8")]
    pub(crate) fragment: bool,
}

#[derive(Message)]
pub struct Changes {
    #[prost(bool, tag = "4")]
    pub is_cancelled: bool,
    /// Nonzero if the watch's start revision has been compacted.
    #[prost(int64, tag = "5")]
    pub compact_revision: i64,
    #[prost(string, tag = "6")]
    pub cancel_reason: String,
    /// The next response may hold more events of the same revision.
    #[prost(bool, tag = "7")]
    pub is_fragment: bool,
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<Event>,
}

#[derive(Message)]
pub(crate) struct TxnRequest {
    #[prost(message, repeated, tag = "2")]
    pub(crate) success: Vec<Operation>,
}

/// Exactly one of the fields is set.
#[derive(Message)]
pub(crate) struct Operation {
    #[prost(message, optional, tag = "2")]
    pub(crate) put: Option<PutRequest>,
    #[prost(message, optional, tag = "3")]
    pub(crate) delete: Option<DeleteRequest>,
    #[prost(message, optional, tag = "4")]
    pub(crate) nested: Option<TxnRequest>,
}

#[derive(Message)]
pub(crate) struct PutRequest {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(crate) value: Bytes,
    #[prost(int64, tag = "3")]
    pub(crate) lease: i64,
}

#[derive(Message)]
pub(crate) struct DeleteRequest {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) key: Bytes,
    #[prost(bytes = "vec", tag = "2")]
    pub(crate) range_end: Vec<u8>,
}

#[derive(Message)]
pub(crate) struct TxnResponse {
    #[prost(message, required, tag = "1")]
    pub(crate) header: Header,
}

#[derive(Message)]
pub(crate) struct CompactionRequest {
    #[prost(int64, tag = "1")]
    pub(crate) revision: i64,
}

#[derive(Message)]
pub(crate) struct LeaseGrantRequest {
    #[prost(int64, tag = "1")]
    pub(crate) ttl: i64,
    #[prost(int64, tag = "2")]
    pub(crate) id: i64,
}

/// The request of LeaseRevoke, LeaseKeepAlive and LeaseTimeToLive. Also an entry in the list of leases.
#[derive(Message)]
pub(crate) struct LeaseRequest {
    #[prost(int64, tag = "1")]
    pub(crate) id: i64,
    #[prost(bool, tag = "2")]
    pub(crate) with_keys: bool,
}

/// The response of LeaseKeepAlive and LeaseTimeToLive.
#[derive(Message)]
pub struct Lease {
    #[prost(int64, tag = "2")]
    pub id: i64,
    /// In seconds.
    #[prost(int64, tag = "3")]
    pub remaining: i64,
    /// In seconds. Zero if there is no such lease.
    #[prost(int64, tag = "4")]
    pub granted: i64,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub keys: Vec<Bytes>,
}

#[derive(Message)]
pub(crate) struct LeaseListResponse {
    #[prost(message, repeated, tag = "2")]
    pub(crate) leases: Vec<LeaseRequest>,
}

#[derive(Message)]
pub(crate) struct AuthenticateRequest {
    #[prost(string, tag = "1")]
    pub(crate) name: String,
    #[prost(string, tag = "2")]
    pub(crate) password: String,
}

#[derive(Message)]
pub(crate) struct AuthenticateResponse {
    #[prost(string, tag = "2")]
    pub(crate) token: String,
}
