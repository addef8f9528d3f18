//! `pawl controller --config FILE`: the same settings as flags, in YAML.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, bail};
use serde_yaml::Value;

/// The flags that a file stands for. A list is joined by commas, and a map is NAME=VALUE pairs.
pub(super) fn flags(file: &Path) -> Result<Vec<String>> {
    let text = std::fs::read_to_string(file)?;
    let settings: Option<BTreeMap<String, Value>> =
        serde_yaml::from_str(text.trim_start_matches('\u{feff}'))?;
    let flag = |(name, value): (String, Value)| match written(&value) {
        Some(text) if name != "config" => Ok(format!("--{name}={text}")),
        _ => bail!("{name} cannot have that value"),
    };
    settings.unwrap_or_default().into_iter().map(flag).collect()
}

fn written(value: &Value) -> Option<String> {
    let joined = |parts: Option<Vec<String>>| Some(parts?.join(","));
    match value {
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) => Some(text.clone()),
        Value::Sequence(items) => joined(items.iter().map(written).collect()),
        Value::Mapping(pairs) => joined(
            pairs
                .iter()
                .map(|(name, it)| Some(format!("{}={}", written(name)?, written(it)?)))
                .collect(),
        ),
        Value::Null | Value::Tagged(_) => None,
    }
}
