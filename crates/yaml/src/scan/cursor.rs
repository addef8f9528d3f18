//! A position in the text, and the character classes of YAML 1.1.

use std::borrow::Cow;

use crate::error::{Error, Problem};

/// A piece of text: part of the source where possible, so that most scalars allocate nothing.
#[derive(Debug)]
pub(crate) enum Text {
    Span(u32, u32),
    Built(Box<str>),
}

impl Text {
    pub(crate) const EMPTY: Self = Self::Span(0, 0);

    pub(super) fn span(start: usize, end: usize) -> Self {
        Self::Span(start as u32, end as u32)
    }

    pub(crate) fn get<'a>(&'a self, source: &'a str) -> &'a str {
        match self {
            Self::Span(start, end) => &source[*start as usize..*end as usize],
            Self::Built(text) => text,
        }
    }
}

pub(super) struct Cursor<'a> {
    pub(super) source: Cow<'a, str>,
    pub(super) at: usize,
    pub(super) line: u32,
    line_start: usize,
}

impl<'a> Cursor<'a> {
    pub(super) fn new(source: Cow<'a, str>) -> Self {
        Self { source, at: 0, line: 0, line_start: 0 }
    }

    /// Counted in bytes: only ASCII can precede a token whose column matters.
    pub(super) fn column(&self) -> isize {
        (self.at - self.line_start) as isize
    }

    /// The byte `ahead` of the position, or 0 (which the text cannot hold) past the end.
    pub(super) fn peek(&self, ahead: usize) -> u8 {
        self.source.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    pub(super) fn rest(&self) -> &[u8] {
        self.source.as_bytes().get(self.at..).unwrap_or_default()
    }

    pub(super) fn since(&self, start: usize) -> &str {
        &self.source[start..self.at]
    }

    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek(0) == byte;
        self.at += usize::from(found);
        found
    }

    pub(super) fn skip_while(&mut self, keep_going: impl Fn(u8) -> bool) {
        let rest = self.rest();
        self.at += rest.iter().position(|&byte| !keep_going(byte)).unwrap_or(rest.len());
    }

    pub(super) fn skip_spaces(&mut self) {
        self.skip_while(|byte| byte == b' ');
    }

    /// The length of the line break `ahead` of the position, or 0 if there is none.
    pub(super) fn break_len(&self, ahead: usize) -> usize {
        match self.peek(ahead) {
            b'\n' => 1,
            b'\r' => 1 + usize::from(self.peek(ahead + 1) == b'\n'),
            0xC2 if self.peek(ahead + 1) == 0x85 => 2,
            0xE2 if self.peek(ahead + 1) == 0x80 && self.peek(ahead + 2) | 1 == 0xA9 => 3,
            _ => 0,
        }
    }

    /// Whether white space, a line break or the end of the text is `ahead` of the position.
    pub(super) fn is_separator(&self, ahead: usize) -> bool {
        matches!(self.peek(ahead), b' ' | b'\t' | 0) || self.break_len(ahead) > 0
    }

    /// Steps over a line break, and gives what it stands for in a scalar.
    pub(super) fn take_break(&mut self) -> Option<char> {
        let len = self.break_len(0);
        let meaning = match (len, self.peek(2)) {
            (0, _) => return None,
            (3, 0xA8) => '\u{2028}',
            (3, _) => '\u{2029}',
            _ => '\n',
        };
        self.at += len;
        self.line += 1;
        self.line_start = self.at;
        Some(meaning)
    }

    pub(super) fn skip_to_line_end(&mut self) {
        // Bounded, so that a text whose lines all end in a Unicode break is not searched over and over.
        const WINDOW: usize = 256;
        while self.peek(0) != 0 && self.break_len(0) == 0 {
            let window = &self.rest()[..self.rest().len().min(WINDOW)];
            let part = &window[..memchr::memchr2(b'\n', b'\r', window).unwrap_or(window.len())];
            self.at += if part.is_ascii() {
                part.len()
            } else {
                (0..part.len()).find(|&ahead| self.break_len(ahead) > 0).unwrap_or(part.len())
            };
        }
    }

    /// Steps over blanks and a comment, and says whether the line ends there.
    pub(super) fn finish_line(&mut self) -> bool {
        self.skip_while(is_blank);
        if self.peek(0) == b'#' {
            self.skip_to_line_end();
        }
        self.peek(0) == 0 || self.take_break().is_some()
    }

    pub(super) fn at_document_marker(&self) -> bool {
        self.column() == 0
            && (self.rest().starts_with(b"---") || self.rest().starts_with(b"..."))
            && self.is_separator(3)
    }

    /// Makes the end of the text count as the start of a line.
    pub(super) fn close_last_line(&mut self) {
        if self.column() != 0 {
            self.line += 1;
            self.line_start = self.at;
        }
    }

    pub(super) fn error(&self, problem: &'static str) -> Error {
        Error::new(self.line, Problem::Token(problem))
    }
}

pub(super) fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}
