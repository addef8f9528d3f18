//! Upper bounds on a CEL value that has not been computed yet.

use std::rc::Rc;

use serde_json::Value;

/// The size of a value, not counting its text.
pub(super) const NODE_BYTES: u64 = 32;

#[derive(Clone)]
pub(super) enum Shape<'a> {
    /// One of these input values. An empty list means that there is no value.
    Input(Rc<[&'a Value]>),
    List {
        length: u64,
        bytes: u64,
        item: Rc<Shape<'a>>,
    },
    /// Anything of at most this many bytes.
    Any(u64),
}

impl<'a> Shape<'a> {
    pub(super) const SCALAR: Self = Self::Any(NODE_BYTES);

    pub(super) fn nothing() -> Self {
        Self::Input(Rc::new([]))
    }

    pub(super) fn text(length: u64) -> Self {
        Self::Any(length.saturating_add(NODE_BYTES))
    }

    /// The size of a copy. `visited` counts the values that it takes to find that out.
    pub(super) fn bytes(&self, visited: &mut u64) -> u64 {
        match self {
            Self::Input(values) => values.iter().map(|it| bytes(it, visited)).max().unwrap_or(0),
            Self::List { bytes, .. } | Self::Any(bytes) => *bytes,
        }
    }

    /// The number of items or keys.
    pub(super) fn length(&self) -> u64 {
        match self {
            Self::Input(values) => most(values, |value| match value {
                Value::Array(items) => items.len(),
                Value::Object(fields) => fields.len(),
                _ => 0,
            }),
            Self::List { length, .. } => *length,
            Self::Any(bytes) => bytes / NODE_BYTES,
        }
    }

    /// The length, if it is a string.
    pub(super) fn text_length(&self) -> u64 {
        match self {
            Self::Input(values) => most(values, |value| value.as_str().map_or(0, str::len)),
            Self::List { .. } => 0,
            Self::Any(bytes) => bytes.saturating_sub(NODE_BYTES),
        }
    }

    /// The number of input values that this shape may stand for, and that each other method has to visit.
    pub(super) fn breadth(&self) -> u64 {
        if let Self::Input(values) = self { values.len() as u64 } else { 0 }
    }

    pub(super) fn is_list(&self) -> bool {
        match self {
            Self::Input(values) => values.iter().all(|value| value.is_array()),
            Self::List { .. } => true,
            Self::Any(_) => false,
        }
    }

    pub(super) fn field(&self, name: &str) -> Self {
        match self {
            Self::Input(values) => {
                Self::Input(values.iter().filter_map(|it| it.get(name)).collect())
            }
            Self::List { .. } => Self::nothing(),
            Self::Any(_) => self.clone(),
        }
    }

    /// The shape of an element at an unknown index or key.
    pub(super) fn element(&self) -> Self {
        match self {
            Self::Input(values) => {
                let items = values.iter().filter_map(|it| it.as_array()).flatten();
                let fields =
                    values.iter().filter_map(|it| it.as_object()).flat_map(|it| it.values());
                Self::Input(items.chain(fields).collect())
            }
            Self::List { item, .. } => (**item).clone(),
            Self::Any(_) => self.clone(),
        }
    }

    /// What a loop over it gets: the items of a list, or the keys of a map.
    pub(super) fn loop_item(&self, visited: &mut u64) -> Self {
        let Self::Input(values) = self else { return self.element() };
        let items = values.iter().filter_map(|it| it.as_array()).flatten();
        let keys = values.iter().filter_map(|it| it.as_object()).flat_map(|it| it.keys());
        let longest = keys.inspect(|_| *visited += 1).map(String::len).max();
        let key = longest.map_or_else(Self::nothing, |length| Self::text(length as u64));
        Self::Input(items.collect()).or(key, visited)
    }

    /// A shape that bounds both `self` and `other`.
    pub(super) fn or(self, other: Self, visited: &mut u64) -> Self {
        *visited += self.breadth() + other.breadth();
        match (self, other) {
            (Self::Input(none), any) | (any, Self::Input(none)) if none.is_empty() => any,
            (Self::Input(a), Self::Input(b)) => Self::Input([a, b].concat().into()),
            (a, b) => {
                let bytes = a.bytes(visited).max(b.bytes(visited));
                if !(a.is_list() && b.is_list()) {
                    return Self::Any(bytes);
                }
                let item = Rc::new(a.element().or(b.element(), visited));
                Self::List { length: a.length().max(b.length()), bytes, item }
            }
        }
    }
}

fn most(values: &[&Value], measure: impl Fn(&Value) -> usize) -> u64 {
    values.iter().map(|value| measure(value) as u64).max().unwrap_or(0)
}

fn bytes(value: &Value, visited: &mut u64) -> u64 {
    *visited += 1;
    NODE_BYTES
        + match value {
            Value::String(text) => text.len() as u64,
            Value::Array(items) => items.iter().map(|item| bytes(item, visited)).sum(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| NODE_BYTES + key.len() as u64 + bytes(field, visited))
                .sum(),
            _ => 0,
        }
}
