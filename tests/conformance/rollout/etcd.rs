//! A release of the chart `etcd`, and the faults that can befall it.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use super::gateway::Gateway;
use super::trace::Trace;
use super::witness::Witness;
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
    pub(super) gateway: Arc<Gateway>,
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
        Self::install_with(version, size, login, json!({}))
    }

    pub(super) fn install_with(
        version: &str,
        size: usize,
        login: Login,
        mut values: Value,
    ) -> Option<Self> {
        let world = World::with_node()?;
        let basics = json!({ "version": version, "replicas": size, "founders": size });
        json_patch::merge(&mut values, &basics);
        let tls = (login == Login::MutualTls).then(Certificates::new);
        if let Some(files) = &tls {
            world.secret("tls", &["ca.crt", "tls.crt", "tls.key"].map(|it| (it, files.read(it))));
            values["tlsSecret"] = "tls".into();
        }
        let password = (login == Login::Password).then_some(PASSWORD);
        if let Some(password) = password {
            world.secret("root", &[("password", password)]);
            values["passwordSecret"] = "root".into();
        }
        world.publish("etcd", "1.0.0");
        world.govern("StatefulSet", "db", "etcd: {}");
        world.release(
            "db",
            &format!("{{chart: {{spec: {{chart: etcd}}}}, timeout: 10m, values: {values}}}"),
        );
        world.ready("db");
        let gateway = Arc::new(Gateway::new(&world.namespace, tls.as_ref(), password));
        let etcd = Self { world, size, gateway };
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

    fn term(&self) -> u64 {
        text(&self.gateway.status(self.size - 1)["raftTerm"]).parse().unwrap()
    }

    pub(super) fn lead_from(&self, ordinal: usize) {
        let target = json!({ "targetID": self.gateway.status(ordinal)["header"]["member_id"] });
        eventually("leadership to move", || {
            let mut others = (0..self.size).filter(|at| *at != ordinal);
            others.find_map(|at| {
                self.gateway.try_call(at, "maintenance/transfer-leadership", &target)
            });
            (self.gateway.status(ordinal)["leader"] == target["targetID"]).then_some(())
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

    /// Runs a rollout under a writer, and returns the order of its deletions. Asserts that each deletion
    /// left all other members in a quorum and Ready, that there was one election, and that no write is lost.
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
        let witness = Witness::start(self, self.gateway.clone(), self.size);
        let key = |number: usize| BASE64.encode(format!("{term}/{number}"));
        let acknowledged: Vec<_> = std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                let numbers = (0..5000).take_while(|_| !stop.load(Ordering::Relaxed));
                let put = |number: &usize| {
                    std::thread::sleep(Duration::from_millis(150));
                    self.gateway
                        .try_call(number % self.size, "kv/put", &json!({ "key": key(*number) }))
                        .is_some()
                };
                numbers.filter(put).collect()
            });
            let stop = Stop(&stop);
            rollout(&trace);
            drop(stop);
            writer.join().unwrap()
        });
        let deleted = trace.deleted(self);
        assert_eq!(witness.answers(), vec![self.size - 1; deleted.len()], "at {deleted:?}");
        assert_eq!(trace.fewest_ready(self, cut_off.map_or("", |it| &it.uid)), self.size - 1);
        assert_eq!(self.term(), term + 1);
        assert!(!acknowledged.is_empty());
        let range = json!({ "key": BASE64.encode(format!("{term}/")), "range_end": BASE64.encode(format!("{term}0")) });
        for ordinal in 0..self.size {
            let stored = self.gateway.call(ordinal, "kv/range", &range);
            let has = |number: &&usize| {
                stored["kvs"].as_array().unwrap().iter().any(|it| it["key"] == key(**number))
            };
            assert_eq!(
                acknowledged.iter().find(|number| !has(number)),
                None,
                "lost on member {ordinal}"
            );
        }
        deleted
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
