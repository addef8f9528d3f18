//! Google Chat.

use serde_json::json;

use super::{Endpoint, Failure, Request, escape};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let mut text = escape::html(&notice.message);
    if notice.is_error() {
        text = format!(r##"<font color="#ff0000">{text}</font>"##);
    }
    let fact = |(name, value): (&String, &String)| json!({ "keyValue": { "topLabel": escape::html(name), "content": escape::html(value), "contentMultiline": false } });
    let widgets = [
        vec![json!({ "textParagraph": { "text": text } })],
        notice.metadata.iter().map(fact).collect(),
    ];
    let sections =
        widgets.iter().filter(|it| !it.is_empty()).map(|it| json!({ "header": "", "widgets": it }));
    let card = json!({ "header": { "title": notice.title(), "subtitle": notice.reporting_controller }, "sections": Vec::from_iter(sections) });
    Ok(Request::json(endpoint.url()?, &json!({ "cards": [card] })))
}
