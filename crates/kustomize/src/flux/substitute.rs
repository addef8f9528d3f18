//! `postBuild`. Flux puts variables into an object's YAML text, so a value can change its type. Here
//! each string is expanded alone, so that no value is lost as a comment, an anchor or a tag.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::{Map, Value};

use super::expand::expand;
use crate::budget::{self, Budget};
use crate::error::Problem;

const OPT_OUT: &str = "kustomize.toolkit.fluxcd.io/substitute";

/// The variables of `postBuild`.
#[derive(Clone, Default)]
pub struct Substitution {
    /// By name. Line feeds in the values are dropped.
    pub variables: BTreeMap<String, String>,
    /// What is done with them.
    pub mode: SubstitutionMode,
}

/// What becomes of expressions, and of a variable that has neither a value nor a default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SubstitutionMode {
    /// Such a variable fails the build, as with Flux's `StrictPostBuildSubstitutions`.
    #[default]
    Strict,
    /// It is the empty text.
    Lenient,
    /// It fails the build, but all expressions stay as they are written. Flux substitutes nothing, not
    /// even defaults, when there is no variable and `substituteStrategy` is not `Always`.
    CheckOnly,
}

/// Leaves out the values, which can come from Secrets.
impl fmt::Debug for Substitution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.variables.keys();
        f.debug_struct("Substitution").field("variables", &names).field("mode", &self.mode).finish()
    }
}

impl Substitution {
    pub(super) fn check_names(&self) -> Result<(), Problem> {
        let is_valid = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let problem = "must be named with letters, digits and `_`, and no digit first";
        let invalid = self.variables.keys().find(|name| !is_valid(name));
        invalid.map_or(Ok(()), |name| Err(Problem::Variable { name: name.clone(), problem }))
    }

    pub(super) fn apply(&self, object: &mut Value, budget: &Budget) -> Result<(), Problem> {
        if ["labels", "annotations"]
            .iter()
            .any(|map| object["metadata"][map][OPT_OUT] == "disabled")
        {
            return Ok(());
        }
        let is_secret = object["apiVersion"] == "v1" && object["kind"] == "Secret";
        for (name, field) in object.as_object_mut().into_iter().flatten() {
            let is_data = is_secret && matches!(name.as_str(), "data" | "stringData");
            self.walk(field, if is_data { Place::Text } else { Place::Field }, budget)?;
        }
        budget::check_depth(depth(object))
    }

    fn walk(&self, value: &mut Value, place: Place, budget: &Budget) -> Result<(), Problem> {
        match value {
            Value::String(text) => {
                if let Some(new) = self.substitute(text, place, budget)? {
                    budget.place(&(&new).into(), 0)?;
                    *value = new;
                }
            }
            Value::Array(items) => {
                items.iter_mut().try_for_each(|item| self.walk(item, Place::Item, budget))?;
            }
            Value::Object(fields) => {
                let (place, mut result) = (place.of_field(), Map::new());
                for (name, mut field) in std::mem::take(fields) {
                    self.walk(&mut field, place, budget)?;
                    let name = match self.substitute(&name, Place::Text, budget)? {
                        None => name,
                        Some(Value::String(new)) => new,
                        Some(_) => return Err(Problem::field(&name, "this key becomes empty")),
                    };
                    result.insert(name, field);
                }
                *fields = result;
            }
            _ => {}
        }
        Ok(())
    }

    /// `None` if the text stays as it is.
    fn substitute(
        &self,
        text: &str,
        place: Place,
        budget: &Budget,
    ) -> Result<Option<Value>, Problem> {
        if !text.contains('$') {
            return Ok(None);
        }
        let expanded = match (expand(text, self, budget), self.mode) {
            (Ok(_) | Err(Problem::Invalid(_)), SubstitutionMode::CheckOnly) => return Ok(None),
            (expanded, _) => expanded?,
        };
        // The quotes in the file are gone by now. What counts is whether the text needs any.
        if pawl_yaml::to_string(&text.into()).starts_with(['"', '\'', '|', '>']) {
            return Ok(Some(expanded.into()));
        }
        let is_one_value = text.rfind("${") == Some(0) && text.ends_with('}');
        let whole = if is_one_value || place == Place::Text {
            &expanded
        } else {
            expanded.trim_matches(' ')
        };
        Ok(Some(typed(&expanded, place).unwrap_or_else(|| whole.into())))
    }
}

/// Where a string stands.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Field,
    Item,
    /// Only a string can stand here: a key, or a Secret's data.
    Text,
}

impl Place {
    fn of_field(self) -> Self {
        if self == Self::Item { Self::Field } else { self }
    }
}

/// What the text means as YAML, if that is more than the text itself and drops no part of it.
fn typed(text: &str, place: Place) -> Option<Value> {
    let text = text.trim_matches(' ');
    let is_between =
        |(open, close): &(char, char)| text.starts_with(*open) && text.ends_with(*close);
    let is_quoted = [('"', '"'), ('\'', '\'')].iter().any(is_between) || text.starts_with("!!str ");
    let is_whole = [('[', ']'), ('{', '}')].iter().any(is_between)
        || !(text.starts_with(['#', '&', '!', '*', '|', '>'])
            || text.contains(" #")
            || text.contains("\t#"));
    if !(is_quoted || text.is_empty() || (is_whole && place != Place::Text)) {
        return None;
    }
    let (lead, pointer) = if place == Place::Item { ("- ", "/0") } else { ("key: ", "/key") };
    let mut document = pawl_yaml::to_json(format!("{lead}{text}\n").as_bytes()).ok()?;
    document.pointer_mut(pointer).map(Value::take).filter(|value| is_quoted || !value.is_string())
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => items.iter().map(|it| 1 + depth(it)).max().unwrap_or(0),
        Value::Object(fields) => fields.values().map(|it| 1 + depth(it)).max().unwrap_or(0),
        _ => 0,
    }
}
