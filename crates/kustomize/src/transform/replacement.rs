//! Copying a field of one object into fields of others.

use pawl_yaml::Scalar as Meaning;

use super::path::{Path, Walk, Within};
use crate::budget::Budget;
use crate::error::{Error, Locate, Location, Problem};
use crate::node::Node;
use crate::read::{self, At, Dialect};
use crate::resource::{self, Gvk, Id, Resource};
use crate::scalar::{Form, Scalar};
use crate::scope::{Purpose, Scope};
use crate::selector::{Matcher, Selector};

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Replacement {
    /// A file with one replacement, or a list of them.
    path: String,
    source: Option<Source>,
    source_value: Option<String>,
    targets: Option<Vec<Target>>,
}

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    group: String,
    version: String,
    kind: String,
    name: String,
    namespace: String,
    field_path: String,
    options: Options,
}

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Target {
    select: Option<Selector>,
    reject: Vec<Selector>,
    field_paths: Vec<String>,
    options: Options,
}

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default)]
struct Options {
    delimiter: String,
    index: isize,
    create: bool,
}

impl Replacement {
    pub(crate) fn apply(
        &self,
        all: &mut [Resource],
        scope: &Scope<'_>,
        at: &Location,
    ) -> Result<(), Error> {
        if self.path.is_empty() {
            return self.transform(all, scope.budget()).at(at);
        } else if self.source.is_some() || self.targets.is_some() {
            return Err(Problem::Invalid("a replacement with `path` can have nothing else").at(at));
        }
        let file = scope.read(&self.path, Purpose::Plain, at)?;
        let listed: Result<Vec<At<Self>>, _> = match pawl_yaml::to_json(&file.bytes) {
            Ok(serde_json::Value::Array(_)) => read::settings(&file.bytes, Dialect::Loose),
            _ => read::settings(&file.bytes, Dialect::Loose).map(|one| vec![one]),
        };
        listed.map_err(|flaw| flaw.in_file(&file.path))?.iter().try_for_each(
            |At { place, value }| {
                value.transform(all, scope.budget()).at(&place.locate(&file.path))
            },
        )
    }

    fn transform(&self, all: &mut [Resource], budget: &Budget) -> Result<(), Problem> {
        let value = match (&self.source, &self.source_value) {
            (Some(source), None) => source.value(all)?,
            (None, Some(text)) => Node::Scalar(Scalar::new(text, Form::Untyped)),
            _ => {
                return Err(Problem::Invalid(
                    "a replacement needs either `source` or `sourceValue`",
                ));
            }
        };
        let targets =
            self.targets.as_ref().ok_or(Problem::Invalid("a replacement needs `targets`"))?;
        targets.iter().try_for_each(|target| target.fill(&value, all, budget))
    }
}

impl Source {
    fn value(&self, all: &[Resource]) -> Result<Node, Problem> {
        let gvk = Gvk { group: &self.group, version: &self.version, kind: &self.kind };
        let wanted = Id { gvk, name: &self.name, namespace: &self.namespace };
        let is_wanted = |id: Id<'_>| {
            let namespace = if id.namespace.is_empty() { "default" } else { id.namespace };
            gvk.selects(id.gvk)
                && ["", id.name].contains(&wanted.name)
                && ["", namespace].contains(&wanted.namespace)
        };
        let title = format_args!("the source {wanted}");
        let resource = &all[resource::only(all, title, |it| it.ids().any(is_wanted))?];
        self.read(&resource.body).map_err(|problem| problem.about(resource.id()))
    }

    fn read(&self, body: &Node) -> Result<Node, Problem> {
        let path = Path::new(&self.field_path)?;
        match (path.find(body)?, self.options.delimiter.as_str()) {
            (value, _) if value.is_empty() => Err(path.misfit("the field is empty")),
            (value, "") => Ok(value.clone()),
            (Node::Scalar(Scalar { text, form }), delimiter) => usize::try_from(self.options.index)
                .ok()
                .and_then(|index| text.split(delimiter).nth(index))
                .map(|part| Node::Scalar(Scalar::new(part, *form)))
                .ok_or_else(|| path.misfit("the value has no part at `options.index`")),
            _ => Err(path.misfit("a list or map cannot be split at a delimiter")),
        }
    }
}

impl Target {
    fn fill(&self, value: &Node, all: &mut [Resource], budget: &Budget) -> Result<(), Problem> {
        let select =
            self.select.as_ref().ok_or(Problem::Invalid("a target needs `select`"))?.matcher()?;
        let reject: Vec<_> = self.reject.iter().map(Selector::matcher).collect::<Result<_, _>>()?;
        let has_id = |matcher: &Matcher, it: &Resource| it.ids().any(|id| matcher.selects_id(id));
        let is_chosen = |it: &&mut Resource| {
            // Either half of a `reject` is enough.
            let rejects = |matcher: &Matcher| {
                matcher.asks_for_id() && has_id(matcher, it)
                    || matcher.asks_for_metadata() && matcher.selects_metadata(it)
            };
            has_id(&select, it) && select.selects_metadata(it) && !reject.iter().any(rejects)
        };
        let default = [String::new()];
        let paths = if self.field_paths.is_empty() { &default[..] } else { &self.field_paths };
        let paths: Vec<_> = paths.iter().map(|path| Path::new(path)).collect::<Result<_, _>>()?;
        let empty = match value {
            Node::Scalar(_) => Node::Scalar(Scalar::new("", Form::Untyped)),
            _ => Node::List(Vec::new()),
        };
        for resource in all.iter_mut().filter(is_chosen) {
            for path in &paths {
                let visit = &mut |field: &mut Node, within| {
                    budget.place(value, path.depth())?;
                    self.write(value, field, within).map_err(|problem| path.misfit(problem))
                };
                let create = self.options.create.then(|| empty.clone());
                resource.edit(|body| path.visit(body, Walk { create, budget, visit }))?;
            }
        }
        Ok(())
    }

    /// A single value keeps its type, and only takes the new text.
    fn write(&self, value: &Node, field: &mut Node, within: Within) -> Result<(), &'static str> {
        let delimiter = if within == Within::Object { self.options.delimiter.as_str() } else { "" };
        let Node::Scalar(old) = field else {
            *field = value.clone();
            return if delimiter.is_empty() {
                Ok(())
            } else {
                Err("a list or map cannot be split at a delimiter")
            };
        };
        let mut text = value.spelling().to_owned();
        if !delimiter.is_empty() {
            let mut parts: Vec<_> = old.text.split(delimiter).collect();
            match usize::try_from(self.options.index).map(|index| parts.get_mut(index)) {
                Ok(Some(part)) => *part = text.trim(),
                Ok(None) => parts.push(text.trim()),
                Err(_) => parts.insert(0, text.trim()),
            }
            text = parts.join(delimiter);
        }
        let new = Scalar::new(text, old.form);
        let fits = match (old.meaning(), new.meaning()) {
            (Meaning::Float(_), Meaning::Int(_)) => true,
            (a, b) => std::mem::discriminant(&a) == std::mem::discriminant(&b),
        };
        if matches!(old.form, Form::Literal | Form::Gap) && !fits {
            return Err(
                "the new value is not of the field's type (quote the old one to make it a string)",
            );
        }
        *old = new;
        Ok(())
    }
}
