//! What must be known of a shard outside its volumes. It is written before it is acted on.

use std::collections::BTreeMap;

use pawl_agent_protocol::Timeline;
use serde::{Deserialize, Serialize};

use super::layout::Shard;

/// On an EtcdCluster, as JSON: a [`Restore`]. The controller takes it off once it has recorded it.
pub const RESTORE: &str = "pawl.dev/restore";

/// With fewer, no member can give up its volume while the others keep quorum.
pub(crate) const MEMBERS_TO_MOVE: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    /// Once it is set, the shard never starts empty again, unless it is on EmptyDir.
    pub(crate) timeline: Option<Timeline>,
    /// Their IDs, by ordinal, as last seen with quorum, learners included.
    pub(crate) members: BTreeMap<usize, u64>,
    /// The one that is next to gain or lose its vote, and so may or may not have it.
    pub(crate) in_doubt: Option<usize>,
    /// One that this timeline has reached.
    pub(crate) revision: i64,
    /// The lowest version among the members, when all were last healthy.
    pub(crate) version: Option<String>,
    /// While it is set, no member may run.
    pub(crate) intent: Option<Intent>,
    /// The `id` of the last request for a restore.
    pub(crate) handled: Option<String>,
    /// The version that is yet to be rolled out, once the snapshot before it has been taken.
    pub(crate) snapshot_for: Option<String>,
    /// Its members are moving to other storage.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_moving: bool,
}

/// A timeline that is to be begun.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) number: u32,
    pub(crate) cause: Cause,
    /// etcd may have taken writes that the backup lacks, and that pawl did not see.
    #[serde(default)]
    pub(crate) is_backup_in_doubt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Cause {
    Creation,
    /// Of a shard on EmptyDir.
    Emptied,
    Restore(RestoreOptions),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestoreOptions {
    /// Use no member's data.
    pub from_backup: bool,
    /// Go on despite a gap, or a pod that does not run.
    pub accept_loss: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Restore {
    pub id: String,
    pub shard: String,
    #[serde(flatten)]
    pub terms: RestoreOptions,
}

impl Record {
    /// How many members the shard should have now.
    pub(crate) fn replicas(&self, shard: &Shard) -> usize {
        match self.is_moving && self.timeline.is_some() {
            true => shard.replicas.max(MEMBERS_TO_MOVE),
            false => shard.replicas,
        }
    }

    /// Data of an earlier timeline must not start.
    pub(crate) fn least_timeline(&self) -> u32 {
        self.intent
            .map(|intent| intent.number)
            .or(self.timeline.map(|it| it.number))
            .unwrap_or_default()
    }
}
