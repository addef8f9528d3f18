//! Microsoft Teams, by a workflow or by an older Office 365 connector.

use serde_json::{Value, json};

use super::{Endpoint, Failure, Request, escape};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let url = endpoint.url()?;
    let is_connector = url.domain().is_some_and(|it| it.ends_with(".webhook.office.com"));
    Ok(Request::json(url, &if is_connector { message_card(notice) } else { adaptive_card(notice) }))
}

fn text(text: &str) -> String {
    escape::underscores(&escape::backslashed(&escape::html(text), "\\`*[]"))
}

fn facts(notice: &Notice, label: &str) -> Vec<Value> {
    let (summary, others): (Vec<_>, Vec<_>) =
        notice.metadata.iter().partition(|(name, _)| *name == "summary");
    summary
        .into_iter()
        .chain(others)
        .map(|(name, value)| json!({ label: text(name), "value": text(value) }))
        .collect()
}

fn adaptive_card(notice: &Notice) -> Value {
    let mut message = json!({ "type": "TextBlock", "text": text(&notice.message), "wrap": true });
    if notice.is_error() {
        message["color"] = "attention".into();
    }
    let title = json!({ "type": "TextBlock", "text": notice.title(), "size": "large", "weight": "bolder", "wrap": true });
    let card = json!({
        "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
        "type": "AdaptiveCard",
        "version": "1.4",
        "msteams": { "width": "Full" },
        "body": [{ "type": "Container", "items": [title, message, { "type": "FactSet", "facts": facts(notice, "title") }] }],
    });
    json!({ "type": "message", "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }] })
}

fn message_card(notice: &Notice) -> Value {
    json!({
        "@type": "MessageCard",
        "@context": "http://schema.org/extensions",
        "themeColor": if notice.is_error() { "FF0000" } else { "0076D7" },
        "summary": notice.title(),
        "sections": [{ "activityTitle": text(&notice.message), "activitySubtitle": notice.title(), "facts": facts(notice, "name") }],
    })
}
