//! Renaming an object that has something unique.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::{having, with};
use crate::support::http::{Response, Server};
use crate::support::tunnel::webhook_url;
use crate::support::{Certificates, Objects, World, assert_contains, eventually};
use crate::sync::{KIND, Site};

const WEBHOOK: &str = "ValidatingWebhookConfiguration";
const INGRESS: &str =
    "{apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {rules: [{host: shop.test}]}}";

fn named(object: &str, name: &str) -> String {
    with(object, &format!("metadata: {{name: {name}}}"))
}

/// A webhook that admits one Ingress at a time, and none that is called `bad`.
struct OneHost<'a>(&'a World, Server);

impl<'a> OneHost<'a> {
    fn start(world: &'a World) -> Self {
        let (certificates, objects) = (Certificates::new(), Objects::connect(&world.namespace));
        let server = Server::start(Some(&certificates), move |request| {
            let mut review: Value = serde_json::from_slice(&request.body).unwrap();
            let request = review["request"].take();
            let other = objects
                .list("Ingress")
                .into_iter()
                .find(|it| it["metadata"]["name"] != request["name"]);
            let refusal = other
                .map(|it| format!("the host belongs to Ingress {}", it["metadata"]["name"]))
                .or((request["name"] == "bad").then(|| "it is bad".to_owned()));
            review["response"] = json!({ "uid": request["uid"], "allowed": refusal.is_none(), "status": { "message": refusal } });
            Response::ok(review.to_string()).with("content-type", "application/json")
        });
        world.apply(&format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: {WEBHOOK}, metadata: {{name: {namespace}}}, webhooks: [{{\
               name: hosts.pawl.test, admissionReviewVersions: [v1], sideEffects: None, \
               clientConfig: {{url: '{}', caBundle: '{}'}}, \
               namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}, \
               rules: [{{apiGroups: ['*'], apiVersions: [v1], resources: [ingresses], operations: [CREATE]}}]}}]}}",
            webhook_url(&server.url),
            BASE64.encode(certificates.read("ca.crt")),
            namespace = world.namespace,
        ));
        let webhook = Self(world, server);
        eventually("the webhook to be called", || {
            world.run("kubectl create ingress probe --rule=a.test/=a:80 --dry-run=server");
            webhook.1.requests().pop()
        });
        webhook
    }
}

impl Drop for OneHost<'_> {
    fn drop(&mut self) {
        self.0.delete(WEBHOOK, &self.0.namespace);
    }
}

#[test]
fn a_service_with_a_fixed_node_port_is_renamed() {
    let site = Site::new(&[("app/x", "x")]);
    // The API server hands out the lowest ports last, so no other test gets these.
    let service = |port: u16| {
        format!(
            "{{apiVersion: v1, kind: Service, spec: {{type: NodePort, ports: [{{port: 80, nodePort: {port}}}]}}}}"
        )
    };
    site.sync("app", "{}");
    for age in ["old", "new"] {
        site.push(&[("app/web.yaml", &named(&service(30001), &format!("plain-{age}")))]);
        site.release("app", &having(&format!("charted-{age}: {}", service(30002))));
        site.synced("app");
        site.ready("app");
    }
    let names: Vec<_> =
        site.list("Service").into_iter().map(|mut it| it["metadata"]["name"].take()).collect();
    assert_eq!(names, ["charted-new", "plain-new"]);
}

#[test]
fn an_ingress_makes_way_if_the_refusal_names_it_and_comes_back_once_if_that_was_in_vain() {
    let site = Site::syncing(&[("app/web.yaml", &named(INGRESS, "old"))], &["app"]);
    let _webhook = OneHost::start(&site);
    site.push(&[("app/web.yaml", &named(INGRESS, "bad"))]);
    site.failed("app", "ReconciliationFailed");
    let restored = site.living("Ingress", "old");
    assert_eq!(site.get("Ingress", "old")["spec"]["rules"][0]["host"], "shop.test");
    site.until_object(KIND, "app", |it| {
        it.status()["history"][0]["totalReconciliations"].as_i64() > Some(2)
    });
    assert_eq!(site.living("Ingress", "old"), restored);

    site.push(&[("app/web.yaml", &named(INGRESS, "new"))]);
    site.synced("app");
    assert_eq!(["old", "new"].map(|name| site.exists("Ingress", name)), [false, true]);
}

#[test]
fn a_releases_ingress_does_the_same() {
    let world = World::new();
    let _webhook = OneHost::start(&world);
    let rename = |name| world.release("app", &having(&format!("{name}: {INGRESS}")));
    rename("old");
    world.ready("app");
    rename("bad");
    assert_contains(&world.unready("app", "UpgradeFailed"), &["denied the request"]);
    world.living("Ingress", "old");
    rename("new");
    world.ready("app");
    assert_eq!(["old", "new"].map(|name| world.exists("Ingress", name)), [false, true]);
}
