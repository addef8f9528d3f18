//! What the agent says of its backup is what the store can do.

use std::sync::{Arc, Mutex, RwLock};

use serde_json::{Value, json};

use super::{Agent, named, restored};
use crate::support::http::Response;
use crate::support::{S3, assert_contains, eventually};

fn backed_up(s3: &S3) -> Option<Agent> {
    Agent::backed_up_to(&s3.for_agent("a"))
}

fn failure(agent: &Agent) -> String {
    agent.until(|it| it["backup"]["failure"].is_string())["backup"]["failure"].to_string()
}

fn await_no_failure(agent: &Agent) {
    agent.until(|it| it["backup"]["failure"].is_null() && it["backup"]["currentAt"].is_string());
}

fn restored_keys(s3: &S3) -> Value {
    restored(s3.for_agent("a")).unwrap()
}

#[test]
fn a_store_that_hangs_is_a_failure_even_with_nothing_to_write() {
    let Some(s3) = S3::start() else { return };
    let Some(agent) = backed_up(&s3) else { return };
    let gate = Arc::new(RwLock::new(()));
    let (closed, passage) = (gate.write().unwrap(), gate.clone());
    s3.server.intercept(move |request, usual| {
        drop(passage.read());
        usual(request)
    });
    assert_contains(&failure(&agent), &["the store has not answered"]);
    drop(closed);
    await_no_failure(&agent);
    assert_eq!(s3.backups("a").len(), 1);
}

#[test]
fn a_lost_object_is_a_failure_until_a_new_snapshot_has_mended_it() {
    let Some(s3) = S3::start() else { return };
    let Some(agent) = backed_up(&s3) else { return };
    // One delta before the last, and then all objects.
    for (words, count) in [("/delta-", 1), ("/", usize::MAX)] {
        for key in ["a", "b", "c"] {
            agent.put(key, words);
            agent.await_saved();
        }
        s3.server.intercept(|request, usual| {
            if request.method == "GET" { usual(request) } else { Response::bare(403) }
        });
        named(&s3, words).iter().take(count).for_each(|name| s3.write_backup(name, None));
        agent.until(|it| it["backup"]["failure"].is_string() && it["backup"]["revision"].is_null());
        s3.server.recover();
        await_no_failure(&agent);
        assert_eq!(restored_keys(&s3), agent.keys());
    }
}

#[test]
fn of_two_clusters_that_both_found_the_store_empty_one_keeps_it() {
    let Some(s3) = S3::start() else { return };
    // Both first snapshots are under way before either is there.
    let (gate, uploads) = (Arc::new(RwLock::new(())), Arc::new(Mutex::new(Vec::new())));
    let (closed, passage, begun) = (gate.write().unwrap(), gate.clone(), uploads.clone());
    s3.server.intercept(move |request, usual| {
        if request.method != "GET" {
            begun.lock().unwrap().push(request.path.clone());
            drop(passage.read());
        }
        usual(request)
    });
    let mut agents = Vec::new();
    for name in ["one", "another"] {
        let Some(agent) = Agent::new(json!({ "backup": s3.for_agent("a") })) else { return };
        agent.found(json!("First")).unwrap();
        let timeline = agent.until(|_| true)["state"]["Running"]["timeline"].take();
        let timeline = timeline.as_str().unwrap().to_owned();
        eventually("an upload", || {
            uploads.lock().unwrap().iter().any(|path| path.contains(&timeline)).then_some(())
        });
        agents.push((timeline, name, agent));
    }
    drop(closed);
    agents.sort_by(|a, b| a.0.cmp(&b.0));
    agents.iter().for_each(|(_, name, agent)| _ = agent.put("owner", name));
    let ((_, _, loser), (timeline, _, winner)) = (&agents[0], &agents[1]);
    assert_contains(&failure(loser), &["holds another cluster's backup", timeline]);
    winner.ask("Snapshot".into());
    winner.put("more", "");
    winner.await_saved();
    await_no_failure(winner);
    assert_eq!(restored_keys(&s3), winner.keys());
}

#[test]
fn uploads_have_checksums_and_old_backups_go_one_by_one_or_it_is_said() {
    let Some(s3) = S3::start() else { return };
    let strict = |may_delete: bool| {
        s3.server.intercept(move |request, usual| match request.method.as_str() {
            "PUT" if request.header("x-amz-checksum-sha256").is_none() => Response::bare(400),
            "POST" if request.query.starts_with("delete") => Response::bare(501),
            "DELETE" if !may_delete => Response::bare(403),
            _ => usual(request),
        });
    };
    strict(false);
    let mut backup = s3.for_agent("a");
    backup["spec"]["retention"] = "1ms".into();
    let Some(agent) = Agent::new(json!({ "backup": backup })) else { return };
    agent.found(json!("First")).unwrap();
    agent.await_saved();
    for key in ["a", "b"] {
        agent.put(key, "");
        agent.ask("Snapshot".into());
    }
    let backup = agent.until(|_| true)["backup"].take();
    assert_contains(&backup["retentionFailure"].to_string(), &["cannot delete from", "403"]);
    assert_eq!((&backup["failure"], named(&s3, "/full-").len()), (&Value::Null, 3));
    strict(true);
    agent.ask("Snapshot".into());
    let backup = agent.until(|_| true)["backup"].take();
    assert_eq!((&backup["retentionFailure"], named(&s3, "/full-").len()), (&Value::Null, 2));
}
