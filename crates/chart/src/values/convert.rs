//! Between JSON, which threads can share, and the shared mutable values of one render.

use pawl_gotemplate::{Map, Value};
use serde_json::Value as Json;

pub(crate) fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => match number.as_i64() {
            Some(integer) => Value::Int64(integer),
            None => Value::Float(number.as_f64().unwrap_or_default()),
        },
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => Value::List(items.iter().map(from_json).collect()),
        Json::Object(map) => from_json_map(map).into(),
    }
}

pub(crate) fn from_json_map(map: &serde_json::Map<String, Json>) -> Map {
    map.iter().map(|(key, value)| (key.as_str(), from_json(value))).collect()
}

/// Only for values that no template has seen, which are plain data of a bounded depth.
pub(crate) fn to_json(value: &Value) -> Json {
    match value {
        Value::Bool(value) => Json::Bool(*value),
        Value::Int64(number) => (*number).into(),
        Value::Float(number) => super::json_number(*number),
        Value::String(text) => text.to_str_lossy().into(),
        Value::List(items) => items.iter().map(to_json).collect(),
        Value::Map(map) => {
            map.read().iter().map(|(key, value)| (key.to_str_lossy(), to_json(value))).collect()
        }
        _ => Json::Null,
    }
}
