//! Bad input names its cause, leaves the running release as it is, and holds up no other.

use crate::support::{Repository, World, assert_contains};

fn running() -> World {
    let world = World::new();
    world.release("app", "{chart: {spec: {version: 1.0.0}}, upgrade: {remediation: {retries: 3}}}");
    world.ready("app");
    world
}

#[track_caller]
fn assert_untouched(world: &World) {
    assert_eq!([world.history("app"), world.note("app")], ["1 deployed", "first"]);
}

#[test]
fn an_unreachable_repository() {
    let world = running();
    // Nothing listens on port 1.
    world.apply(
        "{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: down}, \
          spec: {url: 'http://user:hunter2@127.0.0.1:1/charts?token=hunter2'}}",
    );
    world.change("app", "{chart: {spec: {sourceRef: {name: down}}}, values: {note: second}}");
    let message = world
        .until("app", |it| it.is("Ready", "False") && it.message("Ready").contains("refused"))
        .message("Ready")
        .to_owned();
    assert_contains(&message, &["http://127.0.0.1:1/charts/index.yaml", "Connection refused"]);
    assert!(!message.contains("hunter2") && !world.controller.log().contains("hunter2"));
    assert_untouched(&world);
    world.release("other", "{}");
    world.ready("other");
}

#[test]
fn a_missing_version_until_it_is_published() {
    let world = running();
    world.change("app", "{chart: {spec: {version: 2.x}}, values: {note: second}}");
    assert_contains(
        &world.unready("app", "SourceNotReady"),
        &["no version", "2.x", "the newest is 1.0.0"],
    );
    assert_untouched(&world);
    world.publish("objects", "2.0.0");
    world.ready_at("app", 2);
}

#[test]
fn a_wrong_digest() {
    let world = running();
    world.publish("objects", "2.0.0");
    std::fs::copy(
        world.repository.file("objects-1.0.0.tgz"),
        world.repository.file("objects-2.0.0.tgz"),
    )
    .unwrap();
    world.change("app", "{chart: {spec: {version: 2.0.0}}, values: {note: second}}");
    assert_contains(
        &world.unready("app", "SourceNotReady"),
        &["objects-2.0.0.tgz has the digest", "but the index says"],
    );
    assert_untouched(&world);
}

#[test]
fn an_archive_that_is_no_chart_and_an_index_that_is_no_index() {
    let world = running();
    std::fs::write(world.repository.file("junk.tgz"), "junk").unwrap();
    Repository::replace_in(
        &world.repository.file("index.yaml"),
        "  objects:\n",
        "  objects:\n  - {version: 3.0.0, urls: [junk.tgz]}\n",
    );
    world.refresh_index();
    world.change("app", "chart: {spec: {version: 3.0.0}}");
    assert_contains(&world.unready("app", "SourceNotReady"), &["junk.tgz", "not a valid chart"]);

    std::fs::write(world.repository.file("index.yaml"), "entries:\n  a: [\n").unwrap();
    assert_contains(
        world.request("HelmRepository", "charts", &[]).message("Ready"),
        &["index.yaml", "line"],
    );
    assert_untouched(&world);
}

#[test]
fn a_template_error_names_file_and_line_and_uses_no_retry() {
    let world = running();
    world.change("app", "values: {note: second, broken: true}");
    assert_contains(
        &world.unready("app", "UpgradeFailed"),
        &["objects/templates/configmap.yaml:10", ".Values.missing"],
    );
    let release = world.until("app", |release| release.status()["failures"].as_i64() >= Some(3));
    assert!(release.status()["upgradeFailures"].is_null());
    assert_untouched(&world);
    assert_eq!(world.reasons("app"), ["InstallSucceeded", "UpgradeFailed"]);

    world.change("app", "values: null");
    world.ready("app");
    assert_untouched(&world);
}

#[test]
fn an_object_that_the_api_server_rejects_is_a_failed_attempt_that_names_it() {
    let world = World::new();
    world.release("invalid", "values: {objects: {ports: {apiVersion: v1, kind: Service, spec: {ports: [{port: 99999}]}}}}");
    world.release(
        "unknown-field",
        "values: {objects: {typo: {apiVersion: v1, kind: Secret, dta: {}}}}",
    );
    world.release(
        "unknown-kind",
        "values: {objects: {thing: {apiVersion: nowhere.test/v1, kind: Thing}}}",
    );
    world.release("bad-name", "values: {objects: {x: {apiVersion: v1, kind: Secret, metadata: {name: ../configmaps/good}}}}");
    world.release("good", "{}");
    let namespace = &world.namespace;
    assert_contains(
        &world.unready("invalid", "InstallFailed"),
        &[&format!("Service/{namespace}/ports"), "99999"],
    );
    assert_eq!(world.stalled("invalid").status()["installFailures"], 1);
    assert_eq!(world.history("invalid"), "1 failed");
    assert_contains(&world.unready("unknown-field", "InstallFailed"), &["/typo", ".dta"]);
    assert_contains(
        &world.unready("unknown-kind", "InstallFailed"),
        &["/thing", "nowhere.test/v1", "CRD"],
    );
    assert_contains(&world.unready("bad-name", "InstallFailed"), &["cannot be the name"]);
    world.ready("good");
}

#[test]
fn a_release_name_that_helm_would_refuse() {
    let world = World::new();
    world.release("app", "releaseName: 'a,owner!=helm'");
    assert_contains(&world.unready("app", "InvalidReleaseName"), &["a,owner!=helm"]);
}
