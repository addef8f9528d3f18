//! `pawl.dev/approval: required`.

use super::RELEASE;
use crate::deleting::with;
use crate::support::{World, assert_contains, gate};
use crate::sync::{KIND, Site, map};

const REQUIRED: &str = "pawl.dev/approval: required";
const REASON: &str = "ApprovalRequired";

#[test]
fn an_approval_shows_its_plan_and_releases_those_inputs_only() {
    let world = World::new();
    world.annotated_release("app", REQUIRED, "{}");
    world.held_change(RELEASE, "app", REASON);
    assert_contains(&world.run("pawl approve hr app").failure(), &["nothing was done"]);
    assert_eq!(world.history("app"), "");
    assert_contains(
        &world.run("pawl approve hr app -y").stdout(),
        &["needs approval", "+ create ConfigMap/"],
    );

    world.change("app", "{interval: 2h, timeout: 9m}");
    world.ready("app");
    world.change("app", "values: {note: second}");
    let second = world.held_change(RELEASE, "app", REASON);
    world.change("app", "values: {note: third}");
    assert_ne!(world.held_change(RELEASE, "app", REASON), second);
    world.annotate(RELEASE, "app", &format!("pawl.dev/approved-change: '{second}'"));
    assert_contains(&world.run("pawl reconcile hr app --force").failure(), &["needs approval"]);
    assert_contains(&world.controller.metrics(), &["pawl_resource_held{"]);
    assert_eq!(world.note("app"), "first");

    assert_contains(&world.run("pawl approve hr app -y").stdout(), &["data.note: first -> third"]);
    assert_eq!(
        (world.note("app"), world.ready("app").verdict("Held")),
        ("third".to_owned(), String::new())
    );

    world.change("app", "releaseName: other");
    world.held_change(RELEASE, "app", REASON);
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");
    world.change("app", "releaseName: null");
    assert!(world.ready("app").condition("Held").is_null());
}

#[test]
fn new_inputs_that_must_wait_neither_cut_an_upgrade_short_nor_stop_its_rollback() {
    let world = World::new();
    world.release("app", "upgrade: {timeout: 20s, remediation: {retries: 3}}");
    world.ready("app");
    world.annotate(RELEASE, "app", &format!("pawl.dev/window: '{}'", super::window(-60, 60)));
    world.change("app", &format!("values: {{note: second, objects: {{door: {}}}}}", gate(false)));
    world.waiting("app", "Gate");
    world.annotate(RELEASE, "app", REQUIRED);
    world.change("app", "values: {note: third, objects: {door: null}}");
    world.held_change(RELEASE, "app", REASON);
    assert_eq!(
        (world.history("app"), world.note("app")),
        ("1 superseded, 2 failed, 3 deployed".to_owned(), "first".to_owned())
    );
    assert_contains(
        world.read("app").message("Held"),
        &["Helm upgrade failed", "Gate", "rollback to previous"],
    );
}

#[test]
fn a_kustomization_holds_a_commit_that_changes_its_objects_and_its_parent_says_so() {
    let site = Site::new(&[("apps/a.yaml", &map("a", "one")), ("apps/b.yaml", &map("b", "one"))]);
    let apps = with(
        &site.kustomization("apps", "{}"),
        &format!("metadata: {{annotations: {{{REQUIRED}}}}}"),
    );
    site.push(&[
        ("root/apps.yaml", &apps),
        ("apps/app.yaml", &site.manifest("app", "{}").to_string()),
    ]);
    site.sync("root", "{wait: true, timeout: 10m}");
    site.held_change(KIND, "apps", REASON);
    assert_contains(
        &site.failed("root", "HealthCheckFailed"),
        &["needs approval", "pawl approve ks apps"],
    );
    assert!(!site.exists("ConfigMap", "a"));
    assert_contains(
        &site.run("pawl approve ks apps -y").stdout(),
        &["By HelmRelease/", "create ConfigMap/"],
    );
    site.ready("app");

    // Neither another folder nor drift makes a change.
    site.push(&[("other.txt", "x")]);
    site.synced("apps");
    site.patch("ConfigMap", "a", "data: {note: edited}");
    site.request(KIND, "apps", &[]);
    assert_eq!(site.note("a"), "one");

    let held_at_head = || {
        site.until_object(KIND, "apps", |it| it.message("Held").contains(&site.revision()));
        site.held_change(KIND, "apps", REASON)
    };
    site.push(&[("apps/a.yaml", &map("a", "two")), ("apps/b.yaml", "")]);
    let digest = held_at_head();
    site.push(&[("other.txt", "y")]);
    assert_eq!(held_at_head(), digest);
    site.push(&[("apps/a.yaml", &map("a", "three"))]);
    assert_ne!(held_at_head(), digest);
    site.annotate(KIND, "apps", &format!("pawl.dev/approved-change: '{digest}'"));
    site.request(KIND, "apps", &[]);
    assert!(site.note("a") == "one" && site.exists("ConfigMap", "b"));

    // The source has not fetched this one, so it is no part of the plan.
    site.git.commit(&[("apps/a.yaml", &map("a", "four"))]);
    assert_contains(
        &site.run("pawl approve ks apps -y").stdout(),
        &["data.note: one -> three", "- delete ConfigMap/"],
    );
    assert!(site.note("a") == "three" && !site.exists("ConfigMap", "b"));

    // The first state was approved once, but not as a way back.
    site.push(&[("apps/a.yaml", &map("a", "one")), ("apps/b.yaml", &map("b", "one"))]);
    held_at_head();
    site.push(&[("apps/a.yaml", &map("a", "three")), ("apps/b.yaml", "")]);
    assert!(site.synced("apps").condition("Held").is_null());
}
