//! Whether an object may be deleted: a pure function of plain facts.

#[cfg(test)]
mod table;

/// Why the object is up for deletion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// A person has deleted the object's HelmRelease or Kustomization.
    Requested,
    /// A side effect of another change: a prune, an upgrade, a rollback or a new release name.
    Consequence,
    /// The object is made again under the same name, to change an immutable field.
    Recreation,
    /// The chart's delete policy removes a hook.
    Hook,
}

/// The object's state, mostly from its own labels and annotations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectState {
    Ours,
    /// Ours, and its deletion has begun.
    Terminating,
    /// Ours, and marked to be kept.
    Kept,
    /// Ours, but it was there before the failed attempt that took it over.
    Preexisting,
    /// It has another owner's labels or annotations, or none.
    Foreign,
    /// It is a part of pawl.
    Pawl,
}

/// How far another owner that wants the object has got in taking it over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NextOwner {
    /// Git assigns it the object, but it cannot take it yet, as when it does not exist or lacks that commit.
    Expected,
    /// It can be asked to put the object into its inventory.
    Willing,
    /// The object is in its inventory.
    Listed,
    /// The object is in its inventory and has its ownership labels or annotations.
    Owner,
}

/// An owner that needs the object, or something that would be deleted with it, such as a Namespace's contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum User {
    /// The user is itself being deleted.
    Leaving,
    Staying,
}

/// Whether a person has agreed to a risk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Consent {
    Missing,
    Given,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Facts {
    pub cause: Cause,
    /// The object's owner is being deleted, so it cannot keep the object for later.
    pub owner_is_leaving: bool,
    pub object_state: ObjectState,
    pub is_role_binding: bool,
    pub next_owner: Option<NextOwner>,
    pub user: Option<User>,
    /// `Some` if the object may have moved to a Kustomization that fails to build, or to a release not yet installed.
    pub broken_sibling: Option<Consent>,
    /// `Some` if the deletion would destroy stored data, or if that cannot be ruled out.
    pub data: Option<Consent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    Delete,
    /// Keep the object, and drop it from this owner's inventory.
    Forget,
    /// Like `Forget`, with a warning.
    Leave,
    /// The next owner has marked the object too: remove our ownership marks, and forget it.
    Disown,
    /// Give the object the next owner's ownership marks, and forget it.
    HandOver,
    /// Ask the next owner to add the object to its inventory, and wait.
    OfferToNextOwner,
    /// Wait for another owner to take the object over, or to finish being deleted.
    Wait,
    Hold(Reason),
}

/// Why a deletion waits for a person, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    DataWouldBeDeleted,
    PruneDeferred,
    /// This hold cannot be approved.
    StillInUse,
}

impl Cause {
    /// Whether the deletion frees the name for a new object, regardless of who owns the current one.
    pub fn replaces(self) -> bool {
        matches!(self, Self::Recreation | Self::Hook)
    }
}

pub fn decide(facts: &Facts) -> Verdict {
    let is_prune = !facts.cause.replaces();
    match (facts.object_state, facts.next_owner.filter(|_| is_prune)) {
        (ObjectState::Pawl, _) => return Verdict::Leave,
        (ObjectState::Terminating, _) => return Verdict::Delete,
        (ObjectState::Foreign | ObjectState::Kept, _) if is_prune => return Verdict::Forget,
        (_, Some(NextOwner::Owner)) => return Verdict::Disown,
        (ObjectState::Preexisting, Some(NextOwner::Listed)) => return Verdict::HandOver,
        (ObjectState::Preexisting, _) if is_prune => return Verdict::Forget,
        // Keep tracking the object until it is taken over, since the next owner may stop wanting it.
        (_, Some(_)) if !facts.owner_is_leaving => return Verdict::Wait,
        (_, Some(NextOwner::Listed)) => return Verdict::HandOver,
        (_, Some(NextOwner::Willing)) => return Verdict::OfferToNextOwner,
        (_, Some(NextOwner::Expected)) => return Verdict::Wait,
        (_, None) => {}
    }
    match facts.user {
        Some(User::Leaving) if is_prune => return Verdict::Wait,
        Some(_) if facts.owner_is_leaving => return Verdict::Leave,
        Some(_) => return Verdict::Hold(Reason::StillInUse),
        None => {}
    }
    // Deleting a role binding revokes access, so it is never deferred.
    let may_wait = is_prune && !facts.is_role_binding;
    // If a person deleted the owner, defer only objects with stored data. The others can be recreated.
    let is_at_risk = facts.cause != Cause::Requested || facts.data.is_some();
    let may_have_moved = may_wait && is_at_risk && facts.broken_sibling == Some(Consent::Missing);
    match (facts.cause, facts.data) {
        _ if may_have_moved => Verdict::Hold(Reason::PruneDeferred),
        (Cause::Recreation, Some(_)) if facts.object_state == ObjectState::Kept => {
            Verdict::Hold(Reason::StillInUse)
        }
        (Cause::Consequence | Cause::Recreation, Some(Consent::Missing)) => {
            Verdict::Hold(Reason::DataWouldBeDeleted)
        }
        _ => Verdict::Delete,
    }
}
