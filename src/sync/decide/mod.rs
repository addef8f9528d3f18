//! What a Kustomization does with each object: pure functions of plain facts.
//!
//! An object that is due to go gets its verdict from [`crate::prune::decide`]: deleted, handed over or held.

#[cfg(test)]
mod explore;
#[cfg(test)]
mod table;

use crate::prune::Cause;

/// The Kustomization itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Life {
    Running { prunes: bool },
    Deleted { deletes_its_objects: bool, cause: Cause },
}

/// What becomes of an object in the inventory or in the build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    Apply,
    Prune(Cause),
    /// It leaves the inventory, and stays in the cluster.
    Orphan,
}

/// An object in the build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Wanted {
    pub(super) treatment: Treatment,
    pub(super) exists: bool,
    pub(super) dry_run: DryRun,
}

/// What its marks and the spec ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Treatment {
    Apply,
    Force,
    CreateOnly,
    LeaveAlone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DryRun {
    Same,
    Differs,
    /// Only a new object can have the change, and deleting the old one may be held.
    Immutable {
        is_held: bool,
    },
    /// An object that is due to be pruned has its port or host.
    BlockedByStale,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// It is neither written nor checked for health.
    Skip,
    Nothing,
    Write,
    Recreate,
    /// The change waits for an approval, and the other objects go on.
    Hold,
    /// Nothing of its stage is written.
    Fail,
}

pub(super) fn fate(life: Life, is_in_build: bool) -> Fate {
    match life {
        Life::Running { .. } if is_in_build => Fate::Apply,
        Life::Running { prunes: true } => Fate::Prune(Cause::Consequence),
        Life::Deleted { deletes_its_objects: true, cause } => Fate::Prune(cause),
        Life::Running { .. } | Life::Deleted { .. } => Fate::Orphan,
    }
}

pub(super) fn need(wanted: &Wanted) -> Need {
    match (wanted.treatment, wanted.dry_run) {
        (Treatment::LeaveAlone, _) => Need::Skip,
        (Treatment::CreateOnly, _) if wanted.exists => Need::Skip,
        (Treatment::Force, DryRun::Immutable { is_held: true }) => Need::Hold,
        (Treatment::Force, DryRun::Immutable { is_held: false }) => Need::Recreate,
        (_, DryRun::Immutable { .. } | DryRun::Refused) => Need::Fail,
        (_, DryRun::Same) if wanted.exists => Need::Nothing,
        (_, DryRun::Same | DryRun::Differs | DryRun::BlockedByStale) => Need::Write,
    }
}
