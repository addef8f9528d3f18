//! Install, upgrade and uninstall when nothing fails.

use serde_json::json;

use crate::support::{World, assert_contains, yaml};

const GATE: &str = "{apiVersion: pawl.test/v1, kind: Gate}";

#[test]
fn an_install_applies_server_side_with_helms_marks_and_reports_as_flux_does() {
    let world = World::new();
    world.release("app", "values: {replicaCount: 2}");
    let (release, namespace) = (world.ready("app"), world.namespace.as_str());
    let expected =
        format!("Helm install succeeded for release {namespace}/app.v1 with chart objects@1.0.0");
    assert_eq!([release.message("Ready"), release.message("Released")], [&expected, &expected]);
    assert_eq!(release.0["metadata"]["finalizers"], json!(["finalizers.fluxcd.io"]));

    let status = release.status();
    let digest = "sha256:e15c415d62760896bd8bec192a44c5716dc224db9e0fc609b9ac14718f8f9e56";
    assert_eq!(
        [&status["history"][0]["configDigest"], &status["lastAttemptedConfigDigest"]],
        [digest, digest]
    );
    assert_eq!(
        [&status["history"][0]["action"], &status["lastAttemptedReleaseAction"]],
        ["install", "install"]
    );
    assert_eq!(status["helmChart"], format!("{namespace}/{namespace}-app"));
    assert_eq!(status["storageNamespace"], namespace);
    assert_eq!(status["observedGeneration"], 1);
    assert_eq!(
        status["inventory"],
        json!({ "entries": [{ "id": format!("{namespace}_app__ConfigMap"), "v": "v1" }] })
    );

    let metadata = &world.get("ConfigMap", "app")["metadata"];
    let labels = "app.kubernetes.io/managed-by: Helm, helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace";
    assert_eq!(metadata["labels"], yaml(&format!("{{{labels}: {namespace}}}")));
    assert_eq!(
        metadata["annotations"],
        json!({ "meta.helm.sh/release-name": "app", "meta.helm.sh/release-namespace": namespace })
    );
    let owner = &metadata["managedFields"][0];
    assert_eq!([&owner["manager"], &owner["operation"]], ["helm-controller", "Apply"]);
}

#[test]
fn objects_are_applied_in_helms_order() {
    let world = World::new();
    let objects = format!(
        "{{a: {GATE}, b: {{apiVersion: v1, kind: Secret}}, c: {{apiVersion: v1, kind: ServiceAccount}}}}"
    );
    world.release("app", &format!("values: {{service: true, objects: {objects}}}"));
    world.ready("app");
    let in_order = [
        ("ServiceAccount", "c"),
        ("Secret", "b"),
        ("ConfigMap", "app"),
        ("Service", "app"),
        ("Gate", "a"),
    ];
    let written = in_order.map(|(kind, name)| world.written(kind, name));
    assert!(written.is_sorted(), "{written:?}");
}

#[test]
fn an_upgrade_prunes_what_it_dropped_except_what_is_kept_or_no_longer_ours() {
    let world = World::new();
    let kept =
        "{apiVersion: v1, kind: Secret, metadata: {annotations: {helm.sh/resource-policy: keep}}}";
    let plain = "{apiVersion: v1, kind: Secret, stringData: {}}";
    let labelled = "{apiVersion: v1, kind: Secret, metadata: {labels: {old: label}}}";
    world.release("app", &format!("values: {{objects: {{dropped: {plain}, moved: {plain}, kept: {kept}, stays: {labelled}}}}}"));
    world.ready("app");
    world.release("other", &format!("values: {{objects: {{moved: {plain}}}}}"));
    world.ready("other");

    world.release("app", &format!("values: {{objects: {{stays: {plain}}}}}"));
    world.ready_at("app", 2);
    assert_eq!(
        ["dropped", "moved", "kept"].map(|name| world.exists("Secret", name)),
        [false, true, true]
    );
    assert!(world.get("Secret", "stays")["metadata"]["labels"]["old"].is_null());
}

#[test]
fn a_release_in_sync_is_left_alone_even_by_a_new_process_without_its_artifacts() {
    let world = World::new();
    world.release(
        "app",
        "{interval: 1s, values: {big: 10000000, half: 0.5, nothing: null, text: '<a&b>'}}",
    );
    let before = world.ready("app");
    world.controller.kill();
    std::fs::remove_dir_all(world.controller.storage()).unwrap();
    world.controller.restart();
    world.nudge("app");
    assert_eq!(world.read("app").status(), before.status());
    assert_eq!(world.history("app"), "1 deployed");
}

#[test]
fn a_new_version_in_the_range_is_released_and_history_stays_within_max_history() {
    let world = World::new();
    world.release("app", "{maxHistory: 2, chart: {spec: {version: 1.x}}}");
    world.ready("app");
    for (revision, version) in [(2, "1.1.0"), (3, "1.2.0")] {
        world.publish("objects", version);
        world.ready_at("app", revision);
    }
    assert_eq!(world.get("ConfigMap", "app")["data"]["version"], "1.2.0");
    assert_eq!(world.history("app"), "2 superseded, 3 deployed");
}

#[test]
fn a_new_version_and_new_values_together_make_one_upgrade() {
    let world = World::new();
    world.publish("objects", "2.0.0");
    world.release("app", "chart: {spec: {version: 1.0.0}}");
    world.ready("app");
    world.change("app", "{chart: {spec: {version: 2.0.0}}, values: {note: second}}");
    world.ready("app");
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");
    assert_eq!(
        world.get("ConfigMap", "app")["data"],
        yaml("{version: 2.0.0, note: second, isInstall: 'false'}")
    );
}

#[test]
fn it_waits_for_health_and_says_what_for() {
    let world = World::new();
    let closed = "status: {conditions: [{type: Ready, status: 'False', reason: Shut, message: come back later}]}";
    world.release("app", &format!("{{timeout: 30m, values: {{objects: {{door: {{apiVersion: pawl.test/v1, kind: Gate, {closed}}}}}}}}}"));
    assert_contains(world.waiting("app", "come back later").message("Ready"), &["Gate/", "/door"]);
    assert_eq!(world.history("app"), "1 pending-install");
    world.patch("Gate", "door", "status: {conditions: [{type: Ready, status: 'True'}]}");
    world.ready("app");
}

#[test]
fn a_wait_ends_at_its_timeout_or_as_soon_as_an_object_has_failed() {
    let world = World::new();
    let gate = |condition| {
        format!("{{apiVersion: pawl.test/v1, kind: Gate, status: {{conditions: [{condition}]}}}}")
    };
    world.release(
        "slow",
        &format!(
            "{{timeout: 1s, values: {{objects: {{a: {}}}}}}}",
            gate("{type: Ready, status: 'False'}")
        ),
    );
    world.release(
        "failed",
        &format!(
            "{{timeout: 30m, values: {{objects: {{b: {}}}}}}}",
            gate("{type: Stalled, status: 'True', reason: Jammed}")
        ),
    );
    assert_contains(
        &world.unready("slow", "InstallFailed"),
        &["timed out after 1s", "/a: Ready is False"],
    );
    assert_contains(&world.unready("failed", "InstallFailed"), &["/b: Jammed"]);
}

#[test]
fn deleting_a_helmrelease_uninstalls_it_and_removes_its_chart() {
    let world = World::new();
    let kept =
        "{apiVersion: v1, kind: Secret, metadata: {annotations: {helm.sh/resource-policy: keep}}}";
    let slow = "{apiVersion: v1, kind: Secret, metadata: {finalizers: [pawl.test/hold]}}";
    world.release("app", &format!("values: {{objects: {{kept: {kept}, slow: {slow}}}}}"));
    world.ready("app");
    world.delete("HelmRelease", "app");
    world.waiting("app", "pawl.test/hold");
    assert_eq!(world.history("app"), "1 uninstalling");

    world.patch("Secret", "slow", "metadata: {finalizers: null}");
    world.await_gone("HelmRelease", "app");
    world.await_gone("HelmChart", &format!("{}-app", world.namespace));
    assert_eq!(world.history("app"), "");
    assert!(!world.exists("ConfigMap", "app") && world.exists("Secret", "kept"));
}

#[test]
fn a_suspended_helmrelease_changes_nothing_and_its_deletion_keeps_the_release() {
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    world.change("app", "{suspend: true, values: {note: second}}");
    world.nudge("app");
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert_eq!([world.history("app"), world.note("app")], ["1 deployed", "first"]);
}
