//! The rules of deleting, one a row.

use super::*;
use Cause::{Consequence, Hook, Recreation, Requested};
use Consent::{Given, Missing};
use Verdict::{Delete, Disown, Forget, HandOver, Leave, OfferToNextOwner, Wait};

const DATA: Verdict = Verdict::Hold(Reason::DataWouldBeDeleted);
const DEFERRED: Verdict = Verdict::Hold(Reason::PruneDeferred);
const IN_USE: Verdict = Verdict::Hold(Reason::StillInUse);

const MAP: Facts = Facts {
    cause: Consequence,
    owner_is_leaving: false,
    object_state: ObjectState::Ours,
    is_role_binding: false,
    next_owner: None,
    user: None,
    broken_sibling: None,
    data: None,
};
const CLAIM: Facts = Facts { data: Some(Missing), ..MAP };
const BY_HAND: Facts = Facts { cause: Requested, owner_is_leaving: true, ..CLAIM };

#[track_caller]
fn check(rows: &[(&str, Facts, Verdict)]) {
    for (rule, facts, expected) in rows {
        assert_eq!(decide(facts), *expected, "{rule}");
    }
}

#[test]
#[rustfmt::skip]
fn stored_data() {
    check(&[
        ("an ordinary object goes", MAP, Delete),
        ("stored data is held", CLAIM, DATA),
        ("until a person agrees", Facts { data: Some(Given), ..CLAIM }, Delete),
        ("force is no consent", Facts { cause: Recreation, ..CLAIM }, DATA),
        ("whoever has the object", Facts { cause: Recreation, object_state: ObjectState::Foreign, ..CLAIM }, DATA),
        ("kept data is never recreated", Facts { cause: Recreation, object_state: ObjectState::Kept, data: Some(Given), ..MAP }, IN_USE),
        ("a kept Job is", Facts { cause: Recreation, object_state: ObjectState::Kept, ..MAP }, Delete),
        ("deleting the owner by hand is consent", BY_HAND, Delete),
        ("pruning the owner is not", Facts { cause: Consequence, ..BY_HAND }, DATA),
        ("a hook goes by its policy", Facts { cause: Hook, object_state: ObjectState::Foreign, ..CLAIM }, Delete),
        ("what is already going is not held", Facts { object_state: ObjectState::Terminating, ..CLAIM }, Delete),
    ]);
}

#[test]
#[rustfmt::skip]
fn what_is_spared() {
    check(&[
        ("another's object", Facts { object_state: ObjectState::Foreign, ..BY_HAND }, Forget),
        ("a kept one", Facts { object_state: ObjectState::Kept, ..BY_HAND }, Forget),
        ("one that was there before", Facts { object_state: ObjectState::Preexisting, ..BY_HAND }, Forget),
        ("which goes back to its release", Facts { object_state: ObjectState::Preexisting, next_owner: Some(NextOwner::Listed), ..MAP }, HandOver),
        ("pawl, even by hand", Facts { object_state: ObjectState::Pawl, ..BY_HAND }, Leave),
        ("or by force", Facts { object_state: ObjectState::Pawl, cause: Recreation, ..MAP }, Leave),
        ("a Namespace in use, whatever is approved", Facts { user: Some(User::Staying), data: Some(Given), ..MAP }, IN_USE),
        ("it outlives its owner", Facts { user: Some(User::Staying), ..BY_HAND }, Leave),
        ("unless its user is going too", Facts { user: Some(User::Leaving), ..BY_HAND }, Wait),
        ("it is not removed as a hook", Facts { cause: Hook, user: Some(User::Leaving), ..MAP }, IN_USE),
    ]);
}

#[test]
#[rustfmt::skip]
fn moves() {
    let wanted = |next_owner, facts| Facts { next_owner: Some(next_owner), ..facts };
    check(&[
        ("a move needs no hold", wanted(NextOwner::Willing, CLAIM), Wait),
        ("the old owner keeps track until it is taken", wanted(NextOwner::Listed, CLAIM), Wait),
        ("and no longer", wanted(NextOwner::Owner, CLAIM), Disown),
        ("an owner that goes waits for its next owner", wanted(NextOwner::Expected, BY_HAND), Wait),
        ("asks it to list the object", wanted(NextOwner::Willing, BY_HAND), OfferToNextOwner),
        ("and then hands it over", wanted(NextOwner::Listed, BY_HAND), HandOver),
        ("a broken sibling may want anything", Facts { broken_sibling: Some(Missing), ..MAP }, DEFERRED),
        ("even the data of an owner that a person deletes", Facts { broken_sibling: Some(Missing), ..BY_HAND }, DEFERRED),
        ("whose other objects go", Facts { broken_sibling: Some(Missing), data: None, ..BY_HAND }, Delete),
        ("but no role binding", Facts { broken_sibling: Some(Missing), is_role_binding: true, ..MAP }, Delete),
        ("a person can overrule it", Facts { broken_sibling: Some(Given), ..MAP }, Delete),
        ("which is no consent to losing data", Facts { broken_sibling: Some(Given), ..CLAIM }, DATA),
        ("nor the reverse", Facts { broken_sibling: Some(Missing), data: Some(Given), ..MAP }, DEFERRED),
        ("it does not stop a recreation", Facts { broken_sibling: Some(Missing), cause: Recreation, ..MAP }, Delete),
    ]);
}
