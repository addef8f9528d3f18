//! Alerts, Providers and Receivers. `make test-notify` has the cases with Gitea, Alertmanager and Flux's own controller.

mod alerts;
mod commits;
mod delivery;
mod receivers;

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::http::{Request, Response, Server};
use crate::support::{World, keep_looking, yaml};

const RELEASES: &str = "eventSources: [{kind: HelmRelease, name: '*'}]";
const FAILING: &str = "values: {note: second, service: true}";
const RETRY: &str = "upgrade: {strategy: {name: RetryOnFailure, retryInterval: 1s}}";

/// A service that takes every request.
struct Inbox {
    server: Server,
    taken: Mutex<Vec<Request>>,
}

impl Inbox {
    fn new() -> Self {
        Self { server: Server::start(None, |_| Response::ok("{}")), taken: Mutex::default() }
    }

    fn requests(&self) -> Vec<Request> {
        let mut taken = self.taken.lock().unwrap();
        taken.extend(self.server.requests());
        taken.clone()
    }

    fn bodies(&self) -> Vec<Value> {
        self.requests().iter().map(|it| serde_json::from_slice(&it.body).unwrap()).collect()
    }

    /// Waits for so many requests, and returns all bodies.
    #[track_caller]
    fn wait_for(&self, count: usize) -> Vec<Value> {
        keep_looking(|| match self.bodies() {
            bodies if bodies.len() >= count => Ok(bodies),
            bodies => Err(format!("{count} messages, after {}", json!(bodies))),
        })
    }

    /// Waits for the last of these, which are such as "error app UpgradeFailed", and asserts that no other has come.
    #[track_caller]
    fn expect(&self, wanted: &[&str]) -> Vec<Value> {
        let bodies = self.wait_for(wanted.len());
        let line = |it: &Value| {
            [&it["severity"], &it["involvedObject"]["name"], &it["reason"]].map(text).join(" ")
        };
        assert_eq!(Vec::from_iter(bodies.iter().map(line)), wanted, "{}", json!(bodies));
        bodies
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

impl World {
    fn notification(&self, kind: &str, name: &str, annotations: &str, spec: &str) {
        let version = if kind == "Receiver" { "v1" } else { "v1beta3" };
        let metadata = json!({ "name": name, "annotations": yaml(&format!("{{{annotations}}}")) });
        let object = json!({ "apiVersion": format!("notification.toolkit.fluxcd.io/{version}"), "kind": kind, "metadata": metadata, "spec": yaml(&format!("{{{spec}}}")) });
        self.apply(&object.to_string());
    }

    /// An Alert and a Provider of one name. It returns when the controller knows both.
    fn alert(&self, name: &str, kind: &str, annotations: &str, spec: &str) -> Inbox {
        let inbox = Inbox::new();
        self.notification(
            "Provider",
            name,
            "",
            &format!("type: {kind}, address: '{}'", inbox.server.url),
        );
        self.alert_to(name, annotations, spec);
        inbox
    }

    fn alert_to(&self, name: &str, annotations: &str, spec: &str) {
        self.notification(
            "Alert",
            name,
            annotations,
            &format!("providerRef: {{name: {name}}}, {spec}"),
        );
        self.await_metric("waiting", name, |_| true);
    }

    #[track_caller]
    fn await_metric(&self, name: &str, provider: &str, holds: impl Fn(u32) -> bool) {
        let series = format!("pawl_provider_{name}{{name=\"{provider}\"");
        keep_looking(|| {
            let metrics = self.controller.metrics();
            let value = metrics
                .lines()
                .find(|it| it.starts_with(&series))
                .and_then(|it| it.rsplit(' ').next()?.parse().ok());
            value.filter(|it| holds(*it)).map(drop).ok_or(format!("{series}, which is {value:?}"))
        });
    }

    /// Waits until the Alert has recorded that something is announced, or that nothing is.
    fn await_ledger(&self, alert: &str, has_entries: bool) {
        self.until_object("Alert", alert, |it| {
            it.0["metadata"]["annotations"]["pawl.dev/announced"].is_string() == has_entries
        });
    }

    #[track_caller]
    fn warning(&self, kind: &str, reason: &str) -> String {
        let is_it = |it: &Value| it["involvedObject"]["kind"] == kind && it["reason"] == reason;
        crate::support::eventually(reason, || {
            Some(text(&self.list("Event").into_iter().rfind(is_it)?["message"]).to_owned())
        })
    }
}
