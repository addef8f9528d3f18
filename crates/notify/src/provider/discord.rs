//! Discord, by the address of a webhook that takes Slack's form.

use super::{Endpoint, Failure, Request, escape, slack};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let (url, color) = (endpoint.url()?, if notice.is_error() { "danger" } else { "good" });
    let suffix: &[&str] = if url.path().ends_with("/slack") { &[] } else { &["slack"] };
    let mut payload = slack::payload(endpoint, notice, color, escape::markdown);
    // A webhook belongs to one channel.
    payload["channel"] = "".into();
    Ok(Request::json(url, &payload).below(suffix))
}
