//! The largest cluster, with etcd's own users switched on. The JSON gateway takes no login by certificate.

use super::{Managed, backup};
use crate::support::{assert_contains, eventually, keep_looking};

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn five_members_with_users_are_repaired_rolled_out_and_restored() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&format!("replicas: 5, {}", backup(&s3))) else { return };
    let etcdctl = |line: &str| keep_looking(|| etcd.etcdctl(line));
    for line in ["user add root:a", "user grant-role root root", "auth enable", "put a 1"] {
        etcdctl(line);
    }

    let before = etcd.shard();
    etcd.destroy(&[1, 3]);
    etcd.await_new(&before, "/members/1/id");
    etcd.await_new(&before, "/members/3/id");
    assert_eq!(etcd.shard()["timeline"], before["timeline"]);

    let pods = || (0..5).map(|ordinal| etcd.find("Pod", &etcd.pod(ordinal)));
    etcd.set("containerResources: {requests: {memory: 77Mi}}");
    for ordinal in 0..5 {
        eventually("another pod to be replaced", || {
            (pods().flatten().filter(|pod| pod["spec"].to_string().contains("77Mi")).count()
                > ordinal)
                .then_some(())
        });
    }
    etcd.ready("main");

    etcdctl("user add late:b");
    etcd.run("pawl etcd snapshot main").stdout();
    etcdctl("put b 2");
    let keys = |text: &str| serde_json::from_str::<serde_json::Value>(text).unwrap()["kvs"].take();
    let (written, revision) = (
        keys(&etcdctl("get a z -w json")),
        keys(&etcdctl("get b -w json"))[0]["mod_revision"].clone(),
    );
    eventually("the delta", || {
        let name = format!("-{:019}-", revision.as_i64().unwrap());
        s3.backups("main").into_iter().find(|it| it.contains("/delta-") && it.contains(&name))
    });
    etcd.destroy_while_backed_up(&[0, 1, 2, 3, 4]);
    etcd.says("False/QuorumLost");
    etcd.run("pawl etcd restore main --yes").stdout();
    assert_eq!(
        (keys(&etcdctl("get a z -w json")), written.as_array().unwrap().len()),
        (written.clone(), 2)
    );
    assert_eq!(etcdctl("member list").lines().count(), 5);
    assert_contains(&etcdctl("auth status"), &["Status: true"]);
    assert_eq!(etcdctl("user list"), "late\nroot\n");
}
