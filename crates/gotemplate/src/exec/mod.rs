//! Runs templates.

mod expression;
mod missing;
mod statement;

use std::rc::Rc;

use foldhash::HashMap;

use crate::functions::RegexCache;
use crate::set::Entry;
use crate::value::CycleBreaker;
use crate::{
    Args, Budget, Error, Function, Functions, Limit, Limits, Param, Result, Set, Str, Template,
    Value, stack, unicode,
};

/// Blocks, parentheses and template calls that may be open at once. This bounds the stack.
const MAX_NESTING: usize = 20_000;
/// Bytes of parsed text that [`Executor::render`] keeps for the next call with the same text.
const MAX_CACHED: usize = 4 << 20;
/// The most that parsing can allocate for one byte of source.
const PARSED_BYTES_PER_BYTE: usize = 32;

/// The value of an operand. Go has two kinds of nothing: `None` is no value at all, whose fields
/// are nothing too, and `Some(Nil)` is a nil element of a list or a map, which has no fields.
type Operand = Option<Value>;

/// A value that leaves a pipeline or enters a template is no longer an element of anything.
#[inline]
fn detached(value: Value) -> Operand {
    (!value.is_nil()).then_some(value)
}

/// The template that is running.
struct Frame<'t> {
    template: &'t Template,
    source: &'t [u8],
    /// Where its variables begin in [`Executor::variables`].
    base: usize,
}

type Binding<'a> = Rc<dyn Fn(&mut Executor<'_>, Args<'_>) -> Result<Value> + 'a>;

/// One render: runs any number of templates of a [`Set`] on one [`Budget`].
///
/// Templates can make a map contain itself. So that such a map is freed, dropping the executor
/// empties every map in which a template stored a list or a map.
pub struct Executor<'a> {
    set: &'a Set,
    functions: &'a Functions,
    bindings: Vec<(&'static Function, Binding<'a>)>,
    budget: Budget,
    /// The output of all running templates; each call takes its own off the end.
    output: Vec<u8>,
    variables: Vec<Operand>,
    /// Texts being rendered whose definitions hide those of the set, innermost last.
    overlays: Vec<Rc<Template>>,
    parsed: HashMap<Str, Rc<Template>>,
    parsed_size: usize,
    calls: usize,
    nesting: usize,
    /// The data of the outermost template, from which errors trace the path of a missing value.
    root: Value,
    pub(crate) regexes: RegexCache,
    pub(crate) cycles: CycleBreaker,
    pub(crate) dns_enabled: bool,
    pub(crate) seconds_ahead: u16,
}

impl<'a> Executor<'a> {
    /// Starts a render. `functions` should be those that the set's templates were parsed with.
    pub fn new(set: &'a Set, functions: &'a Functions, limits: Limits) -> Self {
        Self::with_budget(set, functions, Budget::new(limits))
    }

    /// The same on a fresh account of the caller's making.
    pub fn with_budget(set: &'a Set, functions: &'a Functions, budget: Budget) -> Self {
        Self {
            set,
            functions,
            bindings: Vec::new(),
            budget,
            output: Vec::new(),
            variables: Vec::new(),
            overlays: Vec::new(),
            parsed: HashMap::default(),
            parsed_size: 0,
            calls: 0,
            nesting: 0,
            root: Value::Nil,
            regexes: RegexCache::default(),
            cycles: CycleBreaker::default(),
            dns_enabled: false,
            seconds_ahead: 0,
        }
    }

    /// Replaces the body of a declared function for this render, with one that can borrow state.
    pub fn bind(
        &mut self,
        name: &str,
        body: impl Fn(&mut Executor<'_>, Args<'_>) -> Result<Value> + 'a,
    ) -> Result<()> {
        self.bindings.insert(0, (self.function(name)?, Rc::new(body)));
        Ok(())
    }

    /// Lets `getHostByName` resolve names. Otherwise it gives the empty string.
    pub fn enable_dns(&mut self) {
        self.dns_enabled = true;
    }

    /// Has `now` run this far ahead of the clock.
    pub fn set_seconds_ahead(&mut self, seconds: u16) {
        self.seconds_ahead = seconds;
    }

    /// The account that functions charge their work to.
    #[inline]
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Runs a template of the set. Its output counts as memory for the rest of the render.
    pub fn execute(&mut self, name: impl AsRef<[u8]>, data: Value) -> Result<Vec<u8>> {
        self.execute_with(name, data, <[u8]>::to_vec)
    }

    /// Like [`execute`](Self::execute), but lends the output to `read`, which saves a copy.
    pub fn execute_with<T>(
        &mut self,
        name: impl AsRef<[u8]>,
        data: Value,
        read: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        self.root = data.clone();
        let run = |this: &mut Self| this.run_named(name.as_ref(), data);
        let (len, result) = self.capture(run, |output| (output.len(), read(output)))?;
        self.budget.retain(len);
        Ok(result)
    }

    /// Runs a template by name from inside a function, as Helm's `include` does.
    pub fn include(&mut self, name: &[u8], data: Value) -> Result<Str> {
        self.capture(|this| this.run_named(name, data), |output| output.into())
    }

    /// Parses and runs a text from inside a function, as Helm's `tpl` does. It can call the
    /// templates of the set, and what it defines lasts until it returns.
    pub fn render(&mut self, text: &Str, data: Value) -> Result<Str> {
        if memchr::memmem::find(text, b"{{").is_none() {
            return Ok(text.clone());
        }
        let template = self.parse_cached(text)?;
        let outer = self.overlays.len();
        if template.definitions().len() > 0 {
            self.overlays.push(Rc::clone(&template));
        }
        let entry = Entry { file: None, template: &template, body: template.root() };
        let output = self.capture(|this| this.run(entry, data), |output| output.into());
        self.overlays.truncate(outer);
        output
    }

    /// Calls a function by name. Numbers are converted as literals in a template would be.
    pub fn call(&mut self, name: &str, args: Vec<Value>) -> Result<Value> {
        self.call_with(self.function(name)?, None, args)
    }

    /// Calls a method of a host object, or of a list or map whose type has methods.
    pub fn call_method(&mut self, receiver: Value, name: &str, args: Vec<Value>) -> Result<Value> {
        let method = receiver.method(name.as_bytes()).ok_or_else(|| {
            Error::new(format_args!("{} has no method {name}", receiver.type_name()))
        })?;
        self.call_with(method, Some(receiver), args)
    }

    fn call_with(
        &mut self,
        function: &'static Function,
        receiver: Option<Value>,
        mut args: Vec<Value>,
    ) -> Result<Value> {
        function.check_count(args.len())?;
        for (index, arg) in args.iter_mut().enumerate() {
            let param = function.param(index);
            *arg = self.argument(param, detached(param.convert_constant(std::mem::take(arg))))?;
        }
        args.splice(..0, receiver);
        self.invoke(function, &args)
    }

    fn function(&self, name: &str) -> Result<&'static Function> {
        let id = self.functions.id(name.as_bytes());
        id.map(|id| self.functions.get(id))
            .ok_or_else(|| Error::new(format_args!("function {name:?} not defined")))
    }

    fn parse_cached(&mut self, text: &Str) -> Result<Rc<Template>> {
        if let Some(template) = self.parsed.get(text) {
            return Ok(Rc::clone(template));
        }
        self.budget.reserve(text.len().saturating_mul(PARSED_BYTES_PER_BYTE))?;
        let template = Template::parse_unnamed(text, self.functions);
        let template = Rc::new(template.map_err(|error| error.leaving(None, text))?);
        if self.parsed_size + template.size() <= MAX_CACHED {
            self.parsed_size += template.size();
            self.parsed.insert(text.clone(), Rc::clone(&template));
        }
        Ok(template)
    }

    fn capture<T>(
        &mut self,
        run: impl FnOnce(&mut Self) -> Result<()>,
        keep: impl FnOnce(&[u8]) -> T,
    ) -> Result<T> {
        let start = self.output.len();
        let result = run(self).map(|()| keep(&self.output[start..]));
        self.output.truncate(start);
        result
    }

    fn run_named(&mut self, name: &[u8], data: Value) -> Result<()> {
        let from_set = self.set.get(name);
        let overlaid = self
            .overlays
            .iter()
            .filter_map(|template| Some((template, template.definition(name)?)))
            .enumerate()
            .filter(|(index, (_, body))| !body.blank || *index == 0 && from_set.is_none())
            .last()
            .map(|(_, (template, body))| (Rc::clone(template), body));
        match (overlaid, from_set) {
            (Some((template, body)), _) => {
                self.run(Entry { file: None, template: &template, body }, data)
            }
            (None, Some(entry)) => self.run(entry, data),
            (None, None) => {
                Err(Error::new(format_args!("no template {:?} is defined", Str::from(name))))
            }
        }
    }

    fn run(&mut self, entry: Entry<'_>, data: Value) -> Result<()> {
        let Entry { file, template, body } = entry;
        let limit = self.budget.limits().call_depth;
        if self.calls >= limit {
            return Err(Limit::CallDepth(limit).into());
        }
        let frame = Frame { template, source: &template.source, base: self.variables.len() };
        let end = frame.base + usize::from(body.slots);
        self.budget.step(u64::from(body.slots / 16))?;
        self.budget.reserve(end * size_of::<Operand>())?;

        let dot = detached(data);
        self.variables.push(dot.clone());
        self.variables.resize(end, None);
        self.calls += 1;
        let result = self.block(&frame, template.statements(body), &dot);
        self.calls -= 1;
        self.variables.truncate(frame.base);
        result.map(drop).map_err(|error| error.leaving(file, &template.source))
    }

    #[inline]
    fn nested<T>(&mut self, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(Limit::Nesting(MAX_NESTING).into());
        }
        self.nesting += 1;
        let result = stack::with_room(self.nesting, || run(self));
        self.nesting -= 1;
        result
    }

    /// Checks an operand against a parameter. No value at all stands for a nil list or map.
    #[inline]
    fn argument(&self, param: Param, operand: Operand) -> Result<Value> {
        match (param, operand) {
            (Param::Any, operand) => Ok(operand.unwrap_or_default()),
            // Whatever takes a string reads it and may rewrite it, so that is charged here for all.
            (Param::Text, Some(Value::String(text))) => {
                self.budget.scan(text.len())?;
                self.budget.reserve(text.len() * unicode::MAX_GROWTH).map(|()| text.into())
            }
            (_, Some(value)) if param.accepts(&value) => Ok(value),
            (Param::Slice | Param::Dict, None) => Ok(Value::Nil),
            (_, operand) => Err(wrong_type(param, operand.as_ref())),
        }
    }

    #[inline]
    fn invoke(&mut self, function: &'static Function, args: &[Value]) -> Result<Value> {
        let bound = self.bindings.iter().find(|(bound, _)| std::ptr::eq(*bound, function));
        let result = match bound {
            Some((_, body)) => Rc::clone(body)(self, Args(args)),
            None => (function.body)(self, Args(args)),
        };
        result
            .and_then(|value| self.budget.settle().map(|()| value))
            .map_err(|error| error.calling(function.name))
    }
}

#[cold]
fn wrong_type(param: Param, given: Option<&Value>) -> Error {
    let expected = param.type_name();
    let given = match given {
        None => return Error::new(format_args!("invalid value; expected {expected}")),
        Some(Value::Nil) => "interface {} (nil)",
        Some(value) => value.type_name(),
    };
    Error::new(format_args!("wrong type for value; expected {expected}; got {given}"))
}
