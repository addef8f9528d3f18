//! Under `make conformance`, a test's controller can be in a pod, in a namespace beside the test's.

use std::process::Command;

use super::node::PAWL_IMAGE;
use super::{Objects, eventually, tools, tunnel};

fn is_wanted() -> bool {
    std::env::var_os("PAWL_TEST_INSTALLED").is_some()
}

/// The URL at which a test's controller reaches a server on loopback.
pub(super) fn url_for_controller(url: &str) -> String {
    match url.split_once("://").filter(|_| is_wanted()) {
        Some((scheme, _)) => format!("{scheme}://{}", tunnel::expose(url)),
        None => url.to_owned(),
    }
}

/// scripts/conformance removes it, along with the test's own namespace.
pub(super) struct Installation {
    watched: String,
    home: String,
    objects: Objects,
}

impl Installation {
    pub(super) fn beside(namespace: &str) -> Option<Self> {
        let home = is_wanted().then(|| format!("{namespace}-pawl"))?;
        let objects = Objects::connect(&home);
        objects.apply(&format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: {home}}}}}"));
        Some(Self { watched: namespace.to_owned(), home, objects })
    }

    fn pod(&self) -> Option<String> {
        let pods = self.objects.list("Pod");
        let pod = pods.iter().find(|pod| pod["metadata"]["labels"]["app"] == "pawl")?;
        pod["metadata"]["name"].as_str().map(str::to_owned)
    }

    /// Returns a command that follows the controller's log.
    pub(super) fn start(&self, flags: &[String]) -> Command {
        let mut args = vec!["install", "--replicas=1", "--image", &PAWL_IMAGE, "--"];
        args.extend(["--watch-all-namespaces=false", "--log-level=debug", "-n", &self.watched]);
        args.extend(flags.iter().map(String::as_str));
        tools::run(env!("CARGO_BIN_EXE_pawl"), &args, &self.home).stdout();
        let mut logs = Command::new("kubectl");
        logs.env("KUBECONFIG", tools::kubeconfig());
        logs.args(["logs", "--follow", "-n", &self.home, &self.pod().unwrap()]);
        logs
    }

    pub(super) fn stop(&self) {
        self.objects.patch("Deployment", "pawl", "spec: {replicas: 0}");
        eventually("the controller's pod to go", || self.pod().is_none().then_some(()));
    }

    pub(super) fn metrics(&self) -> String {
        let (home, pod) = (&self.home, self.pod().unwrap());
        self.objects.text_at(&format!("/api/v1/namespaces/{home}/pods/{pod}:8080/proxy/metrics"))
    }
}
