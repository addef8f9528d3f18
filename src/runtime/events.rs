//! Tells people what happened: a Kubernetes Event and a log line.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Api, ObjectMeta, PostParams};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::truncate;

const LONGEST_MESSAGE: usize = 4096;
const MOST_WAITING: usize = 1000;
/// For one object and reason, so that a flood of failures does not hide the success that ends it.
const MOST_IN_A_WINDOW: u32 = 10;
const WINDOW_SECONDS: i64 = 600;

static FORWARDED: OnceLock<mpsc::Sender<Value>> = OnceLock::new();
/// The present window, and the counts in it by UID and reason.
type Counts = (i64, BTreeMap<(String, String), u32>);
static COUNTS: Mutex<Counts> = Mutex::new((0, BTreeMap::new()));

/// A copy of each event from now on, in notification-controller's format.
pub(crate) fn forwarded() -> mpsc::Receiver<Value> {
    let (sender, receiver) = mpsc::channel(MOST_WAITING);
    _ = FORWARDED.set(sender);
    receiver
}

fn is_within_allowance(object: &ObjectReference, reason: &str) -> bool {
    let (mut counts, window) = (COUNTS.lock(), Timestamp::now().as_second() / WINDOW_SECONDS);
    if counts.0 != window {
        *counts = (window, BTreeMap::new());
    }
    let count =
        counts.1.entry((object.uid.clone().unwrap_or_default(), reason.to_owned())).or_default();
    *count = count.saturating_add(1);
    *count <= MOST_IN_A_WINDOW
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    Normal,
    Warning,
}

/// Something worth telling about an object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Notice {
    pub(crate) severity: Severity,
    pub(crate) reason: String,
    pub(crate) message: String,
    pub(crate) annotations: BTreeMap<String, String>,
}

impl Notice {
    pub(crate) fn new(severity: Severity, reason: &str, message: impl Into<String>) -> Self {
        Self {
            severity,
            reason: reason.to_owned(),
            message: message.into(),
            annotations: BTreeMap::new(),
        }
    }
}

pub(super) async fn record(
    client: &kube::Client,
    component: &str,
    object: ObjectReference,
    notice: Notice,
) -> kube::Result<()> {
    let Notice { severity, reason, message, annotations } = notice;
    match severity {
        Severity::Normal => tracing::info!(reason, "{message}"),
        Severity::Warning => tracing::warn!(reason, "{message}"),
    }
    let now = Timestamp::now();
    if let Some(forwarded) = FORWARDED.get() {
        let event = json!({
        "involvedObject": object,
        "severity": if severity == Severity::Warning { "error" } else { "info" },
        "timestamp": format!("{now:.0}"),
        "message": message,
        "reason": reason,
        "metadata": annotations,
        "reportingController": component,
        });
        if forwarded.try_send(event).is_err() {
            tracing::warn!("an event is not forwarded, as too many are waiting");
        }
    }
    // The allowance spares etcd. notification-controller has a rate limit of its own.
    if !is_within_allowance(&object, &reason) {
        return Ok(());
    }
    let events = Api::namespaced(client.clone(), object.namespace.as_deref().unwrap_or_default());
    let stem =
        truncate(object.name.as_deref().unwrap_or_default(), 200).trim_end_matches(['.', '-']);
    let event = Event {
        metadata: ObjectMeta {
            name: Some(format!("{stem}.{:x}", now.as_nanosecond())),
            annotations: Some(annotations),
            ..ObjectMeta::default()
        },
        involved_object: object,
        type_: Some(format!("{severity:?}")),
        reason: Some(reason),
        message: Some(truncate(&message, LONGEST_MESSAGE).to_owned()),
        count: Some(1),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        source: Some(EventSource { component: Some(component.to_owned()), host: None }),
        reporting_component: Some(component.to_owned()),
        ..Event::default()
    };
    events.create(&PostParams::default(), &event).await.map(drop)
}
