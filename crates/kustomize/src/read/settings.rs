//! Fills structs as Go does (names in any case, null as absent), and knows the line of each value.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use pawl_yaml::{Content, Node, Reader, Scalar};
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};

use super::Lines;
use crate::error::{Flaw, Location, Problem};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    Strict,
    /// A number or boolean may stand for a string, as in the kustomization that Flux rewrites.
    Flux,
    /// Unknown fields are skipped as well, as in the settings of a builtin transformer.
    Loose,
}

/// A value, and where it was given.
#[derive(Clone, Debug, Default)]
pub(crate) struct At<T> {
    pub(crate) place: Place,
    pub(crate) value: T,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Place {
    #[default]
    Unknown,
    Line(usize),
    /// A field of a Flux Kustomization.
    Spec(String),
}

impl Place {
    pub(crate) fn locate(&self, file: &str) -> Location {
        match self {
            Self::Unknown => Location::of(file),
            Self::Line(line) => Location::new(file, *line),
            Self::Spec(field) => Location::of(field),
        }
    }
}

/// Reads the first document.
pub(crate) fn settings<T>(bytes: &[u8], dialect: Dialect) -> Result<T, Flaw>
where
    T: DeserializeOwned + Default,
{
    let (lines, mut reader) = (Lines::of(bytes)?, Reader::new(bytes)?);
    let Some(node) = reader.next_document()? else { return Ok(T::default()) };
    T::deserialize(Input { node, line: 1, field: "the file", lines: &lines, dialect }).map_err(
        |misfit| Flaw { line: misfit.line.unwrap_or(1), problem: Problem::Setting(misfit.message) },
    )
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
struct Misfit {
    line: Option<usize>,
    message: String,
}

impl de::Error for Misfit {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { line: None, message: message.to_string() }
    }

    // The default would quote the value, which can be a secret.
    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }
}

#[derive(Clone, Copy)]
struct Input<'a> {
    node: Node<'a>,
    line: usize,
    field: &'static str,
    lines: &'a Lines,
    dialect: Dialect,
}

impl<'a> Input<'a> {
    fn child(self, node: Node<'a>, landmark: Node<'a>) -> Self {
        Self { node, line: self.lines.find(landmark).unwrap_or(self.line), ..self }
    }

    fn locate<T>(self, result: Result<T, Misfit>) -> Result<T, Misfit> {
        result.map_err(|misfit| match misfit.line {
            Some(_) => misfit,
            None => Misfit { line: Some(self.line), message: format!("{}: {misfit}", self.field) },
        })
    }

    fn is_null(self) -> bool {
        matches!(self.node.content(), Content::Scalar(Scalar::Null))
    }

    fn entries(self, mapping: pawl_yaml::Mapping<'a>) -> BTreeMap<String, Self> {
        let keys: BTreeMap<_, _> =
            mapping.clone().entries().map(|(key, _)| (key.key_text_v3(), key)).collect();
        let mut entries = BTreeMap::new();
        mapping.for_each(|name, node| {
            let landmark = keys.get(&name).copied().unwrap_or(node);
            entries.insert(name.into_owned(), self.child(node, landmark));
        });
        entries
    }
}

impl IntoDeserializer<'_, Misfit> for Input<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Input<'_> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.locate(match self.node.content() {
            Content::Scalar(Scalar::Null) => visitor.visit_unit(),
            Content::Scalar(Scalar::Bool(value)) => visitor.visit_bool(value),
            Content::Scalar(Scalar::Int(value)) => visitor.visit_i64(value),
            Content::Scalar(Scalar::Uint(value)) => visitor.visit_u64(value),
            Content::Scalar(Scalar::Float(value)) => visitor.visit_f64(value),
            Content::Scalar(Scalar::Str(text)) => visitor.visit_str(text),
            Content::Sequence(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.map(|item| self.child(item, item))))
            }
            Content::Mapping(mapping) => {
                visitor.visit_map(MapDeserializer::new(self.entries(mapping).into_iter()))
            }
        })
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let Content::Scalar(scalar) = self.node.content() else {
            return self.deserialize_any(visitor);
        };
        let fits =
            matches!(scalar, Scalar::Null | Scalar::Str(_)) || self.dialect != Dialect::Strict;
        self.locate(match fits {
            true => visitor.visit_str(&scalar.to_text()),
            false => Err(de::Error::custom("expected a string (put the value in quotes)")),
        })
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if self.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.locate(visitor.visit_enum(String::deserialize(self)?.into_deserializer()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        let entries = match self.node.content() {
            Content::Mapping(mapping) => self.entries(mapping),
            Content::Scalar(Scalar::Null) => BTreeMap::new(),
            _ => return self.locate(Err(de::Error::custom("expected a map"))),
        };
        let mut fields = BTreeMap::new();
        for (name, value) in entries {
            match known.iter().find(|field| field.eq_ignore_ascii_case(&name)) {
                Some(&field) if !value.is_null() => {
                    fields.insert(field, Input { field, ..value });
                }
                None if self.dialect != Dialect::Loose => {
                    let message = format!("unknown field {name:?}");
                    return Err(Misfit { line: Some(value.line), message });
                }
                _ => {}
            }
        }
        self.locate(visitor.visit_map(MapDeserializer::new(fields.into_iter())))
    }

    /// Only [`At`] asks for this. It gets a map from the line to the value.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_map(MapDeserializer::new(std::iter::once((self.line, self))))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct seq
        tuple tuple_struct map identifier ignored_any
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for At<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_newtype_struct("At", AtVisitor(PhantomData))
    }
}

struct AtVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for AtVisitor<T> {
    type Value = At<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value and its line")
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<At<T>, A::Error> {
        let (line, value) = map.next_entry()?.ok_or_else(|| de::Error::invalid_length(0, &self))?;
        Ok(At { place: Place::Line(line), value })
    }
}
