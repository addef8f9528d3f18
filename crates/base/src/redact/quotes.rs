//! Finds what a message quotes.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// How the API server introduces a value that it refuses.
static LEAD_IN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new("(?:Invalid|Unsupported|Duplicate) value: |Not found: |, got ").ok()
});

pub(super) struct Quote {
    /// Without the quotation marks.
    pub(super) span: Range<usize>,
    /// False for a number or a structure.
    pub(super) is_string: bool,
}

/// The values that the API server refuses, in their order.
pub(super) fn values(message: &str) -> impl Iterator<Item = Quote> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let start = LEAD_IN.as_ref()?.find_at(message, done)?.end();
        let rest = &message[start..];
        let span = match rest.strip_prefix('"') {
            Some(string) => start + 1..start + 1 + string_length(string),
            None => start..start + structure_length(rest),
        };
        done = span.end;
        Some(Quote { is_string: span.start > start, span })
    })
}

/// The texts between double quotes.
pub fn quoted(mut message: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (_, rest) = message.split_once('"')?;
        let (string, rest) = rest.split_at(string_length(rest));
        message = rest.get(1..).unwrap_or_default();
        Some(string)
    })
}

/// The length up to the closing quote, or to the end if the message was truncated.
fn string_length(text: &str) -> usize {
    let mut is_escaped = false;
    let closes = |byte| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    };
    text.bytes().position(closes).unwrap_or(text.len())
}

/// The length up to the first space or line break outside of brackets and strings.
fn structure_length(text: &str) -> usize {
    let (mut position, mut depth) = (0, 0_usize);
    while let Some(byte) = text.as_bytes().get(position) {
        match byte {
            b' ' | b'\n' if depth == 0 => return position,
            b'"' => position += 1 + string_length(&text[position + 1..]),
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        position += 1;
    }
    text.len()
}
