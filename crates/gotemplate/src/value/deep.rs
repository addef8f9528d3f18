//! Comparing and copying whole values.

use super::{List, Map, Value};
use crate::meter::Held;
use crate::{Budget, Result};

impl Value {
    /// Go's `reflect.DeepEqual`: the same types and the same contents.
    pub(crate) fn deep_equal(&self, other: &Self, budget: &Budget) -> Result<bool> {
        equal(self, other, 0, budget)
    }

    /// A copy that shares no map with the original.
    pub fn deep_copy(&self, budget: &Budget) -> Result<Self> {
        copy(self, 0, budget)
    }
}

fn equal(a: &Value, b: &Value, depth: usize, budget: &Budget) -> Result<bool> {
    budget.visit(depth, 0)?;
    let same_bytes = |a: &[u8], b: &[u8]| budget.scan(a.len().min(b.len())).map(|()| a == b);
    Ok(match (a, b) {
        (Value::Nil, Value::Nil) => true,
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Int(a), Value::Int(b)) | (Value::Int64(a), Value::Int64(b)) => a == b,
        (Value::Uint8(a), Value::Uint8(b)) => a == b,
        (Value::Uint64(a), Value::Uint64(b)) => a == b,
        (Value::Float(a), Value::Float(b)) => a == b,
        (Value::Complex(a, i), Value::Complex(b, j)) => (a, i) == (b, j),
        (Value::String(a), Value::String(b)) => same_bytes(a, b)?,
        (Value::Bytes(a), Value::Bytes(b)) => same_bytes(a, b)?,
        _ if a.type_name() != b.type_name() => false,
        (Value::List(a), Value::List(b)) => {
            a.identity() == b.identity()
                || (a.len(), a.is_nil()) == (b.len(), b.is_nil())
                    && all_equal(a.iter().zip(b.iter()), depth, budget)?
        }
        (Value::Map(a), Value::Map(b)) => {
            a.identity() == b.identity()
                || (a.len(), a.is_nil()) == (b.len(), b.is_nil())
                    && equal_entries(a, b, depth, budget)?
        }
        (Value::Object(a), Value::Object(b)) => {
            let (ours, theirs) = (a.fields(), b.fields());
            a.display() == b.display()
                && all_equal(ours.iter().zip(&theirs).map(|(a, b)| (&a.1, &b.1)), depth, budget)?
        }
        _ => false,
    })
}

fn equal_entries(a: &Map, b: &Map, depth: usize, budget: &Budget) -> Result<bool> {
    for ((key_a, a), (key_b, b)) in a.read().iter().zip(b.read().iter()) {
        budget.scan(key_a.len())?;
        if key_a != key_b || !equal(a, b, depth + 1, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn all_equal<'a>(
    pairs: impl Iterator<Item = (&'a Value, &'a Value)>,
    depth: usize,
    budget: &Budget,
) -> Result<bool> {
    for (a, b) in pairs {
        if !equal(a, b, depth + 1, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn copy(value: &Value, depth: usize, budget: &Budget) -> Result<Value> {
    let is_container = |value: &Value| matches!(value, Value::List(_) | Value::Map(_));
    budget.visit(depth, 0)?;
    // An unfinished container counts as memory while its children are copied.
    match value {
        Value::List(list) if list.iter().any(is_container) => {
            let _held = Held::new(size_of_val::<[Value]>(list));
            let mut items = list.to_vec();
            for item in items.iter_mut().filter(|item| is_container(item)) {
                *item = copy(item, depth + 1, budget)?;
            }
            Ok(List::typed(list.ty(), items).into())
        }
        Value::Map(map) if !map.is_nil() => {
            let mut entries = map.snapshot();
            let _held = Held::new(size_of_val(entries.as_slice()));
            for (_, item) in entries.iter_mut().filter(|(_, item)| is_container(item)) {
                *item = copy(item, depth + 1, budget)?;
            }
            Ok(Map::from_sorted(entries, false).with_type(map.ty()).into())
        }
        Value::List(list) => budget.step(list.len() as u64 / 8).map(|()| value.clone()),
        immutable => Ok(immutable.clone()),
    }
}
