//! This build takes over from an earlier release, which scripts/test-upgrade builds.

use super::encryption::{ENCRYPTION, give_key, hasten, plain};
use super::ledger::Ledger;
use super::{Managed, backup, start_s3};
use crate::support::age::AgeKey;
use crate::support::node::{PAWL_IMAGE, load_program};
use crate::support::{Controller, assert_contains, eventually};

const RELEASED_IMAGE: &str = "localhost/pawl:released";
const SHARDS: &str = "shards: [{name: events, replicas: 1, storage: {type: EmptyDir}, \
                      resources: [{apiGroup: '', resource: events}]}]";

/// Also puts it on the node, as `RELEASED_IMAGE`.
fn released_program() -> String {
    let program = std::env::var("PAWL_TEST_RELEASE").unwrap();
    load_program(&program, RELEASED_IMAGE);
    program
}

#[test]
#[ignore = "needs an earlier release: make test-upgrade"]
fn a_cluster_and_its_backup_are_taken_over_with_no_pod_restarted_and_nothing_lost() {
    let program = released_program();
    let (s3, etcd) = (start_s3().unwrap(), Managed::prepare().unwrap());
    etcd.controller.kill();
    let flag = format!("--agent-image={RELEASED_IMAGE}");
    let released = Controller::of_program(&program, &etcd.namespace, &[&flag]);
    etcd.declare(&format!(
        "replicas: 3, scheduling: {{nodeSelector: {{kubernetes.io/os: linux}}}}, {SHARDS}, {}",
        backup(&s3)
    ));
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
    etcd.set(&format!("agentImage: '{}'", *PAWL_IMAGE));
    (0..3).for_each(|at| etcd.await_new(&earlier, &format!("/members/{at}/revision")));
    let saved = ledger.await_saved(&s3);
    etcd.destroy_while_backed_up(&[0, 1, 2]);
    etcd.says("False/QuorumLost");
    etcd.run("pawl etcd restore main --yes").stdout();
    ledger.assert_kept_to(&etcd, saved);
}

#[test]
#[ignore = "needs an earlier release: make test-upgrade"]
fn an_old_agent_goes_on_working_but_uploads_nothing_under_encryption() {
    let s3 = start_s3().unwrap();
    released_program();
    let spec = format!("replicas: 1, agentImage: '{RELEASED_IMAGE}', {}", backup(&s3));
    let etcd = Managed::start(&spec).unwrap();
    let (ledger, pod) = (Ledger::start(&etcd), etcd.uid("Pod", "main-0"));
    ledger.await_saved(&s3);
    let working = etcd.once(|it| it.is("BackedUp", "True"));
    assert_eq!(working.verdict("BackupVerified"), "Unknown/AgentTooOld");
    assert_contains(&etcd.run("pawl etcd snapshots main").stdout(), &["\n0001-"]);

    give_key(&etcd, &AgeKey::new(&[]).file);
    etcd.set(&format!(
        "backup: {{{ENCRYPTION}, keep: {{daily: 7}}, verifySchedule: '0 0 29 2 *'}}"
    ));
    let refused = etcd.says("False/AgentTooOld");
    assert_contains(refused.message("Ready"), &["spec.backup.keep", "spec.backup.verifySchedule"]);
    for condition in ["Ready", "BackedUp"] {
        assert_contains(refused.message(condition), &["spec.backup.encryption", "spec.agentImage"]);
    }
    hasten(&etcd, |settings| settings["backup"]["ageKeys"].is_object());
    eventually("the agent to stop", || {
        etcd.run("kubectl logs main-0").stdout().contains("cannot back up").then_some(())
    });
    let before = s3.backups("main");
    ledger.advance();
    etcd.run("pawl etcd snapshot main").failure();
    assert_eq!((&s3.backups("main"), etcd.uid("Pod", "main-0")), (&before, pod));

    etcd.set(&format!("agentImage: '{}'", *PAWL_IMAGE));
    etcd.once(|it| it.is("Ready", "True") && it.is("BackedUp", "True"));
    let saved = ledger.await_saved(&s3);
    assert_eq!(plain(&s3), before);
    let timeline = etcd.shard();
    etcd.run("pawl etcd restore main --yes").stdout();
    etcd.await_new(&timeline, "/timeline");
    ledger.assert_kept_to(&etcd, saved);
}
