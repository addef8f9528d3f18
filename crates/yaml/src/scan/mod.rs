//! Text becomes tokens. Indentation becomes explicit start and end tokens.
//!
//! A node turns out to be a key only when a `:` follows it, so tokens wait in a queue until that
//! is settled. Messages are go-yaml's, because templates can see them.

mod comments;
mod cursor;
mod properties;
mod scalars;

use std::borrow::Cow;
use std::collections::VecDeque;

pub use comments::{Commented, commented_scalars};
pub(crate) use cursor::Text;
use cursor::{Cursor, is_blank};

use crate::MAX_DEPTH;
use crate::error::{Error, Problem};

/// A key without `?` must fit on one line and in this many characters.
const MAX_KEY_CHARS: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    StreamEnd,
    VersionDirective,
    /// The text is the handle, a space and the prefix.
    TagDirective,
    DocumentStart,
    DocumentEnd,
    BlockSequence,
    BlockMapping,
    BlockEnd,
    Dash,
    OpenBracket,
    CloseBracket,
    OpenBrace,
    CloseBrace,
    Comma,
    Key,
    Colon,
    Alias,
    Anchor,
    /// The text is the handle, a space and the suffix.
    Tag,
    Plain,
    Quoted,
    Folded,
}

#[derive(Debug)]
pub(crate) struct Token {
    pub(crate) kind: Kind,
    pub(crate) line: u32,
    pub(crate) text: Text,
    /// The flow level at which this token may begin a key.
    level: u16,
}

/// A node that may yet turn out to be a key.
#[derive(Clone, Copy)]
struct Candidate {
    token_number: usize,
    at: usize,
    line: u32,
    column: isize,
    /// At the indentation of a block collection, nothing but a key can stand.
    required: bool,
}

pub(crate) struct Scanner<'a> {
    cursor: Cursor<'a>,
    queue: VecDeque<Token>,
    taken: usize,
    head_is_settled: bool,
    indent: isize,
    outer_indents: Vec<isize>,
    key_allowed: bool,
    candidate: Option<Candidate>,
    /// One for each open flow collection.
    outer_candidates: Vec<Option<Candidate>>,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(source: Cow<'a, str>) -> Self {
        Self {
            cursor: Cursor::new(source),
            queue: VecDeque::with_capacity(8),
            taken: 0,
            head_is_settled: false,
            indent: -1,
            outer_indents: Vec::new(),
            key_allowed: true,
            candidate: None,
            outer_candidates: Vec::new(),
        }
    }

    pub(crate) fn source(&self) -> &str {
        &self.cursor.source
    }

    #[inline]
    pub(crate) fn peek(&mut self) -> Result<Kind, Error> {
        if !self.head_is_settled && !self.is_queue_settled() {
            self.settle_head()?;
        }
        Ok(self.queue.front().map_or(Kind::StreamEnd, |token| token.kind))
    }

    /// The line of the token last peeked at.
    pub(crate) fn line(&self) -> u32 {
        self.queue.front().map_or(self.cursor.line, |token| token.line)
    }

    /// Consumes the token last peeked at.
    pub(crate) fn take(&mut self) -> Text {
        self.taken += 1;
        self.head_is_settled = false;
        self.queue.pop_front().map_or(Text::EMPTY, |token| token.text)
    }

    /// Without a candidate, no token in the queue can still become a key.
    #[inline]
    fn is_queue_settled(&self) -> bool {
        self.candidate.is_none() && !self.in_flow() && !self.queue.is_empty()
    }

    fn settle_head(&mut self) -> Result<(), Error> {
        while self.head_may_become_key()? {
            self.scan_token()?;
        }
        self.head_is_settled = true;
        Ok(())
    }

    fn head_may_become_key(&mut self) -> Result<bool, Error> {
        let Some(head) = self.queue.front() else { return Ok(true) };
        let slot = self.outer_candidates.get_mut(usize::from(head.level));
        let slot = slot.unwrap_or(&mut self.candidate);
        if slot.is_none_or(|candidate| candidate.token_number != self.taken) {
            return Ok(false);
        }
        expire(slot, &self.cursor)?;
        Ok(slot.is_some())
    }

    fn in_flow(&self) -> bool {
        !self.outer_candidates.is_empty()
    }

    fn scan_token(&mut self) -> Result<(), Error> {
        self.skip_to_token();
        self.close_blocks(self.cursor.column());
        let first = self.cursor.peek(0);
        let stands_alone = |scanner: &Self| scanner.cursor.is_separator(1);
        match first {
            0 => {
                self.cursor.close_last_line();
                self.leave_document()?;
                self.push(Kind::StreamEnd, self.cursor.line, Text::EMPTY);
                Ok(())
            }
            b'%' if self.cursor.column() == 0 => {
                self.leave_document()?;
                let line = self.cursor.line;
                let (kind, text) = properties::directive(&mut self.cursor)?;
                self.push(kind, line, text);
                Ok(())
            }
            b'-' | b'.' if self.cursor.at_document_marker() => {
                self.leave_document()?;
                self.cursor.at += 2;
                self.indicator(if first == b'-' { Kind::DocumentStart } else { Kind::DocumentEnd });
                Ok(())
            }
            b'[' => self.open_flow(Kind::OpenBracket),
            b'{' => self.open_flow(Kind::OpenBrace),
            b']' => self.close_flow(Kind::CloseBracket),
            b'}' => self.close_flow(Kind::CloseBrace),
            b',' => self.separator(Kind::Comma, true),
            b'-' if stands_alone(self) => {
                let misplaced = "block sequence entries are not allowed in this context";
                self.open_block_here(Kind::BlockSequence, misplaced)?;
                self.separator(Kind::Dash, true)
            }
            b'?' if self.in_flow() || stands_alone(self) => {
                let misplaced = "mapping keys are not allowed in this context";
                self.open_block_here(Kind::BlockMapping, misplaced)?;
                self.separator(Kind::Key, !self.in_flow())
            }
            b':' if self.in_flow() || stands_alone(self) => self.colon(),
            b'*' => self.node(Kind::Alias, properties::name),
            b'&' => self.node(Kind::Anchor, properties::name),
            b'!' => self.node(Kind::Tag, properties::tag),
            b'\'' | b'"' => self.node(Kind::Quoted, scalars::quoted),
            b'|' | b'>' if !self.in_flow() => {
                self.drop_candidate()?;
                self.key_allowed = true;
                let line = self.cursor.line;
                let kind = if self.cursor.peek(0) == b'>' { Kind::Folded } else { Kind::Quoted };
                let text = scalars::block(&mut self.cursor, self.indent)?;
                self.push(kind, line, text);
                Ok(())
            }
            b'\t' | b'|' | b'>' | b'%' | b'@' | b'`' => {
                Err(self.cursor.error("found character that cannot start any token"))
            }
            _ => self.plain(),
        }
    }

    fn plain(&mut self) -> Result<(), Error> {
        let (start, line, column) = (self.cursor.at, self.cursor.line, self.cursor.column());
        let may_be_block_key = self.key_allowed && !self.in_flow();
        self.note_candidate()?;
        let in_flow = self.in_flow();
        let (text, ended_line) = scalars::plain(&mut self.cursor, self.indent, in_flow)?;
        self.key_allowed = ended_line;
        // Nearly every key is known to be one at once, and need not wait in the queue.
        let is_key = may_be_block_key
            && self.cursor.peek(0) == b':'
            && self.cursor.line == line
            && self.cursor.at - start <= MAX_KEY_CHARS;
        if is_key {
            self.candidate = None;
            if self.indent_to(column)? {
                self.push(Kind::BlockMapping, line, Text::EMPTY);
            }
            self.push(Kind::Key, line, Text::EMPTY);
        }
        self.push(Kind::Plain, line, text);
        if is_key {
            self.indicator(Kind::Colon);
        }
        Ok(())
    }

    fn skip_to_token(&mut self) {
        loop {
            self.cursor.skip_spaces();
            // A tab cannot be indentation.
            if self.in_flow() || !self.key_allowed {
                self.cursor.skip_while(is_blank);
            }
            if self.cursor.peek(0) == b'#' {
                self.cursor.skip_to_line_end();
            }
            if self.cursor.take_break().is_none() {
                return;
            }
            self.key_allowed |= !self.in_flow();
        }
    }

    fn push(&mut self, kind: Kind, line: u32, text: Text) {
        let level = self.outer_candidates.len() as u16;
        self.queue.push_back(Token { kind, line, text, level });
    }

    fn indicator(&mut self, kind: Kind) {
        self.push(kind, self.cursor.line, Text::EMPTY);
        self.cursor.at += 1;
    }

    fn separator(&mut self, kind: Kind, key_may_follow: bool) -> Result<(), Error> {
        self.drop_candidate()?;
        self.key_allowed = key_may_follow;
        self.indicator(kind);
        Ok(())
    }

    fn node(
        &mut self,
        kind: Kind,
        scan: fn(&mut Cursor<'_>) -> Result<Text, Error>,
    ) -> Result<(), Error> {
        self.note_candidate()?;
        self.key_allowed = false;
        let line = self.cursor.line;
        let text = scan(&mut self.cursor)?;
        self.push(kind, line, text);
        Ok(())
    }

    fn colon(&mut self) -> Result<(), Error> {
        expire(&mut self.candidate, &self.cursor)?;
        if let Some(key) = self.candidate.take() {
            let place = key.token_number.saturating_sub(self.taken).min(self.queue.len());
            let token = |kind| Token { kind, line: key.line, text: Text::EMPTY, level: 0 };
            self.queue.insert(place, token(Kind::Key));
            if self.indent_to(key.column)? {
                self.queue.insert(place, token(Kind::BlockMapping));
            }
            self.key_allowed = false;
        } else {
            let misplaced = "mapping values are not allowed in this context";
            self.open_block_here(Kind::BlockMapping, misplaced)?;
            self.key_allowed = !self.in_flow();
        }
        self.indicator(Kind::Colon);
        Ok(())
    }

    fn open_flow(&mut self, kind: Kind) -> Result<(), Error> {
        self.note_candidate()?;
        self.indicator(kind);
        self.outer_candidates.push(self.candidate.take());
        self.key_allowed = true;
        self.check_depth(self.outer_candidates.len())
    }

    fn close_flow(&mut self, kind: Kind) -> Result<(), Error> {
        self.separator(kind, false)?;
        self.candidate = self.outer_candidates.pop().flatten();
        Ok(())
    }

    fn open_block_here(&mut self, kind: Kind, misplaced: &'static str) -> Result<(), Error> {
        if !self.in_flow() && !self.key_allowed {
            return Err(self.cursor.error(misplaced));
        }
        if self.indent_to(self.cursor.column())? {
            self.push(kind, self.cursor.line, Text::EMPTY);
        }
        Ok(())
    }

    /// Says whether a new block collection starts at `column`.
    fn indent_to(&mut self, column: isize) -> Result<bool, Error> {
        if self.in_flow() || column <= self.indent {
            return Ok(false);
        }
        self.outer_indents.push(std::mem::replace(&mut self.indent, column));
        self.check_depth(self.outer_indents.len()).map(|()| true)
    }

    fn check_depth(&self, depth: usize) -> Result<(), Error> {
        if depth > MAX_DEPTH { Err(Error::new(self.cursor.line, Problem::TooDeep)) } else { Ok(()) }
    }

    fn close_blocks(&mut self, column: isize) {
        while self.indent > column && !self.in_flow() {
            self.push(Kind::BlockEnd, self.cursor.line, Text::EMPTY);
            self.indent = self.outer_indents.pop().unwrap_or(-1);
        }
    }

    fn leave_document(&mut self) -> Result<(), Error> {
        self.close_blocks(-1);
        self.key_allowed = false;
        self.drop_candidate()
    }

    fn note_candidate(&mut self) -> Result<(), Error> {
        if self.key_allowed {
            self.drop_candidate()?;
            let column = self.cursor.column();
            self.candidate = Some(Candidate {
                token_number: self.taken + self.queue.len(),
                at: self.cursor.at,
                line: self.cursor.line,
                column,
                required: !self.in_flow() && column == self.indent,
            });
        }
        Ok(())
    }

    fn drop_candidate(&mut self) -> Result<(), Error> {
        give_up(&mut self.candidate, &self.cursor)
    }
}

/// Gives up a candidate that is too far behind to be a key.
fn expire(slot: &mut Option<Candidate>, cursor: &Cursor<'_>) -> Result<(), Error> {
    let is_stale = |key: Candidate| {
        key.line < cursor.line
            || (cursor.at - key.at > MAX_KEY_CHARS
                && cursor.since(key.at).chars().nth(MAX_KEY_CHARS).is_some())
    };
    if slot.is_some_and(is_stale) { give_up(slot, cursor) } else { Ok(()) }
}

fn give_up(slot: &mut Option<Candidate>, cursor: &Cursor<'_>) -> Result<(), Error> {
    match slot.take() {
        Some(Candidate { required: true, .. }) => Err(cursor.error("could not find expected ':'")),
        _ => Ok(()),
    }
}
