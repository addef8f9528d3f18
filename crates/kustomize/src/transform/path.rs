//! Field paths with dots, such as `spec.containers.[name=app].image`.

use super::embedded;
use crate::budget::{Budget, check_depth};
use crate::error::Problem;
use crate::fields;
use crate::node::{Map, Node};
use crate::scalar::{Form, Scalar};
use crate::selector::regex;

pub(super) struct Path<'a> {
    text: &'a str,
    steps: Vec<Step>,
}

enum Step {
    /// A field of a map, or in a list an index, `-` for the last item or `*` for all.
    Name(String),
    /// The items of a list whose field has this value. With no field, the items are the values.
    Where { field: String, value: String },
}

/// What a walk does at the end of its path, and where something on the way is missing.
pub(super) struct Walk<'a> {
    /// What to make at the end, if anything.
    pub(super) create: Option<Node>,
    pub(super) budget: &'a Budget,
    pub(super) visit: &'a mut dyn FnMut(&mut Node, Within) -> Result<(), Problem>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Within {
    Object,
    /// JSON or YAML that a string of the object holds.
    Text,
}

impl<'a> Path<'a> {
    /// An empty path is the object's name.
    pub(super) fn new(text: &'a str) -> Result<Self, Problem> {
        let text = if text.is_empty() { "metadata.name" } else { text };
        let mut parts: Vec<String> = Vec::new();
        for part in fields::split(text, '.') {
            match parts.last_mut().filter(|last| last.starts_with('[') && !last.ends_with(']')) {
                Some(open) => open.extend([".", &part]),
                None => parts.push(part),
            }
        }
        check_depth(parts.len())?;
        let step = |part: &String| {
            let inner = part.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
            match inner.and_then(|it| it.split_once('=')) {
                Some((field, value)) => Step::Where { field: field.into(), value: value.into() },
                None => Step::Name(inner.unwrap_or(part).to_owned()),
            }
        };
        Ok(Self { text, steps: parts.iter().map(step).collect() })
    }

    pub(super) fn depth(&self) -> usize {
        self.steps.len()
    }

    pub(super) fn misfit(&self, problem: &'static str) -> Problem {
        Problem::field(self.text, problem)
    }

    /// The first value there.
    pub(super) fn find<'n>(&self, root: &'n Node) -> Result<&'n Node, Problem> {
        let found = self.steps.iter().try_fold(root, |node, step| match (step, node) {
            (Step::Name(name), Node::List(items)) if name == "-" => items.last(),
            (Step::Name(name), Node::List(items)) => items.get(name.parse::<usize>().ok()?),
            (Step::Name(name), _) => node.find(name),
            (Step::Where { field, value }, _) => {
                node.items().iter().find(|item| compared(item, field) == Some(value))
            }
        });
        found.ok_or_else(|| self.misfit("there is no such field"))
    }

    /// Visits every value there, and there must be one.
    pub(super) fn visit(&self, root: &mut Node, mut walk: Walk<'_>) -> Result<(), Problem> {
        match self.descend(root, &self.steps, Within::Object, &mut walk)? {
            0 => Err(self.misfit("there is no such field (`options.create` makes one)")),
            _ => Ok(()),
        }
    }

    fn descend(
        &self,
        node: &mut Node,
        steps: &[Step],
        within: Within,
        walk: &mut Walk<'_>,
    ) -> Result<usize, Problem> {
        let Some((step, rest)) = steps.split_first() else {
            return (walk.visit)(node, within).map(|()| 1);
        };
        if node.is_null() && walk.create.is_some() {
            *node = match step {
                Step::Name(name) if name.parse::<usize>().is_err() => Node::Map(Map::new()),
                _ => Node::List(Vec::new()),
            };
        }
        let new =
            walk.create.clone().map(|last| if rest.is_empty() { last } else { Node::default() });
        let children: Vec<&mut Node> = match (step, node) {
            (Step::Name(name), Node::Map(fields)) => match new {
                Some(new) => vec![fields.entry(name.clone()).or_insert(new)],
                None => fields.get_mut(name).into_iter().collect(),
            },
            (Step::Name(name), Node::List(items)) if name == "*" => items.iter_mut().collect(),
            (Step::Name(name), Node::List(items)) => {
                let index: usize =
                    name.parse().map_err(|_| self.misfit("a list has no named fields"))?;
                items.extend(new.filter(|_| index == items.len()));
                vec![items.get_mut(index).ok_or_else(|| self.misfit("the list is too short"))?]
            }
            (Step::Where { field, value }, Node::List(items)) => {
                matching(items, field, value, new.is_some())?
            }
            (_, Node::Scalar(scalar)) if within == Within::Object && !scalar.text.is_empty() => {
                return self.descend_into_text(scalar, steps, walk);
            }
            _ => Vec::new(),
        };
        children.into_iter().map(|child| self.descend(child, rest, within, walk)).sum()
    }

    fn descend_into_text(
        &self,
        scalar: &mut Scalar,
        steps: &[Step],
        walk: &mut Walk<'_>,
    ) -> Result<usize, Problem> {
        let Some(mut inner) = embedded::parse(&scalar.text, walk.budget)? else { return Ok(0) };
        let count = self.descend(&mut inner, steps, Within::Text, walk)?;
        if count > 0 {
            scalar.text = embedded::print(&inner, &scalar.text)?;
        }
        Ok(count)
    }
}

fn compared<'n>(item: &'n Node, field: &str) -> Option<&'n str> {
    Some(if field.is_empty() { item } else { item.find(field)? }.spelling())
}

/// In a target, the value is a regular expression, and may match any part of the field.
fn matching<'n>(
    items: &'n mut Vec<Node>,
    field: &str,
    value: &str,
    create: bool,
) -> Result<Vec<&'n mut Node>, Problem> {
    let pattern = regex("", value, "")?;
    let is_match = |item: &Node| compared(item, field).is_some_and(|text| pattern.is_match(text));
    if create && !items.iter().any(is_match) {
        let value = Node::Scalar(Scalar::new(value, Form::Untyped));
        let new =
            if field.is_empty() { value } else { Node::Map([(field.to_owned(), value)].into()) };
        return Ok(vec![items.push_mut(new)]);
    }
    Ok(items.iter_mut().filter(|item| is_match(item)).collect())
}
