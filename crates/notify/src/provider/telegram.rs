//! Telegram. As in Flux, the Provider's address is not used.

use serde_json::json;

use super::{Endpoint, Failure, Request, escape};
use crate::notice::Notice;

const API: &str = "https://api.telegram.org";

pub(super) fn request(endpoint: &Endpoint, notice: &Notice) -> Result<Request, Failure> {
    let text = |text: &str| escape::backslashed(&escape::mentions(text), "\\_*[]()~`>#+-=|{}.!");
    let sign = if notice.is_error() { "🚨" } else { "💫" };
    let title = text(&format!("{sign} {}/{}", notice.short_title(), notice.namespace()));
    let facts = String::from_iter(
        notice
            .metadata
            .iter()
            .map(|(name, value)| format!("\\- *{}*: {}\n", text(name), text(value))),
    );
    let mut payload = json!({ "chat_id": endpoint.channel()?, "text": format!("*{title}*\n{}\n{facts}", text(&notice.message)), "parse_mode": "MarkdownV2" });
    if let Some((chat, thread)) = endpoint.channel.split_once(':') {
        (payload["chat_id"], payload["message_thread_id"]) = (chat.into(), thread.into());
    }
    let api = API.parse().map_err(|_| Failure::again("Telegram's address is not a URL"))?;
    Ok(Request::json(api, &payload).below(&[&format!("bot{}", endpoint.token()?), "sendMessage"]))
}
