//! What the tests are written with.

pub(crate) mod age;
mod bench;
pub(crate) mod clouds;
mod controller;
pub(crate) mod damage;
mod dice;
pub(crate) mod emulators;
pub(crate) mod etcd;
mod git;
pub(crate) mod http;
mod installation;
pub(crate) mod node;
mod objects;
mod proxy;
mod registry;
mod release;
mod repository;
mod s3;
mod source;
mod sshd;
mod tls;
mod tools;
pub(crate) mod tunnel;
pub(crate) mod versions;

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use bench::Bench;
pub(crate) use controller::Controller;
pub(crate) use dice::Dice;
pub(crate) use git::Git;
pub(crate) use objects::Objects;
pub(crate) use proxy::{Fault, Proxy};
pub(crate) use registry::Registry;
pub(crate) use release::Resource;
pub(crate) use repository::Repository;
pub(crate) use s3::{S3, free_ports};
use serde_json::Value;
pub(crate) use source::sha256;
pub(crate) use sshd::Sshd;
pub(crate) use tls::Certificates;
pub(crate) use tools::{Process, Ran, kubeconfig, script};

/// Only a test that is failing waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Its health is whatever the conditions in its status say, and anyone may write those.
const GATE_CRD: &str = "
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gates.pawl.test}
spec:
  group: pawl.test
  scope: Namespaced
  names: {kind: Gate, plural: gates}
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
";

pub(crate) struct World {
    pub(crate) namespace: String,
    pub(crate) repository: Repository,
    pub(crate) controller: Controller,
    objects: Objects,
}

impl World {
    /// With the HelmRepository `charts`, which offers the chart `objects` at 1.0.0.
    pub(crate) fn new() -> Self {
        Self::with_flags(&[])
    }

    pub(crate) fn with_flags(flags: &[&str]) -> Self {
        static CRDS: Once = Once::new();
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let prefix =
            std::env::var("PAWL_TEST_PREFIX").unwrap_or(format!("t{}", std::process::id()));
        let namespace = format!("{prefix}-{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let objects = Objects::connect(&namespace);
        CRDS.call_once(|| {
            let printed = tools::run(env!("CARGO_BIN_EXE_pawl"), &["crds"], &namespace).stdout();
            objects.apply(&format!("{printed}---{GATE_CRD}"));
            let crds = pawl_api::crds();
            for kind in
                crds.iter().filter_map(|crd| crd["spec"]["names"]["kind"].as_str()).chain(["Gate"])
            {
                eventually("the CRDs to be served", || objects.is_served(kind).then_some(()));
            }
        });
        objects.apply(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {namespace}}}}}"
        ));
        let repository = Repository::serve().with_objects();
        objects.apply(&format!(
            "{{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {{name: charts}}, \
              spec: {{url: '{}', interval: 1h}}}}",
            repository.url
        ));
        Self { controller: Controller::start(&namespace, flags), namespace, repository, objects }
    }

    /// `None`, with the skip recorded, where no pods can run.
    pub(crate) fn with_node() -> Option<Self> {
        Self::with_node_and_flags(&[])
    }

    pub(crate) fn with_node_and_flags(flags: &[&str]) -> Option<Self> {
        node::is_running().map(|()| Self::with_flags(flags))
    }

    /// Adds a version of a chart from charts-testdata, and has the controller fetch the index.
    pub(crate) fn publish(&self, chart: &str, version: &str) {
        self.repository.publish(chart, version);
        self.refresh_index();
    }

    /// A second process for this namespace, with its own storage folder.
    pub(crate) fn another_controller(&self, flags: &[&str]) -> Controller {
        Controller::start(&self.namespace, flags)
    }

    pub(crate) fn refresh_index(&self) {
        self.request("HelmRepository", "charts", &[]);
    }

    /// Gives a ServiceAccount, which need not exist, all rights to these resources and no others.
    pub(crate) fn grant(&self, account: &str, resources: &str) {
        self.apply(&format!(
            "{{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {{name: {account}}}, \
               rules: [{{apiGroups: ['*'], verbs: ['*'], resources: [{resources}]}}]}}\n---\n\
             {{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: {account}}}, \
               roleRef: {{kind: Role, name: {account}}}, subjects: [{{kind: ServiceAccount, name: {account}}}]}}"
        ));
    }

    /// Makes the API server refuse new objects of a resource, such as "services", through a real quota.
    pub(crate) fn forbid(&self, resource: &str) {
        self.apply(&format!(
            "{{apiVersion: v1, kind: ResourceQuota, metadata: {{name: {resource}}}, spec: {{hard: {{count/{resource}: 0}}}}}}"
        ));
        eventually("the quota to bite", || self.objects.is_over_quota(resource).then_some(()));
    }

    pub(crate) fn allow(&self, resource: &str) {
        self.delete("ResourceQuota", resource);
        eventually("the quota to lift", || (!self.objects.is_over_quota(resource)).then_some(()));
    }
}

impl std::ops::Deref for World {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.controller.kill();
        if std::thread::panicking() {
            eprintln!("--- the controller's log\n{}", self.controller.log());
        } else {
            assert!(!self.controller.log().contains("panicked"), "{}", self.controller.log());
        }
    }
}

/// config/admission is the whole cluster's, so one test at a time may add or remove it.
pub(crate) fn admission_policy() -> MutexGuard<'static, ()> {
    static IN_USE: Mutex<()> = Mutex::new(());
    IN_USE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Records that the present test cannot run.
fn skip<T>(missing: &str) -> Option<T> {
    use std::io::Write;
    let list =
        std::env::var_os("PAWL_TEST_SKIPPED").expect("PAWL_TEST_SKIPPED, to record the skip");
    let mut list = std::fs::OpenOptions::new().append(true).create(true).open(list).unwrap();
    let line = format!("{} needs {missing}\n", std::thread::current().name().unwrap());
    list.write_all(line.as_bytes()).unwrap();
    None
}

/// A program on the PATH, or `None` with the skip recorded.
pub(crate) fn program(name: &str) -> Option<std::path::PathBuf> {
    let path = std::env::var_os("PATH").unwrap();
    std::env::split_paths(&path)
        .map(|folder| folder.join(name))
        .find(|file| file.is_file())
        .or_else(|| skip(name))
}

/// A Gate for the chart `objects`. A release waits for it until it is open.
pub(crate) fn gate(is_open: bool) -> String {
    let status = if is_open { "True" } else { "False" };
    format!(
        "{{apiVersion: pawl.test/v1, kind: Gate, status: {{conditions: [{{type: Ready, status: '{status}'}}]}}}}"
    )
}

pub(crate) fn yaml(text: &str) -> Value {
    pawl_yaml::to_json(text.as_bytes()).unwrap_or_else(|error| panic!("{error} in {text}"))
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    keep_looking(|| look().ok_or_else(|| what.to_owned()))
}

#[track_caller]
pub(crate) fn keep_looking<T>(mut look: impl FnMut() -> Result<T, String>) -> T {
    let began = Instant::now();
    loop {
        match look() {
            Ok(found) => return found,
            Err(missing) => assert!(began.elapsed() < PATIENCE, "gave up waiting for {missing}"),
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in {text:?}");
    }
}
