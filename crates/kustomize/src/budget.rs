//! Bounds on what a small input can grow into.

use std::cell::Cell;

use pawl_yaml::MAX_DEPTH;

use crate::error::Problem;
use crate::node::Node;

const MAX_MIB: usize = 512;

/// What a value costs besides its text.
pub(crate) const NODE_BYTES: usize = 96;

/// Counts all that is read, copied or added. Nothing is given back.
#[derive(Default)]
pub(crate) struct Budget(Cell<usize>);

impl Budget {
    pub(crate) fn spend(&self, bytes: usize) -> Result<(), Problem> {
        self.0.set(self.0.get().saturating_add(bytes));
        if self.0.get() > MAX_MIB << 20 {
            return Err(Problem::Limit(MAX_MIB, "MiB of data read, copied or added"));
        }
        Ok(())
    }

    /// Pays for a copy of `node` that is put `depth` levels below the top of an object.
    pub(crate) fn place(&self, node: &Node, depth: usize) -> Result<(), Problem> {
        check_depth(depth)?;
        self.spend(NODE_BYTES)?;
        match node {
            Node::Scalar(scalar) => self.spend(scalar.text.len()),
            Node::List(items) => items.iter().try_for_each(|item| self.place(item, depth + 1)),
            Node::Map(fields) => fields.iter().try_for_each(|(key, value)| {
                self.spend(key.len())?;
                self.place(value, depth + 1)
            }),
        }
    }
}

pub(crate) fn check_depth(depth: usize) -> Result<(), Problem> {
    if depth > MAX_DEPTH { Err(Problem::Limit(MAX_DEPTH, "levels in an object")) } else { Ok(()) }
}
