//! Chooses how a string is quoted, and writes it.

use std::fmt::Write;

use super::{Emitter, INDENT};
use crate::scalar::{Scalar, is_sexagesimal, is_timestamp};

/// A space past this column becomes a line break.
const WIDTH: usize = 80;

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{A0}'..='\u{FEFE}' | '\u{FF00}'..='\u{FFFD}')
}

enum Quoting {
    Plain,
    Single,
    Double,
    Literal,
}

/// What a string contains that limits its quoting.
#[derive(Default)]
struct Traits {
    line_feed: bool,
    line_break: bool,
    tab: bool,
    unprintable: bool,
    space_before_break: bool,
    space_after_break: bool,
    indicator: bool,
}

impl Traits {
    fn of(text: &str) -> Self {
        let indicator = match text.as_bytes() {
            [b'-' | b'?'] | [b'-' | b'?', b' ', ..] => true,
            [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] => true,
            [first, ..] => b"#,[]{}&*!|>'\"%@` ".contains(first) || text.ends_with([':', ' ']),
            [] => false,
        };
        let mut traits = Self { indicator, ..Self::default() };
        let mut previous = '\0';
        for c in text.chars() {
            match c {
                '#' => traits.indicator |= previous == ' ',
                '!'..='~' => {}
                ' ' => {
                    traits.indicator |= previous == ':';
                    traits.space_after_break |= is_break(previous);
                }
                '\t' => traits.tab = true,
                _ => {
                    traits.line_feed |= c == '\n';
                    traits.line_break |= is_break(c);
                    traits.space_before_break |= previous == ' ' && is_break(c);
                    traits.unprintable |= !is_printable(c);
                }
            }
            previous = c;
        }
        traits
    }
}

fn reads_as_string(text: &str) -> bool {
    let is_numeric = text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-'));
    matches!(Scalar::resolve(text), Scalar::Str(_))
        && !(is_numeric && (is_sexagesimal(text) || is_timestamp(text)))
}

impl Emitter {
    pub(super) fn string(&mut self, text: &str, is_key: bool) {
        let indent = self.indent.unwrap_or(0) + INDENT;
        let fold = self.style.fold && !is_key;
        match self.quoting(text, is_key) {
            Quoting::Plain if !fold || self.out.len() - self.line_start + text.len() <= WIDTH => {
                self.out.push_str(text);
            }
            Quoting::Plain => self.unescaped(text, indent, fold, false),
            Quoting::Single => {
                self.out.push('\'');
                self.unescaped(text, indent, fold, true);
                self.out.push('\'');
            }
            Quoting::Double => self.double_quoted(text, indent, fold),
            Quoting::Literal => self.literal(text, indent),
        }
    }

    fn quoting(&self, text: &str, is_key: bool) -> Quoting {
        let traits = Traits::of(text);
        if traits.unprintable || traits.space_before_break {
            Quoting::Double
        } else if traits.line_feed {
            let fits = !text.ends_with(' ') && (self.style.v3 || !traits.tab);
            if fits { Quoting::Literal } else { Quoting::Double }
        } else if traits.tab
            || traits.space_after_break
            || !reads_as_string(text)
            || (text == "<<" && is_key && self.quote_merge_keys)
        {
            Quoting::Double
        } else if traits.indicator || traits.line_break {
            Quoting::Single
        } else {
            Quoting::Plain
        }
    }

    fn column(&self) -> usize {
        self.out[self.line_start..].chars().count()
    }

    /// Writes plain or single-quoted text. Only a lone space inside it can be folded.
    fn unescaped(&mut self, text: &str, indent: usize, fold: bool, is_quoted: bool) {
        let mut column = self.column();
        let mut previous = None;
        let mut chars = text.chars().peekable();
        while let Some(c) = chars.next() {
            let is_word = |neighbour: Option<char>| neighbour.is_some_and(|c| c != ' ');
            if c == ' '
                && fold
                && column > WIDTH
                && is_word(previous)
                && is_word(chars.peek().copied())
            {
                self.start_line(indent);
                column = indent;
            } else if is_break(c) {
                self.line_break(c);
            } else {
                if previous.is_some_and(is_break) {
                    self.start_line(indent);
                    column = indent;
                }
                if c == '\'' && is_quoted {
                    self.out.push(c);
                    column += 1;
                }
                self.out.push(c);
                column += 1;
            }
            previous = Some(c);
        }
    }

    fn double_quoted(&mut self, text: &str, indent: usize, fold: bool) {
        self.out.push('"');
        let mut column = self.column();
        // go-yaml tests the string's first character where it means the current one.
        let escape_all = text.starts_with('\u{FEFF}');
        for (at, c) in text.char_indices() {
            if escape_all || !is_printable(c) || is_break(c) || c == '"' || c == '\\' {
                let before = self.out.len();
                self.escape(c);
                column += self.out.len() - before;
            } else if c == ' '
                && fold
                && column > WIDTH
                && (1..text.len() - 1).contains(&at)
                && !text[..at].ends_with(' ')
            {
                self.start_line(indent);
                if text[at + 1..].starts_with(' ') {
                    self.out.push('\\');
                }
                column = self.column();
            } else {
                self.out.push(c);
                column += 1;
            }
        }
        self.out.push('"');
    }

    fn escape(&mut self, c: char) {
        let letter = match c {
            '\0' => '0',
            '\x07' => 'a',
            '\x08' => 'b',
            '\t' => 't',
            '\n' => 'n',
            '\x0B' => 'v',
            '\x0C' => 'f',
            '\r' => 'r',
            '\x1B' => 'e',
            '"' | '\\' => c,
            '\u{85}' => 'N',
            '\u{A0}' => '_',
            '\u{2028}' => 'L',
            '\u{2029}' => 'P',
            _ => {
                // Writing to a string cannot fail.
                let _ = match u32::from(c) {
                    code @ ..=0xFF => write!(self.out, "\\x{code:02X}"),
                    code @ ..=0xFFFF => write!(self.out, "\\u{code:04X}"),
                    code => write!(self.out, "\\U{code:08X}"),
                };
                return;
            }
        };
        self.out.extend(['\\', letter]);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.out.push('|');
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.out.push('2');
        }
        match text.strip_suffix(is_break) {
            None => self.out.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.out.push('+'),
            Some(_) => {}
        }
        self.line_break('\n');
        for line in text.split_inclusive(is_break) {
            let content = line.strip_suffix(is_break).unwrap_or(line);
            if !content.is_empty() {
                self.start_line(indent);
            }
            self.out.push_str(line);
            if content.len() < line.len() {
                self.line_start = self.out.len();
            }
        }
    }
}
