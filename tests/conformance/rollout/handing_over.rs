//! Who replaces the pods: pawl, or Kubernetes. A long `minReadySeconds` holds pawl after one pod.

use serde_json::{Value, json};

use super::etcd::{Etcd, Login};
use super::trace::{Trace, Watch};
use super::{KIND, ON_DELETE, policy};
use crate::support::{Git, World, assert_contains, eventually};

fn strategy(world: &World) -> Value {
    world.get("StatefulSet", "db")["spec"]["updateStrategy"].clone()
}

/// pawl replaces the highest pod, Kubernetes the next, and pawl the rest.
pub(super) fn the_strategy_switches_both_ways(etcd: &Etcd, size: usize) {
    // The last rollout's status can name the same pod as this one's will.
    etcd.policy_says("db", "True/UpToDate", "");
    etcd.lead_from(0);
    let (top, next) = (size - 1, size - 2);
    let deleted = etcd.observe(None, |trace| {
        etcd.set(&format!(
            "note: switched, minReadySeconds: 3600, updateStrategy: {{rollingUpdate: {{partition: {next}}}}}"
        ));
        let settling = format!("db-{top} has not been Ready for long enough");
        etcd.policy_says("db", "Unknown/Progressing", &settling);
        assert_eq!(trace.deleted(etcd), [top]);

        // The chart's partition holds Kubernetes after one more.
        etcd.govern("StatefulSet", "db", "{etcd: {}, updateStrategy: RollingUpdate}");
        eventually("the switch", || {
            (strategy(etcd)["rollingUpdate"]["partition"] == next).then_some(())
        });
        etcd.set("minReadySeconds: 0");
        etcd.ready("db");
        let tally = format!("2 of {size} pods are updated; next: Kubernetes");
        etcd.policy_says("db", "Unknown/Progressing", &tally);
        etcd.prod("db");
        assert_eq!(trace.deleted(etcd), [top, next]);

        etcd.govern("StatefulSet", "db", "etcd: {}");
        trace.await_deletions(size);
        etcd.policy_says("db", "True/UpToDate", &format!("{size} of {size}"));
        etcd.await_note("switched");
    });
    assert_eq!(deleted, (0..size).rev().collect::<Vec<_>>());
}

#[test]
fn the_strategy_switches_both_ways_in_one_rollout_and_no_pod_is_repeated() {
    let Some(etcd) = Etcd::install("3.5", 3, Login::Password) else { return };
    the_strategy_switches_both_ways(&etcd, 3);
}

#[test]
fn a_suspended_policy_pauses_the_rollout_until_it_is_resumed() {
    let Some(etcd) = Etcd::install("3.5", 3, Login::Password) else { return };
    etcd.policy_says("db", "True/UpToDate", "");
    for verb in ["reconcile", "suspend", "resume"] {
        etcd.run(&format!("pawl {verb} rolloutpolicy db")).stdout();
    }
    assert_contains(&etcd.run("pawl get rolloutpolicies").stdout(), &["db", "3 of 3 pods"]);
    let trace = Trace::start(&etcd);

    etcd.run("pawl suspend rolloutpolicy db").stdout();
    etcd.set("note: second");
    eventually("the new revision", || {
        let status = etcd.get("StatefulSet", "db")["status"].clone();
        (status["updateRevision"] != status["currentRevision"]).then_some(())
    });
    etcd.until_object("HelmRelease", "db", |it| it.message("Ready").contains("it is suspended"));
    etcd.prod("db");
    assert_eq!(trace.deleted(&etcd), [0; 0]);
    assert_eq!(strategy(&etcd).to_string(), ON_DELETE);
    let page = etcd.run("pawl status rolloutpolicy db").stdout();
    assert_contains(&page, &["RolloutPolicy:", "it is suspended"]);

    etcd.patch(KIND, "db", "spec: {suspend: false}");
    etcd.await_note("second");
    assert_eq!(trace.deleted(&etcd).len(), 3);
}

#[test]
fn a_rollout_outlasts_a_timeout_waits_for_a_new_learner_and_is_handed_back() {
    let Some(etcd) = Etcd::install("3.4", 3, Login::MutualTls) else { return };
    etcd.lead_from(2);
    let trace = Trace::start(&etcd);
    etcd.change(
        "db",
        "{upgrade: {timeout: 2s, strategy: {name: RetryOnFailure, retryInterval: 15s}}, \
          values: {note: second, minReadySeconds: 3600}}",
    );
    etcd.policy_says("db", "Unknown/Progressing", "db-1 has not been Ready for long enough");
    etcd.retrying("db", 1);

    let learner =
        json!({ "peerURLs": [format!("http://{}:2380", etcd.gateway.host(3))], "isLearner": true });
    let id = etcd.gateway.call(2, "cluster/member/add", &learner)["member"]["ID"].clone();
    etcd.set("replicas: 4, minReadySeconds: 0");
    etcd.until_object(KIND, "db", |it| {
        let member = &it.status()["members"][3];
        member["role"] == "Learner" && member["state"] == "Healthy"
    });
    etcd.gateway.call(2, "cluster/member/promote", &json!({ "ID": id }));
    trace.await_deletions(3);
    etcd.await_note("second");
    assert_eq!(trace.deleted(&etcd), [1, 0, 2]);

    etcd.change("db", "{upgrade: null, values: {note: third, minReadySeconds: 3600}}");
    etcd.policy_says("db", "Unknown/Progressing", "1 of 4 pods are updated");
    etcd.delete(KIND, "db");
    etcd.await_gone(KIND, "db");
    let set = etcd.get("StatefulSet", "db");
    assert_eq!(set["spec"]["updateStrategy"]["type"], "RollingUpdate");
    assert!(set["metadata"]["annotations"]["pawl.dev/original-update-strategy"].is_null());
    etcd.set("minReadySeconds: 0");
    trace.await_deletions(5);
}

#[test]
fn a_lone_member_is_replaced_with_a_warning_and_no_apply_puts_rolling_update_back() {
    let Some(etcd) = Etcd::install("3.5", 1, Login::Plain) else { return };
    let (sets, pods) =
        (Watch::start(&etcd, "StatefulSet", [".spec.updateStrategy"]), Trace::start(&etcd));
    etcd.change("db", "{driftDetection: {mode: enabled}, values: {note: second}}");
    etcd.await_note("second");
    assert_contains(&etcd.policy_event("QuorumNotKept"), &["1 voter", "db-0"]);
    assert_eq!(etcd.request("HelmRelease", "db", &[]).verdict("Drifted"), "False/NoDriftDetected");
    assert!(!etcd.reasons("db").contains(&"DriftDetected".to_owned()));
    etcd.run("pawl diff hr db").stdout();

    etcd.patch("StatefulSet", "db", "spec: {minReadySeconds: 1}");
    etcd.nudge("db");
    etcd.event("db", "DriftCorrected");

    etcd.change("db", "{upgrade: {timeout: 2s, remediation: {remediateLastFailure: true}}, values: {version: missing}}");
    assert_contains(etcd.stalled("db").message("Ready"), &["rollback"]);
    etcd.policy_says("db", "True/UpToDate", "");
    let replaced = pods.deleted(&etcd).len();

    etcd.patch("HelmRelease", "db", "metadata: {annotations: {pawl.dev/recreate: enabled}}");
    etcd.change("db", "{upgrade: null, values: {version: '3.5', storage: 128Mi}}");
    etcd.await_note("second");
    let reported = etcd.until_object(KIND, "db", |it| it.is("Drifted", "True"));
    assert_contains(reported.message("Drifted"), &["data-db-0", "64Mi", "128Mi"]);
    assert_eq!(pods.deleted(&etcd).len(), replaced);
    assert!(sets.states().iter().all(|[strategy]| strategy == ON_DELETE));
}

#[test]
fn a_kustomization_applies_on_delete_and_waits_for_the_pods() {
    let Some(world) = World::with_node() else { return };
    let set = |note: &str| {
        format!(
            "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{selector: {{matchLabels: {{app: db}}}}, \
              template: {{metadata: {{labels: {{app: db, note: {note}}}}}, spec: {{terminationGracePeriodSeconds: 1, \
              containers: [{{name: main, image: 'localhost/busybox:test', command: [sleep, inf]}}]}}}}}}}}"
        )
    };
    let (git, namespace) = (Git::serve(), &world.namespace);
    let synced = |files: &[(&str, &str)]| {
        let revision = format!("master@sha1:{}", git.commit(files));
        world.request("GitRepository", "repo", &[]);
        world.until_object("Kustomization", "app", |it| {
            it.status()["lastAppliedRevision"] == revision
        });
    };
    world.apply(&format!(
        "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {{name: repo}}, spec: {{url: '{}', interval: 1h}}}}\n---\n\
         {{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {{name: app}}, spec: {{interval: 1h, prune: true, \
           targetNamespace: {namespace}, sourceRef: {{kind: GitRepository, name: repo}}, healthChecks: [{{kind: StatefulSet, name: db}}]}}}}",
        git.url
    ));
    synced(&[("set.yaml", &set("first"))]);

    let sets = Watch::start(
        &world,
        "StatefulSet",
        [".spec.updateStrategy", ".spec.template.metadata.labels.note"],
    );
    let policy =
        policy("db", "StatefulSet", "db", "drain: {gracefulShutdownDeleteDelaySeconds: 2}")
            .to_string();
    synced(&[("set.yaml", &set("second")), ("policy.yaml", &policy)]);
    assert_eq!(world.get("Pod", "db-0")["metadata"]["labels"]["note"], "second");
    assert_contains(&world.policy_event("PodDeleted"), &["db-0"]);
    let mut changed = sets.states();
    changed.retain(|[_, note]| note == "second");
    assert!(!changed.is_empty() && changed.iter().all(|[strategy, _]| strategy == ON_DELETE));

    let generation = world.get("StatefulSet", "db")["metadata"]["generation"].clone();
    synced(&[("policy.yaml", &format!("{policy}\n"))]);
    assert_eq!(world.get("StatefulSet", "db")["metadata"]["generation"], generation);
}
