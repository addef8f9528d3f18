//! A rollback that a person asks for, through the annotation that `pawl rollback` writes.

use kube::ResourceExt;
use pawl_api::helm::HelmRelease;
use pawl_api::meta::ROLLBACK;

use super::storage::Revision;

#[derive(Clone, PartialEq)]
pub struct RollbackRequest {
    pub revision: u32,
    /// It makes each request differ from the last.
    pub token: String,
}

impl RollbackRequest {
    pub fn of(release: &HelmRelease) -> Option<Self> {
        let (revision, token) = release.annotations().get(ROLLBACK)?.split_once(' ')?;
        Some(Self { revision: revision.parse().ok()?, token: token.to_owned() })
    }

    pub(crate) fn is_answered_by(&self, revision: &Revision) -> bool {
        revision.asked_for_by() == Some(&self.token)
    }
}

impl std::fmt::Display for RollbackRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.revision, self.token)
    }
}

impl Revision {
    /// The token of the request, if this is a rollback by hand.
    pub(crate) fn asked_for_by(&self) -> Option<&String> {
        self.journal.attempt.as_ref()?.by_hand.as_ref()
    }
}
