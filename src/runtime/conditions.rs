//! The one condition writer.

use jiff::Timestamp;
use pawl_api::meta::{Condition, ConditionStatus, Time};

use super::truncate;

/// The CRDs' limit on a message.
const LONGEST_MESSAGE: usize = 32_768;

/// The conditions that pawl sets, in the order in which a status lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Stalled,
    Reconciling,
    Ready,
    Released,
    TestSuccess,
    Remediated,
    Retrying,
    Drifted,
    Healthy,
    Applied,
    ArtifactInStorage,
    FetchFailed,
    BackedUp,
    BackupVerified,
    Routed,
    Held,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Stalled => "Stalled",
            Self::Reconciling => "Reconciling",
            Self::Ready => "Ready",
            Self::Released => "Released",
            Self::TestSuccess => "TestSuccess",
            Self::Remediated => "Remediated",
            Self::Retrying => "Retrying",
            Self::Drifted => "Drifted",
            Self::Healthy => "Healthy",
            Self::Applied => "Applied",
            Self::ArtifactInStorage => "ArtifactInStorage",
            Self::FetchFailed => "FetchFailed",
            Self::BackedUp => "BackedUp",
            Self::BackupVerified => "BackupVerified",
            Self::Routed => "Routed",
            Self::Held => "Held",
        }
    }

    pub(crate) fn find(self, conditions: &[Condition]) -> Option<&Condition> {
        conditions.iter().find(|condition| condition.kind == self.name())
    }

    pub(crate) fn find_if(
        self,
        status: ConditionStatus,
        conditions: &[Condition],
    ) -> Option<&Condition> {
        self.find(conditions).filter(|condition| condition.status == status)
    }

    pub(crate) fn holds(self, conditions: &[Condition]) -> bool {
        self.find_if(ConditionStatus::True, conditions).is_some()
    }
}

/// Edits the conditions of an object at one generation and one moment.
pub(crate) struct Conditions<'a> {
    pub(crate) list: &'a mut Vec<Condition>,
    pub(crate) generation: i64,
    pub(crate) now: Timestamp,
}

impl Conditions<'_> {
    /// Returns whether this is news. If it is not, the transition time stays.
    pub(crate) fn set(
        &mut self,
        kind: Kind,
        status: ConditionStatus,
        reason: &str,
        message: &str,
    ) -> bool {
        let message = truncate(message, LONGEST_MESSAGE);
        let unchanged = kind
            .find_if(status, self.list)
            .filter(|old| old.reason == reason && old.message == message);
        let since = unchanged.map(|old| old.last_transition_time.0);
        let condition = Condition {
            kind: kind.name().to_owned(),
            status,
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: whole_seconds(since.unwrap_or(self.now)),
            observed_generation: self.generation,
        };
        self.remove(kind);
        self.list.push(condition);
        self.list.sort_by_cached_key(|condition| {
            let leading = [Kind::Stalled, Kind::Reconciling, Kind::Ready].map(Kind::name);
            (
                leading.iter().position(|name| *name == condition.kind).unwrap_or(leading.len()),
                condition.kind.clone(),
            )
        });
        since.is_none()
    }

    pub(crate) fn remove(&mut self, kind: Kind) {
        self.list.retain(|condition| condition.kind != kind.name());
    }
}

/// A time as the API server will hand it back, so that an unchanged status compares as equal.
pub(crate) fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}
