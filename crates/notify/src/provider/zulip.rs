//! Zulip.

use super::{Endpoint, Failure, Request, escape};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let (channel, topic) = endpoint
        .channel
        .split_once('/')
        .ok_or(Failure::again("spec.channel must be CHANNEL/TOPIC"))?;
    let fields = [
        ("type", "stream"),
        ("to", channel),
        ("topic", topic),
        ("content", &escape::commonmark(notice)),
    ];
    let form = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    let request =
        Request::get(endpoint.server()?).below(&["api", "v1", "messages"]).basic(endpoint.login());
    Ok(request.with_body("application/x-www-form-urlencoded", form))
}
