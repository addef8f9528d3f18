//! A `pawl controller` process that looks after one namespace.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Mutex;

use serde_json::Value;
use tempfile::TempDir;

use super::installation::Installation;
use super::{eventually, tools};

pub(crate) struct Controller {
    program: String,
    namespace: String,
    /// Those of the form NAME=VALUE are environment variables.
    flags: Vec<String>,
    folder: TempDir,
    /// With an installation, this only copies the pod's log.
    process: Mutex<Option<Child>>,
    installation: Option<Installation>,
}

impl Controller {
    pub(crate) fn start(namespace: &str, flags: &[&str]) -> Self {
        Self::of_program(env!("CARGO_BIN_EXE_pawl"), namespace, flags)
    }

    pub(crate) fn of_program(program: &str, namespace: &str, flags: &[&str]) -> Self {
        let controller = Self::new(program, namespace, flags);
        controller.restart();
        controller
    }

    /// One that does not get the Lease.
    pub(crate) fn stand_by(namespace: &str, flags: &[&str]) -> Self {
        let controller = Self::new(env!("CARGO_BIN_EXE_pawl"), namespace, flags);
        controller.run_until("waiting for the Lease");
        controller
    }

    fn new(program: &str, namespace: &str, flags: &[&str]) -> Self {
        let flags = flags.iter().map(ToString::to_string).collect();
        Self {
            program: program.to_owned(),
            namespace: namespace.to_owned(),
            flags,
            folder: TempDir::new().unwrap(),
            process: Mutex::default(),
            installation: Installation::beside(namespace),
        }
    }

    /// Kills it without warning, if it runs, and starts it again.
    pub(crate) fn restart(&self) {
        self.run_until("started");
    }

    pub(crate) fn has_started(&self) -> bool {
        self.log().contains(r#""msg":"started""#)
    }

    pub(crate) fn signal(&self, name: &str) {
        let id = self.process.lock().unwrap().as_ref().unwrap().id();
        assert!(
            Command::new("kill").args(["-s", name, &id.to_string()]).status().unwrap().success()
        );
    }

    /// Waits for it to end by itself.
    pub(crate) fn exit_code(&self) -> Option<i32> {
        eventually("the controller to exit", || {
            self.process.lock().unwrap().as_mut().unwrap().try_wait().unwrap()
        })
        .code()
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        super::clouds::confine(&mut command);
        let (flags, variables): (Vec<_>, Vec<_>) =
            self.flags.iter().partition(|it| !it.starts_with(char::is_uppercase));
        command.envs(variables.iter().filter_map(|it| it.split_once('=')));
        command
            .args(["controller", "--watch-all-namespaces=false", "--log-level=debug"])
            .args(["-n", &self.namespace])
            .args(["storage", "health", "metrics"].map(|it| format!("--{it}-addr=127.0.0.1:0")))
            .args(["--storage-path".into(), self.storage()])
            .args(["--kubeconfig".into(), tools::kubeconfig()])
            .args(flags);
        command
    }

    fn run_until(&self, message: &str) {
        self.kill();
        let starts = || self.log().matches(&format!(r#""msg":"{message}""#)).count();
        let before = starts();
        let log =
            File::options().append(true).create(true).open(self.folder.path().join("log")).unwrap();
        let installed = self.installation.as_ref().map(|it| it.start(&self.flags));
        let mut command = installed.unwrap_or_else(|| self.command());
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn();
        *self.process.lock().unwrap() = Some(process.unwrap());
        eventually("the controller to start", || {
            let exit = self.process.lock().unwrap().as_mut().unwrap().try_wait().unwrap();
            assert!(exit.is_none(), "the controller exited: {}", self.log());
            (starts() > before).then_some(())
        });
    }

    pub(crate) fn kill(&self) {
        if let Some(mut process) = self.process.lock().ok().and_then(|mut process| process.take()) {
            process.kill().unwrap();
            process.wait().unwrap();
            self.installation.as_ref().inspect(|it| it.stop());
        }
    }

    /// The most memory that this process has had, in bytes.
    pub(crate) fn peak_memory(&self) -> usize {
        let id = self.process.lock().unwrap().as_ref().unwrap().id();
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let kibibytes = status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap();
        kibibytes.parse::<usize>().unwrap() << 10
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    pub(crate) fn storage(&self) -> PathBuf {
        self.folder.path().join("artifacts")
    }

    /// The URL of its storage, health or metrics server.
    pub(crate) fn url(&self, server: &str) -> String {
        let log = self.log();
        let mut lines =
            log.lines().rev().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        format!(
            "http://{}",
            lines.find(|line| line["server"] == server).unwrap()["address"].as_str().unwrap()
        )
    }

    pub(crate) fn metrics(&self) -> String {
        let local = || tools::http_get(&format!("{}/metrics", self.url("metrics"))).1;
        match &self.installation {
            Some(installation) => installation.metrics(),
            None => String::from_utf8(local()).unwrap(),
        }
    }

    /// How often this process has finished reconciling a HelmRelease.
    pub(crate) fn passes(&self, release: &str) -> u32 {
        let metrics = self.metrics();
        let series = format!(
            r#"gotk_reconcile_duration_seconds_count{{kind="HelmRelease",name="{release}","#
        );
        let line = metrics.lines().find(|line| line.starts_with(&series));
        line.map_or(0, |line| line.rsplit(' ').next().unwrap().parse().unwrap())
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        self.kill();
    }
}
