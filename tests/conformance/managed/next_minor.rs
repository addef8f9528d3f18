//! From etcd 3.5 to 3.6, and each way of recovery on 3.6.

use serde_json::json;

use super::ledger::Ledger;
use super::{KIND, Managed, backup, manifest, start_s3, store};
use crate::support::http::Response;
use crate::support::node::{is_running, load_etcd};
use crate::support::{assert_contains, eventually};

/// The image, and its version.
fn given(variable: &str, series: &str) -> (String, String) {
    is_running().expect("this test needs a node");
    let tools = std::env::var_os(variable);
    let tools = tools.unwrap_or_else(|| panic!("set {variable} to a folder with etcd {series}"));
    let (image, version) = load_etcd(tools.as_ref());
    assert!(version.starts_with(series), "{variable} has etcd {version}");
    (image, version)
}

#[test]
#[ignore = "needs etcd 3.6: make test-peers"]
fn no_write_is_lost_in_the_upgrade_and_the_cluster_recovers_afterwards() {
    let (old, _) = given("PAWL_TEST_ETCD_3_5", "3.5");
    let (new, version) = given("PAWL_TEST_ETCD_3_6", "3.6");
    let (s3, etcd) = (start_s3().unwrap(), Managed::prepare().unwrap());
    etcd.try_apply(&manifest("main", &format!("image: '{old}', {}", backup(&s3)))).unwrap();
    etcd.says("True/Healthy");
    let (ledger, first) = (Ledger::start(&etcd), etcd.shard());
    let early = ledger.await_saved(&s3);

    etcd.set(&format!("image: '{new}'"));
    for ordinal in 0..3 {
        let member = etcd.gateway().at("main-client", &format!("main-{ordinal}.main-peer"));
        // The storage's version follows once the whole cluster runs the new one.
        eventually("a member to be upgraded", || {
            let status = member.try_call("maintenance/status", &json!({}))?;
            (status["version"] == version && status["storageVersion"] == "3.6.0").then_some(())
        });
    }
    etcd.says("True/Healthy");
    ledger.assert_whole(&etcd);
    assert_contains(&etcd.told("SnapshotTaken").concat(), &[&format!("to etcd {version}")]);
    assert_eq!(
        (&etcd.shard()["timeline"], etcd.told("MemberRemoved")),
        (&first["timeline"], vec![])
    );

    // 3.6 replays what only 3.5 wrote, and then deltas from both, on a snapshot of 3.5.
    let saved = ledger.await_saved(&s3);
    let fulls = s3.backups("main").into_iter().filter(|name| name.contains("/full-"));
    let first_full = fulls.min().unwrap();
    for name in s3.backups("main").iter().filter(|it| **it == first_full || it.contains("/delta-"))
    {
        s3.write_backup(&name.replacen("main", "kept", 1), Some(&s3.read_backup(name)));
    }
    for (name, revision) in [("early", early), ("late", saved)] {
        let origin = format!("restoreFrom: {{{}, revision: {revision}}}", store(&s3, "kept"));
        let copy = etcd.another(name);
        copy.try_apply(&manifest(name, &format!("image: '{new}', replicas: 1, {origin}"))).unwrap();
        copy.says("True/Healthy");
        let mut expected = etcd.gateway().keys().0;
        expected.retain(|(_, written)| *written <= revision);
        assert_eq!(copy.gateway().keys().0, expected);
        etcd.delete(KIND, name);
    }

    let before = etcd.shard();
    etcd.run("kubectl delete pvc/data-main-0 pod/main-0 --wait=false").stdout();
    etcd.await_new(&before, "/members/0/id");
    ledger.assert_whole(&etcd);

    // Only the survivor has these writes.
    s3.server.intercept(|request, usual| match request.method.as_str() {
        "GET" => usual(request),
        _ => Response::bare(403),
    });
    let known = ledger.advance();
    ledger.advance();
    etcd.destroy(&[1, 2]);
    etcd.says("False/QuorumLost");
    etcd.run("pawl etcd restore main --yes").stdout();
    s3.server.recover();
    ledger.assert_kept_to(&etcd, known);
    ledger.assert_whole(&etcd);

    let saved = ledger.await_saved(&s3);
    etcd.destroy_while_backed_up(&[0, 1, 2]);
    etcd.says("False/QuorumLost");
    etcd.run("pawl etcd restore main --yes").stdout();
    ledger.assert_kept_to(&etcd, saved);
    ledger.assert_whole(&etcd);
}

#[test]
#[ignore = "needs etcd 3.6: make test-peers"]
fn a_snapshot_of_3_5_with_users_moves_in_and_is_restored() {
    super::importing::moves_in(&given("PAWL_TEST_ETCD_3_6", "3.6").0);
}
