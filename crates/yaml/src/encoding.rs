//! Bytes become text: byte order marks, UTF-16, and the characters that YAML forbids.

use std::borrow::Cow;

use crate::error::{Error, Problem};

/// Positions in the text are 32 bits wide.
const MAX_INPUT_BYTES: usize = 1 << 30;

/// The text without its byte order mark. It must be UTF-8, or UTF-16 with such a mark, and have
/// no control characters.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    if bytes.len() > MAX_INPUT_BYTES {
        return Err(error_after(b"", "the text is larger than the limit of 1 GiB"));
    }
    let text = match bytes {
        [0xFF, 0xFE, rest @ ..] => Cow::Owned(utf16(rest, u16::from_le_bytes)?),
        [0xFE, 0xFF, rest @ ..] => Cow::Owned(utf16(rest, u16::from_be_bytes)?),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => Cow::Borrowed(
            str::from_utf8(rest)
                .map_err(|error| error_after(&rest[..error.valid_up_to()], "invalid UTF-8"))?,
        ),
    };
    match first_forbidden(&text) {
        Some(at) => Err(error_after(&text.as_bytes()[..at], "control characters are not allowed")),
        None => Ok(text),
    }
}

/// Like [`decode_text`], for keys and signatures in ASCII armor. Their readers take no spaces or CR at a line's end.
pub fn decode_armor(bytes: &[u8]) -> Result<String, Error> {
    Ok(decode_text(bytes)?.trim().lines().flat_map(|line| [line.trim_end(), "\n"]).collect())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(decoded.map_err(|_| error_after(text.as_bytes(), "invalid UTF-16"))?);
    }
    if odd_byte.is_empty() {
        Ok(text)
    } else {
        Err(error_after(text.as_bytes(), "incomplete UTF-16 character"))
    }
}

fn first_forbidden(text: &str) -> Option<usize> {
    const BLOCK: usize = 64;
    let is_unusual = |byte: u8| !(b' '..=b'~').contains(&byte) & (byte != b'\n');
    // A branch-free test of a whole block compiles to vector instructions.
    let blocks = text.as_bytes().chunks(BLOCK).enumerate();
    blocks.filter(|(_, block)| block.iter().fold(false, |any, &b| any | is_unusual(b))).find_map(
        |(index, block)| {
            (index * BLOCK..index * BLOCK + block.len()).find(|&at| {
                text.get(at..).and_then(|rest| rest.chars().next()).is_some_and(is_forbidden)
            })
        },
    )
}

fn is_forbidden(c: char) -> bool {
    !matches!(c, '\t' | '\n' | '\r' | ' '..='~' | '\u{85}' | '\u{A0}'..='\u{FFFD}' | '\u{10000}'..)
}

fn error_after(before: &[u8], problem: &'static str) -> Error {
    Error::new(memchr::memchr_iter(b'\n', before).count() as u32, Problem::Encoding(problem))
}
