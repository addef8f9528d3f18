//! JSON patches, with the liberties that kustomize takes.

use serde_json::{Value, json};

use crate::budget::Budget;
use crate::error::Problem;
use crate::node::{Map, Node};
use crate::resource::{Making, Resource};

#[derive(Debug, Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct Operation {
    op: String,
    path: String,
    from: String,
    value: Value,
}

pub(super) fn apply(all: &[Operation], to: &mut Resource, budget: &Budget) -> Result<(), Problem> {
    // Kustomize keeps its notes on an object in annotations, so patches can count on that map.
    if !to.history.is_empty() || to.making != Making::Read {
        let annotations = to.metadata().field("annotations");
        if annotations.is_null() {
            *annotations = Node::Map(Map::new());
        }
    }
    to.edit(|body| {
        let mut object = body.to_json();
        all.iter().try_for_each(|operation| operation.apply(&mut object, budget))?;
        *body = Node::from(&object);
        crate::read::check_identity(body)
    })?;
    to.metadata().stringify("annotations");
    Ok(())
}

impl Operation {
    fn apply(&self, object: &mut Value, budget: &Budget) -> Result<(), Problem> {
        let failed = |problem: String| Problem::Operation {
            operation: self.op.clone(),
            path: self.path.clone(),
            problem,
        };
        if !(self.path.contains('/') || self.path.is_empty() && self.op == "replace") {
            return Err(failed("the path must start with /".to_owned()));
        }
        let path = pointer(object, &self.path, usize::from(self.op == "add"));
        let from = pointer(object, &self.from, 0);
        let parent = path.rsplit_once('/').and_then(|(parent, _)| object.pointer(parent));
        let is_unset = parent.is_some_and(Value::is_object) && object.pointer(&path).is_none();
        let op = match self.op.as_str() {
            "replace" if is_unset => "add",
            "test" if is_unset && self.value.is_null() => return Ok(()),
            op => op,
        };
        let placed = if matches!(op, "copy" | "move") { object.pointer(&from) } else { None };
        budget.place(&placed.unwrap_or(&self.value).into(), path.matches('/').count())?;
        let standard = json!({ "op": op, "path": path, "from": from, "value": self.value });
        let standard = serde_json::from_value(standard)
            .map_err(|_| failed("this is no JSON patch operation".to_owned()))?;
        json_patch::patch_unsafe(object, &[standard])
            .map_err(|error| failed(error.kind.to_string()))
    }
}

/// A standard pointer. What precedes the first slash is ignored, and a negative index counts from
/// the end of its list, which for the last step is `growth` items further.
fn pointer(object: &Value, path: &str, growth: usize) -> String {
    let mut pointer = String::new();
    let mut steps = path.split('/').skip(1).peekable();
    while let Some(step) = steps.next() {
        let growth = if steps.peek().is_none() { growth } else { 0 };
        let index = step.parse::<isize>().ok().filter(|index| *index < 0).and_then(|index| {
            (object.pointer(&pointer)?.as_array()?.len() + growth).checked_add_signed(index)
        });
        pointer.push('/');
        pointer.push_str(&index.map_or_else(|| step.to_owned(), |index| index.to_string()));
    }
    pointer
}
