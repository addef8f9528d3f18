//! Parses JSON of any depth. The API server stores up to 10,000 levels, but serde_json stops at 127.

use std::borrow::Cow;
use std::collections::BTreeMap;

use kube::Resource;
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, ObjectMeta};
use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

/// Twice the YAML parser's depth limit, so that anything pawl can apply is read back in full.
const DEEPEST: usize = 2 * pawl_yaml::MAX_DEPTH;

/// Lists and maps below [`DEEPEST`] levels read as null, so the object can still be judged and deleted.
pub fn from_slice<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| {
        serde_json::from_value(level_by_level(serde_json::from_slice(&cut_below(json, DEEPEST))?)?)
    })
}

/// An object that kube's client reads with [`from_slice`].
#[derive(Clone, Debug)]
pub struct AnyDepth(pub DynamicObject);

impl<'de> Deserialize<'de> for AnyDepth {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw = Box::<RawValue>::deserialize(deserializer)?;
        from_slice(raw.get().as_bytes()).map(Self).map_err(D::Error::custom)
    }
}

impl Resource for AnyDepth {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0.metadata
    }
}

/// Parses the outer levels one at a time, until the rest is shallow enough for serde_json.
fn level_by_level(json: &RawValue) -> serde_json::Result<Value> {
    let text = json.get();
    serde_json::from_str(text).or_else(|_| match text.starts_with('[') {
        true => serde_json::from_str::<Vec<_>>(text)?.into_iter().map(level_by_level).collect(),
        false => serde_json::from_str::<BTreeMap<String, _>>(text)?
            .into_iter()
            .map(|(name, field)| Ok((name, level_by_level(field)?)))
            .collect(),
    })
}

/// Puts null in place of each list and map that lies inside `depth` others.
pub fn cut_below(json: &[u8], depth: usize) -> Cow<'_, [u8]> {
    let (mut cut, mut copied) = (Vec::new(), 0);
    let (mut level, mut in_string, mut is_escaped) = (0usize, false, false);
    for (index, byte) in json.iter().enumerate() {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if in_string => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b'[' | b'{' => {
                if level == depth {
                    cut.extend_from_slice(&json[copied..index]);
                    cut.extend_from_slice(b"null");
                    copied = json.len();
                }
                level += 1;
            }
            b']' | b'}' if level > 0 => {
                level -= 1;
                if level == depth {
                    copied = index + 1;
                }
            }
            _ => {}
        }
    }
    if cut.is_empty() { json.into() } else { [&cut, &json[copied..]].concat().into() }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn any_json() -> impl Strategy<Value = Value> {
        let text = r#"[\[\]{}"\\a]{0,4}"#;
        text.prop_map(Value::from).prop_recursive(5, 30, 3, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    fn cut(value: Value, depth: usize) -> Value {
        match value {
            Value::Array(_) | Value::Object(_) if depth == 0 => Value::Null,
            Value::Array(items) => items.into_iter().map(|it| cut(it, depth - 1)).collect(),
            Value::Object(map) => map.into_iter().map(|(k, it)| (k, cut(it, depth - 1))).collect(),
            scalar => scalar,
        }
    }

    proptest! {
        #[test]
        fn cutting_the_text_is_cutting_the_tree(value in any_json(), depth in 0..5usize) {
            let text = value.to_string();
            let read: Value = serde_json::from_slice(&cut_below(text.as_bytes(), depth)).unwrap();
            prop_assert_eq!(read, cut(value, depth));
        }
    }

    #[test]
    fn what_yaml_can_hold_is_read_whole_and_what_follows_deeper_parts_is_kept() {
        let nested = |depth| format!(r#"{{"a":{}{},"b":1}}"#, "[".repeat(depth), "]".repeat(depth));
        let read = |text: &str| {
            let read = || from_slice::<Value>(text.as_bytes()).map(|it| it.to_string());
            stacker::grow(pawl_chart::RENDER_STACK_BYTES, read)
        };
        assert_eq!(read(&nested(pawl_yaml::MAX_DEPTH)).unwrap(), nested(pawl_yaml::MAX_DEPTH));
        assert!(read(&nested(10_000)).unwrap().ends_with(r#"]],"b":1}"#));
        assert!(read(&"[".repeat(10_000)).is_err());
    }
}
