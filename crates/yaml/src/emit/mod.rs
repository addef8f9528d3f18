//! Writes block YAML byte for byte as go-yaml does.

mod order;
mod strings;

use std::fmt::Write;

use crate::scalar::{Scalar, float_text};

const INDENT: usize = 2;

/// The order of a map's keys.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyOrder {
    /// go-yaml's: punctuation before letters, and numbers by their value (`_z B a a2 a10`).
    Natural,
    /// By bytes (`B _z a a10 a2`).
    Bytes,
    /// As handed to [`Emitter::mapping`].
    Given,
}

/// How a document is laid out. The default is that of Helm's `toYaml`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Style {
    key_order: KeyOrder,
    fold: bool,
    /// go-yaml v3 also indents lists, and differs in details of order and quoting.
    v3: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self { key_order: KeyOrder::Natural, fold: true, v3: false }
    }
}

impl Style {
    /// The style of Helm's `toYamlPretty`.
    pub const PRETTY: Self = Self { key_order: KeyOrder::Natural, fold: false, v3: true };

    /// Sets the order of keys.
    #[must_use]
    pub fn key_order(self, key_order: KeyOrder) -> Self {
        Self { key_order, ..self }
    }

    /// Sets whether long strings are broken at the first space past column 80.
    #[must_use]
    pub fn fold(self, fold: bool) -> Self {
        Self { fold, ..self }
    }
}

/// Writes one document, from a single call of [`scalar`](Self::scalar),
/// [`sequence`](Self::sequence) or [`mapping`](Self::mapping).
#[derive(Debug)]
pub struct Emitter {
    out: String,
    style: Style,
    quote_merge_keys: bool,
    line_start: usize,
    /// The indentation of the collection being written.
    indent: Option<usize>,
    after: After,
}

/// What precedes the next node.
#[derive(Debug, Clone, Copy, PartialEq)]
enum After {
    Nothing,
    /// `-`, `?` or a `:` on its own: a collection may start on the same line.
    Indicator,
    Key,
}

impl Emitter {
    /// Starts a document.
    pub fn new(style: Style) -> Self {
        let (out, after) = (String::new(), After::Nothing);
        Self { out, style, quote_merge_keys: false, line_start: 0, indent: None, after }
    }

    pub(crate) fn quoting_merge_keys(self) -> Self {
        Self { quote_merge_keys: true, ..self }
    }

    /// How many bytes have been written.
    pub fn written(&self) -> usize {
        self.out.len()
    }

    /// Ends the document, with a line break.
    pub fn finish(mut self) -> String {
        self.start_line(0);
        self.out
    }

    /// Writes a scalar.
    pub fn scalar(&mut self, scalar: Scalar<'_>) {
        self.separate();
        match scalar {
            Scalar::Str(text) => self.string(text, false),
            Scalar::Null => self.out.push_str("null"),
            Scalar::Float(value) => self.out.push_str(&float_text(value)),
            Scalar::Int(value) => {
                // Writing to a string cannot fail.
                let _ = write!(self.out, "{value}");
            }
            Scalar::Bool(_) | Scalar::Uint(_) => self.out.push_str(&scalar.to_text()),
        }
    }

    /// Writes a list, calling `write` once for each item.
    pub fn sequence<T, E>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        let step = if self.after == After::Key && !self.style.v3 { 0 } else { INDENT };
        self.collection(items, step, "[]", |emitter, item| {
            emitter.indicator('-');
            write(emitter, item)
        })
    }

    /// Writes a map, calling `write` once for each value.
    pub fn mapping<K: AsRef<str>, T, E>(
        &mut self,
        entries: Vec<(K, T)>,
        mut write: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        let entries = order::sort(entries, self.style);
        self.collection(entries, INDENT, "{}", |emitter, (key, value)| {
            emitter.key(key.as_ref());
            write(emitter, value)
        })
    }

    fn collection<T, E>(
        &mut self,
        members: impl IntoIterator<Item = T>,
        step: usize,
        empty: &str,
        mut write: impl FnMut(&mut Self, T) -> Result<(), E>,
    ) -> Result<(), E> {
        let outer = self.indent;
        let indent = outer.map_or(0, |outer| outer + step);
        self.indent = Some(indent);
        let mut is_empty = true;
        for member in members {
            if std::mem::take(&mut is_empty) && self.after == After::Indicator {
                self.out.push(' ');
            } else {
                self.start_line(indent);
            }
            write(self, member)?;
        }
        if is_empty {
            self.separate();
            self.out.push_str(empty);
        }
        self.indent = outer;
        Ok(())
    }

    fn key(&mut self, key: &str) {
        const LONGEST_SIMPLE_KEY: usize = 128;
        if key.len() <= LONGEST_SIMPLE_KEY && !key.contains(strings::is_break) {
            self.string(key, true);
            self.out.push(':');
            self.after = After::Key;
        } else {
            self.indicator('?');
            self.scalar(Scalar::Str(key));
            self.start_line(self.indent.unwrap_or(0));
            self.indicator(':');
        }
    }

    fn indicator(&mut self, indicator: char) {
        self.out.push(indicator);
        self.after = After::Indicator;
    }

    fn separate(&mut self) {
        if self.after != After::Nothing {
            self.out.push(' ');
        }
    }

    /// Goes to a new line, unless the last one has just ended, and indents.
    fn start_line(&mut self, indent: usize) {
        if self.out.len() > self.line_start {
            self.line_break('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent));
    }

    fn line_break(&mut self, line_break: char) {
        self.out.push(line_break);
        self.line_start = self.out.len();
    }
}
