//! The syntax tree, laid out flat: each node is followed by its descendants.
//!
//! Parsing a chart then costs one allocation a file, and text and names stay in the source.

use crate::function::FunctionId;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Node {
    pub(crate) kind: Kind,
    /// Where it starts in the source.
    pub(crate) at: u32,
    pub(crate) descendants: u32,
}

/// A `len` counts the bytes of source from the node's start.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// Statements. One that is itself a statement is a definition, and does nothing there.
    Block,
    Text {
        len: u32,
    },
    /// Pairs of a pipeline and a block, then perhaps an `else` block.
    If,
    /// Shaped like `If`.
    With,
    /// A pipeline, a block, then perhaps an `else` block.
    Range {
        key: Slot,
        element: Slot,
    },
    Break,
    Continue,
    /// The name, then perhaps a pipeline.
    Template,
    /// Commands. As a statement it prints its value, unless it stores it in `target`.
    Pipeline {
        target: Slot,
    },

    // The operands. The children of one that starts a command are the arguments.
    Call(FunctionId),
    And,
    Or,
    Dot,
    /// `.a.b`
    Field {
        len: u32,
    },
    /// `$x` or `$x.a.b`
    Variable {
        slot: Slot,
        len: u32,
    },
    /// The `.a.b` of `(pipeline).a.b`. What it follows is an extra first child.
    Chain {
        len: u32,
    },
    Nil,
    Bool(bool),
    Int(i32),
    /// A string without escapes, with its quotes.
    Quoted {
        len: u32,
    },
    /// An index into the template's constants.
    Constant(u32),
}

/// A variable's position in the frame of its template.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Slot(pub(crate) u16);

impl Slot {
    /// No variable.
    pub(crate) const NONE: Self = Self(u16::MAX);
    /// A variable that Go's parser accepts, but that does not exist when the action runs.
    pub(crate) const UNDEFINED: Self = Self(u16::MAX - 1);
}

/// A node with its children.
#[derive(Clone, Copy)]
pub(crate) struct Tree<'t> {
    pub(crate) kind: Kind,
    pub(crate) at: u32,
    pub(crate) children: Children<'t>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Children<'t>(&'t [Node]);

impl<'t> Children<'t> {
    pub(super) fn new(nodes: &'t [Node]) -> Self {
        Self(nodes)
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0.is_empty()
    }
}

impl<'t> Iterator for Children<'t> {
    type Item = Tree<'t>;

    #[inline]
    fn next(&mut self) -> Option<Tree<'t>> {
        let (node, rest) = self.0.split_first()?;
        let (descendants, siblings) = rest.split_at_checked(node.descendants as usize)?;
        self.0 = siblings;
        Some(Tree { kind: node.kind, at: node.at, children: Self(descendants) })
    }
}
