//! Encrypted backups.

use serde_json::{Value, json};

use super::ledger::Ledger;
use super::{Managed, backup, store};
use crate::support::age::AgeKey;
use crate::support::{S3, assert_contains, eventually};

pub(super) const ENCRYPTION: &str = "encryption: {secretRef: {name: age}}";

pub(super) fn give_key(etcd: &Managed, file: &str) {
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "age" }, "stringData": { "a.agekey": file } });
    etcd.apply(&secret.to_string());
}

/// A change to a pod has the kubelet bring its Secrets up to date at once.
pub(super) fn hasten(etcd: &Managed, holds: impl Fn(&Value) -> bool) {
    let settings = || serde_json::from_slice(&etcd.secret("main-agent", "settings.json")).unwrap();
    eventually("new settings", || holds(&settings()).then_some(()));
    let note = format!("metadata: {{annotations: {{at: '{}'}}}}", jiff::Timestamp::now());
    etcd.patch("Pod", "main-0", &note);
}

pub(super) fn plain(s3: &S3) -> Vec<String> {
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
