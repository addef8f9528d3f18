//! Replicas and shards.

use crate::support::{Controller, World, assert_contains, eventually, gate};

const ELECT: &str = "--enable-leader-election";

#[test]
fn a_standby_waits_and_finishes_the_upgrade_after_sigterm() {
    let world = World::with_flags(&[ELECT]);
    let standby = Controller::stand_by(&world.namespace, &[ELECT]);
    world.release("app", "{}");
    world.ready("app");
    world.change("app", &format!("values: {{objects: {{door: {}}}}}", gate(false)));
    world.waiting("app", "Gate");
    assert!(
        !standby.has_started()
            && world.download(&format!("{}/readyz", standby.url("health"))).0 == 200
    );

    let leader = world.get("Lease", "pawl")["spec"]["holderIdentity"].clone();
    world.controller.signal("TERM");
    assert_eq!(world.controller.exit_code(), Some(0));
    assert_ne!(world.get("Lease", "pawl")["spec"]["holderIdentity"], leader);
    eventually("the standby to lead", || standby.has_started().then_some(()));
    world.open_until("door", "app", |release| release.is("Ready", "True"));
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");
}

#[test]
fn a_leader_that_loses_the_lease_stops() {
    let world = World::with_flags(&[ELECT]);
    world.patch("Lease", "pawl", "spec: {holderIdentity: another}");
    assert_eq!(world.controller.exit_code(), Some(1));
    assert_contains(&world.controller.log(), &["lost the Lease"]);
}

#[test]
fn shards_split_the_work_and_see_each_other() {
    let world = World::with_flags(&[ELECT, "--watch-label-selector=!shard"]);
    world.release("first", "{}");
    world.ready("first");
    let mut second = world.manifest("second", "dependsOn: [{name: first}]");
    second["metadata"]["labels"] = serde_json::json!({ "shard": "b" });
    world.try_apply(&second).unwrap();
    world.nudge("first");
    assert!(world.read("second").condition("Ready").is_null());

    let other = Controller::start(&world.namespace, &[ELECT, "--watch-label-selector=shard=b"]);
    world.ready("second");
    assert_eq!(
        (world.list("Lease").len(), other.passes("first"), world.controller.passes("second")),
        (2, 0, 0)
    );
    world.patch("HelmRelease", "first", "metadata: {labels: {shard: b}}");
    eventually("the release to move", || (other.passes("first") > 0).then_some(()));
}

#[test]
fn it_does_not_fight_flux() {
    let world = World::new();
    world.run("kubectl create deployment helm-controller --image localhost/none").stdout();
    world.run("kubectl label deployment helm-controller app.kubernetes.io/part-of=flux").stdout();
    for command in ["controller", "install --"] {
        let refusal = world.run(&format!("pawl {command} --watch-all-namespaces=false")).failure();
        assert_contains(&refusal, &["/helm-controller to zero"]);
    }
    Controller::start(&world.namespace, &["--controllers=source,sync"]);
    world.run("kubectl scale deployment helm-controller --replicas 0").stdout();
    world.controller.restart();
}
