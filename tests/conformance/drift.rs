//! `driftDetection`.

use crate::support::{World, assert_contains, yaml};

const OBJECTS: &str = "values: {objects: {
    s: {apiVersion: v1, kind: Secret, stringData: {password: swordfish}},
    free: {apiVersion: v1, kind: Secret, metadata: {annotations: {helm.toolkit.fluxcd.io/driftDetection: disabled}}},
    web: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 0, selector: {matchLabels: {a: b}},
          template: {metadata: {labels: {a: b}}, spec: {containers: [{name: main, image: 'localhost/busybox:test'}]}}}}}}";

fn watched(settings: &str) -> World {
    let world = World::new();
    world.release("app", &format!("{{driftDetection: {settings}, {OBJECTS}}}"));
    assert_eq!(world.ready("app").verdict("Drifted"), "False/NoDriftDetected");
    world
}

#[test]
fn warn_reports_fields_but_no_values_and_changes_nothing() {
    let world = watched("{mode: warn}");
    world.patch("Secret", "s", "stringData: {password: tampered}");
    world.delete("ConfigMap", "app");
    let release = world.request("HelmRelease", "app", &[]);
    assert_eq!(
        [release.verdict("Drifted"), release.verdict("Ready")],
        ["True/DriftDetected", "True/InstallSucceeded"]
    );
    assert_contains(release.message("Drifted"), &["/s: /data/password changed", "/app: removed"]);
    assert!(!world.exists("ConfigMap", "app"));
    assert_eq!(world.reasons("app"), ["InstallSucceeded", "DriftDetected"]);

    world.change("app", "driftDetection: {mode: disabled}");
    assert_eq!(world.ready("app").verdict("Drifted"), "");
}

#[test]
fn enabled_restores_the_real_content_without_a_revision() {
    let world = watched("{mode: enabled}");
    world.patch("Secret", "s", "stringData: {password: tampered}");
    world.patch("ConfigMap", "app", "data: {note: tampered}");
    world.delete("Deployment", "web");
    world.delete("Secret", "free");
    assert_eq!(
        world.request("HelmRelease", "app", &[]).verdict("Drifted"),
        "False/NoDriftDetected"
    );
    assert_eq!(world.get("Secret", "s")["data"], yaml("password: c3dvcmRmaXNo"));
    assert_eq!([world.note("app"), world.history("app")], ["first", "1 deployed"]);
    assert!(world.exists("Deployment", "web") && !world.exists("Secret", "free"));
    world.event("app", "DriftCorrected");
    let said = format!("{:?}{}", world.list("Event"), world.controller.log());
    assert!(
        ["swordfish", "c3dvcmRmaXNo", "dGFtcGVyZWQ"].iter().all(|secret| !said.contains(secret))
    );
}

#[test]
fn ignored_paths_stay_as_they_are_while_others_are_corrected() {
    let target = "{group: apps, version: v1, kind: Deploy.*, name: web, namespace: 't.*', labelSelector: helm.toolkit.fluxcd.io/name=app, annotationSelector: '!absent'}";
    let world = watched(&format!(
        "{{mode: enabled, ignore: [{{paths: [/spec/replicas], target: {target}}}, {{paths: [''], target: {{kind: Secret}}}}]}}"
    ));
    world.patch("Deployment", "web", "{spec: {replicas: 1, paused: true}, metadata: {labels: {helm.toolkit.fluxcd.io/namespace: other}}}");
    world.delete("Secret", "s");
    world.request("HelmRelease", "app", &[]);
    let deployment = world.get("Deployment", "web");
    assert_eq!(deployment["spec"]["replicas"], 1);
    assert_eq!(
        deployment["metadata"]["labels"]["helm.toolkit.fluxcd.io/namespace"],
        world.namespace
    );
    assert!(!world.exists("Secret", "s"));
}

#[test]
fn a_field_added_by_hand_is_reported_with_its_manager_and_removed_only_on_request() {
    let world = watched("{mode: enabled}");
    world.run("kubectl set env deploy/web DEBUG=1 MORE=2 --field-manager kubectl-edit").stdout();
    world.run("kubectl rollout restart deploy/web").stdout();
    let template = || world.get("Deployment", "web")["spec"]["template"].clone();
    let release = world.request("HelmRelease", "app", &[]);
    assert_contains(
        release.message("Drifted"),
        &["/spec/template/spec/containers/0/env/0 was added by kubectl-edit"],
    );
    assert_eq!(template()["spec"]["containers"][0]["env"][0]["name"], "DEBUG");

    world.patch(
        "HelmRelease",
        "app",
        "metadata: {annotations: {pawl.dev/remove-extra-fields: enabled}}",
    );
    world.until("app", |release| release.is("Drifted", "False"));
    assert!(template()["spec"]["containers"][0]["env"].is_null());
    assert!(template()["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"].is_string());
}
