//! Secrets reach no status, event, log or diff.

mod diff;
mod kustomizations;
mod releases;

use serde_json::json;

use crate::support::{World, eventually};

/// Creates or replaces a Secret with one key.
fn secret(world: &World, name: &str, key: &str, text: &str) {
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "stringData": { key: text } });
    world.try_apply(&secret).unwrap();
}

/// Publishes a version of the chart `objects` that has only this template.
fn publish(world: &World, version: &str, template: &str) {
    world.repository.publish_edited("objects", version, |chart| {
        std::fs::remove_dir_all(chart.join("templates")).unwrap();
        std::fs::create_dir(chart.join("templates")).unwrap();
        std::fs::write(chart.join("templates/main.yaml"), template).unwrap();
    });
    world.refresh_index();
}

/// Has the API server refuse each ConfigMap with the key `word`, and repeat its value without quotes.
fn refuse_words(world: &World) {
    let name = &world.namespace;
    world.apply(&format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {{name: {name}}}, spec: {{\
           matchConstraints: {{resourceRules: [{{apiGroups: [''], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps]}}]}}, \
           validations: [{{expression: '!has(object.data.word)', messageExpression: '\"policy dislikes \" + object.data.word'}}]}}}}\n---\n\
         {{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {{name: {name}}}, spec: {{\
           policyName: {name}, validationActions: [Deny], matchResources: {{namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}}}}}}}"
    ));
    eventually("the policy to bite", || {
        let probe =
            world.run("kubectl create configmap probe --from-literal=word=a --dry-run=server");
        probe.err.contains("policy dislikes").then_some(())
    });
}

/// Once the object has a warning event, none of the values is in a status, an event or the log.
#[track_caller]
fn assert_unseen(world: &World, kind: &str, name: &str, values: &[&str]) {
    let events = eventually("a warning", || {
        let is_it = |it: &serde_json::Value| {
            it["type"] == "Warning" && it["involvedObject"]["name"] == name
        };
        Some(world.list("Event")).filter(|events| events.iter().any(is_it))
    });
    let messages: Vec<_> = events.iter().map(|event| &event["message"]).collect();
    let mut said =
        format!("{} {messages:?} {}", world.get(kind, name)["status"], world.controller.log());
    if kind == "HelmRelease" {
        said.extend(world.revisions(name).into_iter().map(|revision| revision.description));
    }
    for value in values {
        assert!(!said.contains(value), "{value:?} is in {said}");
    }
}
