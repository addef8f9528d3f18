//! The options of install, upgrade, rollback, test and uninstall.

use crate::support::{Repository, World, assert_contains, gate, yaml};

const MANUAL_JOB: &str = "{apiVersion: batch/v1, kind: Job, spec: {parallelism: 0, template: {spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}}}";
const EVERY_EVENT: &str =
    "hooks: {hook: {events: 'pre-install,pre-upgrade,pre-rollback,pre-delete'}}";

/// Installs, fails an upgrade by a quota, and rolls back.
fn roll_back(world: &World, name: &str, spec: &str) -> crate::support::Resource {
    world.release(name, spec);
    world.ready(name);
    world.change(
        name,
        "{upgrade: {remediation: {remediateLastFailure: true}}, values: {service: true}}",
    );
    world.stalled(name)
}

#[test]
fn hooks_can_be_disabled_for_each_action() {
    let world = World::new();
    world.forbid("services");
    let options = ["install", "upgrade", "rollback", "uninstall"]
        .map(|action| format!("{action}: {{disableHooks: true}}"))
        .join(", ");
    roll_back(&world, "app", &format!("{{{options}, values: {{{EVERY_EVENT}}}}}"));
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert!(!world.exists("ConfigMap", "hook"));
}

#[test]
fn waiting_can_be_disabled_altogether_or_for_jobs() {
    let world = World::new();
    world.forbid("services");
    for (name, option, object) in
        [("all", "disableWait", gate(false)), ("jobs", "disableWaitForJobs", MANUAL_JOB.to_owned())]
    {
        let options = ["install", "upgrade", "rollback"]
            .map(|action| format!("{action}: {{{option}: true}}"))
            .join(", ");
        let release = roll_back(
            &world,
            name,
            &format!("{{timeout: 30m, {options}, values: {{objects: {{{name}: {object}}}}}}}"),
        );
        assert_eq!(release.verdict("Remediated"), "True/RollbackSucceeded");
        world.change(name, "values: {service: false, note: second}");
        world.ready(name);
    }
    world.release("waits", &format!("values: {{objects: {{waits: {MANUAL_JOB}}}}}"));
    world.waiting("waits", "the job has not completed");
}

#[test]
fn each_action_has_its_own_timeout() {
    let world = World::new();
    let (door, hook) = (gate(false), "hooks: {slow: {events: 'test,pre-delete', job: manual}}");
    let timeouts = "timeout: 30m, install: {timeout: 1s}, upgrade: {timeout: 1100ms}, rollback: {timeout: 1200ms}, uninstall: {timeout: 1400ms}";
    world.release("app", &format!("{{{timeouts}, values: {{objects: {{door: {door}}}, {hook}}}}}"));
    assert_contains(&world.unready("app", "InstallFailed"), &["timed out after 1s"]);
    world.change("app", "upgrade: {disableWait: true}");
    world.ready("app");
    world.change("app", "test: {enable: true, timeout: 1300ms, ignoreFailures: true}");
    assert_contains(&world.event("app", "TestFailed"), &["timed out after 1.3s"]);
    world.change("app", "{upgrade: {disableWait: false, remediation: {remediateLastFailure: true}}, values: {note: second}}");
    let release = world.stalled("app");
    assert_eq!(release.verdict("Remediated"), "False/RollbackFailed");
    assert_contains(release.message("Ready"), &["timed out after 1.2s", "timed out after 1.1s"]);
    world.delete("HelmRelease", "app");
    assert_contains(&world.event("app", "UninstallFailed"), &["timed out after 1.4s"]);

    // A hook that keeps a release from being deleted can be switched off.
    world.change("app", "uninstall: {disableHooks: true}");
    world.await_gone("HelmRelease", "app");
}

#[test]
fn cleanup_on_fail_deletes_what_the_failed_action_created() {
    let world = World::new();
    let (secret, jammed) = (
        "{apiVersion: v1, kind: Secret}",
        "{apiVersion: pawl.test/v1, kind: Gate, status: {conditions: [{type: Stalled, status: 'True'}]}}",
    );
    let options = "install: {disableWait: true}, upgrade: {cleanupOnFail: true, remediation: {remediateLastFailure: true}}, rollback: {cleanupOnFail: true}";
    world.release(
        "app",
        &format!("{{{options}, values: {{objects: {{old: {secret}, door: {jammed}}}}}}}"),
    );
    world.ready("app");
    world.change(
        "app",
        &format!(
            "{{upgrade: {{remediation: null}}, values: {{objects: {{old: null, new: {secret}}}}}}}"
        ),
    );
    world.stalled("app");
    assert!(!world.exists("Secret", "new") && world.exists("Gate", "door"));
    world.change("app", "upgrade: {remediation: {remediateLastFailure: true}}");
    assert_eq!(world.stalled("app").verdict("Remediated"), "False/RollbackFailed");
    assert!(!world.exists("Secret", "old"));
}

#[test]
fn options_for_client_side_apply_reach_the_same_end_state() {
    let world = World::new();
    world.forbid("services");
    let options = "install: {serverSideApply: false, replace: true}, upgrade: {serverSideApply: disabled, force: true}, rollback: {serverSideApply: disabled, force: true, recreate: true}";
    assert_eq!(
        roll_back(&world, "app", &format!("{{{options}}}")).verdict("Remediated"),
        "True/RollbackSucceeded"
    );
    assert_eq!(world.get("ConfigMap", "app")["metadata"]["managedFields"][0]["operation"], "Apply");
}

#[test]
fn without_openapi_validation_unknown_fields_are_dropped() {
    let world = World::new();
    let service = "{apiVersion: v1, kind: Service, typo: 1, spec: {clusterIP: None, ports: [{port: 80, nmae: a}]}}";
    world.release(
        "app",
        &format!(
            "{{install: {{disableOpenAPIValidation: true}}, values: {{objects: {{s: {service}}}}}}}"
        ),
    );
    world.ready("app");
    assert_eq!(world.get("Service", "s")["spec"]["ports"][0]["port"], 80);
    world.change("app", "values: {objects: {s: {typo: 2}}}");
    assert_contains(&world.unready("app", "UpgradeFailed"), &["not declared in schema"]);
    world.change("app", "upgrade: {disableOpenAPIValidation: true}");
    world.ready("app");
}

#[test]
fn uninstall_can_keep_history_orphan_dependents_and_not_wait() {
    let world = World::new();
    let slow = "{apiVersion: v1, kind: Secret, metadata: {finalizers: [pawl.test/hold]}}";
    let options = "uninstall: {keepHistory: true, disableWait: true, deletionPropagation: orphan}, timeout: 30m";
    world.release("app", &format!("{{{options}, values: {{objects: {{slow: {slow}}}}}}}"));
    world.ready("app");
    let owner = format!(
        "{{apiVersion: v1, kind: ConfigMap, name: app, uid: {}}}",
        world.uid("ConfigMap", "app")
    );
    world.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: dependent, ownerReferences: [{owner}]}}}}"));
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    world.await_gone("ConfigMap", "app");
    assert!(world.get("Secret", "dependent")["metadata"]["ownerReferences"].is_null());
    assert_eq!(world.history("app"), "1 uninstalled");

    world.release("app", "{}");
    assert_eq!(world.ready("app").verdict("Ready"), "True/InstallSucceeded");
    assert_eq!(world.history("app"), "1 uninstalled, 2 deployed");
}

#[test]
fn crds_are_created_left_or_replaced_by_policy_and_never_deleted() {
    let world = World::new();
    let group = format!("{}.widgets.test", world.namespace);
    for (version, edition) in [("1.0.0", "first edition"), ("2.0.0", "second edition")] {
        world.repository.publish_edited("crds", version, |chart| {
            ["crds/widgets.yaml", "templates/widget.yaml"].iter().for_each(|file| {
                Repository::replace_in(&chart.join(file), "widgets.pawl.test", &group)
            });
            Repository::replace_in(&chart.join("crds/widgets.yaml"), "first edition", edition);
        });
    }
    world.refresh_index();
    let name = format!("widgets.{group}");
    let edition = || {
        world.find("CustomResourceDefinition", &name).map(|crd| {
            crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"].clone()
        })
    };
    for (release, install) in [("old-way", "{skipCRDs: true}"), ("skips", "{crds: Skip}")] {
        world
            .release(release, &format!("{{chart: {{spec: {{chart: crds}}}}, install: {install}}}"));
        world.ready(release);
    }
    assert_eq!(edition(), None);

    world.release("app", "chart: {spec: {chart: crds, version: 1.0.0}}");
    assert_contains(
        &world.ready("app").status()["inventory"].to_string(),
        &[&format!("_{name}_"), "_Widget"],
    );
    let server =
        yaml(&world.run("kubectl version -o json").stdout())["serverVersion"]["gitVersion"].clone();
    assert_eq!(
        yaml(&world.run(&format!("kubectl get {name} app -o json")).stdout())["metadata"]["annotations"]
            ["kube-version"],
        server
    );

    world.change("app", "chart: {spec: {version: 2.0.0}}");
    world.ready_at("app", 2);
    assert_contains(&world.event("app", "CRDsOutdated"), &[&name, "CreateReplace"]);
    assert_eq!(edition().unwrap(), "first edition");
    world.change("app", "{upgrade: {crds: CreateReplace}, values: {again: true}}");
    world.ready_at("app", 3);
    world.delete("HelmRelease", "app");
    world.await_gone("HelmRelease", "app");
    assert_eq!(edition().unwrap(), "second edition");
}

#[test]
fn health_check_expressions_judge_custom_resources() {
    let world = World::new();
    let check = "{apiVersion: pawl.test/v1, kind: Gate, inProgress: 'status.state == \"moving\"', failed: 'status.state == \"jammed\"', current: 'status.state != \"shut\"'}";
    for name in ["good", "bad"] {
        world.release(name, &format!("{{timeout: 30m, healthCheckExprs: [{check}], values: {{objects: {{{name}: {{apiVersion: pawl.test/v1, kind: Gate}}}}}}}}"));
        world.waiting(name, "cannot be evaluated");
    }
    for (state, words) in
        [("moving", "inProgress expression is true"), ("shut", "current expression is false")]
    {
        world.patch("Gate", "good", &format!("status: {{state: {state}}}"));
        world.waiting("good", words);
    }
    world.patch("Gate", "good", "status: {state: open}");
    world.patch("Gate", "bad", "status: {state: jammed}");
    world.ready("good");
    assert_contains(&world.unready("bad", "InstallFailed"), &["failed expression is true"]);

    world.release("typo", "healthCheckExprs: [{apiVersion: v1, current: 'a =='}]");
    assert_contains(
        &world.unready("typo", "InvalidCELExpression"),
        &["spec.healthCheckExprs[0].current"],
    );
}

#[test]
fn the_legacy_wait_ignores_custom_resources_and_is_the_default_with_helm3_defaults() {
    let values =
        format!("timeout: 30m, values: {{objects: {{door: {}}}, {EVERY_EVENT}}}", gate(false));
    for (flags, spec, hooks_are_labelled) in [
        (&[][..], "waitStrategy: {name: legacy},", true),
        (&["--feature-gates=UseHelm3Defaults=true"], "", false),
    ] {
        let world = World::with_flags(flags);
        world.release("app", &format!("{{{spec} {values}}}"));
        world.ready("app");
        assert_eq!(
            world.get("ConfigMap", "hook")["metadata"]["labels"].is_object(),
            hooks_are_labelled
        );
    }
}

const TESTS: &str = "hooks: {good: {events: test, job: succeed}, other: {events: test}, bad: {events: test, weight: 1, job: fail}}";

#[test]
fn tests_run_once_for_each_revision_as_filtered() {
    let world = World::new();
    world.release("app", &format!("values: {{{TESTS}}}"));
    world.ready("app");
    assert!(!world.exists("Job", "good"));
    let tested = |release: crate::support::Resource| {
        release.status()["history"][0]["testHooks"]
            .as_object()
            .unwrap()
            .keys()
            .cloned()
            .collect::<Vec<_>>()
    };
    world.change("app", "test: {enable: true, filters: [{name: bad, exclude: true}]}");
    assert_eq!(tested(world.ready_at("app", 1)), ["good", "other"]);
    let uid = world.uid("Job", "good");
    assert_eq!(world.request("HelmRelease", "app", &[]).verdict("Ready"), "True/TestSucceeded");
    assert_eq!(world.uid("Job", "good"), uid);
    world.change("app", "{test: {filters: [{name: other}]}, values: {note: second}}");
    assert_eq!(tested(world.ready_at("app", 2)), ["other"]);
    world.change("app", "test: {enable: false}");
    assert_eq!(world.ready("app").verdict("TestSuccess"), "");
}

#[test]
fn a_failed_test_is_a_failure_of_its_action_unless_it_is_ignored() {
    let last = "remediation: {remediateLastFailure: true}";
    let ignoring = "remediation: {remediateLastFailure: true, ignoreTestFailures: true}";
    let cases = [
        (format!("install: {{{last}}}"), "", "False/UninstallSucceeded"),
        (
            format!("install: {{{ignoring}}}, upgrade: {{{ignoring}}}"),
            "1 superseded, 2 deployed",
            "False/TestFailed",
        ),
        (
            format!("install: {{{ignoring}}}, upgrade: {{{last}}}"),
            "1 superseded, 2 deployed",
            "False/TestFailed",
        ),
        (
            format!("test: {{enable: true, ignoreFailures: true}}, install: {{{last}}}"),
            "1 superseded, 2 deployed",
            "True/UpgradeSucceeded",
        ),
    ];
    for (options, history, ready) in cases {
        let world = World::new();
        world
            .release("app", &format!("{{test: {{enable: true}}, {options}, values: {{{TESTS}}}}}"));
        let rested = || {
            world.until("app", |it| {
                it.status()["observedGeneration"] == it.0["metadata"]["generation"]
            })
        };
        if rested().verdict("Remediated").is_empty() {
            world.change("app", "values: {note: second}");
        }
        let release = rested();
        assert_eq!(
            [world.history("app"), release.verdict("Ready"), release.verdict("TestSuccess")],
            [history, ready, "False/TestFailed"],
            "{options}"
        );
    }
}

#[test]
fn a_failed_test_of_an_upgrade_is_rolled_back_or_retried() {
    let world = World::new();
    for (name, upgrade) in [
        ("back", "remediation: {remediateLastFailure: true}"),
        ("again", "strategy: {name: RetryOnFailure, retryInterval: 1s}"),
    ] {
        world.release(name, &format!("{{test: {{enable: true}}, upgrade: {{{upgrade}}}}}"));
        world.ready(name);
        world.change(name, &format!("values: {{hooks: {{{name}: {{events: test, job: fail}}}}}}"));
    }
    assert_contains(world.stalled("back").message("Ready"), &["rollback", "Helm test failed"]);
    assert_eq!(world.history("back"), "1 superseded, 2 superseded, 3 deployed");
    assert_eq!(world.retrying("again", 2).verdict("Ready"), "False/TestFailed");
}
