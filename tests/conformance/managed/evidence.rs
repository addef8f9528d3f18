//! pawl claims, and restores by itself, only what it has just seen.

use std::sync::{Arc, RwLock};

use serde_json::json;

use super::ledger::Ledger;
use super::{KIND, Managed, backup};
use crate::support::node::{NEXT_ETCD_IMAGE, PAWL_IMAGE};
use crate::support::{assert_contains, eventually, keep_looking, versions};

#[test]
fn authentication_is_restored_and_a_controller_that_was_away_restores_nothing_unasked() {
    let Some(s3) = super::start_s3() else { return };
    // With this period, no delta is due at which the change could be noticed.
    let spec = format!("replicas: 1, backup: {{{}, deltaPeriod: 1h}}", super::store(&s3, "main"));
    let Some(etcd) = Managed::start(&spec) else { return };
    let etcdctl = |line: &str| keep_looking(|| etcd.etcdctl(line));
    let fulls = || s3.backups("main").iter().filter(|name| name.contains("/full-")).count();
    for line in ["user add root:a", "user grant-role root root", "user add app:b", "put private x"]
    {
        etcdctl(line);
    }
    // The switch alone must bring another snapshot.
    etcd.run("pawl etcd snapshot main").stdout();
    let before = fulls();
    etcdctl("auth enable");
    eventually("a snapshot", || (fulls() > before).then_some(()));
    // The status may still be from before the switch.
    eventually("a current backup", || etcd.look().is("BackedUp", "True").then_some(()));

    etcd.set("suspend: true");
    etcd.once(|it| it.verdict("BackedUp") == "Unknown/Unchecked");
    etcd.set("suspend: false");
    etcd.once(|it| it.is("BackedUp", "True"));

    etcd.controller.kill();
    let timeline = etcd.shard()["timeline"].take();
    etcd.destroy(&[0]);
    let _next = etcd.another_controller(&[&format!("--agent-image={}", *PAWL_IMAGE)]);
    let stopped = etcd.says("False/RestoreFailed");
    assert_contains(stopped.message("Ready"), &["did not see etcd", "pawl etcd restore main"]);
    assert_eq!(stopped.verdict("BackedUp"), "Unknown/Unchecked");

    // Only the status now tells that there has been data.
    etcd.delete("ConfigMap", "main-record");
    etcd.says("False/QuorumLost");
    assert_eq!(etcd.look().status()["shards"][0]["timeline"], timeline);
    assert_eq!(etcd.count(0, "data"), 0);

    assert_contains(
        &etcd.run("pawl etcd restore main --yes").stderr(),
        &["The newest write in the backup is revision 2, saved ", "on timeline 0002-"],
    );
    assert_eq!(etcdctl("get private"), "private\nx\n");
    assert_contains(&etcd.etcdctl("get private --user=app:b").unwrap_err(), &["permission denied"]);
    let restored = eventually("the event", || etcd.told("Restored").pop());
    assert_contains(&restored, &["all writes up to revision 2", "later ones may be lost"]);
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn a_frozen_agent_turns_the_condition_and_is_restarted() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&backup(&s3)) else { return };
    let ledger = Ledger::start(&etcd);
    etcd.once(|it| it.is("BackedUp", "True"));
    let pod = etcd.pod(etcd.leader());
    etcd.signal_container(&pod, "STOP");
    assert_contains(
        etcd.once(|it| it.is("BackedUp", "False")).message("BackedUp"),
        &["no leader's agent answers"],
    );
    etcd.until_object("Pod", &pod, |pod| pod.status()["containerStatuses"][0]["restartCount"] == 1);
    etcd.once(|it| it.is("Ready", "True") && it.is("BackedUp", "True"));
    ledger.await_saved(&s3);
    ledger.assert_whole(&etcd);
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn without_a_liveness_probe_a_frozen_agents_pod_is_replaced() {
    // An image by another name than the controller's own may hold an agent that lacks /livez.
    let Some(etcd) = Managed::prepare() else { return };
    etcd.controller.kill();
    let _other = etcd.another_controller(&["--agent-image=localhost/pawl:next"]);
    etcd.declare(&format!("agentImage: '{}'", *PAWL_IMAGE));
    etcd.says("True/Healthy");
    let (ledger, uid) = (Ledger::start(&etcd), etcd.uid("Pod", "main-1"));
    assert!(etcd.get("Pod", "main-1")["spec"]["containers"][0]["livenessProbe"].is_null());
    etcd.signal_container("main-1", "STOP");
    etcd.until_object("Pod", "main-1", |pod| pod.condition("Ready")["status"] == "False");
    let told = eventually("the event", || etcd.told("PodReplaced").pop());
    assert_eq!(told, "Replacing main-1, whose agent has hung");
    etcd.until_object("Pod", "main-1", |pod| pod.0["metadata"]["uid"] != uid);
    etcd.says("True/Healthy");
    ledger.assert_whole(&etcd);
}

#[test]
fn a_refused_upgrade_takes_one_snapshot() {
    let Some(()) = versions::admission_policies() else { return };
    let Some(s3) = super::start_s3() else { return };
    let spec = format!(
        "replicas: 1, backup: {{{}, fullSchedule: '0 0 1 7 *'}}",
        super::store(&s3, "main")
    );
    let Some(etcd) = Managed::start(&spec) else { return };
    etcd.once(|it| it.is("BackedUp", "True"));
    let fulls = || s3.backups("main").iter().filter(|name| name.contains("/full-")).count();
    let (before, name) = (fulls(), &etcd.namespace);
    etcd.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {{name: {name}}}, \
           spec: {{validations: [{{expression: 'object.spec == oldObject.spec', message: change freeze}}], matchConstraints: \
             {{resourceRules: [{{apiGroups: [helm.toolkit.fluxcd.io], apiVersions: ['*'], operations: [UPDATE], resources: [helmreleases]}}]}}}}}}\n---\n\
         {{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {{name: {name}}}, \
           spec: {{policyName: {name}, validationActions: [Deny], \
             matchResources: {{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}}}}}}}"
    ));
    let change =
        r#"kubectl patch hr main --dry-run=server --type=merge -p {"spec":{"interval":"9m"}}"#;
    eventually("the freeze", || (!etcd.run(change).out.contains("patched")).then_some(()));
    etcd.set(&format!("image: '{NEXT_ETCD_IMAGE}'"));
    etcd.once(|it| it.message("Ready").contains("change freeze"));
    for _ in 0..5 {
        assert_contains(etcd.request(KIND, "main", &[]).message("Ready"), &["change freeze"]);
    }
    etcd.run(&format!(
        "kubectl delete validatingadmissionpolicybinding/{name} validatingadmissionpolicy/{name}"
    ))
    .stdout();
    etcd.once(|it| !it.message("Ready").contains("change freeze"));
    assert_eq!(etcd.read("main").0["spec"]["values"]["version"], "3.5.99");
    assert_eq!(fulls(), before + 1);
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn a_member_is_repaired_while_the_snapshot_before_an_upgrade_hangs() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&backup(&s3)) else { return };
    etcd.once(|it| it.is("BackedUp", "True"));
    let gate = Arc::new(RwLock::new(()));
    let (closed, passage) = (gate.write().unwrap(), gate.clone());
    s3.server.intercept(move |request, usual| {
        if request.method != "GET" && request.path.contains("/full-") {
            drop(passage.read());
        }
        usual(request)
    });
    etcd.set(&format!("image: '{NEXT_ETCD_IMAGE}'"));
    etcd.once(|it| it.message("Ready").contains("Taking a snapshot"));
    let promoted = etcd.told("MemberPromoted").len();
    etcd.destroy(&[(etcd.leader() + 1) % 3]);
    eventually("the repair", || (etcd.told("MemberPromoted").len() > promoted).then_some(()));
    assert_eq!(etcd.read("main").0["spec"]["values"]["version"], "3.5.16");
    drop(closed);
    eventually("the snapshot", || etcd.told("SnapshotTaken").pop());
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn when_etcd_refuses_pawl_the_status_has_its_reason() {
    let Some(etcd) = Managed::start("replicas: 1, tls: {mode: Disabled}") else { return };
    let gateway = etcd.gateway();
    gateway.call("auth/user/add", json!({ "name": "root", "password": "a" }));
    gateway.call("auth/user/grant", json!({ "user": "root", "role": "root" }));
    gateway.call("auth/enable", json!({}));
    assert_contains(
        etcd.says("False/AccessDenied").message("Ready"),
        &["refuses pawl on main-0", "user name is empty"],
    );
}
