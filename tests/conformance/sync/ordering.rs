//! Health checks and dependencies. The intervals are an hour, so only events can move these.

use super::{AWAIT_DOORS, KIND, Site, door, map};
use crate::support::assert_contains;

#[test]
fn a_dependent_gets_a_commit_only_after_its_dependency_is_healthy_with_it() {
    let site = Site::new(&[("base/door.yaml", &door(true)), ("app/a.yaml", &map("a", "one"))]);
    site.sync("app", "dependsOn: [{name: base}]");
    site.sync("base", &format!("{{{AWAIT_DOORS}}}"));
    site.synced("app");
    site.push(&[("base/door.yaml", &door(false)), ("app/a.yaml", &map("a", "two"))]);
    site.checking("base", "/door");
    site.until_object(KIND, "app", |it| it.verdict("Ready") == "False/DependencyNotReady");
    assert_eq!(site.note("a"), "one");
    site.patch("Gate", "door", &door(true));
    site.synced("app");
    assert_eq!(
        (site.note("a"), site.synced("base").verdict("Healthy")),
        ("two".into(), "True/Succeeded".into())
    );
}

#[test]
fn a_new_commit_ends_the_wait() {
    let site = Site::new(&[("app/door.yaml", &door(false))]);
    site.sync("app", &format!("{{{AWAIT_DOORS}}}"));
    site.checking("app", "/door");
    site.push(&[("app/door.yaml", ""), ("app/a.yaml", &map("a", "fixed"))]);
    site.synced("app");
    assert!(!site.exists("Gate", "door"));
}

#[test]
fn named_objects_are_awaited_and_judged_by_expressions() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one"))]);
    let rule = r#"{apiVersion: v1, kind: ConfigMap, current: 'data.note == "up"', failed: 'data.note == "down"'}"#;
    site.sync("app", &format!("{{healthChecks: [{{apiVersion: v1, kind: ConfigMap, name: probe}}], healthCheckExprs: [{rule}]}}"));
    site.checking("app", "/probe: it does not exist");
    site.apply(&map("probe", "down"));
    assert_contains(&site.failed("app", "HealthCheckFailed"), &["/probe", "failed expression"]);
    site.apply(&map("probe", "up"));
    site.synced("app");
}

#[test]
fn one_that_applies_itself_does_not_wait_for_itself() {
    let site = Site::new(&[]);
    site.push(&[("root/self.yaml", &site.kustomization("root", "wait: true"))]);
    site.sync("root", "wait: true");
    site.synced("root");
    site.delete(KIND, "root");
    site.await_gone(KIND, "root");
}

#[test]
fn an_object_that_is_only_created_must_be_healthy_in_later_passes_too() {
    let once = "annotations: {kustomize.toolkit.fluxcd.io/ssa: IfNotPresent}, name: door";
    let site = Site::new(&[("app/door.yaml", &door(false).replace("name: door", once))]);
    site.sync("app", &format!("{{{AWAIT_DOORS}, timeout: 1s}}"));
    site.failed("app", "HealthCheckFailed");
    site.push(&[("app/a.yaml", &map("a", "x"))]);
    site.failed("app", "HealthCheckFailed");
}
