//! A parsed document: a flat list of nodes, in which each collection precedes its contents.

use std::borrow::Cow;

use crate::Scalar;
use crate::scan::Text;

#[derive(Debug)]
pub(crate) enum Cell {
    /// Unquoted and untagged, so its text decides its type.
    Plain(Text),
    Str(Text),
    Folded(Text),
    Tagged(Scalar<'static>),
    MergeKey,
    Alias {
        target: usize,
    },
    Sequence {
        end: usize,
        is_flow: bool,
    },
    Mapping {
        end: usize,
        is_flow: bool,
    },
}

/// A value in a document. It has been checked, so it can be walked without errors.
#[derive(Debug, Clone, Copy)]
pub struct Node<'a> {
    source: &'a str,
    cells: &'a [Cell],
    index: usize,
}

/// What a [`Node`] holds.
#[derive(Debug)]
pub enum Content<'a> {
    /// A single value.
    Scalar(Scalar<'a>),
    /// A list.
    Sequence(Items<'a>),
    /// A map.
    Mapping(Mapping<'a>),
}

impl<'a> Node<'a> {
    pub(crate) fn new(source: &'a str, cells: &'a [Cell], index: usize) -> Self {
        match cells[index] {
            Cell::Alias { target } => Self { source, cells, index: target },
            _ => Self { source, cells, index },
        }
    }

    /// The node's value, with aliases followed.
    pub fn content(self) -> Content<'a> {
        let items =
            |end| Items { source: self.source, cells: self.cells, next: self.index + 1, end };
        match &self.cells[self.index] {
            Cell::Plain(text) => Content::Scalar(Scalar::resolve(text.get(self.source))),
            Cell::Str(text) | Cell::Folded(text) => {
                Content::Scalar(Scalar::Str(text.get(self.source)))
            }
            Cell::Tagged(scalar) => Content::Scalar(*scalar),
            Cell::MergeKey => Content::Scalar(Scalar::Str("<<")),
            Cell::Alias { target } => Self { index: *target, ..self }.content(),
            Cell::Sequence { end, .. } => Content::Sequence(items(*end)),
            Cell::Mapping { end, .. } => Content::Mapping(Mapping(items(*end))),
        }
    }

    /// How an unquoted scalar was written.
    pub fn plain_text(self) -> Option<&'a str> {
        match &self.cells[self.index] {
            Cell::Plain(text) => Some(text.get(self.source)),
            _ => None,
        }
    }

    /// Where the node starts in what [`decode_text`](crate::decode_text) makes of the text. For a
    /// collection, that is its first scalar. Empty and escaped scalars have no known place.
    pub fn offset(self) -> Option<usize> {
        let end = match self.cells[self.index] {
            Cell::Sequence { end, .. } | Cell::Mapping { end, .. } => end,
            _ => self.index + 1,
        };
        self.cells[self.index..end].iter().find_map(|cell| match cell {
            Cell::Plain(Text::Span(start, end)) | Cell::Str(Text::Span(start, end)) if *end > 0 => {
                Some(*start as usize)
            }
            _ => None,
        })
    }

    /// Whether this is a string that was written after `>`.
    pub fn is_folded(self) -> bool {
        matches!(self.cells[self.index], Cell::Folded(_))
    }

    /// Whether this is a collection in brackets or braces.
    pub fn is_flow(self) -> bool {
        let cell = &self.cells[self.index];
        matches!(cell, Cell::Sequence { is_flow: true, .. } | Cell::Mapping { is_flow: true, .. })
    }

    /// Whether this is the key `<<`.
    pub fn is_merge_key(self) -> bool {
        matches!(self.cells[self.index], Cell::MergeKey)
    }

    /// The node as a key. Go-yaml v3, unlike v2, leaves an unquoted key as it is written.
    pub fn key_text_v3(self) -> Cow<'a, str> {
        self.plain_text().map_or_else(|| self.key_text(), Cow::Borrowed)
    }

    pub(crate) fn key_text(self) -> Cow<'a, str> {
        match self.content() {
            Content::Scalar(scalar) => scalar.to_text(),
            Content::Sequence(_) | Content::Mapping(_) => Cow::Borrowed(""),
        }
    }

    /// Visits the entries that this node adds as the value of `<<`.
    pub(crate) fn for_each_merged(self, visit: &mut dyn FnMut(Cow<'a, str>, Node<'a>)) {
        match self.content() {
            Content::Mapping(mapping) => mapping.for_each(visit),
            // Of several maps the first wins, so it is visited last.
            Content::Sequence(items) => {
                let maps: Vec<_> = items.collect();
                maps.into_iter().rev().for_each(|map| map.for_each_merged(visit));
            }
            Content::Scalar(_) => {}
        }
    }
}

/// The items of a list.
#[derive(Debug, Clone)]
pub struct Items<'a> {
    source: &'a str,
    cells: &'a [Cell],
    next: usize,
    end: usize,
}

impl<'a> Iterator for Items<'a> {
    type Item = Node<'a>;

    fn next(&mut self) -> Option<Node<'a>> {
        let index = self.next;
        self.next = match self.cells[..self.end].get(index)? {
            Cell::Sequence { end, .. } | Cell::Mapping { end, .. } => *end,
            _ => index + 1,
        };
        Some(Node::new(self.source, self.cells, index))
    }
}

/// The entries of a map.
#[derive(Debug, Clone)]
pub struct Mapping<'a>(Items<'a>);

impl<'a> Mapping<'a> {
    /// The keys and values as they are written, with nothing merged.
    pub fn entries(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> {
        let mut items = self.0;
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    /// Visits the entries, merged ones included. A key can recur; its last value counts.
    pub fn for_each(self, mut visit: impl FnMut(Cow<'a, str>, Node<'a>)) {
        let mut items = self.0;
        loop {
            let is_merge = matches!(items.cells.get(items.next), Some(Cell::MergeKey));
            let (Some(key), Some(value)) = (items.next(), items.next()) else { return };
            if is_merge {
                value.for_each_merged(&mut visit);
            } else {
                visit(key.key_text(), value);
            }
        }
    }
}
