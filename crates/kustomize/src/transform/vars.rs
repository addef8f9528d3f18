//! `vars`, which `replacements` supersedes: `$(NAME)` becomes the final value of a field.

use std::collections::HashMap;

use super::path::Path;
use crate::budget::Budget;
use crate::error::{Error, Locate, Location, Problem};
use crate::fields::{FieldSpec, Make};
use crate::node::Node;
use crate::resource::{self, Gvk, Id, Resource};
use crate::scalar::{Form, Scalar};

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Var {
    name: String,
    objref: ObjectRef,
    fieldref: FieldRef,
}

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ObjectRef {
    api_version: String,
    group: String,
    version: String,
    kind: String,
    name: String,
    namespace: String,
}

#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FieldRef {
    field_path: String,
}

impl Var {
    /// Marks its object now, while the name is not yet ambiguous.
    pub(crate) fn bind(&self, all: &mut [Resource]) -> Result<(), Problem> {
        let ObjectRef { api_version, group, version, kind, name, namespace } = &self.objref;
        let gvk = if api_version.is_empty() {
            Gvk { group, version, kind }
        } else {
            Gvk::new(api_version, kind)
        };
        let id = Id { gvk, name, namespace };
        let position = resource::only(all, id, |it| match namespace.as_str() {
            "" => it.ids().any(|own| own.gvk == gvk && own.name == name),
            _ => it.answers_to(id),
        })?;
        all[position].vars.push(self.name.clone());
        Ok(())
    }

    fn value(&self, all: &[Resource]) -> Result<Node, Problem> {
        let owner = all.iter().find(|it| it.vars.contains(&self.name));
        let owner = owner.ok_or_else(|| self.problem("is read from an object that was deleted"))?;
        // Here an index may also be written `ports[0]`.
        let path = self.fieldref.field_path.replace(".[", "[").replace('[', ".[");
        let value = Path::new(&path)?.find(&owner.body).map_err(|it| it.about(owner.id()))?;
        Ok(value.clone())
    }

    fn problem(&self, problem: &'static str) -> Problem {
        Problem::Variable { name: self.name.clone(), problem }
    }
}

pub(crate) fn expand(
    vars: &[(Var, Location)],
    specs: &[FieldSpec],
    all: &mut [Resource],
    budget: &Budget,
) -> Result<(), Error> {
    let mut values = HashMap::new();
    for (var, at) in vars {
        if values.insert(var.name.as_str(), var.value(all).at(at)?).is_some() {
            return Err(var.problem("is declared twice").at(at));
        }
    }
    let mut one = |field: &mut Node| match field {
        Node::Scalar(scalar) if scalar.text.contains('$') => {
            *scalar = expanded(&scalar.text, &values, budget)?;
            Ok(())
        }
        _ => Ok(()),
    };
    let mut visit = |field: &mut Node| match field {
        Node::List(items) => items.iter_mut().try_for_each(&mut one),
        Node::Map(fields) => fields.values_mut().try_for_each(&mut one),
        scalar => one(scalar),
    };
    for resource in all.iter_mut().filter(|_| !vars.is_empty()) {
        let result = specs.iter().try_for_each(|it| it.apply(resource, Make::Nothing, &mut visit));
        result.at(&resource.source)?;
    }
    Ok(())
}

/// A reference that is the whole text keeps the type of its value. `$$` is a dollar sign.
fn expanded(text: &str, values: &HashMap<&str, Node>, budget: &Budget) -> Result<Scalar, Problem> {
    let (mut result, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once('$') {
        result.push_str(before);
        let Some((name, tail)) = after.strip_prefix('(').and_then(|it| it.split_once(')')) else {
            result.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        };
        match values.get(name) {
            Some(Node::Scalar(value)) => {
                budget.spend(value.text.len())?;
                if text.len() == name.len() + "$()".len() {
                    return Ok(value.clone());
                }
                result.push_str(&value.text);
            }
            _ => result.extend(["$(", name, ")"]),
        }
        rest = tail;
    }
    Ok(Scalar::new(result + rest, Form::Word))
}
