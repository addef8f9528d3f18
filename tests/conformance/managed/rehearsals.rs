//! The condition BackupVerified.

use super::ledger::Ledger;
use super::{Managed, backup};
use crate::support::{assert_contains, eventually};

const OFTEN: &str = "backup: {verifySchedule: '*/5 * * * * *'}";

#[test]
fn a_rehearsal_sets_the_condition_and_has_a_damaged_backup_mended() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&format!("replicas: 1, {}", backup(&s3))) else { return };
    let waiting = etcd.once(|it| it.is("BackedUp", "True"));
    assert_eq!(waiting.verdict("BackupVerified"), "Unknown/Progressing");
    etcd.set("backup: {verifySchedule: daily}");
    assert_contains(etcd.says("False/InvalidSchedule").message("Ready"), &["verifySchedule"]);

    // It is idle, so only the failed rehearsal brings another snapshot.
    s3.backups("main").iter().for_each(|name| s3.corrupt_backup(name));
    etcd.set(OFTEN);
    assert_contains(
        &eventually("the event", || etcd.told("RehearsalFailed").pop()),
        &["is damaged"],
    );
    let verified = etcd.once(|it| it.verdict("BackupVerified") == "True/Verified");
    assert_contains(verified.message("BackupVerified"), &["at revision 1 the backup has 0 keys"]);
    assert_contains(
        &etcd.controller.metrics(),
        &["pawl_etcd_rehearsal_failed{", "pawl_etcd_rehearsal_missed{"],
    );
    assert_contains(
        &etcd.run("pawl etcd status main").stdout(),
        &["Backup verified:", "as etcd does"],
    );
    etcd.set("suspend: true");
    etcd.once(|it| it.verdict("BackupVerified") == "Unknown/Unchecked");
    etcd.set("suspend: false, backup: {url: 's3://backup/other', verifySchedule: '0 0 29 2 *'}");
    etcd.once(|it| it.verdict("BackupVerified") == "Unknown/Progressing");
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn a_follower_rehearses_while_clients_write() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&backup(&s3)) else { return };
    let ledger = Ledger::start(&etcd);
    ledger.await_saved(&s3);
    let follower = etcd.pod((etcd.leader() + 1) % 3);
    etcd.set(OFTEN);
    etcd.once(|it| it.is("BackupVerified", "True"));
    assert_contains(
        &etcd.run(&format!("kubectl logs {follower}")).stdout(),
        &["rehearsed a restore"],
    );
    assert_eq!(etcd.told("RehearsalFailed"), Vec::<String>::new());
    ledger.assert_whole(&etcd);
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn a_rehearsal_that_might_have_etcd_killed_is_skipped() {
    let Some(s3) = super::start_s3() else { return };
    let limit = "containerResources: {requests: {memory: 80Mi}, limits: {memory: 80Mi}}";
    let Some(etcd) = Managed::start(&format!("replicas: 1, {limit}, {}", backup(&s3))) else {
        return;
    };
    etcd.set(OFTEN);
    let skipped = etcd.once(|it| it.verdict("BackupVerified") == "Unknown/RehearsalSkipped");
    assert_contains(skipped.message("BackupVerified"), &["the container has 80 MiB"]);
}
