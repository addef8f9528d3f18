use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::{Redactor, Taint, quoted};

const CHART: &str = "kind: Service\nmetadata:\n  name: web-db\n# A horse needs no battery\ntype: Nodeport\nport: 70000";

/// A redactor for an object in which `secret` was rendered as `rendered`.
fn redactor(secret: &str, rendered: &str) -> Redactor {
    let mut taint = Taint::default();
    taint.add_secret(secret);
    taint.add_object(&json!({
        "kind": "Service", "metadata": { "name": "web-db-7hg5k2" },
        "type": "Nodeport", "port": 70000, "value": rendered,
    }));
    let (redactor, mut screening) = (Redactor::default(), taint.screen());
    screening.add_public(CHART);
    redactor.clone().learn(screening);
    redactor
}

#[test]
fn what_was_made_from_a_secret_is_masked() {
    for (secret, rendered, message, expected) in [
        ("zq7", "zq7", "denied: zq7 is weak", "denied: *** is weak"),
        ("42", "42", "Invalid value: 42: must be odd", "Invalid value: ***: must be odd"),
        ("tiger", "regit", "denied: REGIT is weak", "denied: *** is weak"),
        ("x", "c3dvcmRmaXNo", "denied: swordfish", "denied: ***"),
        ("horse battery", "horse battery", "denied: horse battery", "denied: ***"),
        ("p@$$w0rd!#", "p@$$w0rd!#", "denied: p@$$w0rd!#.", "denied: ***."),
        ("10.0.0.7", "10.0.0.7", "cannot reach 10.0.0.7", "cannot reach ***"),
        ("one\ntiger", "one\ntiger", r#"saw "x\ntiger""#, r#"saw "x\***""#),
        ("2024hunter", "2024hunter", r#"cannot parse "hunter""#, r#"cannot parse "***""#),
        ("пароль", "пароль", "denied: пароль", "denied: ***"),
        ("a", "a", r#"Invalid value: "of\"older-": bad"#, r#"Invalid value: "***": bad"#),
        ("a", "a", "Invalid value: {Key:8.47e+05}: bad", "Invalid value: {Key:8.***+05}: bad"),
    ] {
        assert_eq!(redactor(secret, rendered).redact(message), expected);
    }
}

#[test]
fn ordinary_messages_stay_as_they_are() {
    let secret = "the release has failed for 1 of us; see postgres://web-db:1/0";
    let redactor = redactor(secret, secret);
    for message in [
        "Helm upgrade failed for release apps/web.v1: Service/apps/web-db-7hg5k2: 0 of 1 pods are available",
        r#"spec.type: Unsupported value: "Nodeport": supported values: "ClusterIP", "NodePort""#,
        "spec.port: Invalid value: 70000: must be between 1 and 65535, inclusive",
        r#"services "web-db" is forbidden: exceeded quota: few, requested: count/services=1"#,
        r#"admission webhook "check.example.com" denied the request: an owner is wanted"#,
        "pod web-5d4f8b7c9-x2x9z: container app ended with exit code 137 (OOMKilled)",
        "run `pawl reconcile hr web -n apps --reset`",
    ] {
        assert_eq!(redactor.redact(message), message);
    }
    let unknown = r#"Invalid value: "anything""#;
    assert_eq!(Redactor::default().redact(unknown), unknown);
}

#[test]
fn a_name_is_public_unless_it_holds_a_secret() {
    let mut taint = Taint::default();
    taint.add_secret("Tiger");
    for name in ["job-x7k2p", "job-tiger", "Job-Regit"] {
        taint.add_object(&json!({ "metadata": { "name": name } }));
    }
    let redactor = Redactor::default();
    redactor.learn(taint.screen());
    assert_eq!(redactor.redact("job-x7k2p, job-tiger, Job-Regit"), "job-x7k2p, job-***, Job-***");
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_change_to_a_secret_gets_it_shown(
        before in r#"[ -~é\n]{0,6}"#, core in "[g-z][0-9][a-zA-Z]{2,12}", after in r#"[ -~é\n]{0,6}"#,
        change in 0..5, form in 0..4,
    ) {
        let secret = format!("{before}{core}{after}");
        let (rendered, telling) = match change {
            0 => (secret.clone(), core),
            1 => (secret.to_uppercase(), core.to_uppercase()),
            2 => (secret.chars().rev().collect(), core.chars().rev().collect()),
            3 => (hex::encode(&secret), hex::encode(core)),
            _ => (BASE64.encode(&secret), BASE64.encode(&secret)),
        };
        let message = match form {
            0 => format!("denied: {rendered} is weak"),
            1 => format!("Invalid value: {rendered:?}: must be short"),
            2 => format!("denied: {}", String::from_utf8(pawl_yaml::json::to_vec(&rendered).unwrap()).unwrap()),
            _ => format!("expected string, got {}", json!({ "value": rendered })),
        };
        let redactor = redactor(&secret, &rendered);
        let shown = redactor.redact(&message);
        prop_assert!(!shown.contains(&telling), "{shown}");
        prop_assert!(!redactor.is_public(&rendered));
    }

    #[test]
    fn any_message_can_be_masked(message in r#"(Invalid value: |, got |tiger|["\\{}\[\] \nuxé*]){0,24}"#) {
        let shown = redactor("tiger", "tiger").redact(&message);
        prop_assert!(!shown.split(|c: char| !c.is_alphanumeric()).any(|word| word == "tiger"), "{shown}");
        prop_assert!(quoted(&message).all(|text| message.contains(text)));
    }
}
