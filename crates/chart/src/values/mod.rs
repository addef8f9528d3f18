//! The values that a user gives.

pub(crate) mod convert;
mod defaults;
pub(crate) mod file;
mod set;

use std::fmt;

pub(crate) use defaults::Defaults;
use pawl_yaml::Scalar;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};
pub use set::SetKind;

use crate::Limit;
use crate::limits::MAX_YAML_NODES;

/// A user's values, before the chart's defaults are added.
///
/// As in Helm, numbers from files are floats and those from `--set` are integers, which templates
/// can tell apart. Equality and serialization do not.
#[derive(Clone, Default)]
pub struct Values(pub(crate) Map<String, Value>);

/// Values that cannot be read. No message quotes them, as they may come from a Secret.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ValuesError {
    /// The text is not YAML.
    #[error(transparent)]
    Yaml(#[from] pawl_yaml::Error),
    /// A document is a list or a scalar.
    #[error("line {line}: values must be a map")]
    NotAMap {
        /// Where the document starts.
        line: usize,
    },
    /// Helm takes only a comment after `---`.
    #[error("line {line}: only a comment may follow `---`")]
    Separator {
        /// Counted from 1.
        line: usize,
    },
    /// A `--set` expression is malformed, or does not fit the values.
    #[error("in the assignment at byte {offset}: {problem}")]
    Set {
        /// What is wrong.
        problem: &'static str,
        /// Where the assignment starts in the expression.
        offset: usize,
    },
    /// A file that `--set-file` names cannot be read.
    #[error("cannot read {path}: {cause}")]
    Read {
        /// The file.
        path: String,
        /// What the system said.
        cause: std::io::Error,
    },
    /// There are too many values.
    #[error(transparent)]
    Limit(#[from] Limit),
}

impl Values {
    /// Reads a values file. Several documents are merged, and a file without any is empty.
    pub fn from_yaml(bytes: &[u8]) -> Result<Self, ValuesError> {
        file::read_values(bytes, &mut { MAX_YAML_NODES }).map(Self)
    }

    /// Takes JSON as if it had been a values file.
    pub fn from_json(mut map: Map<String, Value>) -> Self {
        map.values_mut().for_each(|value| change_numbers(value, as_float));
        Self(map)
    }

    /// Lays `other` over these values. Maps are merged, and everything else is replaced.
    pub fn merge(&mut self, other: Self) {
        merge(&mut self.0, other.0);
    }

    /// Applies an expression such as `a.b[0]=x,c=y`. After an error, part of it may have applied.
    pub fn set(&mut self, expression: &str, kind: SetKind) -> Result<(), ValuesError> {
        if kind == SetKind::Json && expression.trim_start().starts_with('{') {
            let map = serde_json::from_str(expression)
                .map_err(|_| ValuesError::Set { problem: "the value is not JSON", offset: 0 })?;
            self.merge(Self::from_json(map));
            return Ok(());
        }
        let convert = if kind == SetKind::Typed { set::typed } else { Value::String };
        set::apply(&mut self.0, expression, kind, &mut |text| Ok(convert(text)))
    }

    /// Applies an expression of `--set-file`, with what `read` gives for each path in it.
    pub fn set_from_files(
        &mut self,
        expression: &str,
        mut read: impl FnMut(&str) -> std::io::Result<String>,
    ) -> Result<(), ValuesError> {
        set::apply(&mut self.0, expression, SetKind::String, &mut |path| {
            read(&path).map(Value::String).map_err(|cause| ValuesError::Read { path, cause })
        })
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The values as a JSON object, with whole floats as integers.
    pub fn to_json(&self) -> Value {
        let mut json = Value::Object(self.0.clone());
        change_numbers(&mut json, |number| match number.as_f64() {
            Some(float) if number.is_f64() => json_number(float),
            _ => number.clone(),
        });
        json
    }
}

/// Compares numbers as floats, which is all that is left of them in a stored release.
impl PartialEq for Values {
    fn eq(&self, other: &Self) -> bool {
        Self::from_json(self.0.clone()).0 == Self::from_json(other.0.clone()).0
    }
}

/// Shows only the top-level keys, as values may be secret.
impl fmt::Debug for Values {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Values ")?;
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Serialize for Values {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Values {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(|map| Self::from_json(map.unwrap_or_default()))
    }
}

fn merge(base: &mut Map<String, Value>, overlay: Map<String, Value>) {
    if base.is_empty() {
        *base = overlay;
        return;
    }
    for (key, value) in overlay {
        match (base.entry(key).or_insert(Value::Null), value) {
            (Value::Object(base), Value::Object(overlay)) => merge(base, overlay),
            (slot, value) => *slot = value,
        }
    }
}

fn with_float_numbers(mut value: Value) -> Value {
    change_numbers(&mut value, as_float);
    value
}

fn as_float(number: &Value) -> Value {
    number.as_f64().into()
}

/// A float as it reads back from Go's JSON.
fn json_number(float: f64) -> Value {
    match Scalar::from_json_float(float) {
        Scalar::Int(whole) => whole.into(),
        Scalar::Uint(whole) => whole.into(),
        _ => float.into(),
    }
}

fn change_numbers(value: &mut Value, change: fn(&Value) -> Value) {
    match value {
        Value::Number(_) => *value = change(value),
        Value::Array(items) => items.iter_mut().for_each(|item| change_numbers(item, change)),
        Value::Object(map) => map.values_mut().for_each(|item| change_numbers(item, change)),
        _ => {}
    }
}
