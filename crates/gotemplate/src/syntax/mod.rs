//! Parsed templates.

mod action;
mod literal;
mod node;
mod parser;
mod scope;

use foldhash::HashMap;

pub(crate) use literal::Constant;
pub(crate) use node::{Children, Kind, Node, Slot, Tree};

use crate::meter::Held;
use crate::{Functions, Limit, Result, Str};

/// Keeps every offset within the 32 bits that a node has for it.
const MAX_SOURCE: usize = 64 << 20;

/// One parsed file, with the templates that it defines. Immutable, and shareable between threads.
#[derive(Debug)]
pub struct Template {
    pub(crate) source: Str,
    pub(crate) functions: Functions,
    /// Literals that do not fit in a node.
    pub(crate) constants: Vec<Constant>,
    nodes: Vec<Node>,
    root: Body,
    definitions: HashMap<Str, Body>,
    _held: Held,
}

/// The top level of a file, or one `define` or `block`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Body {
    /// The index of its [`Kind::Block`].
    node: u32,
    /// How many variables it needs at one time, `$` included.
    pub(crate) slots: u16,
    /// Whether it holds nothing but white space.
    pub(crate) blank: bool,
}

impl Template {
    /// Parses a file. `name` is only for errors: [`Set::add`](crate::Set::add) names a template.
    pub fn parse(name: &str, source: impl Into<Str>, functions: &Functions) -> Result<Self> {
        let source = source.into();
        Self::parse_unnamed(&source, functions).map_err(|e| e.leaving(Some(&name.into()), &source))
    }

    pub(crate) fn parse_unnamed(source: &Str, functions: &Functions) -> Result<Self> {
        if source.len() > MAX_SOURCE {
            return Err(Limit::SourceSize(MAX_SOURCE).into());
        }
        let mut parser = parser::Parser::new(source, functions);
        let root = parser.file()?;
        let parser::Parser { mut nodes, constants, definitions, .. } = parser;
        nodes.shrink_to_fit();
        let mut template = Self {
            source: source.clone(),
            functions: functions.clone(),
            constants,
            nodes,
            root,
            definitions,
            _held: Held::new(0),
        };
        template._held = Held::new(template.syntax_size());
        Ok(template)
    }

    /// Roughly how many bytes it takes, with its source.
    pub fn size(&self) -> usize {
        self.source.len() + self.syntax_size()
    }

    fn syntax_size(&self) -> usize {
        size_of::<Self>()
            + size_of_val(self.nodes.as_slice())
            + self.constants.capacity() * size_of::<Constant>()
            + self.definitions.capacity() * size_of::<(Str, Body)>()
    }

    pub(crate) fn root(&self) -> Body {
        self.root
    }

    pub(crate) fn definitions(&self) -> impl ExactSizeIterator<Item = (&Str, Body)> {
        self.definitions.iter().map(|(name, body)| (name, *body))
    }

    pub(crate) fn definition(&self, name: &[u8]) -> Option<Body> {
        self.definitions.get(name).copied()
    }

    pub(crate) fn statements(&self, body: Body) -> Children<'_> {
        let from_block = self.nodes.get(body.node as usize..).unwrap_or_default();
        Children::new(from_block).next().map(|block| block.children).unwrap_or_default()
    }
}
