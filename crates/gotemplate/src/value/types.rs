//! The Go types of lists, maps and host objects, as far as templates can observe them.

use std::any::Any;

use crate::{Function, Str, Value};

/// The Go type of a list or a map. Declare one as a `static`.
#[derive(Debug)]
pub struct Type {
    /// What `typeOf` prints.
    pub name: &'static str,
    /// The zero value of an element, which a missing key yields.
    pub zero: fn() -> Value,
    /// Methods, which get the list or map as argument 0. They hide keys of the same name.
    pub methods: &'static [Function],
}

impl Type {
    /// `[]interface {}`
    pub const LIST: &'static Self = &Self::plain("[]interface {}", || Value::Nil);
    /// `[]string`
    pub const STRINGS: &'static Self = &Self::plain("[]string", || Str::EMPTY.into());
    /// `map[string]interface {}`
    pub const MAP: &'static Self = &Self::plain("map[string]interface {}", || Value::Nil);
    /// `map[string]string`
    pub const STRING_MAP: &'static Self = &Self::plain("map[string]string", || Str::EMPTY.into());

    /// A type without methods.
    pub const fn plain(name: &'static str, zero: fn() -> Value) -> Self {
        Self { name, zero, methods: &[] }
    }

    /// Whether the elements are `interface {}`, so that they can be anything.
    pub(crate) fn holds_any(&self) -> bool {
        matches!((self.zero)(), Value::Nil)
    }
}

/// An immutable Go struct, pointer to a struct, or named number.
pub trait Object: Any {
    /// What `typeOf` prints. A leading `*` makes it a pointer.
    fn type_name(&self) -> &'static str;

    /// The exported fields, in order of declaration.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// One field. Worth overriding where [`fields`](Self::fields) is costly.
    fn field(&self, name: &[u8]) -> Option<Value> {
        self.fields()
            .into_iter()
            .find(|(field, _)| field.as_bytes() == name)
            .map(|(_, value)| value)
    }

    /// The keys and values in order, if this is a map whose keys are not strings.
    fn entries(&self) -> Option<&[(Value, Value)]> {
        None
    }

    /// The methods, which get the object as argument 0.
    fn methods(&self) -> &'static [Function] {
        &[]
    }

    /// The result of its `String` method, if it has one.
    fn display(&self) -> Option<Str> {
        None
    }

    /// The `int` or `int64` behind it, if this is a named integer type such as `time.Month`.
    fn underlying(&self) -> Option<Value> {
        None
    }

    /// What Go's JSON encoder sees.
    fn encoded(&self) -> Encoded {
        self.underlying().map_or_else(|| Encoded::Fields(self.fields()), Encoded::Value)
    }
}

/// An [`Object`] as JSON.
#[derive(Debug)]
pub enum Encoded {
    /// A JSON object with these members, in this order.
    Fields(Vec<(&'static str, Value)>),
    /// The same as this value.
    Value(Value),
}
