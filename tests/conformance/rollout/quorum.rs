//! The order of a rollout, its quorum and its raft term. The highest ordinal leads at the start of each case.

use super::etcd::{Etcd, Login, PASSWORD};
use super::handing_over::the_strategy_switches_both_ways;
use super::trace::{Trace, Watch};
use super::{KIND, ON_DELETE, text};
use crate::support::{Certificates, assert_contains, node, yaml};

const BLOCKED: &str = r#"pawl_rollout_blocked{kind="RolloutPolicy",name="db","#;

/// These first, then the followers from the top down, then the leader.
fn order(first: &[usize], size: usize) -> Vec<usize> {
    let followers = (0..size - 1).rev().filter(|ordinal| !first.contains(ordinal));
    first.iter().copied().chain(followers).chain([size - 1]).collect()
}

fn all_healthy(etcd: &Etcd, size: usize) {
    etcd.lead_from(size - 1);
    let deleted = etcd.observe(None, |trace| {
        etcd.set("note: healthy");
        trace.await_deletions(size);
        etcd.await_note("healthy");
    });
    assert_eq!(deleted, order(&[], size));
}

fn one_crash_loops(etcd: &Etcd, size: usize) {
    etcd.lead_from(size - 1);
    etcd.crash(0);
    let deleted = etcd.observe(None, |trace| {
        etcd.set("note: crashed");
        trace.await_deletions(size);
        etcd.await_note("crashed");
    });
    assert_eq!(deleted, order(&[0], size));
}

fn one_is_cut_off_and_the_controller_is_killed(etcd: &Etcd, size: usize) {
    etcd.lead_from(size - 1);
    let partition = etcd.cut_off(0);
    let deleted = etcd.observe(Some(&partition), |trace| {
        etcd.set("note: cut");
        for count in [1, size] {
            trace.await_deletions(count);
            etcd.controller.restart();
        }
        etcd.await_note("cut");
    });
    assert_eq!(deleted, order(&[0], size));
}

fn the_new_image_is_bad(etcd: &Etcd, size: usize, version: &str) {
    etcd.lead_from(size - 1);
    let first = size - 2;
    let deleted = etcd.observe(None, |trace| {
        etcd.set("version: missing, note: bad");
        let frozen = etcd.policy_says("db", "False/UpdatedPodFailed", "localhost/etcd:missing");
        assert_contains(text(&frozen.status()["blockedBy"]), &[&format!("db-{first} is Dead")]);
        assert_contains(
            &etcd.run("pawl etcd status db").stdout(),
            &["Blocked by:", "etcd:missing", "Leader", "Dead"],
        );
        etcd.prod("db");
        assert_eq!(etcd.metric(BLOCKED), 1.0);
        assert_eq!(trace.deleted(etcd), [first]);
        etcd.set(&format!("version: '{version}', note: fixed"));
        trace.await_deletions(size + 1);
        etcd.await_note("fixed");
    });
    assert_eq!(deleted, [vec![first], order(&[first], size)].concat());
    assert_eq!(etcd.metric(BLOCKED), 0.0);
}

#[test]
fn three_members_of_3_5_under_mutual_tls_stay_on_delete_through_a_healthy_rollout_and_a_bad_image()
{
    let Some(etcd) = Etcd::install("3.5", 3, Login::MutualTls) else { return };
    let sets = Watch::start(&etcd, "StatefulSet", [".spec.updateStrategy"]);
    all_healthy(&etcd, 3);
    assert_eq!(
        etcd.policy_event("LeaderMoved").split(" to ").next(),
        Some("Moved leadership from db-2")
    );
    let status = etcd
        .until_object(KIND, "db", |it| it.status()["lastUpdateDuration"].is_string())
        .status()
        .clone();
    let members = status["members"].as_array().unwrap();
    assert_eq!(members.iter().filter(|member| member["role"] == "Leader").count(), 1);
    assert!(
        members
            .iter()
            .all(|it| it["revision"] == status["updateRevision"] && it["version"] == "3.5.16")
    );
    assert_eq!(etcd.metric(r#"pawl_ondelete_update_duration_seconds_count{name="db","#), 1.0);
    assert!(etcd.metric(r#"pawl_ondelete_reconcile_cycles_total{name="db","#) >= 4.0);

    the_new_image_is_bad(&etcd, 3, "3.5");
    assert!(sets.states().iter().all(|[strategy]| strategy == ON_DELETE));

    let (authority, stranger) =
        (etcd.run("kubectl exec db-0 -- cat /certs/ca.crt").stdout(), Certificates::new());
    etcd.secret("missing", &[("ca.crt", &authority)]);
    let [certificate, key] = ["tls.crt", "tls.key"].map(|name| (name, stranger.read(name)));
    etcd.secret("foreign", &[("ca.crt", authority), certificate, key]);
    for name in ["missing", "foreign"] {
        etcd.govern("StatefulSet", "db", &format!("etcd: {{certSecretRef: {{name: {name}}}}}"));
        etcd.policy_says("db", "False/AuthenticationFailed", "received fatal alert");
    }
    etcd.govern("StatefulSet", "db", "etcd: {certSecretRef: {name: tls}}");
    etcd.policy_says("db", "True/UpToDate", "");
}

#[test]
fn five_members_of_3_4_with_a_password_outlast_a_partition_and_a_killed_controller() {
    let Some(()) = node::is_ours() else { return };
    let Some(etcd) = Etcd::install("3.4", 5, Login::Password) else { return };
    one_is_cut_off_and_the_controller_is_killed(&etcd, 5);

    let trace = Trace::start(&etcd);
    etcd.apply("{apiVersion: v1, kind: Secret, metadata: {name: wrong}, stringData: {password: not-the-password}}");
    etcd.govern("StatefulSet", "db", "etcd: {secretRef: {name: wrong}}");
    etcd.policy_says("db", "False/AuthenticationFailed", "invalid user ID or password");
    etcd.set("passwordSecret: wrong, minReadySeconds: 3600");
    etcd.until_object(KIND, "db", |it| it.status()["updateStartedAt"].is_string());
    etcd.prod("db");
    assert_eq!(trace.deleted(&etcd), [0; 0]);

    etcd.secret("right", &[("username", "root"), ("password", PASSWORD)]);
    etcd.govern("StatefulSet", "db", "etcd: {secretRef: {name: right}}");
    etcd.policy_says("db", "Unknown/Progressing", "has not been Ready for long enough");
    let [replaced] = trace.deleted(&etcd)[..] else { panic!("not one pod was replaced") };

    // Only that pod names the wrong password, and it is outdated again.
    etcd.govern("StatefulSet", "db", "etcd: {}");
    etcd.policy_says("db", "False/AuthenticationFailed", &format!("pod db-{replaced}"));
    let revision = etcd.get(KIND, "db")["status"]["updateRevision"].clone();
    etcd.set("note: never");
    etcd.until_object(KIND, "db", |it| it.status()["updateRevision"] != revision);
    etcd.prod("db");
    assert_eq!(trace.deleted(&etcd), [replaced]);
    let told = format!("{}{:?}{}", etcd.controller.log(), etcd.list("Event"), etcd.get(KIND, "db"));
    assert!(!told.contains(PASSWORD) && !told.contains("not-the-password"));
}

#[test]
fn three_plain_members_go_from_3_4_to_3_5_with_one_crash_looping() {
    let Some(etcd) = Etcd::install("3.4", 3, Login::Plain) else { return };
    etcd.lead_from(2);
    etcd.crash(0);
    let deleted = etcd.observe(None, |trace| {
        etcd.set("version: '3.5', note: newer");
        trace.await_deletions(3);
        etcd.await_note("newer");
    });
    assert_eq!(deleted, [0, 1, 2]);
}

#[test]
fn the_members_that_etcd_calls_followers_go_before_its_leader() {
    let Some(etcd) = Etcd::install("3.4", 3, Login::Password) else { return };
    let leads = |at: &usize| {
        let ask = format!("etcdctl --user root:{PASSWORD} --command-timeout=1m --dial-timeout=1m");
        let status = etcd.run(&format!("kubectl exec db-{at} -- {ask} endpoint status -w json"));
        let status = &yaml(&status.stdout())[0]["Status"];
        status["leader"] == status["header"]["member_id"]
    };
    let (trace, leader) = (Trace::start(&etcd), (0..3).find(leads).unwrap());
    etcd.set("note: second");
    trace.await_deletions(3);
    etcd.await_note("second");
    assert_eq!((trace.deleted(&etcd).last(), trace.fewest_ready(&etcd, "")), (Some(&leader), 2));
    assert_contains(&etcd.policy_event("LeaderMoved"), &[&format!("from db-{leader}")]);
}

/// One test of every case for each version, size and login.
macro_rules! matrix {
    ($($name:ident: $version:literal, $size:literal, $login:ident;)*) => {$(
        #[test]
        #[ignore = "too long for CI: make test-etcd"]
        fn $name() {
            let Some(()) = node::is_ours() else { return };
            let Some(etcd) = Etcd::install($version, $size, Login::$login) else { return };
            all_healthy(&etcd, $size);
            one_crash_loops(&etcd, $size);
            one_is_cut_off_and_the_controller_is_killed(&etcd, $size);
            the_new_image_is_bad(&etcd, $size, $version);
            the_strategy_switches_both_ways(&etcd, $size);
        }
    )*};
}

matrix! {
    every_case_for_three_of_3_4_plain: "3.4", 3, Plain;
    every_case_for_three_of_3_4_under_mutual_tls: "3.4", 3, MutualTls;
    every_case_for_three_of_3_4_with_a_password: "3.4", 3, Password;
    every_case_for_five_of_3_4_plain: "3.4", 5, Plain;
    every_case_for_five_of_3_4_under_mutual_tls: "3.4", 5, MutualTls;
    every_case_for_five_of_3_4_with_a_password: "3.4", 5, Password;
    every_case_for_three_of_3_5_plain: "3.5", 3, Plain;
    every_case_for_three_of_3_5_under_mutual_tls: "3.5", 3, MutualTls;
    every_case_for_three_of_3_5_with_a_password: "3.5", 3, Password;
    every_case_for_five_of_3_5_plain: "3.5", 5, Plain;
    every_case_for_five_of_3_5_under_mutual_tls: "3.5", 5, MutualTls;
    every_case_for_five_of_3_5_with_a_password: "3.5", 5, Password;
}
