//! Datadog's events.

use serde_json::json;

use super::{Endpoint, Failure, Request, escape};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let known = [
        ("flux_reporting_controller", notice.reporting_controller),
        ("flux_reason", &notice.reason),
        ("kube_kind", notice.kind()),
        ("kube_name", notice.name()),
        ("kube_namespace", notice.namespace()),
    ];
    let tags =
        known.into_iter().chain(notice.metadata.iter().map(|(name, value)| (&**name, &**value)));
    let payload = json!({
        "title": format!("Events from the {} {}/{}", notice.kind(), notice.name(), notice.namespace()),
        "text": escape::mentions(&notice.message),
        "tags": Vec::from_iter(tags.map(|(name, value)| format!("{name}:{value}").to_lowercase())),
        "source_type_name": "fluxcd",
        "date_happened": notice.timestamp.0.as_second(),
        "alert_type": notice.severity,
    });
    Ok(Request::json(endpoint.server()?, &payload)
        .below(&["api", "v1", "events"])
        .header("dd-api-key", endpoint.token()?))
}
