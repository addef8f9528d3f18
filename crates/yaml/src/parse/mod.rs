//! Tokens become documents.

mod collections;
mod tags;

use std::collections::HashMap;

use crate::error::{Error, Problem};
use crate::node::{Cell, Node};
use crate::scan::{Kind, Scanner, Text};
use crate::stream::Tap;
use crate::{Content, Scalar, encoding};

/// How deeply collections may nest, aliases included.
pub const MAX_DEPTH: usize = 256;

/// How much data aliases may add to a text, counting 64 bytes for each node besides its text.
pub const MAX_ALIAS_BYTES: usize = 32 << 20;

const NODE_BYTES: usize = 64;

/// Reads the documents of a text one by one.
pub struct Reader<'a> {
    scanner: Scanner<'a>,
    cells: Vec<Cell>,
    anchors: HashMap<String, Anchor>,
    tag_prefixes: HashMap<String, String>,
    depth: usize,
    alias_bytes: usize,
    /// Collections inside this many others are emptied once they have been checked.
    kept_depth: usize,
    is_first: bool,
    saw_tag: bool,
    /// Syntax errors come first, so a problem of meaning waits for the end of the document.
    meaningless: Option<Error>,
    tap: Option<Tap<'a>>,
}

#[derive(Clone, Copy)]
struct Anchor {
    cell: usize,
    /// Unknown while the node is still being read.
    extent: Option<Extent>,
}

/// The size of a node with its aliases expanded.
#[derive(Clone, Copy)]
struct Extent {
    bytes: usize,
    height: usize,
}

impl Extent {
    const LEAF: Self = Self { bytes: NODE_BYTES, height: 0 };
    const COLLECTION: Self = Self { bytes: NODE_BYTES, height: 1 };

    fn include(&mut self, child: Self) {
        self.bytes = self.bytes.saturating_add(child.bytes);
        self.height = self.height.max(child.height + 1);
    }
}

/// Where a node stands, which decides the forms that it may take.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Flow,
    Block,
    /// As the key or value of a block map, a list need not be indented.
    BlockEntry,
}

impl<'a> Reader<'a> {
    /// Starts on a text in UTF-8, or in UTF-16 with a byte order mark.
    pub fn new(bytes: &'a [u8]) -> Result<Self, Error> {
        Ok(Self {
            scanner: Scanner::new(encoding::decode_text(bytes)?),
            cells: Vec::with_capacity((bytes.len() / 16).min(1024)),
            anchors: HashMap::new(),
            tag_prefixes: HashMap::new(),
            depth: 0,
            alias_bytes: 0,
            kept_depth: usize::MAX,
            is_first: true,
            saw_tag: false,
            meaningless: None,
            tap: None,
        })
    }

    /// Saves memory for a caller that looks at most `depth` steps below the root. All of the text
    /// is still checked, but a collection that far down may seem empty.
    pub fn down_to(self, depth: usize) -> Self {
        Self { kept_depth: depth, ..self }
    }

    pub(crate) fn with_tap(self, tap: Tap<'a>) -> Self {
        Self { tap: Some(tap), ..self }
    }

    /// Shows the tap what is left of the document.
    pub(crate) fn finish_tap(mut self) {
        if let Some(mut tap) = self.tap.take().filter(|_| !self.cells.is_empty()) {
            tap.leave(self.node_at(0));
        }
    }

    /// The next document, or `None` at the end. Nothing useful follows an error.
    pub fn next_document(&mut self) -> Result<Option<Node<'_>>, Error> {
        let found = self.document().map_err(|error| error.with_hint(self.scanner.source()))?;
        Ok(found.then(|| self.node_at(0)))
    }

    /// Whether the documents so far had a tag or an alias, which their nodes do not show.
    pub fn saw_tag_or_alias(&self) -> bool {
        self.saw_tag || self.alias_bytes > 0
    }

    fn document(&mut self) -> Result<bool, Error> {
        self.cells.clear();
        self.anchors.clear();
        self.depth = 0;
        let is_first = std::mem::take(&mut self.is_first);
        while !is_first && self.eat(Kind::DocumentEnd)? {}
        if self.scanner.peek()? == Kind::StreamEnd {
            return Ok(false);
        }
        let has_directives = self.directives()?;
        let line = self.scanner.line();
        if self.eat(Kind::DocumentStart)? {
            use Kind::{DocumentEnd, DocumentStart, StreamEnd, TagDirective, VersionDirective};
            let ends = [VersionDirective, TagDirective, DocumentStart, DocumentEnd, StreamEnd];
            self.node_unless(&ends, Place::Block)?;
        } else if is_first && !has_directives {
            self.node(Place::Block)?;
        } else {
            return Err(self.unexpected("did not find expected <document start>"));
        }
        self.check_value(0, line);
        self.eat(Kind::DocumentEnd)?;
        self.meaningless.take().map_or(Ok(true), Err)
    }

    fn directives(&mut self) -> Result<bool, Error> {
        self.tag_prefixes.clear();
        let mut has_version = false;
        loop {
            let kind = self.scanner.peek()?;
            if !matches!(kind, Kind::VersionDirective | Kind::TagDirective) {
                return Ok(has_version || !self.tag_prefixes.is_empty());
            }
            let line = self.scanner.line();
            let text = self.scanner.take();
            let problem = match text.get(self.scanner.source()).split_once(' ') {
                Some((handle, prefix)) => {
                    let earlier = self.tag_prefixes.insert(handle.to_owned(), prefix.to_owned());
                    earlier.map(|_| "found duplicate %TAG directive")
                }
                None if std::mem::replace(&mut has_version, true) => {
                    Some("found duplicate %YAML directive")
                }
                None => (text.get(self.scanner.source()) != "1.1")
                    .then_some("found incompatible YAML document"),
            };
            if let Some(problem) = problem {
                return Err(Error::new(line, Problem::Grammar(problem)));
            }
        }
    }

    fn eat(&mut self, kind: Kind) -> Result<bool, Error> {
        let found = self.scanner.peek()? == kind;
        if found {
            self.scanner.take();
        }
        Ok(found)
    }

    fn unexpected(&self, problem: &'static str) -> Error {
        Error::new(self.scanner.line(), Problem::Grammar(problem))
    }

    fn reject(&mut self, line: u32, problem: &'static str) {
        self.meaningless.get_or_insert_with(|| Error::new(line, Problem::Meaning(problem)));
    }

    fn node_at(&self, cell: usize) -> Node<'_> {
        Node::new(self.scanner.source(), &self.cells, cell)
    }

    /// Reads a node, or supplies a null if one of `ends` comes first.
    fn node_unless(&mut self, ends: &[Kind], place: Place) -> Result<Extent, Error> {
        if ends.contains(&self.scanner.peek()?) { Ok(self.null()) } else { self.node(place) }
    }

    /// Aliases and merges can bring what is deep up to any level.
    fn keep_everything(&mut self) {
        self.kept_depth = usize::MAX;
    }

    fn null(&mut self) -> Extent {
        self.cells.push(Cell::Plain(Text::EMPTY));
        Extent::LEAF
    }

    fn node(&mut self, place: Place) -> Result<Extent, Error> {
        match self.scanner.peek()? {
            Kind::Alias => self.alias(),
            Kind::Anchor | Kind::Tag => self.node_with_properties(place),
            _ => match self.content(place, None)? {
                Some(extent) => Ok(extent),
                None => Err(self.unexpected("did not find expected node content")),
            },
        }
    }

    fn node_with_properties(&mut self, place: Place) -> Result<Extent, Error> {
        let (mut name, mut tag) = (None, None);
        loop {
            match self.scanner.peek()? {
                Kind::Anchor if name.is_none() => {
                    name = Some(self.scanner.take().get(self.scanner.source()).to_owned());
                }
                Kind::Tag if tag.is_none() => (tag, self.saw_tag) = (Some(self.tag()?), true),
                _ => break,
            }
        }
        let cell = self.cells.len();
        // An alias may need this node later, so none of it can be handed over and dropped.
        let tap = name.as_ref().and_then(|name| {
            self.anchors.insert(name.clone(), Anchor { cell, extent: None });
            self.keep_everything();
            self.tap.take()
        });
        let extent = match self.content(place, tag.as_deref())? {
            Some(extent) => extent,
            None => self.scalar(Text::EMPTY, Kind::Plain, tag.as_deref(), self.scanner.line()),
        };
        if let Some(mut tap) = tap {
            tap.keep_cells(self.cells.len());
            self.tap = Some(tap);
        }
        if let Some(anchor) = name.and_then(|name| self.anchors.get_mut(&name))
            && anchor.cell == cell
        {
            anchor.extent = Some(extent);
        }
        Ok(extent)
    }

    fn content(&mut self, place: Place, tag: Option<&str>) -> Result<Option<Extent>, Error> {
        let extent = match self.scanner.peek()? {
            kind @ (Kind::Plain | Kind::Quoted | Kind::Folded) => {
                let line = self.scanner.line();
                let text = self.scanner.take();
                self.scalar(text, kind, tag, line)
            }
            Kind::OpenBracket => self.sequence(Self::flow_items)?,
            Kind::OpenBrace => self.mapping(Self::flow_entries)?,
            Kind::BlockSequence if place != Place::Flow => self.sequence(Self::indented_items)?,
            Kind::BlockMapping if place != Place::Flow => self.mapping(Self::block_entries)?,
            Kind::Dash if place == Place::BlockEntry => self.sequence(Self::unindented_items)?,
            _ => return Ok(None),
        };
        Ok(Some(extent))
    }

    fn scalar(&mut self, text: Text, kind: Kind, tag: Option<&str>, line: u32) -> Extent {
        let written = text.get(self.scanner.source());
        let extent = Extent { bytes: NODE_BYTES + written.len(), height: 0 };
        let cell = match tag {
            None if kind == Kind::Quoted => Cell::Str(text),
            None if kind == Kind::Folded => Cell::Folded(text),
            None if written == "<<" => Cell::MergeKey,
            None => Cell::Plain(text),
            Some(tag) => tags::apply(tag, written).unwrap_or_else(|problem| {
                self.reject(line, problem);
                Cell::Plain(Text::EMPTY)
            }),
        };
        if matches!(cell, Cell::MergeKey) {
            self.keep_everything();
        }
        self.cells.push(cell);
        extent
    }

    fn alias(&mut self) -> Result<Extent, Error> {
        let line = self.scanner.line();
        let name = self.scanner.take();
        let name = name.get(self.scanner.source());
        let problem = match self.anchors.get(name).copied() {
            None => Problem::UnknownAnchor(name.into()),
            Some(Anchor { extent: None, .. }) => Problem::Meaning("an anchor contains itself"),
            Some(Anchor { cell, extent: Some(extent) }) => {
                self.alias_bytes = self.alias_bytes.saturating_add(extent.bytes);
                if self.alias_bytes > MAX_ALIAS_BYTES {
                    Problem::TooManyAliases
                } else if self.depth + extent.height > MAX_DEPTH {
                    Problem::TooDeep
                } else {
                    self.cells.push(Cell::Alias { target: cell });
                    return Ok(extent);
                }
            }
        };
        Err(Error::new(line, problem))
    }

    /// JSON has no infinities, so they can only be keys.
    fn check_value(&mut self, cell: usize, line: u32) {
        let may_be_float = match &self.cells[cell] {
            Cell::Plain(text) => text.get(self.scanner.source()).starts_with(['.', '+', '-']),
            other => matches!(other, Cell::Tagged(_) | Cell::Alias { .. }),
        };
        if may_be_float
            && matches!(self.node_at(cell).content(), Content::Scalar(Scalar::Float(value)) if !value.is_finite())
        {
            self.reject(line, "JSON cannot hold .inf or .nan");
        }
    }
}
