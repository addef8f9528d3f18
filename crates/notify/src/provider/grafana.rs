//! Grafana's annotations, in Graphite's form.

use serde_json::json;

use super::{Endpoint, Failure, Request};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let object =
        [("kind", notice.kind()), ("name", notice.name()), ("namespace", notice.namespace())];
    // Grafana cuts a tag at its second colon.
    let pairs = notice.metadata.iter().map(|(name, value)| (&**name, &**value)).chain(object);
    let tags = pairs
        .map(|(name, value)| format!("{}: {}", name.replace(':', "|"), value.replace(':', "|")));
    let tags = Vec::from_iter(
        ["flux", notice.reporting_controller].map(str::to_owned).into_iter().chain(tags),
    );
    let payload =
        json!({ "when": notice.timestamp.0.as_second(), "text": notice.title(), "tags": tags });
    Ok(Request::json(endpoint.url()?, &payload)
        .basic(endpoint.login())
        .bearer(endpoint.token.as_deref()))
}
