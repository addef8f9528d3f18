//! Decides a commit's status. No I/O.

use pawl_api::meta::Condition;
use pawl_api::meta::ConditionStatus::{False, True};
use pawl_controller::{ConditionType, DEPENDENCY_NOT_READY};

use crate::notice::{Metadata, in_words};
use crate::problem;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum CommitState {
    Success,
    Pending,
    Failure,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Verdict {
    pub(crate) state: CommitState,
    /// A few words. They hold no message, since more people can read a repository than the cluster.
    pub(crate) description: String,
}

/// A HelmRelease or Kustomization below the Kustomization whose commit is judged.
pub(crate) struct Part<'a> {
    pub(crate) conditions: &'a [Condition],
    pub(crate) generation: i64,
    /// Whether its controller has looked at it since the commit was applied.
    pub(crate) has_seen_commit: bool,
    /// Whether its inputs, and whether it is Ready, are as before the commit.
    pub(crate) is_unchanged: bool,
}

impl Verdict {
    pub(crate) fn new(state: CommitState, description: impl Into<String>) -> Self {
        Self { state, description: description.into() }
    }

    /// By the object's own Ready condition.
    pub(crate) fn of(ready: &Condition) -> Self {
        let state = match ready.status {
            True => CommitState::Success,
            False if ready.reason != DEPENDENCY_NOT_READY => CommitState::Failure,
            _ => CommitState::Pending,
        };
        Self::new(state, in_words(&ready.reason))
    }
}

impl Part<'_> {
    pub(crate) fn verdict(&self) -> Verdict {
        let ready = ConditionType::Ready.find(self.conditions);
        match ready.filter(|it| self.has_seen_commit && it.observed_generation == self.generation) {
            None => Verdict::new(CommitState::Pending, "progressing"),
            Some(ready) if ready.status == False && self.is_unchanged => {
                Verdict::new(CommitState::Success, "unchanged")
            }
            Some(ready) if ready.status == False => {
                Verdict::of(problem::failure(self.conditions).unwrap_or(ready))
            }
            Some(ready) => Verdict::of(ready),
        }
    }
}

/// The hash of the Git commit that the metadata names.
pub(crate) fn commit_in(metadata: &Metadata) -> Option<&str> {
    let revision =
        ["commit", "originRevision", "revision"].iter().find_map(|name| metadata.get(*name))?;
    let hash = revision.trim().rsplit([':', '/']).next()?;
    (hash.len() == 40 && hash.bytes().all(|it| it.is_ascii_hexdigit())).then_some(hash)
}
