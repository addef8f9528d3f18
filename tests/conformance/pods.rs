//! Releases with real pods, on the node.

use crate::support::{World, assert_contains};

fn web(spec: &str) -> Option<World> {
    let world = World::with_node()?;
    world.publish("web", "1.0.0");
    world.release("web", &format!("{{chart: {{spec: {{chart: web}}}}, {spec}}}"));
    Some(world)
}

#[test]
fn a_web_server_is_installed_tested_upgraded_and_uninstalled() {
    let Some(world) = web("test: {enable: true}") else { return };
    let page = || world.run("kubectl exec deploy/web -- wget -qO- http://127.0.0.1:8080").stdout();
    assert_eq!(world.ready("web").verdict("Ready"), "True/TestSucceeded");
    assert_eq!(page(), "hello\n");
    assert_eq!(world.get("Job", "web-smoke")["status"]["succeeded"], 1);

    world.change("web", "values: {page: again, replicas: 2}");
    let release = world.ready_at("web", 2);
    assert_eq!(release.status()["history"][0]["testHooks"]["web-test"]["phase"], "Succeeded");
    assert_eq!(world.get("Deployment", "web")["status"]["availableReplicas"], 2);
    assert_eq!(page(), "again\n");

    world.delete("HelmRelease", "web");
    world.await_gone("HelmRelease", "web");
    assert!(!world.exists("Deployment", "web"));
}

#[test]
fn an_image_that_does_not_exist_is_named_and_rolled_back() {
    let Some(world) = web("upgrade: {timeout: 20s, remediation: {remediateLastFailure: true}}")
    else {
        return;
    };
    world.ready("web");
    world.change(
        "web",
        "values: {container: {image: 'localhost/busybox:missing', imagePullPolicy: Never}}",
    );
    assert_contains(
        world.stalled("web").message("Ready"),
        &["rollback", "Deployment/", "localhost/busybox:missing"],
    );
    assert_eq!(world.history("web"), "1 superseded, 2 failed, 3 deployed");
}

#[test]
fn a_pod_that_needs_a_late_secret_becomes_ready_by_itself_under_retry_and_by_a_reset_otherwise() {
    let needs_secret = "timeout: 3s, values: {container: {envFrom: [{secretRef: {name: late}}]}}, upgrade: {timeout: 2m}";
    let Some(world) = web(&format!(
        "{needs_secret}, install: {{strategy: {{name: RetryOnFailure, retryInterval: 1s}}}}"
    )) else {
        return;
    };
    world.release("manual", &format!("{{chart: {{spec: {{chart: web}}}}, {needs_secret}}}"));
    world.waiting("web", r#"secret "late" not found"#);
    assert_contains(world.stalled("manual").message("Stalled"), &["--reset"]);

    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: late}}");
    world.ready("web");
    assert_eq!(world.get("Job", "web-smoke")["status"]["succeeded"], 1);
    world.run("pawl reconcile hr manual --reset").stdout();
}

#[test]
fn while_it_waits_it_names_the_root_cause() {
    let Some(world) = web("timeout: 30m, values: {pod: {serviceAccountName: nobody}}") else {
        return;
    };
    let mut cases = vec![("web", r#"serviceaccount "nobody" not found"#)];
    for (name, values, cause) in [
        ("crash", "container: {command: [sh, -c, exit 42]}", "exit code 42"),
        (
            "schedule",
            "pod: {nodeSelector: {disk: none}}",
            "didn't match Pod's node affinity/selector",
        ),
        (
            "volume",
            "pod: {volumes: [{name: v, secret: {secretName: absent}}]}, container: {volumeMounts: [{name: v, mountPath: /v}]}",
            r#"secret "absent" not found"#,
        ),
    ] {
        world.release(
            name,
            &format!("{{chart: {{spec: {{chart: web}}}}, timeout: 30m, values: {{{values}}}}}"),
        );
        cases.push((name, cause));
    }
    for (name, cause) in cases {
        assert_contains(
            world.waiting(name, cause).message("Ready"),
            &[&format!("Deployment/{}/{name}", world.namespace)],
        );
    }
}

fn ordered_set(replicas: u8, probe: &str, round: u8, timeout: &str) -> String {
    let container = format!(
        "{{name: main, image: 'localhost/busybox:test', command: [sleep, '9999'], \
          readinessProbe: {{exec: {{command: ['{probe}']}}, periodSeconds: 1}}}}"
    );
    format!(
        "{{timeout: {timeout}, values: {{objects: {{db: {{apiVersion: apps/v1, kind: StatefulSet, spec: {{replicas: {replicas}, \
          selector: {{matchLabels: {{app: db}}}}, template: {{metadata: {{labels: {{app: db, round: '{round}'}}}}, \
          spec: {{terminationGracePeriodSeconds: 0, containers: [{container}]}}}}}}}}}}}}}}"
    )
}

#[test]
fn a_fix_reaches_a_stateful_set_whose_first_pod_came_with_the_failed_upgrade() {
    for first in ["{}".to_owned(), ordered_set(0, "false", 2, "5m")] {
        let Some(world) = World::with_node() else { return };
        world.release("app", &first);
        world.ready("app");
        world.change("app", &ordered_set(1, "false", 2, "1s"));
        world.stalled("app");
        world.until_object("Pod", "db-0", |_| true);
        world.change("app", &ordered_set(1, "true", 3, "5m"));
        world.ready_at("app", 3);
        assert_eq!(world.get("Pod", "db-0")["metadata"]["labels"]["round"], "3");
    }
}

#[test]
fn a_fix_or_a_rollback_reaches_an_ordered_stateful_set_whose_pod_never_turned_ready() {
    let Some(world) = World::with_node() else { return };
    let spec = |probe, round, timeout| ordered_set(2, probe, round, timeout);
    let rounds =
        || ["db-0", "db-1"].map(|pod| world.get("Pod", pod)["metadata"]["labels"]["round"].clone());
    let await_pod_of = |round: &str| {
        world.until_object("Pod", "db-1", |it| it.0["metadata"]["labels"]["round"] == round);
    };
    world.release("app", &spec("true", 1, "5m"));
    world.ready("app");
    world.change("app", &spec("false", 2, "1s"));
    world.stalled("app");
    await_pod_of("2");
    world.change("app", &spec("true", 3, "5m"));
    world.ready_at("app", 3);
    assert_eq!(rounds(), ["3", "3"]);
    assert_contains(
        &world.event("app", "PodReplaced"),
        &["/db-1 came from a revision that failed"],
    );

    world.change("app", &spec("false", 4, "1s"));
    world.stalled("app");
    await_pod_of("4");
    world.change(
        "app",
        "{upgrade: {remediation: {remediateLastFailure: true}}, rollback: {timeout: 5m}}",
    );
    world.until_object("HelmRelease", "app", |it| {
        it.verdict("Remediated") == "True/RollbackSucceeded"
    });
    assert_eq!(rounds(), ["3", "3"]);
}
