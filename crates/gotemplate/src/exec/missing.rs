//! Names the missing value behind a nil pointer error.
//!
//! Inside `with`, `range` or a helper, the path that the template wrote says little about which
//! value to set. The map that lacks the key is known, so its path can be found from the root.

use foldhash::HashSet;

use crate::{Error, ErrorKind, Str, Value};

/// Bounds the search in data that a template has inflated.
const MAX_SEARCHED: usize = 100_000;

/// The error for reading `field` of nil. `origin` is the value and the key that gave the nil, and
/// `written` its path as the template has it.
#[cold]
pub(super) fn error(
    root: &Value,
    origin: Option<(Value, &[u8])>,
    written: &[u8],
    field: &[u8],
) -> Error {
    let traced = origin.and_then(|(holder, key)| {
        Some(format!("{}.{}", path_to(root, holder.as_map()?.identity())?, Str::from(key)))
    });
    let written = if written.is_empty() { b"." } else { written };
    let path = traced.unwrap_or_else(|| Str::from(written).to_string());
    ErrorKind::NilPointer { path, field: Str::from(field).to_string() }.into()
}

struct Found {
    value: Value,
    parent: usize,
    step: Step,
}

enum Step {
    Key(Str),
    Index(usize),
}

/// The shortest path from `root` to the map with the given identity.
fn path_to(root: &Value, target: usize) -> Option<String> {
    let mut queue = vec![Found { value: root.clone(), parent: 0, step: Step::Index(0) }];
    let mut seen = HashSet::default();
    for parent in 0..MAX_SEARCHED {
        let value = queue.get(parent)?.value.clone();
        let mut enqueue = |step, value: &Value| {
            if matches!(value, Value::Map(_) | Value::List(_)) && queue.len() < MAX_SEARCHED {
                queue.push(Found { value: value.clone(), parent, step });
            }
        };
        match &value {
            Value::Map(map) if map.identity() == target => return Some(spell(&queue, parent)),
            Value::Map(map) if seen.insert(map.identity()) => {
                map.read().iter().for_each(|(key, value)| enqueue(Step::Key(key.clone()), value));
            }
            Value::List(list) if seen.insert(list.identity()) => {
                list.iter()
                    .enumerate()
                    .for_each(|(index, value)| enqueue(Step::Index(index), value));
            }
            _ => {}
        }
    }
    None
}

fn spell(queue: &[Found], mut index: usize) -> String {
    /// Keys are data: a template can make them any length.
    const MAX_KEY: usize = 128;

    let mut steps = Vec::new();
    while index > 0 {
        steps.push(match &queue[index].step {
            Step::Key(key) => format!(".{}", key.slice(0..key.len().min(MAX_KEY))),
            Step::Index(position) => format!("[{position}]"),
        });
        index = queue[index].parent;
    }
    steps.into_iter().rev().collect()
}
