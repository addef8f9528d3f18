//! Paths, literals and helper calls.

use handlebars::template::{HelperTemplate, Parameter, TemplateElement};
use handlebars::{Path, PathSeg};
use pawl_gotemplate::{Str, Value};

use super::{Outcome, Run, Source};
use crate::values::convert::from_json;

impl Run<'_, '_> {
    pub(super) fn expression(&mut self, call: &HelperTemplate) -> Outcome<Value> {
        if !call.hash.is_empty() {
            return Err("only partials take named arguments".into());
        }
        if call.params.is_empty() {
            // A bare name is a value, or every field called `title` or `date` would be hidden.
            return match (self.parameter(&call.name)?, call.name.as_name()) {
                (Value::Nil, Some(name @ ("now" | "uuidv4"))) => self.helper(name, Vec::new()),
                (value, _) => Ok(value),
            };
        }
        let name = self.name(&call.name)?;
        let arguments = call.params.iter().map(|parameter| self.parameter(parameter));
        let arguments = arguments.collect::<Outcome<_>>()?;
        self.helper(&name, arguments)
    }

    /// The name of a helper or a partial, which a subexpression may compute.
    pub(super) fn name(&mut self, name: &Parameter) -> Outcome<String> {
        if let Some(name) = name.as_name() {
            return Ok(name.to_owned());
        }
        let value = self.parameter(name)?;
        Ok(self.text(value)?.to_string())
    }

    pub(super) fn parameter(&mut self, parameter: &Parameter) -> Outcome<Value> {
        self.nested(|run| match parameter {
            Parameter::Literal(json) => Ok(from_json(json)),
            Parameter::Name(name) => Ok(run.relative(0, false, &[name])),
            Parameter::Path(path) => Ok(run.path(path)),
            Parameter::Subexpression(inner) => match inner.as_element() {
                TemplateElement::Expression(call) => run.expression(call),
                _ => Err("this subexpression is not supported".into()),
            },
            _ => Err("this argument is not supported".into()),
        })
    }

    fn path(&self, path: &Path) -> Value {
        let (segments, written) = match path {
            Path::Local((level, name, _)) => return self.loop_variable(*level, name),
            Path::Relative(parts) => parts,
        };
        let names: Vec<_> = (segments.iter())
            .filter_map(
                |segment| if let PathSeg::Named(name) = segment { Some(name) } else { None },
            )
            .collect();
        if written.starts_with("@root") {
            return descend(&self.root, &names);
        }
        let is_explicit = ["this.", "this/", "."].iter().any(|prefix| written.starts_with(prefix));
        self.relative(segments.len() - names.len(), is_explicit, &names)
    }

    /// An explicit path, such as `this.name`, is never a block parameter.
    fn relative(&self, levels_up: usize, is_explicit: bool, names: &[&String]) -> Value {
        let mut frames = self.frames.iter().rev();
        if let Some((first, rest)) = names.split_first().filter(|_| !is_explicit)
            && let Some((_, value)) =
                frames.clone().flat_map(|frame| &frame.parameters).find(|(name, _)| name == first)
        {
            return descend(value, rest);
        }
        frames.nth(levels_up).map(|frame| descend(&frame.this, names)).unwrap_or_default()
    }

    fn loop_variable(&self, levels_up: usize, name: &str) -> Value {
        let round = self.frames.iter().rev().skip(levels_up).find_map(|frame| frame.round.as_ref());
        match (name, round) {
            ("root", _) => self.root.clone(),
            ("key", Some(round)) => round.key.clone(),
            ("index", Some(round)) => Value::Int(round.index as i64),
            ("first", Some(round)) => Value::Bool(round.index == 0),
            ("last", Some(round)) => Value::Bool(round.is_last),
            _ => Value::Nil,
        }
    }

    fn helper(&mut self, name: &str, mut arguments: Vec<Value>) -> Outcome<Value> {
        // Handlebars has one kind of number, where Go has several that do not mix.
        let is_comparison = matches!(name, "eq" | "ne" | "lt" | "le" | "gt" | "ge");
        for argument in &mut arguments {
            match *argument {
                Value::Int(n) | Value::Int64(n) if is_comparison => {
                    *argument = Value::Float(n as f64)
                }
                _ if is_comparison => {}
                _ => *argument = whole(std::mem::take(argument)),
            }
        }
        match (name, &arguments[..]) {
            ("lookup", [collection, key]) => {
                let key = self.text(key.clone())?;
                Ok(member(collection, &key.to_str_lossy()))
            }
            ("method", [receiver, Value::String(method), rest @ ..]) => Ok(self
                .executor
                .call_method(receiver.clone(), &method.to_str_lossy(), rest.to_vec())?),
            ("include", [Value::String(name), this])
                if let Some(&partial) = self.engine.partials.get(&*name.to_str_lossy()) =>
            {
                Ok(self.capture(partial, this.clone())?.into())
            }
            ("tpl", [Value::String(text), this]) => {
                const PATH: &str = "<tpl>";
                // Each text that is still running holds its own syntax tree.
                let cost = super::parsed_size(text);
                self.executor.budget().reserve(cost.saturating_mul(self.nesting))?;
                self.executor.budget().scan(cost)?;
                let template = super::parse(PATH, text)?;
                Ok(self.capture(Source { path: PATH, template: &template }, this.clone())?.into())
            }
            _ => Ok(self.executor.call(name, arguments)?),
        }
    }

    pub(super) fn text(&mut self, value: Value) -> Outcome<Str> {
        Ok(match whole(value) {
            Value::Nil => Str::EMPTY,
            Value::String(text) => text,
            Value::Float(number) => number.to_string().into(),
            other => {
                self.executor.call("toString", vec![other])?.as_str().cloned().unwrap_or_default()
            }
        })
    }
}

fn whole(value: Value) -> Value {
    match value {
        Value::Float(number) if number as i64 as f64 == number => Value::Int(number as i64),
        Value::Int64(number) => Value::Int(number),
        other => other,
    }
}

fn descend(start: &Value, names: &[&String]) -> Value {
    names.iter().fold(start.clone(), |value, name| member(&value, name))
}

fn member(value: &Value, name: &str) -> Value {
    let found = match value {
        Value::Map(map) => map.get(name),
        Value::List(items) => name.parse().ok().and_then(|index: usize| items.get(index).cloned()),
        Value::Object(object) => object.field(name.as_bytes()),
        _ => None,
    };
    found.unwrap_or_default()
}
