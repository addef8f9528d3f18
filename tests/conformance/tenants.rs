//! What a tenant cannot get at, and where a secret must not turn up.

use serde_json::json;

use crate::support::{World, assert_contains, eventually, yaml};

const PLANTED: &str = "planted-s3cret&value";

#[test]
fn lookup_sees_only_what_the_service_account_may() {
    let world = World::new();
    world.run("kubectl create serviceaccount tenant").stdout();
    world.grant("tenant", "configmaps, secrets");
    let peek = "{apiVersion: v1, kind: ConfigMap, data: {a: '{{ (lookup `v1` `ConfigMap` `default` `kube-root-ca.crt`).kind }}'}}";
    // The controller's own release reads it first, so a shared cache would hold it.
    world.release("trusted", &format!("values: {{objects: {{seen: {peek}}}}}"));
    world.ready("trusted");
    assert_eq!(world.get("ConfigMap", "seen")["data"]["a"], "ConfigMap");
    world.release(
        "app",
        &format!("{{serviceAccountName: tenant, values: {{objects: {{peek: {peek}}}}}}}"),
    );
    assert_contains(&world.unready("app", "InstallFailed"), &["forbidden", ":tenant"]);
    let hook = "hooks: {h: {events: pre-install, job: succeed}}";
    world.release("app", &format!("{{serviceAccountName: tenant, values: {{{hook}}}}}"));
    assert_contains(
        &world.unready("app", "InstallFailed"),
        &["jobs.batch", "forbidden", ":tenant"],
    );
}

#[test]
fn a_wait_tells_of_pods_only_to_an_account_that_may_list_them() {
    let Some(world) = World::with_node() else { return };
    world.publish("web", "1.0.0");
    world.grant("tenant", "secrets, deployments, services");
    let crash = "chart: {spec: {chart: web}}, values: {container: {command: [sh, -c, exit 42]}}";
    world.release("web", &format!("{{{crash}, serviceAccountName: tenant, timeout: 2s}}"));
    world.stalled("web");
    let retry = || world.request("HelmRelease", "web", &["resetAt"]).message("Ready").to_owned();
    eventually("the crash", || {
        json!(world.list("Pod")).to_string().contains(r#""exitCode":42"#).then_some(())
    });
    let blind = retry();
    assert!(blind.contains("Deployment/") && !blind.contains("exit code"), "{blind}");
    world.grant("tenant", "secrets, deployments, services, pods");
    eventually("the cause", || retry().contains("exit code 42").then_some(()));
}

#[test]
fn a_kubeconfig_may_run_no_program_read_no_file_and_skip_no_check() {
    let world = World::new();
    world.release("app", "kubeConfig: {secretRef: {name: remote}}");
    for (part, field, value) in [
        ("user", "exec", "{command: 'true'}"),
        ("user", "auth-provider", "{name: oidc, config: {}}"),
        ("user", "tokenFile", "/nonexistent"),
        ("user", "client-certificate", "/nonexistent"),
        ("user", "client-key", "/nonexistent"),
        ("cluster", "certificate-authority", "/nonexistent"),
        ("cluster", "insecure-skip-tls-verify", "true"),
    ] {
        let config = format!("{part}s: [{{name: a, {part}: {{{field}: {value}}}}}]");
        world.secret("remote", &[("value", config)]);
        let refused = world.request("HelmRelease", "app", &[]);
        assert_contains(refused.message("Ready"), &["kubeconfig", field]);
    }
}

#[test]
fn a_chart_or_a_workload_in_another_namespace_is_out_of_reach() {
    let world =
        World::with_flags(&["--default-service-account=tenant", "--no-cross-namespace-refs"]);
    world.release("app", "{chart: null, chartRef: {kind: HelmChart, namespace: default, name: a}}");
    assert_eq!(world.stalled("app").verdict("Stalled"), "True/AccessDenied");

    let govern = |target: &str| {
        world.try_apply(&yaml(&format!(
            "{{apiVersion: pawl.dev/v1alpha1, kind: RolloutPolicy, metadata: {{name: a}}, \
              spec: {{etcd: {{}}, targetRef: {{kind: StatefulSet, {target}}}}}}}"
        )))
    };
    assert_contains(&govern("name: a, namespace: default").unwrap_err(), &["targetRef.namespace"]);
    assert_contains(&govern("name: default/a").unwrap_err(), &["targetRef.name"]);
    govern("name: a").unwrap();
    let refused = world.until_object("RolloutPolicy", "a", |it| it.is("Ready", "False"));
    assert_contains(refused.message("Ready"), &["forbidden", ":tenant"]);
}

#[test]
fn a_planted_secret_is_in_no_log_event_status_metric_or_diff() {
    let world = World::new();
    world.apply(&format!("{{apiVersion: v1, kind: Secret, metadata: {{name: values}}, stringData: {{values.yaml: 'note: {PLANTED}'}}}}"));
    let from = "valuesFrom: [{kind: Secret, name: values}]";
    let mut seen = String::new();
    for (name, object) in [
        ("label", "{apiVersion: v1, kind: Secret, metadata: {labels: {a: '{{ .Values.note }}'}}}"),
        ("failure", "{apiVersion: v1, kind: Secret, data: {a: '{{ fail .Values.note }}'}}"),
        ("encoding", "{apiVersion: v1, kind: Secret, data: {a: '{{ .Values.note }}'}}"),
    ] {
        world.release(name, &format!("{{{from}, values: {{objects: {{o-{name}: {object}}}}}}}"));
        world.unready(name, "InstallFailed");
        for command in ["pawl diff hr", "pawl status hr", "kubectl get -o yaml hr"] {
            let ran = world.run(&format!("{command} {name}"));
            seen += &(ran.out + &ran.err);
        }
    }
    assert_contains(&seen, &["***"]);
    // A new name uninstalls the old release first.
    let hook = "{apiVersion: v1, kind: Secret, metadata: {annotations: {helm.sh/hook: pre-delete}, labels: {a: '{{ .Values.note }}'}}}";
    world.release("renamed", &format!("{{{from}, values: {{objects: {{farewell: {hook}}}}}}}"));
    world.ready("renamed");
    world.change("renamed", "releaseName: other");
    let refused = world.until("renamed", |it| it.message("Ready").contains("farewell"));
    assert_contains(refused.message("Ready"), &["***"]);
    seen += &refused.status().to_string();
    seen += &world.run("kubectl get events -o yaml").stdout();
    seen += &world.controller.log();
    seen += &world.controller.metrics();
    assert!(!seen.contains("s3cret"), "{seen}");
}
