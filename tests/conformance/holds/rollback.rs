//! `pawl rollback`.

use super::RELEASE;
use crate::deleting::{CLAIM, having};
use crate::support::{World, assert_contains, gate};

const REASON: &str = "RolledBack";

#[test]
fn a_rollback_stays_until_the_inputs_change_or_someone_approves() {
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    assert_contains(
        &world.run("pawl rollback hr app -y").failure(),
        &["no earlier revision that succeeded"],
    );
    for (revision, note) in [(2, "second"), (3, "third")] {
        world.change("app", &format!("values: {{note: {note}}}"));
        world.ready_at("app", revision);
    }
    assert_contains(
        &world.run("pawl rollback hr app --to 9 -y").failure(),
        &["succeeded are 2, 1"],
    );
    assert_contains(&world.run("pawl rollback hr app").failure(), &["nothing was done"]);

    // It must work while a dependency is down.
    world.annotate(RELEASE, "app", "pawl.dev/depends-on: HelmRelease/absent");
    world.unready("app", "DependencyNotReady");
    let ran = world.run("pawl rollback hr app -y");
    assert!(
        ran.out.contains("data.note: third -> second") && world.note("app") == "second",
        "{}{}",
        ran.out,
        ran.err
    );
    assert_contains(&ran.stderr(), &["is at revision 2 again"]);
    world.annotate(RELEASE, "app", "pawl.dev/depends-on: null");
    world.controller.restart();
    world.change("app", "interval: 2h");
    world.held_change(RELEASE, "app", REASON);
    world.request(RELEASE, "app", &["forceAt", "resetAt"]);
    assert_eq!(
        (world.note("app"), world.revisions("app")[3].description.clone()),
        ("second".to_owned(), "Rollback to 2".to_owned())
    );

    assert_contains(
        &world.run("pawl approve hr app -y").stdout(),
        &["rolled back by hand", "data.note: second -> third"],
    );
    assert_eq!(world.note("app"), "third");
    world.run("pawl rollback hr app --to 1 -y").stdout();
    world.held_change(RELEASE, "app", REASON);
    assert_eq!(world.note("app"), "first");
    world.change("app", "values: {note: fixed}");
    assert!(world.ready_at("app", 7).condition("Held").is_null());
}

#[test]
fn under_retry_on_failure_it_warns_and_then_ends_an_upgrade_that_hangs() {
    let world = World::new();
    world.release(
        "app",
        "upgrade: {timeout: 1h, strategy: {name: RetryOnFailure, retryInterval: 1s}}",
    );
    world.ready("app");
    world.change("app", &format!("values: {{note: second, objects: {{door: {}}}}}", gate(false)));
    world.waiting("app", "Gate");
    assert_contains(
        &world.run("pawl rollback hr app").failure(),
        &["declares it unsafe to roll back", "Go on?", "nothing was done"],
    );
    world.run("pawl rollback hr app -y").stdout();
    world.held_change(RELEASE, "app", REASON);
    world.nudge("app");
    assert_eq!(world.history("app"), "1 superseded, 2 failed, 3 deployed");
    assert!(world.note("app") == "first" && !world.exists("Gate", "door"));
}

#[test]
fn data_that_came_with_the_revision_outlives_a_rollback_by_hand() {
    let world = World::new();
    world.release("app", &having(""));
    world.ready("app");
    world.release("app", &having(&format!("data: {CLAIM}")));
    world.ready_at("app", 2);
    let claim = world.uid("PersistentVolumeClaim", "data");
    assert_contains(
        &world.run("pawl rollback hr app -y").stdout(),
        &["/data is stored data", "(held)"],
    );
    assert!(world.get("PersistentVolumeClaim", "data")["metadata"]["deletionTimestamp"].is_null());
    world.run("pawl approve hr app -y").stdout();
    assert_eq!(world.uid("PersistentVolumeClaim", "data"), claim);
}

#[test]
fn the_approval_of_a_change_that_was_rolled_back_does_not_bring_it_back() {
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    world.annotate(RELEASE, "app", "pawl.dev/approval: required");
    let propose = |note: &str| {
        world.change("app", &format!("values: {{note: {note}}}"));
        world.held_change(RELEASE, "app", "ApprovalRequired");
    };
    propose("bad");
    world.run("pawl approve hr app -y").stdout();
    propose("later");
    world.run("pawl rollback hr app -y").stdout();
    propose("bad");
    assert_eq!(world.note("app"), "first");
}
