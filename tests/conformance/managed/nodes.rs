//! A node is drained, dies or is cut off, under a client that keeps writing. These tests need the cluster to themselves.

use super::ledger::Ledger;
use super::{Managed, backup, start_s3};
use crate::support::node::change;
use crate::support::{S3, assert_contains, eventually, keep_looking};

/// Kubernetes gives up on a pod five minutes after its node, unless the pod says otherwise.
const IMPATIENT: &str = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, \
                         effect: NoExecute, tolerationSeconds: 10}]";

fn start(spec: &str) -> (Managed, Ledger, S3) {
    let s3 = start_s3().unwrap();
    let etcd = Managed::start(&format!("{spec}, {}", backup(&s3))).unwrap();
    let ledger = Ledger::start(&etcd);
    (etcd, ledger, s3)
}

impl Managed {
    fn node_of(&self, ordinal: usize) -> String {
        self.get("Pod", &self.pod(ordinal))["spec"]["nodeName"].as_str().unwrap().to_owned()
    }

    fn members_on(&self, node: &str) -> Vec<usize> {
        let count = self.shard()["members"].as_array().unwrap().len();
        (0..count).filter(|ordinal| self.node_of(*ordinal) == node).collect()
    }

    /// Makes the member on this node the leader, and returns its ordinal.
    fn lead_from(&self, node: &str) -> usize {
        let ordinal = self.members_on(node)[0];
        let id = self.shard()["members"][ordinal]["id"].as_str().unwrap().to_owned();
        // Only the leader takes the request, and the Service leads to any member.
        keep_looking(|| self.etcdctl(&format!("move-leader {id}")));
        eventually("the new leader", || (self.leader() == ordinal).then_some(ordinal))
    }

    fn is_degraded_by(&self, words: &str) -> String {
        let object = self.once(|it| it.message("Ready").contains(words));
        assert_eq!(object.verdict("Ready"), "False/Degraded");
        object.message("Ready").to_owned()
    }
}

#[test]
#[ignore = "needs three nodes: make test-nodes"]
fn the_leaders_node_is_drained_and_the_next_drain_waits_for_its_member() {
    let (etcd, ledger, _s3) = start("replicas: 3, scheduling: {spreadOver: [Nodes]}");
    let drain = |node: &str, seconds: u8| {
        let pods = "--pod-selector=pawl.dev/etcd-cluster --delete-emptydir-data";
        etcd.run(&format!("kubectl drain {node} {pods} --timeout={seconds}s"))
    };
    etcd.lead_from("node-2");
    drain("node-2", 90).stdout();
    etcd.is_degraded_by("anti-affinity");
    assert_contains(&drain("node-3", 6).failure(), &["disruption budget"]);
    ledger.advance();
    etcd.run("kubectl uncordon node-2 node-3").stdout();
    etcd.says("True/Healthy");
    ledger.assert_whole(&etcd);
    assert_eq!(etcd.told("MemberRemoved"), [""; 0]);
    etcd.run("pawl etcd restore main --verify --timeout=2m").stdout();
}

#[test]
#[ignore = "needs three nodes: make test-nodes"]
fn a_partition_cuts_off_the_leader_and_writes_and_backups_go_on() {
    let (etcd, ledger, s3) = start("replicas: 3, scheduling: {spreadOver: [Zones]}");
    let leader = etcd.lead_from("node-2");
    let pod = etcd.uid("Pod", &etcd.pod(leader));
    change("cut", "node-2");
    ledger.await_saved(&s3);
    etcd.is_degraded_by("its node node-2 does not answer");
    etcd.once(|it| it.is("BackedUp", "True"));
    // Longer than an agent may be silent before it counts as hung.
    std::thread::sleep(std::time::Duration::from_secs(75));
    change("heal", "node-2");
    etcd.says("True/Healthy");
    ledger.assert_whole(&etcd);
    assert_eq!((etcd.uid("Pod", &etcd.pod(leader)), etcd.told("PodReplaced")), (pod, vec![]));
    etcd.run("pawl etcd restore main --verify").stdout();
}

#[test]
#[ignore = "needs three nodes: make test-nodes"]
fn a_dead_node_is_named_holds_up_no_join_and_the_command_that_is_named_mends_it() {
    let (etcd, ledger, _s3) = start(&format!("replicas: 3, scheduling: {{{IMPATIENT}}}"));
    let stranded = etcd.lead_from("node-3");
    change("stop", "node-3");
    let command = format!("kubectl delete pod main-{stranded} -n {} --force", etcd.namespace);
    assert_contains(&etcd.is_degraded_by(&command), &["node-3"]);
    ledger.advance();

    etcd.set("replicas: 5");
    eventually("two members to join", || (etcd.told("MemberPromoted").len() >= 4).then_some(()));
    etcd.is_degraded_by(&command);
    etcd.run(&command).stdout();
    change("start", "node-3");
    etcd.says("True/Healthy");
    ledger.assert_whole(&etcd);
    assert_eq!(etcd.told("Restored"), [""; 0]);
}

#[test]
#[ignore = "needs the cluster to itself: make test-nodes"]
fn without_a_default_storage_class_the_status_asks_for_one() {
    let etcd = Managed::prepare().unwrap();
    let set_default = |is_default: bool| {
        let note = format!("storageclass.kubernetes.io/is-default-class={is_default}");
        etcd.run(&format!("kubectl annotate --overwrite storageclass standard {note}")).stdout();
    };
    set_default(false);
    etcd.declare("replicas: 1");
    etcd.says("False/NoStorageClass");
    etcd.set("storage: {persistentVolume: {storageClassName: standard}}");
    etcd.says("True/Healthy");
    set_default(true);
}
