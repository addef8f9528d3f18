//! Tells people what has happened: a Kubernetes Event, a log line, and a copy for alerts.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use parking_lot::Mutex;
use pawl_api::Key;
use pawl_base::truncate;
use pawl_cluster::Cluster;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Annotations, Involved, Listener};

const LONGEST_MESSAGE: usize = 4096;
const MOST_WAITING: usize = 1000;
/// The limit is per object and reason, so that a flood of failures does not suppress the success that ends it.
const MOST_IN_A_WINDOW: u32 = 10;
const WINDOW_SECONDS: i64 = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Normal,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub severity: Severity,
    pub reason: String,
    pub message: String,
    pub annotations: Annotations,
    /// Whether it only says that a condition has changed, and not that something was done.
    pub restates_status: bool,
}

impl Event {
    pub fn new(severity: Severity, reason: &str, message: impl Into<String>) -> Self {
        Self {
            severity,
            reason: reason.to_owned(),
            message: message.into(),
            annotations: Annotations::new(),
            restates_status: false,
        }
    }

    pub(crate) fn log(&self) {
        let Self { severity, reason, message, .. } = self;
        match severity {
            Severity::Normal => tracing::info!(reason, "{message}"),
            Severity::Warning => tracing::warn!(reason, "{message}"),
        }
    }
}

/// Sends the events of all controllers. Clones share one rate limit.
#[derive(Clone, Default)]
pub struct Recorder {
    forwarded: Option<mpsc::Sender<Value>>,
    listener: Arc<OnceLock<Arc<dyn Listener>>>,
    counts: Arc<Mutex<Counts>>,
}

/// The events in the present window of time, by UID and reason.
#[derive(Default)]
struct Counts {
    window: i64,
    counts: HashMap<(Option<String>, String), u32>,
}

impl Recorder {
    /// The receiver gets a copy of each event, in notification-controller's format.
    pub fn forwarding() -> (Self, mpsc::Receiver<Value>) {
        let (sender, receiver) = mpsc::channel(MOST_WAITING);
        (Self { forwarded: Some(sender), ..Self::default() }, receiver)
    }

    /// It holds for all clones. There can be only one.
    pub fn set_listener(&self, listener: Arc<dyn Listener>) {
        _ = self.listener.set(listener);
    }

    pub(crate) fn listener(&self) -> Option<&dyn Listener> {
        self.listener.get().map(|it| &**it)
    }

    /// Logs, forwards and stores an event, with the field manager as its source. A failure to store it is only logged.
    pub(crate) async fn record(&self, cluster: &Cluster, involved: Involved, event: Event) {
        event.log();
        self.listener().inspect(|it| it.happened(&involved, &event));
        let (Event { severity, reason, message, annotations, .. }, object) =
            (event, involved.reference);
        let (now, component) = (Timestamp::now(), cluster.manager().name());
        let time = format!("{now:.0}");
        if let Some(forwarded) = &self.forwarded {
            let event = json!({
                "involvedObject": object,
                "severity": if severity == Severity::Warning { "error" } else { "info" },
                "timestamp": time,
                "message": message,
                "reason": reason,
                "metadata": annotations,
                "reportingController": component,
            });
            if forwarded.try_send(event).is_err() {
                tracing::warn!("an event is not forwarded, as too many are waiting");
            }
        }
        // The rate limit protects etcd. It skips forwarded events, since notification-controller has its own.
        if !self.is_within_limit(&object, &reason, now) {
            return;
        }
        let stem =
            truncate(object.name.as_deref().unwrap_or_default(), 200).trim_end_matches(['.', '-']);
        let key = Key::new(
            object.namespace.as_deref().unwrap_or_default(),
            format!("{stem}.{:x}", now.as_nanosecond()),
        );
        let event = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": { "name": key.name, "annotations": annotations },
            "involvedObject": object,
            "type": format!("{severity:?}"),
            "reason": reason,
            "message": truncate(&message, LONGEST_MESSAGE),
            "count": 1,
            "firstTimestamp": time,
            "lastTimestamp": time,
            "source": { "component": component },
            "reportingComponent": component,
        });
        if let Err(error) = cluster.create_event(&key.namespace, &event).await {
            tracing::debug!(%error, "could not store the event");
        }
    }

    fn is_within_limit(&self, object: &ObjectReference, reason: &str, now: Timestamp) -> bool {
        let (mut present, window) = (self.counts.lock(), now.as_second() / WINDOW_SECONDS);
        if present.window != window {
            *present = Counts { window, ..Counts::default() };
        }
        let count = present.counts.entry((object.uid.clone(), reason.to_owned())).or_default();
        *count = count.saturating_add(1);
        *count <= MOST_IN_A_WINDOW
    }
}
