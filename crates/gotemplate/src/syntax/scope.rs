//! Gives each variable a slot while parsing, so that running never looks one up by name.

use super::Slot;
use crate::{Limit, Result};

const MAX_VARIABLES: usize = 4096;

/// The variables of one template body that are in scope. A variable's index is its slot.
pub(super) struct Scope<'s> {
    variables: Vec<Variable<'s>>,
    /// Where the variables of the innermost block begin.
    block_start: usize,
    most: usize,
}

struct Variable<'s> {
    name: &'s [u8],
    /// Go's parser also knows names that have no value at run time: those of an `if` in its
    /// `else`, and a variable inside its own declaration.
    has_value: bool,
}

/// What [`Scope::enter`] saves.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    len: usize,
    block_start: usize,
}

impl<'s> Scope<'s> {
    pub(super) fn new() -> Self {
        Self { variables: vec![Variable { name: b"$", has_value: true }], block_start: 0, most: 1 }
    }

    pub(super) fn slots(&self) -> u16 {
        self.most as u16
    }

    pub(super) fn enter(&mut self) -> Mark {
        let len = self.variables.len();
        Mark { len, block_start: std::mem::replace(&mut self.block_start, len) }
    }

    /// Ends a branch. Its names stay known until the whole `if`, `with` or `range` ends.
    pub(super) fn leave_branch(&mut self, mark: Mark) {
        self.variables.iter_mut().skip(mark.len).for_each(|variable| variable.has_value = false);
        self.block_start = mark.block_start;
    }

    pub(super) fn leave(&mut self, mark: Mark) {
        self.variables.truncate(mark.len);
        self.block_start = mark.block_start;
    }

    /// The slot that a use of `name` refers to, or `None` if the name is unknown.
    pub(super) fn resolve(&self, name: &[u8]) -> Option<Slot> {
        let mut found = None;
        for (index, variable) in self.variables.iter().enumerate().rev() {
            if variable.name == name {
                if variable.has_value {
                    return Some(Slot(index as u16));
                }
                found = Some(Slot::UNDEFINED);
            }
        }
        found
    }

    /// Finds room for `name :=`. It takes effect with [`Scope::initialize`].
    pub(super) fn declare(&mut self, name: &'s [u8]) -> Result<Slot> {
        let in_block = self.variables.iter().skip(self.block_start).position(|v| v.name == name);
        if let Some(index) = in_block {
            return Ok(Slot((self.block_start + index) as u16));
        }
        let index = self.variables.len();
        if index == MAX_VARIABLES {
            return Err(Limit::Variables(MAX_VARIABLES).into());
        }
        self.variables.push(Variable { name, has_value: false });
        self.most = self.most.max(index + 1);
        Ok(Slot(index as u16))
    }

    /// The target of `name =`. Go reports an unknown one only when the action runs.
    pub(super) fn assign(&mut self, name: &'s [u8]) -> Result<Slot> {
        self.resolve(name).map_or_else(|| self.declare(name).map(|_| Slot::UNDEFINED), Ok)
    }

    pub(super) fn initialize(&mut self, slot: Slot) {
        if let Some(variable) = self.variables.get_mut(usize::from(slot.0)) {
            variable.has_value = true;
        }
    }
}
