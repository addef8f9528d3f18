//! Plain, quoted and block scalars.

use super::cursor::{Cursor, Text, is_blank};
use crate::error::Error;

/// The line breaks between two pieces of a scalar.
#[derive(Default)]
struct Gap {
    first: Option<char>,
    further: String,
}

impl Gap {
    fn add(&mut self, line_break: char) {
        match self.first {
            None => self.first = Some(line_break),
            Some(_) => self.further.push(line_break),
        }
    }

    /// A single line feed reads as a space; of several, the first is dropped.
    fn fold_into(&self, text: &mut String) {
        match self.first {
            Some('\n') if self.further.is_empty() => text.push(' '),
            Some('\n') | None => {}
            Some(other) => text.push(other),
        }
        text.push_str(&self.further);
    }

    fn keep_in(&self, text: &mut String) {
        text.extend(self.first);
        text.push_str(&self.further);
    }
}

/// Gives the scalar, and whether a line break follows it.
pub(super) fn plain(
    cursor: &mut Cursor<'_>,
    indent: isize,
    in_flow: bool,
) -> Result<(Text, bool), Error> {
    let start = cursor.at;
    let first_end = plain_line(cursor, in_flow);
    let mut joined = String::new();
    let mut ended_line = false;
    while cursor.break_len(0) > 0 {
        ended_line = true;
        let mut gap = Gap::default();
        while let Some(line_break) = cursor.take_break() {
            gap.add(line_break);
            cursor.skip_spaces();
            if cursor.peek(0) == b'\t' && cursor.column() <= indent {
                return Err(cursor.error("found a tab character that violates indentation"));
            }
            cursor.skip_while(is_blank);
        }
        if (!in_flow && cursor.column() <= indent) || cursor.at_document_marker() {
            break;
        }
        let line_start = cursor.at;
        let line_end = plain_line(cursor, in_flow);
        if line_end == line_start {
            break;
        }
        if joined.is_empty() {
            joined.push_str(&cursor.source[start..first_end]);
        }
        gap.fold_into(&mut joined);
        joined.push_str(&cursor.source[line_start..line_end]);
        ended_line = false;
    }
    let text =
        if joined.is_empty() { Text::span(start, first_end) } else { Text::Built(joined.into()) };
    Ok((text, ended_line))
}

/// Bytes that can never end a plain scalar.
static IS_ORDINARY: [bool; 256] = all_bytes_but(b" \t\r\n:,?[]{}\xC2\xE2");

const fn all_bytes_but(mut left_out: &[u8]) -> [bool; 256] {
    let mut table = [true; 256];
    while let [byte, rest @ ..] = left_out {
        table[*byte as usize] = false;
        left_out = rest;
    }
    table
}

/// Steps over one line of a plain scalar and the blanks after it. Gives the end of its last word.
fn plain_line(cursor: &mut Cursor<'_>, in_flow: bool) -> usize {
    let mut end = cursor.at;
    while cursor.peek(0) != b'#' {
        let word = cursor.at;
        loop {
            cursor.skip_while(|byte| IS_ORDINARY[usize::from(byte)]);
            match cursor.peek(0) {
                b':' if cursor.is_separator(1) => break,
                b',' | b'?' | b'[' | b']' | b'{' | b'}' if in_flow => break,
                _ if cursor.is_separator(0) => break,
                _ => cursor.at += 1,
            }
        }
        if cursor.at > word {
            end = cursor.at;
        }
        if !is_blank(cursor.peek(0)) {
            break;
        }
        cursor.skip_while(is_blank);
    }
    end
}

pub(super) fn quoted(cursor: &mut Cursor<'_>) -> Result<Text, Error> {
    let quote = cursor.peek(0);
    cursor.at += 1;
    let mut text = String::new();
    let start = cursor.at;
    // The start of what has been read but not yet copied to `text`.
    let mut run = start;
    loop {
        cursor.skip_while(|byte| {
            byte != quote && !matches!(byte, b'\\' | b'\n' | b'\r' | 0xC2 | 0xE2)
        });
        match cursor.peek(0) {
            0 => return Err(cursor.error("found unexpected end of stream")),
            b'\'' if cursor.peek(1) == b'\'' => {
                cursor.at += 1;
                text.push_str(cursor.since(run));
                cursor.at += 1;
            }
            byte if byte == quote => break,
            b'\\' if quote == b'"' => {
                text.push_str(cursor.since(run));
                cursor.at += 1;
                if cursor.take_break().is_some() {
                    quoted_gap(cursor)?.keep_in(&mut text);
                } else {
                    text.push(escape(cursor)?);
                }
            }
            _ if cursor.break_len(0) > 0 => {
                text.push_str(cursor.since(run).trim_end_matches([' ', '\t']));
                quoted_gap(cursor)?.fold_into(&mut text);
            }
            _ => {
                cursor.at += 1;
                continue;
            }
        }
        run = cursor.at;
    }
    let text = if run == start {
        Text::span(start, cursor.at)
    } else {
        Text::Built((text + cursor.since(run)).into())
    };
    cursor.at += 1;
    Ok(text)
}

fn quoted_gap(cursor: &mut Cursor<'_>) -> Result<Gap, Error> {
    let mut gap = Gap::default();
    cursor.skip_while(is_blank);
    while let Some(line_break) = cursor.take_break() {
        gap.add(line_break);
        cursor.skip_while(is_blank);
    }
    if cursor.at_document_marker() {
        return Err(cursor.error("found unexpected document indicator"));
    }
    Ok(gap)
}

fn escape(cursor: &mut Cursor<'_>) -> Result<char, Error> {
    let letter = cursor.peek(0);
    cursor.at += 1;
    Ok(match letter {
        b'0' => '\0',
        b'a' => '\x07',
        b'b' => '\x08',
        b't' | b'\t' => '\t',
        b'n' => '\n',
        b'v' => '\x0B',
        b'f' => '\x0C',
        b'r' => '\r',
        b'e' => '\x1B',
        b' ' | b'"' | b'\'' | b'\\' => char::from(letter),
        b'N' => '\u{85}',
        b'_' => '\u{A0}',
        b'L' => '\u{2028}',
        b'P' => '\u{2029}',
        b'x' => code_point(cursor, 2)?,
        b'u' => code_point(cursor, 4)?,
        b'U' => code_point(cursor, 8)?,
        _ => return Err(cursor.error("found unknown escape character")),
    })
}

fn code_point(cursor: &mut Cursor<'_>, digits: usize) -> Result<char, Error> {
    let code = (0..digits)
        .try_fold(0, |code, ahead| Some(code << 4 | char::from(cursor.peek(ahead)).to_digit(16)?))
        .ok_or_else(|| cursor.error("did not find expected hexdecimal number"))?;
    cursor.at += digits;
    char::from_u32(code).ok_or_else(|| cursor.error("found invalid Unicode character escape code"))
}

pub(super) fn block(cursor: &mut Cursor<'_>, parent_indent: isize) -> Result<Text, Error> {
    let folded = cursor.peek(0) == b'>';
    cursor.at += 1;
    let (mut chomping, mut indent) = (None, None);
    loop {
        match cursor.peek(0) {
            sign @ (b'+' | b'-') if chomping.is_none() => chomping = Some(sign),
            b'0' if indent.is_none() => {
                return Err(cursor.error("found an indentation indicator equal to 0"));
            }
            digit @ b'1'..=b'9' if indent.is_none() => {
                indent = Some(parent_indent.max(0) + isize::from(digit - b'0'));
            }
            _ => break,
        }
        cursor.at += 1;
    }
    if !cursor.finish_line() {
        return Err(cursor.error("did not find expected comment or line break"));
    }

    let mut text = String::new();
    let mut gap = Gap::default();
    let widest = empty_lines(cursor, indent, &mut gap.further)?;
    let indent = indent.unwrap_or(widest.max(parent_indent + 1).max(1));
    let mut previous_is_indented = false;
    while cursor.column() == indent && cursor.peek(0) != 0 {
        let is_indented = is_blank(cursor.peek(0));
        if folded && !is_indented && !previous_is_indented {
            gap.fold_into(&mut text);
        } else {
            gap.keep_in(&mut text);
        }
        previous_is_indented = is_indented;
        let start = cursor.at;
        cursor.skip_to_line_end();
        text.push_str(cursor.since(start));
        gap.first = cursor.take_break();
        gap.further.clear();
        empty_lines(cursor, Some(indent), &mut gap.further)?;
    }
    match chomping {
        Some(b'+') => gap.keep_in(&mut text),
        Some(_) => {}
        None => text.extend(gap.first),
    }
    Ok(Text::Built(text.into()))
}

/// Steps over empty lines and the next line's indentation. Gives the widest indentation seen.
fn empty_lines(
    cursor: &mut Cursor<'_>,
    indent: Option<isize>,
    breaks: &mut String,
) -> Result<isize, Error> {
    let indent = indent.unwrap_or(isize::MAX);
    let mut widest = 0;
    loop {
        let room = usize::try_from(indent - cursor.column()).unwrap_or(0);
        cursor.at += cursor.rest().iter().take(room).take_while(|&&byte| byte == b' ').count();
        widest = widest.max(cursor.column());
        if cursor.column() < indent && cursor.peek(0) == b'\t' {
            let problem = "found a tab character where an indentation space is expected";
            return Err(cursor.error(problem));
        }
        match cursor.take_break() {
            Some(line_break) => breaks.push(line_break),
            None => return Ok(widest),
        }
    }
}
