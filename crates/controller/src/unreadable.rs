//! Objects that the API server admits but that do not fit their type, such as one without `spec`.
//!
//! Each object is parsed separately, so that one bad object does not break the listing or the watch.

use std::borrow::Cow;

use jiff::Timestamp;
use kube::Resource;
use kube::core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use pawl_api::meta::ConditionStatus::{False, True};
use pawl_api::meta::{Condition, REQUESTED_AT, generation};
use pawl_cluster::deep_json::cut_below;
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::conditions::{ConditionType, Conditions};

pub(crate) const REASON: &str = "InvalidObject";
/// A little below serde_json's limit, since `managedFields` nests a few levels deeper than the fields it describes.
const DEEPEST: usize = 120;

#[derive(Clone, Debug)]
pub enum Parsed<K> {
    Readable(K),
    Unreadable(Box<Unreadable<K>>),
}

#[derive(Clone, Debug)]
pub struct Unreadable<K> {
    pub head: PartialObjectMeta<K>,
    pub status: Value,
    pub read_error: ReadError,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ReadError {
    #[error("it has no spec")]
    NoSpec,
    #[error("it is nested deeper than the limit of {DEEPEST} levels")]
    TooDeep,
    #[error("{0}")]
    Mismatch(String),
}

impl<K> Parsed<K> {
    pub fn readable(self) -> Result<K, ReadError> {
        match self {
            Self::Readable(object) => Ok(object),
            Self::Unreadable(object) => Err(object.read_error),
        }
    }
}

impl<'de, K: Resource<DynamicType = ()> + DeserializeOwned> Deserialize<'de> for Parsed<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // `RawValue` is read without recursion, so any depth is accepted.
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        if let Ok(object) = serde_json::from_str(raw.get()) {
            return Ok(Self::Readable(object));
        }
        let shallow = cut_below(raw.get().as_bytes(), DEEPEST);
        let mut body: Value = serde_json::from_slice(&shallow).map_err(D::Error::custom)?;
        let mut metadata = ObjectMeta::deserialize(&body["metadata"]).map_err(D::Error::custom)?;
        let read_error = match K::deserialize(&body) {
            // Only Helm values can be this deep, and finalizing does not need them.
            Ok(object) if metadata.deletion_timestamp.is_some() => {
                return Ok(Self::Readable(object));
            }
            Ok(_) => ReadError::TooDeep,
            Err(_) if body["spec"].is_null() => ReadError::NoSpec,
            Err(error) => ReadError::Mismatch(error.to_string()),
        };
        metadata.managed_fields = None;
        let status = body.get_mut("status").map(Value::take).unwrap_or_default();
        let head = metadata.into_response_partial();
        Ok(Self::Unreadable(Box::new(Unreadable { head, status, read_error })))
    }
}

impl<K: Resource<DynamicType = ()>> Unreadable<K> {
    pub(crate) fn message(&self) -> String {
        format!("pawl cannot read this {}: {}", K::kind(&()), self.read_error)
    }

    /// The status conditions, or none if they are the part that cannot be parsed.
    pub(crate) fn conditions(&self) -> Vec<Condition> {
        Vec::deserialize(&self.status["conditions"]).unwrap_or_default()
    }

    /// The merge patch that reports the parse error in the status, or `None` if the status is up to date.
    pub(crate) fn status_patch(&self, now: Timestamp) -> Option<Value> {
        let (generation, metadata) = (generation(&self.head), &self.head.metadata);
        let mut list = self.conditions();
        let mut conditions = Conditions { list: &mut list, generation, now };
        conditions.remove(ConditionType::Reconciling);
        conditions.set(ConditionType::Stalled, True, REASON, &self.message());
        conditions.set(ConditionType::Ready, False, REASON, &self.message());
        let mut status = json!({ "conditions": list, "observedGeneration": generation });
        let is_new =
            ["conditions", "observedGeneration"].iter().any(|it| status[it] != self.status[it]);
        // Acknowledge a reconcile request, since the requester waits for that. Not every kind has this field.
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
