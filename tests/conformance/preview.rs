//! `pawl diff` and `pawl status`.

use crate::support::{Repository, World, assert_contains};

#[test]
fn diff_shows_what_an_upgrade_would_change_and_masks_secrets() {
    let world = World::new();
    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: values}, stringData: {values.yaml: 'note: old-secret'}}");
    let secret = |password: &str| {
        format!(
            "s: {{apiVersion: v1, kind: Secret, stringData: {{same: swordfish, password: {password}}}}}"
        )
    };
    let from = "valuesFrom: [{kind: Secret, name: values}]";
    world.release(
        "app",
        &format!("{{{from}, values: {{service: true, objects: {{{}}}}}}}", secret("hunter2")),
    );
    world.ready("app");
    world.request("HelmRelease", "app", &["forceAt"]);
    assert_eq!(world.run("pawl diff hr app").stdout(), "");

    world.change("app", "suspend: true");
    world.patch("Secret", "values", "stringData: {values.yaml: 'note: new-secret'}");
    world.repository.publish("objects", "2.0.0");
    let changed = format!(
        "{{{from}, chart: {{spec: {{version: 2.x}}}}, values: {{objects: {{{}, t: {{apiVersion: v1, kind: ServiceAccount}}}}}}}}",
        secret("hunter3")
    );
    let file = world.repository.file("release.yaml");
    std::fs::write(
        &file,
        format!("kind: Other\n---\n{}", pawl_yaml::to_string(&world.manifest("app", &changed))),
    )
    .unwrap();
    let diff = world.run(&format!("pawl diff hr app -f {}", file.display()));
    assert_eq!(diff.code, Some(1), "{}", diff.err);
    let lines = [
        "-  version: 1.0.0",
        "+  version: 2.0.0",
        "-kind: Service\n",
        "+kind: ServiceAccount",
        "+  password: '*** (after)'",
        "   same: '***'",
        "-  note: '*** (before)'",
    ];
    assert_contains(&diff.out, &lines);
    assert!(
        ["-secret", "aHVudGVy", "hunter", "c3dvcmRm"]
            .iter()
            .all(|secret| !diff.out.contains(secret)),
        "{}",
        diff.out
    );
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");
}

#[test]
fn diff_takes_a_local_chart_and_exits_with_two_for_an_error() {
    let world = World::new();
    world.release("app", "{suspend: true}");
    let fresh =
        world.run(&format!("pawl diff hr app --chart {}", Repository::source("objects").display()));
    assert_eq!(fresh.code, Some(1), "{}", fresh.err);
    assert_contains(&fresh.out, &["--- /dev/null", "+  isInstall: \"true\""]);
    assert!(!world.exists("ConfigMap", "app"));

    world.change("app", "values: {broken: true}");
    for (line, cause) in [
        ("pawl diff hr app", "configmap.yaml:10"),
        ("pawl diff hr nobody", "does not exist"),
        ("pawl diff hr app -f /nonexistent", "/nonexistent"),
    ] {
        let failed = world.run(line);
        assert_eq!(failed.code, Some(2));
        assert_contains(&failed.err, &[cause]);
    }
}

#[test]
fn status_tells_what_is_wrong_what_happened_and_what_comes_next() {
    let world = World::new();
    world.forbid("services");
    world.release("app", "upgrade: {strategy: {name: RetryOnFailure}}");
    world.ready("app");
    assert_contains(&world.run("pawl status hr app").stdout(), &["True since", "a check every 1h"]);
    world.change("app", "values: {service: true}");
    let due = world.retrying("app", 1).retry().unwrap().1;
    let page = world.run("pawl status hr app").stdout();
    assert_contains(
        &page,
        &[
            "RetryOnFailure, 1 failed",
            "exceeded quota",
            &format!("another attempt at {due}"),
            "failed    upgrade  objects@1.0.0",
            "deployed  install",
        ],
    );
}

#[test]
fn diff_does_not_promise_to_recreate_a_claim() {
    let world = World::new();
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {storageClassName: a, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}";
    let spec =
        format!("{{install: {{disableWait: true}}, values: {{objects: {{data: {claim}}}}}}}");
    world.annotated_release("app", "{pawl.dev/recreate: enabled}", &spec);
    world.ready("app");
    world
        .change("app", "{suspend: true, values: {objects: {data: {spec: {storageClassName: b}}}}}");
    let refused = world.run("pawl diff hr app");
    assert_eq!(refused.code, Some(2), "{}", refused.out);
    assert_contains(&refused.err, &["immutable"]);
}
