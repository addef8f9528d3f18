//! Policies that cannot work say why, and delete nothing.

use super::trace::Trace;
use super::{KIND, policy};
use crate::support::{World, assert_contains};

#[test]
fn the_crd_refuses_what_makes_no_sense() {
    let world = World::new();
    world.govern("StatefulSet", "db", "etcd: {}");
    world.policy_says("db", "False/TargetNotFound", "StatefulSet");
    for (name, kind, spec, refusal) in [
        ("a", "StatefulSet", "{}", "set etcd, drain or both"),
        ("a", "Deployment", "etcd: {}", "need a StatefulSet"),
        ("a", "Deployment", "{drain: {}, updateStrategy: OnDelete}", "need a StatefulSet"),
        ("a", "Deployment", "drain: {fallback: SIGTERM}", "fallback needs markUnhealthy"),
        ("a", "Deployment", "drain: {gracefulShutdownDeleteDelaySeconds: -1}", "DelaySeconds"),
        (
            "a",
            "Deployment",
            "drain: {gracefulShutdownDeleteDelaySeconds: 9999999999}",
            "DelaySeconds",
        ),
        ("a", "Deployment", "drain: {markUnhealthy: {port: 70000, path: /}}", "port"),
        ("a", "Deployment", "drain: {markUnhealthy: {port: 80, path: '/a b'}}", "path"),
        ("db", "Deployment", "drain: {}", "targetRef is immutable"),
    ] {
        assert_contains(&world.try_apply(&policy(name, kind, "db", spec)).unwrap_err(), &[refusal]);
    }
    assert_contains(&world.run("pawl etcd status nobody").failure(), &["does not exist"]);
}

#[test]
fn a_target_that_cannot_be_served_gets_a_condition_and_keeps_its_pods() {
    let Some(world) = World::with_node() else { return };
    world.publish("proxy", "1.0.0");
    world.release(
        "web",
        "{chart: {spec: {chart: proxy}}, values: {kind: StatefulSet, replicas: 1}}",
    );
    world.ready("web");
    let trace = Trace::start(&world);
    world.govern("StatefulSet", "web", "etcd: {}");
    world.policy_says("web", "False/TargetNotEtcd", "spec.etcd.container");
    world.change("web", "values: {note: second}");
    world.waiting("web", "0 of 1 pods are updated");

    world.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant}}");
    world.run("kubectl create role read --verb get,list --resource statefulsets,pods").stdout();
    world
        .run(&format!(
            "kubectl create rolebinding read --role read --serviceaccount {}:tenant",
            world.namespace
        ))
        .stdout();
    for (spec, verdict, words) in [
        ("etcd: {container: proxy, port: 3080}", "False/TargetNotEtcd", ""),
        (
            "etcd: {container: proxy, certSecretRef: {name: absent}}",
            "False/AuthenticationFailed",
            "Secret absent",
        ),
        (
            "{etcd: {container: proxy}, serviceAccountName: tenant}",
            "False/AccessDenied",
            "pods/portforward",
        ),
        (
            "{drain: {}, serviceAccountName: tenant}",
            "False/ReconcileError",
            r#"cannot delete resource "pods""#,
        ),
    ] {
        world.govern("StatefulSet", "web", spec);
        world.policy_says("web", verdict, words);
    }

    world.try_apply(&policy("rival", "StatefulSet", "web", "drain: {}")).unwrap();
    world.policy_says("web", "False/ConflictingPolicies", "RolloutPolicy rival");
    world.policy_says("rival", "False/ConflictingPolicies", "RolloutPolicy web");
    assert_eq!(trace.deleted(&world), [0; 0]);
    world.delete(KIND, "web");
    world.ready_at("web", 2);
    assert_eq!(world.get("StatefulSet", "web")["spec"]["updateStrategy"]["type"], "OnDelete");
    world.delete("HelmRelease", "web");
    world.await_gone("HelmRelease", "web");
}

#[test]
fn a_deployment_that_is_recreated_is_refused() {
    let world = World::new();
    world.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 0, strategy: {type: Recreate}, \
          selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}}}",
    );
    world.govern("Deployment", "web", "drain: {gracefulShutdownDeleteDelaySeconds: 20}");
    world.policy_says("web", "False/UnsupportedStrategy", "Recreate");
}
