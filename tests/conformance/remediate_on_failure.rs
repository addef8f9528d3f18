//! RemediateOnFailure, the default. Failures come from a real quota.

use crate::support::{World, assert_contains};

const FAILING: &str = "values: {note: second, service: true}";

fn failing_install(spec: &str) -> World {
    let world = World::new();
    world.forbid("services");
    world.release("app", &format!("{{{FAILING}, {spec}}}"));
    world
}

fn failing_upgrade(spec: &str) -> World {
    let world = World::new();
    world.forbid("services");
    world.release("app", &format!("{{{spec}}}"));
    world.ready("app");
    world.change("app", FAILING);
    world
}

#[test]
fn by_default_a_failed_install_stays_and_stalls() {
    let world = failing_install("");
    let release = world.stalled("app");
    assert_eq!(release.verdict("Stalled"), "True/RetriesExceeded");
    assert_eq!(release.verdict("Ready"), "False/InstallFailed");
    assert_eq!(release.verdict("Reconciling"), "");
    assert_eq!(release.status()["observedGeneration"], 1);
    assert_eq!(world.history("app"), "1 failed");
    assert_eq!(world.note("app"), "second");
}

#[test]
fn a_failed_install_is_uninstalled_between_attempts() {
    let world = failing_install("install: {remediation: {retries: 2}}");
    let release = world.stalled("app");
    assert_eq!(release.status()["installFailures"], 3);
    assert_contains(release.message("Stalled"), &["Failed to install after 3 attempt(s)"]);
    let (failed, uninstalled) = ("InstallFailed", "UninstallSucceeded");
    assert_eq!(world.reasons("app"), [failed, uninstalled, failed, uninstalled, failed]);
    assert_eq!(world.history("app"), "1 failed");
}

#[test]
fn remediate_last_failure_uninstalls_the_last_install_too() {
    let world = failing_install("install: {remediation: {remediateLastFailure: true}}");
    let release = world.stalled("app");
    assert_eq!(release.verdict("Remediated"), "True/UninstallSucceeded");
    assert_contains(release.message("Ready"), &["exceeded quota"]);
    assert_eq!(world.history("app"), "");
    assert!(!world.exists("ConfigMap", "app"));
}

#[test]
fn by_default_a_failed_upgrade_stays_and_stalls() {
    let world = failing_upgrade("");
    assert_eq!(world.stalled("app").verdict("Ready"), "False/UpgradeFailed");
    assert_eq!(world.history("app"), "1 deployed, 2 failed");
    assert_eq!(world.note("app"), "second");
}

#[test]
fn a_failed_upgrade_is_rolled_back_after_each_attempt() {
    let world = failing_upgrade("upgrade: {remediation: {retries: 1}}");
    let release = world.stalled("app");
    assert_eq!(world.history("app"), "1 superseded, 2 failed, 3 superseded, 4 failed, 5 deployed");
    assert_eq!(world.revisions("app")[4].description, "Rollback to 3");
    assert_eq!(world.note("app"), "first");
    assert_eq!(release.status()["upgradeFailures"], 2);
    assert_eq!(release.verdict("Released"), "False/UpgradeFailed");
    assert_eq!(release.verdict("Remediated"), "True/RollbackSucceeded");
    assert_eq!(release.verdict("Ready"), "False/RollbackSucceeded");
    assert_contains(release.message("Ready"), &["Service/", "exceeded quota"]);

    // What was rolled back to is what is wanted now, so there is nothing to do.
    world.change("app", "values: null");
    assert_eq!(world.ready("app").verdict("Remediated"), "");
    assert_eq!(world.revisions("app").last().unwrap().revision, 5);
}

#[test]
fn the_last_failed_upgrade_can_be_left_in_place() {
    let world =
        failing_upgrade("upgrade: {remediation: {retries: 1, remediateLastFailure: false}}");
    world.stalled("app");
    assert_eq!(world.history("app"), "1 superseded, 2 failed, 3 deployed, 4 failed");
}

#[test]
fn a_failed_upgrade_can_be_uninstalled_and_is_then_installed_afresh() {
    let world = failing_upgrade("upgrade: {remediation: {retries: 1, strategy: uninstall}}");
    world.stalled("app");
    assert_eq!(
        world.reasons("app"),
        ["InstallSucceeded", "UpgradeFailed", "UninstallSucceeded", "InstallFailed"]
    );
    assert_eq!(world.history("app"), "1 failed");
}

#[test]
fn negative_retries_never_end() {
    let world = failing_upgrade("upgrade: {remediation: {retries: -1}}");
    world.until("app", |release| release.status()["upgradeFailures"].as_i64() >= Some(3));
    world.allow("services");
    world.ready("app");
    assert_eq!(world.note("app"), "second");
}

#[test]
fn stalled_is_final_until_a_reset_a_force_or_a_change() {
    let world = failing_upgrade("interval: 1s");
    assert_contains(world.stalled("app").message("Stalled"), &["pawl reconcile hr app", "--reset"]);
    world.controller.restart();
    assert!(world.request("HelmRelease", "app", &[]).is("Stalled", "True"));
    assert_eq!(world.history("app"), "1 deployed, 2 failed");

    assert_eq!(world.request("HelmRelease", "app", &["forceAt"]).status()["upgradeFailures"], 2);
    assert_eq!(world.request("HelmRelease", "app", &["resetAt"]).status()["upgradeFailures"], 1);
    assert_eq!(world.history("app"), "1 deployed, 2 failed, 3 failed, 4 failed");

    world.allow("services");
    world.change("app", "values: {note: third}");
    world.ready_at("app", 5);
}

#[test]
fn without_a_good_revision_to_go_back_to_it_stalls() {
    let world = World::new();
    let test = "{events: test, job: fail}";
    world.release("app", &format!("{{test: {{enable: true}}, values: {{hooks: {{check: {test}}}}}, upgrade: {{remediation: {{retries: 3}}}}}}"));
    world.stalled("app");
    world.change("app", "values: {note: second}");
    assert_eq!(world.stalled("app").verdict("Stalled"), "True/MissingRollbackTarget");
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");
}
