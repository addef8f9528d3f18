//! Frees values without overflowing the stack: a template can nest lists a million deep.

use std::cell::Cell;

use super::Value;

/// Ordinary values are shallower than this, and recursion frees them fastest.
const MAX_RECURSION: u32 = 32;

thread_local! {
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

/// Leave to free one more level by recursion.
pub(super) struct Descent(());

impl Descent {
    #[inline]
    pub(super) fn begin() -> Option<Self> {
        let depth = DEPTH.get();
        (depth < MAX_RECURSION).then(|| {
            DEPTH.set(depth + 1);
            Self(())
        })
    }
}

impl Drop for Descent {
    #[inline]
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
    }
}

/// Frees values with a loop.
pub(super) fn dismantle(values: impl Iterator<Item = Value>) {
    let mut pending: Vec<Value> = values.collect();
    while let Some(value) = pending.pop() {
        match value {
            Value::List(list) => pending.extend(list.into_items().into_iter().flatten()),
            Value::Map(map) => pending.extend(map.into_values().into_iter().flatten()),
            _ => {}
        }
    }
}
