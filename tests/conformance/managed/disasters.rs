//! When quorum is lost for good.

use std::sync::mpsc;

use super::ledger::Ledger;
use super::{Managed, ZERO_PAGES, backup, store};
use crate::support::http::Response;
use crate::support::{assert_contains, eventually};

#[test]
fn by_default_it_names_the_command_which_uses_the_survivor_or_else_the_backup() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&backup(&s3)) else { return };
    let (ledger, command) =
        (Ledger::start(&etcd), format!("pawl etcd restore main -n {}", etcd.namespace));

    // Only the survivor has these writes.
    ledger.await_saved(&s3);
    s3.server.intercept(
        |request, usual| if request.method == "GET" { usual(request) } else { Response::bare(403) },
    );
    let known = ledger.advance();
    ledger.advance();
    etcd.destroy(&[0, 1]);
    assert_contains(
        etcd.says("False/QuorumLost").message("Ready"),
        &["main-0: its volume is empty", &format!("run `{command}`")],
    );
    assert_contains(&etcd.run("pawl etcd restore main").failure(), &["Go on?", "nothing was done"]);
    assert_eq!(etcd.count(0, "data"), 0);
    assert_contains(
        &etcd.run("pawl etcd restore main --yes").stderr(),
        &["Adding main-0 as a learner", "is restored, on timeline 0002-"],
    );
    s3.server.recover();
    ledger.assert_kept_to(&etcd, known);
    ledger.assert_whole(&etcd);

    ledger.await_saved(&s3);
    eventually("the backup to be healthy", || etcd.look().is("BackedUp", "True").then_some(()));
    let newest = etcd.run("pawl etcd snapshot main").stdout();
    let newest = newest.trim().strip_prefix("s3://backup/").unwrap();
    s3.corrupt_backup(newest);
    let saved = ledger.await_saved(&s3);
    etcd.destroy_while_backed_up(&[0, 1, 2]);
    etcd.once(|it| {
        it.verdict("Ready") == "False/QuorumLost"
            && it.message("Ready").matches("is empty").count()
                + it.message("Ready").matches("set aside").count()
                == 3
    });
    // A writer that is interrupted may have added a snapshot to those of the restore and the command.
    let is_full = |name: &String| name.contains("/0002-") && name.contains("/full-");
    let stored = s3.backups("main").into_iter().filter(is_full).count();
    let listed = etcd.run("pawl etcd snapshots main").stdout();
    assert!(stored >= 2 && listed.matches("\n0002-").count() == stored, "{stored}: {listed}");
    assert_contains(
        &etcd.run("pawl etcd restore main --yes").stderr(),
        &["The newest write in the backup is revision 1000000", " ago at ", "is restored"],
    );
    ledger.assert_kept_to(&etcd, saved);
    ledger.assert_whole(&etcd);
    eventually("the new timeline's snapshot", || {
        s3.backups("main")
            .into_iter()
            .find(|name| name.contains("/0003-") && name.contains("/full-"))
    });
}

#[test]
fn automatic_recovery_needs_no_backup_while_a_member_survives() {
    let Some(etcd) = Managed::start("tls: {mode: Disabled}, recovery: {onQuorumLoss: Automatic}")
    else {
        return;
    };
    let (ledger, before) = (Ledger::start(&etcd), etcd.shard());
    let known = ledger.advance();
    ledger.advance();
    etcd.destroy(&[0, 2]);
    etcd.await_new(&before, "/timeline");
    ledger.assert_kept_to(&etcd, known);

    // With nothing to restore from, it does not start empty.
    etcd.destroy(&[0, 1, 2]);
    assert_contains(
        etcd.says("False/RestoreFailed").message("Ready"),
        &["data can be used, and there is no backup"],
    );
    assert!((0..3).all(|ordinal| etcd.count(ordinal, "data") == 0));
}

#[test]
fn a_lone_member_is_restored_by_itself_unless_that_would_lose_more_than_a_delta() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&format!("replicas: 1, {}", backup(&s3))) else { return };
    let (ledger, before) = (Ledger::start(&etcd), etcd.shard());
    let (early, saved) = (ledger.advance(), ledger.await_saved(&s3));

    let (replaying, heard) = mpsc::channel();
    s3.server.intercept(move |request, usual| {
        if request.method == "GET" && request.path.contains("/delta-") {
            // A refusal would end the replay before the test gets to kill it.
            let (hold, released) = mpsc::channel::<()>();
            _ = replaying.send(hold);
            _ = released.recv();
            return Response::bare(503);
        }
        usual(request)
    });
    eventually("a current backup", || etcd.look().is("BackedUp", "True").then_some(()));
    etcd.in_volume(0, ZERO_PAGES);
    etcd.delete("Pod", "main-0");
    let hold = eventually("the replay to begin", || heard.try_recv().ok());
    assert_eq!(etcd.count(0, "work/replayed"), 1);
    etcd.signal_container("main-0", "KILL");
    assert_eq!(etcd.count(0, "data"), 1);
    s3.server.recover();
    drop((hold, heard));
    etcd.await_new(&before, "/timeline");
    ledger.assert_kept_to(&etcd, saved);
    assert_eq!(etcd.count(0, "aside/*"), 1);
    assert_contains(&etcd.run("pawl etcd tidy main -y").stderr(), &["main-0: deleted 1 "]);
    assert_eq!(etcd.count(0, "aside/*"), 0);

    let copy = etcd.another("copy");
    copy.declare(&format!(
        "replicas: 1, restoreFrom: {{{}, revision: {early}}}",
        store(&s3, "main")
    ));
    let twin = etcd.another("twin");
    twin.declare(&format!("replicas: 1, {}", backup(&s3)));
    copy.says("True/Healthy");
    let expected: Vec<_> =
        etcd.gateway().keys().0.into_iter().filter(|(_, revision)| *revision <= early).collect();
    assert_eq!(copy.gateway().keys().0, expected);
    assert_contains(
        twin.says("False/RestoreFailed").message("Ready"),
        &["holds a backup", "choose another URL"],
    );

    let saved = ledger.await_saved(&s3);
    s3.server.intercept(
        |request, usual| if request.method == "GET" { usual(request) } else { Response::bare(403) },
    );
    ledger.advance();
    eventually("the outage to show", || etcd.look().is("BackedUp", "False").then_some(()));
    etcd.destroy(&[0]);
    assert_contains(
        etcd.says("False/RestoreFailed").message("Ready"),
        &["would be lost", "--accept-loss"],
    );
    s3.server.recover();
    assert_contains(&etcd.run("pawl etcd restore main --yes").failure(), &["would be lost"]);
    etcd.run("pawl etcd restore main --yes --accept-loss").stdout();
    ledger.assert_kept_to(&etcd, saved);
}
