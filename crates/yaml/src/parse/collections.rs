//! The grammar of lists and maps.

use super::{Extent, MAX_DEPTH, Place, Reader};
use crate::error::{Error, Problem};
use crate::node::Cell;
use crate::scan::Kind::{self, BlockEnd, CloseBrace, CloseBracket, Colon, Comma, Dash, Key};
use crate::{Content, Node, PathSegment, Scalar};

/// A collection that is being read.
pub(super) struct Open {
    extent: Extent,
    items: usize,
}

type Body<R> = fn(&mut R, &mut Open) -> Result<(), Error>;

impl Reader<'_> {
    pub(super) fn sequence(&mut self, body: Body<Self>) -> Result<Extent, Error> {
        self.collection(body, |end, is_flow| Cell::Sequence { end, is_flow })
    }

    pub(super) fn mapping(&mut self, body: Body<Self>) -> Result<Extent, Error> {
        self.collection(body, |end, is_flow| Cell::Mapping { end, is_flow })
    }

    fn collection(
        &mut self,
        body: Body<Self>,
        head: fn(usize, bool) -> Cell,
    ) -> Result<Extent, Error> {
        if self.depth == MAX_DEPTH {
            return Err(Error::new(self.scanner.line(), Problem::TooDeep));
        }
        let cell = self.cells.len();
        let is_flow = matches!(self.scanner.peek()?, Kind::OpenBrace | Kind::OpenBracket);
        self.cells.push(head(cell + 1, is_flow));
        let mut open = Open { extent: Extent::COLLECTION, items: 0 };
        self.depth += 1;
        body(self, &mut open)?;
        self.depth -= 1;
        if self.depth >= self.kept_depth {
            self.cells.truncate(cell + 1);
        }
        // Contents that a tap has seen are gone, or must not be seen again.
        if self.tap.as_ref().is_none_or(|tap| !tap.reaches(self.depth + 1)) {
            self.cells[cell] = head(self.cells.len(), is_flow);
        }
        Ok(open.extent)
    }

    pub(super) fn indented_items(&mut self, open: &mut Open) -> Result<(), Error> {
        self.scanner.take();
        while self.eat(Dash)? {
            self.item(open, |reader| reader.node_unless(&[Dash, BlockEnd], Place::Block))?;
        }
        self.expect(BlockEnd, "did not find expected '-' indicator")
    }

    pub(super) fn unindented_items(&mut self, open: &mut Open) -> Result<(), Error> {
        while self.eat(Dash)? {
            let ends = [Dash, Key, Colon, BlockEnd];
            self.item(open, |reader| reader.node_unless(&ends, Place::Block))?;
        }
        Ok(())
    }

    pub(super) fn block_entries(&mut self, open: &mut Open) -> Result<(), Error> {
        self.scanner.take();
        while self.eat(Key)? {
            self.entry(open, &[Key, Colon, BlockEnd], Place::BlockEntry, true)?;
        }
        self.expect(BlockEnd, "did not find expected key")
    }

    pub(super) fn flow_items(&mut self, open: &mut Open) -> Result<(), Error> {
        self.flow(CloseBracket, "did not find expected ',' or ']'", |reader| {
            reader.item(open, |reader| {
                if reader.eat(Key)? {
                    reader.mapping(|reader, pair| {
                        reader.entry(pair, &[Colon, Comma, CloseBracket], Place::Flow, true)
                    })
                } else {
                    reader.node(Place::Flow)
                }
            })
        })
    }

    pub(super) fn flow_entries(&mut self, open: &mut Open) -> Result<(), Error> {
        self.flow(CloseBrace, "did not find expected ',' or '}'", |reader| {
            if reader.eat(Key)? {
                reader.entry(open, &[Colon, Comma, CloseBrace], Place::Flow, true)
            } else {
                reader.entry(open, &[], Place::Flow, false)
            }
        })
    }

    fn flow(
        &mut self,
        close: Kind,
        unclosed: &'static str,
        mut member: impl FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.scanner.take();
        while self.scanner.peek()? != close {
            member(self)?;
            if !self.eat(Comma)? {
                break;
            }
        }
        self.expect(close, unclosed)
    }

    fn expect(&mut self, kind: Kind, problem: &'static str) -> Result<(), Error> {
        if self.eat(kind)? { Ok(()) } else { Err(self.unexpected(problem)) }
    }

    fn item(
        &mut self,
        open: &mut Open,
        read: impl FnOnce(&mut Self) -> Result<Extent, Error>,
    ) -> Result<(), Error> {
        let cell = self.cells.len();
        self.scanner.peek()?;
        let line = self.scanner.line();
        if let Some(tap) = self.tap.as_mut().filter(|tap| tap.reaches(self.depth)) {
            tap.enter(PathSegment::Index(open.items));
        }
        open.extent.include(read(self)?);
        open.items += 1;
        self.check_value(cell, line);
        self.hand_over(cell);
        Ok(())
    }

    /// Reads a key and its value. Either is null if one of `ends` stands in its place.
    fn entry(
        &mut self,
        open: &mut Open,
        ends: &[Kind],
        place: Place,
        may_have_value: bool,
    ) -> Result<(), Error> {
        let key = self.cells.len();
        let mut tap = self.tap.take_if(|tap| tap.reaches(self.depth));
        self.scanner.peek()?;
        let line = self.scanner.line();
        open.extent.include(self.node_unless(ends, place)?);
        self.check_key(key, line);
        let is_merge = matches!(self.cells[key], Cell::MergeKey);

        // Keys and merged maps are needed whole, so the tap sits them out.
        if let Some(mut tap) = tap.take_if(|_| !is_merge) {
            tap.keep_cells(self.cells.len());
            tap.enter(PathSegment::Key(self.node_at(key).key_text().into_owned()));
            self.tap = Some(tap);
        }
        let value = self.cells.len();
        let has_value = may_have_value && self.eat(Colon)?;
        // In a flow collection, a second colon is an error and not the end of an empty value.
        let ends = if place == Place::Flow { ends.get(1..).unwrap_or_default() } else { ends };
        open.extent.include(if has_value { self.node_unless(ends, place)? } else { self.null() });
        self.check_value(value, line);
        if is_merge && !self.is_mergeable(value) {
            self.reject(line, "map merge requires map or sequence of maps as the value");
        }
        match tap {
            Some(mut tap) => {
                tap.visit_merged(self.node_at(value));
                tap.keep_cells(self.cells.len());
                self.tap = Some(tap);
            }
            None => self.hand_over(value),
        }
        Ok(())
    }

    /// Shows a finished value to the tap, if it is waiting for one, and frees it.
    fn hand_over(&mut self, cell: usize) {
        if let Some(tap) = self.tap.as_mut().filter(|tap| tap.reaches(self.depth)) {
            let kept = tap.leave(Node::new(self.scanner.source(), &self.cells, cell));
            self.cells.truncate(cell.max(kept));
        }
    }

    fn check_key(&mut self, cell: usize, line: u32) {
        match self.node_at(cell).content() {
            Content::Scalar(Scalar::Null) => self.reject(line, "a map key is null"),
            Content::Scalar(Scalar::Uint(_)) => {
                self.reject(line, "a map key is too large a number")
            }
            Content::Scalar(_) => {}
            Content::Sequence(_) | Content::Mapping(_) => {
                self.reject(line, "invalid map key: it is a list or a map");
            }
        }
    }

    fn is_mergeable(&self, cell: usize) -> bool {
        match self.node_at(cell).content() {
            Content::Mapping(_) => true,
            Content::Sequence(mut items) => {
                !matches!(self.cells[cell], Cell::Alias { .. })
                    && items.all(|item| matches!(item.content(), Content::Mapping(_)))
            }
            Content::Scalar(_) => false,
        }
    }
}
