//! What a Kustomization does with an object, one rule a row.

use super::*;

#[test]
#[rustfmt::skip]
fn what_is_applied_pruned_or_left() {
    let running = |prunes| Lifecycle::Running { prunes };
    let deleted = |deletes_its_objects, cause| Lifecycle::Deleted { deletes_its_objects, cause };
    for (rule, lifecycle, is_in_build, expected) in [
        ("what is built is applied", running(true), true, Disposition::Apply),
        ("what is no longer built is pruned", running(true), false, Disposition::Prune(Cause::Consequence)),
        ("unless pruning is off", running(false), false, Disposition::Orphan),
        ("a deleted one takes all along", deleted(true, Cause::Requested), true, Disposition::Prune(Cause::Requested)),
        ("a pruned one passes its cause on", deleted(true, Cause::Consequence), true, Disposition::Prune(Cause::Consequence)),
        ("unless its policy says otherwise", deleted(false, Cause::Requested), false, Disposition::Orphan),
    ] {
        assert_eq!(disposition(lifecycle, is_in_build), expected, "{rule}");
    }
}

#[test]
#[rustfmt::skip]
fn how_an_object_is_written() {
    use Treatment::{Apply, CreateOnly, Force, LeaveAlone};
    let immutable = |is_held| DryRun::Immutable { is_held };
    for (rule, treatment, exists, dry_run, expected) in [
        ("a missing object is created", Apply, false, DryRun::Same, Need::Write),
        ("an unchanged one is not written", Apply, true, DryRun::Same, Need::Nothing),
        ("a changed one is", Apply, true, DryRun::Differs, Need::Write),
        ("a refusal stops the stage", Force, true, DryRun::Refused, Need::Fail),
        ("unless a stale object can make way", Apply, false, DryRun::BlockedByStale, Need::Write),
        ("an immutable field stops it too", Apply, true, immutable(false), Need::Fail),
        ("unless it is forced", Force, true, immutable(false), Need::Recreate),
        ("which waits if data would go", Force, true, immutable(true), Need::Hold),
        ("IfNotPresent creates", CreateOnly, false, DryRun::Differs, Need::Write),
        ("and does no more", CreateOnly, true, DryRun::Differs, Need::Skip),
        ("Ignore does not even create", LeaveAlone, false, DryRun::Differs, Need::Skip),
    ] {
        assert_eq!(need(&Wanted { treatment, exists, dry_run }), expected, "{rule}");
    }
}
