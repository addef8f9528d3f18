//! Evaluates pipelines, operands, fields and calls.

use smallvec::SmallVec;

use super::{Executor, Frame, Operand, detached, missing};
use crate::syntax::{Children, Kind, Slot, Tree};
use crate::{Error, Function, Result, Str, Value};

/// Following a byte of a path takes about as long as copying this many.
const PATH_COST: usize = 4;

/// What a command gives to its first operand.
#[derive(Default)]
struct Arguments<'t> {
    written: Children<'t>,
    /// The value of the previous command, which comes last.
    piped: Option<Value>,
}

impl Arguments<'_> {
    #[inline]
    fn is_empty(&self) -> bool {
        self.written.is_empty() && self.piped.is_none()
    }
}

impl<'t> Frame<'t> {
    #[inline]
    pub(super) fn span(&self, at: u32, len: u32) -> &'t [u8] {
        &self.source[at as usize..][..len as usize]
    }
}

impl Executor<'_> {
    pub(super) fn pipeline(
        &mut self,
        frame: &Frame<'_>,
        pipeline: Tree<'_>,
        dot: &Operand,
    ) -> Result<Value> {
        let mut piped = None;
        for command in pipeline.children {
            piped = Some(self.command(frame, command, piped, dot)?.unwrap_or_default());
        }
        let value = piped.unwrap_or_default();
        if let Kind::Pipeline { target } = pipeline.kind {
            self.store(frame, target, || detached(value.clone()))?;
        }
        Ok(value)
    }

    #[inline]
    pub(super) fn store(
        &mut self,
        frame: &Frame<'_>,
        slot: Slot,
        value: impl FnOnce() -> Operand,
    ) -> Result<()> {
        match slot {
            Slot::NONE => {}
            Slot::UNDEFINED => {
                return Err(Error::new("undefined variable: declare it with := first"));
            }
            Slot(index) => self.variables[frame.base + usize::from(index)] = value(),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn operand(
        &mut self,
        frame: &Frame<'_>,
        operand: Tree<'_>,
        dot: &Operand,
    ) -> Result<Operand> {
        match operand.kind {
            Kind::Nil => Ok(None),
            _ => self.command(frame, operand, None, dot),
        }
    }

    #[inline]
    fn command(
        &mut self,
        frame: &Frame<'_>,
        command: Tree<'_>,
        piped: Option<Value>,
        dot: &Operand,
    ) -> Result<Operand> {
        self.evaluate(frame, command, piped, dot).map_err(|error| error.at(command.at))
    }

    fn evaluate(
        &mut self,
        frame: &Frame<'_>,
        command: Tree<'_>,
        piped: Option<Value>,
        dot: &Operand,
    ) -> Result<Operand> {
        self.budget.step(1)?;
        let at = command.at;
        let mut arguments = Arguments { written: command.children, piped };
        match command.kind {
            Kind::Call(id) => {
                self.apply(frame, frame.template.functions.get(id), None, arguments, dot).map(Some)
            }
            Kind::And => self.short_circuit(frame, false, arguments, dot),
            Kind::Or => self.short_circuit(frame, true, arguments, dot),
            Kind::Field { len } => {
                let path = frame.span(at, len);
                self.budget.scan(path.len() * PATH_COST)?;
                self.select(frame, dot.clone(), path, arguments, dot)
            }
            Kind::Variable { slot, len } => {
                let text = frame.span(at, len);
                if slot == Slot::UNDEFINED {
                    return Err(Error::new(format_args!(
                        "undefined variable: {}",
                        Str::from(text)
                    )));
                }
                self.budget.scan(text.len() * PATH_COST)?;
                let variable = self.variables[frame.base + usize::from(slot.0)].clone();
                self.select(frame, variable, text, arguments, dot)
            }
            Kind::Chain { len } => {
                let receiver = match arguments.written.next() {
                    Some(receiver) => self.operand(frame, receiver, dot)?,
                    None => None,
                };
                self.budget.scan(len as usize * PATH_COST)?;
                self.select(frame, receiver, frame.span(at, len), arguments, dot)
            }
            Kind::Pipeline { .. } if arguments.piped.is_none() => {
                self.nested(|this| this.pipeline(frame, command, dot)).map(detached)
            }
            _ if !arguments.is_empty() => Err(not_a_function()),
            Kind::Dot => Ok(dot.clone()),
            Kind::Bool(value) => Ok(Some(value.into())),
            Kind::Int(number) => Ok(Some(Value::Int(number.into()))),
            Kind::Quoted { len } => {
                let inside_quotes = at as usize + 1..(at + len) as usize - 1;
                Ok(Some(frame.template.source.slice(inside_quotes).into()))
            }
            Kind::Constant(index) => frame.template.constants[index as usize].value().map(Some),
            _ => Err(Error::new("nil is not a command")),
        }
    }

    /// `and` and `or`: the first operand whose truth is `decisive`, or else the last.
    fn short_circuit(
        &mut self,
        frame: &Frame<'_>,
        decisive: bool,
        arguments: Arguments<'_>,
        dot: &Operand,
    ) -> Result<Operand> {
        if arguments.is_empty() {
            let name = if decisive { "or" } else { "and" };
            return Err(Error::new(format_args!(
                "wrong number of args for {name}: want at least 1 got 0"
            )));
        }
        let mut last = None;
        for operand in arguments.written {
            last = self.operand(frame, operand, dot)?;
            if last.as_ref().is_some_and(Value::is_true) == decisive {
                return Ok(last);
            }
        }
        Ok(arguments.piped.or(last))
    }

    /// Follows the fields of `path` from `receiver`. What precedes the first dot is a variable's
    /// name. The arguments go to the last field, which must then be a method.
    fn select(
        &mut self,
        frame: &Frame<'_>,
        mut receiver: Operand,
        path: &[u8],
        mut arguments: Arguments<'_>,
        dot: &Operand,
    ) -> Result<Operand> {
        let mut end = next_dot(path, 0);
        if end == path.len() && !arguments.is_empty() {
            return Err(not_a_function());
        }
        // The value and the name that gave `receiver`, for the error if that is nil.
        let mut origin: Option<(Value, &[u8])> = None;
        while end < path.len() {
            let start = end + 1;
            end = next_dot(path, start);
            let name = &path[start..end];
            let Some(value) = receiver else { return Ok(None) };
            if value.is_nil() {
                return Err(missing::error(&self.root, origin, &path[..start - 1], name));
            }
            let is_last = end == path.len();
            receiver = Some(match value.method(name) {
                Some(method) => {
                    let given =
                        if is_last { std::mem::take(&mut arguments) } else { Arguments::default() };
                    self.apply(frame, method, Some(value.clone()), given, dot)?
                }
                None => field(&value, name, is_last && !arguments.is_empty())?,
            });
            origin = Some((value, name));
        }
        Ok(receiver)
    }

    /// Evaluates the arguments and calls a function, or a method of `receiver`.
    fn apply(
        &mut self,
        frame: &Frame<'_>,
        function: &'static Function,
        receiver: Option<Value>,
        arguments: Arguments<'_>,
        dot: &Operand,
    ) -> Result<Value> {
        let mut values = SmallVec::<[Value; 6]>::new();
        if let Some(receiver) = receiver {
            values.push(receiver);
        }
        let mut count = 0;
        for written in arguments.written {
            let param = function.param(count);
            let mut operand = self.operand(frame, written, dot)?;
            if matches!(written.kind, Kind::Int(_) | Kind::Constant(_)) {
                operand = operand.map(|constant| param.convert_constant(constant));
            }
            values.push(self.argument(param, operand).map_err(|error| error.at(written.at))?);
            count += 1;
        }
        if let Some(piped) = arguments.piped {
            values.push(self.argument(function.param(count), detached(piped))?);
            count += 1;
        }
        function.check_count(count)?;
        self.invoke(function, &values)
    }
}

#[inline]
fn next_dot(path: &[u8], from: usize) -> usize {
    path[from..].iter().position(|&b| b == b'.').map_or(path.len(), |len| from + len)
}

#[inline]
fn field(value: &Value, name: &[u8], has_arguments: bool) -> Result<Value> {
    let found = match value {
        Value::Map(map) => Some(map.get(name).unwrap_or_else(map.ty().zero)),
        Value::Object(object) => object.field(name),
        _ => None,
    };
    match found {
        Some(found) if !has_arguments => Ok(found),
        Some(_) => {
            Err(Error::new(format_args!("{} is not a method but has arguments", Str::from(name))))
        }
        None => Err(Error::new(format_args!(
            "can't evaluate field {} in type {}",
            Str::from(name),
            value.type_name()
        ))),
    }
}

fn not_a_function() -> Error {
    Error::new("can't give argument to non-function")
}
