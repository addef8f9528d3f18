//! Members move to other storage under a client that keeps writing.

use super::ledger::Ledger;
use super::{KIND, Managed};
use crate::support::{assert_contains, eventually};

const CLAIM: &str = "PersistentVolumeClaim";

fn events(replicas: u8, storage: &str) -> String {
    format!(
        "shards: [{{name: events, replicas: {replicas}, storage: {{{storage}}}, resources: [{{apiGroup: '', resource: events}}]}}]"
    )
}

fn class(name: &str) -> String {
    format!("storage: {{persistentVolume: {{storageClassName: {name}}}}}")
}

impl Managed {
    fn events_ledger(&self) -> Ledger {
        Ledger::through(self.gateway().at("main-client", "main-events-client"))
    }

    /// Each step takes long, so each has its own patience.
    fn await_move(&self, shard: usize, replicas: usize) {
        for pod in ["-0", "-1", "-2"] {
            let is_moved = || self.told("MemberPromoted").iter().any(|it| it.ends_with(pod));
            eventually(&format!("the member {pod}"), || is_moved().then_some(()));
        }
        self.once(|it| {
            let members = it.status()["shards"][shard]["members"].as_array().map(Vec::len);
            it.is("Ready", "True") && members == Some(replicas)
        });
        assert_eq!((self.told("Restored"), self.told("RestartedEmpty")), (vec![], vec![]));
    }

    fn data_volume(&self, pod: &str) -> serde_json::Value {
        let volumes = self.get("Pod", pod)["spec"]["volumes"].take();
        volumes.as_array().unwrap().iter().find(|it| it["name"] == "data").unwrap().clone()
    }
}

#[test]
fn a_lone_member_on_empty_dir_moves_to_a_claim_with_no_write_lost() {
    let shards = events(1, "type: EmptyDir");
    let spec = format!("replicas: 1, updateStrategy: RollingUpdate, {shards}");
    let Some(etcd) = Managed::start(&spec) else { return };
    let (ledger, other) = (etcd.events_ledger(), etcd.uid("Pod", "main-0"));
    etcd.set(&events(1, "type: PersistentVolume"));
    etcd.await_move(1, 1);
    assert!(etcd.data_volume("main-events-0")["persistentVolumeClaim"].is_object());
    ledger.assert_kept();
    assert_eq!(etcd.uid("Pod", "main-0"), other);
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn three_members_move_to_empty_dir_where_a_lost_quorum_needs_no_person() {
    let spec = format!("replicas: 1, {}", events(3, "type: PersistentVolume"));
    let Some(etcd) = Managed::start(&spec) else { return };
    let ledger = etcd.events_ledger();
    etcd.set(&events(3, "type: EmptyDir"));
    etcd.await_move(1, 3);
    assert!(
        (0..3).all(|it| etcd.data_volume(&format!("main-events-{it}"))["emptyDir"].is_object())
    );
    assert!(etcd.exists(CLAIM, "data-main-events-0"));
    ledger.assert_kept();

    drop(ledger);
    let gateway = etcd.gateway().at("main-client", "main-events-client");
    let early = gateway.keys().0.remove(0);
    // Only one of the two comes back for now.
    etcd.run("kubectl create quota few --hard=pods=3").stdout();
    etcd.until_object("ResourceQuota", "few", |it| it.status()["used"].is_object());
    etcd.run("kubectl delete pods main-events-0 main-events-1").stdout();
    eventually("the recovery", || etcd.told("Restored").pop());
    assert!(gateway.keys().0.contains(&early));
    etcd.delete("ResourceQuota", "few");
    // This ends the StatefulSet controller's backoff.
    etcd.patch("StatefulSet", "main-events", "metadata: {annotations: {again: 'yes'}}");
    etcd.says("True/Healthy");
    assert!(gateway.keys().0.contains(&early));
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn a_class_that_gives_no_volume_is_corrected_and_members_then_move_to_another() {
    let Some(etcd) = Managed::prepare() else { return };
    let classes = || {
        let claims = etcd.list(CLAIM).into_iter();
        claims.map(|mut it| it["spec"]["storageClassName"].take()).collect::<Vec<_>>()
    };
    let await_unbound = || etcd.once(|it| it.message("Ready").contains("unbound"));
    etcd.declare(&format!("replicas: 3, {}", class("absent")));
    await_unbound();
    etcd.delete(KIND, "main");
    etcd.await_gone("Pod", "main-0");
    etcd.declare(&format!("replicas: 3, {}", class("standard")));
    etcd.says("True/Healthy");
    assert_eq!(classes(), ["standard"; 3]);

    let ledger = Ledger::start(&etcd);
    etcd.set(&class("absent"));
    assert_contains(await_unbound().verdict("Ready").as_str(), &["Degraded"]);
    ledger.advance();
    assert_eq!(etcd.told("VolumeReplaced").len(), 1);
    etcd.set(&class("standard-2"));
    eventually("the claims", || (classes() == ["standard-2"; 3]).then_some(()));
    etcd.await_move(0, 3);
    ledger.assert_whole(&etcd);
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn retained_claims_are_brought_to_the_class_and_size_of_a_cluster_that_is_made_again() {
    let Some(etcd) = Managed::start("replicas: 3, storage: {persistentVolume: {size: 1Gi}}") else {
        return;
    };
    let gateway = etcd.gateway();
    gateway.call("kv/put", serde_json::json!({ "key": "eA==" }));
    let keys = gateway.keys();
    let quota = || etcd.read("main").0["spec"]["values"]["quotaBytes"].take();
    let make_again = |volume: &str| {
        etcd.delete(KIND, "main");
        etcd.await_gone("HelmRelease", "main");
        (0..3).for_each(|it| etcd.await_gone("Pod", &etcd.pod(it)));
        etcd.declare(&format!("replicas: 3, storage: {{persistentVolume: {{{volume}}}}}"));
    };
    make_again("size: 2Gi");
    etcd.says("False/VolumeExpansionFailed");
    assert_eq!(quota(), "268435456");

    make_again("size: 2Gi, storageClassName: standard-2");
    eventually("the move", || etcd.told("VolumeReplaced").pop());
    eventually("the quota", || (quota() == "536870912").then_some(()));
    for ordinal in 0..3 {
        let claim = etcd.until_object(CLAIM, &format!("data-main-{ordinal}"), |_| true).0;
        assert_eq!(claim["spec"]["storageClassName"], "standard-2");
        assert_eq!(claim["spec"]["resources"]["requests"]["storage"], "2Gi");
    }
    etcd.says("True/Healthy");
    assert_eq!(gateway.keys(), keys);
}
