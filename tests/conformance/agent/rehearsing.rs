//! A rehearsal passes only if the backup gives what etcd has.

use serde_json::json;

use super::{Agent, base64, named};
use crate::support::http::Response;
use crate::support::{S3, assert_contains};

/// Returns the result and the message.
fn rehearse(agent: &Agent) -> String {
    agent.ask(json!({ "Rehearse": { "at": "2030-01-01T00:00:00Z" } }));
    let ended = agent.until(|it| it["rehearsal"]["Ended"].is_object())["rehearsal"]["Ended"].take();
    assert_eq!(agent.shell("find volume -path 'volume/work/*'"), "");
    format!("{}: {}", ended["result"].as_str().unwrap(), ended["message"].as_str().unwrap())
}

#[test]
fn a_rehearsal_finds_a_damaged_object_and_a_changed_value() {
    let Some(s3) = S3::start() else { return };
    let Some(mut agent) = Agent::backed_up_to(&s3.for_agent("a")) else { return };
    // More keys than are read at once, on both sides of a snapshot and a compaction.
    let put = |at: i32| json!({ "requestPut": { "key": base64(&format!("many/{at}")) } });
    agent.call("kv/txn", json!({ "success": (0..120).map(put).collect::<Vec<_>>() }));
    agent.ask("Snapshot".into());
    agent.etcdctl("del many/7");
    agent.call("lease/grant", json!({ "ID": 1, "TTL": 3600 }));
    agent.call("kv/put", json!({ "key": base64("many/1"), "lease": 1 }));
    let revision = agent.put("the last key", "as it was written");
    agent.await_saved();
    agent.etcdctl(&format!("compact --physical {revision}"));
    let (count, stored) = (agent.keys().as_array().unwrap().len(), s3.backups("a"));
    assert_contains(
        &rehearse(&agent),
        &[&format!("Verified: at revision {revision} the backup has {count} keys")],
    );
    assert_eq!(s3.backups("a"), stored);

    // A restore would go around it, but it is damage all the same.
    let full = named(&s3, "/full-").pop().unwrap();
    s3.corrupt_backup(&full);
    assert_contains(
        &rehearse(&agent),
        &["Failed: ", full.rsplit('/').next().unwrap(), "is damaged"],
    );
    s3.corrupt_backup(&full);

    agent.put("z", "");
    agent.await_saved();
    agent.ask(json!({ "Order": "Halt" }));
    agent.kill();
    agent.shell(
        "LC_ALL=C sed -i 's/as it was written/as it was altered/g' volume/data/member/snap/db",
    );
    agent.start(&[]);
    agent.await_saved();
    let count = count + 1;
    assert_contains(
        &rehearse(&agent),
        &[
            "Failed: ",
            &format!("backup has {count} keys"),
            &format!("but the member a has {count} keys"),
        ],
    );
}

#[test]
fn a_store_in_trouble_skips_a_rehearsal_and_a_lost_object_fails_it() {
    let Some(s3) = S3::start() else { return };
    let Some(agent) = Agent::backed_up_to(&s3.for_agent("a")) else { return };
    agent.put("key", "");
    agent.await_saved();
    for (object, status, words) in [
        ("/full-", 503, ["Skipped: ", "503"]),
        ("/delta-", 503, ["Skipped: ", "503"]),
        ("/delta-", 404, ["Failed: ", "has lost"]),
    ] {
        // The writer's probe asks for a range.
        s3.server.intercept(move |request, usual| {
            match request.path.contains(object) && request.header("range").is_none() {
                true => Response::bare(status),
                false => usual(request),
            }
        });
        assert_contains(&rehearse(&agent), &words);
    }
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn large_values_after_many_small_ones_are_compared_too() {
    let Some(s3) = S3::start() else { return };
    let Some(agent) = Agent::backed_up_to(&s3.for_agent("a")) else { return };
    let put = |at: i32| json!({ "requestPut": { "key": base64(&format!("a/{at}")) } });
    agent.call("kv/txn", json!({ "success": (0..112).map(put).collect::<Vec<_>>() }));
    (0..40).for_each(|at| _ = agent.put(&format!("b/{at}"), &"x".repeat(1 << 20)));
    agent.await_saved();
    assert_contains(&rehearse(&agent), &["Verified: ", "has 152 keys"]);
}
