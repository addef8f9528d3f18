//! What is deleted, and above all what is not.

use super::{KIND, Site, map, marked};
use crate::support::{assert_contains, eventually};

#[test]
fn what_leaves_git_is_pruned_unless_it_is_kept_or_someone_elses() {
    let leaving =
        [map("gone", "x"), marked("kept", "x", "prune: disabled"), map("taken", "x")].join("---\n");
    let site = Site::new(&[
        ("app/a.yaml", &map("a", "x")),
        ("app/b.yaml", &leaving),
        ("lax/a.yaml", &map("b", "x")),
        ("lax/b.yaml", &map("lax", "x")),
    ]);
    site.sync("app", "{}");
    site.sync("lax", "prune: false");
    ["app", "lax"].iter().for_each(|name| _ = site.synced(name));
    site.patch(
        "ConfigMap",
        "taken",
        "metadata: {labels: {kustomize.toolkit.fluxcd.io/name: other}}",
    );
    site.push(&[("app/b.yaml", ""), ("lax/b.yaml", "")]);
    assert_eq!(site.synced("app").status()["inventory"]["entries"].as_array().unwrap().len(), 1);
    site.synced("lax");
    assert_eq!(
        ["gone", "kept", "taken", "lax"].map(|name| site.exists("ConfigMap", name)),
        [false, true, true, true]
    );
}

#[test]
fn a_broken_commit_applies_nothing_and_prunes_nothing() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one")), ("app/b.yaml", &map("b", "one"))]);
    site.sync("app", "{}");
    site.synced("app");
    site.push(&[
        ("app/a.yaml", &map("a", "two")),
        ("app/b.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: a: b\n"),
    ]);
    assert_contains(&site.failed("app", "BuildFailed"), &["app/b.yaml:3"]);
    site.push(&[
        ("app/b.yaml", ""),
        ("app/kustomization.yaml", "resources:\n- a.yaml\n- b.yaml\n"),
    ]);
    assert_contains(&site.failed("app", "BuildFailed"), &["app/kustomization.yaml:3", "b.yaml"]);
    site.push(&[("app/a.yaml", ""), ("app/kustomization.yaml", ""), ("other.txt", "x")]);
    assert_contains(&site.failed("app", "ArtifactFailed"), &["app", "no such folder"]);
    assert_eq!([site.note("a"), site.note("b")], ["one", "one"]);
}

#[test]
fn an_object_that_moves_to_another_kustomization_is_never_deleted() {
    let filler: Vec<_> = (0..30).map(|index| map(&format!("a{index}"), "x")).collect();
    let site = Site::new(&[
        ("old/m.yaml", &map("moved", "x")),
        ("old/a.yaml", &map("old", "x")),
        ("new/a.yaml", &map("new", "x")),
    ]);
    for name in ["old", "new"] {
        site.sync(name, "{}");
        site.synced(name);
    }
    let uid = site.uid("ConfigMap", "moved");
    site.push(&[
        ("old/m.yaml", ""),
        ("new/filler.yaml", &filler.join("---\n")),
        ("new/m.yaml", &map("moved", "x")),
    ]);
    ["old", "new"].iter().for_each(|name| _ = site.synced(name));
    assert_eq!(site.uid("ConfigMap", "moved"), uid);
}

#[test]
fn what_a_half_applied_commit_made_is_pruned_later() {
    let service = |name| {
        format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: {name}}}, spec: {{clusterIP: None}}}}"
        )
    };
    let site = Site::new(&[("app/a.yaml", &map("a", "x"))]);
    site.allow_one_service();
    site.sync("app", "retryInterval: 1h");
    site.synced("app");
    site.push(&[("app/s.yaml", &[service("s1"), service("s2")].join("\n---\n"))]);
    assert_contains(&site.failed("app", "ReconciliationFailed"), &["applying Service", "quota"]);
    assert!(site.exists("Service", "s1"));
    site.push(&[("app/s.yaml", "")]);
    site.synced("app");
    assert!(!site.exists("Service", "s1"));
}

#[test]
fn deletion_follows_the_policy() {
    let cases = [
        ("mirror", "{}", false),
        ("lax", "prune: false", true),
        ("delete", "{prune: false, deletionPolicy: Delete}", false),
        ("orphan", "deletionPolicy: Orphan", true),
    ];
    let site = Site::new(&[]);
    for (name, spec, stays) in cases {
        site.push(&[(&format!("{name}/a.yaml"), &map(name, "x"))]);
        site.sync(name, spec);
        site.synced(name);
        site.delete(KIND, name);
        site.await_gone(KIND, name);
        assert_eq!(site.exists("ConfigMap", name), stays, "{name}");
    }
}

#[test]
fn deletion_can_wait_for_termination_and_a_suspended_one_leaves_all() {
    let slow =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: slow, finalizers: [pawl.test/hold]}}";
    let site = Site::new(&[("slow/a.yaml", slow), ("paused/a.yaml", &map("paused", "x"))]);
    site.sync("slow", "deletionPolicy: WaitForTermination");
    site.sync("paused", "{}");
    ["slow", "paused"].iter().for_each(|name| _ = site.synced(name));
    site.sync("paused", "suspend: true");
    ["slow", "paused"].iter().for_each(|name| site.delete(KIND, name));
    site.await_gone(KIND, "paused");
    eventually("the deletion", || {
        site.get("ConfigMap", "slow")["metadata"].get("deletionTimestamp").cloned()
    });
    assert!(site.exists(KIND, "slow") && site.exists("ConfigMap", "paused"));
    site.patch("ConfigMap", "slow", "metadata: {finalizers: null}");
    site.await_gone(KIND, "slow");
}
