//! The engine for charts with the annotation `pawl.dev/engine: handlebars`.
//!
//! The `handlebars` crate parses. Its renderer can neither be bounded nor call functions on a
//! render's own values, so the syntax tree is run here, on the budget of the Go engine.

mod expression;

use std::collections::HashMap;

use handlebars::Template;
use handlebars::template::{
    BlockParam, DecoratorTemplate, HelperTemplate, Parameter, TemplateElement, TemplateMapping,
};
use pawl_gotemplate::{Executor, Map, Str, Value};

use crate::Error;
use crate::load::base_name;

const MAX_SOURCE_BYTES: usize = 1 << 20;
/// The parser recurses on these characters, or takes quadratic time on them.
const MAX_OCCURRENCES: [(u8, usize); 4] =
    [(b'{', 4_000), (b'(', 1_000), (b'[', 1_000), (b'\\', 1_000)];
const MAX_NESTING: usize = 256;

/// An upper estimate of the memory that the syntax tree of `source` takes.
pub(crate) fn parsed_size(source: &[u8]) -> usize {
    source.len().saturating_mul(128)
}

pub(crate) fn parse(path: &str, source: &[u8]) -> Result<Template, Error> {
    let error = |(line, column), problem| Error::Handlebars {
        path: path.to_owned(),
        line,
        column,
        problem,
    };
    let text = str::from_utf8(source).map_err(|cause| error((1, 1), cause.to_string()))?;
    if text.len() > MAX_SOURCE_BYTES {
        return Err(error((1, 1), "the template is larger than the limit of 1 MiB".to_owned()));
    }
    for (byte, limit) in MAX_OCCURRENCES {
        if memchr::memchr_iter(byte, source).count() > limit {
            let problem =
                format!("the template has more than the limit of {limit} `{}`", char::from(byte));
            return Err(error((1, 1), problem));
        }
    }
    Template::compile(text)
        .map_err(|cause| error(cause.pos().unwrap_or((1, 1)), cause.reason().to_string()))
}

/// A template with the path that errors give for it.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) path: &'a str,
    pub(crate) template: &'a Template,
}

/// The partials of one render, and what it has written.
#[derive(Default)]
pub(crate) struct Engine<'a> {
    partials: HashMap<&'a str, Source<'a>>,
    bytes_written: usize,
}

impl<'a> Engine<'a> {
    /// The file `_labels.hbs` is the partial `labels`. Of two with one name, the later counts.
    pub(crate) fn add_partial(&mut self, source: Source<'a>) {
        let name = base_name(source.path).trim_start_matches('_');
        self.partials.insert(name.rsplit_once('.').map_or(name, |(stem, _)| stem), source);
    }

    pub(crate) fn render(
        &mut self,
        source: Source<'_>,
        context: Value,
        executor: &mut Executor<'_>,
    ) -> Result<Vec<u8>, Error> {
        let root = context.clone();
        let mut run =
            Run { engine: self, executor, root, frames: Vec::new(), out: Vec::new(), nesting: 0 };
        let output =
            run.capture(source, context).map_err(|failure| failure.into_error(source.path))?;
        self.bytes_written += output.len();
        Ok(output)
    }
}

/// A problem, and the places that it has passed on its way out, innermost first.
struct Failure {
    problem: String,
    position: Option<(usize, usize)>,
    trace: Vec<(String, usize, usize)>,
}

impl<T: ToString> From<T> for Box<Failure> {
    fn from(problem: T) -> Self {
        Self::new(Failure { problem: problem.to_string(), position: None, trace: Vec::new() })
    }
}

impl Failure {
    fn into_error(self, outermost: &str) -> Error {
        const CALLS_SHOWN: usize = 12;
        let mut trace = self.trace.into_iter();
        let (path, line, column) = trace.next().unwrap_or((outermost.to_owned(), 1, 1));
        let calls = trace
            .take(CALLS_SHOWN)
            .map(|(path, line, column)| format!("\n  included from {path}:{line}:{column}"));
        Error::Handlebars { path, line, column, problem: self.problem + &calls.collect::<String>() }
    }
}

type Outcome<T = ()> = Result<T, Box<Failure>>;

/// What `this`, block parameters and `@` variables mean inside a block.
struct Frame {
    this: Value,
    parameters: Vec<(Str, Value)>,
    round: Option<Round>,
}

/// One pass of `each`.
struct Round {
    key: Value,
    index: usize,
    is_last: bool,
}

struct Run<'r, 'x> {
    engine: &'r Engine<'r>,
    executor: &'r mut Executor<'x>,
    root: Value,
    frames: Vec<Frame>,
    out: Vec<u8>,
    nesting: usize,
}

impl Run<'_, '_> {
    /// Runs a file and takes its output.
    fn capture(&mut self, source: Source<'_>, this: Value) -> Outcome<Vec<u8>> {
        let start = self.out.len();
        let frame = Frame { this, parameters: Vec::new(), round: None };
        self.within(frame, Some(source.template)).map_err(|mut failure| {
            let (line, column) = failure.position.take().unwrap_or((1, 1));
            failure.trace.push((source.path.to_owned(), line, column));
            failure
        })?;
        self.executor.budget().scan(self.out.len() - start)?;
        Ok(self.out.split_off(start))
    }

    fn within(&mut self, frame: Frame, template: Option<&Template>) -> Outcome {
        self.frames.push(frame);
        let outcome = self.template(template);
        self.frames.pop();
        outcome
    }

    fn nested<T>(&mut self, run: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.nesting == MAX_NESTING {
            return Err(format!(
                "exceeded the nesting limit of {MAX_NESTING} blocks, partials and helpers"
            )
            .into());
        }
        self.executor.budget().step(1)?;
        self.nesting += 1;
        let outcome = run(self);
        self.nesting -= 1;
        outcome
    }

    fn template(&mut self, template: Option<&Template>) -> Outcome {
        self.executor.budget().step(1)?;
        let Some(template) = template else { return Ok(()) };
        for (index, element) in template.elements.iter().enumerate() {
            self.nested(|run| run.element(element)).map_err(|mut failure| {
                let position = template
                    .mapping
                    .get(index)
                    .map(|&TemplateMapping { 0: line, 1: column, .. }| (line, column));
                failure.position = failure.position.or(position);
                failure
            })?;
        }
        Ok(())
    }

    fn element(&mut self, element: &TemplateElement) -> Outcome {
        match element {
            TemplateElement::Comment(_) => Ok(()),
            TemplateElement::RawString(text) => self.write(text.as_bytes()),
            TemplateElement::Expression(call) | TemplateElement::HtmlExpression(call) => {
                let value = self.expression(call)?;
                let text = self.text(value)?;
                self.write(&text)
            }
            TemplateElement::HelperBlock(block) => self.block(block),
            TemplateElement::PartialExpression(partial) => self.partial(partial),
            _ => Err("decorators and partial blocks are not supported".into()),
        }
    }

    fn write(&mut self, bytes: &[u8]) -> Outcome {
        let budget = self.executor.budget();
        budget.reserve(self.engine.bytes_written + self.out.len() + bytes.len())?;
        budget.scan(bytes.len())?;
        self.out.extend_from_slice(bytes);
        Ok(())
    }

    fn block(&mut self, block: &HelperTemplate) -> Outcome {
        let (body, otherwise) = (block.template.as_ref(), block.inverse.as_ref());
        let name = self.name(&block.name)?;
        let subject = match (&*name, &block.params[..]) {
            ("raw", []) => return self.template(body),
            ("if" | "unless" | "with" | "each", [subject]) if block.hash.is_empty() => {
                self.parameter(subject)?
            }
            _ => {
                return Err(format!(
                    "#{name}: a block is if, unless, with or each, with one argument"
                )
                .into());
            }
        };
        match (&*name, subject.is_true()) {
            ("if", true) | ("unless", false) => self.template(body),
            ("with", true) => {
                let parameters = block_parameters(block, [&subject, &Value::Nil]);
                self.within(Frame { this: subject, parameters, round: None }, body)
            }
            ("each", true) => self.each(block, &subject),
            _ => self.template(otherwise),
        }
    }

    fn each(&mut self, block: &HelperTemplate, subject: &Value) -> Outcome {
        let (count, members): (_, Box<dyn Iterator<Item = (Value, Value)>>) = match subject {
            Value::List(items) => {
                (items.len(), Box::new((0..).map(Value::Int).zip(items.iter().cloned())))
            }
            Value::Map(map) => (
                map.len(),
                Box::new(map.snapshot().into_iter().map(|(key, value)| (key.into(), value))),
            ),
            other => {
                return Err(
                    format!("#each needs a list or a map, not a {}", other.kind_name()).into()
                );
            }
        };
        for (index, (key, this)) in members.enumerate() {
            let parameters = block_parameters(block, [&this, &key]);
            let round = Some(Round { key, index, is_last: index + 1 == count });
            self.within(Frame { this, parameters, round }, block.template.as_ref())?;
        }
        Ok(())
    }

    fn partial(&mut self, partial: &DecoratorTemplate) -> Outcome {
        let name = self.name(&partial.name)?;
        let source = self.engine.partials.get(&*name).copied();
        let source = source
            .ok_or_else(|| format!("there is no partial {name:?}: no file is named _{name}.*"))?;
        let mut this = match partial.params.first() {
            Some(context) => self.parameter(context)?,
            None => self.frames.last().map(|frame| frame.this.clone()).unwrap_or_default(),
        };
        if !partial.hash.is_empty() {
            let mut entries = this.as_map().map(Map::snapshot).unwrap_or_default();
            self.executor.budget().step(entries.len() as u64)?;
            let mut arguments: Vec<_> = partial.hash.iter().collect();
            arguments.sort_by_key(|&(key, _)| key);
            for (key, value) in arguments {
                entries.push((key.as_str().into(), self.parameter(value)?));
            }
            this = Map::from_entries(entries).into();
        }
        // Held as a string, so that it counts as memory while it is indented.
        let output = Str::from(self.capture(source, this)?);
        let indent = partial.indent.as_deref().unwrap_or_default().as_bytes();
        if self.out.ends_with(indent) {
            self.out.truncate(self.out.len() - indent.len());
        }
        for line in output.split_inclusive(|&byte| byte == b'\n') {
            self.write(if line == b"\n" { b"" } else { indent })?;
            self.write(line)?;
        }
        Ok(())
    }
}

fn block_parameters(block: &HelperTemplate, values: [&Value; 2]) -> Vec<(Str, Value)> {
    let names = match &block.block_param {
        Some(BlockParam::Single(first)) => vec![first],
        Some(BlockParam::Pair((first, second))) => vec![first, second],
        _ => Vec::new(),
    };
    let named = names.into_iter().filter_map(Parameter::as_name).zip(values);
    named.map(|(name, value)| (name.into(), value.clone())).collect()
}
