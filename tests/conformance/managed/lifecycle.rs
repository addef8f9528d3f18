//! Scaling, upkeep, versions, certificates and deletion.

use base64::Engine;
use serde_json::json;

use super::ledger::Ledger;
use super::{BASE64, KIND, Managed, backup, number};
use crate::support::node::{self, NEXT_ETCD_IMAGE};
use crate::support::{Certificates, assert_contains, eventually, keep_looking};

#[test]
fn it_grows_is_defragmented_changes_version_and_shrinks() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&format!("replicas: 1, {}", backup(&s3))) else { return };
    let (ledger, first_pod) = (Ledger::start(&etcd), etcd.uid("Pod", "main-0"));
    let release = etcd.read("main").0["spec"].take();
    assert_eq!(
        (&release["upgrade"]["strategy"]["name"], &release["chartRef"]["kind"]),
        (&"RetryOnFailure".into(), &"ExternalArtifact".into())
    );

    // Neither another pawl, another schedule nor more members restart a pod.
    etcd.controller.kill();
    let _upgraded = etcd.another_controller(&["--agent-image=localhost/pawl:next"]);
    etcd.set("replicas: 3, backup: {fullSchedule: '0 0 1 1 *'}");
    etcd.says("True/Healthy");
    ledger.assert_whole(&etcd);
    // The pods start together, and the first that is up joins first.
    let mut promoted = etcd.told("MemberPromoted");
    promoted.sort();
    assert_eq!(promoted, ["Promoting main-1", "Promoting main-2"]);
    assert_eq!(etcd.run("kubectl get pdb main -o jsonpath={.spec.minAvailable}").stdout(), "2");
    assert_eq!(etcd.uid("Pod", "main-0"), first_pod);

    let (gateway, big) = (etcd.gateway(), BASE64.encode("big"));
    let put = json!({ "key": big, "value": "AAAA".repeat(350_000) }).to_string().into();
    (0..36).for_each(|_| _ = gateway.insist("kv/put", &put));
    gateway.call("kv/deleterange", json!({ "key": big }));
    let saved = ledger.await_saved(&s3);
    let term = || number(&gateway.call("kv/range", json!({ "key": big }))["header"]["raft_term"]);
    let (first_term, leader) = (term(), etcd.leader());
    gateway.compact(saved);
    // What is free shows only after a later commit.
    ledger.advance();
    let done = keep_looking(|| {
        etcd.look();
        let done = etcd.told("Defragmented");
        if done.len() >= 3 { Ok(done) } else { Err(format!("more than {done:?}")) }
    });
    let mut each = done.clone();
    each.sort();
    assert_eq!(each, [0, 1, 2].map(|ordinal| format!("Defragmenting main-{ordinal}")));
    // The leader hands over and goes last, unless etcd has held an election of its own meanwhile.
    if term() - first_term == etcd.told("LeaderMoved").len() as i64 {
        assert_eq!(done[2], format!("Defragmenting main-{leader}"));
    }
    assert!(number(&gateway.call("maintenance/status", json!({}))["dbSize"]) < 1 << 20);

    etcd.set("version: 3.7.0");
    assert_contains(
        etcd.says("False/VersionRefused").message("Stalled"),
        &["from 3.5.16 to 3.7.0 in one step"],
    );
    assert_eq!(etcd.read("main").0["spec"]["values"]["version"], "3.5.16");
    etcd.set(&format!("version: null, image: '{NEXT_ETCD_IMAGE}'"));
    etcd.says("True/Healthy");
    assert_contains(
        &etcd.told("SnapshotTaken").concat(),
        &["s3://backup/main/v1/default/0001-", "before the change to etcd 3.5.99"],
    );
    assert!(
        etcd.list("Pod").iter().all(|pod| pod["spec"]["containers"][0]["image"] == NEXT_ETCD_IMAGE)
    );
    assert_eq!(etcd.get("StatefulSet", "main")["spec"]["updateStrategy"]["type"], "OnDelete");
    ledger.assert_whole(&etcd);

    etcd.set("replicas: 1");
    etcd.says("True/Healthy");
    etcd.await_gone("Pod", "main-1");
    assert_eq!(
        etcd.told("MemberRemoved"),
        ["Removing main-2 from etcd", "Removing main-1 from etcd"]
    );
    assert_eq!(
        gateway.call("cluster/member/list", json!({}))["members"].as_array().unwrap().len(),
        1
    );
    etcd.look();
    ledger.assert_whole(&etcd);
}

#[test]
fn volumes_outlive_the_object_unless_it_says_otherwise() {
    let Some(etcd) = Managed::start("replicas: 1, quota: 2Mi") else { return };
    let gateway = etcd.gateway();
    let fill = json!({ "key": "eA==", "value": "AAAA".repeat(10_000) });
    eventually("etcd to be full", || {
        while gateway.try_call("kv/put", &fill).is_some() {}
        (etcd.look().verdict("Ready") == "False/Alarm").then_some(())
    });
    let keys = gateway.keys();
    etcd.delete(KIND, "main");
    for (kind, name) in [
        (KIND, "main"),
        ("HelmRelease", "main"),
        ("Pod", "main-0"),
        ("Secret", "main-client"),
        ("RolloutPolicy", "main"),
    ] {
        etcd.await_gone(kind, name);
    }

    etcd.declare("replicas: 1, deletionPolicy: Delete");
    etcd.says("True/Healthy");
    // This client still has the certificate of the cluster that was deleted.
    assert_eq!((gateway.keys(), etcd.told("Created").len()), (keys, 1));
    etcd.gateway().call("kv/put", fill);
    etcd.delete(KIND, "main");
    etcd.await_gone("PersistentVolumeClaim", "data-main-0");
    etcd.await_gone("Secret", "main-ca");
}

#[test]
fn a_grown_size_reaches_every_claim_and_the_quota_waits_for_it() {
    let Some(etcd) = node::is_ours().and_then(|()| Managed::prepare()) else { return };
    // The node's volumes are of the default class, which no other test lets grow.
    let allow = |is_allowed: bool| {
        let patch = json!({ "allowVolumeExpansion": is_allowed });
        etcd.run(&format!("kubectl patch storageclass standard -p {patch}")).stdout();
    };
    let quota = || etcd.read("main").0["spec"]["values"]["quotaBytes"].take();
    allow(false);
    etcd.declare("replicas: 1, storage: {persistentVolume: {size: 1Gi}}");
    etcd.says("True/Healthy");
    etcd.set("storage: {persistentVolume: {size: 2Gi}}");
    assert_contains(
        etcd.says("False/VolumeExpansionFailed").message("Ready"),
        &["data-main-0 to 2Gi"],
    );
    assert_eq!(quota(), "268435456");
    allow(true);
    etcd.set("replicas: 3");
    for ordinal in 0..3 {
        etcd.until_object("PersistentVolumeClaim", &format!("data-main-{ordinal}"), |claim| {
            claim.0["spec"]["resources"]["requests"]["storage"] == "2Gi"
        });
    }
    eventually("the quota", || (quota() == "536870912").then_some(()));
}

#[test]
fn a_tenant_with_its_own_certificates_has_only_its_own_rights() {
    let Some(etcd) = Managed::prepare() else { return };
    let secrets =
        "serverSecretRef: {name: own}, peerSecretRef: {name: own}, clientSecretRef: {name: own}";
    etcd.declare(&format!(
        "replicas: 1, serviceAccountName: tenant, tls: {{mode: Secret, {secrets}}}"
    ));
    assert_contains(etcd.says("False/ReconcileError").message("Ready"), &["forbidden", ":tenant"]);
    assert!(!etcd.exists("HelmRelease", "main"));
    etcd.grant("tenant", "'*'");
    assert_contains(etcd.says("False/SecretUnusable").message("Ready"), &["/own does not exist"]);

    let files = Certificates::new();
    let names = format!("subjectAltName=IP:127.0.0.1,DNS:main-client.{}.svc", etcd.namespace);
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=own -keyout tls.key -out tls.crt";
    let signed = files
        .openssl(&format!(
            "{new} -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE -addext {names}"
        ))
        .output();
    assert!(signed.unwrap().status.success());
    let entries: serde_json::Map<_, _> = ["ca.crt", "tls.crt", "tls.key"]
        .map(|key| (key.to_owned(), files.read(key).into()))
        .into_iter()
        .collect();
    etcd.apply(&json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "own" }, "stringData": entries }).to_string());
    etcd.look();
    assert_eq!(etcd.says("True/Healthy").status()["clientSecretName"], "own");
    assert_eq!(etcd.gateway().keys(), (Vec::new(), 1));
    for kind in ["HelmRelease", "RolloutPolicy"] {
        assert_eq!(etcd.get(kind, "main")["spec"]["serviceAccountName"], "tenant");
    }
    assert!(
        !etcd.exists("Secret", "main-ca")
            && etcd.get("Pod", "main-0")["spec"]["automountServiceAccountToken"] == false
    );
}
