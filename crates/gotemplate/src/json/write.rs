//! Writes values as JSON.

use crate::strconv::append;
use crate::{Budget, Encoded, Error, Result, Value, unicode};

/// How JSON is laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Style {
    /// On one line, with `<`, `>` and `&` escaped: Go's default.
    Compact,
    /// As `Compact`, but indented by two spaces.
    Pretty,
    /// As `Compact`, but without those escapes.
    Raw,
}

/// Encodes a value, with the keys of maps in order. Fails on NaN, infinities and complex numbers.
pub fn encode(value: &Value, style: Style, budget: &Budget) -> Result<Vec<u8>> {
    let mut writer = Writer { out: Vec::new(), style, budget };
    writer.value(value, 0)?;
    Ok(writer.out)
}

struct Writer<'a> {
    out: Vec<u8>,
    style: Style,
    budget: &'a Budget,
}

impl Writer<'_> {
    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.budget.visit(depth, self.out.len())?;
        let out = &mut self.out;
        match value {
            Value::Nil => out.extend_from_slice(b"null"),
            Value::List(list) if list.is_nil() => out.extend_from_slice(b"null"),
            Value::Map(map) if map.is_nil() => out.extend_from_slice(b"null"),
            Value::Bool(value) => append(out, format_args!("{value}")),
            Value::Int(number) | Value::Int64(number) => append(out, format_args!("{number}")),
            Value::Uint8(number) => append(out, format_args!("{number}")),
            Value::Uint64(number) => append(out, format_args!("{number}")),
            Value::Float(number) => float(out, *number)?,
            Value::Complex(..) => return Err(Error::new("json: unsupported type: complex128")),
            Value::String(text) => self.string(text)?,
            Value::Bytes(bytes) => self.string(data_encoding::BASE64.encode(bytes).as_bytes())?,
            Value::List(list) => {
                self.container(*b"[]", list.iter(), depth, |this, item| {
                    this.value(item, depth + 1)
                })?;
            }
            Value::Map(map) => {
                self.members(map.read().iter().map(|(k, v)| (k.as_bytes(), v)), depth)?
            }
            Value::Object(object) => match object.encoded() {
                Encoded::Value(value) => self.value(&value, depth)?,
                Encoded::Fields(fields) => {
                    self.members(
                        fields.iter().map(|(name, value)| (name.as_bytes(), value)),
                        depth,
                    )?;
                }
            },
        }
        Ok(())
    }

    fn members<'v>(
        &mut self,
        members: impl Iterator<Item = (&'v [u8], &'v Value)>,
        depth: usize,
    ) -> Result<()> {
        self.container(*b"{}", members, depth, |this, (key, value)| {
            this.string(key)?;
            this.out.extend_from_slice(if this.style == Style::Pretty { b": " } else { b":" });
            this.value(value, depth + 1)
        })
    }

    fn container<T>(
        &mut self,
        [open, close]: [u8; 2],
        items: impl Iterator<Item = T>,
        depth: usize,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.out.push(open);
        let mut empty = true;
        for item in items {
            if !std::mem::take(&mut empty) {
                self.out.push(b',');
            }
            self.new_line(depth + 1);
            write(self, item)?;
        }
        if !empty {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.style == Style::Pretty {
            self.out.push(b'\n');
            self.out.resize(self.out.len() + 2 * depth, b' ');
        }
    }

    fn string(&mut self, mut text: &[u8]) -> Result<()> {
        let escapes_html = self.style != Style::Raw;
        let is_plain = |byte: u8| match byte {
            b'"' | b'\\' => false,
            b'<' | b'>' | b'&' => !escapes_html,
            _ => matches!(byte, b' '..=0x7f),
        };
        self.budget.scan(text.len())?;
        self.out.push(b'"');
        loop {
            self.budget.reserve(self.out.len() + text.len())?;
            let (plain, rest) =
                text.split_at(text.iter().position(|&b| !is_plain(b)).unwrap_or(text.len()));
            self.out.extend_from_slice(plain);
            let Some((c, len)) = unicode::decode(rest) else { break };
            match c {
                '"' | '\\' => self.out.extend([b'\\', c as u8]),
                '\u{8}' => self.out.extend(b"\\b"),
                '\u{c}' => self.out.extend(b"\\f"),
                '\n' => self.out.extend(b"\\n"),
                '\r' => self.out.extend(b"\\r"),
                '\t' => self.out.extend(b"\\t"),
                _ if len == 1 || matches!(c, '\u{2028}' | '\u{2029}') => {
                    append(&mut self.out, format_args!("\\u{:04x}", u32::from(c)));
                }
                _ => self.out.extend_from_slice(&rest[..len]),
            }
            text = &rest[len..];
        }
        self.out.push(b'"');
        Ok(())
    }
}

fn float(out: &mut Vec<u8>, number: f64) -> Result<()> {
    match number.abs() {
        0.0 | 1e-6..1e21 => append(out, format_args!("{number}")),
        ..1e-6 => append(out, format_args!("{number:e}")),
        ..f64::INFINITY => out.extend(format!("{number:e}").replace('e', "e+").bytes()),
        _ => return Err(Error::new(format_args!("json: unsupported value: {number}"))),
    }
    Ok(())
}
