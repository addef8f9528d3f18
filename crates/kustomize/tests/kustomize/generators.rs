//! ConfigMaps and Secrets, and the references that follow their hashed names.

use crate::tree::{Tree, same};

#[test]
fn every_source_of_data() {
    for field in ["configMapGenerator", "secretGenerator"] {
        let kustomization = format!(
            r#"generatorOptions: {{labels: {{a: shared, b: shared}}, annotations: {{c: '1'}}}}
{field}:
- name: all
  literals: ['quoted="a b"', "half='a", 'html=<a&b>=', 'empty=', 'number=1']
  files: [sub/long.txt, renamed=binary]
  envs: [a.env]
  options: {{labels: {{a: own}}, immutable: true}}
- {{name: nothing, namespace: x}}
- {{name: plain, env: a.env, options: {{disableNameSuffixHash: true}}}}"#
        );
        Tree::new(&kustomization)
            .with("sub/long.txt", "a line of text, é and 🙂\r\n".repeat(9))
            .with("binary", [0xFF, 0, 1].repeat(30))
            .with("a.env", "\u{FEFF}# note\r\n  A=\"1\" \r\n\r\nB\nC=a=b\n=lost\nD=last")
            .assert_same();
    }
    same("secretGenerator: [{name: a, type: kubernetes.io/tls, literals: [tls.crt=a]}]");
}

#[test]
fn behaviours() {
    let base = "== base/kustomization.yaml
namePrefix: p-
namespace: x
resources: [read.yaml]
configMapGenerator: [{name: made, literals: [a=1, b=1], options: {labels: {old: a}, immutable: true}}]
secretGenerator: [{name: made, type: a.test/b, literals: [a=1]}]
== base/read.yaml
{apiVersion: v1, kind: ConfigMap, metadata: {name: read, annotations: {a: b}}, data: {a: 1}}";
    for overlay in [
        "configMapGenerator: [{name: made, behavior: merge, literals: [b=2], options: {labels: {new: a}}}]",
        "configMapGenerator: [{name: p-made, namespace: x, behavior: replace, literals: [c=2]}]",
        "configMapGenerator: [{name: made, behavior: merge, options: {disableNameSuffixHash: true}}]",
        "configMapGenerator: [{name: read, behavior: merge, literals: [b=2]}]",
        "secretGenerator: [{name: made, behavior: merge, literals: [b=2]}]",
        "patches: [{patch: '{apiVersion: v1, kind: Secret, metadata: {name: made}, stringData: {a: b}}'}]",
    ] {
        same(&format!("resources: [base]\n{overlay}\n{base}"));
    }
}

#[test]
fn builtin_generators() {
    same(
        "generators:
- made.yaml
- '{apiVersion: builtin, kind: SecretGenerator, metadata: {name: b, namespace: x}, literals: [a=1]}'
== made.yaml
{apiVersion: builtin, kind: ConfigMapGenerator, metadata: {name: a}, files: [made.yaml]}",
    );
}

#[test]
fn a_configuration_teaches_new_references() {
    same(
        "resources: [base]
namePrefix: p-
== base/kustomization.yaml
resources: [release.yaml]
configurations: [names.yaml]
configMapGenerator: [{name: values, literals: [a=1]}]
== base/names.yaml
nameReference:
- {kind: ConfigMap, version: v1, fieldSpecs: [{kind: HelmRelease, path: spec/valuesFrom/name}]}
== base/release.yaml
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: a}
spec: {valuesFrom: [{name: values}, {name: other}], chart: {name: values}}",
    );
}

#[test]
fn each_copy_of_a_base_refers_to_its_own_objects() {
    for (one, two) in [
        ("namePrefix: a-", "namePrefix: b-"),
        ("namespace: a", "namespace: b"),
        ("nameSuffix: -a", ""),
    ] {
        same(&format!(
            "{{resources: [one, two], namePrefix: top-}}
== one/kustomization.yaml\nresources: [../base]\n{one}
== two/kustomization.yaml\nresources: [../base]\n{two}
== base/kustomization.yaml
{{resources: [objects.yaml], configMapGenerator: [{{name: c}}]}}
== base/objects.yaml
{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{volumes: [{{configMap: {{name: c}}}}]}}}}
---
{{apiVersion: v1, kind: ServiceAccount, metadata: {{name: s}}}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{name: a}}
subjects: [{{kind: ServiceAccount, name: s}}]"
        ));
    }
}
