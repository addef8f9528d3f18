//! Slack, by an incoming webhook or by `chat.postMessage`.

use serde_json::{Value, json};

use super::{Endpoint, Failure, Request, escape};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let color = if notice.is_error() { "danger" } else { "good" };
    Ok(Request::json(endpoint.url()?, &payload(endpoint, notice, color, escape::html))
        .bearer(endpoint.token.as_deref()))
}

/// Other services take this form too.
pub(super) fn payload(
    endpoint: &Endpoint,
    notice: &Notice,
    color: &str,
    escape: fn(&str) -> String,
) -> Value {
    let fields = notice.metadata.iter().map(
        |(name, value)| json!({ "title": escape(name), "value": escape(value), "short": false }),
    );
    let first_line = notice.message.lines().next().unwrap_or_default();
    json!({
        "channel": endpoint.channel,
        "username": endpoint.username.as_deref().unwrap_or(notice.reporting_controller),
        "icon_url": "",
        "icon_emoji": "",
        "attachments": [{
            "fallback": escape(&format!("{}: {first_line}", notice.title())),
            "color": color,
            "author_name": notice.title(),
            "text": escape(&notice.message),
            // Slack has no escape for `*` and `_`, so no field is formatted.
            "mrkdwn_in": [],
            "fields": Vec::from_iter(fields),
        }],
    })
}
