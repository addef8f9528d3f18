//! Runs statements: text, printing, branches, loops and template calls.

use super::{Executor, Frame, Operand, detached};
use crate::meter::Held;
use crate::syntax::{Children, Kind, Slot, Tree};
use crate::{Error, Result, Value, format};

/// How a block ended.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Flow {
    Finished,
    Break,
    Continue,
}

impl Executor<'_> {
    pub(super) fn block(
        &mut self,
        frame: &Frame<'_>,
        statements: Children<'_>,
        dot: &Operand,
    ) -> Result<Flow> {
        self.nested(|this| {
            for statement in statements {
                match this.statement(frame, statement, dot) {
                    Ok(Flow::Finished) => {}
                    Ok(jump) => return Ok(jump),
                    Err(error) => return Err(error.at(statement.at)),
                }
            }
            Ok(Flow::Finished)
        })
    }

    #[inline]
    fn statement(&mut self, frame: &Frame<'_>, statement: Tree<'_>, dot: &Operand) -> Result<Flow> {
        self.budget.step(1)?;
        match statement.kind {
            Kind::Text { len } => self.write(frame.span(statement.at, len))?,
            Kind::Pipeline { target } => {
                let value = self.pipeline(frame, statement, dot)?;
                if target == Slot::NONE {
                    self.print(&value)?;
                }
            }
            Kind::If | Kind::With => return self.conditional(frame, statement, dot),
            Kind::Range { key, element } => {
                return self.range(frame, [key, element], statement.children, dot);
            }
            Kind::Break => return Ok(Flow::Break),
            Kind::Continue => return Ok(Flow::Continue),
            Kind::Template => self.template_call(frame, statement.children, dot)?,
            _definition => {}
        }
        Ok(Flow::Finished)
    }

    #[inline]
    fn write(&mut self, text: &[u8]) -> Result<()> {
        self.budget.scan(text.len())?;
        // Twice, because the output is copied once more when its template returns.
        self.budget.reserve(2 * (self.output.len() + text.len()))?;
        self.output.extend_from_slice(text);
        Ok(())
    }

    fn print(&mut self, value: &Value) -> Result<()> {
        match value {
            Value::String(text) => self.write(text),
            other => format::print_action(&mut self.output, other, &self.budget),
        }
    }

    fn conditional(
        &mut self,
        frame: &Frame<'_>,
        statement: Tree<'_>,
        dot: &Operand,
    ) -> Result<Flow> {
        let mut parts = statement.children;
        while let Some(part) = parts.next() {
            let Some(branch) = parts.next() else { return self.block(frame, part.children, dot) };
            let value = self.pipeline(frame, part, dot)?;
            if !value.is_true() {
                continue;
            }
            return match statement.kind {
                Kind::With => self.block(frame, branch.children, &Some(value)),
                _ => self.block(frame, branch.children, dot),
            };
        }
        Ok(Flow::Finished)
    }

    fn range(
        &mut self,
        frame: &Frame<'_>,
        variables: [Slot; 2],
        mut parts: Children<'_>,
        dot: &Operand,
    ) -> Result<Flow> {
        let (Some(pipeline), Some(body)) = (parts.next(), parts.next()) else {
            return Ok(Flow::Finished);
        };
        let collection = self.pipeline(frame, pipeline, dot)?;
        // Until the first round, and so in `else`, the variables hold the collection itself.
        for slot in variables {
            self.store(frame, slot, || detached(collection.clone()))?;
        }
        let ran = self.iterate(frame, variables, body.children, &collection)?;
        match parts.next() {
            // Go ends only this loop on a `break` in its `else`, but passes a `continue` outwards.
            Some(otherwise) if !ran => match self.block(frame, otherwise.children, dot)? {
                Flow::Continue => Ok(Flow::Continue),
                Flow::Finished | Flow::Break => Ok(Flow::Finished),
            },
            _ => Ok(Flow::Finished),
        }
    }

    /// Runs `body` for each element, and returns whether there was any.
    fn iterate(
        &mut self,
        frame: &Frame<'_>,
        [key_slot, element_slot]: [Slot; 2],
        body: Children<'_>,
        collection: &Value,
    ) -> Result<bool> {
        let run = |this: &mut Self, elements: &mut dyn Iterator<Item = (Value, Value)>| {
            let mut ran = false;
            for (key, element) in elements {
                ran = true;
                this.budget.step(1)?;
                let dot = Some(element);
                this.store(frame, key_slot, || Some(key))?;
                this.store(frame, element_slot, || dot.clone())?;
                if this.block(frame, body, &dot)? == Flow::Break {
                    break;
                }
            }
            Ok(ran)
        };
        let indexes = (0..).map(Value::Int);
        match *collection {
            Value::Nil => Ok(false),
            Value::List(ref list) => run(self, &mut indexes.zip(list.iter().cloned())),
            Value::Bytes(ref bytes) => {
                run(self, &mut indexes.zip(bytes.iter().map(|&b| Value::Uint8(b))))
            }
            Value::Map(ref map) => {
                let entries = map.snapshot();
                let _held = Held::new(size_of_val(entries.as_slice()));
                self.budget.settle()?;
                run(self, &mut entries.into_iter().map(|(key, value)| (key.into(), value)))
            }
            Value::Object(ref object) if let Some(entries) = object.entries() => {
                run(self, &mut entries.iter().cloned())
            }
            Value::Int(_) | Value::Int64(_) | Value::Uint8(_) | Value::Uint64(_)
                if key_slot != Slot::NONE =>
            {
                Err(Error::new("can't use a number to iterate over more than one variable"))
            }
            Value::Int(count) => run(self, &mut indexes.zip((0..count).map(Value::Int))),
            Value::Int64(count) => run(self, &mut indexes.zip((0..count).map(Value::Int64))),
            Value::Uint8(count) => run(self, &mut indexes.zip((0..count).map(Value::Uint8))),
            Value::Uint64(count) => run(self, &mut indexes.zip((0..count).map(Value::Uint64))),
            _ => Err(Error::new(format_args!(
                "range can't iterate over a {}",
                collection.type_name()
            ))),
        }
    }

    fn template_call(
        &mut self,
        frame: &Frame<'_>,
        parts: Children<'_>,
        dot: &Operand,
    ) -> Result<()> {
        let mut operands = [Value::Nil, Value::Nil];
        for (operand, part) in operands.iter_mut().zip(parts) {
            *operand = self.operand(frame, part, dot)?.unwrap_or_default();
        }
        let [name, data] = operands;
        self.run_named(name.as_str().map_or(&[], |name| name), data)
    }
}
