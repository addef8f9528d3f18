//! Estimates an upper bound on a CEL expression's cost before it runs, since evaluation cannot be interrupted.
//!
//! A step is one operation, or [`NODE_BYTES`] of data that is copied or scanned. So steps bound memory too.

use std::rc::Rc;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};
use serde_json::Value;

use super::shape::{NODE_BYTES, Shape};

pub(super) const MOST_STEPS: u64 = 500_000;
/// How many input values the estimate itself may visit. A visit is far cheaper than a step.
const MOST_VISITED: u64 = 4 * MOST_STEPS;
/// The size classes of a compiled regular expression. The last is the largest that CEL compiles.
const PATTERN_BYTES: [usize; 7] =
    [4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20, 4 << 20, 10 << 20];
/// The most bytes that a number takes as text.
const LONGEST_NUMBER: u64 = 512;

/// `None` if it may take more than [`MOST_STEPS`]. Each field of `variables` is a variable.
pub(super) fn estimate(expression: &IdedExpr, variables: &Value) -> Option<u64> {
    let input = Shape::Input(Rc::new([variables]));
    let mut estimate = Estimate { input, bound: Vec::new(), rounds: 1, steps: 0, visited: 0 };
    estimate.of(expression).map(|_| estimate.steps)
}

struct Estimate<'a> {
    input: Shape<'a>,
    /// The loop variables in scope, innermost last.
    bound: Vec<(&'a str, Shape<'a>)>,
    /// How many times the enclosing loops evaluate the current expression.
    rounds: u64,
    steps: u64,
    visited: u64,
}

impl<'a> Estimate<'a> {
    fn charge(&mut self, steps: u64) -> Option<()> {
        self.steps = self.steps.saturating_add(steps.saturating_mul(self.rounds));
        (self.steps <= MOST_STEPS && self.visited <= MOST_VISITED).then_some(())
    }

    fn scan(&mut self, bytes: u64) -> Option<()> {
        self.charge(bytes / NODE_BYTES)
    }

    /// Charges for making the value, and gives its size.
    fn copy(&mut self, shape: &Shape<'a>) -> Option<u64> {
        let bytes = shape.bytes(&mut self.visited);
        self.scan(bytes).map(|()| bytes)
    }

    fn made(&mut self, shape: Shape<'a>) -> Option<Shape<'a>> {
        self.copy(&shape).map(|_| shape)
    }

    /// Charges for a copy, unless the value is part of the input, which is only borrowed.
    fn taken(&mut self, shape: Shape<'a>) -> Option<Shape<'a>> {
        if matches!(shape, Shape::Input(_)) { Some(shape) } else { self.made(shape) }
    }

    fn of(&mut self, expression: &'a IdedExpr) -> Option<Shape<'a>> {
        self.charge(1)?;
        let shape = match &expression.expr {
            Expr::Literal(LiteralValue::String(text)) => Shape::text(text.inner().len() as u64),
            Expr::Literal(LiteralValue::Bytes(data)) => Shape::text(data.inner().len() as u64),
            // No message types are declared, so a struct literal fails at once.
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Shape::SCALAR,
            Expr::Ident(name) => match self.bound.iter().rfind(|(bound, _)| bound == name) {
                Some((_, shape)) => shape.clone(),
                // A name with a leading dot skips the loop variables, and refers to the input.
                None => self.input.field(name.trim_start_matches('.')),
            },
            Expr::Select(select) => match self.of(&select.operand)? {
                _ if select.test => Shape::SCALAR,
                operand => self.taken(operand.field(&select.field))?,
            },
            Expr::List(list) => self.list(&list.elements)?,
            Expr::Map(map) => {
                let parts = map.entries.iter().flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                });
                Shape::Any(self.list(parts)?.bytes(&mut self.visited))
            }
            Expr::Comprehension(comprehension) => self.comprehension(comprehension)?,
            Expr::Call(call) => self.call(call)?,
        };
        self.visited += shape.breadth();
        Some(shape)
    }

    fn list(&mut self, elements: impl IntoIterator<Item = &'a IdedExpr>) -> Option<Shape<'a>> {
        let (mut length, mut bytes, mut item) = (0, NODE_BYTES, Shape::nothing());
        for element in elements {
            let element = self.of(element)?;
            (length, bytes) = (length + 1, bytes + self.copy(&element)?);
            item = item.or(element, &mut self.visited);
        }
        Some(Shape::List { length, bytes, item: item.into() })
    }

    /// Only macros produce comprehensions.
    /// Each iteration appends to a list or updates a scalar, and the user's expression cannot read that accumulator.
    fn comprehension(&mut self, fold: &'a ComprehensionExpr) -> Option<Shape<'a>> {
        let (range, start) = (self.of(&fold.iter_range)?, self.of(&fold.accu_init)?);
        let (length, outer, mut end) = (range.length(), self.rounds, start.clone());
        self.copy(&range)?;
        self.copy(&start)?;
        if length > 0 {
            let item = range.loop_item(&mut self.visited);
            self.bound.extend([(&*fold.accu_var, start), (&*fold.iter_var, item)]);
            self.rounds = outer.saturating_mul(length);
            self.of(&fold.loop_cond)?;
            end = match self.of(&fold.loop_step)? {
                Shape::List { bytes, item, .. } => {
                    Shape::List { length, bytes: bytes.saturating_mul(length), item }
                }
                scalar => scalar,
            };
            self.rounds = outer;
            self.bound.truncate(self.bound.len() - 2);
        }
        self.bound.push((&fold.accu_var, end));
        let result = self.of(&fold.result)?;
        self.bound.pop();
        self.made(result)
    }

    fn call(&mut self, call: &'a CallExpr) -> Option<Shape<'a>> {
        use operators::{ADD, CONDITIONAL, INDEX, OPT_INDEX, OPT_SELECT};
        let written: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        let operands = written.iter().map(|it| self.of(it)).collect::<Option<Vec<_>>>()?;
        let literal = written.last().and_then(|last| match &last.expr {
            Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
            _ => None,
        });
        match (&*call.func_name, &operands[..]) {
            (CONDITIONAL, [_, a, b]) => Some(a.clone().or(b.clone(), &mut self.visited)),
            (name @ (INDEX | OPT_INDEX | OPT_SELECT), [container, key]) => {
                self.copy(key)?;
                let part = literal.map_or_else(|| container.element(), |it| container.field(it));
                if name == INDEX { self.taken(part) } else { self.made(part) }
            }
            (ADD, [a, b]) => {
                let bytes = self.copy(a)? + self.copy(b)?;
                Some(match a.is_list() || b.is_list() {
                    true => {
                        let item = a.element().or(b.element(), &mut self.visited).into();
                        Shape::List { length: a.length() + b.length(), bytes, item }
                    }
                    false => Shape::Any(bytes.saturating_sub(NODE_BYTES)),
                })
            }
            ("matches", [text, _]) => self.search(text.text_length(), literal),
            (name, _) => self.function(name, &operands),
        }
    }

    fn function(&mut self, name: &str, operands: &[Shape<'a>]) -> Option<Shape<'a>> {
        if let ("size" | "hasValue", [operand]) = (name, operands) {
            return self.scan(operand.text_length()).map(|()| Shape::SCALAR);
        }
        let bytes = operands.iter().map(|it| self.copy(it)).sum::<Option<u64>>()?;
        let result = match (name, operands) {
            ("dyn" | "of" | "ofNonZeroValue" | "none" | "value" | "orValue" | "or", _) => operands
                .iter()
                .fold(Shape::nothing(), |all, it| all.or(it.clone(), &mut self.visited)),
            ("indexOf" | "lastIndexOf", [text, part, ..]) => {
                self.scan(text.text_length().saturating_mul(part.text_length()) / NODE_BYTES)?;
                Shape::SCALAR
            }
            ("contains" | "equivalent" | "intersects", [_sets, a, b]) => {
                self.scan(bytes.saturating_mul(2 * a.length().min(b.length())))?;
                Shape::SCALAR
            }
            ("replace", [text, _, new, ..]) => {
                Shape::text((text.text_length() + 1).saturating_mul(new.text_length() + 1))
            }
            ("split", [text, ..]) => {
                let length = text.text_length() + 1;
                let item = Shape::text(text.text_length()).into();
                Shape::List { length, bytes: (length + 1) * (NODE_BYTES + 1), item }
            }
            ("join", [list, separator]) => Shape::text(
                list.length().saturating_mul(separator.text_length()).saturating_add(bytes),
            ),
            ("format", _) => Shape::text(bytes * (LONGEST_NUMBER / NODE_BYTES)),
            ("string", _) => Shape::text(bytes.max(LONGEST_NUMBER)),
            ("encode" | "quote", _) => Shape::text(2 * bytes),
            (
                "lowerAscii" | "upperAscii" | "trim" | "substring" | "charAt" | "reverse",
                [text, ..],
            ) => Shape::text(text.text_length()),
            // The remaining operators give a number or a truth value.
            _ if name.starts_with(['_', '!', '-', '@']) => Shape::SCALAR,
            // No other function returns more bytes than its arguments have.
            _ => Shape::Any(bytes),
        };
        self.made(result)
    }

    /// Each `matches` call compiles its pattern again, and at worst runs the whole automaton for each byte of text.
    fn search(&mut self, text_length: u64, pattern: Option<&str>) -> Option<Shape<'a>> {
        let is_too_small = |bytes: usize| {
            pattern.is_none_or(|pattern| {
                let compiled = regex::RegexBuilder::new(pattern).size_limit(bytes).build();
                matches!(compiled, Err(regex::Error::CompiledTooBig(_)))
            })
        };
        let [smaller @ .., largest] = PATTERN_BYTES;
        let bytes =
            smaller.into_iter().find(|bytes| !is_too_small(*bytes)).unwrap_or(largest) as u64;
        self.charge(bytes / 64 + (bytes / 4096).saturating_mul(text_length)).map(|()| Shape::SCALAR)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::super::{ENVIRONMENT, context};
    use super::*;

    fn bytes(value: &cel::Value) -> u64 {
        NODE_BYTES
            + match value {
                cel::Value::String(text) => text.len() as u64,
                cel::Value::List(items) => items.iter().map(bytes).sum(),
                _ => 0,
            }
    }

    /// Expressions that give a string, with `s` and `list` in scope.
    fn text() -> impl Strategy<Value = String> {
        let leaf =
            prop::sample::select(vec!["s", "'ab'", "''", "list[1]", "map.key", "string(1e300)"]);
        leaf.prop_map(str::to_owned).prop_recursive(4, 16, 2, |inner| {
            let forms = prop::sample::select(vec![
                "(A + B)",
                "(A == '' ? A : B)",
                "A.replace('', B)",
                "A.split('').join(B)",
                "list.map(s, A).join(B)",
                "(list + [A]).filter(s, s != B).join()",
                "map.map(s, s + A)[0]",
                "'%s%x'.format([A, B])",
                "strings.quote(A).upperAscii()",
                "base64.encode(bytes(A))",
                "map.?missing.orValue(A)",
                "[A, B].last().value()",
                "optional.of(A).optMap(s, B).value()",
                "{'k': [A]}.k[0]",
            ]);
            (forms, inner.clone(), inner).prop_map(|(form, a, b)| {
                let form = form.replace("Ascii", "\0").replace('A', "\x01").replace('B', "\x02");
                form.replace('\0', "Ascii").replace('\x01', &a).replace('\x02', &b)
            })
        })
    }

    proptest! {
        #[test]
        fn no_result_is_larger_than_its_estimate(source in text(), s in "[a\"]{0,40}") {
            let variables = json!({ "s": s, "list": ["", s, "xyz"], "map": { "key": s } });
            let program = ENVIRONMENT.compile(&source).unwrap();
            let input = Shape::Input(Rc::new([&variables]));
            let mut estimate = Estimate { input, bound: Vec::new(), rounds: 1, steps: 0, visited: 0 };
            if let Some(shape) = estimate.of(program.expression()) {
                let result = program.execute(&context(&variables)).unwrap();
                prop_assert!(bytes(&result) <= shape.bytes(&mut 0), "{source}");
            }
        }
    }
}
