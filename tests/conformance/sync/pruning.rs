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
    site.push(&[("app/kustomization.yaml", "\n")]);
    assert_contains(&site.failed("app", "BuildFailed"), &["it is empty"]);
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

#[test]
fn a_move_is_safe_when_the_new_owner_is_broken_waits_or_only_creates() {
    let moved = [map("plain", "x"), marked("once", "x", "ssa: IfNotPresent")].join("---\n");
    let site = Site::new(&[
        ("old/m.yaml", &moved),
        ("old/a.yaml", &map("old", "x")),
        ("old/gone.yaml", &map("gone", "x")),
        ("new/a.yaml", &map("new", "x")),
    ]);
    site.sync("old", "{}");
    site.sync("new", "dependsOn: [{name: old}]");
    site.synced("new");
    let uids = || ["plain", "once"].map(|name| site.uid("ConfigMap", name));
    let before = uids();
    site.push(&[
        ("old/m.yaml", ""),
        ("old/gone.yaml", ""),
        ("new/m.yaml", &moved),
        ("new/bad.yaml", "{"),
    ]);
    site.failed("new", "BuildFailed");
    assert!(site.exists("ConfigMap", "gone") && uids() == before);
    site.push(&[("new/bad.yaml", "")]);
    site.synced("new");
    assert!(!site.exists("ConfigMap", "gone") && uids() == before);
}

#[test]
fn a_renamed_child_keeps_its_objects_even_with_a_wrong_path() {
    let site = Site::new(&[("app/a.yaml", &map("a", "x"))]);
    let child = |name, path| {
        site.push(&[("root/child.yaml", &site.kustomization(name, &format!("path: {path}")))])
    };
    child("before", "app");
    site.sync("root", "{}");
    site.synced("before");
    let uid = site.uid("ConfigMap", "a");
    child("after", "typo");
    site.failed("after", "ArtifactFailed");
    site.synced("root");
    child("after", "app");
    site.synced("after");
    site.await_gone(KIND, "before");
    assert_eq!(site.uid("ConfigMap", "a"), uid);
}

#[test]
fn a_cluster_scoped_object_whose_crd_comes_late_is_not_pruned() {
    let site = Site::new(&[]);
    let group = format!("{}.test", site.namespace);
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: early}}";
    site.push(&[(
        "app/all.yaml",
        &format!("{account}\n---\n{{apiVersion: {group}/v1, kind: Issuer, metadata: {{name: a}}}}"),
    )]);
    site.sync("app", "{}");
    site.failed("app", "ReconciliationFailed");
    let versions =
        "[{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";
    site.apply(&format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: issuers.{group}}}, \
          spec: {{group: {group}, scope: Cluster, names: {{kind: Issuer, plural: issuers}}, versions: {versions}}}}}"
    ));
    site.synced("app");
    site.run(&format!("kubectl get issuers.{group} a")).stdout();
}
