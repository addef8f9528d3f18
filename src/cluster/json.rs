//! Reads the fields of an object whose type is not known.

use serde_json::Value;

pub(crate) fn condition<'a>(live: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&live["status"]["conditions"])
        .iter()
        .find(|found| found["type"] == kind && found["status"] == status)
}

/// The reason and message of a condition, a container state or an event.
pub(super) fn why(report: &Value) -> String {
    match (text(&report["reason"]), text(&report["message"]).trim()) {
        ("", "") => format!("{} is {}", text(&report["type"]), text(&report["status"])),
        (one, "") | ("", one) => one.to_owned(),
        (reason, message) => format!("{reason}: {message}"),
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
