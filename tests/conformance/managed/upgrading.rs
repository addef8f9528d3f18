//! This build takes over from an earlier release, which scripts/test-upgrade builds.

use super::ledger::Ledger;
use super::{Managed, backup, start_s3};
use crate::support::node::{PAWL_IMAGE, load_program};
use crate::support::{Controller, eventually};

const RELEASED_IMAGE: &str = "localhost/pawl:released";
const SHARDS: &str = "shards: [{name: events, replicas: 1, storage: {type: EmptyDir}, \
                      resources: [{apiGroup: '', resource: events}]}]";

#[test]
#[ignore = "needs an earlier release: make test-upgrade"]
fn a_cluster_and_its_backup_are_taken_over_with_no_pod_restarted_and_nothing_lost() {
    let program = std::env::var("PAWL_TEST_RELEASE").unwrap();
    let (s3, etcd) = (start_s3().unwrap(), Managed::prepare().unwrap());
    load_program(&program, RELEASED_IMAGE);
    etcd.controller.kill();
    let flag = format!("--agent-image={RELEASED_IMAGE}");
    let released = Controller::of_program(&program, &etcd.namespace, &[&flag]);
    etcd.declare(&format!("replicas: 3, scheduling: {{nodeSelector: {{kubernetes.io/os: linux}}}}, {SHARDS}, {}", backup(&s3)));
    etcd.says("True/Healthy");
    let ledger = Ledger::start(&etcd);
    ledger.await_saved(&s3);
    let containers = || {
        let pods = etcd.list("Pod").into_iter();
        pods.map(|mut pod| pod["status"]["containerStatuses"][0]["containerID"].take())
            .collect::<Vec<_>>()
    };
    let before = containers();

    released.kill();
    etcd.controller.restart();
    // The built-in chart has changed since, so each release is upgraded.
    etcd.ready_at("main", 2);
    etcd.ready_at("main-events", 2);
    eventually("a check of the backup", || {
        let object = etcd.look();
        (object.is("Ready", "True") && object.is("BackedUp", "True")).then_some(())
    });
    ledger.assert_whole(&etcd);
    assert_eq!(containers(), before);

    let earlier = etcd.shard();
    etcd.set(&format!("agentImage: '{PAWL_IMAGE}'"));
    (0..3).for_each(|at| etcd.await_new(&earlier, &format!("/members/{at}/revision")));
    let saved = ledger.await_saved(&s3);
    etcd.destroy_while_backed_up(&[0, 1, 2]);
    etcd.says("False/QuorumLost");
    etcd.run("pawl etcd restore main --yes").stdout();
    ledger.assert_kept_to(&etcd, saved);
}
