//! Rocket.Chat.

use super::{Endpoint, Failure, Request, escape, slack};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let color = if notice.is_error() { "#FF0000" } else { "#0076D7" };
    let mut payload = slack::payload(endpoint, notice, color, escape::markdown);
    payload["username"] = endpoint.username.clone().unwrap_or_default().into();
    Ok(Request::json(endpoint.url()?, &payload))
}
