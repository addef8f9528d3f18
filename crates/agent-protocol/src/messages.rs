//! What the controller and an agent say to each other, as JSON.
//!
//! A cluster keeps its agent when pawl is upgraded, so a change here must be one that older agents can read.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use pawl_api::etcd::{BackupStatus, Rehearsal};
use serde::{Deserialize, Serialize};

/// On the pod's loopback address.
pub const PORT: u16 = 2390;
pub const PATH: &str = "/v1";

/// One unbroken history of revisions. A restore begins the next of the same lineage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Timeline {
    pub number: u32,
    /// Random, so that two clusters never take each other's data for their own.
    pub lineage: u32,
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}-{:08x}", self.number, self.lineage)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a timeline")]
pub struct InvalidTimeline(String);

impl FromStr for Timeline {
    type Err = InvalidTimeline;

    fn from_str(text: &str) -> Result<Self, InvalidTimeline> {
        let read = text.split_once('-').and_then(|(number, lineage)| {
            Some(Self {
                number: number.parse().ok()?,
                lineage: u32::from_str_radix(lineage, 16).ok()?,
            })
        });
        read.ok_or_else(|| InvalidTimeline(text.to_owned()))
    }
}

impl From<Timeline> for String {
    fn from(timeline: Timeline) -> Self {
        timeline.to_string()
    }
}

impl TryFrom<String> for Timeline {
    type Error = InvalidTimeline;

    fn try_from(text: String) -> Result<Self, InvalidTimeline> {
        text.parse()
    }
}

/// The answer is `{"Ok": ...}` or `{"Err": "why"}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Answered with a [`Report`].
    Report,
    Order(Order),
    /// For the leader. Answered with where the snapshot is, once it is there.
    Snapshot,
    /// Answered with each [`Entry`] in the store.
    List,
    AddLearner {
        peer_url: String,
    },
    Promote {
        id: u64,
    },
    Remove {
        id: u64,
    },
    MoveLeader {
        id: u64,
    },
    Defragment,
    ClearSpaceAlarms,
    /// Answered with the number of data directories that are deleted.
    DiscardAside,
    /// Begin a rehearsal, which later reports tell of. The time is the controller's, and names it.
    Rehearse {
        at: Timestamp,
    },
}

/// All but `Halt` are for a member that waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Run from the data that there is, now and after each restart.
    Start,
    /// Stop running or building, and wait.
    Halt,
    /// Set any data aside, and join these members, given as etcd's `--initial-cluster`.
    Join { timeline: Timeline, members: String },
    /// Build the data of a new timeline's first member, set any other aside, and wait.
    Found(Founding),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Founding {
    /// The least that the new timeline may have. It also tells one attempt from the next.
    pub number: u32,
    /// `None` if the controller knows of none.
    pub previous: Option<Timeline>,
    /// The highest revision that a client is known to have seen.
    pub seen: i64,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// A cluster that has never run: `restoreFrom`, or nothing.
    First,
    /// Nothing, for a shard that lived in memory.
    Emptied,
    /// This member's data, if it may be used and the backup is no newer; or else the backup.
    Newest {
        use_own_data: bool,
        /// Anything short of this is a loss. `None` if a loss has been accepted.
        at_least: Option<i64>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub state: State,
    /// Only the leader's agent has one.
    pub backup: Option<BackupStatus>,
    /// By the agent's clock. The first agents send none; they also never look at the store again, and have no `/livez`.
    pub now: Option<Timestamp>,
    /// The names of the [`Feature`]s that it has. They are text, so that a later agent may have more.
    #[serde(default)]
    pub features: Vec<String>,
    /// This agent's last.
    pub rehearsal: Option<Rehearsing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rehearsing {
    Running,
    Ended(Rehearsal),
}

/// What the first agents cannot do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Encryption,
    /// Keeping snapshots beyond the retention, and restoring one alone.
    Tiers,
    Rehearsals,
    /// Beginning from a snapshot that pawl did not take.
    Import,
}

impl Feature {
    pub const ALL: [Self; 4] = [Self::Encryption, Self::Tiers, Self::Rehearsals, Self::Import];

    pub fn name(self) -> &'static str {
        match self {
            Self::Encryption => "encryption",
            Self::Tiers => "tiers",
            Self::Rehearsals => "rehearsals",
            Self::Import => "import",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Checking,
    /// The volume must be left as it is.
    Blocked {
        why: String,
    },
    /// etcd does not run, and will not until it is ordered to.
    Waiting(Data),
    /// After a failure it tries again by itself.
    Building {
        attempt: u32,
        progress: String,
        failure: Option<String>,
    },
    Running {
        timeline: Timeline,
        /// Unknown while it joins.
        member_id: Option<u64>,
        pulse: Result<EtcdStatus, String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Data {
    /// The volume shows no sign of any.
    Blank,
    /// etcd cannot start from it. If the database alone is whole, that is what `remains`.
    Lost { why: String, remains: Option<(Timeline, i64)> },
    Good {
        timeline: Timeline,
        member_id: u64,
        /// Its database's.
        revision: i64,
        /// The first agents send none, and do not replay it.
        log: Option<Log>,
    },
}

/// How far a member's WAL goes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub committed_index: u64,
    /// No replay can lead beyond it.
    pub highest_revision: i64,
}

/// What a running etcd says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EtcdStatus {
    pub id: u64,
    pub leader: u64,
    pub version: String,
    pub revision: i64,
    pub committed_index: u64,
    pub applied_index: u64,
    pub size: i64,
    pub size_in_use: i64,
    pub alarms: Vec<String>,
    /// Empty unless it is a voter that a quorum has just answered.
    pub peers: Vec<Peer>,
    /// etcd's reason for not letting the agent ask. All else is then unknown.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub id: u64,
    pub url: String,
    pub is_learner: bool,
}

/// One object of a backup. They sort from the oldest to the newest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Entry {
    pub timeline: Timeline,
    /// A delta's last. A full snapshot holds at least this one.
    pub revision: i64,
    pub kind: Kind,
    pub time: Timestamp,
    pub size: u64,
    #[serde(default)]
    pub packing: Packing,
}

/// What has been done to an object's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Packing {
    /// Nothing, as in the snapshots of format 1.
    #[default]
    Bare,
    Compressed,
    /// After it was compressed.
    Encrypted(KeySet),
}

/// Stands for the age keys that an object was written for, which age itself does not reveal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct KeySet(pub u32);

impl Packing {
    pub fn key_set(self) -> Option<KeySet> {
        match self {
            Self::Bare | Self::Compressed => None,
            Self::Encrypted(keys) => Some(keys),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Delta { first: i64 },
    Full,
}
