//! Reads and edits status conditions. Every controller sets its conditions through this module.

use jiff::Timestamp;
use pawl_api::meta::{Condition, ConditionStatus, whole_seconds};
use pawl_base::truncate;

/// The CRDs' limit on a message.
const LONGEST_MESSAGE: usize = 32_768;

/// The conditions that pawl sets. A status lists Stalled, Reconciling and Ready first, then the rest by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionType {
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
    SourceVerified,
    BackedUp,
    BackupVerified,
    Routed,
    Held,
}

impl ConditionType {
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
            Self::SourceVerified => "SourceVerified",
            Self::BackedUp => "BackedUp",
            Self::BackupVerified => "BackupVerified",
            Self::Routed => "Routed",
            Self::Held => "Held",
        }
    }

    pub fn find(self, conditions: &[Condition]) -> Option<&Condition> {
        conditions.iter().find(|condition| condition.kind == self.name())
    }

    pub fn find_if(self, status: ConditionStatus, conditions: &[Condition]) -> Option<&Condition> {
        self.find(conditions).filter(|condition| condition.status == status)
    }

    pub fn is_true(self, conditions: &[Condition]) -> bool {
        self.find_if(ConditionStatus::True, conditions).is_some()
    }
}

/// Edits the conditions of an object at one generation and one moment.
pub struct Conditions<'a> {
    pub list: &'a mut Vec<Condition>,
    pub generation: i64,
    pub now: Timestamp,
}

impl Conditions<'_> {
    /// Returns whether the status, reason or message changed. If not, `lastTransitionTime` stays as it was.
    pub fn set(
        &mut self,
        kind: ConditionType,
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
            let leading =
                [ConditionType::Stalled, ConditionType::Reconciling, ConditionType::Ready]
                    .map(ConditionType::name);
            (
                leading.iter().position(|name| *name == condition.kind).unwrap_or(leading.len()),
                condition.kind.clone(),
            )
        });
        since.is_none()
    }

    pub fn remove(&mut self, kind: ConditionType) {
        self.list.retain(|condition| condition.kind != kind.name());
    }
}

/// The `Held` condition, if what is held blocks the reconciliation, which Ready shows by having the same reason.
pub fn blocking_hold(conditions: &[Condition]) -> Option<&Condition> {
    let ready = ConditionType::Ready.find_if(ConditionStatus::Unknown, conditions)?;
    ConditionType::Held.find(conditions).filter(|held| held.reason == ready.reason)
}

/// A message for Ready that also names the hold, if there is one.
pub fn with_hold(message: &str, conditions: &[Condition]) -> String {
    match ConditionType::Held.find(conditions) {
        Some(held) => format!("{message}. Held ({}): {}", held.reason, held.message),
        None => message.to_owned(),
    }
}
