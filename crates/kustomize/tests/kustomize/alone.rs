//! `Patch` and `Image` on their own, as post-renderers use them. Each case must give the same
//! objects as the real kustomize, or also fail.

use pawl_kustomize::{Image, Patch, Selector};
use serde_json::{Value, json};

use crate::tree::{Tree, documents};

pub(crate) const OBJECTS: &str = "
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, labels: {tier: front, team: a}, finalizers: [x.test/a]}
spec:
  replicas: 1
  template:
    spec:
      tolerations: [{key: a}]
      volumes: [{name: one, emptyDir: {}}, {name: two, emptyDir: {}}]
      initContainers: [{name: init, image: 'registry.test:5000/tools'}]
      containers:
        - name: app
          image: app:1.0
          args: [a, b]
          env: [{name: A, value: '1'}, {name: B, value: '2'}]
          ports: [{containerPort: 53, protocol: TCP}, {containerPort: 53, protocol: UDP}, {containerPort: 80, protocol: TCP}]
          volumeMounts: [{name: one, mountPath: /one}]
        - {name: side, image: 'app-side@sha256:abc'}
---
apiVersion: v1
kind: Service
metadata: {name: web, namespace: edge, annotations: {exposed: 'yes'}}
spec: {ports: [{port: 80, name: http}, {port: 443, name: https}]}
---
apiVersion: a.test/v1
kind: Custom
metadata: {name: web-custom, labels: {tier: back}}
spec: {containers: [{name: one, image: 'app:2.0'}, {name: two}]}
";

fn yaml(text: &str) -> Value {
    pawl_yaml::to_json(text.as_bytes()).unwrap()
}

fn sorted(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut objects: Vec<Value> = objects.into_iter().filter(Value::is_object).collect();
    objects.sort_by_key(|object| object["kind"].to_string());
    objects
}

#[track_caller]
fn compare(
    kustomization: Value,
    ours: impl FnOnce(&mut [Value]) -> Result<(), pawl_kustomize::Error>,
) -> bool {
    let mut file = kustomization.clone();
    file["resources"] = json!(["objects.yaml"]);
    let real = Tree::new(&format!("{file}\n== objects.yaml\n{OBJECTS}")).kustomize();
    let expected = real.as_ref().ok().map(|text| sorted(documents(text)));

    let mut objects: Vec<Value> =
        pawl_yaml::documents(OBJECTS.as_bytes()).map(Result::unwrap).collect();
    let result = ours(&mut objects).map(|()| sorted(objects));
    let show = |objects: Option<&Vec<Value>>| pawl_yaml::to_string(&json!(objects));
    assert_eq!(
        show(result.as_ref().ok()),
        show(expected.as_ref()),
        "{kustomization}: {:?} {}",
        result.as_ref().err(),
        real.err().unwrap_or_default()
    );
    expected.is_some()
}

/// Returns whether it applied.
#[track_caller]
fn patch(target: &str, patch: &str) -> bool {
    let entry = json!({ "patch": patch, "target": yaml(target) });
    compare(json!({ "patches": [entry] }), |objects| {
        serde_json::from_value::<Patch>(entry.clone()).unwrap().apply(objects)
    })
}

#[test]
fn strategic_merge() {
    let head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n";
    for pod in [
        "containers: [{name: side, env: [{name: C, value: '3'}]}]",
        "containers: [{name: new, image: new}, {name: app, args: [c]}]",
        "containers: [{name: app, env: [{name: C, value: '3'}, {name: B, value: null, valueFrom: {fieldRef: {fieldPath: a}}}]}]",
        "containers: [{name: app, env: [{name: A, $patch: delete}, {name: Z, $patch: delete}]}]",
        "containers: [{name: app, env: [{$patch: replace}, {name: Z, value: z}]}]",
        "containers: [{name: app, env: []}]",
        "containers: [{name: app, env: null}]",
        "containers: [{name: app, ports: [{containerPort: 53, protocol: UDP, name: dns}]}]",
        "containers: [{name: app, ports: [{containerPort: 81, protocol: TCP}]}]",
        "containers: [{name: app, volumeMounts: [{name: two, mountPath: /one}, {name: two, mountPath: /two}]}]",
        "containers: [{name: side, $patch: delete}]",
        "volumes: [{name: two, emptyDir: null, secret: {secretName: s}}]",
        "tolerations: [{key: b}]",
        "securityContext: {runAsUser: 1, fsGroup: null}",
        "$patch: replace, containers: [{name: only}]",
    ] {
        assert!(patch("", &format!("{head}spec: {{template: {{spec: {{{pod}}}}}}}")), "{pod}");
    }
    assert!(patch("", &format!("{head}$patch: delete")));
    assert!(patch(
        "",
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web, finalizers: [x.test/b], labels: {team: null}}"
    ));
    assert!(patch(
        "",
        "apiVersion: a.test/v1\nkind: Custom\nmetadata: {name: web-custom}\nspec: {containers: [{name: two, image: x}]}"
    ));
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: web, namespace: edge}\nspec: {ports: [{port: 443, targetPort: 8443}]}";
    assert!(patch("", &format!("{service}\n---\n{head}spec: {{replicas: 2}}")));
}

#[test]
fn targets() {
    for target in [
        "kind: Deployment",
        "kind: (Service|Custom)",
        "name: web",
        "name: web.*",
        "name: we",
        "{group: apps, version: v1}",
        "namespace: edge",
        "namespace: default",
        "labelSelector: tier",
        "labelSelector: '!tier'",
        "labelSelector: 'tier=front,team==a'",
        "labelSelector: 'tier!=front'",
        "labelSelector: 'tier in (front, back), team notin (a)'",
        "annotationSelector: exposed=yes",
    ] {
        assert!(
            patch(
                target,
                "apiVersion: any/v1\nkind: Any\nmetadata: {name: any, namespace: any, labels: {patched: 'yes'}}"
            ),
            "{target}"
        );
    }
}

#[test]
fn json_patches() {
    for operations in [
        "[{op: replace, path: /spec/replicas, value: 3}]",
        "[{op: replace, path: /spec/paused, value: true}]",
        "[{op: add, path: /spec/template/spec/containers/0/args/-, value: c}, {op: remove, path: /spec/template/spec/containers/1}]",
        "[{op: add, path: /metadata/labels/a.test~1b, value: c}, {op: move, from: /spec/replicas, path: /spec/minReadySeconds}]",
        "[{op: replace, path: /metadata/name, value: renamed}]",
    ] {
        assert!(
            patch("kind: Deployment", &pawl_yaml::to_string(&yaml(operations))),
            "{operations}"
        );
    }
}

#[test]
fn what_kustomize_refuses() {
    for (target, text) in [
        ("", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: other}"),
        ("", "apiVersion: v1\nkind: Service\nmetadata: {name: web}"),
        ("", "- {op: remove, path: /spec}"),
        ("kind: Deployment", "- {op: remove, path: /spec/nothing}"),
        ("kind: Deployment", "- {op: add, path: /spec/no/thing, value: 1}"),
        ("kind: Deployment", "- {op: test, path: /spec/replicas, value: 2}"),
        ("kind: Deployment", ""),
        ("kind: Deployment", "just words"),
        ("kind: Deployment", "a: ["),
        ("kind: Deployment", "kind: A\nmetadata: {name: a}\nspec: {$patch: shuffle}"),
        ("kind: '('", "- {op: remove, path: /spec}"),
        ("labelSelector: 'a in b'", "- {op: remove, path: /spec}"),
    ] {
        assert!(!patch(target, text), "{text}");
    }
}

#[test]
fn images() {
    for image in [
        "{name: app, newTag: '3'}",
        "{name: app, newName: mirror.test/app}",
        "{name: app, digest: 'sha256:def'}",
        "{name: app, newTag: '3', digest: 'sha256:def'}",
        "{name: app-side, newTag: '3'}",
        "{name: app-side, newName: other}",
        "{name: 'registry.test:5000/tools', newTag: '3'}",
        "{name: 'app.*', newTag: '3'}",
    ] {
        let entry = yaml(image);
        assert!(compare(json!({ "images": [entry] }), |objects| serde_json::from_value::<Image>(
            entry.clone()
        )
        .unwrap()
        .apply(objects)));
    }
}

#[test]
fn a_matcher_chooses_what_a_target_does() {
    let selector: Selector =
        serde_json::from_value(yaml("{name: web.*, labelSelector: tier}")).unwrap();
    let matcher = selector.compile().unwrap();
    let matches: Vec<_> = documents(OBJECTS).iter().map(|it| matcher.matches(it)).collect();
    assert_eq!(matches, [true, false, true]);
}
