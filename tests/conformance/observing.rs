//! Metrics, logs, events and the settings file.

use serde_json::Value;

use crate::support::http::{Response, Server};
use crate::support::{World, assert_contains, eventually};

#[test]
fn metrics_show_readiness_and_retries_and_the_log_names_the_object() {
    let world = World::new();
    world.forbid("services");
    world.release("good", "{}");
    world.release("bad", "{install: {strategy: {name: RetryOnFailure}}, values: {service: true}}");
    world.retrying("bad", 1);
    world.release(
        "unrendered",
        "{install: {strategy: {name: RetryOnFailure}}, values: {broken: true}}",
    );
    world.retrying("unrendered", 1);
    world.ready("good");
    world.nudge("good");
    let page = world.controller.metrics();
    for (metric, name, value) in [
        ("resource_ready", "good", 1),
        ("resource_ready", "bad", 0),
        ("release_retrying", "bad", 1),
        ("release_failed_attempts", "bad", 1),
        ("release_failed_attempts", "unrendered", 1),
        ("resource_stalled", "bad", 0),
    ] {
        let labels = format!(r#"kind="HelmRelease",name="{name}",namespace="{}""#, world.namespace);
        assert_contains(&page, &[&format!("pawl_{metric}{{{labels}}} {value}\n")]);
    }
    assert_contains(
        &page,
        &["pawl_leader 1\n", "pawl_time_to_ready_seconds_count{kind=\"HelmRelease\"} 1\n"],
    );
    let rules = include_str!("../../config/alerts/rules.yaml");
    let names = rules
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("pawl_"));
    names.for_each(|name| assert_contains(&page, &[&format!("# TYPE {name} ")]));

    let log = world.controller.log();
    let mut lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let line = lines.find(|line| line["reason"] == "InstallFailed").unwrap();
    assert_eq!(
        [&line["level"], &line["controllerKind"], &line["name"]],
        ["warn", "HelmRelease", "bad"]
    );
}

#[test]
fn events_are_forwarded_and_a_flood_does_not_hide_its_end() {
    let receiver = Server::start(None, |_| Response::bare(202));
    let world = World::with_flags(&["--events-addr", &receiver.url]);
    world.forbid("services");
    world.release("app", "{install: {strategy: {name: RetryOnFailure}}, values: {service: true}}");
    world.retrying("app", 1);
    (0..24).for_each(|_| _ = world.request("HelmRelease", "app", &[]));
    world.change("app", "values: null");
    world.event("app", "UpgradeSucceeded");
    // The allowance is ten in a window, and a new window can begin during the test.
    let failures = world.reasons("app").iter().filter(|reason| *reason == "UpgradeFailed").count();
    assert!((10..=20).contains(&failures), "{failures}");

    let mut posted: Vec<Value> = Vec::new();
    eventually("the success to be posted", || {
        posted.extend(
            receiver.requests().iter().map(|it| serde_json::from_slice::<Value>(&it.body).unwrap()),
        );
        posted
            .iter()
            .any(|it| it["reason"] == "UpgradeSucceeded" && it["severity"] == "info")
            .then_some(())
    });
    let posted_failures = posted.iter().filter(|it| it["reason"] == "UpgradeFailed").count();
    let logged_failures = world.controller.log().matches(r#""reason":"UpgradeFailed""#).count();
    assert!(posted_failures > 20 && posted_failures == logged_failures, "{posted_failures}");
    let first = posted.iter().find(|it| it["reason"] == "InstallFailed").unwrap();
    let revision = &first["metadata"]["helm.toolkit.fluxcd.io/revision"];
    assert_eq!(
        [
            &first["severity"],
            &first["involvedObject"]["name"],
            &first["reportingController"],
            revision
        ],
        ["error", "app", "helm-controller", "1.0.0"]
    );
}

#[test]
fn settings_come_from_a_file_and_flags_override_them() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();
    let settings = "feature-gates: {DefaultToRetryOnFailure: true}\ncontrollers: [source, release]\nlog-level: error\n";
    std::fs::write(path, settings).unwrap();
    // It is seen to start by a line of level info.
    let world = World::with_flags(&["--config", path]);
    world.forbid("services");
    world.release("app", "values: {service: true}");
    world.retrying("app", 1);
    std::fs::write(path, "concurent: 3").unwrap();
    assert_contains(
        &world.run(&format!("pawl controller --config {path}")).failure(),
        &[path, "concurent"],
    );
}
