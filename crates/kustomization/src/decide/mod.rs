//! What a Kustomization does with each object: pure functions of plain facts.
//!
//! An object that is due to be pruned gets its verdict from [`pawl_prune::decide`]: deleted, handed over or held.

#[cfg(test)]
mod explore;
#[cfg(test)]
mod table;

use pawl_prune::Cause;

/// Whether the Kustomization itself is running or being deleted.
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

/// How to apply an object, according to its labels, its annotations and the Kustomization's spec.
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
    /// The change needs the object to be recreated. The flag is true if deleting the old object is held.
    Immutable {
        is_held: bool,
    },
    /// The object conflicts, over a port or host, with one that is due to be pruned.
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
    /// The pass fails, and no object of this stage is written.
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
