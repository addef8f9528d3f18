//! Under `make conformance`, a test's controller and its charts are in pods, in a namespace beside the test's.

use std::path::Path;
use std::process::Command;

use super::{Objects, eventually, tools};

/// The image of pawl, if the tests are to install it.
fn image() -> Option<String> {
    std::env::var("PAWL_TEST_IMAGE").ok()
}

/// scripts/conformance removes it, along with the test's own namespace.
pub(super) struct Installation {
    watched: String,
    home: String,
    image: String,
    objects: Objects,
}

impl Installation {
    pub(super) fn beside(namespace: &str) -> Option<Self> {
        let (image, home) = (image()?, format!("{namespace}-pawl"));
        let objects = Objects::connect(&home);
        objects.apply(&format!(
            "{{apiVersion: v1, kind: Namespace, metadata: {{name: {home}, labels: {{pawl.test/beside: {namespace}}}}}}}"
        ));
        Some(Self { watched: namespace.to_owned(), home, image, objects })
    }

    fn kubectl(&self, args: &[&str]) {
        tools::run("kubectl", args, &self.home).stdout();
    }

    fn pod(&self) -> Option<String> {
        let pods = self.objects.list("Pod");
        let pod = pods.iter().find(|pod| pod["metadata"]["labels"]["app"] == "pawl")?;
        pod["metadata"]["name"].as_str().map(str::to_owned)
    }

    /// Returns a command that follows the controller's log.
    pub(super) fn start(&self, flags: &[String]) -> Command {
        let mut args = vec!["install", "--replicas=1", "--image", &self.image, "--"];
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

    /// Returns the URL at which pods find what `upload` was given.
    pub(super) fn serve_files(&self) -> String {
        eventually("the ServiceAccount", || self.objects.find("ServiceAccount", "default"));
        self.objects.apply(
            "{apiVersion: v1, kind: Pod, metadata: {name: files}, spec: {terminationGracePeriodSeconds: 0, \
              containers: [{name: httpd, image: 'localhost/busybox:test', command: [httpd, -f, -p, '8080', -h, /tmp]}]}}",
        );
        eventually("the pod that serves charts", || {
            let status = &self.objects.get("Pod", "files")["status"];
            let address = status["podIP"].as_str().filter(|_| status["phase"] == "Running")?;
            Some(format!("http://{}", std::net::SocketAddr::new(address.parse().unwrap(), 8080)))
        })
    }

    pub(super) fn upload(&self, folder: &Path) {
        self.kubectl(&["cp", "--no-preserve", &format!("{}/.", folder.display()), "files:/tmp"]);
    }

    pub(super) fn stop_serving_files(&self) {
        self.objects.delete("Pod", "files");
    }
}
