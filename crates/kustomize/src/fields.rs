//! Field specs: which fields of which kinds a transformer changes.

use crate::budget::check_depth;
use crate::error::Problem;
use crate::node::{Map, Node};
use crate::resource::{Gvk, Resource};
use crate::scalar::{Form, Scalar};

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct FieldSpec {
    pub(crate) group: String,
    pub(crate) version: String,
    pub(crate) kind: String,
    pub(crate) path: String,
    pub(crate) create: bool,
}

/// What a transformer makes where a spec with `create` finds nothing.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Make {
    Nothing,
    Scalar,
    Map,
}

type Visit<'a> = &'a mut dyn FnMut(&mut Node) -> Result<(), Problem>;

impl FieldSpec {
    pub(crate) fn gvk(&self) -> Gvk<'_> {
        Gvk { group: &self.group, version: &self.version, kind: &self.kind }
    }

    /// Visits the fields, if the resource is of the spec's kind.
    pub(crate) fn apply(&self, to: &mut Resource, make: Make, visit: Visit) -> Result<(), Problem> {
        if self.gvk().selects(to.id().gvk) { self.visit(to, make, visit) } else { Ok(()) }
    }

    /// Visits the fields, whatever the kind. A list on the way stands for each of its items.
    pub(crate) fn visit(&self, of: &mut Resource, make: Make, visit: Visit) -> Result<(), Problem> {
        let path = split(&self.path, '/');
        check_depth(path.len())?;
        let make = if self.create { make } else { Make::Nothing };
        of.edit(|body| self.walk(body, &path, make, visit))
    }

    fn walk(
        &self,
        node: &mut Node,
        path: &[String],
        make: Make,
        visit: Visit,
    ) -> Result<(), Problem> {
        let Some((step, rest)) = path.split_first() else { return visit(node) };
        let fields = match node {
            Node::Map(fields) => fields,
            Node::List(items) => {
                return items.iter_mut().try_for_each(|item| self.walk(item, path, make, visit));
            }
            null if null.is_null() => return Ok(()),
            _ => return Err(self.misfit("it leads through a value that is no map or list")),
        };
        let (name, empty) = match (step.strip_suffix("[]"), make) {
            (Some(name), _) => (name, Some(Node::List(Vec::new()))),
            (None, Make::Nothing) => (step.as_str(), None),
            (None, Make::Scalar) if rest.is_empty() => {
                (step.as_str(), Some(Node::Scalar(Scalar::new("", Form::Word))))
            }
            (None, _) => (step.as_str(), Some(Node::Map(Map::new()))),
        };
        if name.is_empty() {
            return Err(self.misfit("a part of the path is empty"));
        }
        if make != Make::Nothing && name == step {
            fields.entry(name.to_owned()).or_default();
        }
        let Some(field) = fields.get_mut(name) else { return Ok(()) };
        if let Some(empty) = empty.filter(|_| field.is_null()) {
            *field = empty;
        }
        self.walk(field, rest, make, visit)
    }

    pub(crate) fn misfit(&self, problem: &'static str) -> Problem {
        Problem::field(&self.path, problem)
    }

    /// Refuses a field that is a list or a map.
    pub(crate) fn scalar<'a>(&self, field: &'a mut Node) -> Result<&'a mut Scalar, Problem> {
        match field {
            Node::Scalar(scalar) => Ok(scalar),
            _ => Err(self.misfit("expected a single value, not a list or a map")),
        }
    }
}

/// A backslash keeps the separator after it.
pub(crate) fn split(path: &str, separator: char) -> Vec<String> {
    let mut parts: Vec<String> = Vec::new();
    for part in path.strip_prefix(separator).unwrap_or(path).split(separator) {
        match parts.last_mut().filter(|last| last.ends_with('\\')) {
            Some(last) => {
                last.pop();
                last.push(separator);
                last.push_str(part);
            }
            None => parts.push(part.to_owned()),
        }
    }
    parts
}

/// Adds the specs that are new. One that is broader than a spec already there does not count as new.
pub(crate) fn merge(specs: &mut Vec<FieldSpec>, more: &[FieldSpec]) -> Result<(), Problem> {
    for new in more {
        match specs.iter().find(|old| old.path == new.path && new.gvk().selects(old.gvk())) {
            None => specs.push(new.clone()),
            Some(old) if old.create == new.create => {}
            Some(_) => return Err(new.misfit("two field specs disagree on `create`")),
        }
    }
    Ok(())
}
