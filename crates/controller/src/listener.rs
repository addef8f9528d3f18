//! How the notify controller hears of what the other controllers find and do.

use std::collections::BTreeMap;
use std::time::Instant;

use k8s_openapi::api::core::v1::ObjectReference;
use kube::{Resource, ResourceExt};
use pawl_api::Key;
use pawl_api::meta::Condition;
use pawl_cluster::FieldManager;

use super::{Annotations, Event};

/// The prefix of the annotations with which an object adds metadata to its own events.
pub const EVENT_METADATA: &str = "event.toolkit.fluxcd.io/";

/// Its methods are called within passes, so they must not wait.
pub trait Listener: Send + Sync {
    /// A status is in the cluster. Each pass reports one at least, so after a restart every object is heard of again.
    fn observed(&self, observation: Observation);

    /// It comes after the status that it belongs to.
    fn happened(&self, involved: &Involved, event: &Event);

    /// This process no longer reconciles the object.
    fn left(&self, kind: &str, key: &Key, is_deleted: bool);
}

/// The object that an event or an observation is about.
#[derive(Clone)]
pub struct Involved {
    pub reference: ObjectReference,
    pub labels: BTreeMap<String, String>,
    /// The name of the controller, as Flux has it.
    pub reporter: &'static str,
}

pub struct Observation {
    pub involved: Involved,
    /// Those that an event would have now.
    pub annotations: Annotations,
    pub conditions: Vec<Condition>,
    pub is_suspended: bool,
    pub background: Background,
    /// When the pass began.
    pub began: Instant,
}

/// What a kind can say about a failure besides its conditions.
#[derive(Default)]
pub struct Background {
    /// Stands for the inputs that were last tried, besides the spec. A failure with other inputs is news.
    /// Without it, a failure with another reason is.
    pub attempt: Option<String>,
    /// How failures are handled.
    pub strategy: Option<String>,
}

impl Involved {
    pub(crate) fn of(object: &impl Resource<DynamicType = ()>, manager: FieldManager) -> Self {
        Self {
            reference: object.object_ref(&()),
            labels: object.labels().clone(),
            reporter: manager.name(),
        }
    }

    pub fn kind(&self) -> &str {
        self.reference.kind.as_deref().unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        let ObjectReference { namespace, name, .. } = &self.reference;
        Key::new(namespace.as_deref().unwrap_or_default(), name.as_deref().unwrap_or_default())
    }
}

/// The annotations of an object that go into its events.
pub(crate) fn own_metadata(object: &impl Resource) -> impl Iterator<Item = (String, String)> {
    let own = object.annotations().iter().filter(|(name, _)| name.starts_with(EVENT_METADATA));
    own.map(|(name, value)| (name.clone(), value.clone()))
}
