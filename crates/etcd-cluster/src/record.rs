//! A shard's record: the state that is kept in a ConfigMap, outside its volumes. It is written before it is acted on.

use std::collections::BTreeMap;

use pawl_agent_protocol::Timeline;
use serde::{Deserialize, Serialize};

use super::layout::Shard;

/// The EtcdCluster annotation that holds a [`Restore`] as JSON. The controller removes it once it is recorded.
pub const RESTORE: &str = "pawl.dev/restore";

/// The fewest members with which one can give up its volume while the others keep quorum.
pub(crate) const MEMBERS_TO_MOVE: usize = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    /// Once it is set, the shard never starts empty again, unless it is on EmptyDir.
    pub(crate) timeline: Option<Timeline>,
    /// The member IDs by ordinal, learners included, as last seen with quorum.
    pub(crate) members: BTreeMap<usize, u64>,
    /// The ordinal of the member that is being promoted or removed, and so may or may not be a voter.
    pub(crate) in_doubt: Option<usize>,
    /// A revision that this timeline is known to have reached.
    pub(crate) revision: i64,
    /// The lowest version among the members, when all were last healthy.
    pub(crate) version: Option<String>,
    /// The timeline to begin next. While this is set, no member may run.
    pub(crate) intent: Option<Intent>,
    /// The `id` of the last request for a restore.
    pub(crate) handled: Option<String>,
    /// The etcd version whose pre-upgrade snapshot has been taken, until that version is rolled out.
    pub(crate) snapshot_for: Option<String>,
    /// The members are moving to other storage.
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
    /// A shard on EmptyDir has lost all its data.
    Emptied,
    Restore(RestoreOptions),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RestoreOptions {
    /// Use no member's data.
    pub from_backup: bool,
    /// Restore even if revisions would be lost, or a pod is not running.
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

    /// The lowest timeline number whose data a member may start from.
    pub(crate) fn least_timeline(&self) -> u32 {
        self.intent
            .map(|intent| intent.number)
            .or(self.timeline.map(|it| it.number))
            .unwrap_or_default()
    }
}
