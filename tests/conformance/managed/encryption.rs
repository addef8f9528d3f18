//! Encrypted backups, and an agent that is too old for them.

use serde_json::{Value, json};

use super::ledger::Ledger;
use super::{Managed, backup, store};
use crate::support::age::AgeKey;
use crate::support::node::{PAWL_IMAGE, load_old_image};
use crate::support::{S3, assert_contains, eventually};

const ENCRYPTION: &str = "encryption: {secretRef: {name: age}}";

fn give_key(etcd: &Managed, file: &str) {
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "age" }, "stringData": { "a.agekey": file } });
    etcd.apply(&secret.to_string());
}

/// A change to a pod has the kubelet bring its Secrets up to date at once.
fn hasten(etcd: &Managed, holds: impl Fn(&Value) -> bool) {
    let settings = || serde_json::from_slice(&etcd.secret("main-agent", "settings.json")).unwrap();
    eventually("new settings", || holds(&settings()).then_some(()));
    let note = format!("metadata: {{annotations: {{at: '{}'}}}}", jiff::Timestamp::now());
    etcd.patch("Pod", "main-0", &note);
}

fn plain(s3: &S3) -> Vec<String> {
    s3.backups("main").into_iter().filter(|name| !name.ends_with(".age")).collect()
}

#[test]
fn nothing_is_uploaded_until_the_key_is_there_and_a_copy_needs_it_too() {
    let Some(s3) = super::start_s3() else { return };
    let Some(etcd) = Managed::start(&format!("replicas: 1, {}", backup(&s3))) else { return };
    let (ledger, key, pod) = (Ledger::start(&etcd), AgeKey::new(&[]), etcd.uid("Pod", "main-0"));
    ledger.await_saved(&s3);
    etcd.set(&format!("backup: {{{ENCRYPTION}}}"));
    assert_contains(etcd.says("False/SecretUnusable").message("Ready"), &["/age does not exist"]);
    hasten(&etcd, |settings| settings["backup"]["keys"] == json!({}));
    eventually("backups to stop", || {
        etcd.look().message("BackedUp").contains("Secret age").then_some(())
    });
    let before = plain(&s3);

    give_key(&etcd, &key.public);
    etcd.once(|it| it.message("Ready").contains("line 1 of a.agekey is not an age identity"));
    give_key(&etcd, &key.file);
    hasten(&etcd, |settings| settings["backup"]["ageKeys"].is_object());
    let saved = ledger.await_saved(&s3);
    let status = etcd.once(|it| it.is("BackedUp", "True")).status().clone();
    assert_eq!(status["shards"][0]["backup"]["encryptedFor"], json!([key.public]));
    assert_eq!((plain(&s3), etcd.uid("Pod", "main-0")), (before, pod));

    let copy = etcd.another("copy");
    copy.declare(&format!("replicas: 1, restoreFrom: {{{}, {ENCRYPTION}}}", store(&s3, "main")));
    copy.says("True/Healthy");
    assert!(copy.gateway().keys().0.iter().any(|(_, revision)| *revision == saved));
    let told =
        format!("{status} {:?} {}", etcd.list("Event"), etcd.run("kubectl logs main-0").stdout());
    assert!(!told.contains("AGE-SECRET-KEY"));
}

#[test]
#[ignore = "too long for CI: make test-etcd"]
fn an_old_agent_goes_on_working_but_uploads_nothing_under_encryption() {
    let Some(s3) = super::start_s3() else { return };
    let Some(old) = load_old_image() else { return };
    let spec = format!("replicas: 1, agentImage: '{old}', {}", backup(&s3));
    let Some(etcd) = Managed::start(&spec) else { return };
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

    etcd.set(&format!("agentImage: '{PAWL_IMAGE}'"));
    etcd.once(|it| it.is("Ready", "True") && it.is("BackedUp", "True"));
    let saved = ledger.await_saved(&s3);
    assert_eq!(plain(&s3), before);
    let timeline = etcd.shard();
    etcd.run("pawl etcd restore main --yes").stdout();
    etcd.await_new(&timeline, "/timeline");
    ledger.assert_kept_to(&etcd, saved);
}
