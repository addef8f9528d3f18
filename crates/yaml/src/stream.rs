//! Reads a huge document one subtree at a time.

use serde_json::Value;

use crate::{Content, Error, Node, Reader, Scalars};

/// One step from a collection to a value in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PathSegment {
    /// An entry of a map.
    Key(String),
    /// An item of a list.
    Index(usize),
}

/// Calls `visit` for each value that is `depth` steps below the root of the first document, and for
/// each scalar above that depth, without holding the whole tree.
///
/// Values come in the order of the text, so a duplicate key is seen twice, and some values may have
/// been visited when an error is returned.
pub fn for_each_at_depth(
    bytes: &[u8],
    depth: usize,
    scalars: Scalars,
    mut visit: impl FnMut(&[PathSegment], Value),
) -> Result<(), Error> {
    for_each_node_at_depth(bytes, depth, |path, node| visit(path, node.to_json(scalars)))
}

/// Like [`for_each_at_depth`], but leaves it to `visit` to copy a value.
pub fn for_each_node_at_depth(
    bytes: &[u8],
    depth: usize,
    mut visit: impl FnMut(&[PathSegment], Node<'_>),
) -> Result<(), Error> {
    let mut reader = Reader::new(bytes)?.with_tap(Tap::new(depth, &mut visit));
    reader.next_document()?;
    reader.finish_tap();
    Ok(())
}

type Visit<'a> = &'a mut dyn FnMut(&[PathSegment], Node<'_>);

/// Takes values from the reader as they are finished.
pub(crate) struct Tap<'a> {
    depth: usize,
    path: Vec<PathSegment>,
    kept_cells: usize,
    visit: Visit<'a>,
}

impl<'a> Tap<'a> {
    fn new(depth: usize, visit: Visit<'a>) -> Self {
        Self { depth, path: Vec::new(), kept_cells: 0, visit }
    }

    pub(crate) fn reaches(&self, depth: usize) -> bool {
        depth <= self.depth
    }

    /// Protects the first `count` cells, which aliases may refer to.
    pub(crate) fn keep_cells(&mut self, count: usize) {
        self.kept_cells = count;
    }

    pub(crate) fn enter(&mut self, segment: PathSegment) {
        self.path.push(segment);
    }

    /// Visits the value entered last. Gives the number of cells that must stay.
    pub(crate) fn leave(&mut self, node: Node<'_>) -> usize {
        match node.content() {
            Content::Sequence(items) if self.path.len() < self.depth => {
                for (index, item) in items.enumerate() {
                    self.enter(PathSegment::Index(index));
                    self.leave(item);
                }
            }
            Content::Mapping(_) if self.path.len() < self.depth => self.visit_merged(node),
            _ => (self.visit)(&self.path, node),
        }
        self.path.pop();
        self.kept_cells
    }

    pub(crate) fn visit_merged(&mut self, maps: Node<'_>) {
        maps.for_each_merged(&mut |key, value| {
            self.enter(PathSegment::Key(key.into_owned()));
            self.leave(value);
        });
    }
}
