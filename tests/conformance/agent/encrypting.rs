//! Backups under age keys, which the real `age` makes and must be able to use.

use std::fs;

use serde_json::{Value, json};

use super::restoring::newest;
use super::{Agent, base64, named, restored};
use crate::support::age::AgeKey;
use crate::support::http::Response;
use crate::support::{S3, assert_contains};

/// The folder `a`, with these key files.
pub(super) fn encrypted(s3: &S3, files: &[&str]) -> Value {
    let mut store = s3.for_agent("a");
    store["spec"]["encryption"] = json!({ "secretRef": { "name": "age" } });
    store["guardedKeys"] = std::mem::replace(&mut store["keys"], json!({}));
    store["ageKeys"] =
        files.iter().zip(0..).map(|(it, at)| (format!("{at}.agekey"), *it)).collect();
    store
}

/// Runs a pipeline on an object, with the key in the file `key`.
fn by_hand(agent: &Agent, s3: &S3, name: &str, key: &AgeKey, pipeline: &str) -> String {
    fs::write(agent.folder.path().join("object"), s3.read_backup(name)).unwrap();
    fs::write(agent.folder.path().join("key"), &key.file).unwrap();
    agent.shell(&format!("<object {pipeline}"))
}

#[test]
fn only_the_key_opens_a_backup_and_a_wrong_one_is_named_with_the_data_untouched() {
    let Some(s3) = S3::start() else { return };
    let (key, other) = (AgeKey::new(&[]), AgeKey::new(&[]));
    // As an editor on Windows saves it.
    let right = encrypted(&s3, &[&format!("\u{feff}{}", key.file.replace('\n', "\r\n"))]);
    let Some(agent) = Agent::backed_up_to(&right) else { return };
    agent.put("early", &"in the snapshot ".repeat(20_000));
    let place = agent.ask("Snapshot".into());
    agent.put("late", "in a delta");
    agent.await_saved();
    let keys = agent.keys();
    assert_eq!(named(&s3, ".gz.age"), s3.backups("a"));

    let full = place.as_str().unwrap().strip_prefix("s3://backup/").unwrap();
    assert!(s3.read_backup(full).len() < 20_000);
    let restore = "age -d -i key | gzip -d >db; etcdutl snapshot restore db --data-dir=by-hand";
    by_hand(&agent, &s3, full, &key, restore);
    agent.shell("grep -q 'in the snapshot in the snapshot' by-hand/member/snap/db");
    let delta = named(&s3, "/delta-").pop().unwrap();
    let find = "age -d -i key | head -c -32 | gzip -d | grep -ac 'in a delta'";
    assert_eq!(by_hand(&agent, &s3, &delta, &key, find), "1\n");

    agent.ask(json!({ "Order": "Halt" }));
    agent.until(|report| report["state"]["Waiting"].is_object());
    let files = || agent.shell("find volume -path volume/work -prune -o -type f -exec cksum {} +");
    let before = files();
    for (store, words) in [
        (encrypted(&s3, &[&other.file]), ["no age key in Secret age", &other.public]),
        (
            encrypted(&s3, &[&key.public]),
            ["Secret age", "line 1 of 0.agekey is not an age identity"],
        ),
        (s3.for_agent("a"), ["is encrypted", "encryption.secretRef"]),
    ] {
        agent.set(json!({ "backup": store }));
        // Not even with a loss accepted.
        let refusal = agent.found(newest(None)).unwrap_err();
        assert_contains(&refusal, &words);
        assert!(!refusal.contains("AGE-SECRET-KEY") && files() == before, "{refusal}");
    }

    // Damage is not a wrong key: the snapshot before stands in.
    s3.corrupt_backup(full);
    agent.set(json!({ "backup": right }));
    agent.found(newest(Some(3))).unwrap();
    assert_eq!(agent.keys(), keys);
}

#[test]
fn keys_are_rotated_and_a_store_with_objects_of_every_age_is_restored() {
    let Some(s3) = S3::start() else { return };
    let [old, new, quantum] = [&[][..], &[], &["-pq"]].map(AgeKey::new);
    let Some(mut agent) = Agent::backed_up_to(&s3.for_agent("a")) else { return };
    agent.put("plain", "");
    let change_to = |keys: &[&AgeKey], mut expected: Vec<&str>| {
        let files: Vec<_> = keys.iter().map(|key| &*key.file).collect();
        agent.set(json!({ "backup": encrypted(&s3, &files) }));
        expected.sort_unstable();
        let backup = |report: &Value| report["backup"].clone();
        agent.until(|it| {
            backup(it)["encryptedFor"] == json!(expected) && backup(it)["revision"].is_i64()
        });
        agent.put(&base64(&expected.concat()), "");
        agent.await_saved();
    };
    change_to(&[&old], vec![&old.public]);
    change_to(&[&old, &new], vec![&old.public, &new.public]);
    assert_eq!(restored(encrypted(&s3, &[&new.file])), Ok(agent.keys()));
    change_to(&[&new, &quantum], vec![&quantum.public[..62]]);
    let (keys, fulls) = (agent.keys(), named(&s3, "/full-"));
    by_hand(&agent, &s3, fulls.last().unwrap(), &quantum, "age -d -i key | gzip -t");

    // A key that is swapped with no overlap costs the past, but not the present.
    let last = AgeKey::new(&[]);
    change_to(&[&last], vec![&last.public]);
    assert_eq!(restored(encrypted(&s3, &[&last.file])), Ok(agent.keys()));

    // From a snapshot as format 1 has it, through deltas in plain text and for each set of keys.
    agent.kill();
    by_hand(&agent, &s3, &fulls[0], &old, "gzip -d >bare");
    named(&s3, "/full-").iter().for_each(|name| s3.write_backup(name, None));
    let bare = fs::read(agent.folder.path().join("bare")).unwrap();
    s3.write_backup(fulls[0].strip_suffix(".gz").unwrap(), Some(&bare));
    let up_to_the_swap = |files: &[&str]| {
        let mut origin = encrypted(&s3, files);
        origin["spec"]["revision"] = 5.into();
        restored(origin)
    };
    assert_contains(&up_to_the_swap(&[&new.file]).unwrap_err(), &["no age key", "/delta-"]);
    assert_eq!(up_to_the_swap(&[&old.file, &quantum.file]), Ok(keys));
}

#[test]
fn new_keys_are_shown_once_their_snapshot_is_saved_and_the_old_one_counts_while_it_opens() {
    let Some(s3) = S3::start() else { return };
    let [old, new] = [(); 2].map(|()| AgeKey::new(&[]));
    let Some(agent) = Agent::backed_up_to(&encrypted(&s3, &[&old.file])) else { return };
    agent.put("before", "");
    agent.await_saved();
    s3.server.intercept(|request, usual| match request.method.as_str() {
        "POST" => Response::bare(403),
        _ => usual(request),
    });
    agent.set(json!({ "backup": encrypted(&s3, &[&old.file, &new.file]) }));
    agent.until(|it| it["backup"]["failure"].is_string());
    agent.put("meanwhile", "");
    agent.await_saved();
    assert_eq!(agent.until(|_| true)["backup"]["encryptedFor"], json!([old.public]));

    // The last delta opens with the new key alone, but the snapshot does not.
    agent.set(json!({ "backup": encrypted(&s3, &[&new.file]) }));
    let report = agent.until(|it| it["backup"]["revision"].is_null());
    assert_eq!(report["backup"]["encryptedFor"], json!([old.public]));
    s3.server.recover();
    agent.until(|it| it["backup"]["encryptedFor"] == json!([new.public]));
    assert_eq!(restored(encrypted(&s3, &[&new.file])), Ok(agent.keys()));
}
