//! What a Kustomization does with each object: pure functions of plain facts.
//!
//! An object that is due to go gets its verdict from [`crate::prune::decide`]: deleted, handed over or held.

#[cfg(test)]
mod explore;
#[cfg(test)]
mod table;

use pawl_prune::Cause;

/// The Kustomization itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Lifecycle {
    Running { prunes: bool },
    Deleted { deletes_its_objects: bool, cause: Cause },
}

/// What becomes of an object in the inventory or in the build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Disposition {
    Apply,
    Prune(Cause),
    /// It leaves the inventory, and stays in the cluster.
    Orphan,
}

/// An object in the build.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Wanted {
    pub(crate) treatment: Treatment,
    pub(crate) exists: bool,
    pub(crate) dry_run: DryRun,
}

/// What its marks and the spec ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Treatment {
    Apply,
    Force,
    CreateOnly,
    LeaveAlone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DryRun {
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
pub(crate) enum Need {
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

pub(crate) fn disposition(lifecycle: Lifecycle, is_in_build: bool) -> Disposition {
    match lifecycle {
        Lifecycle::Running { .. } if is_in_build => Disposition::Apply,
        Lifecycle::Running { prunes: true } => Disposition::Prune(Cause::Consequence),
        Lifecycle::Deleted { deletes_its_objects: true, cause } => Disposition::Prune(cause),
        Lifecycle::Running { .. } | Lifecycle::Deleted { .. } => Disposition::Orphan,
    }
}

pub(crate) fn need(wanted: &Wanted) -> Need {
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
