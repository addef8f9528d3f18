//! What is written, and what is left alone.

use super::{KIND, Site, map, marked};
use crate::support::{assert_contains, yaml};

#[test]
fn a_folder_is_applied_followed_and_not_rewritten() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one")), ("app/deep/b.yml", &map("b", "one"))]);
    site.sync("app", "commonMetadata: {labels: {team: shop}}");
    let (status, namespace) = (site.synced("app").status().clone(), &site.namespace);
    let entries = format!(
        "[{{id: {namespace}_a__ConfigMap, v: v1}}, {{id: {namespace}_b__ConfigMap, v: v1}}]"
    );
    assert_eq!(status["inventory"]["entries"], yaml(&entries));
    let metadata = site.get("ConfigMap", "a")["metadata"].clone();
    assert_eq!(
        [&metadata["labels"]["team"], &metadata["labels"]["kustomize.toolkit.fluxcd.io/name"]],
        ["shop", "app"]
    );
    assert_eq!(metadata["managedFields"][0]["manager"], "kustomize-controller");

    let untouched = site.written("ConfigMap", "b");
    site.push(&[("app/a.yaml", &map("a", "two"))]);
    assert_eq!(site.synced("app").status()["history"].as_array().unwrap().len(), 2);
    assert_eq!((site.note("a"), site.written("ConfigMap", "b")), ("two".to_owned(), untouched));
}

#[test]
fn definitions_come_first() {
    let site = Site::new(&[]);
    let name = &site.namespace;
    let versions =
        "[{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]";
    site.push(&[("app/all.yaml", &format!(
        "{{apiVersion: {name}.test/v1, kind: Thing, metadata: {{name: a, namespace: {name}-new}}}}\n---\n\
         {{apiVersion: v1, kind: Namespace, metadata: {{name: {name}-new}}}}\n---\n\
         {{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: things.{name}.test}}, \
           spec: {{group: {name}.test, scope: Namespaced, names: {{kind: Thing, plural: things}}, versions: {versions}}}}}"
    ))]);
    site.sync("app", "{targetNamespace: null, retryInterval: 1h}");
    site.synced("app");
    site.run(&format!("kubectl get things.{name}.test a -n {name}-new")).stdout();
}

#[test]
fn edits_are_undone_unless_the_object_asks_otherwise() {
    let files = [
        map("plain", "git"),
        marked("merged", "git", "ssa: Merge"),
        marked("once", "git", "ssa: IfNotPresent"),
        map("paused", "git"),
        map("partly", "git"),
        marked("never", "git", "ssa: Ignore"),
    ];
    let site = Site::new(&[("app/all.yaml", &files.join("---\n"))]);
    site.sync("app", "ignore: [{target: {name: partly}, paths: [/data/note]}]");
    site.synced("app");
    site.run("kubectl annotate configmap paused kustomize.toolkit.fluxcd.io/reconcile=disabled")
        .stdout();
    let names = ["plain", "merged", "once", "paused", "partly"];
    for name in names {
        site.run(&format!(
            r#"kubectl patch configmap {name} -p {{"data":{{"note":"hand","extra":"x"}}}}"#
        ))
        .stdout();
    }
    site.request(KIND, "app", &[]);
    assert_eq!(names.map(|name| site.note(name)), ["git", "git", "hand", "hand", "hand"]);
    assert_eq!(
        names.map(|name| site.get("ConfigMap", name)["data"]["extra"] == "x"),
        [false, true, true, true, true]
    );
    assert!(!site.exists("ConfigMap", "never"));
}

#[test]
fn a_key_that_leaves_string_data_is_removed() {
    let secret = |data| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {data}}}")
    };
    let site = Site::new(&[("app/s.yaml", &secret("{a: x, b: z}"))]);
    site.sync("app", "{}");
    site.synced("app");
    site.push(&[("app/s.yaml", &secret("{a: x}"))]);
    site.synced("app");
    assert_eq!(site.get("Secret", "s")["data"], yaml("a: eA=="));
}

#[test]
fn a_refused_object_stops_all_until_force_recreates_it() {
    let both = |note| format!("{}---\n{}immutable: true\n", map("a", note), map("z", note));
    let site = Site::new(&[("app/all.yaml", &both("one"))]);
    site.sync("app", "{}");
    site.synced("app");
    site.push(&[("app/all.yaml", &both("two"))]);
    assert_contains(
        &site.failed("app", "ReconciliationFailed"),
        &["app/all.yaml:", "/z", "immutable", "force: true"],
    );
    assert_eq!(site.note("a"), "one");
    site.sync("app", "force: true");
    site.synced("app");
    assert_eq!([site.note("a"), site.note("z")], ["two", "two"]);
}

#[test]
fn one_that_waits_to_recreate_an_object_holds_no_other_up() {
    let fixed = |note| format!("{}immutable: true\n", map("held", note));
    let files = [("app/held.yaml", &*fixed("one")), ("other/free.yaml", &map("free", "one"))];
    let site = Site::in_world(crate::support::World::with_flags(&["--concurrent=1"]), &files);
    site.sync("app", "{force: true, timeout: 1h}");
    site.synced("app");
    site.patch("ConfigMap", "held", "metadata: {finalizers: [pawl.test/held]}");
    site.push(&[("app/held.yaml", &fixed("two"))]);
    crate::support::eventually("the deletion", || {
        site.get("ConfigMap", "held")["metadata"].get("deletionTimestamp").map(drop)
    });
    site.sync("other", "{}");
    site.synced("other");
    site.patch("ConfigMap", "held", "metadata: {finalizers: null}");
    site.synced("app");
    assert_eq!(site.note("held"), "two");
}

#[test]
fn a_service_account_limits_what_is_applied() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one"))]);
    site.run("kubectl create serviceaccount tenant").stdout();
    site.sync("app", "serviceAccountName: tenant");
    assert_contains(&site.failed("app", "ReconciliationFailed"), &["forbidden", ":tenant"]);
    site.grant("tenant", "configmaps");
    site.synced("app");
}

#[test]
fn what_cannot_be_done_is_named() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one"))]);
    for (spec, reason, words) in [
        ("targetNamespace: null", "BuildFailed", "ConfigMap/a has no namespace"),
        ("buildMetadata: [originAnnotations]", "UnsupportedField", "spec.buildMetadata"),
        ("decryption: {provider: sops}", "UnsupportedField", "spec.decryption"),
        ("path: ../..", "BuildFailed", "outside"),
    ] {
        site.sync("app", spec);
        assert_contains(&site.failed("app", reason), &[words]);
    }
    assert!(!site.exists("ConfigMap", "a"));
}
