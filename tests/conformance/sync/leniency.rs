//! Manifests that server-side apply refuses, and that Flux or Helm 3 applies.

use serde_json::{Value, json};

use super::Site;
use crate::support::{assert_contains, eventually};

fn deployment(image: &str, more: &str) -> String {
    format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{replicas: 0, selector: {{matchLabels: {{a: b}}}}, \
          template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: a, image: {image}, {more}}}]}}}}}}}}"
    )
}

#[test]
fn an_unknown_field_is_left_out_and_named_but_fails_a_role() {
    let site = Site::new(&[("app/web.yaml", &deployment("one", ""))]);
    site.sync("app", "{}");
    site.synced("app");
    site.push(&[(
        "app/web.yaml",
        &deployment("one", "imagePulPolicy: Always, resources: {limit: {}}"),
    )]);
    site.synced("app");
    let event = eventually("the event", || {
        site.list("Event").into_iter().find(|it| it["reason"] == "UnknownFields")
    });
    assert_contains(
        event["message"].as_str().unwrap(),
        &["app/web.yaml:1: Deployment/", ".imagePulPolicy", ".resources.limit"],
    );
    let checked = site.run(&format!("pawl build --render {}/app", site.git.folder().display()));
    assert_contains(
        &checked.failure(),
        &["app/web.yaml:1", "containers[0].imagePulPolicy", "resources.limit"],
    );

    let rule = "{apiGroups: [''], resources: [secrets], verbs: [get], resourceName: [one]}";
    let role = format!(
        "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: a}}, rules: [{rule}]}}"
    );
    site.push(&[("app/role.yaml", &role)]);
    assert_contains(&site.failed("app", "ReconciliationFailed"), &["resourceName"]);
}

#[test]
fn a_port_keeps_both_its_names_and_each_change_is_one_write() {
    let twice = "ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80, protocol: TCP}]";
    let site = Site::new(&[("app/web.yaml", &deployment("one", &format!("{twice}, args: [x]")))]);
    site.sync("app", "{}");
    let state = || {
        site.synced("app");
        let live = site.get("Deployment", "web");
        let container = &live["spec"]["template"]["spec"]["containers"][0];
        let names: Value =
            container["ports"].as_array().unwrap().iter().map(|it| it["name"].clone()).collect();
        json!([live["metadata"]["generation"], container["image"], names, container["args"]])
    };
    assert_eq!(state(), json!([1, "one", ["http", "metrics"], ["x"]]));
    site.request(super::KIND, "app", &[]);
    assert_eq!(state(), json!([1, "one", ["http", "metrics"], ["x"]]));
    site.push(&[("app/web.yaml", &deployment("two", twice))]);
    assert_eq!(state(), json!([2, "two", ["http", "metrics"], null]));
    site.push(&[("app/web.yaml", &deployment("two", "ports: [{name: http, containerPort: 81}]"))]);
    assert_eq!(state(), json!([3, "two", ["http"], null]));
}

#[test]
fn a_repeated_port_does_not_cost_a_merged_object_what_kubectl_set() {
    let merged = |image| {
        deployment(image, "ports: [{name: a, containerPort: 80}, {name: b, containerPort: 80}]")
            .replace(
                "name: web",
                "name: web, annotations: {kustomize.toolkit.fluxcd.io/ssa: Merge}",
            )
    };
    let site = Site::new(&[("app/web.yaml", &merged("one"))]);
    site.sync("app", "{}");
    site.synced("app");
    site.run("kubectl label deployment web by=hand").stdout();
    for image in ["two", "three"] {
        site.push(&[("app/web.yaml", &merged(image))]);
        site.synced("app");
    }
    assert_eq!(site.get("Deployment", "web")["metadata"]["labels"]["by"], "hand");
}

#[test]
fn an_old_api_version_is_told_the_new_one() {
    let old =
        "{apiVersion: helm.toolkit.fluxcd.io/v2beta1, kind: HelmRelease, metadata: {name: a}}";
    let site = Site::new(&[("app/a.yaml", old)]);
    site.sync("app", "{}");
    assert_contains(
        &site.failed("app", "ReconciliationFailed"),
        &["change its apiVersion to helm.toolkit.fluxcd.io/v2"],
    );
}
