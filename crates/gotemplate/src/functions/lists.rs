//! Functions on lists. They take a list of any type, and mostly give a `[]interface {}`.

use std::ops::Range;

use foldhash::HashSet;

use crate::Param::{Any, Int};
use crate::{Args, Budget, Error, Executor, Function, List, Result, Type, Value, format};

static CHUNKS: Type = Type::plain("[][]interface {}", || List::nil(Type::LIST).into());

pub(super) static FUNCTIONS: &[Function] = &[
    Function::variadic("list", &[], Any, |_, a| Ok(List::new(a.to_vec()).into())),
    Function::new("append", &[Any, Any], |x, a| {
        joined(&[&items(a.value(0), x.budget())?, a.rest(1)], x.budget())
    }),
    Function::new("prepend", &[Any, Any], |x, a| {
        joined(&[a.rest(1), &items(a.value(0), x.budget())?], x.budget())
    }),
    Function::variadic("concat", &[], Any, concat),
    Function::new("first", &[Any], |x, a| {
        Ok(items(a.value(0), x.budget())?.first().cloned().unwrap_or_default())
    }),
    Function::new("last", &[Any], |x, a| {
        Ok(items(a.value(0), x.budget())?.last().cloned().unwrap_or_default())
    }),
    Function::new("rest", &[Any], |x, a| {
        Ok(remainder(items(a.value(0), x.budget())?.split_first()))
    }),
    Function::new("initial", &[Any], |x, a| {
        Ok(remainder(items(a.value(0), x.budget())?.split_last()))
    }),
    Function::new("reverse", &[Any], |x, a| {
        Ok(items(a.value(0), x.budget())?.iter().rev().cloned().collect::<List>().into())
    }),
    Function::new("compact", &[Any], |x, a| filter(x, a, |item| Ok(item.is_true()))),
    Function::variadic("without", &[Any], Any, |x, a| {
        filter(x, a, |item| Ok(!contains(a.rest(1), item, x.budget())?))
    }),
    Function::new("uniq", &[Any], unique),
    Function::new("has", &[Any, Any], |x, a| match a.value(1) {
        Value::Nil => Ok(false.into()),
        list => Ok(contains(&items(list, x.budget())?, a.value(0), x.budget())?.into()),
    }),
    Function::variadic("slice", &[Any], Any, slice),
    Function::new("chunk", &[Int, Any], chunk),
    Function::new("sortAlpha", &[Any], sort),
];

/// The argument of a function that takes any list.
pub(super) fn items(value: &Value, budget: &Budget) -> Result<List> {
    match value {
        Value::List(list) => Ok(list.clone()),
        Value::Bytes(bytes) => {
            budget.reserve(bytes.len() * size_of::<Value>())?;
            Ok(bytes.iter().map(|&byte| Value::Uint8(byte)).collect())
        }
        other => Err(Error::new(format_args!("expected a list; got {}", other.type_name()))),
    }
}

/// Checks the bounds of a slice expression.
pub(super) fn bounds(start: i64, end: i64, len: usize) -> Result<Range<usize>> {
    match (usize::try_from(start), usize::try_from(end)) {
        (Ok(start), Ok(end)) if start <= end && end <= len => Ok(start..end),
        _ => Err(Error::new(format_args!(
            "slice bounds out of range [{start}:{end}] with length {len}"
        ))),
    }
}

fn joined(parts: &[&[Value]], budget: &Budget) -> Result<Value> {
    budget.reserve(
        parts.iter().fold(0, |size: usize, part| size.saturating_add(size_of_val(*part))),
    )?;
    Ok(List::new(parts.concat()).into())
}

fn concat(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let lists = args.iter().map(|list| items(list, x.budget())).collect::<Result<Vec<_>>>()?;
    if lists.iter().all(|list| list.is_empty()) {
        return Ok(List::nil(Type::LIST).into());
    }
    joined(&lists.iter().map(|list| &**list).collect::<Vec<_>>(), x.budget())
}

fn remainder(split: Option<(&Value, &[Value])>) -> Value {
    split.map_or_else(|| List::nil(Type::LIST), |(_, rest)| List::new(rest.to_vec())).into()
}

fn filter(
    x: &Executor<'_>,
    args: Args<'_>,
    mut keep: impl FnMut(&Value) -> Result<bool>,
) -> Result<Value> {
    let list = items(args.value(0), x.budget())?;
    x.budget().scan(size_of_val::<[Value]>(&list))?;
    let mut kept = Vec::new();
    for item in list.iter() {
        if keep(item)? {
            kept.push(item.clone());
        }
    }
    Ok(List::new(kept).into())
}

fn contains(items: &[Value], wanted: &Value, budget: &Budget) -> Result<bool> {
    for item in items {
        if item.deep_equal(wanted, budget)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn unique(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    // Long lists are of strings, which need not be compared pair by pair.
    let mut strings = HashSet::default();
    let mut others = Vec::new();
    filter(x, args, |item| {
        if let Value::String(text) = item {
            return x.budget().scan(text.len()).map(|()| strings.insert(text.clone()));
        }
        let is_new = !contains(&others, item, x.budget())?;
        others.extend(is_new.then(|| item.clone()));
        Ok(is_new)
    })
}

fn slice(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let list = items(args.value(0), x.budget())?;
    if list.is_empty() {
        return Ok(Value::Nil);
    }
    let bound = |index, default| {
        args.get(index).map_or(Ok(default), |v| super::cast::to_int(v, x.budget()))
    };
    let range = bounds(bound(1, 0)?, bound(2, list.len() as i64)?, list.len())?;
    Ok(match args.value(0) {
        Value::Bytes(bytes) => Value::bytes(bytes.slice(range)),
        _ => List::typed(list.ty(), list[range].to_vec()).into(),
    })
}

fn chunk(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let list = items(args.value(1), x.budget())?;
    let size @ 1.. = usize::try_from(args.int(0)).unwrap_or(0) else {
        return Err(Error::new("the size of a chunk must be positive"));
    };
    let chunks = list.chunks(size).map(|chunk| joined(&[chunk], x.budget()));
    Ok(List::typed(&CHUNKS, chunks.collect::<Result<_>>()?).into())
}

fn sort(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let mut strings = match args.value(0) {
        list @ (Value::List(_) | Value::Bytes(_)) => super::strings::to_strings(list, x.budget())?,
        other => vec![format::to_string(other, x.budget())?],
    };
    let passes = strings.len().checked_ilog2().unwrap_or(0) as usize;
    strings.iter().try_for_each(|text| x.budget().scan(text.len() * passes))?;
    strings.sort_unstable();
    Ok(List::strings(strings).into())
}
