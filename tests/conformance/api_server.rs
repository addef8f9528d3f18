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
fn the_history_is_listed_again_only_when_someone_else_has_changed_its_end() {
    let proxy = Proxy::start();
    let world = World::with_flags(&[&proxy.flag()]);
    let lists = || proxy.tally().reads.iter().filter(|it| it.contains("name%3Dapp")).count();
    world.release("app", "maxHistory: 3");
    world.ready("app");
    let at_first = lists();
    assert_ne!(at_first, 0);

    world.change("app", "values: {note: second}");
    world.ready_at("app", 2);
    world.delete("Secret", "sh.helm.release.v1.app.v1");
    for (revision, note) in [(3, "third"), (4, "fourth"), (5, "fifth")] {
        world.change("app", &format!("values: {{note: {note}}}"));
        world.ready_at("app", revision);
    }
    assert_eq!(world.history("app"), "3 superseded, 4 superseded, 5 deployed");
    assert_eq!(lists(), at_first);

    fail_an_upgrade_by_hand(&world, 10);
    world.change("app", "values: {note: sixth}");
    world.ready_at("app", 7);
    assert_eq!(world.history("app"), "5 superseded, 6 failed, 7 deployed");
    assert!(lists() > at_first);
}

#[test]
fn revisions_beyond_a_gap_are_seen_on_request_and_after_a_suspension() {
    let world = World::new();
    world.release("app", "values: {note: first}");
    world.ready("app");
    let make_gap = || (0..2).for_each(|_| fail_an_upgrade_by_hand(&world, 2));
    make_gap();
    assert_eq!(world.history("app"), "1 deployed, 3 failed");
    world.request("HelmRelease", "app", &[]);
    world.ready_at("app", 4);

    world.change("app", "suspend: true");
    make_gap();
    assert_eq!(world.history("app"), "4 deployed, 6 failed");
    world.change("app", "suspend: false");
    world.ready_at("app", 7);
}

/// It leaves the deployed revision's Secret untouched.
fn fail_an_upgrade_by_hand(world: &World, history_max: u32) {
    let chart = world.repository.file("objects-1.0.0.tgz");
    let invalid = "objects.bad.apiVersion=v1,objects.bad.kind=Service";
    let flags = format!("--force-conflicts --history-max {history_max} --set {invalid}");
    let refusal = world.run(&format!("helm upgrade app {} {flags}", chart.display())).failure();
    assert_contains(&refusal, &["spec.ports"]);
}
