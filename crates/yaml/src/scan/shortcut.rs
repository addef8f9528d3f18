//! Reads an everyday document straight into cells, without tokens, in a third of the time.
//!
//! It gives up on anchors, tags, merges, explicit keys, tabs outside scalars and every error. The
//! full parser then starts over, so that alone decides what is valid.

use super::cursor::{Cursor, Text, is_blank};
use super::{MAX_KEY_CHARS, scalars};
use crate::node::Cell;
use crate::{MAX_DEPTH, Scalar};

/// The column of what ends a document.
const END: isize = -1;

/// Reads the first document of a text, and leaves the cursor on what ends it.
pub(super) fn document(
    cursor: &mut Cursor<'_>,
    cells: &mut Vec<Cell>,
    kept_depth: usize,
) -> Option<()> {
    require(cursor.has_only_line_feeds())?;
    let mut reader = Shortcut { cursor, cells, kept_depth, depth: 0, column: END };
    reader.skip_to_content();
    if reader.column == END {
        require(reader.cursor.peek(0) == b'-')?;
        reader.cursor.at += "---".len();
        reader.finish_line()?;
    }
    require(reader.column != END)?;
    reader.block_node(END)?;
    require(reader.column == END)
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

/// A method that reads a block node leaves the cursor on the content of a later line.
struct Shortcut<'r, 'a> {
    cursor: &'r mut Cursor<'a>,
    cells: &'r mut Vec<Cell>,
    kept_depth: usize,
    depth: usize,
    /// Where `skip_to_content` last stopped.
    column: isize,
}

impl Shortcut<'_, '_> {
    /// Steps over spaces, comments and line breaks.
    #[inline]
    fn skip_to_content(&mut self) {
        loop {
            self.cursor.skip_spaces();
            match self.cursor.peek(0) {
                b'\n' => self.cursor.take_line_feed(),
                b'#' => self.cursor.skip_to_line_feed(),
                0 => break self.column = END,
                _ if self.cursor.at_document_marker() => break self.column = END,
                _ => break self.column = self.cursor.column(),
            }
        }
    }

    /// Goes on to the next line with content, unless this one has more.
    #[inline]
    fn finish_line(&mut self) -> Option<()> {
        self.cursor.skip_spaces();
        matches!(self.cursor.peek(0), b'\n' | b'#' | 0).then(|| self.skip_to_content())
    }

    fn at_indicator(&self, byte: u8) -> bool {
        self.cursor.peek(0) == byte && ends_word(self.cursor.peek(1))
    }

    fn at_plain(&self) -> bool {
        match self.cursor.peek(0) {
            b'-' => !ends_word(self.cursor.peek(1)),
            first => STARTS_PLAIN[usize::from(first)],
        }
    }

    fn collection(
        &mut self,
        head: impl Fn(usize) -> Cell,
        contents: impl FnOnce(&mut Self) -> Option<()>,
    ) -> Option<()> {
        require(self.depth < MAX_DEPTH)?;
        let cell = self.cells.len();
        self.cells.push(head(cell + 1));
        self.depth += 1;
        contents(self)?;
        self.depth -= 1;
        if self.depth >= self.kept_depth {
            self.cells.truncate(cell + 1);
        }
        self.cells[cell] = head(self.cells.len());
        Some(())
    }

    /// A node that starts a line or follows a dash, inside a collection at `indent`.
    fn block_node(&mut self, indent: isize) -> Option<()> {
        if self.at_indicator(b'-') {
            return self.block_sequence();
        }
        let (start, column) = (self.cursor.place(), self.cursor.column());
        match self.block_key() {
            Some(key) => self.block_mapping(column, key),
            None => {
                self.cursor.return_to(start);
                self.leaf(indent)
            }
        }
    }

    fn block_sequence(&mut self) -> Option<()> {
        let indent = self.cursor.column();
        let items = |this: &mut Self| loop {
            this.cursor.at += 1;
            if this.finish_line().is_none() || this.column > indent {
                this.block_node(indent)?;
            } else {
                this.cells.push(Cell::Plain(Text::EMPTY));
            }
            if this.column != indent || !this.at_indicator(b'-') {
                return require(this.column <= indent);
            }
        };
        self.collection(|end| Cell::Sequence { end, is_flow: false }, items)
    }

    fn block_mapping(&mut self, indent: isize, mut key: Cell) -> Option<()> {
        let entries = move |this: &mut Self| loop {
            this.cells.push(key);
            if this.finish_line().is_none() {
                this.leaf(indent)?;
            } else if this.column > indent {
                this.block_node(indent)?;
            } else if this.column == indent && this.at_indicator(b'-') {
                this.block_sequence()?;
            } else {
                this.cells.push(Cell::Plain(Text::EMPTY));
            }
            if this.column != indent {
                return require(this.column < indent);
            }
            key = this.block_key()?;
        };
        self.collection(|end| Cell::Mapping { end, is_flow: false }, entries)
    }

    /// A key with its colon.
    #[inline(always)]
    fn block_key(&mut self) -> Option<Cell> {
        let start = self.cursor.at;
        let key = if self.at_plain() {
            let text = self.plain_line();
            self.plain_key(text)?
        } else {
            self.quoted_key()?
        };
        require(self.at_indicator(b':') && self.cursor.at - start <= MAX_KEY_CHARS)?;
        self.cursor.at += 1;
        Some(key)
    }

    #[inline(always)]
    fn plain_key(&self, text: Text) -> Option<Cell> {
        let written = text.get(&self.cursor.source);
        let is_refused = || matches!(Scalar::resolve(written), Scalar::Null | Scalar::Uint(_));
        let is_word = matches!(written.as_bytes(), [b'a'..=b'z', ..]) && written != "null";
        (is_word || (written != "<<" && !is_refused())).then_some(Cell::Plain(text))
    }

    fn quoted_key(&mut self) -> Option<Cell> {
        require(matches!(self.cursor.peek(0), b'"' | b'\''))?;
        let line = self.cursor.line;
        let text = scalars::quoted(self.cursor).ok()?;
        (self.cursor.line == line).then_some(Cell::Str(text))
    }

    /// A scalar or a flow collection, inside a block collection at `indent`.
    #[inline(always)]
    fn leaf(&mut self, indent: isize) -> Option<()> {
        if self.at_plain() {
            let start = self.cursor.place();
            let mut text = self.plain_line();
            self.finish_line()?;
            if self.column > indent {
                self.cursor.return_to(start);
                let ended_line;
                (text, ended_line) = scalars::plain(self.cursor, indent, false).ok()?;
                if ended_line { self.skip_to_content() } else { self.finish_line()? }
            }
            return self.plain_value(text);
        }
        let style = match self.cursor.peek(0) {
            b'|' => Cell::Str,
            b'>' => Cell::Folded,
            _ => return self.flow_node(indent).and_then(|()| self.finish_line()),
        };
        self.cells.push(style(scalars::block(self.cursor, indent).ok()?));
        self.skip_to_content();
        Some(())
    }

    /// One line of a plain scalar outside brackets.
    #[inline(always)]
    fn plain_line(&mut self) -> Text {
        let (bytes, start) = (self.cursor.source.as_bytes(), self.cursor.at);
        let mut at = start;
        loop {
            at = next_stop(bytes, at + 1);
            match bytes.get(at) {
                Some(b':') if bytes.get(at + 1).is_some_and(|&next| !ends_word(next)) => {}
                Some(b'#') if !is_blank(bytes[at - 1]) => {}
                _ => break,
            }
        }
        self.cursor.at = at;
        while is_blank(bytes[at - 1]) {
            at -= 1;
        }
        Text::span(start, at)
    }

    #[inline(always)]
    fn plain_value(&mut self, text: Text) -> Option<()> {
        let written = text.get(&self.cursor.source);
        if matches!(written.as_bytes(), [b'<' | b'.' | b'+' | b'-', ..]) {
            let is_refused =
                matches!(Scalar::resolve(written), Scalar::Float(it) if !it.is_finite());
            require(written != "<<" && !is_refused)?;
        }
        self.cells.push(Cell::Plain(text));
        Some(())
    }

    fn flow_node(&mut self, indent: isize) -> Option<()> {
        match self.cursor.peek(0) {
            b'"' | b'\'' => {
                self.cells.push(Cell::Str(scalars::quoted(self.cursor).ok()?));
                Some(())
            }
            b'[' => self.collection(
                |end| Cell::Sequence { end, is_flow: true },
                |this| this.flow_members(b']', |this| this.flow_node(indent)),
            ),
            b'{' => self.collection(
                |end| Cell::Mapping { end, is_flow: true },
                |this| this.flow_members(b'}', |this| this.flow_entry(indent)),
            ),
            _ => self.flow_plain(indent).and_then(|text| self.plain_value(text)),
        }
    }

    fn flow_plain(&mut self, indent: isize) -> Option<Text> {
        require(self.at_plain())?;
        Some(scalars::plain(self.cursor, indent, true).ok()?.0)
    }

    fn flow_members(&mut self, close: u8, member: impl Fn(&mut Self) -> Option<()>) -> Option<()> {
        self.cursor.at += 1;
        loop {
            self.skip_in_flow()?;
            if self.cursor.eat(close) {
                return Some(());
            }
            member(self)?;
            self.skip_in_flow()?;
            if !self.cursor.eat(b',') {
                return require(self.cursor.eat(close));
            }
        }
    }

    fn flow_entry(&mut self, indent: isize) -> Option<()> {
        let (start, line) = (self.cursor.at, self.cursor.line);
        let key = if self.at_plain() {
            self.flow_plain(indent).and_then(|text| self.plain_key(text))?
        } else {
            self.quoted_key()?
        };
        let is_near = self.cursor.line == line && self.cursor.at - start <= MAX_KEY_CHARS;
        require(is_near && self.cursor.eat(b':'))?;
        self.cells.push(key);
        self.skip_in_flow()?;
        self.flow_node(indent)
    }

    fn skip_in_flow(&mut self) -> Option<()> {
        self.skip_to_content();
        require(self.column != END)
    }
}

fn ends_word(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | 0)
}

static STARTS_PLAIN: [bool; 256] = scalars::all_bytes_but(b"\0 \t\n-?:,[]{}#&*!|>'\"%@`");

/// The first colon, hash or line feed from `at` on, or else the end. It takes eight bytes at a time.
#[inline(always)]
fn next_stop(bytes: &[u8], mut at: usize) -> usize {
    const STOPS: [u8; 3] = *b":#\n";
    let spread = |byte| u64::from_le_bytes([byte; 8]);
    while let Some(&word) = bytes[at..].first_chunk() {
        // The lowest bit that this sets is in the first byte that matches.
        let matches = |stop| {
            let difference = u64::from_le_bytes(word) ^ spread(stop);
            difference.wrapping_sub(spread(1)) & !difference & spread(0x80)
        };
        let found = STOPS.into_iter().fold(0, |found, stop| found | matches(stop));
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| !STOPS.contains(byte)).count()
}
