//! Taking over releases and objects that something else made.

use crate::support::{World, assert_contains, versions, yaml};

const SECRET: &str = r#"--set-json objects.s={"apiVersion":"v1","kind":"Secret","metadata":{"labels":{"old":"field"}}}"#;
const VALUES: &str = "values: {big: 10000000, objects: {s: {apiVersion: v1, kind: Secret, metadata: {labels: {old: field}}}}}";

fn helm_install(world: &World, name: &str, flags: &str) {
    let chart = world.repository.file("objects-1.0.0.tgz");
    world.run(format!("helm install {name} {} {flags}", chart.display()).trim()).stdout();
}

#[test]
fn a_helm_release_is_adopted_without_a_revision_and_its_old_fields_can_be_removed() {
    let modes: &[&str] = match versions::helm_applies_server_side() {
        true => &["--server-side=true ", "--server-side=false "],
        false => &[""],
    };
    for mode in modes {
        let world = World::new();
        helm_install(&world, "app", &format!("{mode}--labels team=a --set big=10000000 {SECRET}"));
        let before = world.get("Secret", "s");
        world.release("app", VALUES);
        assert_eq!(
            world.ready("app").status()["inventory"]["entries"].as_array().unwrap().len(),
            2
        );
        assert_eq!(world.history("app"), "1 deployed");
        assert_eq!(world.get("Secret", "s"), before);

        world.change("app", "values: {objects: {s: {metadata: null}}}");
        world.ready_at("app", 2);
        assert!(world.get("Secret", "s")["metadata"]["labels"]["old"].is_null(), "{mode}");
        assert_eq!(
            world.get("Secret", "sh.helm.release.v1.app.v2")["metadata"]["labels"]["team"],
            "a"
        );
    }
}

#[test]
fn adopting_with_bad_values_rolls_back_to_the_stored_revision() {
    let world = World::new();
    world.forbid("services");
    helm_install(&world, "app", "--set note=healthy");
    world.release("app", "{upgrade: {remediation: {retries: 2}}, values: {service: true}}");
    assert_contains(world.stalled("app").message("Ready"), &["rollback", "exceeded quota"]);
    assert_eq!(world.note("app"), "healthy");
}

#[test]
fn a_release_that_was_never_taken_over_survives_the_helmrelease() {
    let world = World::new();
    helm_install(&world, "app", "");
    world.release("app", "values: {broken: true}");
    world.unready("app", "UpgradeFailed");
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert_eq!(world.history("app"), "1 deployed");
}

#[test]
fn renaming_a_helmrelease_keeps_its_release() {
    let world = World::new();
    world.release("old", "releaseName: app");
    world.ready("old");
    world.release("new", "releaseName: app");
    world.unready("new", "ReleaseConflict");
    world.delete("HelmRelease", "old");
    world.await_gone("HelmRelease", "old");
    world.ready("new");
    assert_eq!(world.history("app"), "1 deployed");
}

#[test]
fn existing_objects_are_taken_over_unless_that_is_disabled() {
    let world = World::new();
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {note: mine}}\n---\n{apiVersion: v1, kind: Secret, metadata: {name: s}}");
    world.release(
        "app",
        "{install: {disableTakeOwnership: true}, upgrade: {disableTakeOwnership: true}}",
    );
    assert_contains(
        &world.unready("app", "InstallFailed"),
        &["ConfigMap/", "belongs to no release"],
    );
    assert_eq!([world.history("app"), world.note("app")], ["", "mine"]);

    world.change("app", "install: null");
    world.ready("app");
    assert_eq!(world.note("app"), "first");
    world.change("app", VALUES);
    assert_contains(&world.unready("app", "UpgradeFailed"), &["Secret/", "disableTakeOwnership"]);
}

#[test]
fn a_rollback_spares_an_object_that_the_failed_upgrade_took_over() {
    let world = World::new();
    world.forbid("services");
    world
        .apply("{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {precious: data}}");
    world.release("app", "upgrade: {remediation: {remediateLastFailure: true}}");
    world.ready("app");
    world.change("app", "values: {service: true, objects: {s: {apiVersion: v1, kind: Secret}, new: {apiVersion: v1, kind: Secret}}}");
    world.stalled("app");
    assert_eq!(world.get("Secret", "s")["data"], yaml("precious: ZGF0YQ=="));
    assert!(!world.exists("Secret", "new"));
}
