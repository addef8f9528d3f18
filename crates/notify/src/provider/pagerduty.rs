//! PagerDuty. An error opens an incident, and the end of a problem resolves it. All else is noted as a change.

use serde_json::json;

use super::{Endpoint, Failure, Request};
use crate::notice::{Notice, Role, in_words};

pub(super) fn requests(endpoint: &Endpoint, notice: &Notice) -> Result<Vec<Request>, Failure> {
    let (api, key) = (Request::get(endpoint.server()?).below(&["v2"]), endpoint.channel()?);
    let mut payload = json!({
        "summary": format!("{}: {}", in_words(&notice.reason), notice.short_title()),
        "source": format!("Flux {}", notice.reporting_controller),
        "timestamp": notice.timestamp,
        "custom_details": { "message": notice.message, "metadata": notice.metadata },
    });
    let mut event =
        json!({ "routing_key": key, "event_action": "resolve", "dedup_key": notice.incident() });
    if notice.is_error() {
        (payload["severity"], payload["component"], payload["group"]) =
            ("error".into(), notice.name().into(), notice.kind().into());
        (event["event_action"], event["payload"]) = ("trigger".into(), payload);
        return Ok(vec![api.below(&["enqueue"]).posting(&event)]);
    }
    let change = api
        .clone()
        .below(&["change", "enqueue"])
        .posting(&json!({ "routing_key": key, "payload": payload }));
    // Something can be done, and reported, while the object is still broken.
    let ends_incident = matches!(notice.role, Role::Closes { .. });
    let resolve = ends_incident.then(|| api.below(&["enqueue"]).posting(&event));
    Ok(resolve.into_iter().chain((notice.reason != "Progressing").then_some(change)).collect())
}
