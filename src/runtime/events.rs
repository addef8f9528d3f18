//! Tells people what happened: a Kubernetes Event and a log line.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Api, ObjectMeta, PostParams};

use super::conditions::truncate;

const LONGEST_MESSAGE: usize = 4096;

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

/// Events are a courtesy: one that cannot be stored is only logged.
pub(crate) async fn record(
    client: &kube::Client,
    component: &str,
    object: ObjectReference,
    notice: Notice,
) {
    let Notice { severity, reason, message, annotations } = notice;
    match severity {
        Severity::Normal => tracing::info!(reason, "{message}"),
        Severity::Warning => tracing::warn!(reason, "{message}"),
    }
    let now = Timestamp::now();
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
    if let Err(error) = events.create(&PostParams::default(), &event).await {
        tracing::debug!(%error, "could not store the event");
    }
}
