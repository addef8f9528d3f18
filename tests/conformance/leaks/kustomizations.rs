//! The messages of Kustomizations.

use super::{assert_unseen, refuse_words, secret};
use crate::support::assert_contains;
use crate::support::versions;
use crate::sync::building::{AgeKey, DECRYPTION};
use crate::sync::{KIND, Site};

fn config_map(fields: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n{fields}\n")
}

#[test]
fn a_variable_from_a_secret_is_masked_and_one_from_git_is_not() {
    let Some(()) = versions::admission_policies() else { return };
    let site = Site::new(&[]);
    refuse_words(&site);
    secret(&site, "variables", "pw", "swordfish7");
    let from = "postBuild: {substitute: {open: inline}, substituteFrom: [{kind: Secret, name: variables}]}";
    site.push(&[("app/a.yaml", &config_map("data: {word: '${open} ${pw:2:4}'}"))]);
    site.sync("app", from);
    assert_contains(
        &site.failed("app", "ReconciliationFailed"),
        &["app/a.yaml:1", "dislikes inline ***"],
    );
    site.push(&[("app/a.yaml", &config_map("  labels: {a: '${pw^^}!', b: 'from Git!'}"))]);
    assert_contains(&site.failed("app", "ReconciliationFailed"), &[r#""***""#, r#""from Git!""#]);
    assert_unseen(&site, KIND, "app", &["swordfish", "SWORDFISH"]);
}

#[test]
fn decrypted_values_are_masked_wherever_the_build_puts_them() {
    let Some(()) = versions::admission_policies() else { return };
    let key = AgeKey::new();
    let copy = "secretGenerator: [{name: s, envs: [s.env]}]\nresources: [a.yaml]\nreplacements: \
                [{source: {kind: Secret, fieldPath: data.PW}, targets: [{select: {kind: ConfigMap}, fieldPaths: [data.word]}]}]";
    let secret_with = |data: &str| {
        key.encrypt(
            "s.yaml",
            &format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {data}}}"),
        )
    };
    let site = Site::new(&[
        ("copied/kustomization.yaml", copy),
        ("copied/a.yaml", &config_map("data: {word: none}")),
        ("copied/s.env", &key.encrypt("s.env", "PW=swordfish\n")),
        ("number/s.yaml", &secret_with("{pin: 84736251}")),
        ("variable/s.yaml", &secret_with("{pw: 'x${Tr0ub4dor}'}")),
    ]);
    refuse_words(&site);
    key.store(&site);
    for (name, reason, value) in [
        ("copied", "ReconciliationFailed", "c3dvcmRmaXNo"),
        ("number", "ReconciliationFailed", "84736251"),
        ("variable", "BuildFailed", "Tr0ub4dor"),
    ] {
        site.sync(name, &format!("{{{DECRYPTION}, postBuild: {{substitute: {{a: b}}}}}}"));
        assert_contains(&site.failed(name, reason), &[&format!("{name}/")]);
        assert_unseen(&site, KIND, name, &[value]);
    }
}
