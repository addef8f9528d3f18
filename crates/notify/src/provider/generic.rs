//! Any server that takes the event as JSON.

use aws_lc_rs::hmac;
use serde_json::json;

use super::{Endpoint, Failure, Request};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    Ok(Request::json(endpoint.url()?, &json!(notice))
        .header("gotk-component", notice.reporting_controller)
        .headers(&endpoint.headers))
}

pub(super) fn signed(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let request = request(endpoint, notice)?;
    let signature =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, endpoint.token()?.as_bytes()), &request.body);
    Ok(request.header("x-signature", &format!("sha256={}", hex::encode(signature))))
}
