//! The functions of text/template itself. Its `slice` is absent, because Sprig's replaces it.

use std::cmp::Ordering;
use std::rc::Rc;

use super::network::escape_query;
use crate::Param::{Any, Text};
use crate::strconv::append;
use crate::{Args, Budget, Error, Executor, Function, Result, Value, format, unicode};

pub(super) static FUNCTIONS: &[Function] = &[
    // Templates evaluate `and` and `or` lazily; these serve calls by name.
    Function::variadic("and", &[Any], Any, |_, a| Ok(first_with_truth(&a, false))),
    Function::variadic("or", &[Any], Any, |_, a| Ok(first_with_truth(&a, true))),
    Function::new("not", &[Any], |_, a| Ok((!a.value(0).is_true()).into())),
    Function::variadic("eq", &[Any], Any, equals_any),
    Function::new("ne", &[Any, Any], |x, a| {
        Ok((!equal(a.value(0), a.value(1), x.budget())?).into())
    }),
    // Go derives `gt` and `ge` by negation, so both hold for NaN.
    Function::new("lt", &[Any, Any], |x, a| Ok(order(x, a)?.is_some_and(Ordering::is_lt).into())),
    Function::new("le", &[Any, Any], |x, a| Ok(order(x, a)?.is_some_and(Ordering::is_le).into())),
    Function::new("gt", &[Any, Any], |x, a| Ok(order(x, a)?.is_none_or(Ordering::is_gt).into())),
    Function::new("ge", &[Any, Any], |x, a| Ok(order(x, a)?.is_none_or(Ordering::is_ge).into())),
    Function::new("len", &[Any], |_, a| len(a.value(0))),
    Function::variadic("index", &[Any], Any, index),
    // No value is ever a function.
    Function::variadic("call", &[Any], Any, |_, a| {
        Err(Error::new(format_args!("non-function of type {}", a.value(0).type_name())))
    }),
    Function::variadic("print", &[], Any, |x, a| {
        Ok(format::print_all(&a, x.budget(), format::print)?.into())
    }),
    Function::variadic("println", &[], Any, println),
    Function::variadic("printf", &[Text], Any, |x, a| {
        Ok(format::printf(a.text(0), a.rest(1), x.budget())?.into())
    }),
    Function::variadic("html", &[], Any, |x, a| escape(x, a, escape_html)),
    Function::variadic("js", &[], Any, |x, a| escape(x, a, escape_js)),
    Function::variadic("urlquery", &[], Any, |x, a| escape(x, a, escape_query)),
];

fn first_with_truth(values: &[Value], truth: bool) -> Value {
    values
        .iter()
        .find(|value| value.is_true() == truth)
        .or(values.last())
        .cloned()
        .unwrap_or_default()
}

fn equals_any(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    if args.len() < 2 {
        return Err(Error::new("missing argument for comparison"));
    }
    for candidate in args.rest(1) {
        if equal(args.value(0), candidate, x.budget())? {
            return Ok(true.into());
        }
    }
    Ok(false.into())
}

fn equal(a: &Value, b: &Value, budget: &Budget) -> Result<bool> {
    let is_nil = |value: &Value| match value {
        Value::List(list) => list.is_nil(),
        Value::Map(map) => map.is_nil(),
        other => other.is_nil(),
    };
    Ok(match (a, b) {
        (Value::String(a), Value::String(b)) => {
            budget.scan(a.len().min(b.len())).map(|()| a == b)?
        }
        (Value::Bool(a), Value::Bool(b)) => a == b,
        (Value::Float(a), Value::Float(b)) => a == b,
        (Value::Complex(a, i), Value::Complex(b, j)) => (a, i) == (b, j),
        (Value::Nil, other) | (other, Value::Nil) => is_nil(other),
        _ if let (Some(a), Some(b)) = (a.as_integer(), b.as_integer()) => a == b,
        _ if a.kind_name() != b.kind_name() => return Err(incompatible(a, b)),
        _ if is_nil(a) || is_nil(b) => is_nil(a) == is_nil(b),
        (Value::Object(x), Value::Object(y)) if a.kind_name() == "ptr" => Rc::ptr_eq(x, y),
        (Value::Object(_), _) => a.deep_equal(b, budget)?,
        _ => return Err(Error::new(format_args!("non-comparable type {}", b.type_name()))),
    })
}

fn order(x: &Executor<'_>, args: Args<'_>) -> Result<Option<Ordering>> {
    let is_ordered =
        |v: &Value| matches!(v, Value::String(_) | Value::Float(_)) || v.as_integer().is_some();
    match (args.value(0), args.value(1)) {
        (Value::String(a), Value::String(b)) => {
            x.budget().scan(a.len().min(b.len())).map(|()| Some(a.cmp(b)))
        }
        (Value::Float(a), Value::Float(b)) => Ok(a.partial_cmp(b)),
        (a, b) if let (Some(a), Some(b)) = (a.as_integer(), b.as_integer()) => Ok(Some(a.cmp(&b))),
        (a, b) if is_ordered(a) && is_ordered(b) => Err(incompatible(a, b)),
        (a, b) => Err(Error::new(format_args!(
            "invalid type for comparison: {} and {}",
            a.type_name(),
            b.type_name()
        ))),
    }
}

fn incompatible(a: &Value, b: &Value) -> Error {
    Error::new(format_args!(
        "incompatible types for comparison: {} and {}",
        a.type_name(),
        b.type_name()
    ))
}

fn len(value: &Value) -> Result<Value> {
    let len = match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(list) => list.len(),
        Value::Map(map) => map.len(),
        Value::Object(object) if let Some(entries) = object.entries() => entries.len(),
        Value::Nil => return Err(Error::new("len of nil pointer")),
        other => return Err(Error::new(format_args!("len of type {}", other.type_name()))),
    };
    Ok(Value::Int(len as i64))
}

fn index(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    fn element<'a, T>(items: &'a [T], key: &Value) -> Result<&'a T> {
        let position = key.as_integer().ok_or_else(|| {
            Error::new(format_args!("cannot index slice/array with type {}", key.type_name()))
        })?;
        let item = usize::try_from(position).ok().and_then(|position| items.get(position));
        item.ok_or_else(|| Error::new(format_args!("index out of range: {position}")))
    }

    if args.value(0).is_nil() {
        return Err(Error::new("index of untyped nil"));
    }
    args.rest(1).iter().try_fold(args.value(0).clone(), |item, key| match (&item, key) {
        (Value::Map(map), Value::String(key)) => {
            x.budget().scan(key.len())?;
            Ok(map.get(key).unwrap_or_else(map.ty().zero))
        }
        (Value::Map(_), key) => {
            Err(Error::new(format_args!("value has type {}; should be string", key.type_name())))
        }
        (Value::List(list), key) => element(list, key).cloned(),
        (Value::String(text), key) => element(text, key).map(|&byte| Value::Uint8(byte)),
        (Value::Bytes(bytes), key) => element(bytes, key).map(|&byte| Value::Uint8(byte)),
        (Value::Nil, _) => Err(Error::new("index of nil pointer")),
        (other, _) => {
            Err(Error::new(format_args!("can't index item of type {}", other.type_name())))
        }
    })
}

fn println(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let mut out = Vec::new();
    for (index, value) in args.iter().enumerate() {
        if index > 0 {
            out.push(b' ');
        }
        format::print(&mut out, value, x.budget())?;
    }
    out.push(b'\n');
    Ok(out.into())
}

fn escape(x: &Executor<'_>, args: Args<'_>, escape: fn(&mut Vec<u8>, &[u8])) -> Result<Value> {
    /// `\u003C` for `<`.
    const MAX_GROWTH: usize = 6;

    let name_nil = |value: &Value| if value.is_nil() { "<no value>".into() } else { value.clone() };
    let values: Vec<Value> = args.iter().map(name_nil).collect();
    let text = format::print_all(&values, x.budget(), format::print_action)?;
    x.budget().reserve(text.len() * (1 + MAX_GROWTH))?;
    let mut out = Vec::with_capacity(text.len());
    escape(&mut out, &text);
    Ok(out.into())
}

fn escape_html(out: &mut Vec<u8>, text: &[u8]) {
    for &byte in text {
        match byte {
            0 => unicode::push(out, char::REPLACEMENT_CHARACTER),
            b'"' => out.extend(b"&#34;"),
            b'\'' => out.extend(b"&#39;"),
            b'&' => out.extend(b"&amp;"),
            b'<' => out.extend(b"&lt;"),
            b'>' => out.extend(b"&gt;"),
            _ => out.push(byte),
        }
    }
}

fn escape_js(out: &mut Vec<u8>, text: &[u8]) {
    for (c, bytes) in unicode::pieces(text) {
        if matches!(c, '\\' | '\'' | '"') {
            out.extend([b'\\', c as u8]);
        } else if matches!(c, '<' | '>' | '&' | '=') || c != '\x7f' && !unicode::is_printable(c) {
            append(out, format_args!("\\u{:04X}", u32::from(c)));
        } else {
            out.extend_from_slice(bytes);
        }
    }
}
