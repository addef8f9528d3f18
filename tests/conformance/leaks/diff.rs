//! `pawl diff`.

use super::{publish, secret};
use crate::support::{World, assert_contains};

const TEMPLATE: &str = r#"apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    {{ .Values.pw | lower }}: key
    config: |
      level = {{ .Values.level }}
      login = {{ .Values.pw | b32enc }}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
        - name: web
          image: web:{{ .Values.tag }}
          env:
            {{- if .Values.extra }}
            - {name: EXTRA, value: added}
            {{- end }}
            - {name: PW, value: {{ .Values.pw | quote }}}
            {{- with lookup "v1" "Secret" .Release.Namespace "db" }}
            - {name: DB, value: {{ .data.pw | b64dec | quote }}}
            {{- end }}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: web-{{ .Values.pw | lower }}}}
"#;

#[track_caller]
fn diff(world: &World, hidden: &[&str]) -> String {
    let diff = world.run("pawl diff hr app");
    assert_eq!(diff.code, Some(1), "{}", diff.err);
    for value in hidden {
        assert!(!diff.out.to_lowercase().contains(value), "{value} is in {}", diff.out);
    }
    diff.out
}

#[test]
fn only_public_values_are_shown_when_a_list_shifts_or_the_secret_goes() {
    let world = World::new();
    publish(&world, "2.0.0", TEMPLATE);
    secret(&world, "values", "values.yaml", "pw: Tr0ub4dor");
    world.release(
        "app",
        "{valuesFrom: [{kind: Secret, name: values}], values: {tag: v10old, level: quiet}}",
    );
    world.ready("app");
    world.change("app", "{suspend: true, values: {tag: v11new, level: loud, extra: true}}");
    let hidden = ["tr0ub4dor", "krzda5lc", "zq7"];
    let public =
        ["web:v10old", "web:v11new", "-      level = quiet", "+      level = loud", "value: added"];
    let shifted = diff(&world, &hidden);
    assert_contains(&shifted, &public);
    assert_contains(&shifted, &["imagePullPolicy: IfNotPresent", "value: '***'"]);
    assert!(!shifted.contains("(before)"), "{shifted}");

    secret(&world, "values", "values.yaml", "pw: zq7");
    assert_contains(&diff(&world, &hidden), &["*** (before)", "*** (after)"]);
    world.change("app", "{valuesFrom: null, values: {pw: inline}}");
    world.delete("Secret", "values");
    assert_contains(&diff(&world, &hidden), &["*** (before)", "value: inline", "web:v10old"]);
}

#[test]
fn what_was_looked_up_stays_hidden_once_its_secret_is_gone() {
    let world = World::new();
    publish(&world, "2.0.0", TEMPLATE);
    secret(&world, "db", "pw", "swordfish");
    world.release("app", "values: {pw: inline, tag: one}");
    world.ready("app");
    world.change("app", "{suspend: true, values: {tag: two}}");
    assert_contains(&diff(&world, &["swordfish"]), &["web:one", "web:two", "value: '***'"]);
    world.delete("Secret", "db");
    assert_contains(&diff(&world, &["swordfish"]), &["name: DB", "*** (before)"]);
}
