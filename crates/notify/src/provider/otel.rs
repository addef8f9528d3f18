//! An OpenTelemetry collector, by OTLP over HTTP in its JSON encoding. Each revision is a trace.

use pawl_api::Key;
use pawl_base::digest;
use serde_json::{Value, json};

use super::{Endpoint, Failure, Request};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let (alert, named) = (Key::of(&*notice.alert), |name| notice.metadata.get(name));
    let uid = notice.alert.metadata.uid.as_deref().unwrap_or_default();
    let digest = named("app-version")
        .zip(named("oci-digest"))
        .map(|(version, digest)| format!("{version}@{digest}"));
    let revision = digest.or(named("revision").cloned()).unwrap_or("unknown".to_owned());
    let object = [
        ("object.uid", notice.uid()),
        ("object.kind", notice.kind()),
        ("object.name", notice.name()),
        ("object.namespace", notice.namespace()),
    ];
    let time = notice.timestamp.0.as_nanosecond().to_string();
    let span = json!({
        "traceId": digest::hex_of(&digest::of(format!("{uid}:{revision}").as_bytes()))[..32],
        "spanId": notice.id()[..16],
        "name": format!("{}: {}/{}", notice.kind(), notice.namespace(), notice.name()),
        "kind": 1,
        "startTimeUnixNano": time,
        "endTimeUnixNano": time,
        "attributes": attributes(object.into_iter().chain(notice.metadata.iter().map(|(name, value)| (&**name, &**value)))),
        "status": if notice.is_error() { json!({ "code": 2, "message": notice.message }) } else { json!({ "code": 1 }) },
    });
    let service = attributes([
        ("service.name", &*alert.to_string()),
        ("service.namespace", &alert.namespace),
        ("service.instance.id", uid),
    ]);
    let spans = json!({ "resource": { "attributes": service }, "scopeSpans": [{ "scope": { "name": "flux:notification-controller" }, "spans": [span] }] });
    let request = Request::json(endpoint.url()?, &json!({ "resourceSpans": [spans] }));
    let path: &[&str] = if request.url.path() == "/" { &["v1", "traces"] } else { &[] };
    let secret = endpoint.token_or_password().ok();
    Ok(request
        .below(path)
        .bearer(secret)
        .basic(endpoint.username.as_deref().zip(secret))
        .headers(&endpoint.headers))
}

fn attributes<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> Value {
    pairs
        .into_iter()
        .map(|(name, value)| json!({ "key": name, "value": { "stringValue": value } }))
        .collect()
}
