//! When snapshots are taken, and how long they stay.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::{Agent, base64, named, restored};
use crate::support::http::Response;
use crate::support::{S3, assert_contains, eventually};

fn store(s3: &S3, spec: Value) -> Value {
    let mut store = s3.for_agent("a");
    json_patch::merge(&mut store["spec"], &spec);
    store
}

#[test]
fn an_idle_cluster_writes_nothing_though_snapshots_are_due() {
    let Some(s3) = S3::start() else { return };
    let each_second = store(&s3, json!({ "fullSchedule": "* * * * * *" }));
    let Some(agent) = Agent::backed_up_to(&each_second) else { return };
    agent.put("key", "");
    eventually("a snapshot", || named(&s3, "/full-0000000000000000002").pop());
    let (listings, writes) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let counts = (listings.clone(), writes.clone());
    s3.server.intercept(move |request, usual| {
        // Each time that a snapshot is due, the whole folder is listed for old objects.
        let is_whole =
            !request.query.contains("delimiter") && !request.query.contains("start-after");
        counts
            .0
            .fetch_add((request.query.contains("list-type") && is_whole).into(), Ordering::Relaxed);
        counts.1.fetch_add((request.method != "GET").into(), Ordering::Relaxed);
        usual(request)
    });
    eventually("four turns", || (listings.load(Ordering::Relaxed) > 4).then_some(()));
    assert_eq!((writes.load(Ordering::Relaxed), s3.backups("a").len()), (0, 3));
    assert!(agent.until(|_| true)["backup"]["failure"].is_null());
    agent.put("key", "");
    eventually("the next snapshot", || named(&s3, "/full-0000000000000000003").pop());
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn a_snapshot_is_taken_before_a_replay_gets_long() {
    let Some(s3) = S3::start() else { return };
    let leap_day = store(&s3, json!({ "fullSchedule": "0 0 29 2 *" }));
    let Some(agent) = Agent::backed_up_to(&leap_day) else { return };
    let put = |at: i32| json!({ "requestPut": { "key": base64(&at.to_string()) } });
    let transaction = json!({ "success": (0..128).map(put).collect::<Vec<_>>() });
    // 192,000 changes each time.
    let write = || (0..1500).for_each(|_| _ = agent.call("kv/txn", transaction.clone()));
    write();
    agent.await_saved();
    assert_eq!(named(&s3, "/full-").len(), 1);
    write();
    eventually("a second snapshot", || (named(&s3, "/full-").len() == 2).then_some(()));
    agent.await_saved();
    assert_eq!(restored(leap_day), Ok(agent.keys()));
    assert_eq!(named(&s3, "/full-").len(), 2);
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn early_snapshots_are_thinned_out_and_those_that_were_asked_for_stay() {
    let Some(s3) = S3::start() else { return };
    let leap_day = store(&s3, json!({ "fullSchedule": "0 0 29 2 *" }));
    let Some(agent) = Agent::backed_up_to(&leap_day) else { return };
    let put = |at: i32| json!({ "requestPut": { "key": base64(&at.to_string()) } });
    let transaction = json!({ "success": (0..128).map(put).collect::<Vec<_>>() });
    (0..3000).for_each(|_| _ = agent.call("kv/txn", transaction.clone()));
    let early = eventually("an early snapshot", || named(&s3, "/full-").get(1).cloned());
    let mut expected = named(&s3, "/full-");
    for key in ["a", "b", "c"] {
        agent.put(key, "");
        let place = agent.ask("Snapshot".into());
        expected.push(place.as_str().unwrap().replace("s3://backup/", ""));
    }
    // The last of an hour stays.
    let hour = |name: &str| name.rsplit_once('T').unwrap().1[..2].to_owned();
    if hour(&early) == hour(&expected[2]) {
        expected.remove(1);
    }
    assert_eq!(named(&s3, "/full-"), expected);
}

#[test]
fn a_held_snapshot_keeps_the_end_of_its_timeline_so_that_a_restore_sees_the_gap() {
    let Some(s3) = S3::start() else { return };
    let brief = store(&s3, json!({ "retention": "1ms" }));
    let Some(agent) = Agent::backed_up_to(&brief) else { return };
    let held = named(&s3, "/full-").remove(0);
    s3.server.intercept(move |request, usual| match request.method.as_str() {
        "DELETE" if request.path.ends_with(&held) => Response::bare(403),
        _ => usual(request),
    });
    for key in ["a", "b"] {
        agent.put(key, "");
        agent.await_saved();
    }
    let moment = jiff::Timestamp::now();
    agent.ask(json!({ "Order": "Halt" }));
    agent.until(|report| report["state"]["Waiting"].is_object());
    agent.found(super::restoring::newest(None)).unwrap();
    agent.await_saved();
    agent.ask("Snapshot".into());
    agent.ask("Snapshot".into());
    let origin = store(&s3, json!({ "time": moment.to_string() }));
    assert_contains(&restored(origin).unwrap_err(), &["would be lost"]);
}

#[test]
fn the_snapshots_of_the_tiers_stay_and_can_be_restored_and_a_held_one_keeps_no_other() {
    let Some(s3) = S3::start() else { return };
    let tiers = json!({ "retention": "1ms", "keep": { "daily": 2, "weekly": 3 } });
    let Some(agent) = Agent::backed_up_to(&s3.for_agent("a")) else { return };
    // Revisions 1 to 6. The 6th of January 2020 was a Monday.
    let times = ["0101T10", "0102T10", "0106T10", "0107T10", "0107T11", "0107T12"];
    let mut states = vec![agent.keys()];
    for time in &times[1..] {
        agent.put(time, "");
        agent.ask("Snapshot".into());
        states.push(agent.keys());
    }
    agent.set(json!({}));
    agent.until(|report| report["backup"].is_null());
    for (name, time) in named(&s3, "/full-").iter().zip(times) {
        let older = format!("{}-2020{time}0000.500Z.db.gz", name.rsplit_once('-').unwrap().0);
        s3.write_backup(&older, Some(&s3.read_backup(name)));
        s3.write_backup(name, None);
    }
    s3.server.intercept(|request, usual| match request.method.as_str() {
        "DELETE" if request.path.contains("20200101T") => Response::bare(403),
        _ => usual(request),
    });
    agent.set(json!({ "backup": store(&s3, tiers) }));
    agent.await_saved();
    agent.ask("Snapshot".into());
    agent.ask("Snapshot".into());
    let old = |name: &String| Some(name.split_once("Z.")?.0.split_once("-2020")?.1[..7].to_owned());
    let kept: Vec<_> = named(&s3, "/full-").iter().filter_map(old).collect();
    assert_eq!((kept.join(" "), named(&s3, "/delta-")), ("0101T10 0102T10 0107T12".into(), vec![]));
    assert_contains(&agent.until(|_| true)["backup"]["retentionFailure"].to_string(), &["403"]);

    let mut origin = store(&s3, json!({ "time": "2020-01-03T00:00:00Z" }));
    assert_contains(&restored(origin).unwrap_err(), &["would be lost"]);
    origin = store(&s3, json!({ "time": "2020-01-02T10:00:00Z", "snapshotOnly": true }));
    assert_eq!(restored(origin), Ok(states[1].clone()));
}

#[test]
fn backups_are_written_pruned_and_restored_under_object_lock() {
    let Some(s3) = S3::start() else { return };
    let rule = "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled><Rule><DefaultRetention>\
        <Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule></ObjectLockConfiguration>";
    assert_eq!(
        s3.as_admin("locked", &["-XPUT", "-H", "x-amz-bucket-object-lock-enabled: true"]),
        ""
    );
    assert_eq!(
        s3.as_admin("locked?object-lock=", &["-XPUT", "-H", "content-type: text/xml", "-d", rule]),
        ""
    );
    let locked = json!({ "url": "s3://locked/a", "retention": "1ms", "keep": { "hourly": 1 } });
    let locked = store(&s3, locked);
    let Some(agent) = Agent::backed_up_to(&locked) else { return };
    for key in ["a", "b", "c"] {
        agent.put(key, "");
        agent.ask("Snapshot".into());
    }
    assert_eq!(agent.until(|_| true)["backup"]["retentionFailure"], Value::Null);
    assert_eq!(agent.ask("List".into()).as_array().unwrap().len(), 3);
    assert_eq!(restored(locked), Ok(agent.keys()));

    // The lock is real: what pawl has deleted is only hidden, and cannot be removed.
    let versions = s3.as_admin("locked?versions=", &[]);
    let first =
        versions.split("<Version>").find(|it| it.contains("/full-0000000000000000001")).unwrap();
    let field =
        |name: &str| first.split_once(&format!("<{name}>")).unwrap().1.split('<').next().unwrap();
    let version = format!("locked/{}?versionId={}", field("Key"), field("VersionId"));
    assert_contains(&s3.as_admin(&version, &["-XDELETE"]), &["AccessDenied"]);
}
