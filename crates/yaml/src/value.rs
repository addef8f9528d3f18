//! Between YAML and [`serde_json::Value`].

use std::convert::Infallible;

use serde_json::{Map, Value};

use crate::{Content, Emitter, Error, Node, Reader, Scalar, Style};

/// How unquoted numbers and booleans are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Scalars {
    /// As numbers and booleans. A whole float becomes an integer, as it does in Go's JSON.
    Typed,
    /// As [`Scalars::Typed`], but every number is a float, as in Helm's values.
    Floats,
    /// As the strings that were written, so that `1.10` stays `"1.10"`. Null is still null.
    AsWritten,
}

/// Reads the first document. A text without one is null.
pub fn to_json(bytes: &[u8]) -> Result<Value, Error> {
    documents(bytes).next().unwrap_or(Ok(Value::Null))
}

/// Reads every document, up to and including the first error. An empty document is null.
pub fn documents(bytes: &[u8]) -> impl Iterator<Item = Result<Value, Error>> + '_ {
    let mut state = Some(Reader::new(bytes));
    std::iter::from_fn(move || {
        let result = state.take()?.and_then(|mut reader| {
            let value = reader.next_document()?.map(|node| node.to_json(Scalars::Typed));
            state = value.is_some().then_some(Ok(reader));
            Ok(value)
        });
        result.transpose()
    })
}

impl Node<'_> {
    /// Copies the node into a JSON value.
    pub fn to_json(self, scalars: Scalars) -> Value {
        match self.content() {
            Content::Scalar(Scalar::Null) => Value::Null,
            Content::Scalar(Scalar::Int(value)) if scalars == Scalars::Floats => {
                (value as f64).into()
            }
            Content::Scalar(Scalar::Uint(value)) if scalars == Scalars::Floats => {
                (value as f64).into()
            }
            Content::Scalar(Scalar::Float(value)) if scalars == Scalars::Floats => value.into(),
            Content::Scalar(scalar) => match self.plain_text() {
                Some(text) if scalars == Scalars::AsWritten => text.into(),
                _ => scalar_to_json(scalar),
            },
            Content::Sequence(items) => items.map(|item| item.to_json(scalars)).collect(),
            Content::Mapping(mapping) => {
                let mut map = Map::new();
                mapping.for_each(|key, value| {
                    map.insert(key.into_owned(), value.to_json(scalars));
                });
                Value::Object(map)
            }
        }
    }
}

impl From<Scalar<'_>> for Value {
    fn from(scalar: Scalar<'_>) -> Self {
        scalar_to_json(scalar)
    }
}

fn scalar_to_json(scalar: Scalar<'_>) -> Value {
    let scalar = match scalar {
        Scalar::Float(value) => Scalar::from_json_float(value),
        other => other,
    };
    match scalar {
        Scalar::Null => Value::Null,
        Scalar::Bool(value) => value.into(),
        Scalar::Int(value) => value.into(),
        Scalar::Uint(value) => value.into(),
        Scalar::Float(value) => value.into(),
        Scalar::Str(text) => text.into(),
    }
}

/// Writes a document as Helm's `toYaml` does, but with the final newline.
pub fn to_string(value: &Value) -> String {
    to_string_with(value, Style::default())
}

/// Writes a document in the given style. Unlike Go, it quotes a key `<<`, so that what it writes
/// always reads back as the same value.
pub fn to_string_with(value: &Value, style: Style) -> String {
    let mut emitter = Emitter::new(style).quoting_merge_keys();
    let Ok(()) = emit(&mut emitter, value);
    emitter.finish()
}

fn emit(emitter: &mut Emitter, value: &Value) -> Result<(), Infallible> {
    let scalar = match value {
        Value::Array(items) => return emitter.sequence(items, emit),
        Value::Object(map) => {
            return emitter.mapping(map.iter().collect(), emit);
        }
        Value::Null => Scalar::Null,
        Value::Bool(value) => Scalar::Bool(*value),
        Value::String(text) => Scalar::Str(text),
        Value::Number(number) => (number.as_i64().map(Scalar::Int))
            .or(number.as_u64().map(Scalar::Uint))
            .or(number.as_f64().map(Scalar::from_json_float))
            .unwrap_or(Scalar::Null),
    };
    emitter.scalar(scalar);
    Ok(())
}
