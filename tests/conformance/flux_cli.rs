//! The real `flux` against pawl.

use crate::support::{World, assert_contains};

#[test]
fn flux_gets_reconciles_suspends_and_resumes() {
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    assert_contains(
        &world.run("flux get hr").stdout(),
        &["app", "1.0.0", "True", "Helm install succeeded"],
    );
    assert_contains(
        &world.run("flux get sources chart").stdout(),
        &["pulled 'objects' chart with version '1.0.0'"],
    );

    assert_contains(
        &world.run("flux reconcile hr app --force --with-source").stderr(),
        &["applied revision 1.0.0"],
    );
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");

    world.repository.publish("objects", "1.1.0");
    assert_contains(
        &world.run("flux reconcile hr app --with-source").stderr(),
        &["applied revision 1.1.0"],
    );

    world.run("flux suspend hr app").stdout();
    world.change("app", "values: {note: second}");
    world.nudge("app");
    assert_eq!(world.note("app"), "first");
    world.run("flux resume hr app").stdout();
    assert_eq!(world.note("app"), "second");
    assert_contains(
        &world.run("flux events --for HelmRelease/app").stdout(),
        &["UpgradeSucceeded"],
    );
}

#[test]
fn flux_never_reports_the_old_revision_as_applied_when_the_new_chart_fails() {
    let world = World::new();
    world.release("app", "{}");
    world.ready("app");
    world.repository.publish_edited("objects", "2.0.0", |chart| {
        std::fs::write(chart.join("templates/bad.yaml"), "{{ fail \"no good\" }}").unwrap();
    });
    assert!(
        !world
            .run("flux reconcile hr app --with-source --timeout 10s")
            .failure()
            .contains("applied revision")
    );
    assert_contains(
        &world.run("pawl reconcile hr app --with-source").failure(),
        &["objects@2.0.0", "no good"],
    );
}
