//! What the controller and an agent say to each other, as JSON.
//!
//! A cluster keeps its agent when pawl is upgraded, so a change here must be one that older agents can read.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use pawl_api::etcd::{BackupStatus, Rehearsal};
use serde::{Deserialize, Serialize};

/// The agent's control port, on the pod's loopback address.
pub const PORT: u16 = 2390;
pub const PATH: &str = "/v1";

/// One unbroken history of etcd revisions. A restore begins a new timeline with a higher number and the same lineage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Timeline {
    pub number: u32,
    /// A random ID of the cluster, so that two clusters never mistake each other's data for their own.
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
    /// Take a full snapshot; for the leader's agent. Answered with its location once it is saved.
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
    /// Delete the data directories that were set aside. Answered with their number.
    DiscardAside,
    /// Begin a restore rehearsal; later reports carry its result. `at` is the controller's time, and identifies it.
    Rehearse {
        at: Timestamp,
    },
}

/// `Halt` is for a member that is running or building. All other orders need [`State::Waiting`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// Start etcd from the existing data, now and after each restart.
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
    /// The lowest number that the new timeline may have. It also identifies this attempt.
    pub number: u32,
    /// The timeline being replaced; `None` if the controller knows of none.
    pub previous: Option<Timeline>,
    /// The highest revision that a client is known to have seen.
    pub seen: i64,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// A cluster that has never run: start from `restoreFrom`, or empty.
    First,
    /// Start empty, for a shard that has lost its EmptyDir volumes.
    Emptied,
    /// This member's data, if it may be used and the backup is no newer; or else the backup.
    Newest {
        use_own_data: bool,
        /// Fail unless the result reaches this revision. `None` if a loss has been accepted.
        at_least: Option<i64>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub state: State,
    /// Only the leader's agent has one.
    pub backup: Option<BackupStatus>,
    /// The agent's clock. The oldest agents send none; they also never audit the store, and have no `/livez`.
    pub now: Option<Timestamp>,
    /// The names of the agent's [`Feature`]s. They are strings, so that a newer agent can add more.
    #[serde(default)]
    pub features: Vec<String>,
    /// This agent's latest rehearsal.
    pub rehearsal: Option<Rehearsing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Rehearsing {
    Running,
    Ended(Rehearsal),
}

/// A capability that older agents lack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Feature {
    Encryption,
    /// Keeping snapshots beyond the retention, and restoring one alone.
    Tiers,
    Rehearsals,
    /// Beginning from a snapshot that pawl did not take.
    Import,
    /// Logging in to a store with the pod's cloud identity.
    Identity,
}

impl Feature {
    pub const ALL: [Self; 5] =
        [Self::Encryption, Self::Tiers, Self::Rehearsals, Self::Import, Self::Identity];

    pub fn name(self) -> &'static str {
        match self {
            Self::Encryption => "encryption",
            Self::Tiers => "tiers",
            Self::Rehearsals => "rehearsals",
            Self::Import => "import",
            Self::Identity => "identity",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum State {
    Checking,
    /// etcd cannot start, and the volume must not be touched, as when it holds another owner's data.
    Blocked {
        why: String,
    },
    /// etcd does not run, and will not until it is ordered to.
    Waiting(Data),
    /// Building the data of a new timeline. After a failure the agent retries by itself.
    Building {
        attempt: u32,
        progress: String,
        failure: Option<String>,
    },
    Running {
        timeline: Timeline,
        /// `None` while the member joins.
        member_id: Option<u64>,
        pulse: Result<EtcdStatus, String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Data {
    /// The volume shows no sign of ever having held data.
    Blank,
    /// etcd cannot start from the data. If the database itself is intact, `remains` is its timeline and revision.
    Lost { why: String, remains: Option<(Timeline, i64)> },
    Good {
        timeline: Timeline,
        member_id: u64,
        /// The revision of the database, without the WAL.
        revision: i64,
        /// `None` from the oldest agents, which do not replay the WAL.
        log: Option<Log>,
    },
}

/// How far a member's WAL goes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    pub committed_index: u64,
    /// An upper bound on the revision that replaying the WAL can reach.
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
    /// etcd's member list. Empty unless this member is a voter and has just completed a linearizable read.
    pub peers: Vec<Peer>,
    /// Why etcd rejected the agent's credentials. If this is set, all other fields are unknown.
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
    /// A delta's last revision. A full snapshot holds at least this revision.
    pub revision: i64,
    pub kind: Kind,
    pub time: Timestamp,
    pub size: u64,
    #[serde(default)]
    pub packing: Packing,
}

/// How an object is compressed and encrypted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Packing {
    /// Neither compressed nor encrypted, as in the snapshots of format 1.
    #[default]
    Bare,
    Compressed,
    /// Compressed, and then encrypted.
    Encrypted(KeySet),
}

/// A hash of the age public keys that an object was encrypted for, which age itself does not reveal.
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
