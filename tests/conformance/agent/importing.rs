//! An etcd that pawl never managed moves in through a file from `etcdctl snapshot save`.

use std::fs;

use serde_json::{Value, json};

use super::encrypting::encrypted;
use super::restoring::leases;
use super::{Agent, restored};
use crate::support::age::AgeKey;
use crate::support::etcd::Foreign;
use crate::support::node::etcd_tools;
use crate::support::{S3, assert_contains, program};

fn file_in(mut store: Value, name: &str) -> Value {
    store["spec"]["snapshotFile"] = name.into();
    store
}

#[test]
fn keys_leases_users_and_roles_move_in_from_this_version_and_the_one_before() {
    let Some(s3) = S3::start() else { return };
    let Some((current, earlier)) = etcd_tools().zip(program("etcd")) else { return };
    for (folder, tools) in [("current", &*current), ("earlier", earlier.parent().unwrap())] {
        let old = Foreign::start(tools);
        let revision = old.fill();
        let name = "etcd_2030-01-02T03:04+01";
        s3.write_backup(&format!("{folder}/{name}"), Some(&old.snapshot()));
        let origin = file_in(s3.for_agent(folder), name);
        let backup = s3.for_agent(&format!("{folder}/own"));
        let new = Agent::new(json!({ "restoreFrom": origin, "backup": backup })).unwrap();
        assert!(new.found(json!("First")).unwrap() > revision + 1_000_000_000);
        assert_eq!((new.keys(), old.keys().as_array().unwrap().len()), (old.keys(), 3));
        assert_contains(&leases(&new).concat(), &[&old.lease(), "TTL(3600s)"]);
        for line in ["user list", "user get reader", "role get public"] {
            assert_eq!(new.etcdctl(line), old.etcdctl(line));
        }
        new.put("later", "");
        new.await_saved();
        assert_eq!(restored(backup), Ok(new.keys()));
    }
}

#[test]
fn a_file_may_be_packed_and_one_that_is_no_whole_snapshot_starts_nothing() {
    let Some(s3) = S3::start() else { return };
    let Some(agent) = Agent::new(json!({})) else { return };
    let (old, key, other) = (Foreign::start(&agent.tools), AgeKey::new(&[]), AgeKey::new(&[]));
    old.fill();
    let file = |name: &str| agent.folder.path().join(name);
    fs::write(file("db"), old.snapshot()).unwrap();
    let made_by = |line: &str, store: &Value| {
        agent.shell(&format!("({line}) >packed"));
        s3.write_backup("a/old.db", Some(&fs::read(file("packed")).unwrap()));
        file_in(store.clone(), "old.db")
    };
    let (plain, keyed) = (s3.for_agent("a"), encrypted(&s3, &[&key.file]));
    let age = format!("age -r {}", key.public);
    for (line, store) in [
        ("gzip <db", &plain),
        ("cat db", &keyed),
        (&format!("{age} <db"), &keyed),
        (&format!("gzip <db | {age}"), &keyed),
    ] {
        assert_eq!(restored(made_by(line, store)), Ok(old.keys()), "{line}");
    }

    let refusal = |origin: Value| {
        agent.set(json!({ "restoreFrom": origin }));
        let why = agent.found(json!("First")).unwrap_err();
        assert!(!agent.data().exists() && !why.contains("AGE-SECRET-KEY"), "{why}");
        why
    };
    // Its checksum is right, as it is when etcd's own file was damaged.
    let zeroed = "(head -c 8192 db; head -c $(($(wc -c <db) - 8224)) /dev/zero) >bad; \
                  cat bad; openssl dgst -sha256 -binary bad";
    for (line, store, words) in [
        ("true", &plain, "is not a snapshot of etcd"),
        ("tar -cz db", &plain, "is not a snapshot of etcd"),
        ("head -c -32 db", &plain, "is damaged: its checksum is wrong or missing"),
        ("LC_ALL=C sed s/second/sekond/ db", &plain, "is damaged: its checksum is wrong"),
        ("gzip <db | head -c -20", &plain, "is damaged"),
        (zeroed, &plain, "of the database is garbled"),
        (&format!("{age} <db | head -c -1"), &keyed, "is damaged"),
        (&format!("{age} <db"), &plain, "is encrypted; name a Secret"),
        (&format!("age -r {} <db", other.public), &keyed, "no age key in Secret age"),
    ] {
        assert_contains(&refusal(made_by(line, store)), &["s3://backup/a/old.db", words]);
    }
    assert_contains(&refusal(file_in(plain, "absent")), &["s3://backup/a has no object absent"]);
}
