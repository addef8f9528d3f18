//! Finds the scalars that have a comment, for programs that edit a text in place.

use std::borrow::Cow;
use std::ops::Range;

use super::{Kind, Scanner, Text};
use crate::Error;

const BLANKS: [char; 2] = [' ', '\t'];
const BREAKS: [char; 2] = ['\r', '\n'];

/// A plain or quoted value with a comment after it, or with one above it if it has its line to itself.
#[derive(Debug, PartialEq)]
pub struct Commented<'a> {
    /// Where it is written, with its quotes and without its anchor or tag.
    pub span: Range<usize>,
    /// What it reads as.
    pub value: String,
    /// Without the `#`.
    pub comment: &'a str,
}

/// Those of a text from [`decode_text`](crate::decode_text), in order. Only its tokens are checked.
pub fn commented_scalars(text: &str) -> Result<Vec<Commented<'_>>, Error> {
    let (mut scanner, mut found, mut gap_start) =
        (Scanner::new(Cow::Borrowed(text)), Vec::new(), 0);
    loop {
        scanner.skip_to_token();
        let start = scanner.cursor.at;
        scanner.scan_token()?;
        scanner.taken += scanner.queue.len();
        let Some(token) = scanner.queue.drain(..).next_back() else { continue };
        let end = match (token.kind, &token.text) {
            (Kind::StreamEnd, _) => return Ok(found),
            (Kind::Dash, _) => continue,
            (Kind::Plain, Text::Span(_, end)) => Some(*end as usize),
            (Kind::Quoted, _) if text[start..].starts_with(['"', '\'']) => Some(scanner.cursor.at),
            _ => None,
        };
        if let Some(end) = end
            && let Some(comment) = comment_of(&text[gap_start..start], &text[end..])
        {
            found.push(Commented {
                span: start..end,
                value: token.text.get(text).to_owned(),
                comment,
            });
        }
        gap_start = end.unwrap_or(scanner.cursor.at);
    }
}

/// `before` holds nothing but blanks, line breaks, comments and dashes.
fn comment_of<'a>(before: &'a str, after: &'a str) -> Option<&'a str> {
    let after = after.trim_start_matches(BLANKS);
    let after = after.strip_prefix(',').unwrap_or(after).trim_start_matches(BLANKS);
    if let Some(comment) = after.strip_prefix('#') {
        return comment.split(BREAKS).next();
    }
    let mut lines = before.lines().rev().skip(usize::from(!before.ends_with('\n')));
    let above = lines.next()?.trim_start_matches(BLANKS).strip_prefix('#')?;
    // The first line of `before` is the rest of the previous token's line.
    (lines.next().is_some() && (after.is_empty() || after.starts_with(BREAKS))).then_some(above)
}
