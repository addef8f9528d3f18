//! Keeps secrets out of messages.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;

/// Masking a shorter text would garble messages, and would hide little.
const SHORTEST_SECRET: usize = 6;

/// Masks what came from Secrets in a message. Templates and the API server both quote values in their errors.
#[derive(Clone, Default)]
pub(crate) struct Redactor(Vec<String>);

impl Redactor {
    pub(crate) fn redact(&self, message: &str) -> String {
        self.0.iter().fold(message.to_owned(), |message, secret| message.replace(secret, "***"))
    }

    pub(crate) fn add(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add(field)),
            Value::Number(number) => self.add_text(&number.to_string()),
            Value::String(text) => self.add_text(text),
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub(crate) fn add_text(&mut self, text: &str) {
        // The API server quotes in Go's JSON, which also escapes &, < and >.
        let json = String::from_utf8(pawl_yaml::json::to_vec(&text).unwrap_or_default())
            .unwrap_or_default();
        let in_json = json.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(text);
        let forms = [
            BASE64.encode(text),
            text.to_owned(),
            text.escape_debug().to_string(),
            in_json.to_owned(),
        ];
        if text.len() >= SHORTEST_SECRET {
            let lines = text
                .lines()
                .map(str::trim)
                .filter(|line| line.len() >= SHORTEST_SECRET)
                .map(str::to_owned);
            self.0.extend(forms.into_iter().chain(lines));
        }
    }

    /// One secret can be part of another, so the longest go first.
    pub(crate) fn finish(mut self) -> Self {
        self.0.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        self.0.dedup();
        self
    }
}
