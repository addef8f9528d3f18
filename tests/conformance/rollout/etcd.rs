//! A release of the chart `etcd`, seen through etcd's JSON gateway: no code is shared with pawl's client.

use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::trace::Trace;
use super::{is_ready, text};
use crate::support::{Certificates, World, eventually};

pub(super) const PASSWORD: &str = "open-sesame";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Login {
    Plain,
    MutualTls,
    Password,
}

pub(super) struct Etcd {
    world: World,
    size: usize,
    login: Login,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
    token: Mutex<String>,
}

impl std::ops::Deref for Etcd {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Etcd {
    /// The release and the policy are both named `db`.
    pub(super) fn install(version: &str, size: usize, login: Login) -> Option<Self> {
        let world = World::with_node()?;
        let mut values = json!({ "version": version, "replicas": size, "founders": size });
        let mut client = reqwest::Client::builder().timeout(Duration::from_secs(2));
        let secret = |name: &str, data: Value| {
            let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": name }, "stringData": data });
            world.try_apply(&secret).unwrap()["metadata"]["name"].clone()
        };
        if login == Login::MutualTls {
            let files = Certificates::new();
            let [ca, certificate, key] =
                ["ca.crt", "tls.crt", "tls.key"].map(|name| files.read(name));
            let identity =
                reqwest::Identity::from_pem(format!("{certificate}{key}").as_bytes()).unwrap();
            let root = reqwest::Certificate::from_pem(ca.as_bytes()).unwrap();
            client = client
                .identity(identity)
                .tls_certs_only([root])
                .tls_danger_accept_invalid_hostnames(true)
                .http1_only();
            values["tlsSecret"] =
                secret("tls", json!({ "ca.crt": ca, "tls.crt": certificate, "tls.key": key }));
        } else if login == Login::Password {
            values["passwordSecret"] = secret("root", json!({ "password": PASSWORD }));
        }
        world.publish("etcd", "1.0.0");
        world.govern("StatefulSet", "db", "etcd: {}");
        world.release(
            "db",
            &format!("{{chart: {{spec: {{chart: etcd}}}}, timeout: 10m, values: {values}}}"),
        );
        world.ready("db");
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let etcd = Self {
            world,
            size,
            login,
            client: client.build().unwrap(),
            runtime,
            token: Mutex::default(),
        };
        if login == Login::Password {
            for command in
                [&format!("user add root:{PASSWORD}"), "user grant-role root root", "auth enable"]
            {
                etcd.run(&format!(
                    "kubectl exec db-0 -- etcdctl --command-timeout=1m --dial-timeout=1m {command}"
                ))
                .stdout();
            }
        }
        etcd.policy_says("db", "True/UpToDate", "");
        Some(etcd)
    }

    pub(super) fn host(&self, ordinal: usize) -> String {
        format!("db-{ordinal}.db.{}.svc.cluster.local", self.namespace)
    }

    fn post(&self, ordinal: usize, path: &str, body: &Value, token: &str) -> Option<Value> {
        let scheme = if self.login == Login::MutualTls { "https" } else { "http" };
        let mut request =
            self.client.post(format!("{scheme}://{}:2379/v3/{path}", self.host(ordinal)));
        if !token.is_empty() {
            request = request.header("authorization", token);
        }
        self.runtime.block_on(async {
            let response =
                request.body(body.to_string()).send().await.ok()?.error_for_status().ok()?;
            serde_json::from_slice(&response.bytes().await.ok()?).ok()
        })
    }

    /// One try, but for logging in anew.
    fn try_call(&self, ordinal: usize, path: &str, body: &Value) -> Option<Value> {
        let token = self.token.lock().unwrap().clone();
        self.post(ordinal, path, body, &token).or_else(|| {
            let root = (self.login == Login::Password)
                .then(|| json!({ "name": "root", "password": PASSWORD }))?;
            let token =
                text(&self.post(ordinal, "auth/authenticate", &root, "")?["token"]).to_owned();
            self.token.lock().unwrap().clone_from(&token);
            self.post(ordinal, path, body, &token)
        })
    }

    #[track_caller]
    pub(super) fn call(&self, ordinal: usize, path: &str, body: &Value) -> Value {
        eventually(&format!("member {ordinal} to take {path}"), || {
            self.try_call(ordinal, path, body)
        })
    }

    fn status(&self, ordinal: usize) -> Value {
        self.call(ordinal, "maintenance/status", &json!({}))
    }

    fn term(&self) -> u64 {
        text(&self.status(self.size - 1)["raftTerm"]).parse().unwrap()
    }

    pub(super) fn lead_from(&self, ordinal: usize) {
        let target = json!({ "targetID": self.status(ordinal)["header"]["member_id"] });
        eventually("leadership to move", || {
            let mut others = (0..self.size).filter(|at| *at != ordinal);
            others.find_map(|at| self.try_call(at, "maintenance/transfer-leadership", &target));
            (self.status(ordinal)["leader"] == target["targetID"]).then_some(())
        });
    }

    pub(super) fn crash(&self, ordinal: usize) {
        self.run(&format!("kubectl exec db-{ordinal} -- touch /scratch/crash")).stdout();
        // The command may end with the container.
        self.run(&format!("kubectl exec db-{ordinal} -- kill 1"));
        self.until_object("Pod", &format!("db-{ordinal}"), |pod| {
            let container = &pod.status()["containerStatuses"][0];
            container["restartCount"] != 0
                && container["state"]["running"].is_null()
                && !is_ready(&pod.0)
        });
    }

    /// Drops the pod's peer traffic, in the node's own network. Its successor has another address.
    pub(super) fn cut_off(&self, ordinal: usize) -> Partition {
        let pod = self.get("Pod", &format!("db-{ordinal}"));
        assert!(is_ready(&pod));
        let partition = Partition {
            address: text(&pod["status"]["podIP"]).to_owned(),
            uid: text(&pod["metadata"]["uid"]).to_owned(),
        };
        assert!(partition.rules("-I"));
        partition
    }

    /// Runs a rollout under a writer, and returns the order of its deletions. Asserts that no more than one
    /// member was ever out, the one that is cut off included, that there was one election, and that no write is lost.
    #[track_caller]
    pub(super) fn observe(
        &self,
        cut_off: Option<&Partition>,
        rollout: impl FnOnce(&Trace),
    ) -> Vec<usize> {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Ordering::Relaxed);
            }
        }
        let (trace, term, stop) = (Trace::start(self), self.term(), AtomicBool::new(false));
        let key = |number: usize| BASE64.encode(format!("{term}/{number}"));
        let acknowledged: Vec<_> = std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let numbers = (0..5000).take_while(|_| !stop.load(Ordering::Relaxed));
                let put = |number: &usize| {
                    std::thread::sleep(Duration::from_millis(150));
                    self.try_call(number % self.size, "kv/put", &json!({ "key": key(*number) }))
                        .is_some()
                };
                numbers.filter(put).collect()
            });
            let stop = Stop(&stop);
            rollout(&trace);
            drop(stop);
            writer.join().unwrap()
        });
        assert_eq!(trace.fewest_ready(self, cut_off.map_or("", |it| &it.uid)), self.size - 1);
        assert_eq!(self.term(), term + 1);
        assert!(!acknowledged.is_empty());
        let range = json!({ "key": BASE64.encode(format!("{term}/")), "range_end": BASE64.encode(format!("{term}0")) });
        for ordinal in 0..self.size {
            let stored = self.call(ordinal, "kv/range", &range);
            let has = |number: &&usize| {
                stored["kvs"].as_array().unwrap().iter().any(|it| it["key"] == key(**number))
            };
            assert_eq!(
                acknowledged.iter().find(|number| !has(number)),
                None,
                "lost on member {ordinal}"
            );
        }
        trace.deleted(self)
    }

    pub(super) fn set(&self, values: &str) {
        self.change("db", &format!("values: {{{values}}}"));
    }

    /// Asserts that the release is Ready only with all pods at this note.
    #[track_caller]
    pub(super) fn await_note(&self, note: &str) {
        self.ready("db");
        for pod in self.list("Pod") {
            assert!(is_ready(&pod) && pod["metadata"]["annotations"]["note"] == note, "{pod}");
        }
    }
}

pub(super) struct Partition {
    address: String,
    uid: String,
}

impl Partition {
    fn rules(&self, action: &str) -> bool {
        ["-s", "-d"].iter().all(|side| {
            let rule = [
                "FORWARD",
                side,
                &self.address,
                "-p",
                "tcp",
                "-m",
                "multiport",
                "--ports",
                "2380",
                "-j",
                "DROP",
            ];
            Command::new("iptables")
                .args(["-w", action])
                .args(rule)
                .status()
                .is_ok_and(|it| it.success())
        })
    }
}

impl Drop for Partition {
    fn drop(&mut self) {
        self.rules("-D");
    }
}

impl Drop for Etcd {
    /// Idle members would slow the tests that follow.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.run("pawl etcd status db").out);
        }
        self.controller.kill();
        self.run("kubectl delete statefulset db --wait=false");
    }
}
