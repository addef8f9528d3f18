//! What is restored is what etcdctl saw before.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::mpsc;

use serde_json::{Value, json};

use super::encrypting::encrypted;
use super::{Agent, base64, named, restored};
use crate::support::http::Response;
use crate::support::{Process, S3, assert_contains, eventually};

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

pub(super) fn newest(at_least: Option<i64>) -> Value {
    json!({ "Newest": { "use_own_data": false, "at_least": at_least } })
}

/// Each one's ID and the time that it was granted for.
pub(super) fn leases(agent: &Agent) -> Vec<String> {
    let listed = agent.etcdctl("lease list");
    let granted = |id| {
        agent
            .etcdctl(&format!("lease timetolive {id}"))
            .split(", remaining")
            .next()
            .unwrap()
            .to_owned()
    };
    let mut leases: Vec<_> = listed.lines().skip(1).map(granted).collect();
    leases.sort();
    leases
}

/// Every kind of change, on both sides of a snapshot.
fn write_history(agent: &Agent) {
    let lease = |id: i64, ttl: i64, keys: &[&str]| {
        agent.call("lease/grant", json!({ "ID": id, "TTL": ttl }));
        keys.iter()
            .for_each(|key| _ = agent.call("kv/put", json!({ "key": base64(key), "lease": id })));
    };
    lease(1, 3600, &["leased/old"]);
    lease(2, 900, &["leased/revoked"]);
    (0..3).for_each(|number| _ = agent.put("changed", &number.to_string()));
    agent.ask("Snapshot".into());
    lease(3, 1800, &["leased/new", "leased/too"]);
    lease(4, 600, &[]);
    agent.call("lease/revoke", json!({ "ID": 2 }));
    for batch in 0..3 {
        let put = |number| json!({ "requestPut": { "key": base64(&format!("many/{batch}/{number}")), "value": "AP8=" } });
        agent.call("kv/txn", json!({ "success": (0..100).map(put).collect::<Vec<_>>() }));
    }
    agent.await_saved();
    assert_eq!(agent.etcdctl("del many/0/5 many/2/95").trim(), "250");
    lease(5, 2, &["leased/expired"]);
    eventually("a lease to expire", || {
        agent.etcdctl("get leased/expired").is_empty().then_some(())
    });
    // etcd lets one revision change a key twice in these two ways.
    let put = |key| json!({ "requestPut": { "key": base64(key) } });
    let delete = |key, end| json!({ "requestDeleteRange": { "key": base64(key), "range_end": base64(end) } });
    ["twice", "twice", "twice/gone"].into_iter().for_each(|key| _ = agent.put(key, "old"));
    agent.call("kv/txn", json!({ "success": [delete("twice", "\0"), put("twice")] }));
    let nested =
        [put("brief"), delete("brief", "")].map(|it| json!({ "requestTxn": { "success": [it] } }));
    agent.call("kv/txn", json!({ "success": nested }));
    agent.put("changed", "last");
    agent.await_saved();
}

pub(super) fn restores_to_the_same(settings: Value) -> Option<Agent> {
    let mut old = Agent::new(settings.clone())?;
    old.found(json!("First")).unwrap();
    write_history(&old);
    let (keys, granted, revision) = (old.keys(), leases(&old), old.await_serving());
    assert_eq!((keys.as_array().unwrap().len(), granted.len()), (55, 3));
    old.kill();

    let new = Agent::new(settings)?;
    assert_contains(
        &new.found(json!("First")).unwrap_err(),
        &["holds a backup", "pawl etcd restore"],
    );
    assert!(new.found(newest(Some(revision))).unwrap() > revision + 1_000_000_000);
    assert_eq!((new.keys(), leases(&new)), (keys, granted));
    new.await_saved();
    let entries = new.ask("List".into());
    let last = entries.as_array().unwrap().last().unwrap();
    assert!(
        last["timeline"].as_str().unwrap().starts_with("0002-") && last["kind"] == "Full",
        "{last}"
    );
    Some(new)
}

#[test]
fn keys_versions_revisions_and_leases_come_back_and_old_watches_end() {
    let Some(s3) = S3::start() else { return };
    let Some(agent) = restores_to_the_same(json!({ "backup": s3.for_agent("a") })) else { return };
    let mut watch = Command::new(agent.tools.join("etcdctl"));
    let said = watch
        .args(["--endpoints", &agent.url(0), "watch", "changed", "--rev=16"])
        .output()
        .unwrap()
        .stderr;
    assert_contains(&String::from_utf8(said).unwrap(), &["has been compacted"]);

    let (name, file) = (s3.backups("a").pop().unwrap(), agent.folder.path().join("snapshot"));
    fs::write(&file, s3.read_backup(&name)).unwrap();
    agent.shell("gzip -d <snapshot >db && etcdutl snapshot restore db --data-dir=restored");
}

#[test]
fn a_lease_that_expires_under_a_stalled_replay_costs_no_key() {
    let Some(s3) = S3::start() else { return };
    let Some(mut old) = Agent::backed_up_to(&s3.for_agent("a")) else { return };
    old.call("lease/grant", json!({ "ID": 1, "TTL": 8 }));
    let mut renew = Command::new(old.tools.join("etcdctl"));
    let _renewing =
        Process::start(renew.args(["--endpoints", &old.url(0), "lease", "keep-alive", "1"]));
    for key in ["deleted", "kept"] {
        old.call("kv/put", json!({ "key": base64(key), "lease": 1 }));
    }
    old.ask("Snapshot".into());
    // After the expiry this changes nothing, so the revisions still add up.
    old.etcdctl("del deleted");
    let revision = old.put("later", "");
    old.await_saved();
    let keys = old.keys();
    assert_eq!(keys.as_array().unwrap().len(), 2);
    old.kill();

    let new = Agent::new(json!({ "backup": s3.for_agent("a") })).unwrap();
    let (replaying, heard) = mpsc::channel();
    s3.server.intercept(move |request, usual| {
        if request.method == "GET" && request.path.contains("/delta-") {
            let (hold, released) = mpsc::channel::<()>();
            _ = replaying.send(hold);
            _ = released.recv();
        }
        usual(request)
    });
    std::thread::scope(|scope| {
        let restore = scope.spawn(|| new.found(newest(Some(revision))));
        let hold = eventually("the replay to begin", || heard.try_recv().ok());
        let agent = new.process.as_ref().unwrap().id();
        new.shell(&format!("kill -STOP {agent}"));
        let url = new.shell(&format!("pgrep -aP {agent} | grep -oP 'listen-client-urls=\\K\\S+'"));
        let get = format!("etcdctl --command-timeout=1m --endpoints={} get kept", url.trim());
        eventually("the lease to expire", || new.shell(&get).is_empty().then_some(()));
        new.shell(&format!("kill -CONT {agent}"));
        drop((hold, heard));
        restore.join().unwrap().unwrap();
    });
    assert_eq!(new.keys(), keys);
    assert_contains(
        &new.process.as_ref().unwrap().output(),
        &["a lease expired during the replay"],
    );
}

/// PAWL_TEST_STORE is the `backup` of an agent's settings, for an empty place in a store that you have started.
#[test]
#[ignore = "needs a store of another kind than S3"]
fn the_same_holds_in_another_store() {
    let backup: Value = serde_json::from_str(&std::env::var("PAWL_TEST_STORE").unwrap()).unwrap();
    let agent = restores_to_the_same(json!({ "backup": backup })).unwrap();
    (0..14).for_each(|number| _ = agent.put(&number.to_string(), &"x".repeat(1 << 20)));
    agent.ask("Snapshot".into());
    let keys = agent.keys();
    drop(agent);
    let again = Agent::new(json!({ "backup": backup })).unwrap();
    again.found(newest(Some(0))).unwrap();
    assert!(again.keys() == keys);
}

/// Copies a sample into the folder `a`, and restores it. A sample is never written again.
fn restores_the_sample(s3: &S3, name: &str, origin: Value) {
    let sample = Path::new(TESTS).join(name);
    for timeline in fs::read_dir(sample.join("v1/default")).unwrap() {
        for file in fs::read_dir(timeline.unwrap().path()).unwrap().map(|file| file.unwrap().path())
        {
            s3.write_backup(
                &format!("a/{}", file.strip_prefix(&sample).unwrap().display()),
                Some(&fs::read(&file).unwrap()),
            );
        }
    }
    let Some(agent) = Agent::new(json!({ "restoreFrom": origin })) else { return };
    agent.found(json!("First")).unwrap();
    let expected: Value =
        serde_json::from_slice(&fs::read(sample.join("expected.json")).unwrap()).unwrap();
    assert_eq!(json!({ "keys": agent.keys(), "leases": leases(&agent) }), expected);
}

#[test]
fn the_sample_of_format_v1_is_restored() {
    let Some(s3) = S3::start() else { return };
    restores_the_sample(&s3, "backup-v1", s3.for_agent("a"));
}

#[test]
fn the_sample_of_format_v2_is_restored_from_either_snapshot() {
    let Some(s3) = S3::start() else { return };
    let key = fs::read_to_string(Path::new(TESTS).join("backup-v2/sample.agekey")).unwrap();
    let origin = encrypted(&s3, &[&key]);
    restores_the_sample(&s3, "backup-v2", origin.clone());
    let keys = restored(origin.clone()).unwrap();
    let fulls = named(&s3, "/full-");
    assert!(fulls[0].ends_with(".db.gz") && fulls[1].ends_with(".db.gz.age"), "{fulls:?}");
    s3.write_backup(&fulls[1], None);
    assert_eq!(restored(origin), Ok(keys));
}

#[test]
fn damage_is_planned_around_and_a_real_gap_stops_the_restore() {
    let Some(s3) = S3::start() else { return };
    let settings = json!({ "backup": s3.for_agent("a") });
    let Some(mut agent) = Agent::new(settings.clone()) else { return };
    agent.found(json!("First")).unwrap();
    agent.await_saved();
    let mut states = Vec::new();
    for key in ["a", "b", "c"] {
        agent.put(key, "");
        agent.await_saved();
        states.push((agent.keys(), jiff::Timestamp::now()));
        if key == "b" {
            agent.ask("Snapshot".into());
        }
    }
    agent.kill();
    let named =
        |words: &str| s3.backups("a").into_iter().rfind(|name| name.contains(words)).unwrap();
    let from = |target: Value| {
        let mut origin = s3.for_agent("a");
        json_patch::merge(&mut origin["spec"], &target);
        restored(origin)
    };
    assert_eq!(from(json!({ "revision": 2 })), Ok(states[0].0.clone()));
    assert_contains(
        &from(json!({ "revision": 9 })).unwrap_err(),
        &["revisions 5 to 9 would be lost"],
    );
    s3.corrupt_backup(&named("full-"));
    assert_eq!(from(json!({})), Ok(states[2].0.clone()));

    s3.corrupt_backup(&named("delta-0000000000000000003"));
    let agent = Agent::new(settings).unwrap();
    let refusal = agent.found(newest(Some(0))).unwrap_err();
    assert_contains(
        &refusal,
        &["ends at revision 2, so revisions 3 to 4 would be lost", "/full-", "/delta-", "checksum"],
    );
    agent.found(newest(None)).unwrap();
    assert_eq!(agent.keys(), states[0].0);
}

#[test]
fn compaction_during_an_outage_is_mended_and_a_moment_can_be_restored() {
    let Some(s3) = S3::start() else { return };
    let mut backup = s3.for_agent("a");
    backup["spec"]["retention"] = "1ms".into();
    let Some(mut agent) = Agent::new(json!({ "backup": backup })) else { return };
    agent.found(json!("First")).unwrap();
    agent.await_saved();
    s3.server.intercept(|request, _| {
        let quoted = format!("{:?} {}", request.headers, S3::WRITER_KEYS[1].1);
        Response { body: quoted.into(), ..Response::bare(403) }
    });
    agent.put("first", "");
    let failure =
        agent.until(|report| report["backup"]["failure"].is_string())["backup"]["failure"]
            .to_string();
    assert!(failure.contains("403") && !failure.contains(S3::WRITER_KEYS[1].1), "{failure}");
    let revision = (0..5).map(|number| agent.put("during", &number.to_string())).max().unwrap();
    agent.etcdctl(&format!("compact --physical {revision}"));
    s3.server.recover();
    agent.await_saved();
    assert!(agent.until(|_| true)["backup"]["failure"].is_null());

    agent.ask("Snapshot".into());
    let fulls =
        || s3.backups("a").into_iter().filter(|name| name.contains("/full-")).collect::<Vec<_>>();
    assert!(
        fulls().len() == 2 && fulls().iter().all(|name| name.contains("0007-")),
        "{:?}",
        fulls()
    );
    agent.put("before", "");
    agent.await_saved();
    // A manifest's times have whole seconds.
    let (keys, moment) = (
        agent.keys(),
        jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + 1).unwrap(),
    );
    eventually("the moment to pass", || {
        (jiff::Timestamp::now().as_millisecond() > moment.as_millisecond()).then_some(())
    });
    agent.put("after", "");
    agent.await_saved();
    agent.kill();
    let mut origin = s3.for_agent("a");
    origin["spec"]["time"] = moment.to_string().into();
    let copy = Agent::new(json!({ "restoreFrom": origin })).unwrap();
    copy.found(json!("First")).unwrap();
    assert_eq!(copy.keys(), keys);
}

#[test]
fn a_copy_that_took_the_store_over_is_neither_restored_nor_pruned_for() {
    let Some(s3) = S3::start() else { return };
    let mut settings = json!({ "backup": s3.for_agent("a") });
    settings["backup"]["spec"]["retention"] = "1ms".into();
    let Some(original) = Agent::new(settings.clone()) else { return };
    original.found(json!("First")).unwrap();
    // More than is replayed between two compactions.
    (0..40).for_each(|_| _ = original.put("churn", &"x".repeat(1 << 20)));
    original.await_saved();
    let copy = Agent::new(settings).unwrap();
    copy.found(newest(Some(41))).unwrap();
    assert!(copy.keys() == original.keys());
    copy.await_saved();
    drop(copy);

    let refusal = original.try_ask(&"Snapshot".into()).unwrap();
    assert_contains(&refusal.to_string(), &["holds another cluster's backup, on timeline 0002-"]);
    let own = original.until(|_| true)["state"]["Running"]["timeline"].take();
    original.ask(json!({ "Order": "Halt" }));
    original.until(|report| report["state"]["Waiting"].is_object());
    original.ask(json!({ "Order": { "Found": { "number": 2, "previous": own, "seen": 0, "source": newest(Some(0)) } } }));
    let report = original.until(|report| report["state"]["Building"]["failure"].is_string());
    assert_contains(&report.to_string(), &["another cluster has begun timeline 0002-"]);
}
