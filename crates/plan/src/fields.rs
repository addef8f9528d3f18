//! The fields in which two states of an object differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

/// Charts stamp their version on everything that they make.
const VERSION_LABELS: [&str; 3] = ["helm.sh/chart", "app.kubernetes.io/version", "chart"];

#[derive(Debug, Serialize)]
pub(crate) struct Field {
    /// Such as `spec.containers[name=app].image` or `metadata.labels["helm.sh/chart"]`.
    pub(crate) path: String,
    /// Null where the field is missing.
    pub(crate) before: Value,
    pub(crate) after: Value,
}

impl Field {
    pub(crate) fn is_version_label(&self) -> bool {
        let is_label = |label: &&str| self.path.ends_with(&child("metadata.labels", label));
        VERSION_LABELS.iter().any(is_label) && !self.before.is_null() && !self.after.is_null()
    }
}

pub(crate) fn differences(before: &Value, after: &Value) -> Vec<Field> {
    let mut found = Vec::new();
    compare(String::new(), before, after, &mut found);
    found
}

fn compare(path: String, before: &Value, after: &Value, found: &mut Vec<Field>) {
    match (before, after) {
        _ if before == after => {}
        (Value::Object(old), Value::Object(new)) => {
            for name in BTreeSet::from_iter(old.keys().chain(new.keys())) {
                compare(child(&path, name), &before[name], &after[name], found);
            }
        }
        (Value::Array(old), Value::Array(new))
            if let Some((old_items, new_items)) = by_name(old).zip(by_name(new))
                && names_in(old, &new_items).eq(names_in(new, &old_items)) =>
        {
            for name in BTreeSet::from_iter(old_items.keys().chain(new_items.keys())) {
                let [old, new] = [&old_items, &new_items]
                    .map(|items| items.get(name).map_or(&Value::Null, |it| it));
                compare(format!("{path}[name={name}]"), old, new, found);
            }
        }
        (Value::Array(old), Value::Array(new))
            if old.len() == new.len() && old.iter().all(Value::is_object) =>
        {
            for (index, (old, new)) in old.iter().zip(new).enumerate() {
                compare(format!("{path}[{index}]"), old, new, found);
            }
        }
        _ => found.push(Field { path, before: before.clone(), after: after.clone() }),
    }
}

/// `None` unless each item has a name of its own.
fn by_name(items: &[Value]) -> Option<BTreeMap<&str, &Value>> {
    let named = items.iter().map(|item| Some((item["name"].as_str()?, item)));
    named.collect::<Option<BTreeMap<_, _>>>().filter(|named| named.len() == items.len())
}

/// The names that are in `other` too, in the order of `items`. A new order can matter, as that of init containers does.
fn names_in<'a>(
    items: &'a [Value],
    other: &BTreeMap<&str, &Value>,
) -> impl Iterator<Item = &'a str> {
    items.iter().filter_map(|item| item["name"].as_str()).filter(|name| other.contains_key(name))
}

fn child(path: &str, name: &str) -> String {
    let is_plain =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    match (is_plain, path) {
        (true, "") => name.to_owned(),
        (true, _) => format!("{path}.{name}"),
        (false, _) => format!("{path}[{}]", Value::from(name)),
    }
}
