//! Objects that the API server admits but that do not fit their type, such as one without `spec`.
//!
//! Each is read by itself, so that it breaks no listing and no watch.

use std::borrow::Cow;

use jiff::Timestamp;
use kube::Resource;
use kube::core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use pawl_api::meta::ConditionStatus::{False, True};
use pawl_api::meta::{Condition, REQUESTED_AT};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::conditions::{Conditions, Kind};
use super::json::cut_below;
use super::store::generation;

pub(super) const REASON: &str = "InvalidObject";
/// serde_json reads a few levels more, which `managedFields` needs to describe these.
const DEEPEST: usize = 120;

#[derive(Clone, Debug)]
pub(crate) enum Parsed<K> {
    Readable(K),
    Unreadable(Box<Unreadable<K>>),
}

#[derive(Clone, Debug)]
pub(crate) struct Unreadable<K> {
    pub(crate) head: PartialObjectMeta<K>,
    pub(crate) status: Value,
    pub(crate) flaw: Flaw,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Flaw {
    #[error("it has no spec")]
    NoSpec,
    #[error("it is nested deeper than the limit of {DEEPEST} levels")]
    TooDeep,
    #[error("{0}")]
    Mismatch(String),
}

impl<K> Parsed<K> {
    pub(crate) fn readable(self) -> Result<K, Flaw> {
        match self {
            Self::Readable(object) => Ok(object),
            Self::Unreadable(object) => Err(object.flaw),
        }
    }
}

impl<'de, K: Resource<DynamicType = ()> + DeserializeOwned> Deserialize<'de> for Parsed<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Raw text is passed over without recursion, so its depth does not matter.
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        if let Ok(object) = serde_json::from_str(raw.get()) {
            return Ok(Self::Readable(object));
        }
        let shallow = cut_below(raw.get().as_bytes(), DEEPEST);
        let mut body: Value = serde_json::from_slice(&shallow).map_err(D::Error::custom)?;
        let mut metadata = ObjectMeta::deserialize(&body["metadata"]).map_err(D::Error::custom)?;
        let flaw = match K::deserialize(&body) {
            // Only values can be that deep, and cleaning up needs none.
            Ok(object) if metadata.deletion_timestamp.is_some() => {
                return Ok(Self::Readable(object));
            }
            Ok(_) => Flaw::TooDeep,
            Err(_) if body["spec"].is_null() => Flaw::NoSpec,
            Err(error) => Flaw::Mismatch(error.to_string()),
        };
        metadata.managed_fields = None;
        let status = body.get_mut("status").map(Value::take).unwrap_or_default();
        let head = metadata.into_response_partial();
        Ok(Self::Unreadable(Box::new(Unreadable { head, status, flaw })))
    }
}

impl<K: Resource<DynamicType = ()>> Unreadable<K> {
    pub(super) fn message(&self) -> String {
        format!("pawl cannot read this {}: {}", K::kind(&()), self.flaw)
    }

    /// The merge patch that makes the status say so, unless it does. The rest of the status stays.
    pub(super) fn status_patch(&self, now: Timestamp) -> Option<Value> {
        let (generation, metadata) = (generation(&self.head), &self.head.metadata);
        let mut list =
            Vec::<Condition>::deserialize(&self.status["conditions"]).unwrap_or_default();
        let mut conditions = Conditions { list: &mut list, generation, now };
        conditions.remove(Kind::Reconciling);
        conditions.set(Kind::Stalled, True, REASON, &self.message());
        conditions.set(Kind::Ready, False, REASON, &self.message());
        let mut status = json!({ "conditions": list, "observedGeneration": generation });
        let is_new =
            ["conditions", "observedGeneration"].iter().any(|it| status[it] != self.status[it]);
        // Whoever asked for a pass waits for this. Not every kind has the field.
        let request = metadata.annotations.as_ref().and_then(|all| all.get(REQUESTED_AT));
        let request = request.filter(|it| self.status["lastHandledReconcileAt"] != **it);
        request.inspect(|it| status["lastHandledReconcileAt"] = json!(it));
        (is_new || request.is_some()).then(|| {
            json!({ "metadata": { "resourceVersion": metadata.resource_version }, "status": status })
        })
    }
}

impl<K: Resource> Resource for Parsed<K> {
    type DynamicType = K::DynamicType;
    type Scope = K::Scope;

    fn kind(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &Self::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Readable(object) => object.meta(),
            Self::Unreadable(object) => &object.head.metadata,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Readable(object) => object.meta_mut(),
            Self::Unreadable(object) => &mut object.head.metadata,
        }
    }
}
