//! Whether an object may be deleted: a pure function of plain facts.

#[cfg(test)]
mod table;

/// Why the question comes up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    /// A person has deleted the object's HelmRelease or Kustomization.
    Requested,
    /// It follows from something else: a prune, an upgrade, a rollback, a new release name.
    Consequence,
    /// The object is made again under the same name, to change an immutable field.
    Recreation,
    /// The chart's delete policy removes a hook.
    Hook,
}

/// What the live object says of itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectState {
    Ours,
    /// Ours, and its deletion has begun.
    Terminating,
    /// Ours, and marked to be kept.
    Kept,
    /// Ours, but it was there before the failed attempt that took it over.
    Preexisting,
    /// It bears another owner's marks, or none.
    Foreign,
    /// It is a part of pawl.
    Pawl,
}

/// How far another owner that wants the object has got with taking it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NextOwner {
    /// Git says so, but it does not exist yet or has not fetched that commit.
    Expected,
    /// It can be asked to put the object into its inventory.
    Willing,
    /// The object is in its inventory.
    Listed,
    /// The object also bears its marks.
    Owner,
}

/// Who needs something that would go with the object, as the contents of a Namespace do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum User {
    /// One that is being deleted.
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
    pub standing: ObjectState,
    pub is_role_binding: bool,
    pub next_owner: Option<NextOwner>,
    pub user: Option<User>,
    /// Present if a Kustomization that cannot be built, or a release that cannot be installed, may replace it.
    pub broken_sibling: Option<Consent>,
    /// Present if stored data would go, or if that cannot be ruled out.
    pub data: Option<Consent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    Delete,
    /// It stays, and is no longer this owner's concern.
    Forget,
    /// The same, but that is worth a warning.
    Leave,
    /// It bears the heir's marks beside ours: take ours off, and forget it.
    Disown,
    /// Give it the heir's marks, and forget it.
    HandOver,
    /// Ask the heir to list it, and wait.
    Availability,
    /// Another owner is about to change the facts.
    Wait,
    Hold(Reason),
}

/// Why a deletion waits for a person, the most pressing first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    DataWouldBeDeleted,
    PruneDeferred,
    /// No approval releases it.
    StillInUse,
}

impl Cause {
    /// Whether the object's name is wanted for a new one, whoever has the present one.
    pub fn replaces(self) -> bool {
        matches!(self, Self::Recreation | Self::Hook)
    }
}

pub fn decide(facts: &Facts) -> Verdict {
    let is_prune = !facts.cause.replaces();
    match (facts.standing, facts.next_owner.filter(|_| is_prune)) {
        (ObjectState::Pawl, _) => return Verdict::Leave,
        (ObjectState::Terminating, _) => return Verdict::Delete,
        (ObjectState::Foreign | ObjectState::Kept, _) if is_prune => return Verdict::Forget,
        (_, Some(NextOwner::Owner)) => return Verdict::Disown,
        (ObjectState::Preexisting, Some(NextOwner::Listed)) => return Verdict::HandOver,
        (ObjectState::Preexisting, _) if is_prune => return Verdict::Forget,
        // The heir may yet change its mind, and then someone must still know of the object.
        (_, Some(_)) if !facts.owner_is_leaving => return Verdict::Wait,
        (_, Some(NextOwner::Listed)) => return Verdict::HandOver,
        (_, Some(NextOwner::Willing)) => return Verdict::Availability,
        (_, Some(NextOwner::Expected)) => return Verdict::Wait,
        (_, None) => {}
    }
    match facts.user {
        Some(User::Leaving) if is_prune => return Verdict::Wait,
        Some(_) if facts.owner_is_leaving => return Verdict::Leave,
        Some(_) => return Verdict::Hold(Reason::StillInUse),
        None => {}
    }
    // Revoking access does not wait.
    let may_wait = is_prune && !facts.is_role_binding;
    // Of what a person deletes, only that waits which could not be made again.
    let is_at_risk = facts.cause != Cause::Requested || facts.data.is_some();
    let may_have_moved = may_wait && is_at_risk && facts.broken_sibling == Some(Consent::Missing);
    match (facts.cause, facts.data) {
        _ if may_have_moved => Verdict::Hold(Reason::PruneDeferred),
        (Cause::Recreation, Some(_)) if facts.standing == ObjectState::Kept => {
            Verdict::Hold(Reason::StillInUse)
        }
        (Cause::Consequence | Cause::Recreation, Some(Consent::Missing)) => {
            Verdict::Hold(Reason::DataWouldBeDeleted)
        }
        _ => Verdict::Delete,
    }
}
