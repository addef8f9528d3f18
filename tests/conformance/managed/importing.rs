//! An etcd with its own users moves into an EtcdCluster.

use serde_json::Value;

use super::{Managed, backup, manifest, store};
use crate::support::etcd::Foreign;
use crate::support::node::{ETCD_IMAGE, etcd_tools};
use crate::support::{assert_contains, eventually, keep_looking};

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn a_cluster_waits_for_a_whole_snapshot_and_keeps_its_authentication() {
    moves_in(ETCD_IMAGE);
}

/// The snapshot is of the pinned etcd 3.5.
pub(super) fn moves_in(image: &str) {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::prepare() else { return };
    let old = Foreign::start(&etcd_tools().unwrap());
    old.fill();
    let (keys, lease) = (old.keys(), old.lease());
    old.etcdctl("auth enable");
    let snapshot = old.snapshot();
    s3.write_backup("old/etcd.db", Some(&snapshot[..snapshot.len() / 2]));
    let origin = format!("restoreFrom: {{{}, snapshotFile: etcd.db}}", store(&s3, "old"));
    let spec = format!("image: '{image}', {origin}, {}", backup(&s3));
    etcd.try_apply(&manifest("main", &spec)).unwrap();
    assert_contains(
        etcd.says("False/RestoreFailed").message("Ready"),
        &["s3://backup/old/etcd.db is damaged"],
    );

    s3.write_backup("old/etcd.db", Some(&snapshot));
    etcd.once(|it| it.is("Ready", "True") && it.is("BackedUp", "True"));
    let etcdctl = |line: &str| keep_looking(|| etcd.etcdctl(line));
    let found: Value = serde_json::from_str(&etcdctl("get --prefix  -w json")).unwrap();
    assert_eq!((&found["kvs"], etcdctl("member list").lines().count()), (&keys, 3));
    assert_contains(&etcdctl("lease list"), &[&lease]);
    assert_eq!(etcdctl("--user=reader:b get public"), "public\nsecond\n");

    // From here on its own backup restores it, and the file is not read again.
    s3.write_backup("old/etcd.db", None);
    etcdctl("put public third");
    eventually("a delta", || s3.backups("main").into_iter().find(|it| it.contains("/delta-")));
    etcd.destroy_while_backed_up(&[0, 1, 2]);
    etcd.says("False/QuorumLost");
    etcd.run("pawl etcd restore main --yes").stdout();
    assert_eq!(etcdctl("--user=reader:b get public"), "public\nthird\n");
    keep_looking(|| match etcd.etcdctl("--user=reader:b get private") {
        Ok(value) => panic!("a restricted user has read {value}"),
        Err(why) if why.contains("permission denied") => Ok(()),
        Err(why) => Err(why),
    });
}
