//! Webex.

use serde_json::json;

use super::{Endpoint, Failure, Request, escape};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let payload = json!({ "roomId": endpoint.channel()?, "markdown": escape::commonmark(notice) });
    Ok(Request::json(endpoint.url()?, &payload).bearer(endpoint.token()?))
}
