//! A document with its order and comments, which end up in the bytes of a decrypted file.

use std::fmt;

use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

pub(crate) enum Tree {
    Scalar(Value),
    /// A string that is not UTF-8.
    Bytes(Vec<u8>),
    Time(String),
    /// What follows the `#`. In a map, its key means nothing.
    Comment(String),
    List(Vec<Tree>),
    Map(Vec<(String, Tree)>),
}

impl Tree {
    pub(crate) fn is_comment(&self) -> bool {
        matches!(self, Self::Comment(_))
    }

    pub(crate) fn text(&self) -> &str {
        if let Self::Scalar(Value::String(text)) = self { text } else { "" }
    }

    pub(crate) fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { &[] }
    }

    pub(crate) fn entries(&self) -> &[(String, Self)] {
        if let Self::Map(entries) = self { entries } else { &[] }
    }

    /// Null where there is no such field.
    pub(crate) fn get(&self, name: &str) -> &Self {
        static NULL: Tree = Tree::Scalar(Value::Null);
        self.entries().iter().find(|(key, _)| key == name).map_or(&NULL, |(_, value)| value)
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<Self> {
        let Self::Map(entries) = self else { return None };
        let position = entries.iter().position(|(key, _)| key == name)?;
        Some(entries.remove(position).1)
    }
}

impl Serialize for Tree {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Scalar(value) => value.serialize(serializer),
            Self::Bytes(bytes) => {
                pawl_yaml::json::replace_invalid_utf8(bytes).serialize(serializer)
            }
            Self::Time(text) | Self::Comment(text) => text.serialize(serializer),
            Self::List(items) => serializer.collect_seq(items.iter().filter(|it| !it.is_comment())),
            Self::Map(entries) => {
                let entries = entries.iter().filter(|(_, value)| !value.is_comment());
                serializer.collect_map(entries.map(|(key, value)| (key, value)))
            }
        }
    }
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Tree, E> {
            Ok(Tree::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Tree, E> {
        Ok(Tree::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Tree::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Tree, A::Error> {
        std::iter::from_fn(|| entries.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Tree::Map)
    }
}
