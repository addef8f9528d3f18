//! Reads strings, characters and numbers, in Go's syntax.

use super::Kind;

use super::parser::{Parser, syntax_error};
use crate::unicode::name_len;
use crate::{Error, Result, Str, Value, strconv};

/// A literal that does not fit in a node.
#[derive(Debug)]
pub(crate) enum Constant {
    Text(Str),
    Int(i64),
    /// Too large for an `int`, which is an error only if the action runs.
    Overflow,
    Float(f64),
    Complex(f64, f64),
}

impl Constant {
    pub(crate) fn value(&self) -> Result<Value> {
        Ok(match *self {
            Self::Text(ref text) => text.clone().into(),
            Self::Int(number) => Value::Int(number),
            Self::Overflow => return Err(Error::new("the number overflows int")),
            Self::Float(number) => Value::Float(number),
            Self::Complex(real, imaginary) => Value::Complex(real, imaginary),
        })
    }
}

impl Parser<'_> {
    pub(super) fn push_constant(&mut self, constant: Constant, at: usize) {
        if let Constant::Int(number) = constant
            && let Ok(small) = i32::try_from(number)
        {
            self.push(Kind::Int(small), at);
        } else {
            self.push(Kind::Constant(self.constants.len() as u32), at);
            self.constants.push(constant);
        }
    }

    pub(super) fn string(&mut self) -> Result<()> {
        let at = self.position;
        if let Some(text) = self.quoted()? {
            self.push_constant(Constant::Text(text), at);
        } else {
            self.push(Kind::Quoted { len: (self.position - at) as u32 }, at);
        }
        Ok(())
    }

    pub(super) fn template_name(&mut self, context: &str) -> Result<Str> {
        self.skip_spaces();
        let at = self.position;
        if !matches!(self.rest(), [b'"' | b'`', ..]) {
            return Err(self.unexpected(context));
        }
        Ok(self.quoted()?.unwrap_or_else(|| self.text.slice(at + 1..self.position - 1)))
    }

    /// Reads a string. Returns its value only if that differs from what stands between the quotes.
    fn quoted(&mut self) -> Result<Option<Str>> {
        let at = self.position;
        if let [b'`', rest @ ..] = self.rest() {
            let len = memchr::memchr(b'`', rest)
                .ok_or_else(|| syntax_error(at, "unterminated raw quoted string"))?;
            self.position += len + 2;
            let raw = &rest[..len];
            let without_returns =
                || raw.iter().copied().filter(|&b| b != b'\r').collect::<Vec<_>>();
            return Ok(raw.contains(&b'\r').then(|| without_returns().into()));
        }
        let (len, plain) = quoted_len(self.rest(), b'"')
            .ok_or_else(|| syntax_error(at, "unterminated quoted string"))?;
        self.position += len;
        if plain {
            return Ok(None);
        }
        strconv::unquote(&self.source[at + 1..self.position - 1])
            .map(|text| Some(text.into()))
            .ok_or_else(|| syntax_error(at, "invalid syntax: bad escape in a string"))
    }

    pub(super) fn character(&mut self) -> Result<()> {
        let at = self.position;
        let (len, _) = quoted_len(self.rest(), b'\'')
            .ok_or_else(|| syntax_error(at, "unterminated character constant"))?;
        self.position += len;
        let code = strconv::unquote_char(&self.source[at + 1..self.position - 1])
            .ok_or_else(|| syntax_error(at, "malformed character constant"))?;
        self.push_constant(Constant::Int(code.into()), at);
        Ok(())
    }

    pub(super) fn number(&mut self) -> Result<()> {
        let at = self.position;
        let rest = self.rest();
        let first = number_len(rest);
        let second = if matches!(rest.get(first), Some(b'+' | b'-')) {
            number_len(&rest[first..])
        } else {
            0
        };
        let text = &rest[..first + second];
        let imaginary = |text: &[u8]| strconv::parse_float(text.strip_suffix(b"i")?);
        let constant = if second > 0 {
            let (real, rest) = text.split_at(first);
            strconv::parse_float(real).zip(imaginary(rest)).map(|(r, i)| Constant::Complex(r, i))
        } else if let Some(number) = strconv::parse_wide_int(text, 0) {
            let overflow = u64::try_from(number).is_ok() && !text.starts_with(b"+");
            i64::try_from(number).ok().map(Constant::Int).or(overflow.then_some(Constant::Overflow))
        } else if let Some(number) = imaginary(text) {
            Some(Constant::Complex(0.0, number))
        } else {
            let is_float = text.iter().any(|b| b".eEpP".contains(b));
            strconv::parse_float(text).filter(|_| is_float).map(Constant::Float)
        };
        let constant = constant.ok_or_else(|| {
            syntax_error(at, format_args!("bad number syntax: {:?}", Str::from(text)))
        })?;
        self.position += text.len();
        self.push_constant(constant, at);
        Ok(())
    }
}

/// The length of a quoted literal with its quotes, and whether it is ASCII without escapes.
#[inline]
fn quoted_len(text: &[u8], quote: u8) -> Option<(usize, bool)> {
    let mut plain = true;
    let mut index = 1;
    loop {
        match *text.get(index)? {
            b'\n' => return None,
            b'\\' if text.get(index + 1) != Some(&b'\n') => {
                plain = false;
                index += 1;
            }
            byte if byte == quote => return Some((index + 1, plain)),
            byte => plain &= byte.is_ascii(),
        }
        index += 1;
    }
}

/// The length of what looks like one number. Whether it is one is for the conversion to say.
fn number_len(text: &[u8]) -> usize {
    let mut len = usize::from(matches!(text, [b'+' | b'-', ..]));
    let exponent: &[u8] =
        if matches!(text[len..], [b'0', b'x' | b'X', ..]) { b"pP" } else { b"eE" };
    len += name_len(&text[len..]);
    if text.get(len) == Some(&b'.') {
        len += 1 + name_len(&text[len + 1..]);
    }
    if matches!(text.get(len), Some(b'+' | b'-'))
        && text[..len].last().is_some_and(|b| exponent.contains(b))
    {
        len += 1 + name_len(&text[len + 1..]);
    }
    len
}
