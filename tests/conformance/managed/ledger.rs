//! A client that keeps writing, and remembers what was acknowledged.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use serde_json::json;

use super::{BASE64, Gateway, Managed, number};
use crate::support::{S3, eventually};

pub(super) struct Ledger {
    /// Keys with their revisions, in the order of writing.
    acknowledged: Arc<Mutex<Vec<(String, i64)>>>,
    is_over: Arc<AtomicBool>,
    gateway: Gateway,
}

impl Ledger {
    pub(super) fn start(etcd: &Managed) -> Self {
        Self::through(etcd.gateway())
    }

    pub(super) fn through(gateway: Gateway) -> Self {
        let ledger = Self {
            acknowledged: Arc::default(),
            is_over: Arc::default(),
            gateway: gateway.clone(),
        };
        let (acknowledged, is_over) = (ledger.acknowledged.clone(), ledger.is_over.clone());
        std::thread::spawn(move || {
            for key in (0..100_000)
                .map(|at| format!("w{at:05}"))
                .take_while(|_| !is_over.load(Ordering::Relaxed))
            {
                if let Some(answer) = gateway
                    .try_call("kv/put", &json!({ "key": BASE64.encode(&key), "value": "eA==" }))
                {
                    acknowledged.lock().unwrap().push((key, number(&answer["header"]["revision"])));
                }
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        ledger.advance();
        ledger
    }

    /// Waits for a few more writes, and returns the last one's revision.
    pub(super) fn advance(&self) -> i64 {
        let wanted = self.acknowledged.lock().unwrap().len() + 3;
        eventually("writes to succeed", || Some(self.acknowledged.lock().unwrap().get(wanted)?.1))
    }

    /// Waits until the periodic deltas hold a write from after this call. Returns its revision.
    pub(super) fn await_saved(&self, s3: &S3) -> i64 {
        let revision = self.advance();
        let last =
            |name: &String| name.split_once("/delta-")?.1.split('-').nth(1)?.parse::<i64>().ok();
        eventually("a delta", || {
            s3.backups("main").iter().filter_map(last).find(|last| *last >= revision)
        });
        revision
    }

    #[track_caller]
    pub(super) fn assert_whole(&self, etcd: &Managed) {
        self.advance();
        for ordinal in 0..etcd.shard()["members"].as_array().unwrap().len() {
            let host = format!("{}.{}-peer", etcd.pod(ordinal), etcd.name);
            assert_eq!(
                self.missing(&etcd.gateway().at(&format!("{}-client", etcd.name), &host)),
                [],
                "on member {ordinal}"
            );
        }
    }

    #[track_caller]
    pub(super) fn assert_kept(&self) {
        self.advance();
        assert_eq!(self.missing(&self.gateway), []);
    }

    /// After a restore: only the last writes before it may be gone, and none up to `saved`. They are then forgotten.
    #[track_caller]
    pub(super) fn assert_kept_to(&self, etcd: &Managed, saved: i64) {
        self.advance();
        let missing = self.missing(&etcd.gateway());
        let mut acknowledged = self.acknowledged.lock().unwrap();
        let jump = acknowledged
            .windows(2)
            .rposition(|pair| pair[1].1 > pair[0].1 + 1_000_000_000)
            .expect("a bump");
        assert!(
            acknowledged[..=jump].ends_with(&missing)
                && missing.iter().all(|(_, revision)| *revision > saved),
            "{missing:?}"
        );
        acknowledged.retain(|write| !missing.contains(write));
    }

    fn missing(&self, gateway: &Gateway) -> Vec<(String, i64)> {
        let mut missing = self.acknowledged.lock().unwrap().clone();
        let stored = gateway.keys().0;
        missing.retain(|write| !stored.contains(write));
        missing
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}
