//! Namespaces, CRDs, and pawl itself.

use super::{DATA, MAP, claim, having, with};
use crate::support::{assert_contains, eventually, gate};
use crate::sync::{KIND, Site, map, marked};

const IN_USE: &str = "StillInUse";

fn namespace(name: &str) -> String {
    format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {name}}}}}")
}

fn inside(namespace: &str, object: &str) -> String {
    with(object, &format!("metadata: {{namespace: {namespace}}}"))
}

impl Site {
    /// `infra` has a second Namespace, whose name is returned.
    fn with_namespace() -> (Self, String) {
        let site = Self::new(&[("infra/x", "x"), ("apps/x", "x")]);
        let name = format!("{}-db", site.namespace);
        site.push(&[("infra/ns.yaml", &namespace(&name))]);
        site.sync("infra", "targetNamespace: null");
        site.synced("infra");
        (site, name)
    }

    fn await_terminating(&self, kind: &str, name: &str) {
        eventually("the deletion", || {
            self.find(kind, name)
                .is_none_or(|it| it["metadata"]["deletionTimestamp"].is_string())
                .then_some(())
        });
    }
}

#[test]
fn a_namespace_stays_while_it_holds_what_is_wanted_or_kept_and_is_then_held_for_its_claims() {
    let (site, name) = Site::with_namespace();
    site.push(&[("apps/a.yaml", &inside(&name, &map("a", "x")))]);
    site.sync("apps", "targetNamespace: null");
    site.synced("apps");
    site.push(&[("infra/ns.yaml", "")]);
    assert_contains(&site.held(KIND, "infra", IN_USE), &["holds ConfigMap/", "/apps wants"]);
    assert_contains(&site.run("pawl approve ks infra -y").failure(), &["no approval releases"]);

    site.push(&[("apps/a.yaml", &inside(&name, &marked("a", "x", "prune: disabled")))]);
    site.synced("apps");
    site.push(&[("apps/a.yaml", "")]);
    site.until_object(KIND, "infra", |it| it.message("Held").contains("`prune: disabled`"));

    let run = |command: &str| site.run(&format!("kubectl {command} -n {name}")).stdout();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, claim("data")).unwrap();
    run(&format!("create -f {}", file.path().display()));
    run("delete configmap a");
    assert_contains(&site.held(KIND, "infra", DATA), &["would take PersistentVolumeClaim/"]);
    site.living("Namespace", &name);
    site.run("pawl approve ks infra -y").stdout();
    site.await_terminating("Namespace", &name);
}

#[test]
fn a_namespace_goes_with_its_last_user_and_outlives_a_deleted_owner() {
    let (site, name) = Site::with_namespace();
    site.push(&[("apps/a.yaml", &inside(&name, &map("a", "x")))]);
    site.sync("apps", "targetNamespace: null");
    site.synced("apps");
    site.delete(KIND, "infra");
    site.await_gone(KIND, "infra");
    site.living("Namespace", &name);

    site.sync("infra", "targetNamespace: null");
    site.synced("infra");
    site.push(&[("infra/ns.yaml", ""), ("apps/a.yaml", "")]);
    site.await_terminating("Namespace", &name);
}

#[test]
fn a_crd_is_held_while_it_has_objects_other_than_those_that_leave_with_it() {
    let site = Site::new(&[("app/a.yaml", &map("a", "x"))]);
    let (name, crd) = site.crd();
    let db = |name: &str| {
        format!("{{apiVersion: {}.test/v1, kind: Db, metadata: {{name: {name}}}}}", site.namespace)
    };
    site.push(&[("app/crd.yaml", &crd), ("app/db.yaml", &db("in-git"))]);
    site.sync("app", "{}");
    site.synced("app");
    site.kubectl_apply(&db("by-hand"));
    site.push(&[("app/crd.yaml", "")]);
    assert_contains(&site.held(KIND, "app", IN_USE), &["/in-git, which"]);
    site.push(&[("app/db.yaml", "")]);
    assert_contains(&site.held(KIND, "app", DATA), &["has objects, such as Db/", "/by-hand"]);
    site.run(&format!("kubectl delete {name} by-hand")).stdout();
    site.await_terminating("CustomResourceDefinition", &name);
}

#[test]
fn pawl_prunes_neither_itself_nor_the_crds_that_it_serves() {
    let Some(()) = crate::support::node::is_ours() else { return };
    let served = "buckets.source.toolkit.fluxcd.io";
    let own = with(&map("own", "x"), "metadata: {labels: {app.kubernetes.io/component: pawl}}");
    let site = Site::syncing(
        &[("app/own.yaml", &own), ("app/gone.yaml", &map("gone", "x")), ("app/x", "x")],
        &["app"],
    );
    // As `gotk-components.yaml` has them. No other test may see this CRD change, so it gets only the marks.
    let marks = format!(
        "{{kustomize.toolkit.fluxcd.io/name: app, kustomize.toolkit.fluxcd.io/namespace: {}}}",
        site.namespace
    );
    site.patch("CustomResourceDefinition", served, &format!("metadata: {{labels: {marks}}}"));
    site.patch(KIND, "app", "spec: {suspend: true}");
    let mut inventory = site.get(KIND, "app")["status"]["inventory"].take();
    let entry = format!("{{id: _{served}_apiextensions.k8s.io_CustomResourceDefinition, v: v1}}");
    inventory["entries"].as_array_mut().unwrap().push(crate::support::yaml(&entry));
    site.patch_status(KIND, "app", &format!("inventory: {inventory}"));
    site.push(&[("app/own.yaml", ""), ("app/gone.yaml", "")]);
    site.patch(KIND, "app", "spec: {suspend: false}");
    assert!(site.synced("app").condition("Held").is_null());
    site.living("CustomResourceDefinition", served);
    assert_eq!(["own", "gone"].map(|name| site.exists("ConfigMap", name)), [true, false]);
    let warns = |it: &serde_json::Value| {
        it["message"].as_str().unwrap().contains(&format!("{served} is a part of pawl"))
    };
    eventually("the warning", || site.list("Event").into_iter().find(warns));
}

#[test]
fn kustomizations_are_deleted_in_the_reverse_of_depends_on() {
    let slow = with(&map("slow", "x"), "metadata: {finalizers: [pawl.test/hold]}");
    let site = Site::new(&[
        ("operator/a.yaml", &map("operator", "x")),
        ("usage/a.yaml", &slow),
        ("root/x", "x"),
    ]);
    let usage = "{dependsOn: [{name: operator}], deletionPolicy: WaitForTermination}";
    let children = [site.kustomization("operator", "{}"), site.kustomization("usage", usage)];
    site.push(&[("root/all.yaml", &children.join("\n---\n"))]);
    site.sync("root", "{}");
    site.synced("usage");
    site.push(&[("root/all.yaml", "")]);
    site.await_terminating("ConfigMap", "slow");
    site.until_object(KIND, "operator", |it| {
        it.message("Ready").contains("/usage, which depends on this one")
    });
    site.living("ConfigMap", "operator");
    site.patch("ConfigMap", "slow", "metadata: {finalizers: null}");
    site.await_gone("ConfigMap", "operator");
}

#[test]
fn what_a_held_kustomization_depends_on_stays_with_it() {
    let site = Site::new(&[
        ("operator/a.yaml", &map("operator", "x")),
        ("usage/a.yaml", &claim("data")),
        ("root/x", "x"),
    ]);
    let children = [
        site.kustomization("operator", "{}"),
        site.kustomization("usage", "dependsOn: [{name: operator}]"),
    ];
    site.push(&[("root/all.yaml", &children.join("\n---\n"))]);
    site.sync("root", "{}");
    site.synced("usage");
    site.push(&[("root/all.yaml", "")]);
    assert_contains(&site.held(KIND, "root", DATA), &["/operator is a dependency of"]);
    site.living(KIND, "operator");
    site.run("pawl approve ks root -y").stdout();
    site.await_gone("ConfigMap", "operator");
}

#[test]
fn a_namespace_goes_after_the_children_that_are_pruned_with_it() {
    let site = Site::new(&[("root/x", "x"), ("app/a.yaml", &map("a", "x"))]);
    let name = format!("{}-team", site.namespace);
    let app = site.kustomization("app", &format!("targetNamespace: {name}"));
    site.push(&[
        ("root/team.yaml", &site.kustomization("team", "targetNamespace: null")),
        ("team/ns.yaml", &namespace(&name)),
        ("team/app.yaml", &inside(&site.namespace, &app)),
        ("team/broken.yaml", &inside(&site.namespace, &site.kustomization("typo", "{}"))),
    ]);
    site.sync("root", "{}");
    site.synced("app");
    site.push(&[("root/team.yaml", "")]);
    site.await_terminating("Namespace", &name);
}

#[test]
fn a_namespace_stays_for_the_history_of_a_release() {
    let (site, name) = Site::with_namespace();
    site.release("app", &format!("storageNamespace: {name}"));
    site.ready("app");
    site.push(&[("infra/ns.yaml", "")]);
    assert_contains(&site.held(KIND, "infra", IN_USE), &["/sh.helm.release.v1.app.v1, which"]);
}

#[test]
fn a_release_leaves_its_namespace_for_what_it_keeps() {
    let site = Site::new(&[("a/x", "x")]);
    let name = format!("{}-kept", site.namespace);
    let kept = with(MAP, "metadata: {annotations: {helm.sh/resource-policy: keep}}");
    site.release(
        "app",
        &having(&format!("ns: {}, ca: {}", namespace(&name), inside(&name, &kept))),
    );
    site.ready("app");
    site.delete("HelmRelease", "app");
    site.await_gone("HelmRelease", "app");
    site.living("Namespace", &name);
}

#[test]
fn a_crd_moves_into_the_crds_folder_of_a_release_that_is_slow_to_become_healthy() {
    let site = Site::new(&[("a/x", "x")]);
    let (name, crd) = site.crd();
    site.push(&[("a/it.yaml", &crd)]);
    site.sync("a", "{}");
    site.synced("a");
    let uid = site.living("CustomResourceDefinition", &name);
    site.repository.publish_edited("objects", "2.0.0", |chart| {
        std::fs::create_dir(chart.join("crds")).unwrap();
        std::fs::write(chart.join("crds/db.yaml"), &crd).unwrap();
    });
    site.refresh_index();
    let spec = format!(
        "{{chart: {{spec: {{version: 2.0.0}}}}, values: {{objects: {{door: {}}}}}}}",
        gate(false)
    );
    site.push(&[("a/it.yaml", &site.helm_release("app", &spec))]);
    site.synced("a");
    assert_eq!(site.living("CustomResourceDefinition", &name), uid);
}
