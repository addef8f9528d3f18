//! etcd starts only on data that passes the check.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{Agent, copy};
use crate::support::damage::{alter_log, database, edit, last_log, remove_log, zero_pages};
use crate::support::http::Response;
use crate::support::{S3, assert_contains};

const VALUE: &str = "a value that is long enough to be found again";

/// Where the records end.
fn end_of(log: &[u8]) -> usize {
    (log.iter().rposition(|byte| *byte != 0).unwrap() + 1).next_multiple_of(8)
}

fn remove_snapshots(data: &Path) {
    let files = fs::read_dir(data.join("member/snap")).unwrap().map(|file| file.unwrap().path());
    let snapshots: Vec<_> =
        files.filter(|file| file.extension().is_some_and(|it| it == "snap")).collect();
    assert!(!snapshots.is_empty());
    snapshots.iter().for_each(|file| fs::remove_file(file).unwrap());
}

#[test]
fn damage_is_found_and_what_a_crash_leaves_is_not_damage() {
    let Some(mut agent) = Agent::new(json!({})) else { return };
    assert_eq!(agent.found(json!("First")), Ok(1));
    let (early, whole) = (agent.folder.path().join("early"), agent.folder.path().join("whole"));
    fs::copy(database(&agent.data()), &early).unwrap();
    (0..150).for_each(|number| {
        _ = agent.put(&format!("key {number}"), &VALUE.repeat(1 + number % 3 * 50))
    });
    agent.etcdctl("del --prefix key");
    (0..100).for_each(|number| _ = agent.put(&format!("key {number}"), VALUE));
    let keys = agent.keys();
    agent.ask(json!({ "Order": "Halt" }));
    agent.kill();
    copy(&agent.data(), &whole);

    type Harm<'a> = &'a dyn Fn(&Path);
    let harmful: [(Harm, &str); 11] = [
        (&zero_pages, "of the database is garbled"),
        (&|data| edit(&database(data), |db| db[..8192].fill(0)), "no valid meta page"),
        (&|data| edit(&database(data), |db| db.truncate(16384)), "the database is cut short"),
        (
            &|data| {
                edit(&database(data), |db| {
                    db.chunks_mut(4096)
                        .filter(|page| page.windows(6).any(|it| it == b"key 42"))
                        .for_each(|page| page.fill(0))
                })
            },
            "is garbled",
        ),
        (&|data| fs::remove_file(database(data)).unwrap(), "the database is missing"),
        (&|data| _ = fs::copy(&early, database(data)).unwrap(), "the database ends at entry"),
        (&alter_log, "is garbled at byte"),
        (
            &|data| edit(&last_log(data), |log| log.truncate(end_of(log) / 2)),
            "the WAL ends at entry",
        ),
        (&|data| edit(&last_log(data), |log| log[8192..12288].fill(0)), "the WAL ends at entry"),
        (&remove_log, "the WAL is missing"),
        (&|data| fs::remove_file(data.join("pawl.json")).unwrap(), "pawl.json is missing"),
    ];
    for (harm, expected) in harmful {
        harm(&agent.data());
        assert_contains(&agent.start(&[]).to_string(), &[r#"{"Waiting":{"Lost""#, expected]);
        agent.kill();
        copy(&whole, &agent.data());
    }

    let torn = |log: &mut Vec<u8>| {
        let end = end_of(log);
        log[end..end + 8].copy_from_slice(&2048_u64.to_le_bytes());
        log[end + 8..end + 100].fill(7);
    };
    let harmless: [Harm; 3] = [
        &|data| edit(&last_log(data), torn),
        &|data| edit(&database(data), |db| db[4096..8192].fill(0)),
        &remove_snapshots,
    ];
    for harm in harmless {
        harm(&agent.data());
        assert_contains(&agent.start(&[]).to_string(), &["Running"]);
        agent.await_serving();
        assert!(agent.keys() == keys);
        agent.put("more", "");
        agent.kill();
        assert_contains(&agent.start(&[]).to_string(), &["Running"]);
        agent.kill();
        copy(&whole, &agent.data());
    }

    assert_contains(
        &agent.start(&[("ETCD_NAME", "b")]).to_string(),
        &["Blocked", "the data of test/a, not of test/b"],
    );
    agent.kill();
    assert_contains(
        &agent.start(&[("PAWL_LEAST_TIMELINE", "2")]).to_string(),
        &[r#"{"Waiting":{"Good""#],
    );
    assert!(!agent.volume().join("aside").exists());
}

#[test]
fn a_lone_member_behind_its_own_backup_does_not_start() {
    let Some(s3) = S3::start() else { return };
    let Some(mut agent) = Agent::new(json!({ "backup": s3.for_agent("a") })) else { return };
    let early = agent.folder.path().join("early");
    agent.found(json!("First")).unwrap();
    agent.kill();
    copy(&agent.data(), &early);
    agent.start(&[]);
    // The snapshot comes first, so that the writes go into a delta.
    agent.await_saved();
    (0..50).for_each(|number| _ = agent.put("key", &number.to_string()));
    agent.await_saved();
    agent.kill();
    copy(&early, &agent.data());
    assert_contains(&agent.start(&[]).to_string(), &["at revision 1, behind the backup's 51"]);

    // With the store out of reach it does start. Its other history is then kept out of the backup.
    agent.kill();
    s3.server.intercept(|_, _| Response::bare(403));
    agent.start(&[]);
    agent.await_serving();
    (0..60).for_each(|_| _ = agent.put("another", ""));
    let before = s3.backups("a");
    s3.server.recover();
    agent.until(|report| {
        report["backup"]["failure"].to_string().contains("revision 51 is not the backup's")
    });
    assert_eq!(s3.backups("a"), before);
}

#[test]
fn another_history_is_not_added_to_a_snapshot_that_has_no_delta_yet() {
    let Some(s3) = S3::start() else { return };
    let Some(mut agent) = Agent::new(json!({ "backup": s3.for_agent("a") })) else { return };
    let early = agent.folder.path().join("early");
    s3.server.intercept(
        |request, usual| if request.method == "GET" { usual(request) } else { Response::bare(403) },
    );
    agent.found(json!("First")).unwrap();
    agent.kill();
    copy(&agent.data(), &early);
    for (key, writes) in [("one", 5), ("another", 8)] {
        copy(&early, &agent.data());
        s3.server.intercept(|_, _| Response::bare(403));
        agent.start(&[]);
        agent.await_serving();
        (0..writes).for_each(|_| _ = agent.put(key, ""));
        s3.server.recover();
        agent.await_saved();
        agent.kill();
    }
    let stored = s3.backups("a");
    assert!(stored.len() == 2 && stored.iter().all(|name| name.contains("/full-")), "{stored:?}");
}

#[test]
fn a_whole_database_without_its_log_is_used_if_it_goes_further_than_the_backup() {
    let Some(s3) = S3::start() else { return };
    let Some(mut agent) = Agent::new(json!({ "backup": s3.for_agent("a") })) else { return };
    let early = agent.folder.path().join("early");
    let restore = |agent: &Agent, at_least: Option<i64>| {
        agent.found(json!({ "Newest": { "use_own_data": true, "at_least": at_least } }))
    };
    agent.found(json!("First")).unwrap();
    agent.await_saved();
    fs::copy(database(&agent.data()), &early).unwrap();
    for key in ["a", "b", "c"] {
        agent.put(key, "");
        agent.await_saved();
    }
    s3.server.intercept(|_, _| Response::bare(403));
    agent.put("unsaved", "");
    let keys = agent.keys();
    agent.ask(json!({ "Order": "Halt" }));
    agent.kill();
    remove_log(&agent.data());
    assert_eq!(agent.start(&[])["Waiting"]["Lost"]["remains"][1], 5);
    assert_contains(
        &restore(&agent, Some(0)).unwrap_err(),
        &["anything newer that the backup has would be lost", "403"],
    );
    s3.server.intercept(
        |request, usual| if request.method == "GET" { usual(request) } else { Response::bare(403) },
    );
    restore(&agent, Some(0)).unwrap();
    assert_eq!(agent.keys(), keys);

    // Accepting the loss of the backup's end does not give up the rest of it.
    agent.kill();
    fs::copy(&early, database(&agent.data())).unwrap();
    remove_log(&agent.data());
    s3.corrupt_backup(&s3.backups("a").into_iter().rfind(|name| name.contains("delta")).unwrap());
    agent.start(&[]);
    assert_contains(&restore(&agent, Some(0)).unwrap_err(), &["revisions 4 to 4 would be lost"]);
    restore(&agent, None).unwrap();
    assert_eq!(agent.keys().as_array().unwrap()[..], keys.as_array().unwrap()[..2]);
}

#[test]
fn writes_that_are_only_in_a_survivors_log_are_kept() {
    let Some(mut agent) = Agent::new(json!({})) else { return };
    agent.found(json!("First")).unwrap();
    agent.kill();
    agent.start(&[("ETCD_BACKEND_BATCH_INTERVAL", "1h"), ("ETCD_SNAPSHOT_COUNT", "10000")]);
    agent.await_serving();
    let revision = (0..30).map(|number| agent.put(&number.to_string(), VALUE)).max().unwrap();
    let keys = agent.keys();
    // etcd logs that an entry is committed together with the next one.
    agent.call("lease/grant", json!({ "TTL": 3600 }));
    agent.kill();
    let state = agent.start(&[("PAWL_LEAST_TIMELINE", "2")]);
    assert!(state["Waiting"]["Good"]["revision"].as_i64().unwrap() < revision, "{state}");
    agent.found(json!({ "Newest": { "use_own_data": true, "at_least": revision } })).unwrap();
    assert_eq!(agent.keys(), keys);
}

#[test]
fn a_survivor_whose_data_goes_before_the_restore_says_so_and_waits_again() {
    let Some(mut agent) = Agent::new(json!({})) else { return };
    agent.found(json!("First")).unwrap();
    agent.kill();
    assert!(agent.start(&[("PAWL_LEAST_TIMELINE", "2")])["Waiting"]["Good"].is_object());
    fs::remove_dir_all(agent.data()).unwrap();
    let source = json!({ "Newest": { "use_own_data": true } });
    agent.ask(json!({ "Order": { "Found": { "number": 2, "seen": 0, "source": source } } }));
    let report = agent.until(|it| !it["state"]["Waiting"].is_null());
    assert_eq!(report["state"]["Waiting"], "Blank");
}

#[test]
fn when_etcd_refuses_the_agent_its_reason_is_reported() {
    let Some(agent) = Agent::new(json!({})) else { return };
    agent.found(json!("First")).unwrap();
    for line in ["user add root:a", "user grant-role root root", "auth enable"] {
        agent.etcdctl(line);
    }
    let refusal =
        |report: &serde_json::Value| report["state"]["Running"]["pulse"]["Ok"]["refusal"].clone();
    let report = agent.until(|report| refusal(report).is_string());
    assert_contains(&refusal(&report).to_string(), &["user name is empty"]);
    let probe = |path| {
        let request = crate::support::http::Request::new("GET", path, &[]);
        request.send(&agent.url(3).replace("http://", "")).unwrap().status
    };
    assert_eq!(["/livez", "/readyz"].map(probe), [200, 503]);
}

#[test]
fn a_lone_members_changed_bytes_are_kept_out_of_the_backup() {
    let Some(s3) = S3::start() else { return };
    let Some(mut agent) = Agent::new(json!({ "backup": s3.for_agent("a") })) else { return };
    let fulls = || s3.backups("a").into_iter().filter(|name| name.contains("/full-")).count();
    agent.found(json!("First")).unwrap();
    agent.await_saved();
    // The backup has the one value in a snapshot, and the other in a delta.
    for is_in_snapshot in [true, false] {
        let value = format!("{VALUE} {is_in_snapshot}");
        let revision = agent.put("key", &value);
        if is_in_snapshot {
            agent.ask("Snapshot".into());
        }
        agent.put("last", "");
        agent.await_saved();
        let (keys, before) = (agent.keys(), fulls());
        agent.ask(json!({ "Order": "Halt" }));
        agent.kill();
        edit(&database(&agent.data()), |db| {
            while let Some(at) = db.windows(value.len()).position(|it| it == value.as_bytes()) {
                db[at] ^= 1;
            }
        });
        agent.start(&[]);
        agent.await_saved();
        assert_ne!(agent.keys(), keys);
        assert_contains(
            &agent.try_ask(&"Snapshot".into()).unwrap()["Err"].to_string(),
            &[&format!("revision {revision} is not what was written"), "--from-backup"],
        );
        assert_eq!(fulls(), before);

        agent.ask(json!({ "Order": "Halt" }));
        agent.until(|report| report["state"]["Waiting"].is_object());
        agent.found(json!({ "Newest": { "use_own_data": false, "at_least": revision } })).unwrap();
        assert_eq!(agent.keys(), keys);
        agent.await_saved();
    }
}
