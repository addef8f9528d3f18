//! The watch that tells which revisions a release has: what it saves, and that its lag does no harm.

use crate::support::{Proxy, World, assert_contains, eventually, versions};

fn lists_of_history(proxy: &Proxy) -> usize {
    proxy.tally().reads.iter().filter(|it| it.contains("name%3Dapp")).count()
}

/// Returns once the new process has had a pass.
fn restart(world: &World) {
    world.controller.restart();
    eventually("a pass", || (world.controller.passes("app") > 0).then_some(()));
}

/// A release at revision 1, whose controller hears of no change to a Secret after its start.
fn with_a_stalled_watch(spec: &str) -> (Proxy, World) {
    let proxy = Proxy::start();
    proxy.mute_watches_of("secrets");
    let world = World::with_flags(&[&proxy.flag()]);
    world.forbid("services");
    world.release("app", spec);
    world.ready("app");
    restart(&world);
    (proxy, world)
}

#[test]
fn the_history_is_not_listed_after_a_restart_nor_for_each_upgrade() {
    let proxy = Proxy::start();
    let world = World::with_flags(&[&proxy.flag()]);
    world.release("app", "maxHistory: 3");
    world.ready("app");
    world.change("app", "values: {note: second}");
    world.ready_at("app", 2);
    world.nudge("app");
    let at_first = lists_of_history(&proxy);
    assert_ne!(at_first, 0);
    restart(&world);
    assert_eq!(lists_of_history(&proxy), at_first);

    world.delete("Secret", "sh.helm.release.v1.app.v1");
    for revision in 3..=6 {
        world.change("app", &format!("values: {{note: n{revision}}}"));
        world.ready_at("app", revision);
    }
    assert_eq!(world.history("app"), "4 superseded, 5 superseded, 6 deployed");
    // A pass that comes before the watch's news is right to list.
    let so_far = lists_of_history(&proxy);
    assert!(so_far - at_first <= 2);

    world.run(&versions::overwriting("helm rollback app 4")).stdout();
    world.request("HelmRelease", "app", &[]);
    world.ready_at("app", 8);
    assert_eq!(world.note("app"), "n6");
    assert_eq!(world.history("app"), "6 superseded, 7 superseded, 8 deployed");
    assert!(lists_of_history(&proxy) > so_far);
}

#[test]
fn a_stalled_watch_hides_neither_a_rewritten_revision_nor_the_next() {
    let (proxy, world) = with_a_stalled_watch("values: {note: first}");
    let at_first = lists_of_history(&proxy);
    world.patch("Secret", "sh.helm.release.v1.app.v1", "metadata: {labels: {team: a}}");
    world.nudge("app");
    eventually("a list", || (lists_of_history(&proxy) > at_first).then_some(()));

    restart(&world);
    fail_an_upgrade_by_hand(&world, 10);
    world.nudge("app");
    world.ready_at("app", 3);
    assert_eq!(world.history("app"), "1 superseded, 2 failed, 3 deployed");
}

#[test]
fn a_stalled_watch_hides_nothing_beyond_a_gap_of_pawls_own() {
    let (_proxy, world) = with_a_stalled_watch("maxHistory: 2");
    for revision in 2..=4 {
        world.change("app", &format!("values: {{note: n{revision}, service: true}}"));
        world.stalled("app");
        assert_eq!(world.history("app"), format!("1 deployed, {revision} failed"));
    }
}

#[test]
fn a_request_and_a_deletion_see_beyond_anyones_gap_despite_a_stalled_watch() {
    let (_proxy, world) = with_a_stalled_watch("values: {note: first}");
    let make_gap = || (0..2).for_each(|_| fail_an_upgrade_by_hand(&world, 2));
    make_gap();
    world.request("HelmRelease", "app", &[]);
    world.ready_at("app", 4);

    restart(&world);
    make_gap();
    assert_eq!(world.history("app"), "4 deployed, 6 failed");
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert!(!world.exists("Secret", "sh.helm.release.v1.app.v6"));
}

#[test]
fn revisions_beyond_a_gap_are_seen() {
    let world = World::new();
    world.release("app", "values: {note: first}");
    world.ready("app");
    world.change("app", "suspend: true");
    (0..2).for_each(|_| fail_an_upgrade_by_hand(&world, 2));
    assert_eq!(world.history("app"), "1 deployed, 3 failed");
    world.change("app", "suspend: false");
    world.ready_at("app", 4);
}

/// It leaves the deployed revision's Secret untouched.
fn fail_an_upgrade_by_hand(world: &World, history_max: u32) {
    let chart = world.repository.file("objects-1.0.0.tgz");
    let invalid = "objects.bad.apiVersion=v1,objects.bad.kind=Service";
    let flags = versions::overwriting(&format!("--history-max {history_max} --set {invalid}"));
    let refusal = world.run(&format!("helm upgrade app {} {flags}", chart.display())).failure();
    assert_contains(&refusal, &["spec.ports"]);
}
