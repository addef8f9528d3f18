//! RetryOnFailure. Failures come from a real quota.

use jiff::{SignedDuration, Timestamp};

use crate::support::{Resource, World, assert_contains};

const FAILING: &str = "values: {note: second, service: true}";
const REINSTALL: &str = "pawl.dev/install-retry: reinstall";

fn retry(interval: &str) -> String {
    format!("strategy: {{name: RetryOnFailure, retryInterval: {interval}}}")
}

fn failing_upgrade(upgrade: &str) -> World {
    let world = World::new();
    world.forbid("services");
    world.release("app", &format!("upgrade: {{{upgrade}}}"));
    world.ready("app");
    world.change("app", FAILING);
    world
}

fn wait_of(release: &Resource) -> SignedDuration {
    let failed_at: Timestamp =
        release.condition("Retrying")["lastTransitionTime"].as_str().unwrap().parse().unwrap();
    release.retry().unwrap().1.duration_since(failed_at)
}

#[test]
fn a_failed_upgrade_stays_and_succeeds_by_itself_whatever_remediation_says() {
    let remediation = "remediation: {retries: 1, remediateLastFailure: true, strategy: uninstall}";
    let world = failing_upgrade(&format!("{}, {remediation}", retry("1s")));
    let release = world.retrying("app", 4);
    assert_eq!(release.verdict("Ready"), "False/UpgradeFailed");
    assert_eq!(release.verdict("Reconciling"), "True/ProgressingWithRetry");
    assert_eq!([release.verdict("Stalled"), release.verdict("Remediated")], ["", ""]);
    assert_eq!(release.status()["observedGeneration"], 2);
    assert_eq!(world.note("app"), "second");

    world.allow("services");
    let release = world.ready("app");
    assert!(
        release.condition("Retrying").is_null() && release.status()["upgradeFailures"].is_null()
    );
    let mut reasons = world.reasons("app");
    reasons.dedup();
    assert_eq!(reasons, ["InstallSucceeded", "UpgradeFailed", "UpgradeSucceeded"]);
}

#[test]
fn the_interval_is_five_minutes_by_default_and_the_condition_shows_it() {
    let world = failing_upgrade("strategy: {name: RetryOnFailure}");
    let release = world.retrying("app", 1);
    assert_eq!(release.verdict("Retrying"), "True/RetryScheduled");
    assert_eq!(release.retry().unwrap().0, 1);
    assert_eq!(wait_of(&release), SignedDuration::from_mins(5));
    assert_eq!(release.message("Reconciling"), "retrying after 5m0s");
    assert_eq!(world.history("app"), "1 deployed, 2 failed");
}

#[test]
fn the_interval_is_fixed_and_no_attempt_comes_early() {
    let world = failing_upgrade(&retry("2s"));
    for attempt in 1..=4 {
        assert_eq!(wait_of(&world.retrying("app", attempt)), SignedDuration::from_secs(2));
    }
    let revisions = world.revisions("app");
    for pair in revisions[1..].windows(2) {
        assert!(
            pair[1].updated.duration_since(pair[0].updated) >= SignedDuration::from_secs(2),
            "{revisions:?}"
        );
    }
}

#[test]
fn an_interval_of_zero_is_still_not_at_once() {
    assert_eq!(
        wait_of(&failing_upgrade(&retry("0s")).retrying("app", 2)),
        SignedDuration::from_secs(1)
    );
}

#[test]
fn the_due_time_survives_a_restart() {
    let world = failing_upgrade(&retry("8s"));
    let (attempt, due) = world.retrying("app", 1).retry().unwrap();
    world.controller.restart();
    world.allow("services");
    world.ready("app");
    let next = world.revisions("app").into_iter().find(|it| it.revision == attempt + 2).unwrap();
    assert!(next.updated >= due, "{next:?} came before {due}");
}

#[test]
fn unrelated_triggers_do_not_bring_the_retry_forward() {
    let world = World::new();
    world.forbid("services");
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values.yaml: 'note: a'}}");
    let from = "valuesFrom: [{kind: ConfigMap, name: values}]";
    world.release(
        "app",
        &format!(
            "{{interval: 1s, install: {{{}}}, {from}, values: {{service: true}}}}",
            retry("1h")
        ),
    );
    let scheduled = world.retrying("app", 1).condition("Retrying").clone();

    world.patch("ConfigMap", "values", "data: {unused: key}");
    world.publish("web", "1.0.0");
    world.request("HelmChart", &format!("{}-app", world.namespace), &[]);
    world.delete("ConfigMap", "values");
    world.unready("app", "ValuesError");
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values.yaml: 'note: a'}}");
    world.unready("app", "InstallFailed");
    world.controller.restart();
    world.nudge("app");
    assert_eq!(world.read("app").condition("Retrying"), &scheduled);
    assert_eq!(world.history("app"), "1 failed");
}

#[test]
fn a_changed_spec_chart_or_values_or_a_request_brings_it_forward() {
    let world = World::new();
    world.forbid("services");
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values.yaml: 'note: a'}}");
    let from = "valuesFrom: [{kind: ConfigMap, name: values}]";
    world.release(
        "app",
        &format!("{{install: {{{}}}, {from}, values: {{service: true}}}}", retry("1h")),
    );
    let attempt_at = |revision: u32| {
        let release = world.until("app", |it| {
            it.status()["history"][0]["version"] == revision && it.retry().is_some()
        });
        release.retry().unwrap().0
    };
    assert_eq!(attempt_at(1), 1);
    world.request("HelmRelease", "app", &[]);
    assert_eq!(attempt_at(2), 2);
    world.change("app", "timeout: 4m");
    assert_eq!(attempt_at(3), 1);
    world.patch("ConfigMap", "values", "data: {values.yaml: 'note: b'}");
    assert_eq!(attempt_at(4), 1);
    world.publish("objects", "1.1.0");
    assert_eq!(attempt_at(5), 1);
    world.nudge("app");
    assert_eq!(world.revisions("app").last().unwrap().revision, 5);
}

#[test]
fn a_failed_install_is_retried_as_an_upgrade_under_the_install_strategy_until_it_succeeds() {
    let world = World::new();
    world.forbid("services");
    let upgrade = "upgrade: {remediation: {remediateLastFailure: true, strategy: uninstall}}";
    world.release("app", &format!("{{install: {{{}}}, {upgrade}, {FAILING}}}", retry("1s")));
    world.retrying("app", 1);
    let uid = world.uid("ConfigMap", "app");
    let release = world.retrying("app", 3);
    assert_eq!(release.status()["lastAttemptedReleaseAction"], "upgrade");
    assert_eq!(release.status()["installFailures"], release.retry().unwrap().0);

    world.allow("services");
    world.ready("app");
    assert_eq!(world.uid("ConfigMap", "app"), uid);
    assert_eq!(world.get("ConfigMap", "app")["data"]["isInstall"], "false");

    // Now the upgrade's strategy is in force.
    world.change("app", "values: {hooks: {check: {events: post-upgrade, job: fail}}}");
    world.event("app", "UninstallSucceeded");
}

#[test]
fn the_retry_of_an_install_runs_the_post_install_hooks_that_never_succeeded() {
    let world = World::new();
    world.forbid("services");
    let hooks = "{
        before: {events: pre-install, job: succeed},
        one: {events: post-install, weight: 1, job: succeed},
        helper: {events: post-install, weight: 2, delete: hook-succeeded},
        two: {events: post-install, weight: 3, job: fail},
        three: {events: post-install, weight: 4, onlyOnInstall: true}}";
    world.release(
        "app",
        &format!("{{install: {{{}}}, values: {{service: true, hooks: {hooks}}}}}", retry("1h")),
    );
    world.retrying("app", 1);
    let before = world.uid("Job", "before");
    assert!(!world.exists("Job", "one"));

    world.allow("services");
    let release = world.request("HelmRelease", "app", &[]);
    assert_contains(release.message("Ready"), &["post-install hook Job/two failed"]);
    let one = world.uid("Job", "one");
    assert!(!world.exists("ConfigMap", "helper") && !world.exists("ConfigMap", "three"));

    world.change("app", "values: {hooks: {two: {job: manual}}}");
    world.waiting("app", "/two");
    assert!(world.exists("ConfigMap", "helper"), "the hook that is left may need it");
    world.finish_job("two");
    world.ready_at("app", 3);
    assert_eq!([world.uid("Job", "before"), world.uid("Job", "one")], [before, one]);

    let (two, three) = (world.uid("Job", "two"), world.uid("ConfigMap", "three"));
    world.change("app", "values: {note: later}");
    world.ready_at("app", 4);
    assert_eq!([world.uid("Job", "two"), world.uid("ConfigMap", "three")], [two, three]);
}

#[test]
fn an_install_that_applied_nothing_is_retried_as_an_install() {
    let world = World::new();
    world.forbid("configmaps");
    world.release("app", &format!("{{install: {{{}}}, values: {{hooks: {{before: {{events: pre-install, job: succeed}}}}}}}}", retry("1h")));
    world.retrying("app", 1);
    let first_run = world.uid("Job", "before");
    world.allow("configmaps");
    assert_eq!(world.request("HelmRelease", "app", &[]).verdict("Ready"), "True/InstallSucceeded");
    assert_eq!(world.get("ConfigMap", "app")["data"]["isInstall"], "true");
    assert_ne!(world.uid("Job", "before"), first_run);
    assert_eq!(world.history("app"), "1 failed, 2 deployed");
}

#[test]
fn a_failure_that_stored_nothing_waits_the_interval_too() {
    let world = World::new();
    world.release("app", &format!("{{install: {{{}}}, values: {{broken: true}}}}", retry("1h")));
    assert_eq!(wait_of(&world.retrying("app", 1)), SignedDuration::from_hours(1));
    world.nudge("app");
    assert_eq!(world.read("app").retry().unwrap().0, 1);
    assert_eq!(world.history("app"), "");
}

#[test]
fn a_failed_install_that_is_removed_by_hand_is_installed_again() {
    let world = World::new();
    world.forbid("services");
    world.release("app", &format!("{{install: {{{}}}, {FAILING}}}", retry("1h")));
    world.retrying("app", 1);
    world.run("helm uninstall app").stdout();
    world.allow("services");
    assert_eq!(world.request("HelmRelease", "app", &[]).verdict("Ready"), "True/InstallSucceeded");
}

#[test]
fn reinstall_uninstalls_a_failed_first_install_but_spares_what_was_there_before() {
    let world = World::new();
    world.forbid("services");
    world.apply(
        "{apiVersion: v1, kind: Secret, metadata: {name: older}, stringData: {precious: data}}",
    );
    let older = world.uid("Secret", "older");
    let values = "values: {service: true, objects: {older: {apiVersion: v1, kind: Secret}}}";
    world.annotated_release(
        "app",
        REINSTALL,
        &format!("{{install: {{{}}}, {values}}}", retry("1h")),
    );
    for attempt in [1, 2] {
        let release = world.until("app", |it| {
            it.verdict("Remediated") == "True/UninstallSucceeded"
                && it.retry().is_some_and(|(n, _)| n == attempt)
        });
        assert_eq!(release.verdict("Released"), "False/InstallFailed");
        assert_eq!(world.history("app"), "");
        assert!(!world.exists("ConfigMap", "app"));
        assert_eq!(world.uid("Secret", "older"), older);
        world.nudge("app");
        assert_eq!(world.read("app").retry().unwrap().0, attempt);
        world.request("HelmRelease", "app", &[]);
    }
}

#[test]
fn reinstall_installs_again_after_the_interval_and_never_uninstalls_once_it_has_succeeded() {
    let world = World::new();
    world.forbid("services");
    world.annotated_release(
        "app",
        REINSTALL,
        &format!("{{install: {{{0}}}, upgrade: {{{0}}}, {FAILING}}}", retry("2s")),
    );
    let (_, due) = world.retrying("app", 2).retry().unwrap();
    world.allow("services");
    assert_eq!(world.ready("app").verdict("Ready"), "True/InstallSucceeded");
    assert_eq!(world.history("app"), "1 deployed");
    assert!(world.revisions("app")[0].updated >= due);

    let uid = world.uid("ConfigMap", "app");
    world.change("app", "values: {hooks: {check: {events: post-upgrade, job: fail}}}");
    world.retrying("app", 2);
    assert_eq!(world.uid("ConfigMap", "app"), uid);
}

#[test]
fn a_misspelt_install_retry_annotation_is_refused() {
    let world = World::new();
    world.annotated_release("app", "pawl.dev/install-retry: re-install", "{}");
    assert_contains(
        &world.unready("app", "InvalidAnnotation"),
        &["pawl.dev/install-retry", "reinstall or upgrade"],
    );
}
