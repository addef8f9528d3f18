//! Lark, or Feishu.

use serde_json::json;

use super::{Endpoint, Failure, Request};
use crate::notice::Notice;

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let (sign, color) = if notice.is_error() { ("🚨", "red") } else { ("💫", "turquoise") };
    let plain = |text: String| json!({ "tag": "plain_text", "content": text });
    let facts =
        String::from_iter(notice.metadata.iter().map(|(name, value)| format!("{name}: {value}\n")));
    let card = json!({
        "config": { "wide_screen_mode": true },
        "header": { "title": plain(format!("{sign} {}", notice.title())), "template": color },
        "elements": [{ "tag": "div", "text": plain(format!("{}\n\n{facts}", notice.message)) }],
    });
    Ok(Request::json(endpoint.url()?, &json!({ "msg_type": "interactive", "card": card })))
}
