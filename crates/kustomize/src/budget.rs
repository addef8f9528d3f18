//! Bounds on what a small input can grow into.

use std::cell::Cell;
use std::rc::Rc;

use pawl_yaml::MAX_DEPTH;

use crate::error::Problem;
use crate::node::Node;

const MAX_MIB: usize = 512;

/// What a value costs besides its text.
pub(crate) const NODE_BYTES: usize = 96;

/// What a map with any entry costs besides: it takes room for eleven at once.
pub(crate) const MAP_BYTES: usize = 544;

/// Is asked before a build takes so many more bytes of memory. The build fails if it says no.
pub type Quota = Rc<dyn Fn(usize) -> bool>;

/// Counts all that is read, copied or added. Nothing is given back.
#[derive(Default)]
pub(crate) struct Budget {
    spent: Cell<usize>,
    quota: Option<Quota>,
}

impl Budget {
    pub(crate) fn new(quota: Option<Quota>) -> Self {
        Self { spent: Cell::new(0), quota }
    }

    pub(crate) fn spend(&self, bytes: usize) -> Result<(), Problem> {
        self.spent.set(self.spent.get().saturating_add(bytes));
        if self.spent.get() > MAX_MIB << 20 {
            return Err(Problem::Limit(MAX_MIB, "MiB of data read, copied or added"));
        }
        match &self.quota {
            Some(quota) if !quota(bytes) => Err(Problem::Invalid("there is no memory for it")),
            _ => Ok(()),
        }
    }

    /// Pays for a copy of `node` that is put `depth` levels below the top of an object.
    pub(crate) fn place(&self, node: &Node, depth: usize) -> Result<(), Problem> {
        check_depth(depth)?;
        self.spend(NODE_BYTES)?;
        match node {
            Node::Scalar(scalar) => self.spend(scalar.text.len()),
            Node::List(items) => items.iter().try_for_each(|item| self.place(item, depth + 1)),
            Node::Map(fields) => {
                self.spend(fields.len().min(1) * MAP_BYTES)?;
                fields.iter().try_for_each(|(key, value)| {
                    self.spend(key.len())?;
                    self.place(value, depth + 1)
                })
            }
        }
    }
}

pub(crate) fn check_depth(depth: usize) -> Result<(), Problem> {
    if depth > MAX_DEPTH { Err(Problem::Limit(MAX_DEPTH, "levels in an object")) } else { Ok(()) }
}
