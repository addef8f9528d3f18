//! An object of any kind, and what identifies it.

use std::fmt;

use pawl_api::Key;
use pawl_api::meta::ExtraMetadata;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Identifies an object. Compare by [`ObjectId::identity`], since one object can be served in several API versions.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectId {
    pub api_version: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

impl ObjectId {
    pub fn new(api_version: &str, kind: &str, key: Key) -> Self {
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            namespace: key.namespace,
            name: key.name,
        }
    }

    /// The API group, with the kinds of the old `extensions` group mapped to the groups that they moved to.
    pub fn group(&self) -> &str {
        match (group_of(&self.api_version), self.kind.as_str()) {
            ("extensions", "Ingress" | "NetworkPolicy") => "networking.k8s.io",
            ("extensions", "DaemonSet" | "Deployment" | "ReplicaSet") => "apps",
            (group, _) => group,
        }
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn group_kind(&self) -> (&str, &str) {
        (self.group(), &self.kind)
    }

    pub fn identity(&self) -> (&str, &str, &str, &str) {
        (self.group(), &self.kind, &self.namespace, &self.name)
    }

    pub fn is_crd(&self) -> bool {
        self.group_kind() == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub fn is_job(&self) -> bool {
        self.group_kind() == ("batch", "Job")
    }

    pub fn is_secret(&self) -> bool {
        self.group_kind() == ("", "Secret")
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" => write!(f, "{}/{}", self.kind, self.name),
            namespace => write!(f, "{}/{namespace}/{}", self.kind, self.name),
        }
    }
}

pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// An object to apply. Its body is a map, and so is the body's metadata.
#[derive(Clone, Debug)]
pub struct Object {
    pub id: ObjectId,
    body: Value,
    /// Its file and line, if they are known.
    pub origin: Option<Box<str>>,
}

/// A document that is not a Kubernetes object.
#[derive(Debug, thiserror::Error)]
#[error("the object has no {0}, or that is not a string")]
pub struct MissingField(&'static str);

impl Object {
    /// The objects in one YAML document: none if it is empty, several if it is a list.
    pub fn all_in(mut document: Value) -> Result<Vec<Self>, MissingField> {
        let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items").filter(|_| is_list).map(Value::take) {
            Some(Value::Array(items)) => items.into_iter().map(Self::new).collect(),
            Some(_) => Ok(Vec::new()),
            None if document.is_null() || document.as_object().is_some_and(Map::is_empty) => {
                Ok(Vec::new())
            }
            None => Ok(vec![Self::new(document)?]),
        }
    }

    pub fn new(body: Value) -> Result<Self, MissingField> {
        let text = |value: &Value, name| {
            value
                .as_str()
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
                .ok_or(MissingField(name))
        };
        let id = ObjectId {
            api_version: text(&body["apiVersion"], "apiVersion")?,
            kind: text(&body["kind"], "kind")?,
            name: text(&body["metadata"]["name"], "metadata.name")?,
            namespace: match &body["metadata"]["namespace"] {
                Value::Null => String::new(),
                other => other.as_str().ok_or(MissingField("metadata.namespace"))?.to_owned(),
            },
        };
        Ok(Self { id, body, origin: None })
    }

    pub fn body(&self) -> &Value {
        &self.body
    }

    pub(crate) fn spec_mut(&mut self) -> &mut Value {
        &mut self.body["spec"]
    }

    /// The top-level fields that do not identify the object.
    pub(crate) fn fields_mut(&mut self) -> impl Iterator<Item = (&String, &mut Value)> {
        self.body.as_object_mut().into_iter().flatten().filter(|(name, _)| *name != "metadata")
    }

    pub fn into_body(self) -> Value {
        self.body
    }

    /// Roughly what applying would make of `live`, for when there can be no dry run. It keeps the fields that the
    /// object no longer sets.
    pub fn over(&self, live: &Value) -> Value {
        let mut merged = if live.is_null() { self.body.clone() } else { live.clone() };
        json_patch::merge(&mut merged, &self.body);
        merged
    }

    /// Makes what the object sets at a JSON pointer the same as in `live`, so that applying it changes nothing there.
    pub fn copy_from(&mut self, live: &Value, pointer: &str) {
        match (self.body.pointer_mut(pointer), live.pointer(pointer)) {
            _ if pointer == "/metadata" => {}
            (Some(ours), Some(theirs)) => ours.clone_from(theirs),
            (Some(_), None) => super::difference::remove(&mut self.body, pointer),
            _ => {}
        }
    }

    pub fn remove(&mut self, pointer: &str) {
        super::difference::remove(&mut self.body, pointer);
    }

    /// Replaces every string outside the metadata that is the name `old`.
    pub fn rename_references(&mut self, old: &str, new: &str) {
        self.fields_mut().for_each(|(_, field)| rename(field, old, new));
    }

    pub(crate) fn add_finalizer(&mut self, name: &str) {
        match &mut self.body["metadata"]["finalizers"] {
            Value::Array(names) if names.iter().any(|it| it == name) => {}
            Value::Array(names) => names.push(name.into()),
            other => *other = [name].into(),
        }
    }

    /// Removes the fields that a refused apply names as unknown, since an apply cannot be told to ignore them.
    /// Returns their paths, such as `.spec.ports[port=80].typo`. Such a field goes from every item of its list.
    pub fn drop_unknown_fields(&mut self, refusal: &str) -> Vec<String> {
        let paths = refusal.lines().filter_map(|line| {
            line.strip_suffix(": field not declared in schema")?.rsplit(' ').next()
        });
        let dropped = paths.filter(|path| *path != ".metadata" && drop_field(&mut self.body, path));
        dropped.map(str::to_owned).collect()
    }

    pub fn add_metadata(&mut self, extra: &ExtraMetadata) {
        extra.labels.iter().for_each(|(key, value)| self.set_label(key, value));
        extra.annotations.iter().for_each(|(key, value)| self.set_annotation(key, value));
    }

    pub fn set_label(&mut self, key: &str, value: &str) {
        self.set_in("labels", key, value);
    }

    pub fn set_annotation(&mut self, key: &str, value: &str) {
        self.set_in("annotations", key, value);
    }

    /// Anything but a map is left as it is, for the API server to refuse.
    fn set_in(&mut self, map: &str, key: &str, value: &str) {
        let map = &mut self.body["metadata"][map];
        if map.is_null() || map.is_object() {
            map[key] = value.into();
        }
    }

    /// Moves the object to a namespace, or out of any with "".
    pub(crate) fn set_namespace(&mut self, namespace: &str) {
        namespace.clone_into(&mut self.id.namespace);
        if let Some(metadata) = self.body["metadata"].as_object_mut() {
            match namespace {
                "" => metadata.remove("namespace"),
                _ => metadata.insert("namespace".to_owned(), namespace.into()),
            };
        }
    }

    /// Whether this is the CRD of `other`'s kind.
    pub fn defines(&self, other: &ObjectId) -> bool {
        let spec = &self.body["spec"];
        self.id.is_crd()
            && spec["group"] == other.group()
            && spec["names"]["kind"] == other.kind.as_str()
    }
}

fn rename(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|it| rename(it, old, new)),
        Value::Array(items) => items.iter_mut().for_each(|it| rename(it, old, new)),
        Value::String(text) if text == old => new.clone_into(text),
        _ => {}
    }
}

fn drop_field(value: &mut Value, path: &str) -> bool {
    let any = |dropped: bool, also: bool| dropped || also;
    match (value, path.strip_prefix('.'), path.split_once(']')) {
        (Value::Object(fields), Some(path), _) => {
            // A key may itself hold dots.
            fields.remove(path).is_some()
                || fields.iter_mut().any(|(name, field)| {
                    path.strip_prefix(name).is_some_and(|rest| drop_field(field, rest))
                })
        }
        (Value::Array(items), None, Some((_, rest))) => {
            items.iter_mut().map(|item| drop_field(item, rest)).fold(false, any)
        }
        _ => false,
    }
}
