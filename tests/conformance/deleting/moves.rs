//! Objects that pass from one owner to another, or may do so.

use super::{CLAIM, DATA, MAP, PVC, claim, having, with};
use crate::support::{World, assert_contains};
use crate::sync::{KIND, Site, map};

const DEFERRED: &str = "PruneDeferred";
const BINDING: &str = "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: access}, \
                       roleRef: {kind: ClusterRole, name: view}, subjects: [{kind: User, name: guest}]}";

fn two_folders() -> Site {
    Site::syncing(&[("a/moved.yaml", &map("moved", "x")), ("a/x", "x"), ("b/x", "x")], &["a", "b"])
}

impl Site {
    fn move_to_b(&self) {
        self.push(&[("a/moved.yaml", ""), ("b/moved.yaml", &map("moved", "x"))]);
    }
}

#[test]
fn a_suspended_kustomization_gets_what_moves_to_it_even_from_one_that_is_deleted() {
    let site = two_folders();
    let uid = site.living("ConfigMap", "moved");
    site.sync("b", "suspend: true");
    site.move_to_b();
    assert!(site.synced("a").condition("Held").is_null());
    site.delete(KIND, "a");
    site.await_gone(KIND, "a");
    assert_eq!(site.living("ConfigMap", "moved"), uid);

    // It has never applied the object, and still answers for it.
    site.push(&[("b/moved.yaml", "")]);
    site.sync("b", "{}");
    site.await_gone("ConfigMap", "moved");
}

#[test]
fn a_move_is_safe_between_two_sources_of_one_branch() {
    let site = two_folders();
    let uid = site.living("ConfigMap", "moved");
    site.source("GitRepository", "twin", &format!("url: '{}'", site.git.url));
    site.sync("b", "sourceRef: {name: twin}");
    site.synced("b");
    site.move_to_b();
    site.synced("a");
    site.request("GitRepository", "twin", &[]);
    site.synced("b");
    assert_eq!(site.living("ConfigMap", "moved"), uid);
}

#[test]
fn a_broken_sibling_defers_pruning_visibly_and_only_until_it_is_mended_deleted_or_overruled() {
    let maps = ["one", "two", "three"].map(|name| (format!("a/{name}.yaml"), map(name, "x")));
    let mut files: Vec<_> = maps.iter().map(|(path, text)| (&**path, &**text)).collect();
    files.extend([("a/access.yaml", BINDING), ("a/x", "x"), ("b/x", "x")]);
    let site = Site::syncing(&files, &["a"]);
    let breakages = [
        "path: typo",
        "postBuild: {substituteFrom: [{kind: Secret, name: missing}]}",
        "{path: typo, suspend: true}",
    ];
    for ((path, _), breakage) in maps.iter().zip(breakages) {
        let name = &path[2..path.len() - 5];
        site.sync("b", breakage);
        site.request("GitRepository", "repo", &[]);
        site.push(&[(path, "")]);
        site.held(KIND, "a", DEFERRED);
        assert_contains(site.synced("a").message("Ready"), &[name, "/b, which cannot be built"]);
        site.living("ConfigMap", name);
        match name {
            "one" => site.sync("b", "{}"),
            "two" => site.delete(KIND, "b"),
            _ => _ = site.run("pawl approve ks a -y").stdout(),
        }
        site.await_gone("ConfigMap", name);
        site.released(KIND, "a");
    }
    site.push(&[("a/access.yaml", "")]);
    site.await_gone("RoleBinding", "access");
}

#[test]
fn another_tenant_can_neither_defer_a_prune_nor_keep_an_object_by_naming_it() {
    let world = World::new();
    world.controller.kill();
    let (home, tenant) = (world.namespace.clone(), format!("{}-tenant", world.namespace));
    let shard = format!("--watch-label-selector=world={home}");
    let _controller = world.another_controller(&["--watch-all-namespaces=true", &shard]);
    let site = Site::in_world(
        world,
        &[("a/1.yaml", &map("one", "x")), ("a/x", "x"), ("named/1.yaml", &map("one", "x"))],
    );
    let ours = format!("metadata: {{labels: {{world: {home}}}}}");
    site.patch("GitRepository", "repo", &ours);
    site.apply(&with(&site.kustomization("a", "{}"), &ours));
    site.synced("a");
    site.run(&format!("kubectl create namespace {tenant}")).stdout();
    for name in ["typo", "named"] {
        let spec = format!("{{serviceAccountName: tenant, sourceRef: {{namespace: {home}}}}}");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, with(&site.kustomization(name, &spec), &ours)).unwrap();
        site.run(&format!("kubectl create -n {tenant} -f {}", file.path().display())).stdout();
        site.run(&format!(
            "kubectl wait -n {tenant} ks {name} --for=condition=Ready=False --timeout=120s"
        ))
        .stdout();
    }
    site.push(&[("a/1.yaml", "")]);
    assert!(site.synced("a").condition("Held").is_null() && !site.exists("ConfigMap", "one"));
}

#[test]
fn objects_move_into_a_chart_and_out_again_with_no_hold() {
    let plain = [claim("data"), map("moved", "x")].join("\n---\n");
    let site = Site::syncing(&[("a/plain.yaml", &plain)], &["a"]);
    let uids = || [site.living(PVC, "data"), site.living("ConfigMap", "moved")];
    let before = uids();
    let release = site.helm_release("app", &having(&format!("data: {CLAIM}, moved: {MAP}")));
    site.push(&[("a/plain.yaml", ""), ("a/app.yaml", &release)]);
    site.ready("app");
    site.until_object(KIND, "a", |it| {
        it.status()["inventory"]["entries"].as_array().unwrap().len() == 1
    });
    assert_eq!(uids(), before);

    site.push(&[("a/plain.yaml", &plain), ("a/app.yaml", "")]);
    site.await_gone("HelmRelease", "app");
    assert_eq!(uids(), before);
    assert!(site.list("Event").iter().all(|it| it["reason"] != DATA));
}

#[test]
fn a_renamed_helm_release_hands_over_what_its_successor_has_and_is_held_for_the_rest() {
    let site = Site::new(&[("a/x", "x")]);
    let own = CLAIM.replace("kind:", "metadata: {name: '{{ .Release.Name }}'}, kind:");
    let rename = |name, objects: &str| {
        site.push(&[("a/app.yaml", &site.helm_release(name, &having(objects)))]);
        site.ready(name);
    };
    site.sync("a", "{}");
    rename("first", &format!("data: {CLAIM}"));
    let uid = site.living(PVC, "data");
    rename("second", &format!("data: {CLAIM}, own: {own}"));
    site.await_gone("HelmRelease", "first");
    assert!(
        !site.exists("ConfigMap", "first")
            && site.list("Event").iter().all(|it| it["reason"] != DATA)
    );

    rename("third", &format!("data: {CLAIM}, own: {own}"));
    let held = site.held(KIND, "a", DATA);
    assert!(held.contains("/second with it") && !held.contains("/data"), "{held}");
    site.run("pawl approve ks a -y").stdout();
    site.await_gone(PVC, "second");
    assert_eq!(site.living(PVC, "data"), uid);
}

#[test]
fn an_owner_that_has_lost_its_spec_still_counts() {
    let site = Site::new(&[
        ("a/1.yaml", &map("one", "x")),
        ("a/2.yaml", &map("two", "x")),
        ("a/x", "x"),
        ("b/x", "x"),
    ]);
    site.release("app", &having(&format!("one: {MAP}")));
    site.ready("app");
    site.push(&[("root/b.yaml", &site.kustomization("b", "{}"))]);
    ["a", "root"].iter().for_each(|name| site.sync(name, "{}"));
    ["a", "b"].iter().for_each(|name| _ = site.synced(name));
    site.patch("HelmRelease", "app", "spec: null");
    site.unready("app", "InvalidObject");
    let series = format!(
        r#"pawl_resource_ready{{kind="HelmRelease",name="app",namespace="{}"}} 0"#,
        site.namespace
    );
    crate::support::eventually("the metric", || {
        site.controller.metrics().contains(&series).then_some(())
    });

    let cut_off = with(&site.kustomization("b", "{}"), "spec: null");
    site.push(&[("root/b.yaml", &cut_off), ("a/1.yaml", ""), ("a/2.yaml", "")]);
    assert_contains(&site.held(KIND, "a", DEFERRED), &["/two may have moved"]);
    site.run("pawl approve ks a -y").stdout();
    assert_eq!(["one", "two"].map(|name| site.exists("ConfigMap", name)), [true, false]);
}

#[test]
fn an_object_moves_into_a_release_that_first_waits_for_another() {
    let site = Site::syncing(&[("a/it.yaml", &map("moved", "x"))], &["a"]);
    let uid = site.living("ConfigMap", "moved");
    let spec = with(&having(&format!("moved: {MAP}")), "dependsOn: [{name: first}]");
    let releases = [site.helm_release("first", "{}"), site.helm_release("app", &spec)];
    site.push(&[("a/it.yaml", &releases.join("\n---\n"))]);
    site.ready("app");
    assert_eq!(site.living("ConfigMap", "moved"), uid);
}

#[test]
fn a_broken_sibling_defers_only_the_data_of_a_kustomization_that_a_person_deletes() {
    let site =
        Site::syncing(&[("a/1.yaml", &map("one", "x")), ("a/2.yaml", &claim("data"))], &["a"]);
    site.sync("typo", "{}");
    site.failed("typo", "ArtifactFailed");
    site.delete(KIND, "a");
    site.held(KIND, "a", DEFERRED);
    site.await_gone("ConfigMap", "one");
    site.living(PVC, "data");
    site.delete(KIND, "typo");
    site.await_gone(KIND, "a");
}
