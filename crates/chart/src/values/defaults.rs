//! A chart's own values, in a form that threads can share and that a render copies cheaply.

use pawl_gotemplate::{Map, Str, Value};
use pawl_yaml::{Content, Mapping, Node, Scalar};

use super::ValuesError;
use super::file::for_each_document;

/// A table of `values.yaml`, in byte order of its keys.
#[derive(Default)]
pub(crate) struct Defaults(Box<[(Str, Item)]>);

#[derive(Default)]
enum Item {
    #[default]
    Null,
    Bool(bool),
    Number(f64),
    Text(Str),
    List(Box<[Item]>),
    Table(Defaults),
}

impl Defaults {
    /// Reads a values file. As in Helm, it may have several documents, which are merged.
    pub(crate) fn read(bytes: &[u8], nodes_left: &mut usize) -> Result<Self, ValuesError> {
        let mut documents = Vec::new();
        for_each_document(bytes, nodes_left, |mapping| documents.push(Self::from_yaml(mapping)))?;
        Ok(Self::merged(documents))
    }

    fn from_yaml(mapping: Mapping<'_>) -> Self {
        let mut entries = Vec::with_capacity(mapping.clone().entries().count());
        mapping.for_each(|key, value| entries.push((Str::from(&*key), Item::from_yaml(value))));
        // Of equal keys the last counts.
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Self(entries.into())
    }

    /// Lays each table over those before it. Tables are merged, and everything else is replaced.
    fn merged(mut layers: Vec<Self>) -> Self {
        if layers.len() <= 1 {
            return layers.pop().unwrap_or_default();
        }
        let mut entries: Vec<_> = layers.into_iter().flat_map(|layer| layer.0).collect();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        let by_key = entries.chunk_by_mut(|a, b| a.0 == b.0);
        let merged = by_key.map(|same| {
            let key = same[0].0.clone();
            (key, Item::merged(same.iter_mut().map(|(_, item)| std::mem::take(item))))
        });
        Self(merged.collect())
    }

    /// A copy that templates may change.
    pub(crate) fn to_map(&self) -> Map {
        self.0.iter().map(|(key, item)| (key.clone(), item.to_value())).collect()
    }
}

impl Item {
    fn from_yaml(node: Node<'_>) -> Self {
        match node.content() {
            Content::Scalar(Scalar::Null) => Self::Null,
            Content::Scalar(Scalar::Bool(value)) => Self::Bool(value),
            Content::Scalar(Scalar::Int(number)) => Self::Number(number as f64),
            Content::Scalar(Scalar::Uint(number)) => Self::Number(number as f64),
            Content::Scalar(Scalar::Float(number)) => Self::Number(number),
            Content::Scalar(Scalar::Str(text)) => Self::Text(text.into()),
            Content::Sequence(items) => Self::List(items.map(Self::from_yaml).collect()),
            Content::Mapping(mapping) => Self::Table(Defaults::from_yaml(mapping)),
        }
    }

    fn merged(layers: impl Iterator<Item = Self>) -> Self {
        let (mut tables, mut other) = (Vec::new(), Self::Null);
        for layer in layers {
            match layer {
                Self::Table(table) => tables.push(table),
                replacement => (tables, other) = (Vec::new(), replacement),
            }
        }
        if tables.is_empty() { other } else { Self::Table(Defaults::merged(tables)) }
    }

    fn to_value(&self) -> Value {
        match self {
            Self::Null => Value::Nil,
            Self::Bool(value) => Value::Bool(*value),
            Self::Number(number) => Value::Float(*number),
            Self::Text(text) => text.clone().into(),
            Self::List(items) => Value::List(items.iter().map(Self::to_value).collect()),
            Self::Table(table) => table.to_map().into(),
        }
    }
}
