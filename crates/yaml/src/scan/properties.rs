//! Anchors, aliases, tags and directives.

use super::Kind;
use super::cursor::{Cursor, Text, is_blank};
use crate::error::Error;

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

/// The name after `&` or `*`.
pub(super) fn name(cursor: &mut Cursor<'_>) -> Result<Text, Error> {
    cursor.at += 1;
    let start = cursor.at;
    cursor.skip_while(is_word);
    if cursor.at > start && (cursor.is_separator(0) || b"?:,]}%@`".contains(&cursor.peek(0))) {
        Ok(Text::span(start, cursor.at))
    } else {
        Err(cursor.error("did not find expected alphabetic or numeric character"))
    }
}

pub(super) fn tag(cursor: &mut Cursor<'_>) -> Result<Text, Error> {
    let start = cursor.at;
    cursor.at += 1;
    let text = if cursor.eat(b'<') {
        let verbatim = uri(cursor)?;
        if !cursor.eat(b'>') {
            return Err(cursor.error("did not find the expected '>'"));
        }
        format!(" {verbatim}")
    } else {
        cursor.skip_while(is_word);
        if cursor.eat(b'!') {
            let handle = cursor.since(start).to_owned();
            format!("{handle} {}", uri(cursor)?)
        } else {
            cursor.at = start;
            match uri(cursor)?.split_at(1) {
                (_, "") => " !".to_owned(),
                (handle, suffix) => format!("{handle} {suffix}"),
            }
        }
    };
    if !cursor.is_separator(0) {
        return Err(cursor.error("did not find expected whitespace or line break"));
    }
    Ok(Text::Built(text.into()))
}

fn uri(cursor: &mut Cursor<'_>) -> Result<String, Error> {
    let mut bytes = Vec::new();
    loop {
        match cursor.peek(0) {
            b'%' => {
                let digit = |ahead| char::from(cursor.peek(ahead)).to_digit(16);
                let (high, low) = digit(1)
                    .zip(digit(2))
                    .ok_or_else(|| cursor.error("did not find URI escaped octet"))?;
                bytes.push((high * 16 + low) as u8);
                cursor.at += 3;
            }
            byte if is_word(byte) || b";/?:@&=+$,.!~*'()[]".contains(&byte) => {
                bytes.push(byte);
                cursor.at += 1;
            }
            _ if bytes.is_empty() => return Err(cursor.error("did not find expected tag URI")),
            _ => break,
        }
    }
    String::from_utf8(bytes).map_err(|_| cursor.error("found an incorrect leading UTF-8 octet"))
}

pub(super) fn directive(cursor: &mut Cursor<'_>) -> Result<(Kind, Text), Error> {
    cursor.at += 1;
    let start = cursor.at;
    cursor.skip_while(is_word);
    let token = match cursor.since(start) {
        "" => return Err(cursor.error("could not find expected directive name")),
        _ if !cursor.is_separator(0) => {
            return Err(cursor.error("found unexpected non-alphabetical character"));
        }
        "YAML" => (Kind::VersionDirective, version(cursor)?),
        "TAG" => (Kind::TagDirective, tag_prefix(cursor)?),
        _ => return Err(cursor.error("found unknown directive name")),
    };
    if cursor.finish_line() {
        Ok(token)
    } else {
        Err(cursor.error("did not find expected comment or line break"))
    }
}

fn version(cursor: &mut Cursor<'_>) -> Result<Text, Error> {
    cursor.skip_while(is_blank);
    let start = cursor.at;
    cursor.skip_while(|byte| byte.is_ascii_digit() || byte == b'.');
    if cursor.at == start {
        return Err(cursor.error("did not find expected version number"));
    }
    Ok(Text::span(start, cursor.at))
}

fn tag_prefix(cursor: &mut Cursor<'_>) -> Result<Text, Error> {
    cursor.skip_while(is_blank);
    let start = cursor.at;
    let opened = cursor.eat(b'!');
    cursor.skip_while(is_word);
    if !opened || !(cursor.eat(b'!') || cursor.since(start) == "!") {
        return Err(cursor.error("did not find expected '!'"));
    }
    let handle = cursor.since(start).to_owned();
    if !is_blank(cursor.peek(0)) {
        return Err(cursor.error("did not find expected whitespace"));
    }
    cursor.skip_while(is_blank);
    Ok(Text::Built(format!("{handle} {}", uri(cursor)?).into()))
}
