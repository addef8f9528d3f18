//! Puts any text into Markdown as code, where it can neither mention anyone nor add a link.

/// `text` must be one line.
pub fn code_span(text: &str) -> String {
    let ticks = "`".repeat(longest_backticks(text) + 1);
    format!("{ticks} {text} {ticks}")
}

/// A fence that no line of `text` can close.
pub fn fence_for(text: &str) -> String {
    "`".repeat(longest_backticks(text).max(2) + 1)
}

fn longest_backticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
