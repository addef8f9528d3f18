//! Numbers and quoted strings in Go's notation.

use std::io::Write;

use crate::unicode;

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    }
}

/// An underscore must stand between two digits.
fn underscores_separate(digits: &[u8], radix: u32) -> bool {
    let is_digit = |at: usize| digits.get(at).is_some_and(|&b| char::from(b).is_digit(radix));
    memchr::memchr_iter(b'_', digits).all(|at| is_digit(at.wrapping_sub(1)) && is_digit(at + 1))
}

/// Reads an integer of any Go type. Base 0 takes the base from a prefix and allows underscores.
pub(crate) fn parse_wide_int(text: &[u8], base: u32) -> Option<i128> {
    let (negative, unsigned) = split_sign(text);
    let (radix, digits) = match (base, unsigned) {
        (0, [b'0', b'x' | b'X', rest @ ..]) => (16, rest),
        (0, [b'0', b'o' | b'O', rest @ ..]) => (8, rest),
        (0, [b'0', b'b' | b'B', rest @ ..]) => (2, rest),
        (0, [b'0', rest @ ..]) if !rest.is_empty() => (8, rest),
        (0, _) => (10, unsigned),
        _ => (base, unsigned),
    };
    let has_prefix = digits.len() < unsigned.len();
    let digits = digits.strip_prefix(b"_").filter(|_| has_prefix).unwrap_or(digits);
    if digits.is_empty() || !underscores_separate(digits, radix) {
        return None;
    }
    let magnitude =
        digits.iter().filter(|&&b| base != 0 || b != b'_').try_fold(0i128, |sum, &b| {
            Some(
                sum.saturating_mul(radix.into())
                    .saturating_add(char::from(b).to_digit(radix)?.into()),
            )
        })?;
    Some(if negative { -magnitude } else { magnitude })
}

pub(crate) fn parse_int(text: &[u8], base: u32) -> Option<i64> {
    parse_wide_int(text, base)?.try_into().ok()
}

/// Reads a decimal integer as Go does when the error is ignored: 0, or the nearest `int64`.
pub(crate) fn parse_clamped(text: &[u8]) -> i64 {
    parse_wide_int(text, 10).unwrap_or(0).clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

/// Reads a decimal or hexadecimal float, or a name of infinity or NaN. Overflow is a failure.
pub(crate) fn parse_float(text: &[u8]) -> Option<f64> {
    let (negative, unsigned) = split_sign(text);
    let magnitude = match unsigned {
        [b'0', b'x' | b'X', rest @ ..] => parse_hex_float(rest.strip_prefix(b"_").unwrap_or(rest))?,
        [b'0'..=b'9' | b'.', ..] if underscores_separate(unsigned, 10) => {
            str::from_utf8(unsigned).ok()?.replace('_', "").parse().ok()?
        }
        [b'i' | b'I', ..] => return str::from_utf8(text).ok()?.parse().ok(),
        _ => return text.eq_ignore_ascii_case(b"nan").then_some(f64::NAN),
    };
    magnitude.is_finite().then_some(if negative { -magnitude } else { magnitude })
}

fn parse_hex_float(text: &[u8]) -> Option<f64> {
    let (digits, exponent) = text.split_at(text.iter().position(|b| matches!(b, b'p' | b'P'))?);
    if !digits.iter().any(u8::is_ascii_hexdigit) || !underscores_separate(digits, 16) {
        return None;
    }
    let mut exponent = parse_wide_int(&exponent[1..], 10)?.clamp(-1 << 40, 1 << 40);
    let mut mantissa = 0u64;
    let mut in_fraction = false;
    for &byte in digits.iter().filter(|&&byte| byte != b'_') {
        if byte == b'.' && !std::mem::replace(&mut in_fraction, true) {
            continue;
        }
        let digit = u64::from(char::from(byte).to_digit(16)?);
        if mantissa.leading_zeros() >= 4 {
            mantissa = mantissa << 4 | digit;
            exponent -= if in_fraction { 4 } else { 0 };
        } else {
            // Further digits matter only for rounding.
            mantissa |= u64::from(digit != 0);
            exponent += if in_fraction { 0 } else { 4 };
        }
    }
    let exponent = exponent.clamp(-2000, 2000) as i32;
    Some(mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2))
}

const ESCAPES: [(u8, u8); 8] = [
    (b'a', 0x07),
    (b'b', 0x08),
    (b'f', 0x0c),
    (b'n', b'\n'),
    (b'r', b'\r'),
    (b't', b'\t'),
    (b'v', 0x0b),
    (b'\\', b'\\'),
];

enum Unit {
    Byte(u8),
    Char(char),
}

/// Reads one character or escape of a literal that is delimited by `quote`.
fn unescape(text: &[u8], quote: u8) -> Option<(Unit, &[u8])> {
    let number = |from: usize, len: usize, radix: u32| {
        let (digits, rest) = text.get(from..)?.split_at_checked(len)?;
        let digit = |&byte: &u8| char::from(byte).to_digit(radix);
        Some((digits.iter().try_fold(0, |sum, byte| Some(sum * radix + digit(byte)?))?, rest))
    };
    let byte = |(code, rest)| Some((Unit::Byte(u8::try_from(code).ok()?), rest));
    let character = |(code, rest)| Some((Unit::Char(char::from_u32(code)?), rest));
    match text {
        [b'\\', b'x', ..] => number(2, 2, 16).and_then(byte),
        [b'\\', b'0'..=b'7', ..] => number(1, 3, 8).and_then(byte),
        [b'\\', b'u', ..] => number(2, 4, 16).and_then(character),
        [b'\\', b'U', ..] => number(2, 8, 16).and_then(character),
        [b'\\', letter, rest @ ..] if *letter == quote => Some((Unit::Byte(quote), rest)),
        [b'\\', letter, rest @ ..] => ESCAPES
            .iter()
            .find(|(known, _)| known == letter)
            .map(|&(_, byte)| (Unit::Byte(byte), rest)),
        _ => unicode::decode(text).map(|(c, len)| (Unit::Char(c), &text[len..])),
    }
}

/// The value of what stands between double quotes.
pub(crate) fn unquote(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut out = Vec::with_capacity(text.len());
    while !text.is_empty() {
        let (unit, rest) = unescape(text, b'"')?;
        match unit {
            Unit::Byte(byte) => out.push(byte),
            Unit::Char(c) => unicode::push(&mut out, c),
        }
        text = rest;
    }
    Some(out)
}

/// The value of what stands between single quotes.
pub(crate) fn unquote_char(text: &[u8]) -> Option<u32> {
    match unescape(text, b'\'')? {
        (Unit::Byte(byte), []) => Some(byte.into()),
        (Unit::Char(c), []) => Some(c.into()),
        _ => None,
    }
}

/// The most that [`quote`] writes for one byte.
pub(crate) const MAX_QUOTED_BYTE: usize = 4;

/// Writes `text` as a Go literal between two `delimiter`s.
pub(crate) fn quote(out: &mut Vec<u8>, text: &[u8], delimiter: u8, ascii_only: bool) {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && byte != delimiter && byte != b'\\';
    let (plain, rest) =
        text.split_at(text.iter().position(|&b| !is_plain(b)).unwrap_or(text.len()));
    out.reserve(text.len() + 2);
    out.push(delimiter);
    out.extend_from_slice(plain);
    for (c, bytes) in unicode::pieces(rest) {
        let byte = bytes[0];
        if is_plain(byte) {
            out.push(byte);
        } else if byte == delimiter {
            out.extend([b'\\', byte]);
        } else if let Some(&(letter, _)) = ESCAPES.iter().find(|(_, escaped)| *escaped == byte) {
            out.extend([b'\\', letter]);
        } else if bytes.len() == 1 {
            append(out, format_args!("\\x{byte:02x}"));
        } else if !ascii_only && unicode::is_printable(c) {
            out.extend_from_slice(bytes);
        } else if c <= '\u{ffff}' {
            append(out, format_args!("\\u{:04x}", u32::from(c)));
        } else {
            append(out, format_args!("\\U{:08x}", u32::from(c)));
        }
    }
    out.push(delimiter);
}

/// `write!` for a vector, where it cannot fail.
pub(crate) fn append(out: &mut Vec<u8>, text: std::fmt::Arguments<'_>) {
    let _ = out.write_fmt(text);
}
