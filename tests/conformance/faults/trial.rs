//! One run of a scenario, with a controller behind the proxy, and all that it leaves behind.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Point;
use super::scenarios::Scenario;
use crate::support::{Git, Proxy, Resource, World, eventually};

/// A pass sends its events after its status.
const QUIET: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(120);

pub(super) struct Trial {
    scenario: &'static Scenario,
    pub(super) world: World,
    pub(super) git: std::sync::LazyLock<Git>,
    pub(super) proxy: Proxy,
}

impl Trial {
    pub(super) fn prepare(scenario: &'static Scenario) -> Self {
        let proxy = Proxy::start();
        let world = World::with_flags(&[&proxy.flag()]);
        let trial = Self { scenario, world, proxy, git: std::sync::LazyLock::new(Git::serve) };
        trial.world.until_object("HelmRepository", "charts", |it| it.is("Ready", "True"));
        (scenario.prepare)(&trial);
        eventually("the controller to rest", || trial.is_quiet().then_some(()));
        trial
    }

    pub(super) fn begin(&self, point: Option<Point>) {
        self.proxy.arm(move |write| point.filter(|(_, at)| *at == write).map(|(fault, _)| fault));
        (self.scenario.act)(self);
    }

    /// The number of writes varies a little, so a late one may never come.
    pub(super) fn await_hold(&self) {
        eventually("the fault", || (self.proxy.is_holding() || self.has_ended()).then_some(()));
    }

    /// One that does not end gives the state that it is stuck in.
    pub(super) fn finish(&self) -> Value {
        self.await_end();
        self.outcome_after_another_pass()
    }

    pub(super) fn await_end(&self) {
        self.tend_until(|| self.has_ended());
    }

    fn tend_until(&self, is_done: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_done() && began.elapsed() < PATIENCE {
            self.proxy.tend(&self.world.controller);
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// After a fault at the last write, all looks done before the controller has come back.
    pub(super) fn outcome_after_another_pass(&self) -> Value {
        let request = "metadata: {annotations: {reconcile.fluxcd.io/requestedAt: again}}";
        self.world.patch("HelmRepository", "charts", request);
        let mut asked = vec![("HelmRepository", "charts")];
        for kind in ["HelmRelease", "Kustomization"] {
            let stays = |it: &Value| it["metadata"]["deletionTimestamp"].is_null();
            if self.world.list(kind).iter().any(stays) {
                self.world.patch(kind, "app", request);
                asked.push((kind, "app"));
            }
        }
        let has_answered = |&(kind, name): &(&str, &str)| {
            self.world.get(kind, name)["status"]["lastHandledReconcileAt"] == "again"
        };
        self.tend_until(|| asked.iter().all(has_answered) && self.has_ended());
        assert!(asked.iter().all(has_answered), "no answer: {}", self.world.controller.log());
        let text = self.outcome().to_string().replace(&self.world.namespace, "NAMESPACE");
        serde_json::from_str(&text).unwrap()
    }

    fn is_quiet(&self) -> bool {
        self.proxy.tally().last_write.is_none_or(|at| at.elapsed() > QUIET)
    }

    fn has_ended(&self) -> bool {
        self.is_quiet() && self.proxy.is_open() && (self.scenario.is_over)(self)
    }

    fn outcome(&self) -> Value {
        let tally = self.proxy.tally();
        let mut outcome = json!({ "hasty": tally.hasty, "created": tally.created });
        for kind in [
            "ConfigMap",
            "Secret",
            "Service",
            "Job",
            "PersistentVolumeClaim",
            "HelmChart",
            "HelmRelease",
            "Kustomization",
        ] {
            let objects = self.world.list(kind).into_iter();
            for object in objects.filter(|it| it["metadata"]["name"] != "kube-root-ca.crt") {
                let name = object["metadata"]["name"].as_str().unwrap().to_owned();
                outcome[kind][&name] = match kind {
                    "ConfigMap" => json!(object["data"].as_object().cloned().unwrap_or_default()),
                    "Secret" => object["metadata"]["labels"]["status"].clone(),
                    "Service" | "Job" => json!("exists"),
                    "PersistentVolumeClaim"
                        if object["metadata"]["deletionTimestamp"].is_null() =>
                    {
                        json!("exists")
                    }
                    _ => essence(&Resource(object)),
                };
            }
        }
        outcome
    }
}

/// A status without its times, digests and wording.
fn essence(object: &Resource) -> Value {
    let (status, mut essence) = (object.status(), json!({}));
    let list = |name: &str| status[name].as_array().cloned().unwrap_or_default();
    for condition in list("conditions") {
        let kind = condition["type"].as_str().unwrap();
        essence[kind] = object.verdict(kind).into();
    }
    for field in
        ["failures", "installFailures", "upgradeFailures", "inventory", "observedGeneration"]
    {
        essence[field] = status[field].clone();
    }
    let revisions = list("history").into_iter().filter(|it| it["version"].is_number());
    essence["history"] =
        revisions.map(|it| json!([it["version"], it["action"], it["status"]])).collect();
    essence
}
