//! One message for one Alert. Its JSON is Flux's event.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use pawl_api::meta::{Time, whole_seconds};
use pawl_api::notification::{Alert, EventSeverity};
use pawl_base::{digest, truncate};
use pawl_controller::{Annotations, EVENT_METADATA, Involved};
use serde::Serialize;

use crate::commit::CommitState;
use crate::problem::Topic;

/// It leaves room for the metadata within the 4,096 characters that some services take.
const LONGEST_MESSAGE: usize = 3000;
/// Of a controller's metadata, these only tell one event from another.
const INTERNAL: [&str; 3] = ["checksum", "digest", "token"];

pub(crate) type Metadata = BTreeMap<String, String>;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Notice {
    pub(crate) involved_object: ObjectReference,
    pub(crate) severity: EventSeverity,
    pub(crate) timestamp: Time,
    pub(crate) message: String,
    pub(crate) reason: String,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) metadata: Metadata,
    pub(crate) reporting_controller: &'static str,
    #[serde(skip)]
    pub(crate) alert: Arc<Alert>,
    #[serde(skip)]
    pub(crate) role: Role,
}

#[derive(Clone)]
pub(crate) enum Role {
    Event,
    /// A problem has begun. It may take the place of one that was announced before.
    Opens {
        topic: Topic,
        earlier: Option<Arc<Notice>>,
    },
    /// A problem is over. Its announcement is not known if the controller has restarted since.
    Closes {
        topic: Topic,
        earlier: Option<Arc<Notice>>,
    },
    Status {
        commit: String,
        state: CommitState,
        description: String,
    },
}

impl Notice {
    pub(crate) fn new(
        alert: &Arc<Alert>,
        (involved, annotations): (&Involved, &Annotations),
        severity: EventSeverity,
        reason: &str,
    ) -> Self {
        Self {
            involved_object: involved.reference.clone(),
            severity,
            timestamp: whole_seconds(Timestamp::now()),
            message: String::new(),
            reason: reason.to_owned(),
            metadata: metadata(alert, annotations),
            reporting_controller: involved.reporter,
            alert: alert.clone(),
            role: Role::Event,
        }
    }

    /// The end of a problem that the Alert is no longer about.
    pub(crate) fn withdrawn(opening: Arc<Self>) -> Option<Self> {
        let Role::Opens { topic, .. } = opening.role else { return None };
        Some(Self {
            severity: EventSeverity::Info,
            timestamp: whole_seconds(Timestamp::now()),
            message: "Resolved: The object was deleted, or the Alert no longer selects it"
                .to_owned(),
            reason: "Withdrawn".to_owned(),
            role: Role::Closes { topic, earlier: Some(opening.clone()) },
            ..Self::clone(&opening)
        })
    }

    pub(crate) fn kind(&self) -> &str {
        self.involved_object.kind.as_deref().unwrap_or_default()
    }

    pub(crate) fn name(&self) -> &str {
        self.involved_object.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn namespace(&self) -> &str {
        self.involved_object.namespace.as_deref().unwrap_or_default()
    }

    pub(crate) fn uid(&self) -> &str {
        self.involved_object.uid.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == EventSeverity::Error
    }

    /// Such as `helmrelease/web.apps`.
    pub(crate) fn title(&self) -> String {
        format!("{}/{}.{}", self.kind().to_lowercase(), self.name(), self.namespace())
    }

    /// Such as `helmrelease/web`.
    pub(crate) fn short_title(&self) -> String {
        format!("{}/{}", self.kind(), self.name()).to_lowercase()
    }

    /// The same for a problem and for its end, for the services that pair them.
    pub(crate) fn incident(&self) -> String {
        match self.role {
            Role::Opens { topic, .. } | Role::Closes { topic, .. } if topic != Topic::Ready => {
                format!("{}/{topic:?}", self.uid())
            }
            _ => self.uid().to_owned(),
        }
    }

    /// The same for each try of one delivery, for the services that drop repeats.
    pub(crate) fn id(&self) -> String {
        digest::hex_of(&digest::of_json(self))[..32].to_owned()
    }
}

/// The object's own annotations yield to the Alert's metadata, and that to the controller's.
fn metadata(alert: &Alert, annotations: &Annotations) -> Metadata {
    let own = annotations
        .iter()
        .filter_map(|(name, value)| Some((name.strip_prefix(EVENT_METADATA)?, value)));
    let added = alert.spec.event_metadata.iter().map(|(name, value)| (&**name, value));
    let summary = alert.spec.summary.iter().filter(|it| !it.is_empty()).map(|it| ("summary", it));
    let all = own
        .chain(added)
        .chain(summary)
        .chain(of_controller(annotations).filter(|(name, _)| !INTERNAL.contains(name)));
    all.map(|(name, value)| (name.to_owned(), value.clone())).collect()
}

/// The annotations that a controller has given an event, without their group.
pub(crate) fn of_controller(annotations: &Annotations) -> impl Iterator<Item = (&str, &String)> {
    let others = annotations.iter().filter(|(name, _)| !name.starts_with(EVENT_METADATA));
    others.filter_map(|(name, value)| Some((name.split_once('/')?.1, value)))
}

pub(crate) fn shortened(message: &str) -> String {
    let start = truncate(message, LONGEST_MESSAGE);
    format!("{start}{}", if start.len() < message.len() { "…" } else { "" })
}

/// `UpgradeFailed` becomes `upgrade failed`, and `InvalidCELExpression` becomes `invalid cel expression`.
pub(crate) fn in_words(reason: &str) -> String {
    let letters = Vec::from_iter(reason.chars());
    let mut words = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let is_lower = |at: usize| letters.get(at).is_some_and(|it| !it.is_uppercase());
        if index > 0 && letter.is_uppercase() && (is_lower(index - 1) || is_lower(index + 1)) {
            words.push(' ');
        }
        words.extend(letter.to_lowercase());
    }
    words
}
