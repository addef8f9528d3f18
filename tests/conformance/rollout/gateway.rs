//! The members of the StatefulSet `db`, through etcd's JSON gateway: no code is shared with pawl's client.

use std::sync::Mutex;
use std::time::Duration;

use serde_json::{Value, json};

use super::text;
use crate::support::{Certificates, eventually, tunnel};

pub(super) struct Gateway {
    namespace: String,
    scheme: &'static str,
    password: Option<&'static str>,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
    token: Mutex<String>,
}

impl Gateway {
    pub(super) fn new(
        namespace: &str,
        tls: Option<&Certificates>,
        password: Option<&'static str>,
    ) -> Self {
        // A kept connection could lead to a pod that has been replaced.
        let mut client = tunnel::client().pool_max_idle_per_host(0);
        if let Some(files) = tls {
            let identity = files.read("tls.crt") + &files.read("tls.key");
            let root = reqwest::Certificate::from_pem(files.read("ca.crt").as_bytes()).unwrap();
            client = client
                .identity(reqwest::Identity::from_pem(identity.as_bytes()).unwrap())
                .tls_certs_only([root])
                .tls_danger_accept_invalid_hostnames(true)
                .http1_only();
        }
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        Self {
            namespace: namespace.to_owned(),
            scheme: if tls.is_some() { "https" } else { "http" },
            password,
            client: client.build().unwrap(),
            runtime: runtime.worker_threads(1).enable_all().build().unwrap(),
            token: Mutex::default(),
        }
    }

    pub(super) fn host(&self, ordinal: usize) -> String {
        format!("db-{ordinal}.db.{}.svc.cluster.local", self.namespace)
    }

    fn post(
        &self,
        (ordinal, patience): (usize, Duration),
        path: &str,
        body: &Value,
        token: &str,
    ) -> Option<Value> {
        let url = format!("{}://{}.:2379/v3/{path}", self.scheme, self.host(ordinal));
        let mut request = self.client.post(url).timeout(patience);
        if !token.is_empty() {
            request = request.header("authorization", token);
        }
        self.runtime.block_on(async {
            let response =
                request.body(body.to_string()).send().await.ok()?.error_for_status().ok()?;
            serde_json::from_slice(&response.bytes().await.ok()?).ok()
        })
    }

    pub(super) fn try_call(&self, ordinal: usize, path: &str, body: &Value) -> Option<Value> {
        self.try_for(Duration::from_secs(2), ordinal, path, body)
    }

    /// One try, but for logging in anew.
    pub(super) fn try_for(
        &self,
        patience: Duration,
        ordinal: usize,
        path: &str,
        body: &Value,
    ) -> Option<Value> {
        let member = (ordinal, patience);
        let token = self.token.lock().unwrap().clone();
        self.post(member, path, body, &token).or_else(|| {
            let root = json!({ "name": "root", "password": self.password? });
            let token =
                text(&self.post(member, "auth/authenticate", &root, "")?["token"]).to_owned();
            self.token.lock().unwrap().clone_from(&token);
            self.post(member, path, body, &token)
        })
    }

    #[track_caller]
    pub(super) fn call(&self, ordinal: usize, path: &str, body: &Value) -> Value {
        eventually(&format!("member {ordinal} to take {path}"), || {
            self.try_call(ordinal, path, body)
        })
    }

    pub(super) fn status(&self, ordinal: usize) -> Value {
        self.call(ordinal, "maintenance/status", &json!({}))
    }
}
