//! Objects that the API server admits and pawl cannot read.

use serde_json::{Value, json};

use crate::support::{World, assert_contains, eventually};
use crate::sync::{KIND, Site, map};

fn nested(levels: usize) -> Value {
    (0..levels).fold(json!({}), |inner, _| json!({ "a": inner }))
}

/// The tests' own client cannot read a deep object either.
fn kubectl_apply(world: &World, object: &Value) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, object.to_string()).unwrap();
    let apply = "kubectl apply --server-side --force-conflicts --field-manager=test -f";
    world.run(&format!("{apply} {}", file.path().display())).stdout();
}

fn await_too_deep(world: &World, release: &str) {
    let get = format!("kubectl get helmrelease {release} --no-headers --ignore-not-found");
    let says =
        "False   pawl cannot read this HelmRelease: it is nested deeper than the limit of 120";
    eventually(says, || world.run(&get).stdout().contains(says).then_some(()));
}

#[test]
fn a_release_with_deep_values_fails_alone_and_can_be_mended_or_uninstalled() {
    let world = World::new();
    for name in ["mended", "deleted"] {
        world.release(name, "{}");
        world.ready(name);
        let mut release = world.manifest(name, "{}");
        release["spec"]["values"] = nested(130);
        kubectl_apply(&world, &release);
        await_too_deep(&world, name);
    }
    world.release("dependent", "dependsOn: [{name: mended}]");
    assert_contains(&world.unready("dependent", "DependencyNotReady"), &["mended' cannot be read"]);
    world.controller.restart();
    world.release("other", "{}");
    world.ready("other");
    assert_contains(&world.run("pawl get hr").stdout(), &["other", "nested deeper"]);

    kubectl_apply(&world, &world.manifest("mended", "values: {note: second}"));
    assert!(world.ready_at("mended", 2).condition("Stalled").is_null());
    world.ready("dependent");
    world.run("kubectl delete helmrelease deleted --timeout=120s").stdout();
    assert!(!world.exists("ConfigMap", "deleted"));
}

#[test]
fn a_kustomization_applies_and_prunes_a_deep_release_like_any_other_object() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one"))]);
    let mut release = site.manifest("deep", "{}");
    release["spec"]["values"] = nested(130);
    site.push(&[("app/deep.yaml", &release.to_string())]);
    site.sync("app", "{}");
    site.synced("app");
    await_too_deep(&site, "deep");
    site.push(&[("app/deep.yaml", ""), ("app/a.yaml", &map("a", "two"))]);
    site.synced("app");
    site.run("kubectl wait helmrelease deep --for=delete --timeout=120s").stdout();
    assert_eq!(site.note("a"), "two");
}

#[test]
fn a_kustomization_or_a_release_that_loses_its_spec_says_so_and_deletes_nothing() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one"))]);
    site.sync("app", "{}");
    site.release("web", "{}");
    site.synced("app");
    site.ready("web");
    for (kind, name) in [(KIND, "app"), ("HelmRelease", "web")] {
        let spec = site.get(kind, name)["spec"].take();
        let lose_spec = || {
            site.patch(kind, name, "spec: null");
            site.failed_to_read(kind, name);
        };
        lose_spec();
        site.request(kind, name, &[]);
        site.patch(kind, name, &json!({ "spec": spec }).to_string());
        assert!(site.fetched(kind, name).condition("Stalled").is_null());
        lose_spec();
        site.delete(kind, name);
        site.await_gone(kind, name);
    }
    assert_eq!(
        [site.note("a"), site.note("web"), site.history("web")],
        ["one", "first", "1 deployed"]
    );
    eventually("the warning", || {
        site.events("web")
            .iter()
            .any(|(_, text)| text.contains("all that it managed stays"))
            .then_some(())
    });
}

#[test]
fn every_other_kind_without_a_spec_says_so_and_can_be_deleted() {
    let site = Site::new(&[("app/a.yaml", &map("a", "one"))]);
    let sources = ["GitRepository", "OCIRepository", "Bucket", "HelmRepository", "HelmChart"];
    let kinds = sources.map(|kind| ("source.toolkit.fluxcd.io/v1", kind)).into_iter();
    // The API server refuses an EtcdCluster without a spec.
    for (api_version, kind) in kinds.chain([("pawl.dev/v1alpha1", "RolloutPolicy")]) {
        site.apply(&format!(
            "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: stub, finalizers: [finalizers.fluxcd.io]}}}}"
        ));
        site.failed_to_read(kind, "stub");
        if kind == "GitRepository" {
            site.sync("app", "sourceRef: {name: stub}");
            site.world.failed(KIND, "app", "/stub is not ready: it has no spec");
        }
        // Each apply of a StatefulSet lists the policies of its namespace.
        if kind == "RolloutPolicy" {
            site.release(
                "set",
                "{install: {disableWait: true}, values: {objects: {set: {apiVersion: apps/v1, kind: StatefulSet, spec: \
                 {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, \
                 spec: {containers: [{name: c, image: none}]}}}}}}}",
            );
            site.ready("set");
        }
        site.delete(kind, "stub");
        site.await_gone(kind, "stub");
    }
}

impl Site {
    #[track_caller]
    fn failed_to_read(&self, kind: &str, name: &str) {
        let words = format!("pawl cannot read this {kind}: it has no spec");
        let object = self.world.failed(kind, name, &words);
        assert_eq!(object.verdict("Stalled"), "True/InvalidObject");
    }
}
