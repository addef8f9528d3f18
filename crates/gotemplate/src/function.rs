//! How functions and methods are declared, found by name, and given their arguments.

use std::sync::Arc;

use foldhash::HashMap;

use crate::{Error, Executor, List, Map, Object, Result, Str, Type, Value, functions};

/// The Go type of a parameter. Arguments are checked against it before the call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Param {
    /// `interface {}`
    Any,
    /// `bool`
    Bool,
    /// `int`, which an `int64` or a `float64` is not.
    Int,
    /// `float64`
    Float,
    /// `string`
    Text,
    /// `[]interface {}`
    Slice,
    /// `map[string]interface {}`, or a type defined as that.
    Dict,
    /// The host object with this [`Object::type_name`].
    Object(&'static str),
}

impl Param {
    pub(crate) fn type_name(self) -> &'static str {
        match self {
            Self::Any => "interface {}",
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Float => "float64",
            Self::Text => "string",
            Self::Slice => Type::LIST.name,
            Self::Dict => Type::MAP.name,
            Self::Object(name) => name,
        }
    }

    #[inline]
    pub(crate) fn accepts(self, value: &Value) -> bool {
        match (self, value) {
            (Self::Any, _)
            | (Self::Bool, Value::Bool(_))
            | (Self::Int, Value::Int(_))
            | (Self::Float, Value::Float(_))
            | (Self::Text, Value::String(_)) => true,
            (Self::Slice, Value::List(list)) => list.ty().name == Type::LIST.name,
            (Self::Dict, Value::Map(map)) => map.ty().holds_any(),
            (Self::Object(name), Value::Object(object)) => object.type_name() == name,
            _ => false,
        }
    }

    /// Converts a number as Go converts an untyped constant: wherever nothing is lost.
    #[inline]
    pub(crate) fn convert_constant(self, value: Value) -> Value {
        match (self, &value) {
            (Self::Int, &Value::Float(number)) if number as i64 as f64 == number => {
                Value::Int(number as i64)
            }
            (Self::Int, &Value::Int64(number)) => Value::Int(number),
            (Self::Float, &(Value::Int(number) | Value::Int64(number))) => {
                Value::Float(number as f64)
            }
            _ => value,
        }
    }
}

/// The body of a function or a method.
pub(crate) type Body = fn(&mut Executor<'_>, Args<'_>) -> Result<Value>;

/// A function, or a method of a [`Type`] or an [`Object`].
#[derive(Debug, Clone, Copy)]
pub struct Function {
    pub(crate) name: &'static str,
    params: &'static [Param],
    rest: Option<Param>,
    pub(crate) body: Body,
}

impl Function {
    /// Declares a function. A method gets its receiver as argument 0, which `params` leaves out.
    pub const fn new(name: &'static str, params: &'static [Param], body: Body) -> Self {
        Self { name, params, rest: None, body }
    }

    /// Declares a function that takes any number of `rest` after `params`.
    pub const fn variadic(
        name: &'static str,
        params: &'static [Param],
        rest: Param,
        body: Body,
    ) -> Self {
        Self { name, params, rest: Some(rest), body }
    }

    /// The type of an argument. One too many is left for [`check_count`](Self::check_count).
    #[inline]
    pub(crate) fn param(&self, index: usize) -> Param {
        self.params.get(index).copied().or(self.rest).unwrap_or(Param::Any)
    }

    #[inline]
    pub(crate) fn check_count(&self, got: usize) -> Result<()> {
        let want = self.params.len();
        if got == want || got > want && self.rest.is_some() {
            return Ok(());
        }
        let (name, bound) = (self.name, if self.rest.is_some() { "at least " } else { "" });
        Err(Error::new(format_args!(
            "wrong number of args for {name}: want {bound}{want} got {got}"
        )))
    }
}

/// The arguments of a call. They match the declared [`Param`]s, so the typed accessors cannot
/// fail; asked for anything else, they give the zero value. It derefs to all the arguments.
#[derive(Debug, Clone, Copy)]
pub struct Args<'a>(pub(crate) &'a [Value]);

impl<'a> Args<'a> {
    /// An argument of any type.
    #[inline]
    pub fn value(self, index: usize) -> &'a Value {
        const NIL: &Value = &Value::Nil;
        self.0.get(index).unwrap_or(NIL)
    }

    /// A [`Param::Text`].
    #[inline]
    pub fn text(self, index: usize) -> &'a Str {
        static EMPTY: Str = Str::EMPTY;
        self.value(index).as_str().unwrap_or(&EMPTY)
    }

    /// A [`Param::Int`].
    #[inline]
    pub fn int(self, index: usize) -> i64 {
        if let Value::Int(number) = self.value(index) { *number } else { 0 }
    }

    /// A [`Param::Dict`], or the receiver of a map's method.
    pub fn map(self, index: usize) -> Map {
        self.value(index).as_map().cloned().unwrap_or_else(|| Map::nil(Type::MAP))
    }

    /// A [`Param::Slice`], or the receiver of a list's method.
    pub fn list(self, index: usize) -> List {
        self.value(index).as_list().cloned().unwrap_or_else(|| List::nil(Type::LIST))
    }

    /// A [`Param::Object`], or the receiver of an object's method.
    pub fn object<T: Object>(self, index: usize) -> Result<&'a T> {
        let value = self.value(index);
        value
            .as_object()
            .ok_or_else(|| Error::new(format_args!("unexpected {}", value.type_name())))
    }

    /// The arguments from `index` on.
    #[inline]
    pub fn rest(self, index: usize) -> &'a [Value] {
        self.0.get(index..).unwrap_or_default()
    }
}

impl std::ops::Deref for Args<'_> {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        self.0
    }
}

/// The functions that templates may call. Cloning is cheap.
#[derive(Debug, Clone)]
pub struct Functions(Arc<Table>);

#[derive(Debug)]
struct Table {
    by_id: Vec<&'static Function>,
    ids: HashMap<&'static [u8], FunctionId>,
}

/// A position in one [`Functions`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct FunctionId(u32);

impl Functions {
    /// Go's built-in functions and Sprig's, without `env` and `expandenv`, and then the host's
    /// own, which replace any of the same name.
    pub fn new(host: &'static [Function]) -> Self {
        let by_id: Vec<_> = functions::GROUPS.iter().copied().flatten().chain(host).collect();
        let mut ids = HashMap::default();
        ids.reserve(by_id.len() + functions::ALIASES.len());
        ids.extend(
            by_id.iter().zip(0..).map(|(function, id)| (function.name.as_bytes(), FunctionId(id))),
        );
        for (alias, name) in functions::ALIASES {
            if let Some(&id) = ids.get(name.as_bytes()) {
                ids.entry(alias.as_bytes()).or_insert(id);
            }
        }
        Self(Arc::new(Table { by_id, ids }))
    }

    /// Every name, in no particular order.
    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.ids.keys().filter_map(|name| str::from_utf8(name).ok())
    }

    #[inline]
    pub(crate) fn id(&self, name: &[u8]) -> Option<FunctionId> {
        self.0.ids.get(name).copied()
    }

    #[inline]
    pub(crate) fn get(&self, id: FunctionId) -> &'static Function {
        self.0.by_id[id.0 as usize]
    }
}
