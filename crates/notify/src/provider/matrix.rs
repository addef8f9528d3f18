//! Matrix.

use http::Method;
use serde_json::json;

use super::{Endpoint, Failure, Request, escape};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let sign = if notice.is_error() { "🚨" } else { "💫" };
    let facts = String::from_iter(
        notice.metadata.iter().map(|(name, value)| format!("- {name}: {value}\n")),
    );
    let text = escape::mentions(&format!("{sign} {}\n{}\n{facts}", notice.title(), notice.message));
    // With `m.mentions`, clients do not look for names in the text.
    let request = Request::json(
        endpoint.url()?,
        &json!({ "msgtype": "m.text", "body": text, "m.mentions": {} }),
    );
    let path = [
        "_matrix",
        "client",
        "r0",
        "rooms",
        endpoint.channel()?,
        "send",
        "m.room.message",
        &notice.id(),
    ];
    Ok(request.below(&path).method(Method::PUT).bearer(endpoint.token()?))
}
