//! Patches in a kustomization.

use crate::alone::OBJECTS;
use crate::manifests::SCALARS;
use crate::tree::{same, same_for_each};

#[test]
fn a_merge_drops_blank_fields_and_keeps_quotes() {
    let patch =
        "patches:\n- patch: |\n    apiVersion: a.test/v1\n    kind: Thing\n    metadata: {name: a}";
    same_for_each(
        SCALARS,
        &[&format!("{patch}\n    spec: {{new: {{a: null, b: {{$patch: replace, c: no}}}}}}")],
    );
    same_for_each(
        "{apiVersion: a.test/v1, kind: Thing, metadata: {name: a}, spec: {a: '1', b: 1, c: x, d: 'x'}}",
        &[&format!("{patch}\n    spec: {{a: 2, b: '2', c: 2, d: true}}")],
    );
}

#[test]
fn a_string_that_replaced_a_null_has_no_quotes() {
    let thing =
        |spec| format!("{{apiVersion: v1, kind: Thing, metadata: {{name: a}}, spec: {spec}}}");
    let patches =
        ["{a: '1', b: '1'}", "{a: 2, b: 2}"].map(|spec| format!("- patch: \"{}\"\n", thing(spec)));
    same_for_each(&thing("{a: null}"), &[&format!("patches:\n{}", patches.concat())]);
}

#[test]
fn odd_lists_are_merged_as_in_kustomize() {
    let pod = |lists: &str| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{containers: [{{name: a, {lists}}}]}}}}"
        )
    };
    let old = pod(
        "env: [{name: A, value: one}, {name: B}, {name: A, value: two}], ports: [{containerPort: 1, protocol: TCP}, {containerPort: 2}]",
    );
    for lists in [
        "image: a",
        "volumeMounts: [{name: keyless}]",
        "env: [{name: A, value: three}]",
        "env: [{name: A, $patch: delete}]",
        "env: [{name: B, value: b, $patch: replace}]",
        "env: [{name: C, value: first}, {name: C, value: second}]",
        "ports: [{containerPort: 1, name: a}]",
        "ports: [{containerPort: 2, protocol: TCP, name: a}]",
        "ports: [{containerPort: 2, $patch: delete}]",
    ] {
        same_for_each(&old, &[&format!("patches: [{{patch: '{}'}}]", pod(lists))]);
    }
}

#[test]
fn every_spelling() {
    same_for_each(
        OBJECTS,
        &[
            "patchesStrategicMerge:
- two.yaml
- |
  apiVersion: a.test/v1
  kind: Custom
  metadata: {name: web-custom}
  $patch: delete
== two.yaml
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, labels: {team: null}}, spec: {replicas: 2}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: edge}, spec: {type: NodePort}}",
            r#"namePrefix: p-
patchesJson6902:
- {target: {kind: Deployment, name: web}, path: ops.json}
== ops.json
[{"op": "add", "path": "/metadata/annotations/a", "value": 1}]"#,
            "patches: [{path: empty.yaml}]\n== empty.yaml\n# nothing yet",
        ],
    );
}

#[test]
fn text_at_the_end_of_an_inline_patch() {
    let patch = "|\n    apiVersion: a.test/v1\n    kind: Custom\n    metadata: {name: web-custom}\n    text: |\n      line\n";
    same_for_each(
        OBJECTS,
        &[&format!("patches:\n- patch: {patch}"), &format!("patchesStrategicMerge:\n- {patch}")],
    );
}

#[test]
fn liberties_of_json_patches() {
    for operation in [
        "{op: add, path: /metadata/annotations/a.test~1b, value: yes}",
        "{op: remove, path: /spec/template/spec/containers/-1}",
        "{op: add, path: /spec/template/spec/containers/-2/args/-1, value: c}",
        "{op: add, path: ignored/spec/paused, value: true}",
        "{op: test, path: /spec/nothing, value: null}",
        "{op: copy, from: /metadata/labels, path: /spec/template/metadata}",
        "{op: replace, path: /kind, value: StatefulSet}",
    ] {
        let patch = format!("patches: [{{target: {{kind: Deployment}}, patch: '- {operation}'}}]");
        same_for_each(OBJECTS, &[&patch]);
    }
}

#[test]
fn options_and_odd_targets() {
    let patch = "patch: '{kind: Other, metadata: {name: other, labels: {tier: null, n: 1}}}'";
    for rest in [
        "target: {kind: Custom}",
        "target: {kind: Custom}, options: {allowNameChange: true}",
        "target: {kind: Custom}, options: {allowKindChange: true}",
        "target: {name: '${APP}'}",
        "target: {name: '(?i)WEB-.{6}'}",
    ] {
        same_for_each(OBJECTS, &[&format!("patches: [{{{patch}, {rest}}}]")]);
    }
}

#[test]
fn a_patch_finds_an_object_by_a_name_that_it_had() {
    same(&format!(
        "resources: [base]
patches:
- patch: '{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{paused: true}}}}'
- {{target: {{name: web, namespace: moved}}, patch: '- {{op: add, path: /spec/a, value: 1}}'}}
- {{target: {{name: p-web, namespace: edge}}, patch: '- {{op: add, path: /spec/b, value: 1}}'}}
== base/kustomization.yaml
{{namePrefix: p-, namespace: moved, resources: [objects.yaml]}}
== base/objects.yaml
{OBJECTS}"
    ));
}

#[test]
fn components_work_on_what_their_user_has_gathered() {
    same_for_each(
        OBJECTS,
        &["components: [one]
nameSuffix: -s
configMapGenerator: [{name: c, literals: [a=1]}]
== one/kustomization.yaml
{kind: Component, components: [../two], namePrefix: one-, replicas: [{name: web, count: 3}]}
== two/kustomization.yaml
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator: [{name: c, behavior: merge, literals: [b=2]}]
patches: [{target: {kind: Service}, patch: '{kind: A, metadata: {name: a}, $patch: delete}'}]"],
    );
}
