//! An admission webhook that holds each deletion of a pod up, until it has asked the other members for a
//! linearizable read. Only a member that is in a quorum and has caught up answers one.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::gateway::Gateway;
use super::{ordinal, text};
use crate::support::http::{Response, Server};
use crate::support::tunnel::webhook_url;
use crate::support::{Certificates, World, eventually};

const KIND: &str = "ValidatingWebhookConfiguration";
/// For a busy machine. A member that is out has no address, refuses the connection or answers with an error.
const PATIENCE: Duration = Duration::from_secs(25);

pub(super) struct Witness<'a> {
    world: &'a World,
    answers: Arc<Mutex<Vec<usize>>>,
}

impl<'a> Witness<'a> {
    pub(super) fn start(world: &'a World, gateway: Arc<Gateway>, size: usize) -> Self {
        let (certificates, answers) = (Certificates::new(), Arc::<Mutex<Vec<usize>>>::default());
        let noted = answers.clone();
        let server = Server::start(Some(&certificates), move |request| {
            let mut review: Value = serde_json::from_slice(&request.body).unwrap();
            let request = review["request"].take();
            // The kubelet deletes the pod once more when it has ended.
            if request["dryRun"] != true
                && request["oldObject"]["metadata"]["deletionTimestamp"].is_null()
            {
                let read = json!({ "key": BASE64.encode("witness") });
                let others = (0..size).filter(|at| *at != ordinal(text(&request["name"])));
                let reads = |at| gateway.try_for(PATIENCE, at, "kv/range", &read).is_some();
                let count = std::thread::scope(|scope| {
                    let asked: Vec<_> = others.map(|at| scope.spawn(move || reads(at))).collect();
                    asked.into_iter().map(|it| usize::from(it.join().unwrap())).sum()
                });
                noted.lock().unwrap().push(count);
            }
            review["response"] = json!({ "uid": request["uid"], "allowed": true });
            Response::ok(review.to_string()).with("content-type", "application/json")
        });
        world.apply(&format!(
            "{{apiVersion: admissionregistration.k8s.io/v1, kind: {KIND}, metadata: {{name: {namespace}}}, webhooks: [{{\
               name: witness.pawl.test, admissionReviewVersions: [v1], sideEffects: NoneOnDryRun, timeoutSeconds: 30, \
               clientConfig: {{url: '{}', caBundle: '{}'}}, \
               namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace}}}}}, \
               rules: [{{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [DELETE]}}]}}]}}",
            webhook_url(&server.url),
            BASE64.encode(certificates.read("ca.crt")),
            namespace = world.namespace,
        ));
        eventually("the webhook to be called", || {
            world.run("kubectl delete pod db-0 --dry-run=server").stdout();
            server.requests().pop()
        });
        Self { world, answers }
    }

    /// For each deletion so far, how many of the other members answered.
    pub(super) fn answers(&self) -> Vec<usize> {
        self.answers.lock().unwrap().clone()
    }
}

impl Drop for Witness<'_> {
    fn drop(&mut self) {
        self.world.delete(KIND, &self.world.namespace);
    }
}
