//! Answers of the API server that mean something else than they seem to.

use crate::support::{Proxy, World, assert_contains, eventually};

#[test]
fn an_object_whose_version_is_no_longer_served_is_still_uninstalled() {
    let world = World::new();
    let group = format!("{}.pawl.test", world.namespace);
    let define = |is_old_served: bool| {
        let schema = "schema: {openAPIV3Schema: {type: object}}";
        world.apply(&format!(
            "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: relics.{group}}}, spec: {{
               group: {group}, scope: Namespaced, names: {{kind: Relic, plural: relics}}, versions: [
                 {{name: v1beta1, served: {is_old_served}, storage: false, {schema}}}, {{name: v1, served: true, storage: true, {schema}}}]}}}}"
        ));
        eventually("discovery to follow", || {
            let served = world.run("kubectl api-versions").stdout();
            (served.contains(&format!("{group}/v1\n"))
                && served.contains(&format!("{group}/v1beta1")) == is_old_served)
                .then_some(())
        });
    };
    let listed = || world.run(&format!("kubectl get --raw /apis/{group}/v1/relics")).stdout();
    define(true);
    world.release(
        "app",
        &format!("values: {{objects: {{old: {{apiVersion: {group}/v1beta1, kind: Relic}}}}}}"),
    );
    world.ready("app");
    define(false);
    assert_contains(&listed(), &[r#""name":"old""#]);
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert_contains(&listed(), &[r#""items":[]"#]);
}

#[test]
fn an_object_too_large_for_etcd_fails_its_release() {
    let world = World::new();
    let gate = "{apiVersion: pawl.test/v1, kind: Gate, filling: '{{ repeat 1700000 `x` }}'}";
    world.release("app", &format!("values: {{objects: {{large: {gate}}}}}"));
    assert_contains(world.stalled("app").message("Ready"), &["request is too large"]);
    assert_eq!(world.history("app"), "1 failed");
}

#[test]
fn a_hook_that_ends_and_goes_while_its_watch_is_down_has_succeeded() {
    let proxy = Proxy::start();
    let world = World::with_flags(&[&proxy.flag()]);
    world.release("app", "values: {hooks: {brief: {events: pre-install, job: manual}}}");
    world.waiting("app", "/brief");
    proxy.shut();
    world.finish_job("brief");
    world.delete("Job", "brief");
    world.await_gone("Job", "brief");
    proxy.open();
    world.ready("app");
    assert_eq!(world.history("app"), "1 deployed");
}

#[test]
fn the_history_is_not_listed_for_an_upgrade_or_after_a_restart() {
    let proxy = Proxy::start();
    let world = World::with_flags(&[&proxy.flag()]);
    let lists = || proxy.tally().reads.iter().filter(|it| it.contains("name%3Dapp")).count();
    world.release("app", "maxHistory: 3");
    world.ready("app");
    let at_first = lists();
    assert_ne!(at_first, 0);

    world.change("app", "values: {note: second}");
    world.ready_at("app", 2);
    world.controller.kill();
    world.delete("Secret", "sh.helm.release.v1.app.v1");
    world.controller.restart();
    for (revision, note) in [(3, "third"), (4, "fourth"), (5, "fifth")] {
        world.change("app", &format!("values: {{note: {note}}}"));
        world.ready_at("app", revision);
    }
    assert_eq!(world.history("app"), "3 superseded, 4 superseded, 5 deployed");
    assert_eq!(lists(), at_first);
}

#[test]
fn a_revision_is_seen_though_the_watch_of_secrets_is_behind() {
    let proxy = Proxy::start();
    proxy.mute_watches_of("secrets");
    let world = World::with_flags(&[&proxy.flag()]);
    let restart = || {
        world.controller.kill();
        world.controller.restart();
        world.request("HelmRelease", "app", &[]);
    };
    world.release("app", "values: {note: first}");
    world.ready("app");
    restart();
    fail_an_upgrade_by_hand(&world, 10);
    world.request("HelmRelease", "app", &[]);
    world.ready_at("app", 3);
    assert_eq!(world.history("app"), "1 superseded, 2 failed, 3 deployed");

    // What it takes for the newest is superseded, and then deleted.
    restart();
    world.change("app", "maxHistory: 1, values: {note: second}");
    world.ready_at("app", 4);
    world.change("app", "values: {note: third}");
    world.ready_at("app", 5);
    world.change("app", "values: {note: fourth}");
    world.ready_at("app", 6);
}

#[test]
fn revisions_beyond_a_gap_are_seen() {
    let world = World::new();
    world.release("app", "values: {note: first}");
    world.ready("app");
    (0..2).for_each(|_| fail_an_upgrade_by_hand(&world, 2));
    assert_eq!(world.history("app"), "1 deployed, 3 failed");
    world.nudge("app");
    world.ready_at("app", 4);
}

/// It leaves the deployed revision's Secret untouched.
fn fail_an_upgrade_by_hand(world: &World, history_max: u32) {
    let chart = world.repository.file("objects-1.0.0.tgz");
    let invalid = "objects.bad.apiVersion=v1,objects.bad.kind=Service";
    let flags = format!("--force-conflicts --history-max {history_max} --set {invalid}");
    let refusal = world.run(&format!("helm upgrade app {} {flags}", chart.display())).failure();
    assert_contains(&refusal, &["spec.ports"]);
}
