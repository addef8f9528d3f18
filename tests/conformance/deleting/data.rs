//! Stored data that a Kustomization would delete.

use super::{CLAIM, DATA, PVC, claim, having, with};
use crate::support::{World, assert_contains, kubeconfig, yaml};
use crate::sync::{KIND, Site, door, map};

const ALLOW: &str = "metadata: {annotations: {pawl.dev/delete-data: allow}}";

#[test]
fn a_claim_is_held_until_it_is_approved_and_all_else_goes_on() {
    let site = Site::syncing(
        &[("app/data.yaml", &claim("data")), ("app/a.yaml", &map("a", "x"))],
        &["app"],
    );
    let uid = site.living(PVC, "data");
    assert_contains(&site.run("pawl approve ks app -y").failure(), &["nothing is held"]);
    site.push(&[("app/data.yaml", ""), ("app/a.yaml", ""), ("app/README.md", "moved")]);
    let synced = site.synced("app");
    assert_eq!(synced.verdict("Held"), "True/DataWouldBeDeleted");
    let named =
        [&format!("{PVC}/{}/data is stored data", site.namespace), "pawl approve ks app -n"];
    assert_contains(synced.message("Ready"), &named);
    assert_contains(&site.run("pawl get ks").stdout(), &named);
    assert!(site.list("Event").iter().any(|it| it["reason"] == DATA && it["type"] == "Warning"));
    let series = format!(
        r#"pawl_resource_held{{kind="{KIND}",name="app",namespace="{}"}} 1"#,
        site.namespace
    );
    assert_contains(&site.controller.metrics(), &[&series]);
    assert!(!site.exists("ConfigMap", "a"));

    site.controller.restart();
    assert_contains(&site.run("pawl approve ks app").failure(), &["nothing was done"]);
    assert_eq!(site.request(KIND, "app", &[]).message("Held"), synced.message("Held"));
    assert_eq!(site.living(PVC, "data"), uid);
    assert_contains(&site.run("pawl approve ks app -y").stdout(), &named[..1]);
    site.await_gone(PVC, "data");
    assert_eq!(
        site.synced("app").message("Ready"),
        format!("Applied revision: {}", site.revision())
    );
}

#[test]
fn a_hold_ends_by_itself_when_git_wants_the_claim_again_or_the_claim_is_gone() {
    let site = Site::syncing(
        &[("app/data.yaml", &claim("data")), ("app/a.yaml", &map("a", "x"))],
        &["app"],
    );
    let uid = site.living(PVC, "data");
    site.push(&[("app/data.yaml", "")]);
    site.held(KIND, "app", DATA);
    site.push(&[("app/data.yaml", &claim("data"))]);
    assert!(site.synced("app").condition("Held").is_null());
    assert_eq!(site.living(PVC, "data"), uid);
    site.push(&[("app/data.yaml", "")]);
    site.held(KIND, "app", DATA);
    site.delete(PVC, "data");
    site.released(KIND, "app");
}

#[test]
fn an_approval_covers_only_the_change_that_was_shown() {
    let files = [
        ("app/1.yaml", &*claim("one")),
        ("app/2.yaml", &claim("two")),
        ("app/a.yaml", &map("a", "x")),
    ];
    let site = Site::syncing(&files, &["app"]);
    site.push(&[("app/1.yaml", "")]);
    let shown = site.held(KIND, "app", DATA);
    site.push(&[("app/a.yaml", &map("a", "y"))]);
    assert_eq!(site.synced("app").message("Held"), shown);

    site.push(&[("app/2.yaml", "")]);
    site.synced("app");
    let digest = shown.rsplit(' ').next().unwrap().trim_end_matches(')');
    site.patch(
        KIND,
        "app",
        &format!("metadata: {{annotations: {{pawl.dev/approved: '{digest}'}}}}"),
    );
    site.await_gone(PVC, "one");
    assert_contains(site.request(KIND, "app", &[]).message("Held"), &["/two is stored data"]);
    site.living(PVC, "two");
}

#[test]
fn the_annotation_counts_on_the_object_its_namespace_and_any_owner_above() {
    let site = Site::new(&[("app/a.yaml", &map("a", "x"))]);
    site.push(&[("root/app.yaml", &site.kustomization("app", "{}"))]);
    site.sync("root", "{}");
    for (kind, name) in
        [(PVC, "data"), ("Namespace", &*site.namespace), (KIND, "app"), (KIND, "root")]
    {
        site.push(&[("app/data.yaml", &claim("data"))]);
        site.synced("app");
        site.push(&[("app/data.yaml", "")]);
        site.held(KIND, "app", DATA);
        site.patch(kind, name, ALLOW);
        site.await_gone(PVC, "data");
        site.released(KIND, "app");
        if kind != PVC {
            site.patch(kind, name, &ALLOW.replace("allow", "null"));
        }
    }
}

#[test]
fn whatever_owns_a_claim_is_held_at_any_depth_but_not_for_an_ephemeral_volume() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: scratch}, \
               spec: {schedulerName: none, serviceAccountName: scratch, containers: [{name: c, image: none}]}}";
    let account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: scratch}}";
    let site = Site::syncing(
        &[("app/db.yaml", &door(true)), ("app/pod.yaml", pod), ("app/a.yaml", account)],
        &["app"],
    );
    site.make_owned_by("Gate", "door", &map("between", "x"));
    site.make_owned_by("ConfigMap", "between", &claim("data"));
    site.make_owned_by("Pod", "scratch", &claim("scratch-tmp"));
    site.push(&[("app/db.yaml", ""), ("app/pod.yaml", "")]);
    let held = site.held(KIND, "app", DATA);
    assert_contains(&held, &["/door would take PersistentVolumeClaim/", "/data with it"]);
    site.await_gone("Pod", "scratch");
    site.living("Gate", "door");
    site.run("pawl approve ks app -y").stdout();
    site.await_gone("Gate", "door");
}

#[test]
fn a_stateful_set_or_an_etcd_cluster_is_held_only_if_it_deletes_its_claims() {
    let set = |name: &str, policy: &str| {
        let template = "{metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: none}]}}";
        let volumes = yaml(&claim("data"));
        format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: {name}}}, spec: {{replicas: 0, \
              selector: {{matchLabels: {{a: b}}}}, template: {template}, volumeClaimTemplates: [{volumes}], \
              persistentVolumeClaimRetentionPolicy: {{whenDeleted: {policy}}}}}}}"
        )
    };
    let etcd = |name: &str, policy: &str| {
        format!(
            "{{apiVersion: pawl.dev/v1alpha1, kind: EtcdCluster, metadata: {{name: {name}}}, \
              spec: {{suspend: true, image: 'none:v3.5.0', deletionPolicy: {policy}}}}}"
        )
    };
    let all = [
        set("lossy", "Delete"),
        set("safe", "Retain"),
        etcd("lossy", "Delete"),
        etcd("safe", "Retain"),
    ];
    let site = Site::syncing(
        &[("app/all.yaml", &all.join("\n---\n")), ("app/a.yaml", &map("a", "x"))],
        &["app"],
    );
    for name in ["lossy", "safe"] {
        site.apply(&claim(&format!("data-{name}-0")));
        let label = format!("metadata: {{labels: {{{}: {name}}}}}", pawl_api::etcd::CLUSTER_LABEL);
        site.apply(&with(&claim(&format!("member-{name}")), &label));
    }
    site.push(&[("app/all.yaml", "")]);
    assert_contains(
        &site.held(KIND, "app", DATA),
        &["/data-lossy-0 with it", "/member-lossy with it"],
    );
    for kind in ["StatefulSet", "EtcdCluster"] {
        site.await_gone(kind, "safe");
        site.living(kind, "lossy");
    }
}

#[test]
fn a_child_is_held_for_the_claims_below_it_and_one_approval_releases_them() {
    let site = Site::new(&[("child/data.yaml", &claim("plain")), ("root/a.yaml", &map("a", "x"))]);
    site.push(&[
        ("root/child.yaml", &site.kustomization("child", "{}")),
        ("root/idle.yaml", &site.helm_release("idle", "{}")),
        ("child/db.yaml", &site.helm_release("db", &having(&format!("charted: {CLAIM}")))),
    ]);
    site.sync("root", "{}");
    ["db", "idle"].iter().for_each(|name| _ = site.ready(name));
    site.push(&[("root/child.yaml", ""), ("root/idle.yaml", "")]);
    assert_contains(&site.held(KIND, "root", DATA), &["/child would take", "/plain", "/charted"]);
    site.await_gone("HelmRelease", "idle");
    site.living(KIND, "child");
    site.run("pawl approve ks root -y").stdout();
    for (kind, name) in [(KIND, "child"), ("HelmRelease", "db"), (PVC, "plain"), (PVC, "charted")] {
        site.await_gone(kind, name);
    }
}

#[test]
fn a_pruned_child_holds_data_that_its_parent_did_not_see_and_goes_if_git_wants_it_back() {
    let site = Site::new(&[
        ("child/db.yaml", &door(true)),
        ("user/a.yaml", &map("b", "x")),
        ("root/a.yaml", &map("a", "x")),
    ]);
    let child = site.kustomization("child", "{}");
    site.push(&[("root/child.yaml", &child)]);
    site.sync("root", "{}");
    site.sync("user", "dependsOn: [{name: child}]");
    site.synced("user");
    // It delays the child's own deletions until the claim is there.
    site.patch("ConfigMap", "b", "metadata: {finalizers: [pawl.test/hold]}");
    site.sync("user", "{dependsOn: [{name: child}], deletionPolicy: WaitForTermination}");
    site.delete(KIND, "user");
    site.push(&[("root/child.yaml", "")]);
    site.until_object(KIND, "child", |it| {
        it.message("Ready").contains("which depends on this one")
    });
    site.make_owned_by("Gate", "door", &claim("data"));
    site.patch("ConfigMap", "b", "metadata: {finalizers: null}");
    site.held(KIND, "child", DATA);

    let (old, door) = (site.uid(KIND, "child"), site.living("Gate", "door"));
    site.push(&[("root/child.yaml", &child)]);
    site.until_object(KIND, "child", |it| it.0["metadata"]["uid"] != old && it.is("Ready", "True"));
    assert_eq!(site.living("Gate", "door"), door);
}

#[test]
fn deleting_a_kustomization_by_hand_takes_all_below_it() {
    let site = Site::new(&[("child/data.yaml", &claim("data"))]);
    site.push(&[("root/child.yaml", &site.kustomization("child", "{}"))]);
    site.sync("root", "{}");
    site.synced("child");
    site.delete(KIND, "root");
    site.await_gone(PVC, "data");
}

#[test]
fn force_is_held_for_the_owner_of_a_claim_while_the_rest_is_applied() {
    let frozen = |note| with(&map("db", note), "immutable: true");
    let site = Site::new(&[("app/db.yaml", &frozen("one")), ("app/a.yaml", &map("a", "one"))]);
    site.push(&[("root/app.yaml", &site.kustomization("app", "force: true"))]);
    site.sync("root", "wait: true");
    site.synced("app");
    site.make_owned_by("ConfigMap", "db", &claim("data"));
    site.push(&[("app/db.yaml", &frozen("two")), ("app/a.yaml", &map("a", "two"))]);
    site.until_object(KIND, "app", |it| it.verdict("Ready") == "Unknown/DataWouldBeDeleted");
    for name in ["app", "root"] {
        assert_contains(
            &site.run(&format!("pawl reconcile ks {name}")).failure(),
            &["/data with it"],
        );
    }
    assert_eq!([site.note("db"), site.note("a")], ["one", "two"]);
    site.living(PVC, "data");
    site.run("pawl approve ks app -y").stdout();
    assert_eq!(site.note("db"), "two");
}

#[test]
fn a_tenant_needs_no_right_to_see_claims_but_a_remote_cluster_must_let_pawl_look() {
    let files = [
        ("tenant/a.yaml", &*map("a", "x")),
        ("remote/b.yaml", &map("b", "x")),
        ("tenant/x", "x"),
        ("remote/x", "x"),
    ];
    let site = Site::in_world(World::new(), &files);
    site.run("kubectl create serviceaccount limited").stdout();
    site.grant("limited", "configmaps");
    let mut config = yaml(&std::fs::read_to_string(kubeconfig()).unwrap());
    config["users"][0]["user"] =
        yaml(&format!("token: {}", site.run("kubectl create token limited").stdout()));
    site.secret("remote", &[("value", config.to_string())]);
    site.sync("tenant", "serviceAccountName: limited");
    site.sync("remote", "kubeConfig: {secretRef: {name: remote}}");
    ["tenant", "remote"].iter().for_each(|name| _ = site.synced(name));
    site.push(&[("tenant/a.yaml", ""), ("remote/b.yaml", "")]);
    site.await_gone("ConfigMap", "a");
    assert_contains(
        &site.held(KIND, "remote", DATA),
        &["lacks the right to list persistentvolumeclaims"],
    );
    site.grant("limited", "configmaps, persistentvolumeclaims");
    site.await_gone("ConfigMap", "b");
}

#[test]
fn an_approval_does_not_wait_for_a_health_check() {
    let site =
        Site::syncing(&[("a/data.yaml", &claim("data")), ("a/door.yaml", &door(false))], &["a"]);
    site.push(&[("a/data.yaml", "")]);
    site.sync("a", &format!("{{{}, timeout: 1h}}", crate::sync::AWAIT_DOORS));
    site.checking("a", "door");
    site.held(KIND, "a", DATA);
    site.run("pawl approve ks a -y").stdout();
    site.await_gone(PVC, "data");
}

#[test]
fn an_approval_that_was_not_used_ends_even_while_something_else_waits() {
    let site = Site::syncing(
        &[
            ("a/data.yaml", &claim("data")),
            ("a/moved.yaml", &map("moved", "x")),
            ("a/x", "x"),
            ("b/x", "x"),
        ],
        &["a", "b"],
    );
    site.sync("b", "suspend: true");
    site.push(&[("a/data.yaml", ""), ("a/moved.yaml", ""), ("b/moved.yaml", &map("moved", "x"))]);
    site.held(KIND, "a", DATA);
    site.push(&[("a/bad.yaml", "a: [")]);
    site.failed("a", "BuildFailed");
    site.run("pawl approve ks a -y --timeout 1s");
    let approved = |it: &crate::support::Resource| {
        it.0["metadata"]["annotations"]["pawl.dev/approved"].is_string()
    };
    site.until_object(KIND, "a", approved);
    site.push(&[("a/bad.yaml", ""), ("a/data.yaml", &claim("data"))]);
    site.synced("a");
    site.push(&[("a/data.yaml", "")]);
    assert!(site.synced("a").is("Held", "True"));
    site.living(PVC, "data");
}

#[test]
fn the_condition_hides_a_secret_in_a_name() {
    let site = Site::new(&[("a/data.yaml", &claim("'data-${TOKEN}'")), ("a/x", "x")]);
    site.apply(
        "{apiVersion: v1, kind: Secret, metadata: {name: vars}, stringData: {TOKEN: xk7pq2mz9vlw}}",
    );
    site.sync("a", "postBuild: {substituteFrom: [{kind: Secret, name: vars}]}");
    site.synced("a");
    site.push(&[("a/data.yaml", "")]);
    assert!(!site.held(KIND, "a", DATA).contains("xk7pq2mz9vlw"));
    site.run("pawl approve ks a -y").stdout();
    site.await_gone(PVC, "data-xk7pq2mz9vlw");
}
