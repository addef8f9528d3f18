//! The messages of HelmReleases.

use super::{assert_unseen, publish, refuse_words, secret};
use crate::support::{World, assert_contains, versions};

const KIND: &str = "HelmRelease";
const FROM: &str = "valuesFrom: [{kind: Secret, name: values}]";
const LOOKUP: &str = r#"(lookup "v1" "Secret" .Release.Namespace "db").data.pw | b64dec"#;

/// A chart with a ConfigMap whose `data` or `labels` is the template in the value of that name.
fn world() -> World {
    let world = World::new();
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {{ .Release.Name }}-{{ randAlpha 8 | lower }}\n  \
                    labels: {{ tpl (.Values.labels | default \"{}\") . }}\ndata: {{ tpl (.Values.data | default \"{a: b}\") . }}\n";
    publish(&world, "2.0.0", template);
    secret(
        &world,
        "values",
        "values.yaml",
        "{short: zq7, coded: c3dvcmRmaXNo, phrase: correct horse staple}",
    );
    secret(&world, "db", "pw", "Tr0ub4dor");
    world
}

#[test]
fn a_secret_is_masked_whatever_a_template_makes_of_it() {
    let Some(()) = versions::admission_policies() else { return };
    let world = world();
    refuse_words(&world);
    let cases = [
        (".Values.short", "zq7"),
        (".Values.coded | b64dec", "swordfish"),
        (".Values.coded | b64dec | upper | substr 1 7", "WORDFI"),
        (".Values.short | b32enc | trunc 5", "PJYTO"),
        (".Values.phrase", "horse"),
        (LOOKUP, "Tr0ub4dor"),
    ];
    let ways = [
        ("labels", "{a: '{{ VALUE }}!'}", r#"Invalid value: "***": a valid label must"#),
        ("labels", "{'{{ VALUE }}!': a}", r#"Invalid value: "***": name part must"#),
        ("data", "{word: '{{ VALUE }}'}", "denied request: policy dislikes ***"),
        ("data", r#"{{ fail (print "unfit: " (VALUE)) }}"#, "unfit: ***"),
    ];
    let mut releases = Vec::new();
    for (expression, value) in cases {
        for (field, template, words) in ways {
            let name = format!("r{}", releases.len());
            let values = serde_json::json!({ field: template.replace("VALUE", expression) });
            let from = if expression == LOOKUP { "" } else { FROM };
            world.release(&name, &format!("{{values: {values}, {from}}}"));
            releases.push((name, value, words));
        }
    }
    for (name, value, words) in releases {
        assert_contains(&world.unready(&name, "InstallFailed"), &[words]);
        assert_unseen(&world, KIND, &name, &[value]);
    }
}

#[test]
fn ordinary_errors_stay_readable_beside_secrets() {
    let world = world();
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: open}, data: {values.yaml: 'team: shop floor'}}");
    let from = "valuesFrom: [{kind: Secret, name: values}, {kind: ConfigMap, name: open}]";
    let labels =
        "labels: '{a: \"{{ .Values.short }}\", b: \"{{ .Values.typo }}/{{ .Values.team }}\"}'";
    world.release("typo", &format!("{{{from}, values: {{typo: v1.2+x, {labels}}}}}"));
    assert_contains(
        &world.unready("typo", "InstallFailed"),
        &[r#"Invalid value: "v1.2+x/shop floor""#],
    );
    world.release("nil", &format!("{{{FROM}, values: {{data: '{{{{ .Values.db.host }}}}'}}}}"));
    assert_contains(
        &world.unready("nil", "InstallFailed"),
        &["nil pointer evaluating", ".Values.db is not set"],
    );
    world.forbid("configmaps");
    world.release(
        "quota",
        &format!("{{{FROM}, values: {{data: '{{a: {{{{ .Values.phrase }}}}}}'}}}}"),
    );
    let message = world.unready("quota", "InstallFailed");
    assert_contains(&message, &["/quota-", "exceeded quota: configmaps"]);
    assert!(!message.contains("***"), "{message}");
}

/// A ConfigMap that `refuse_words` refuses. It is a hook of these events, if there are any.
fn word(events: &str, expression: &str) -> String {
    let hook = if events.is_empty() { String::new() } else { format!("helm.sh/hook: {events}") };
    format!(
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: word, annotations: {{{hook}}}}}\n\
         data: {{word: 'open {{{{ {expression} | b32enc | lower | trunc 8 }}}}'}}\n"
    )
}

/// What `word` makes of Tr0ub4dor.
const CHANGED: &str = "krzda5lc";

#[test]
fn an_uninstall_by_another_process_masks_what_was_looked_up() {
    let Some(()) = versions::admission_policies() else { return };
    let world = World::new();
    publish(&world, "2.0.0", &word("pre-delete", LOOKUP));
    secret(&world, "db", "pw", "Tr0ub4dor");
    world.release("app", "{}");
    world.ready("app");
    assert_contains(&world.run("helm get hooks app").stdout(), &[CHANGED]);
    world.delete("Secret", "db");
    refuse_words(&world);
    world.controller.restart();
    world.delete(KIND, "app");
    assert_contains(&world.event("app", "UninstallFailed"), &["policy dislikes open ***"]);
    assert_unseen(&world, KIND, "app", &[CHANGED]);
}

#[test]
fn a_rollback_masks_the_secrets_of_the_revision_that_it_restores() {
    let Some(()) = versions::admission_policies() else { return };
    for is_noted in [true, false] {
        let world = World::new();
        publish(&world, "2.0.0", &word("", ".Values.pw"));
        secret(&world, "values", "values.yaml", "pw: Tr0ub4dor");
        world.release("app", &format!("{{{FROM}, chart: {{spec: {{version: 2.0.0}}}}}}"));
        world.ready("app");
        if !is_noted {
            world.edit_stored_revision("app", 1, |json| json.replace("secretInputs", "unknown"));
        }
        refuse_words(&world);
        world.controller.restart();
        let remediation = "upgrade: {remediation: {remediateLastFailure: true}}";
        world.change("app", &format!("{{valuesFrom: null, values: {{pw: plain}}, {remediation}}}"));
        assert_contains(&world.event("app", "RollbackFailed"), &["policy dislikes open ***"]);
        assert_unseen(&world, KIND, "app", &[CHANGED]);
    }
}

#[test]
fn a_resumed_revision_masks_what_another_process_looked_up() {
    let Some(()) = versions::admission_policies() else { return };
    let world = World::new();
    let gate =
        crate::support::gate(false).replace("kind: Gate", "kind: Gate, metadata: {name: door}");
    publish(&world, "2.0.0", &format!("{}---\n{gate}", word("post-install", LOOKUP)));
    secret(&world, "db", "pw", "Tr0ub4dor");
    refuse_words(&world);
    world.release("app", "{}");
    world.waiting("app", "door");
    world.controller.restart();
    world.open_until("door", "app", |release| release.is("Released", "False"));
    assert_contains(&world.revisions("app")[0].description, &["policy dislikes open ***"]);
    assert_unseen(&world, KIND, "app", &[CHANGED]);
}
