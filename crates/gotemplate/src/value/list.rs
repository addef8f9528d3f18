//! Go's slice. No template function changes one in place.

use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

use super::release::{Descent, dismantle};
use super::{Str, Type, Value};
use crate::meter::Held;

/// An immutable list. It derefs to its items.
#[derive(Clone)]
pub struct List {
    /// `None` is Go's nil slice: empty, but `null` in JSON.
    data: Option<Rc<Items>>,
    ty: &'static Type,
}

struct Items {
    items: Vec<Value>,
    _held: Held,
}

impl List {
    /// A `[]interface {}`.
    pub fn new(items: Vec<Value>) -> Self {
        Self::typed(Type::LIST, items)
    }

    /// A list of the given type.
    pub fn typed(ty: &'static Type, items: Vec<Value>) -> Self {
        let _held = Held::new(2 * size_of::<Items>() + items.capacity() * size_of::<Value>());
        Self { data: Some(Rc::new(Items { items, _held })), ty }
    }

    /// A `[]string`.
    pub fn strings<S: Into<Str>>(items: impl IntoIterator<Item = S>) -> Self {
        Self::typed(
            Type::STRINGS,
            items.into_iter().map(|item| Value::String(item.into())).collect(),
        )
    }

    /// The nil slice of the given type.
    pub fn nil(ty: &'static Type) -> Self {
        Self { data: None, ty }
    }

    /// Whether this is a nil slice, which encodes as `null`.
    pub fn is_nil(&self) -> bool {
        self.data.is_none()
    }

    /// The Go type.
    pub fn ty(&self) -> &'static Type {
        self.ty
    }

    /// The address of the items, which tells one list from another.
    pub(crate) fn identity(&self) -> usize {
        self.data.as_ref().map_or(0, |data| Rc::as_ptr(data).addr())
    }

    /// Takes the items out, if nothing else refers to them.
    pub(super) fn into_items(self) -> Option<Vec<Value>> {
        Rc::into_inner(self.data?).map(|mut data| std::mem::take(&mut data.items))
    }
}

impl Drop for Items {
    fn drop(&mut self) {
        match Descent::begin() {
            Some(_descent) => self.items.clear(),
            None => dismantle(self.items.drain(..)),
        }
    }
}

impl Deref for List {
    type Target = [Value];

    #[inline]
    fn deref(&self) -> &[Value] {
        self.data.as_ref().map_or(&[], |data| &data.items)
    }
}

impl<V: Into<Value>> FromIterator<V> for List {
    fn from_iter<I: IntoIterator<Item = V>>(items: I) -> Self {
        Self::new(items.into_iter().map(Into::into).collect())
    }
}

impl fmt::Debug for List {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} items", self.ty.name, self.len())
    }
}
