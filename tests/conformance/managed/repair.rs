//! While quorum holds, no acknowledged write is lost, and the backup has no gap.

use serde_json::json;

use super::ledger::Ledger;
use super::{Managed, ZERO_PAGES, backup};
use crate::support::http::Response;
use crate::support::{assert_contains, eventually};

/// Overwrites a part of the member's ID, in the second record of the last WAL file.
const ALTER_LOG: &str = "cd data/member/wal; last=$(ls *.wal | tail -n 1); cp $last new; \
    printf harm | dd of=new bs=1 seek=38 conv=notrunc; chmod 666 new; mv new $last";

#[test]
fn a_member_that_dies_comes_back_and_one_with_bad_data_rejoins() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&backup(&s3)) else { return };
    let (ledger, first) = (Ledger::start(&etcd), etcd.shard());
    assert_eq!(etcd.told("LearnerAdded").len(), 2);

    let leader = etcd.leader();
    etcd.signal_container(&etcd.pod(leader), "KILL");
    etcd.until_object("Pod", &etcd.pod(leader), |pod| {
        let container = &pod.status()["containerStatuses"][0];
        container["restartCount"] == 1 && container["ready"] == true
    });
    etcd.says("True/Healthy");
    ledger.assert_whole(&etcd);
    assert_eq!(etcd.told("MemberRemoved"), [""; 0]);

    let before = etcd.shard();
    etcd.run("kubectl delete pvc/data-main-0 pod/main-0 --wait=false").stdout();
    etcd.await_new(&before, "/members/0/id");
    ledger.assert_whole(&etcd);

    for (ordinal, harm) in ["rm -r data/member/wal", ZERO_PAGES, ALTER_LOG].into_iter().enumerate()
    {
        let before = etcd.shard();
        etcd.in_volume(ordinal, harm);
        match ordinal == leader {
            // A second restart of the container would be put off.
            true => etcd.delete("Pod", &etcd.pod(ordinal)),
            false => etcd.signal_container(&etcd.pod(ordinal), "KILL"),
        }
        etcd.await_new(&before, &format!("/members/{ordinal}/id"));
        ledger.assert_whole(&etcd);
        assert_eq!(etcd.count(ordinal, "aside/*/member/snap/db"), 1);
    }
    assert_eq!(
        (&etcd.shard()["timeline"], etcd.told("MemberRemoved").len()),
        (&first["timeline"], 4)
    );

    let gateway = etcd.gateway();
    for _ in 0..3 {
        let (from, to) = (etcd.leader(), (etcd.leader() + 1) % 3);
        let member = |ordinal| gateway.at("main-client", &format!("main-{ordinal}.main-peer"));
        let target = member(to).call("maintenance/status", json!({}))["header"]["member_id"].take();
        member(from).try_call("maintenance/transfer-leadership", &json!({ "targetID": target }));
        ledger.await_saved(&s3);
    }

    s3.server.intercept(|_, _| Response::bare(503));
    eventually("the outage to show", || etcd.look().is("BackedUp", "False").then_some(()));
    let failing = format!(
        r#"pawl_etcd_backup_failing{{name="main",namespace="{}",shard="default"}}"#,
        etcd.namespace
    );
    assert_contains(
        &etcd.controller.metrics(),
        &[&format!("{failing} 1"), "pawl_etcd_backup_age_seconds{"],
    );
    assert_contains(
        etcd.says("True/Healthy").message("BackedUp"),
        &["s3://backup/main/v1/default", "503"],
    );
    assert_contains(&etcd.run("pawl etcd snapshot main").failure(), &["503"]);
    ledger.assert_whole(&etcd);
    s3.server.recover();
    ledger.await_saved(&s3);
    eventually("the outage to end", || etcd.look().is("BackedUp", "True").then_some(()));
    assert_contains(&etcd.controller.metrics(), &[&format!("{failing} 0")]);

    // Were there a gap anywhere since the first snapshot, this would fail.
    let fulls: Vec<_> =
        s3.backups("main").into_iter().filter(|name| name.contains("/full-")).collect();
    fulls[1..].iter().for_each(|name| s3.write_backup(name, None));
    let saved = ledger.await_saved(&s3);
    let verdict = etcd.run("pawl etcd restore main --verify").stdout();
    let numbers: Vec<i64> =
        verdict.split([' ', ',']).filter_map(|word| word.parse().ok()).collect();
    assert!(numbers[0] >= saved && numbers[1] == numbers[0] - 1, "{verdict}");
    assert_eq!(etcd.shard()["timeline"], first["timeline"]);
}
