//! EtcdCluster. Its keys are written and read through etcd's JSON gateway: no code is shared with pawl's client.

mod disasters;
mod encryption;
mod evidence;
mod importing;
mod ledger;
mod lifecycle;
mod next_minor;
mod nodes;
mod rehearsals;
mod repair;
mod rules;
mod settings;
mod sharding;
mod storage;
mod upgrading;
mod users;

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::support::node::{ETCD_IMAGE, PAWL_IMAGE, etcd_tools, load_images};
use crate::support::{Resource, S3, World, eventually, keep_looking, tunnel, yaml};

const KIND: &str = "EtcdCluster";
/// Zeroes all but the database's two meta pages. The file is replaced, so an etcd that runs does not notice.
const ZERO_PAGES: &str = "cd data/member/snap; head -c 8192 db >new; truncate -s $(wc -c <db) new; chmod 666 new; mv new db";
/// With more of these tests at once on two cores, members miss heartbeats and requests time out.
static TURNS: Semaphore = Semaphore::const_new(3);

#[derive(Clone)]
struct Managed {
    world: Arc<World>,
    name: String,
    runtime: Arc<tokio::runtime::Runtime>,
    _turn: Arc<SemaphorePermit<'static>>,
}

impl std::ops::Deref for Managed {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

fn start_s3() -> Option<S3> {
    crate::support::node::is_running().and_then(|()| S3::start())
}

/// The fields of `backup` or `restoreFrom`.
fn store(s3: &S3, prefix: &str) -> String {
    format!(
        "url: 's3://backup/{prefix}', endpoint: 'http://{}', secretRef: {{name: keys}}",
        tunnel::expose(&s3.server.url)
    )
}

fn backup(s3: &S3) -> String {
    format!("backup: {{{}, deltaPeriod: 1s}}", store(s3, "main"))
}

fn manifest(name: &str, spec: &str) -> Value {
    json!({ "apiVersion": "pawl.dev/v1alpha1", "kind": KIND, "metadata": { "name": name }, "spec": yaml(&format!("{{{spec}}}")) })
}

impl Managed {
    /// The cluster `main`, which is yet to be made, in a namespace that admits only restricted pods.
    fn prepare() -> Option<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        let _turn = Arc::new(runtime.block_on(TURNS.acquire()).unwrap());
        let world = World::with_node_and_flags(&[&format!("--agent-image={}", *PAWL_IMAGE)])?;
        load_images();
        world.patch(
            "Namespace",
            &world.namespace,
            "metadata: {labels: {pod-security.kubernetes.io/enforce: restricted}}",
        );
        let keys: serde_json::Map<_, _> =
            S3::WRITER_KEYS.iter().map(|(name, key)| ((*name).into(), (*key).into())).collect();
        world.apply(&json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "keys" }, "stringData": keys }).to_string());
        Some(Self {
            world: Arc::new(world),
            name: "main".to_owned(),
            runtime: Arc::new(runtime),
            _turn,
        })
    }

    fn start(spec: &str) -> Option<Self> {
        let etcd = Self::prepare()?;
        etcd.declare(spec);
        etcd.says("True/Healthy");
        Some(etcd)
    }

    fn another(&self, name: &str) -> Self {
        let mut another = self.clone();
        another.name = name.to_owned();
        another
    }

    fn declare(&self, spec: &str) {
        self.try_apply(&manifest(&self.name, &format!("image: '{ETCD_IMAGE}', {spec}"))).unwrap();
    }

    fn set(&self, spec: &str) {
        self.patch(KIND, &self.name, &format!("spec: {{{spec}}}"));
    }

    #[track_caller]
    fn once(&self, holds: impl Fn(&Resource) -> bool) -> Resource {
        self.until_object(KIND, &self.name, holds)
    }

    /// Waits for Ready to have this status and reason.
    #[track_caller]
    fn says(&self, verdict: &str) -> Resource {
        self.once(|it| {
            it.verdict("Ready") == verdict && it.is("Ready", verdict.split('/').next().unwrap())
        })
    }

    /// Has the controller look now, and not at its next check.
    fn look(&self) -> Resource {
        self.request(KIND, &self.name, &[])
    }

    fn shard(&self) -> Value {
        self.get(KIND, &self.name)["status"]["shards"][0].take()
    }

    fn leader(&self) -> usize {
        let members = || self.look().status()["shards"][0]["members"].as_array().cloned();
        eventually("a leader", || members()?.iter().position(|member| member["role"] == "Leader"))
    }

    /// Waits for a healthy cluster whose status differs from `before` at this path.
    #[track_caller]
    fn await_new(&self, before: &Value, path: &str) {
        assert!(before.pointer(path).is_some(), "{path} is not in {before}");
        self.once(|it| {
            it.is("Ready", "True") && it.status()["shards"][0].pointer(path) != before.pointer(path)
        });
    }

    /// The messages of this cluster's events with a reason, oldest first.
    fn told(&self, reason: &str) -> Vec<String> {
        let mut events = self.list("Event");
        events.retain(|it| {
            it["involvedObject"]["kind"] == KIND
                && it["involvedObject"]["name"] == self.name
                && it["reason"] == reason
        });
        events.iter().map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }

    fn pod(&self, ordinal: usize) -> String {
        format!("{}-{ordinal}", self.name)
    }

    /// Runs a shell script in a member's volume.
    #[track_caller]
    fn in_volume(&self, ordinal: usize, script: &str) -> String {
        let pod = self.pod(ordinal);
        self.world.in_volume(&pod, &format!("data-{pod}"), "/var/lib/etcd", script)
    }

    /// How many files or folders in a member's volume match a pattern of the shell.
    #[track_caller]
    fn count(&self, ordinal: usize, pattern: &str) -> usize {
        self.in_volume(ordinal, &format!("ls -d {pattern} || true")).lines().count()
    }

    /// The members get no chance to save anything.
    fn destroy(&self, ordinals: &[usize]) {
        ordinals.iter().for_each(|ordinal| _ = self.in_volume(*ordinal, "rm -r data"));
        ordinals.iter().for_each(|ordinal| self.signal_container(&self.pod(*ordinal), "KILL"));
    }

    /// As in one instant, right after a check that found the backup current.
    fn destroy_while_backed_up(&self, ordinals: &[usize]) {
        eventually("a current backup", || self.look().is("BackedUp", "True").then_some(()));
        self.controller.signal("STOP");
        self.destroy(ordinals);
        self.controller.signal("CONT");
    }

    /// Unlike the JSON gateway, it is known to etcd by its certificate's name. An error is what it printed.
    fn etcdctl(&self, line: &str) -> Result<String, String> {
        let folder = tempfile::tempdir().unwrap();
        for key in ["ca.crt", "tls.crt", "tls.key"] {
            let secret = self.secret(&format!("{}-client", self.name), key);
            std::fs::write(folder.path().join(key), secret).unwrap();
        }
        let mut command = std::process::Command::new(etcd_tools().unwrap().join("etcdctl"));
        let url = reqwest::Url::parse(&self.gateway().url).unwrap();
        let address = tunnel::reach(url.host_str().unwrap(), url.port().unwrap());
        command.current_dir(&folder).arg(format!("--endpoints=https://{address}"));
        command.args(["--cacert=ca.crt", "--cert=tls.crt", "--key=tls.key"]);
        let output = command.args(line.split(' ')).output().unwrap();
        match output.status.success() {
            true => Ok(String::from_utf8(output.stdout).unwrap()),
            false => Err(format!("{line}: {}", String::from_utf8_lossy(&output.stderr))),
        }
    }

    fn secret(&self, name: &str, key: &str) -> Vec<u8> {
        BASE64.decode(self.get("Secret", name)["data"][key].as_str().unwrap()).unwrap()
    }

    /// As the status tells a client to connect.
    fn gateway(&self) -> Gateway {
        let status = self.get(KIND, &self.name)["status"].take();
        let mut client = tunnel::client().timeout(Duration::from_secs(5)).http1_only();
        if let Some(secret) = status["clientSecretName"].as_str() {
            let [root, certificate, key] =
                ["ca.crt", "tls.crt", "tls.key"].map(|key| self.secret(secret, key));
            client = client
                .identity(reqwest::Identity::from_pem(&[certificate, key].concat()).unwrap())
                .tls_certs_only([reqwest::Certificate::from_pem(&root).unwrap()]);
        }
        Gateway {
            url: status["etcdServers"].as_str().unwrap().to_owned(),
            client: client.build().unwrap(),
            runtime: self.runtime.clone(),
        }
    }
}

impl Drop for Managed {
    /// Idle members would slow the tests that follow.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.run(&format!("pawl etcd status {}", self.name)).out);
            let logs = self
                .run(&format!(
                    "kubectl logs --prefix --tail=9999 -l pawl.dev/etcd-cluster={}",
                    self.name
                ))
                .out;
            let is_routine = |line: &&str| {
                line.contains(r#""caller""#)
                    && !["panic", "fatal"].iter().any(|it| line.contains(it))
            };
            logs.lines().filter(|line| !is_routine(line)).for_each(|line| eprintln!("{line}"));
        }
        if Arc::strong_count(&self.world) == 1 {
            self.controller.kill();
            self.run("kubectl delete statefulsets --all --wait=false");
        }
    }
}

#[derive(Clone)]
struct Gateway {
    url: String,
    client: reqwest::Client,
    runtime: Arc<tokio::runtime::Runtime>,
}

impl Gateway {
    /// To one member, or to another shard.
    fn at(&self, from: &str, to: &str) -> Self {
        Self { url: self.url.replace(from, to), ..self.clone() }
    }

    fn try_call(&self, path: &str, body: &Value) -> Option<Value> {
        self.post(path, body.to_string().into()).ok()
    }

    fn post(&self, path: &str, body: Bytes) -> Result<Value, String> {
        let request = self.client.post(format!("{}/v3/{path}", self.url)).body(body);
        let answer = self.runtime.block_on(async {
            let response = request.send().await?;
            reqwest::Result::Ok((response.status(), response.text().await?))
        });
        match answer.map_err(|error| format!("{error:?}"))? {
            (status, text) if status.is_success() => Ok(serde_json::from_str(&text).unwrap()),
            (_, text) => Err(text),
        }
    }

    #[track_caller]
    fn call(&self, path: &str, body: Value) -> Value {
        self.insist(path, &body.to_string().into())
    }

    #[track_caller]
    fn insist(&self, path: &str, body: &Bytes) -> Value {
        keep_looking(|| {
            self.post(path, body.clone()).map_err(|why| format!("{}/v3/{path}: {why}", self.url))
        })
    }

    /// A try whose answer was lost may have done it.
    #[track_caller]
    fn compact(&self, revision: i64) {
        let body = Bytes::from(json!({ "revision": revision, "physical": true }).to_string());
        keep_looking(|| match self.post("kv/compaction", body.clone()) {
            Err(why) if !why.contains("has been compacted") => Err(format!("a compaction: {why}")),
            _ => Ok(()),
        });
    }

    /// Each key with the revision that last changed it, and the store's own revision.
    #[track_caller]
    fn keys(&self) -> (Vec<(String, i64)>, i64) {
        let all =
            self.call("kv/range", json!({ "key": "AA==", "range_end": "AA==", "keys_only": true }));
        let read = |entry: &Value| {
            let key =
                String::from_utf8(BASE64.decode(entry["key"].as_str().unwrap()).unwrap()).unwrap();
            (key, number(&entry["mod_revision"]))
        };
        (
            all["kvs"].as_array().into_iter().flatten().map(read).collect(),
            number(&all["header"]["revision"]),
        )
    }
}

fn number(text: &Value) -> i64 {
    text.as_str().unwrap().parse().unwrap()
}
