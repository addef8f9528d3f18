//! The tree that objects are held in during a build.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::scalar::{Form, Scalar};

pub(crate) type Map = BTreeMap<String, Node>;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Node {
    Scalar(Scalar),
    List(Vec<Node>),
    Map(Map),
}

const BLANK: Node = Node::Scalar(Scalar { text: String::new(), form: Form::Literal });

/// A null that is written as nothing at all.
impl Default for Node {
    fn default() -> Self {
        BLANK
    }
}

impl Node {
    pub(crate) fn string(text: &str) -> Self {
        Self::Scalar(Scalar::string(text))
    }

    pub(crate) fn strings<'a>(pairs: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        Self::Map(pairs.into_iter().map(|(key, text)| (key.clone(), Self::string(text))).collect())
    }

    pub(crate) fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(scalar) if scalar.meaning() == pawl_yaml::Scalar::Null)
    }

    /// Null, or a collection with nothing in it.
    pub(crate) fn is_empty(&self) -> bool {
        match self {
            Self::Scalar(_) => self.is_null(),
            Self::List(items) => items.is_empty(),
            Self::Map(fields) => fields.is_empty(),
        }
    }

    /// A scalar as it is written. A collection is written as nothing.
    pub(crate) fn spelling(&self) -> &str {
        if let Self::Scalar(scalar) = self { &scalar.text } else { "" }
    }

    /// As [`Self::spelling`], but null is nothing too.
    pub(crate) fn text(&self) -> &str {
        if self.is_null() { "" } else { self.spelling() }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(crate) fn fields(&self) -> Option<&Map> {
        if let Self::Map(fields) = self { Some(fields) } else { None }
    }

    pub(crate) fn find(&self, key: &str) -> Option<&Self> {
        self.fields()?.get(key)
    }

    /// Null where there is no such field.
    pub(crate) fn get(&self, key: &str) -> &Self {
        static NULL: Node = BLANK;
        self.find(key).unwrap_or(&NULL)
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        if let Self::Map(fields) = self { fields.get_mut(key) } else { None }
    }

    /// A field, which is made if need be. A node that is no map becomes one.
    pub(crate) fn field(&mut self, key: &str) -> &mut Self {
        match self {
            Self::Map(fields) => fields.entry(key.to_owned()).or_default(),
            other => {
                *other = Self::Map(Map::new());
                other.field(key)
            }
        }
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Self> {
        if let Self::Map(fields) = self { fields.remove(key) } else { None }
    }

    pub(crate) fn set(&mut self, new: Scalar) {
        match self {
            Self::Scalar(old) => old.overwrite(new),
            other => *other = Self::Scalar(new),
        }
    }

    pub(crate) fn set_text(&mut self, text: &str) {
        self.set(Scalar::string(text));
    }

    /// Turns the values of the map under `key` into strings, and drops the map if it is empty.
    pub(crate) fn stringify(&mut self, key: &str) {
        if let Some(Self::Map(mut fields)) = self.remove(key).filter(|map| !map.is_empty()) {
            fields.values_mut().for_each(|value| *value = Self::string(value.spelling()));
            *self.field(key) = Self::Map(fields);
        }
    }

    pub(crate) fn to_json(&self) -> Value {
        match self {
            Self::Scalar(scalar) => scalar.to_json(),
            Self::List(items) => items.iter().map(Self::to_json).collect(),
            Self::Map(fields) => {
                fields.iter().map(|(key, it)| (key.clone(), it.to_json())).collect()
            }
        }
    }
}

impl From<&Value> for Node {
    fn from(value: &Value) -> Self {
        match value {
            Value::String(text) => Self::string(text),
            Value::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Value::Object(fields) => {
                Self::Map(fields.iter().map(|(key, it)| (key.clone(), it.into())).collect())
            }
            other => Self::Scalar(Scalar::new(other.to_string(), Form::Literal)),
        }
    }
}
