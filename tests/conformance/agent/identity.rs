//! Backups with the pod's cloud identity, against moto.

use std::sync::atomic::Ordering;

use serde_json::json;

use super::Agent;
use crate::support::{assert_contains, eventually};
use crate::trust::aws::Aws;

#[test]
#[ignore = "needs moto: make test-clouds"]
fn a_backup_goes_on_while_the_keys_of_the_pods_role_expire_and_never_takes_the_nodes() {
    let aws = Aws::start();
    aws.lifetime.store(5, Ordering::Relaxed);
    aws.boto("client('s3').create_bucket(Bucket='backup', CreateBucketConfiguration={'LocationConstraint': 'eu-west-1'})");
    let spec = json!({ "url": "s3://backup/a", "endpoint": aws.server.url, "region": "eu-west-1", "serviceAccountName": "etcd", "deltaPeriod": "500ms" });
    let store = json!({ "keys": {}, "spec": spec });
    let with_role = |agent: &mut Agent| {
        let token = agent.folder.path().join("token");
        std::fs::write(&token, "a token").unwrap();
        agent.kill();
        let role = ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/etcd");
        agent.start(&[
            role,
            ("AWS_WEB_IDENTITY_TOKEN_FILE", token.to_str().unwrap()),
            ("AWS_ENDPOINT_URL", &aws.server.url),
        ]);
    };
    let mut agent = Agent::new(json!({ "backup": store })).unwrap();
    assert_contains(&agent.found(json!("First")).unwrap_err(), &["the pod has no identity"]);
    with_role(&mut agent);
    agent.found(json!("First")).unwrap();
    eventually("the keys to be renewed twice", || {
        agent.put("now", &jiff::Timestamp::now().to_string());
        agent.await_saved();
        (aws.issued.lock().unwrap().len() >= 3).then_some(())
    });
    agent.put("last", "with the newest keys");
    agent.await_saved();

    let mut copy = Agent::new(json!({ "restoreFrom": store })).unwrap();
    with_role(&mut copy);
    copy.found(json!("First")).unwrap();
    assert_eq!(copy.keys(), agent.keys());
}
