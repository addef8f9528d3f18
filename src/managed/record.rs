//! What must be known of a shard outside its volumes. It is written before it is acted on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::layout::Shard;
use crate::agent::protocol::Timeline;

/// On an EtcdCluster, as JSON: a [`Restore`]. The controller takes it off once it has recorded it.
pub(crate) const RESTORE: &str = "pawl.dev/restore";

/// With fewer, no member can give up its volume while the others keep quorum.
pub(super) const MEMBERS_TO_MOVE: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    /// Once it is set, the shard never starts empty again, unless it is on EmptyDir.
    pub(super) timeline: Option<Timeline>,
    /// Their IDs, by ordinal, as last seen with quorum, learners included.
    pub(super) members: BTreeMap<usize, u64>,
    /// The one that is next to gain or lose its vote, and so may or may not have it.
    pub(super) in_doubt: Option<usize>,
    /// One that this timeline has reached.
    pub(super) revision: i64,
    /// The lowest version among the members, when all were last healthy.
    pub(super) version: Option<String>,
    /// While it is set, no member may run.
    pub(super) intent: Option<Intent>,
    /// The `id` of the last request for a restore.
    pub(super) handled: Option<String>,
    /// The version that is yet to be rolled out, once the snapshot before it has been taken.
    pub(super) snapshot_for: Option<String>,
    /// Its members are moving to other storage.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_moving: bool,
}

/// A timeline that is to be begun.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Intent {
    pub(super) number: u32,
    pub(super) cause: Cause,
    /// etcd may have taken writes that the backup lacks, and that pawl did not see.
    #[serde(default)]
    pub(super) is_backup_in_doubt: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Cause {
    Creation,
    /// Of a shard on EmptyDir.
    Emptied,
    Restore(Terms),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Terms {
    /// Use no member's data.
    pub(crate) from_backup: bool,
    /// Go on despite a gap, or a pod that does not run.
    pub(crate) accept_loss: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Restore {
    pub(crate) id: String,
    pub(crate) shard: String,
    #[serde(flatten)]
    pub(crate) terms: Terms,
}

impl Record {
    /// How many members the shard should have now.
    pub(super) fn replicas(&self, shard: &Shard) -> usize {
        match self.is_moving && self.timeline.is_some() {
            true => shard.replicas.max(MEMBERS_TO_MOVE),
            false => shard.replicas,
        }
    }

    /// Data of an earlier timeline must not start.
    pub(super) fn least_timeline(&self) -> u32 {
        self.intent
            .map(|intent| intent.number)
            .or(self.timeline.map(|it| it.number))
            .unwrap_or_default()
    }
}
