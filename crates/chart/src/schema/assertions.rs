//! The keywords that say something about one value.

use std::collections::HashSet;
use std::fmt;

use pawl_gotemplate::json::{self, Style};
use pawl_gotemplate::{Str, Value};

use super::check::{Checker, Outcome};
use super::documents::Schema;
use super::keywords::Draft;
use super::{number, one_or_many};

impl Checker<'_, '_> {
    pub(super) fn assert(
        &mut self,
        schema: &Schema,
        keyword: &Str,
        argument: &Value,
        value: &Value,
    ) -> Outcome {
        let choices = one_or_many(argument);
        self.executor.budget().step(choices.len() as u64)?;
        let limit = number(argument).unwrap_or_default();
        let is_exclusive = |keyword| matches!(schema.get(keyword), Some(Value::Bool(true)));
        let holds = match (&**keyword, value, number(value)) {
            (b"type", ..) => {
                let holds =
                    choices.iter().filter_map(Value::as_str).any(|name| has_type(value, name));
                self.require(
                    holds,
                    format_args!("got {}, want {}", type_name(value), Shown(argument)),
                );
                true
            }
            (b"required", Value::Map(map), _) => {
                for name in choices.iter().filter_map(Value::as_str) {
                    self.require(map.contains_key(name), format_args!("{name:?} is required"));
                }
                true
            }
            (b"const", ..) => self.canonical(argument)? == self.canonical(value)?,
            (b"enum", ..) => self.distinct(choices)?.contains(&self.canonical(value)?),
            (b"minimum", _, Some(n)) => {
                n > limit || (n == limit && !is_exclusive("exclusiveMinimum"))
            }
            (b"maximum", _, Some(n)) => {
                n < limit || (n == limit && !is_exclusive("exclusiveMaximum"))
            }
            (b"exclusiveMinimum", _, Some(n)) => schema.draft == Draft::V4 || n > limit,
            (b"exclusiveMaximum", _, Some(n)) => schema.draft == Draft::V4 || n < limit,
            (b"multipleOf", _, Some(n)) => is_multiple(n, limit).unwrap_or(false),
            (b"minLength", Value::String(text), _) => self.length(text)? >= limit,
            (b"maxLength", Value::String(text), _) => self.length(text)? <= limit,
            (b"pattern", Value::String(text), _) => {
                self.matches(&argument.as_str().cloned().unwrap_or_default(), text)?
            }
            (b"format", Value::String(text), _) if schema.draft < Draft::V2019 => {
                self.has_format(&argument.as_str().cloned().unwrap_or_default(), text)?
            }
            (b"minItems", Value::List(items), _) => items.len() as f64 >= limit,
            (b"maxItems", Value::List(items), _) => items.len() as f64 <= limit,
            (b"uniqueItems", Value::List(items), _) if argument.is_true() => {
                self.distinct(items)?.len() == items.len()
            }
            (b"minProperties", Value::Map(map), _) => map.len() as f64 >= limit,
            (b"maxProperties", Value::Map(map), _) => map.len() as f64 <= limit,
            _ => true,
        };
        self.require(holds, format_args!("does not meet {keyword}: {}", Shown(argument)));
        Ok(())
    }

    pub(super) fn matches(&mut self, pattern: &Str, text: &Str) -> Outcome<bool> {
        let arguments = vec![pattern.clone().into(), text.clone().into()];
        Ok(self.executor.call("mustRegexMatch", arguments)?.is_true())
    }

    fn length(&self, text: &Str) -> Outcome<f64> {
        self.executor.budget().scan(text.len())?;
        Ok(text.to_str_lossy().chars().count() as f64)
    }

    /// The same for equal values, whatever the types of their numbers.
    fn canonical(&self, value: &Value) -> Outcome<Vec<u8>> {
        Ok(json::encode(value, Style::Raw, self.executor.budget())?)
    }

    fn distinct(&self, values: &[Value]) -> Outcome<HashSet<Vec<u8>>> {
        values.iter().map(|value| self.canonical(value)).collect()
    }
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Nil => "null",
        Value::Bool(_) => "boolean",
        Value::String(_) => "string",
        Value::List(_) => "array",
        Value::Map(_) => "object",
        _ => "number",
    }
}

fn has_type(value: &Value, name: &Str) -> bool {
    name == type_name(value)
        || (name == "integer" && number(value).is_some_and(|n| n.fract() == 0.0))
}

/// Works on decimal digits, so that 0.3 is a multiple of 0.1.
fn is_multiple(number: f64, divisor: f64) -> Option<bool> {
    let decimal = |number: f64| {
        let text = format!("{:e}", number.abs());
        let (digits, exponent) = text.split_once('e')?;
        let digits = digits.replace('.', "");
        Some((digits.parse::<u128>().ok()?, exponent.parse::<i32>().ok()? - digits.len() as i32))
    };
    let ((digits, exponent), (divisor, divisor_exponent)) = (decimal(number)?, decimal(divisor)?);
    let remainder = (divisor_exponent..exponent)
        .fold(digits.checked_rem(divisor)?, |rest, _| rest * 10 % divisor);
    Some(digits == 0 || (exponent >= divisor_exponent && remainder == 0))
}

/// A keyword's argument in a message.
struct Shown<'a>(&'a Value);

impl fmt::Display for Shown<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.200}", crate::values::convert::to_json(self.0).to_string())
    }
}
