//! Keeps text as text in each service's markup.

use pawl_base::markdown::{code_span, fence_for};

use crate::notice::Notice;

const ZERO_WIDTH_SPACE: char = '\u{200B}';
/// Some services see these in the middle of a word too.
const EVERYONE: [&str; 5] = ["all", "channel", "everyone", "here", "room"];

/// Breaks each mention with a space that does not show. `main@sha1:…` and `chart@1.0.0` stay whole, to be copied.
pub(super) fn mentions(text: &str) -> String {
    let mut safe = String::new();
    for (at, letter) in text.char_indices() {
        safe.push(letter);
        let is_everyone = |word: &&str| {
            text[at + 1..].get(..word.len()).is_some_and(|it| it.eq_ignore_ascii_case(word))
        };
        if letter == '@'
            && (!text[..at].ends_with(|it: char| it.is_ascii_alphanumeric())
                || EVERYONE.iter().any(is_everyone))
        {
            safe.push(ZERO_WIDTH_SPACE);
        }
    }
    safe
}

/// Slack's markup escapes the same three characters.
pub(super) fn html(text: &str) -> String {
    mentions(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub(super) fn markdown(text: &str) -> String {
    underscores(&backslashed(&mentions(text), "\\`*~[]<>|#"))
}

/// Within a word, as in `change_request`, an underscore means nothing.
pub(super) fn underscores(text: &str) -> String {
    let is_within = |at: usize| {
        text[..at].ends_with(char::is_alphanumeric)
            && text[at + 1..].starts_with(char::is_alphanumeric)
    };
    text.char_indices()
        .flat_map(|(at, it)| (it == '_' && !is_within(at)).then_some('\\').into_iter().chain([it]))
        .collect()
}

pub(super) fn backslashed(text: &str, special: &str) -> String {
    text.chars()
        .flat_map(|it| special.contains(it).then_some('\\').into_iter().chain([it]))
        .collect()
}

/// A whole notice in CommonMark. All that a user can have written stands in code.
pub(super) fn commonmark(notice: &Notice) -> String {
    let span = |text: &str| code_span(&text.replace(['\n', '\r'], " "));
    let (fence, sign) = (fence_for(&notice.message), if notice.is_error() { "⚠️" } else { "ℹ️" });
    let object = span(&format!("{}/{}/{}", notice.kind(), notice.namespace(), notice.name()));
    let facts = notice.metadata.iter().filter(|(name, _)| *name != super::comment::NUMBER);
    let facts = String::from_iter(
        facts.map(|(name, value)| format!("* {}: {}\n", span(name), span(value))),
    );
    format!("{sign} {object}\n\n{fence}text\n{}\n{fence}\n\n{facts}", notice.message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mention_is_broken_and_a_revision_is_not() {
        assert_eq!(mentions("main@sha1:ab web@1.0.0"), "main@sha1:ab web@1.0.0");
        assert_eq!(
            mentions("@bob a@Everyone (@é").replace(ZERO_WIDTH_SPACE, "|"),
            "@|bob a@|Everyone (@|é"
        );
        assert_eq!(html("<!channel> &"), "&lt;!channel&gt; &amp;");
        assert_eq!(markdown("[a](b) *c* _d_e_"), r"\[a\](b) \*c\* \_d_e\_");
    }
}
