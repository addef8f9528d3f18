//! It never needs a person to unstick it, and nothing queues behind a bad rollout.

use crate::support::{World, assert_contains, gate};

#[test]
fn an_interrupted_upgrade_is_resumed_with_no_failure_counted_and_no_hook_run_again() {
    let world = World::new();
    world.release(
        "app",
        "{timeout: 30m, values: {hooks: {migrate: {events: pre-upgrade, job: succeed}}}}",
    );
    world.ready("app");
    world.change("app", &format!("values: {{objects: {{door: {}}}}}", gate(false)));
    world.waiting("app", "/door");
    let job = world.uid("Job", "migrate");
    world.controller.restart();
    crate::support::eventually("the resumption", || {
        world.controller.log().contains(r#""step":"Resume""#).then_some(())
    });
    world.open_until("door", "app", |release| release.is("Ready", "True"));
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");
    assert_eq!(world.uid("Job", "migrate"), job);
    assert!(world.read("app").status()["failures"].is_null());
}

#[test]
fn after_a_restart_it_still_knows_its_rollback_target() {
    let world = World::new();
    world.release("app", "{timeout: 30m, upgrade: {remediation: {remediateLastFailure: true}}}");
    world.ready("app");
    world.change(
        "app",
        "values: {note: second, hooks: {check: {events: post-upgrade, job: manual}}}",
    );
    world.waiting("app", "/check");
    let job = world.uid("Job", "check");
    world.controller.kill();
    let now = format!("'{:.0}'", jiff::Timestamp::now());
    let failed =
        "[{type: FailureTarget, status: 'True'}, {type: Failed, status: 'True', reason: Broke}]";
    world.patch_status("Job", "check", &format!("{{startTime: {now}, conditions: {failed}}}"));
    world.controller.restart();
    assert_contains(world.stalled("app").message("Ready"), &["rollback", "Broke"]);
    assert_eq!(world.history("app"), "1 superseded, 2 failed, 3 deployed");
    assert_eq!(world.uid("Job", "check"), job);
}

#[test]
fn a_failure_that_never_reached_the_status_is_counted_once() {
    let world = World::new();
    world.forbid("services");
    world.release("app", "{install: {strategy: {name: RetryOnFailure}}, values: {service: true}}");
    let scheduled = world.retrying("app", 1).retry();
    world.controller.kill();
    world.patch_status(
        "HelmRelease",
        "app",
        "{conditions: null, history: null, failures: null, installFailures: null}",
    );
    world.controller.restart();
    assert_eq!(world.retrying("app", 1).retry(), scheduled);
    assert_eq!(world.history("app"), "1 failed");
}

#[test]
fn an_interrupted_uninstall_is_finished_before_a_new_install() {
    let world = World::new();
    world.release("app", "values: {objects: {slow: {apiVersion: v1, kind: Secret, metadata: {finalizers: [pawl.test/hold]}}}}");
    world.ready("app");
    world.delete("HelmRelease", "app");
    world.waiting("app", "pawl.test/hold");
    world.controller.kill();
    world.patch("HelmRelease", "app", "metadata: {finalizers: null}");
    world.patch("Secret", "slow", "metadata: {finalizers: null}");
    assert_eq!(world.history("app"), "1 uninstalling");

    world.release("app", "values: {note: second}");
    world.controller.restart();
    assert_eq!(world.ready("app").verdict("Ready"), "True/InstallSucceeded");
    assert_eq!([world.history("app"), world.note("app")], ["1 deployed", "second"]);
}

#[test]
fn another_clients_pending_revision_gets_the_timeout_to_finish() {
    let world = World::new();
    // Helm 3 waits for no custom resource, but for a load balancer that never comes.
    let balancer = crate::support::yaml(
        "{apiVersion: v1, kind: Service, spec: {type: LoadBalancer, ports: [{port: 80}]}}",
    );
    let values =
        format!("objects.door={},objects.balancer={balancer}", crate::support::yaml(&gate(false)));
    let chart = world.repository.file("objects-1.0.0.tgz");
    let mut helm = std::process::Command::new("helm");
    helm.args([
        "install",
        "app",
        "--wait",
        "--timeout=30m",
        "-n",
        &world.namespace,
        "--set-json",
        &values,
    ])
    .arg(chart);
    let helm = crate::support::Process::start(helm.env("KUBECONFIG", crate::support::kubeconfig()));
    crate::support::eventually("helm to apply", || world.find("Gate", "door"));

    world.release("app", "timeout: 30m");
    world.waiting("app", "another client");
    drop(helm);
    assert_eq!(world.history("app"), "1 pending-install");

    world.change("app", "timeout: 1s");
    world.ready("app");
    assert_eq!(world.history("app"), "1 failed, 2 deployed");
    assert_contains(&world.event("app", "PendingRelease"), &["pending-install"]);
    assert!(!world.exists("Gate", "door"));
}

#[test]
fn new_values_end_the_wait_without_a_failure_or_a_rollback() {
    let world = World::new();
    world.apply(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: values}, data: {values.yaml: ''}}",
    );
    world.release("app", "{timeout: 30m, valuesFrom: [{kind: ConfigMap, name: values}], upgrade: {remediation: {retries: 1}}}");
    world.ready("app");
    world.change("app", &format!("values: {{objects: {{door: {}}}}}", gate(false)));
    world.waiting("app", "/door");
    world.patch("ConfigMap", "values", "data: {values.yaml: 'note: second'}");
    crate::support::eventually("the new values", || (world.note("app") == "second").then_some(()));
    world.publish("objects", "1.1.0");
    crate::support::eventually("the new chart", || {
        (world.get("ConfigMap", "app")["data"]["version"] == "1.1.0").then_some(())
    });
    world.change("app", "values: null");
    world.ready_at("app", 5);
    assert_eq!(world.history("app"), "1 superseded, 2 failed, 3 failed, 4 failed, 5 deployed");
    assert_eq!(world.reasons("app"), ["InstallSucceeded", "UpgradeSucceeded"]);
}

#[test]
fn a_running_hook_may_finish_before_the_fix_starts() {
    let world = World::new();
    world.release(
        "app",
        "{timeout: 30m, values: {hooks: {migrate: {events: pre-install, job: manual}}}}",
    );
    world.waiting("app", "/migrate");
    world.change("app", "values: {note: second, hooks: null}");
    world.request("HelmChart", &format!("{}-app", world.namespace), &[]);
    assert_eq!(world.history("app"), "1 pending-install");
    world.finish_job("migrate");
    world.ready("app");
    assert_eq!([world.history("app"), world.note("app")], ["1 failed, 2 deployed", "second"]);
}

#[test]
fn releases_that_wait_hold_up_nobody() {
    let world = World::with_flags(&["--concurrent=1"]);
    for index in 0..20 {
        world.release(
            &format!("stuck-{index}"),
            &format!("{{timeout: 30m, values: {{objects: {{door-{index}: {}}}}}}}", gate(false)),
        );
    }
    (0..20).for_each(|index| _ = world.waiting(&format!("stuck-{index}"), "/door"));
    world.release("healthy", "{}");
    world.ready("healthy");

    // Deleting one ends its wait, and uninstalls what it had applied.
    world.delete("HelmRelease", "stuck-0");
    world.await_gone("HelmRelease", "stuck-0");
    assert!(!world.exists("Gate", "door-0"));
}

#[test]
fn objects_and_fields_of_failed_attempts_are_pruned_and_history_stays_bounded() {
    let world = World::new();
    let policy = "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}}";
    let secret = |labels: &str| {
        format!("{{apiVersion: v1, kind: Secret, metadata: {{labels: {{{labels}}}}}}}")
    };
    let upgrade = "upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1h}, serverSideApply: disabled}, install: {serverSideApply: false}, maxHistory: 3";
    world.forbid("services");
    world.release("app", &format!("{{{upgrade}, values: {{objects: {{s: {}}}}}}}", secret("")));
    world.ready("app");
    world.release(
        "app",
        &format!(
            "{{{upgrade}, values: {{service: true, objects: {{a: {policy}, s: {}}}}}}}",
            secret("added: field")
        ),
    );
    world.retrying("app", 1);
    // These fail before they get to prune, while the revision that made `a` drops out of the history.
    world.change("app", "values: {objects: {a: null}}");
    world.retrying("app", 1);
    (0..49).for_each(|_| _ = world.request("HelmRelease", "app", &[]));
    let release = world.retrying("app", 50);
    assert_eq!(release.status()["history"].as_array().unwrap().len(), 5);
    assert_eq!(world.history("app"), "1 deployed, 51 failed, 52 failed");
    assert!(world.exists("NetworkPolicy", "a"));

    world.release(
        "app",
        &format!("{{{upgrade}, values: {{objects: {{b: {policy}, s: {}}}}}}}", secret("")),
    );
    world.ready("app");
    assert_eq!(["a", "b"].map(|name| world.exists("NetworkPolicy", name)), [false, true]);
    assert!(world.get("Secret", "s")["metadata"]["labels"]["added"].is_null());
}

#[test]
fn a_stored_manifest_with_a_removed_api_version_blocks_nothing() {
    let world = World::new();
    let ingress = "{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}";
    for name in ["upgraded", "deleted"] {
        world.release(name, &format!("values: {{objects: {{{name}: {ingress}}}}}"));
        world.ready(name);
        world.edit_stored_revision(name, 1, |json| {
            json.replace("apiVersion: networking.k8s.io/v1", "apiVersion: extensions/v1beta1")
        });
    }
    let uid = world.uid("Ingress", "upgraded");
    world.change("upgraded", "values: {note: second}");
    world.ready_at("upgraded", 2);
    assert_eq!(world.uid("Ingress", "upgraded"), uid);
    world.delete("HelmRelease", "deleted");
    world.await_gone("HelmRelease", "deleted");
    assert!(!world.exists("Ingress", "deleted"));
}

#[test]
fn a_release_too_large_for_its_secret_is_slimmed_or_fails_before_any_change() {
    let world = World::new();
    world.repository.publish_edited("objects", "2.0.0", |chart| {
        let mut noise = vec![0; 900 << 10];
        aws_lc_rs::rand::fill(&mut noise).unwrap();
        std::fs::write(chart.join("noise.bin"), noise).unwrap();
        let template = "{{ if .Values.embed }}{apiVersion: v1, kind: Secret, metadata: {name: big}, data: {a: {{ .Files.Get `noise.bin` | b64enc }}}}{{ end }}";
        std::fs::write(chart.join("templates/big.yaml"), template).unwrap();
    });
    world.refresh_index();
    world.release("app", "{}");
    world.ready("app");
    assert_contains(&world.run("helm list").stdout(), &["objects-2.0.0"]);
    assert_contains(&world.run("helm get manifest app").stdout(), &["kind: ConfigMap"]);

    world.change("app", "values: {embed: true, note: second}");
    assert_contains(
        &world.unready("app", "UpgradeFailed"),
        &["a Secret holds 1024 KiB", "objects/templates/big.yaml (1200 KiB)"],
    );
    assert_eq!([world.history("app"), world.note("app")], ["1 deployed", "first"]);
}
