//! The syntax of `--set`: `a.b[0]=x,c={y,z}`.

use serde_json::{Map, Value};

use super::{ValuesError, with_float_numbers};

/// Helm's limits.
const MAX_INDEX: usize = 65_536;
const MAX_DOTS: usize = 30;

const MAX_STEPS: usize = 64;
/// How many nulls one expression may add to fill lists up to its indexes.
const MAX_PADDING: usize = 4 * MAX_INDEX;

/// How the right side of a `--set` expression is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetKind {
    /// As `--set`: integers, `true`, `false` and `null` have their types.
    Typed,
    /// As `--set-string`.
    String,
    /// As `--set-json`.
    Json,
    /// As `--set-literal`: one string, in which commas and backslashes mean nothing.
    Literal,
}

/// Turns the text of one value into the value.
pub(super) type Convert<'a> = &'a mut dyn FnMut(String) -> Result<Value, ValuesError>;

pub(super) fn typed(text: String) -> Value {
    let is = |word: &str| text.eq_ignore_ascii_case(word);
    match text.parse::<i64>() {
        Ok(number) if text == "0" || !text.starts_with('0') => number.into(),
        _ if is("true") => true.into(),
        _ if is("false") => false.into(),
        _ if is("null") => Value::Null,
        _ => text.into(),
    }
}

pub(super) fn apply(
    values: &mut Map<String, Value>,
    expression: &str,
    kind: SetKind,
    convert: Convert<'_>,
) -> Result<(), ValuesError> {
    let mut parser = Parser { rest: expression, kind, convert };
    let mut padding = MAX_PADDING;
    while !parser.rest.is_empty() {
        let start = expression.len() - parser.rest.len();
        let fail = |problem| ValuesError::Set { problem, offset: start };
        let (key, steps) = parser.path().map_err(fail)?;
        let is_dangling = parser.rest.is_empty()
            && matches!(kind, SetKind::Typed | SetKind::String)
            && matches!(steps.last(), Some(Step::Key(_)));
        let value = parser.value(fail)?;
        let mut assignment = Assignment { value, is_dangling, padding: &mut padding };
        assignment.at_key(values, &key, &steps).map_err(fail)?;
    }
    Ok(())
}

enum Step {
    Key(String),
    Index(usize),
}

struct Parser<'a, 'b> {
    rest: &'a str,
    kind: SetKind,
    convert: Convert<'b>,
}

impl Parser<'_, '_> {
    /// Reads up to and including one of `stops`, or to the end.
    fn until(&mut self, stops: &[char]) -> (String, Option<char>) {
        let mut text = String::new();
        let mut chars = self.rest.chars();
        let stop = loop {
            match chars.next() {
                Some('\\') if self.kind != SetKind::Literal => text.extend(chars.next()),
                Some(c) if !stops.contains(&c) => text.push(c),
                stop => break stop,
            }
        };
        self.rest = chars.as_str();
        (text, stop)
    }

    fn eat(&mut self, c: char) -> bool {
        self.rest.strip_prefix(c).map(|rest| self.rest = rest).is_some()
    }

    /// Reads the left side and its `=`.
    fn path(&mut self) -> Result<(String, Vec<Step>), &'static str> {
        let stops = &['=', '[', '.', ','][..if self.kind == SetKind::Literal { 3 } else { 4 }];
        let (first, mut stop) = self.until(stops);
        let mut steps = Vec::new();
        let mut dots = 0;
        while stop != Some('=') {
            let text;
            match stop {
                Some('.') => {
                    dots += usize::from(!matches!(steps.last(), Some(Step::Index(_))));
                    (text, stop) = self.until(stops);
                    steps.push(Step::Key(text));
                }
                Some('[') => {
                    steps.push(Step::Index(self.index()?));
                    (text, stop) = self.until(&['=', '[', '.']);
                    if !text.is_empty() {
                        return Err("text follows a list index");
                    }
                }
                _ => return Err("a key has no value (write a comma in a value as `\\,`)"),
            }
            if dots > MAX_DOTS || steps.len() > MAX_STEPS {
                return Err("the key is nested deeper than the limit of 30 levels");
            }
        }
        Ok((first, steps))
    }

    fn index(&mut self) -> Result<usize, &'static str> {
        match self.until(&[']']) {
            (_, None) => Err("a list index has no `]`"),
            (digits, _) => match digits.parse() {
                Ok(index) if index <= MAX_INDEX => Ok(index),
                _ => Err("a list index must be a number from 0 to the limit of 65536"),
            },
        }
    }

    /// Reads the right side and the comma after it.
    fn value(&mut self, fail: impl Fn(&'static str) -> ValuesError) -> Result<Value, ValuesError> {
        match self.kind {
            SetKind::Literal => Ok(std::mem::take(&mut self.rest).into()),
            SetKind::Json => self.json().ok_or_else(|| fail("the value is not JSON")),
            _ if self.rest.is_empty() => Ok("".into()),
            _ if self.rest.starts_with('{') => {
                self.eat('{');
                let mut items = Vec::new();
                loop {
                    let (text, stop) = self.until(&[',', '}']);
                    let stop = stop.ok_or_else(|| fail("a list must end with `}`"))?;
                    items.push((self.convert)(text)?);
                    if stop == '}' {
                        self.eat(',');
                        return Ok(items.into());
                    }
                }
            }
            _ => {
                let (text, _) = self.until(&[',']);
                (self.convert)(text)
            }
        }
    }

    fn json(&mut self) -> Option<Value> {
        self.rest = self.rest.trim_start();
        let mut value = Value::Null;
        if !self.rest.is_empty() && !self.rest.starts_with(',') {
            let mut stream = serde_json::Deserializer::from_str(self.rest).into_iter();
            value = with_float_numbers(stream.next()?.ok()?);
            self.rest = self.rest[stream.byte_offset()..].trim_start();
        }
        self.eat(',');
        Some(value)
    }
}

struct Assignment<'a> {
    value: Value,
    /// A final `=` with nothing after it, on which Helm stops before it has added new list items.
    is_dangling: bool,
    padding: &'a mut usize,
}

impl Assignment<'_> {
    fn at_key(
        &mut self,
        map: &mut Map<String, Value>,
        key: &str,
        steps: &[Step],
    ) -> Result<(), &'static str> {
        if key.is_empty() {
            return Ok(());
        }
        let slot = map.entry(key).or_insert_with(|| container_for(steps));
        self.at(slot, steps)
    }

    fn at(&mut self, slot: &mut Value, steps: &[Step]) -> Result<(), &'static str> {
        match (steps.split_first(), slot) {
            (None, slot) => {
                *slot = self.value.take();
                Ok(())
            }
            (Some((Step::Key(key), rest)), Value::Object(map)) => {
                self.at_key(map, key, rest)?;
                if map.is_empty() { Err("a key is empty") } else { Ok(()) }
            }
            (Some((Step::Index(index), _)), Value::Array(items))
                if *index >= items.len() && self.is_dangling =>
            {
                Ok(())
            }
            (Some((&Step::Index(index), rest)), Value::Array(items)) => {
                let gap = index.saturating_sub(items.len());
                *self.padding = (self.padding.checked_sub(gap))
                    .ok_or("list indexes leave more than the limit of 262144 items empty")?;
                items.resize(items.len().max(index + 1), Value::Null);
                let item = &mut items[index];
                if item.is_null() || (matches!(rest, [Step::Key(_), ..]) && !item.is_object()) {
                    *item = container_for(rest);
                }
                self.at(item, rest)
            }
            (Some((Step::Key(_), _)), _) => Err("the key leads through a value that is not a map"),
            (Some((Step::Index(_), _)), _) => Err("the key indexes a value that is not a list"),
        }
    }
}

fn container_for(steps: &[Step]) -> Value {
    match steps.first() {
        Some(Step::Key(_)) => Value::Object(Map::new()),
        Some(Step::Index(_)) => Value::Array(Vec::new()),
        None => Value::Null,
    }
}
