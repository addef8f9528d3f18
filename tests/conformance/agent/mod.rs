//! The agent and a real etcd on loopback, with this test in the controller's place.
//!
//! PAWL_TEST_AGENT_ETCD names the folder of another etcd than the pinned one.

mod checking;
mod clouds;
mod encrypting;
mod identity;
mod importing;
mod rehearsing;
mod restoring;
mod scheduling;
mod storing;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::http::Request;
use crate::support::node::etcd_tools;
use crate::support::{Process, S3, eventually, free_ports};

struct Agent {
    tools: PathBuf,
    folder: TempDir,
    /// For clients, then peers, orders and the probe.
    first_port: u16,
    process: Option<Process>,
}

impl Agent {
    /// It waits, with an empty volume. `settings` are those of its stores.
    fn new(settings: Value) -> Option<Self> {
        let mut agent = Self {
            tools: std::env::var_os("PAWL_TEST_AGENT_ETCD")
                .map(PathBuf::from)
                .or_else(etcd_tools)?,
            folder: TempDir::new().unwrap(),
            first_port: free_ports(),
            process: None,
        };
        agent.set(settings);
        std::fs::create_dir(agent.volume()).unwrap();
        assert_eq!(agent.start(&[]), json!({ "Waiting": "Blank" }));
        Some(agent)
    }

    /// In one step, as a kubelet changes a Secret's files.
    fn set(&self, mut settings: Value) {
        settings["shard"] = "default".into();
        let [draft, file] = ["draft", "settings"].map(|name| self.folder.path().join(name));
        std::fs::write(&draft, settings.to_string()).unwrap();
        std::fs::rename(draft, file).unwrap();
    }

    /// Runs a pipeline in its folder, with etcd's programs first on the PATH.
    #[track_caller]
    fn shell(&self, line: &str) -> String {
        let path = format!("{}:{}", self.tools.display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.current_dir(&self.folder).env("PATH", path).args(["-eo", "pipefail", "-c", line]);
        let output = bash.output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn volume(&self) -> PathBuf {
        self.folder.path().join("volume")
    }

    fn data(&self) -> PathBuf {
        self.volume().join("data")
    }

    fn url(&self, offset: u16) -> String {
        format!("http://127.0.0.1:{}", self.first_port + offset)
    }

    /// Returns its state once it has checked its data.
    fn start(&mut self, variables: &[(&str, &str)]) -> Value {
        let mut command = Command::new(env!("CARGO_BIN_EXE_pawl"));
        crate::support::clouds::confine(&mut command);
        command.current_dir(&self.folder).process_group(0).env("PATH", &self.tools);
        command.args(["agent", "run", "--volume=volume", "--settings=settings", "--owner=test"]);
        command.args(
            [(2, "control"), (3, "health")]
                .map(|(at, name)| format!("--{name}-addr=127.0.0.1:{}", self.first_port + at)),
        );
        command.envs([
            ("ETCD_NAME", "a"),
            ("ETCD_LOG_LEVEL", "warn"),
            ("ETCD_SNAPSHOT_COUNT", "20"),
        ]);
        command.envs(
            ["ETCD_LISTEN_CLIENT_URLS", "ETCD_ADVERTISE_CLIENT_URLS"]
                .map(|name| (name, self.url(0))),
        );
        command.envs(
            ["ETCD_LISTEN_PEER_URLS", "ETCD_INITIAL_ADVERTISE_PEER_URLS"]
                .map(|name| (name, self.url(1))),
        );
        self.process = Some(Process::start(command.envs(variables.iter().copied())));
        self.until(|report| report["state"] != "Checking")["state"].take()
    }

    /// A new cluster whose first snapshot is in this store.
    fn backed_up_to(store: &Value) -> Option<Self> {
        let agent = Self::new(json!({ "backup": store }))?;
        agent.found(json!("First")).unwrap();
        agent.await_saved();
        Some(agent)
    }

    /// The agent and etcd together, without warning.
    fn kill(&mut self) {
        let Some(process) = self.process.take() else { return };
        if std::thread::panicking() {
            eprintln!("--- the agent's log\n{}", process.output());
        }
        Command::new("kill").args(["-KILL", "--", &format!("-{}", process.id())]).status().unwrap();
        drop(process);
        let is_free =
            |offset| std::net::TcpListener::bind(("127.0.0.1", self.first_port + offset)).is_ok();
        let is_unlocked = || {
            std::fs::File::open(self.data().join("member/snap/db"))
                .ok()
                .is_none_or(|db| db.try_lock().is_ok())
        };
        eventually("etcd to end", || ((0..4).all(is_free) && is_unlocked()).then_some(()));
    }

    fn try_ask(&self, request: &Value) -> Option<Value> {
        let request = Request::new("POST", "/v1", request.to_string().as_bytes());
        serde_json::from_slice(&request.send(&self.url(2).replace("http://", "")).ok()?.body).ok()
    }

    #[track_caller]
    fn ask(&self, request: Value) -> Value {
        let mut answer = self.try_ask(&request).unwrap();
        assert!(answer["Err"].is_null(), "{request}: {answer}");
        answer["Ok"].take()
    }

    #[track_caller]
    fn until(&self, holds: impl Fn(&Value) -> bool) -> Value {
        eventually("the agent's report", || {
            Some(self.try_ask(&"Report".into())?["Ok"].take()).filter(&holds)
        })
    }

    fn await_serving(&self) -> i64 {
        let pulse = |report: &Value| report["state"]["Running"]["pulse"]["Ok"].clone();
        pulse(&self.until(|report| pulse(report)["peers"][0].is_object()))["revision"]
            .as_i64()
            .unwrap()
    }

    /// Begins a timeline, and runs it. An error is why it could not.
    fn found(&self, source: Value) -> Result<i64, String> {
        self.ask(json!({ "Order": { "Found": { "number": 1,  "seen": 0, "source": source } } }));
        let report = self.until(|it| {
            it["state"]["Waiting"].is_object() || it["state"]["Building"]["failure"].is_string()
        });
        if let Some(failure) = report["state"]["Building"]["failure"].as_str() {
            self.ask(json!({ "Order": "Halt" }));
            self.until(|report| !report["state"]["Waiting"].is_null());
            return Err(failure.to_owned());
        }
        self.ask(json!({ "Order": "Start" }));
        Ok(self.await_serving())
    }

    #[track_caller]
    fn etcdctl(&self, line: &str) -> String {
        let mut etcdctl = Command::new(self.tools.join("etcdctl"));
        let output = etcdctl
            .args(["--command-timeout=1m", "--dial-timeout=1m", "--endpoints", &self.url(0)])
            .args(line.split(' '))
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Through etcd's JSON gateway, which is quicker than a process for each call.
    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        let request = Request::new("POST", &format!("/v3/{path}"), body.to_string().as_bytes());
        let answer = request.send(&self.url(0).replace("http://", "")).unwrap();
        assert_eq!(answer.status, 200, "{}", String::from_utf8_lossy(&answer.body));
        serde_json::from_slice(&answer.body).unwrap()
    }

    /// Returns its revision.
    fn put(&self, key: &str, value: &str) -> i64 {
        let answer = self.call("kv/put", json!({ "key": base64(key), "value": base64(value) }));
        answer["header"]["revision"].as_str().unwrap().parse().unwrap()
    }

    /// Each with its value, version, revisions and lease.
    fn keys(&self) -> Value {
        serde_json::from_str::<Value>(&self.etcdctl("get --prefix  -w json")).unwrap()["kvs"].take()
    }

    fn await_saved(&self) {
        let revision = self.await_serving();
        self.until(|report| report["backup"]["revision"].as_i64() >= Some(revision));
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The keys of a new cluster that begins from this store, or why it cannot.
fn restored(origin: Value) -> Result<Value, String> {
    let copy = Agent::new(json!({ "restoreFrom": origin })).unwrap();
    copy.found(json!("First")).map(|_| copy.keys())
}

/// The objects in the folder `a` whose names have these words.
fn named(s3: &S3, words: &str) -> Vec<String> {
    s3.backups("a").into_iter().filter(|name| name.contains(words)).collect()
}

fn base64(text: &str) -> String {
    base64::Engine::encode(&base64::engine::general_purpose::STANDARD, text)
}

fn copy(from: &Path, to: &Path) {
    _ = std::fs::remove_dir_all(to);
    assert!(
        Command::new("cp")
            .args(["-a", "--sparse=always"])
            .args([from, to])
            .status()
            .unwrap()
            .success()
    );
}
