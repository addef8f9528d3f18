//! Reads the fields of an object whose type is not known.

use serde_json::Value;

pub fn condition<'a>(live: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&live["status"]["conditions"])
        .iter()
        .find(|found| found["type"] == kind && found["status"] == status)
}

/// The reason and message of a condition, a container state or an event.
pub(crate) fn why(report: &Value) -> String {
    reason_and_message(text(&report["reason"]), text(&report["message"]))
        .unwrap_or_else(|| format!("{} is {}", text(&report["type"]), text(&report["status"])))
}

pub(crate) fn reason_and_message(reason: &str, message: &str) -> Option<String> {
    match (reason, message.trim()) {
        ("", "") => None,
        (one, "") | ("", one) => Some(one.to_owned()),
        (reason, message) => Some(format!("{reason}: {message}")),
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
