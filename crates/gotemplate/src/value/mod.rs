//! The values that templates work on, with the distinctions that Go makes between them.

mod deep;
mod list;
mod map;
mod release;
mod string;
mod types;

use std::any::Any;
use std::fmt;
use std::rc::Rc;

pub use list::List;
pub(crate) use map::CycleBreaker;
pub use map::{Entries, Map};
pub use string::Str;
pub use types::{Encoded, Object, Type};

use crate::Function;

/// A Go value. Cloning is cheap, and a clone of a map is the same map.
#[derive(Clone, Default)]
pub enum Value {
    /// `nil`, and also what a missing key yields.
    #[default]
    Nil,
    /// `bool`
    Bool(bool),
    /// `int`: number literals, lengths and indexes.
    Int(i64),
    /// `int64`: the results of arithmetic, and numbers from `--set`.
    Int64(i64),
    /// `uint8`: an element of a string or of bytes.
    Uint8(u8),
    /// `uint64`
    Uint64(u64),
    /// `float64`: every number from YAML or JSON.
    Float(f64),
    /// `complex128`, as its real and imaginary parts.
    Complex(f64, f64),
    /// `string`
    String(Str),
    /// `[]uint8`
    Bytes(Rc<Str>),
    /// Any other slice.
    List(List),
    /// A map with string keys.
    Map(Map),
    /// A struct, or a pointer to one.
    Object(Rc<dyn Object>),
}

impl Value {
    /// Wraps a host object.
    pub fn object(object: impl Object) -> Self {
        Self::Object(Rc::new(object))
    }

    /// A `[]uint8`.
    pub fn bytes(bytes: impl Into<Str>) -> Self {
        Self::Bytes(Rc::new(bytes.into()))
    }

    /// Whether `if` takes it as true. This is also the opposite of Sprig's `empty`.
    #[inline]
    pub fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(value) => *value,
            Self::Int(number) | Self::Int64(number) => *number != 0,
            Self::Uint8(number) => *number != 0,
            Self::Uint64(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Complex(real, imaginary) => *real != 0.0 || *imaginary != 0.0,
            Self::String(text) => !text.is_empty(),
            Self::Bytes(bytes) => !bytes.is_empty(),
            Self::List(list) => !list.is_empty(),
            Self::Map(map) => !map.is_empty(),
            Self::Object(object) => object.underlying().is_none_or(|number| number.is_true()),
        }
    }

    /// Whether it is [`Value::Nil`].
    pub fn is_nil(&self) -> bool {
        matches!(self, Self::Nil)
    }

    /// The string, if it is one.
    pub fn as_str(&self) -> Option<&Str> {
        if let Self::String(text) = self { Some(text) } else { None }
    }

    /// The map, if it is one.
    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(map) = self { Some(map) } else { None }
    }

    /// The list, if it is one.
    pub fn as_list(&self) -> Option<&List> {
        if let Self::List(list) = self { Some(list) } else { None }
    }

    /// The host object, if it is a `T`.
    pub fn as_object<T: Object>(&self) -> Option<&T> {
        let Self::Object(object) = self else { return None };
        (&**object as &dyn Any).downcast_ref()
    }

    /// The number, if it is of any integer type.
    pub(crate) fn as_integer(&self) -> Option<i128> {
        match self {
            Self::Int(number) | Self::Int64(number) => Some((*number).into()),
            Self::Uint8(number) => Some((*number).into()),
            Self::Uint64(number) => Some((*number).into()),
            Self::Object(object) => object.underlying()?.as_integer(),
            _ => None,
        }
    }

    /// The Go type, as `%T` prints it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Nil => "<nil>",
            Self::Bytes(_) => "[]uint8",
            Self::List(list) => list.ty().name,
            Self::Map(map) => map.ty().name,
            Self::Object(object) => object.type_name(),
            scalar => scalar.kind_name(),
        }
    }

    /// The kind of the Go type, as `kindOf` prints it.
    pub fn kind_name(&self) -> &'static str {
        match self {
            Self::Nil => "invalid",
            Self::Bool(_) => "bool",
            Self::Int(_) => "int",
            Self::Int64(_) => "int64",
            Self::Uint8(_) => "uint8",
            Self::Uint64(_) => "uint64",
            Self::Float(_) => "float64",
            Self::Complex(..) => "complex128",
            Self::String(_) => "string",
            Self::Bytes(_) | Self::List(_) => "slice",
            Self::Map(_) => "map",
            Self::Object(object) if let Some(number) = object.underlying() => number.kind_name(),
            Self::Object(object) if object.type_name().starts_with('*') => "ptr",
            Self::Object(_) => "struct",
        }
    }

    #[inline]
    pub(crate) fn method(&self, name: &[u8]) -> Option<&'static Function> {
        let methods = match self {
            Self::Map(map) => map.ty().methods,
            Self::List(list) => list.ty().methods,
            Self::Object(object) => object.methods(),
            _ => return None,
        };
        methods.iter().find(|method| method.name.as_bytes() == name)
    }
}

macro_rules! value_from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

// No integer converts implicitly: the choice between `int` and `int64` shows in templates.
value_from! {
    bool => Bool,
    f64 => Float,
    Str => String,
    &str => String,
    &[u8] => String,
    String => String,
    Vec<u8> => String,
    List => List,
    Map => Map,
}

/// Does not descend into lists and maps, which may be cyclic.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => value.fmt(f),
            Self::Int(number) | Self::Int64(number) => write!(f, "{}({number})", self.type_name()),
            Self::Uint8(number) => write!(f, "uint8({number})"),
            Self::Uint64(number) => write!(f, "uint64({number})"),
            Self::Float(number) => number.fmt(f),
            Self::String(text) => text.fmt(f),
            Self::List(list) => list.fmt(f),
            Self::Map(map) => map.fmt(f),
            other => f.write_str(other.type_name()),
        }
    }
}
