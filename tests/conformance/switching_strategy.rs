//! Install and upgrade each have their own strategy, and it can be changed on a failed release.

use crate::support::World;

const RETRY: &str = "{name: RetryOnFailure, retryInterval: 1h}";

#[test]
fn retry_on_the_upgrade_does_not_apply_to_the_install() {
    let world = World::new();
    world.forbid("services");
    let install = "install: {remediation: {remediateLastFailure: true}}";
    world.release(
        "app",
        &format!("{{{install}, upgrade: {{strategy: {RETRY}}}, values: {{service: true}}}}"),
    );
    assert!(world.stalled("app").retry().is_none());
    assert_eq!(world.history("app"), "");
}

#[test]
fn retry_on_the_install_does_not_apply_to_the_upgrade() {
    let world = World::new();
    world.forbid("services");
    world.release("app", &format!("{{install: {{strategy: {RETRY}}}, upgrade: {{remediation: {{remediateLastFailure: true}}}}}}"));
    world.ready("app");
    world.change("app", "values: {service: true}");
    assert!(world.stalled("app").retry().is_none());
    assert_eq!(world.history("app"), "1 superseded, 2 failed, 3 deployed");
}

#[test]
fn switching_a_failed_upgrade_takes_effect_at_once_in_either_direction() {
    let world = World::new();
    world.forbid("services");
    world.release(
        "app",
        &format!("upgrade: {{strategy: {RETRY}, remediation: {{remediateLastFailure: true}}}}"),
    );
    world.ready("app");
    world.change("app", "values: {note: second, service: true}");
    world.retrying("app", 1);

    world.change("app", "upgrade: {strategy: {name: RemediateOnFailure, retryInterval: null}}");
    let release = world.stalled("app");
    assert_eq!(
        [release.verdict("Remediated"), release.verdict("Retrying")],
        ["True/RollbackSucceeded", ""]
    );
    assert_eq!(world.note("app"), "first");

    world.change("app", &format!("upgrade: {{strategy: {RETRY}}}"));
    let release = world.retrying("app", 1);
    assert_eq!([release.verdict("Remediated"), release.verdict("Stalled")], ["", ""]);
    assert_eq!(world.note("app"), "second");
}

#[test]
fn switching_a_failed_install_takes_effect_at_once_in_either_direction() {
    let world = World::new();
    world.forbid("services");
    world.release("app", "values: {service: true}");
    world.stalled("app");

    world.change("app", &format!("install: {{strategy: {RETRY}}}"));
    assert_eq!(world.retrying("app", 1).verdict("Stalled"), "");
    assert_eq!(world.history("app"), "1 failed, 2 failed");

    world.change("app", "install: {strategy: null, remediation: {remediateLastFailure: true}}");
    assert_eq!(world.stalled("app").verdict("Remediated"), "True/UninstallSucceeded");
    assert!(!world.exists("ConfigMap", "app"));
}

#[test]
fn a_feature_gate_makes_retry_the_default() {
    let world = World::with_flags(&["--feature-gates=DefaultToRetryOnFailure=true"]);
    world.forbid("services");
    world.release("unset", "values: {service: true}");
    world.release(
        "set",
        "{values: {service: true}, install: {strategy: {name: RemediateOnFailure}}}",
    );
    world.retrying("unset", 1);
    world.stalled("set");
}
