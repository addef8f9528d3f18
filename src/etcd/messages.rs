//! The fields of etcd's messages that pawl uses. `()` stands for a message with none.

use bytes::Bytes;
use prost::Message;

#[derive(Clone, Message)]
pub(crate) struct Header {
    #[prost(uint64, tag = "1")]
    pub(crate) cluster_id: u64,
    #[prost(uint64, tag = "2")]
    pub(crate) member_id: u64,
    #[prost(int64, tag = "3")]
    pub(crate) revision: i64,
}

/// What a member knows by itself.
#[derive(Clone, Message)]
pub(crate) struct Status {
    #[prost(message, required, tag = "1")]
    pub(crate) header: Header,
    #[prost(string, tag = "2")]
    pub(crate) version: String,
    #[prost(int64, tag = "3")]
    pub(crate) size: i64,
    /// Zero if it knows of none.
    #[prost(uint64, tag = "4")]
    pub(crate) leader: u64,
    #[prost(uint64, tag = "5")]
    pub(crate) committed_index: u64,
    #[prost(uint64, tag = "6")]
    pub(crate) term: u64,
    #[prost(uint64, tag = "7")]
    pub(crate) applied_index: u64,
    #[prost(string, repeated, tag = "8")]
    pub(crate) errors: Vec<String>,
    #[prost(int64, tag = "9")]
    pub(crate) size_in_use: i64,
    #[prost(bool, tag = "10")]
    pub(crate) is_learner: bool,
}

impl Status {
    /// The cluster's alarms, such as NOSPACE. The Alarm call gives the same, at the price of a raft entry.
    pub(crate) fn alarms(&self) -> impl Iterator<Item = &str> {
        self.errors
            .iter()
            .filter_map(|error| error.split_once("alarm:")?.1.split_whitespace().next())
    }
}

#[derive(Clone, Message)]
pub(crate) struct Member {
    #[prost(uint64, tag = "1")]
    pub(crate) id: u64,
    /// Empty until it has first started.
    #[prost(string, tag = "2")]
    pub(crate) name: String,
    #[prost(string, repeated, tag = "3")]
    pub(crate) peer_urls: Vec<String>,
    #[prost(bool, tag = "5")]
    pub(crate) is_learner: bool,
}

#[derive(Message)]
pub(super) struct MemberListResponse {
    #[prost(message, repeated, tag = "2")]
    pub(super) members: Vec<Member>,
}

#[derive(Message)]
pub(super) struct RangeRequest {
    #[prost(bytes = "vec", tag = "1")]
    pub(super) key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) range_end: Vec<u8>,
    #[prost(bool, tag = "9")]
    pub(super) count_only: bool,
}

#[derive(Message)]
pub(super) struct RangeResponse {
    #[prost(int64, tag = "4")]
    pub(super) count: i64,
}

/// For MoveLeader, MemberRemove and MemberPromote.
#[derive(Message)]
pub(super) struct MemberRequest {
    #[prost(uint64, tag = "1")]
    pub(super) id: u64,
}

#[derive(Message)]
pub(super) struct MemberAddRequest {
    #[prost(string, repeated, tag = "1")]
    pub(super) peer_urls: Vec<String>,
    #[prost(bool, tag = "2")]
    pub(super) is_learner: bool,
}

#[derive(Message)]
pub(super) struct AlarmRequest {
    #[prost(int32, tag = "1")]
    pub(super) action: i32,
    #[prost(uint64, tag = "2")]
    pub(super) member_id: u64,
    #[prost(int32, tag = "3")]
    pub(super) alarm: i32,
}

#[derive(Message)]
pub(super) struct AlarmResponse {
    #[prost(message, repeated, tag = "2")]
    pub(super) alarms: Vec<Alarm>,
}

#[derive(Message)]
pub(super) struct Alarm {
    #[prost(uint64, tag = "1")]
    pub(super) member_id: u64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct AuthStatus {
    /// Switching it on does not change the revision.
    #[prost(bool, tag = "2")]
    pub(crate) is_enabled: bool,
    #[prost(uint64, tag = "3")]
    pub(crate) revision: u64,
}

#[derive(Message)]
pub(crate) struct SnapshotPiece {
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) blob: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub(crate) key: Bytes,
    #[prost(int64, tag = "3")]
    pub(crate) mod_revision: i64,
    #[prost(bytes = "bytes", tag = "5")]
    pub(crate) value: Bytes,
    #[prost(int64, tag = "6")]
    pub(crate) lease: i64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Event {
    /// On the wire, an enum with two values.
    #[prost(bool, tag = "1")]
    pub(crate) is_deletion: bool,
    #[prost(message, required, tag = "2")]
    pub(crate) kv: KeyValue,
}

#[derive(Message)]
pub(super) struct WatchRequest {
    #[prost(message, required, tag = "1")]
    pub(super) create: WatchCreateRequest,
}

#[derive(Message)]
pub(super) struct WatchCreateRequest {
    #[prost(bytes = "vec", tag = "1")]
    pub(super) key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) range_end: Vec<u8>,
    #[prost(int64, tag = "3")]
    pub(super) start_revision: i64,
    #[prost(bool, tag = "8")]
    pub(super) fragment: bool,
}

#[derive(Message)]
pub(crate) struct Changes {
    #[prost(bool, tag = "4")]
    pub(crate) is_cancelled: bool,
    /// Zero unless the watch began before it.
    #[prost(int64, tag = "5")]
    pub(crate) compact_revision: i64,
    #[prost(string, tag = "6")]
    pub(crate) cancel_reason: String,
    /// The next answer may go on with the same revision.
    #[prost(bool, tag = "7")]
    pub(crate) is_fragment: bool,
    #[prost(message, repeated, tag = "11")]
    pub(crate) events: Vec<Event>,
}

#[derive(Message)]
pub(super) struct TxnRequest {
    #[prost(message, repeated, tag = "2")]
    pub(super) success: Vec<Operation>,
}

/// One of the three.
#[derive(Message)]
pub(super) struct Operation {
    #[prost(message, optional, tag = "2")]
    pub(super) put: Option<PutRequest>,
    #[prost(message, optional, tag = "3")]
    pub(super) delete: Option<DeleteRequest>,
    #[prost(message, optional, tag = "4")]
    pub(super) nested: Option<TxnRequest>,
}

#[derive(Message)]
pub(super) struct PutRequest {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) key: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub(super) value: Bytes,
    #[prost(int64, tag = "3")]
    pub(super) lease: i64,
}

#[derive(Message)]
pub(super) struct DeleteRequest {
    #[prost(bytes = "bytes", tag = "1")]
    pub(super) key: Bytes,
    #[prost(bytes = "vec", tag = "2")]
    pub(super) range_end: Vec<u8>,
}

#[derive(Message)]
pub(super) struct TxnResponse {
    #[prost(message, required, tag = "1")]
    pub(super) header: Header,
}

#[derive(Message)]
pub(super) struct CompactionRequest {
    #[prost(int64, tag = "1")]
    pub(super) revision: i64,
}

#[derive(Message)]
pub(super) struct LeaseGrantRequest {
    #[prost(int64, tag = "1")]
    pub(super) ttl: i64,
    #[prost(int64, tag = "2")]
    pub(super) id: i64,
}

/// For revoking, renewing and asking, and an entry of the list.
#[derive(Message)]
pub(super) struct LeaseRequest {
    #[prost(int64, tag = "1")]
    pub(super) id: i64,
    #[prost(bool, tag = "2")]
    pub(super) with_keys: bool,
}

/// For renewing and asking.
#[derive(Message)]
pub(crate) struct Lease {
    #[prost(int64, tag = "2")]
    pub(crate) id: i64,
    /// In seconds.
    #[prost(int64, tag = "3")]
    pub(crate) remaining: i64,
    /// In seconds. Zero if there is no such lease.
    #[prost(int64, tag = "4")]
    pub(crate) granted: i64,
    #[prost(bytes = "bytes", repeated, tag = "5")]
    pub(crate) keys: Vec<Bytes>,
}

#[derive(Message)]
pub(super) struct LeaseListResponse {
    #[prost(message, repeated, tag = "2")]
    pub(super) leases: Vec<LeaseRequest>,
}

#[derive(Message)]
pub(super) struct AuthenticateRequest {
    #[prost(string, tag = "1")]
    pub(super) name: String,
    #[prost(string, tag = "2")]
    pub(super) password: String,
}

#[derive(Message)]
pub(super) struct AuthenticateResponse {
    #[prost(string, tag = "2")]
    pub(super) token: String,
}
