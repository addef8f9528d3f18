//! Shortening and wrapping text.

use crate::Param::{Int, Text};
use crate::{Budget, Function, Result, Str, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("abbrev", &[Int, Text], |_, a| Ok(abbreviate(0, a.int(0), a.text(1)).into())),
    Function::new("abbrevboth", &[Int, Int, Text], |_, a| {
        Ok(abbreviate(a.int(0), a.int(1), a.text(2)).into())
    }),
    Function::new("initials", &[Text], |_, a| {
        let words = a.text(0).split(|&byte| is_space(byte));
        Ok(words
            .filter_map(|word| word.first())
            .map(|&byte| char::from(byte))
            .collect::<String>()
            .into())
    }),
    Function::new("nospace", &[Text], |_, a| {
        let text = a.text(0);
        if !text.iter().copied().any(is_space) {
            return Ok(text.clone().into());
        }
        Ok(text
            .iter()
            .copied()
            .filter(|&byte| !is_space(byte))
            .map(char::from)
            .collect::<String>()
            .into())
    }),
    Function::new("plural", &[Text, Text, Int], |_, a| {
        Ok(a.value(usize::from(a.int(2) != 1)).clone())
    }),
    Function::new("wrap", &[Int, Text], |x, a| {
        wrap(a.int(0), b"\n", LongWords::Keep, a.text(1), x.budget())
    }),
    Function::new("wrapWith", &[Int, Text, Text], |x, a| {
        let line_break: &[u8] = if a.text(1).is_empty() { b"\n" } else { a.text(1) };
        wrap(a.int(0), line_break, LongWords::Break, a.text(2), x.budget())
    }),
];

/// `initials` and `nospace` read their argument as Latin-1, which garbles UTF-8 as Sprig does.
fn is_space(byte: u8) -> bool {
    char::from(byte).is_whitespace()
}

/// Shortens `text` to `width` bytes, dots included, keeping what stands at `offset`.
fn abbreviate(offset: i64, width: i64, text: &Str) -> Str {
    const DOTS: &[u8] = b"...";

    if width < if offset > 0 { 7 } else { 4 } || text.len() as i64 <= width {
        return text.clone();
    }
    let kept = width as usize - DOTS.len();
    let start = usize::try_from(offset).unwrap_or(0).min(text.len() - kept);
    let parts = if start <= 4 {
        [&[], &text[..kept], DOTS]
    } else if start + kept < text.len() {
        [DOTS, &text[start..start + kept - DOTS.len()], DOTS]
    } else {
        [DOTS, &text[start..], &[]]
    };
    parts.concat().into()
}

#[derive(PartialEq)]
enum LongWords {
    Keep,
    Break,
}

fn wrap(
    width: i64,
    line_break: &[u8],
    long_words: LongWords,
    mut text: &[u8],
    budget: &Budget,
) -> Result<Value> {
    let width = usize::try_from(width).unwrap_or(0).max(1);
    let mut out = Vec::new();
    while text.len() > width {
        if let [b' ', rest @ ..] = text {
            text = rest;
            continue;
        }
        let (line, rest) = match memchr::memrchr(b' ', &text[..=width]) {
            Some(space) => (&text[..space], &text[space + 1..]),
            None if long_words == LongWords::Break => text.split_at(width),
            None => match memchr::memchr(b' ', text) {
                Some(space) => (&text[..space], &text[space + 1..]),
                None => break,
            },
        };
        budget.visit(0, out.len() + line_break.len())?;
        out.extend_from_slice(line);
        out.extend_from_slice(line_break);
        text = rest;
    }
    out.extend_from_slice(text);
    Ok(out.into())
}
