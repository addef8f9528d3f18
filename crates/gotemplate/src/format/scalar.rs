//! The verbs and flags of `printf`, applied to booleans, integers and strings.
//!
//! A method that returns `false` has written nothing: the verb does not apply to that type.

use crate::{strconv, unicode};

/// One `%` directive.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Spec {
    pub(super) verb: char,
    pub(super) width: usize,
    pub(super) precision: Option<usize>,
    pub(super) left: bool,
    pub(super) zero: bool,
    pub(super) plus: bool,
    pub(super) space: bool,
    pub(super) alternate: bool,
    /// `%#v`
    pub(super) go_syntax: bool,
    /// `%+v`
    pub(super) field_names: bool,
}

impl Spec {
    /// `%v`
    pub(super) const PLAIN: Self = Self {
        verb: 'v',
        width: 0,
        precision: None,
        left: false,
        zero: false,
        plus: false,
        space: false,
        alternate: false,
        go_syntax: false,
        field_names: false,
    };

    pub(super) fn pads_with_zeros(&self) -> bool {
        self.zero && !self.left
    }

    /// Pads what was written from `start` on to the width, which counts characters.
    pub(super) fn pad_from(&self, out: &mut Vec<u8>, start: usize, fill: u8) {
        if self.width == 0 {
            return;
        }
        let missing = self.width - unicode::chars(&out[start..]).take(self.width).count();
        let at = if self.left { out.len() } else { start };
        out.splice(at..at, std::iter::repeat_n(fill, missing));
    }

    fn pad(&self, out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> bool {
        let start = out.len();
        write(out);
        self.pad_from(out, start, if self.pads_with_zeros() { b'0' } else { b' ' });
        true
    }

    pub(super) fn padded(&self, out: &mut Vec<u8>, text: &[u8]) -> bool {
        self.pad(out, |out| out.extend_from_slice(text))
    }

    pub(super) fn truncated(&self, out: &mut Vec<u8>, text: &[u8]) -> bool {
        self.padded(out, self.truncate(text))
    }

    fn truncate<'t>(&self, text: &'t [u8]) -> &'t [u8] {
        let Some(count) = self.precision else { return text };
        &text[..unicode::pieces(text).take(count).map(|(_, bytes)| bytes.len()).sum()]
    }

    pub(super) fn sign(&self, negative: bool) -> &'static str {
        match (negative, self.plus, self.space) {
            (true, ..) => "-",
            (_, true, _) => "+",
            (.., true) => " ",
            _ => "",
        }
    }

    pub(super) fn boolean(&self, out: &mut Vec<u8>, value: bool) -> bool {
        matches!(self.verb, 't' | 'v') && self.padded(out, if value { b"true" } else { b"false" })
    }

    pub(super) fn address(&self, out: &mut Vec<u8>, address: usize) -> bool {
        Self { verb: 'x', alternate: !self.alternate, ..*self }.integer(out, false, address as u64)
    }

    pub(super) fn signed(&self, out: &mut Vec<u8>, number: i64) -> bool {
        self.character(out, number as u64) || self.integer(out, number < 0, number.unsigned_abs())
    }

    pub(super) fn unsigned(&self, out: &mut Vec<u8>, number: u64) -> bool {
        if self.go_syntax {
            return Self { verb: 'x', alternate: true, ..*self }.integer(out, false, number);
        }
        self.character(out, number) || self.integer(out, false, number)
    }

    fn character(&self, out: &mut Vec<u8>, code: u64) -> bool {
        let valid = u32::try_from(code).ok().and_then(char::from_u32);
        let mut buffer = [0; 4];
        let text = valid.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut buffer).as_bytes();
        match self.verb {
            'c' => self.padded(out, text),
            'q' => self.pad(out, |out| strconv::quote(out, text, b'\'', self.plus)),
            'U' => Self { zero: false, ..*self }.pad(out, |out| {
                let digits = format!("{code:X}");
                let zeros = self.precision.unwrap_or(0).max(4).saturating_sub(digits.len());
                strconv::append(out, format_args!("U+{}{digits}", "0".repeat(zeros)));
                if let Some(c) = valid.filter(|&c| self.alternate && unicode::is_printable(c)) {
                    strconv::append(out, format_args!(" '{c}'"));
                }
            }),
            _ => false,
        }
    }

    fn integer(&self, out: &mut Vec<u8>, negative: bool, magnitude: u64) -> bool {
        let start = out.len();
        let (alternate_prefix, digits) = match self.verb {
            'd' | 'v' => ("", format_args!("{magnitude}")),
            'b' => ("0b", format_args!("{magnitude:b}")),
            'o' | 'O' => ("0", format_args!("{magnitude:o}")),
            'x' => ("0x", format_args!("{magnitude:x}")),
            'X' => ("0X", format_args!("{magnitude:X}")),
            _ => return false,
        };
        strconv::append(out, digits);
        if self.precision == Some(0) && magnitude == 0 {
            out.truncate(start);
        } else {
            let sign = self.sign(negative);
            let filled =
                if self.pads_with_zeros() { self.width.saturating_sub(sign.len()) } else { 0 };
            let zeros = self.precision.unwrap_or(filled).saturating_sub(out.len() - start);
            let has_octal_zero = alternate_prefix == "0" && (zeros > 0 || magnitude == 0);
            let prefix = [
                sign,
                if self.verb == 'O' { "0o" } else { "" },
                if self.alternate && !has_octal_zero { alternate_prefix } else { "" },
            ];
            let lead =
                prefix.into_iter().flat_map(str::bytes).chain(std::iter::repeat_n(b'0', zeros));
            out.splice(start..start, lead);
        }
        self.pad_from(out, start, b' ');
        true
    }

    pub(super) fn text(&self, out: &mut Vec<u8>, text: &[u8]) -> bool {
        match self.verb {
            's' | 'v' if !self.go_syntax => self.truncated(out, text),
            'q' | 'v' => self.pad(out, |out| self.quoted(out, self.truncate(text))),
            'x' | 'X' => self.pad(out, |out| self.hexadecimal(out, text)),
            _ => false,
        }
    }

    fn quoted(&self, out: &mut Vec<u8>, text: &[u8]) {
        let fits_backquotes = |(c, bytes): (char, &[u8])| {
            !unicode::is_broken(c, bytes)
                && !matches!(c, '`' | '\u{feff}')
                && (c == '\t' || !c.is_ascii_control())
        };
        if self.alternate && unicode::pieces(text).all(fits_backquotes) {
            out.push(b'`');
            out.extend_from_slice(text);
            out.push(b'`');
        } else {
            strconv::quote(out, text, b'"', self.plus);
        }
    }

    fn hexadecimal(&self, out: &mut Vec<u8>, text: &[u8]) {
        let start = out.len();
        for (index, byte) in text.iter().take(self.precision.unwrap_or(usize::MAX)).enumerate() {
            if self.space && index > 0 {
                out.push(b' ');
            }
            if self.alternate && (self.space || index == 0) {
                out.extend_from_slice(b"0x");
            }
            strconv::append(out, format_args!("{byte:02x}"));
        }
        if self.verb == 'X' {
            out[start..].make_ascii_uppercase();
        }
    }
}
