//! What a tenant cannot get at, and where a secret must not turn up.

use crate::support::{World, assert_contains};

const PLANTED: &str = "planted-s3cret&value";

#[test]
fn lookup_sees_only_what_the_service_account_may() {
    let world = World::new();
    world.run("kubectl create serviceaccount tenant").stdout();
    world.run("kubectl create role own --verb=* --resource=configmaps,secrets").stdout();
    world
        .run(&format!(
            "kubectl create rolebinding own --role=own --serviceaccount={}:tenant",
            world.namespace
        ))
        .stdout();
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
    seen += &world.run("kubectl get events -o yaml").stdout();
    seen += &world.controller.log();
    seen += &String::from_utf8(
        world.download(&format!("{}/metrics", world.controller.url("metrics"))).1,
    )
    .unwrap();
    assert!(!seen.contains("s3cret"), "{seen}");
}
