//! The real `helm` on pawl's releases.

use crate::support::{World, assert_contains, versions, yaml};

#[test]
fn helm_lists_reads_tests_and_rolls_back_a_release() {
    let world = World::new();
    world.release("app", "values: {big: 10000000, hooks: {check: {events: test, job: succeed}}}");
    world.ready("app");
    world.publish("objects", "1.1.0");
    world.ready_at("app", 2);
    world.change("app", "values: {note: second, service: true}");
    world.ready_at("app", 3);

    let listed = &yaml(&world.run("helm list -o json").stdout())[0];
    assert_eq!(
        ["name", "revision", "status", "chart", "app_version"].map(|field| &listed[field]),
        ["app", "3", "deployed", "objects-1.1.0", "1"]
    );
    assert_eq!(world.history("app"), "1 superseded, 2 superseded, 3 deployed");
    assert_eq!(
        yaml(&world.run("helm get values app -o json").stdout()),
        world.read("app").0["spec"]["values"]
    );
    assert_eq!(yaml(&world.run("helm get values app --all -o json").stdout())["broken"], false);
    assert_contains(&world.run("helm get notes app").stdout(), &["The note is second."]);
    assert_contains(
        &world.run("helm get hooks app").stdout(),
        &["# Source: objects/templates/hooks.yaml", "name: check"],
    );
    let metadata = world.run("helm get metadata app").stdout();
    assert_eq!(metadata.contains("server-side apply"), versions::helm_applies_server_side());
    assert_contains(&world.run("helm test app").stdout(), &["Succeeded"]);

    // The manifest is what helm renders, plus the labels that lead back to the HelmRelease.
    let documents = |text: String| {
        pawl_yaml::documents(text.as_bytes())
            .map(Result::unwrap)
            .filter(|it| it.is_object())
            .collect::<Vec<_>>()
    };
    let chart = world.repository.file("objects-1.1.0.tgz");
    let flags = "--is-upgrade --no-hooks --set note=second,service=true";
    let mut expected =
        documents(world.run(&format!("helm template app {} {flags}", chart.display())).stdout());
    let labels = yaml(&format!(
        "{{helm.toolkit.fluxcd.io/name: app, helm.toolkit.fluxcd.io/namespace: {}}}",
        world.namespace
    ));
    expected.iter_mut().for_each(|object| object["metadata"]["labels"] = labels.clone());
    assert_eq!(documents(world.run("helm get manifest app").stdout()), expected);

    world.change("app", "suspend: true");
    world.run(&versions::overwriting("helm rollback app 1")).stdout();
    assert_eq!(world.get("ConfigMap", "app")["data"]["version"], "1.0.0");
    assert!(!world.exists("Service", "app"));

    world.change("app", "suspend: false");
    world.ready_at("app", 5);
    assert_eq!(world.note("app"), "second");
}
