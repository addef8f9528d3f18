//! Go's map with string keys: a reference, so that a change shows through every copy.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::rc::{Rc, Weak};

use super::release::{Descent, dismantle};
use super::{Str, Type, Value};
use crate::meter::Held;

/// Above this size, inserting into a sorted vector would make filling a map quadratic.
const MAX_FLAT: usize = 512;

/// A shared, mutable map. Cloning it gives another handle to the same entries.
#[derive(Clone)]
pub struct Map {
    data: Rc<Shared>,
    ty: &'static Type,
}

struct Shared {
    entries: RefCell<Entries>,
    nil: bool,
    watched: Cell<bool>,
}

/// The entries of a [`Map`], in byte order of their keys.
pub struct Entries {
    storage: Storage,
    held: Held,
}

enum Storage {
    Flat(Vec<(Str, Value)>),
    Tree(BTreeMap<Str, Value>),
}

impl Map {
    /// An empty `map[string]interface {}`.
    pub fn new() -> Self {
        Self::from_sorted(Vec::new(), false)
    }

    /// The nil map of the given type: empty, `null` in JSON, and an error to `set`.
    pub fn nil(ty: &'static Type) -> Self {
        Self::from_sorted(Vec::new(), true).with_type(ty)
    }

    /// A `map[string]interface {}` of entries in any order. The last of equal keys wins.
    pub fn from_entries(mut entries: Vec<(Str, Value)>) -> Self {
        if !entries.is_sorted_by(|a, b| a.0 < b.0) {
            entries.sort_by(|a, b| a.0.cmp(&b.0));
            entries.dedup_by(|later, kept| {
                let duplicate = later.0 == kept.0;
                if duplicate {
                    std::mem::swap(later, kept);
                }
                duplicate
            });
        }
        Self::from_sorted(entries, false)
    }

    pub(crate) fn from_sorted(entries: Vec<(Str, Value)>, nil: bool) -> Self {
        let storage = Storage::Flat(entries);
        let entries = RefCell::new(Entries { held: Held::new(storage.bytes()), storage });
        Self { data: Rc::new(Shared { entries, nil, watched: Cell::new(false) }), ty: Type::MAP }
    }

    /// The same entries, seen as another Go type.
    pub fn with_type(self, ty: &'static Type) -> Self {
        Self { ty, ..self }
    }

    /// The Go type.
    pub fn ty(&self) -> &'static Type {
        self.ty
    }

    /// Whether this is a nil map, which encodes as `null`.
    pub fn is_nil(&self) -> bool {
        self.data.nil && self.is_empty()
    }

    /// Borrows the entries. Drop the guard before anything can change this map.
    #[inline]
    pub fn read(&self) -> Ref<'_, Entries> {
        self.data.entries.borrow()
    }

    /// A copy of the entries, in order, which later changes do not affect.
    pub fn snapshot(&self) -> Vec<(Str, Value)> {
        match &self.read().storage {
            Storage::Flat(entries) => entries.clone(),
            Storage::Tree(tree) => tree.iter().map(|(k, v)| (k.clone(), v.clone())).collect(),
        }
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.read().storage {
            Storage::Flat(entries) => entries.len(),
            Storage::Tree(tree) => tree.len(),
        }
    }

    /// Whether there are no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value of a key.
    #[inline]
    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        self.read().get(key.as_ref()).cloned()
    }

    /// Whether the key is present, even with a nil value.
    pub fn contains_key(&self, key: impl AsRef<[u8]>) -> bool {
        self.read().get(key.as_ref()).is_some()
    }

    /// Sets a key, and returns the value that it had.
    pub fn insert(&self, key: impl Into<Str>, value: impl Into<Value>) -> Option<Value> {
        let (key, value) = (key.into(), value.into());
        let Entries { storage, held } = &mut *self.data.entries.borrow_mut();
        let replaced = storage.insert(key, value);
        held.grow_to(storage.bytes());
        replaced
    }

    /// Removes a key, and returns the value that it had.
    pub fn remove(&self, key: impl AsRef<[u8]>) -> Option<Value> {
        let key = key.as_ref();
        match self.data.entries.borrow_mut().storage.for_change() {
            Storage::Flat(entries) => search(entries, key).ok().map(|at| entries.remove(at).1),
            Storage::Tree(tree) => tree.remove(key),
        }
    }

    /// The address of the entries, which tells one map from another.
    pub(crate) fn identity(&self) -> usize {
        Rc::as_ptr(&self.data).addr()
    }

    /// Takes the values out, if nothing else refers to them.
    pub(super) fn into_values(self) -> Option<impl Iterator<Item = Value>> {
        Rc::into_inner(self.data).map(|data| data.entries.into_inner().take_values())
    }
}

#[inline]
fn search(entries: &[(Str, Value)], key: &[u8]) -> Result<usize, usize> {
    entries.binary_search_by(|(candidate, _)| candidate.as_bytes().cmp(key))
}

impl Storage {
    fn bytes(&self) -> usize {
        let slots = match self {
            Self::Flat(entries) => entries.capacity(),
            // The nodes of a tree may be half empty.
            Self::Tree(tree) => 2 * tree.len(),
        };
        2 * size_of::<Shared>() + slots * size_of::<(Str, Value)>()
    }

    fn for_change(&mut self) -> &mut Self {
        if let Self::Flat(entries) = self
            && entries.len() > MAX_FLAT
        {
            *self = Self::Tree(entries.drain(..).collect());
        }
        self
    }

    fn insert(&mut self, key: Str, value: Value) -> Option<Value> {
        match self.for_change() {
            Self::Tree(tree) => tree.insert(key, value),
            Self::Flat(entries) => match search(entries, &key) {
                Ok(at) => Some(std::mem::replace(&mut entries[at].1, value)),
                Err(at) => {
                    entries.insert(at, (key, value));
                    None
                }
            },
        }
    }
}

impl Entries {
    /// The value of a key.
    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&Value> {
        match &self.storage {
            Storage::Flat(entries) => search(entries, key).ok().map(|at| &entries[at].1),
            Storage::Tree(tree) => tree.get(key),
        }
    }

    /// The entries, in byte order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&Str, &Value)> {
        let (flat, tree) = match &self.storage {
            Storage::Flat(entries) => (entries.as_slice(), None),
            Storage::Tree(tree) => (&[][..], Some(tree)),
        };
        flat.iter().map(|(key, value)| (key, value)).chain(tree.into_iter().flatten())
    }

    fn take_values(&mut self) -> impl Iterator<Item = Value> + use<> {
        let entries = match &mut self.storage {
            Storage::Flat(entries) => std::mem::take(entries),
            Storage::Tree(tree) => std::mem::take(tree).into_iter().collect(),
        };
        entries.into_iter().map(|(_, value)| value)
    }
}

impl Drop for Entries {
    fn drop(&mut self) {
        match Descent::begin() {
            Some(_descent) => self.storage = Storage::Flat(Vec::new()),
            None => dismantle(self.take_values()),
        }
    }
}

impl Default for Map {
    fn default() -> Self {
        Self::new()
    }
}

impl<K: Into<Str>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self::from_entries(entries.into_iter().map(|(k, v)| (k.into(), v.into())).collect())
    }
}

impl fmt::Debug for Map {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of {} entries", self.ty.name, self.len())
    }
}

/// Frees maps that contain themselves, which reference counting alone would leak.
///
/// A cycle can only be closed by storing a list or a map in an existing map, so emptying the maps
/// where that happened breaks every cycle.
#[derive(Default)]
pub(crate) struct CycleBreaker {
    watched: Vec<Weak<Shared>>,
}

impl CycleBreaker {
    /// Sets a key on behalf of a template.
    pub(crate) fn insert(&mut self, map: &Map, key: Str, value: Value) {
        if matches!(value, Value::List(_) | Value::Map(_)) && !map.data.watched.replace(true) {
            if self.watched.len() == self.watched.capacity() {
                self.watched.retain(|map| map.strong_count() > 0);
                self.watched.reserve(self.watched.len());
            }
            self.watched.push(Rc::downgrade(&map.data));
        }
        map.insert(key, value);
    }
}

impl Drop for CycleBreaker {
    fn drop(&mut self) {
        for map in self.watched.iter().filter_map(Weak::upgrade) {
            map.watched.set(false);
            let values = map.entries.try_borrow_mut().map(|mut entries| entries.take_values());
            dismantle(values.into_iter().flatten());
        }
    }
}
