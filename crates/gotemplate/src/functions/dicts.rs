//! Functions on maps. Where Go's order of keys is random, it is byte order here.

use crate::Param::{Any, Dict, Text};
use crate::meter::Held;
use crate::{Args, Error, Executor, Function, List, Map, Result, Str, Type, Value, format};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::variadic("dict", &[], Any, dict),
    Function::new("get", &[Dict, Text], |_, a| {
        Ok(a.map(0).get(a.text(1)).unwrap_or_else(|| "".into()))
    }),
    Function::new("hasKey", &[Dict, Text], |_, a| Ok(a.map(0).contains_key(a.text(1)).into())),
    Function::new("set", &[Dict, Text, Any], |x, a| {
        let map = a.map(0);
        if map.is_nil() {
            return Err(Error::new("assignment to entry in nil map"));
        }
        x.cycles.insert(&map, a.text(1).clone(), a.value(2).clone());
        Ok(map.with_type(Type::MAP).into())
    }),
    Function::new("unset", &[Dict, Text], |_, a| {
        let map = a.map(0);
        map.remove(a.text(1));
        Ok(map.with_type(Type::MAP).into())
    }),
    Function::variadic("pluck", &[Text], Dict, |_, a| {
        Ok(maps(a.rest(1)).filter_map(|map| map.get(a.text(0))).collect::<List>().into())
    }),
    Function::variadic("keys", &[], Dict, |x, a| {
        x.budget().reserve(maps(&a).map(|map| map.len() * size_of::<Value>()).sum())?;
        Ok(List::strings(maps(&a).flat_map(Map::snapshot).map(|(key, _)| key)).into())
    }),
    Function::new("values", &[Dict], |_, a| {
        Ok(a.map(0).read().iter().map(|(_, value)| value.clone()).collect::<List>().into())
    }),
    Function::variadic("pick", &[Dict], Text, |_, a| {
        let map = a.map(0);
        let keys = a.rest(1).iter().filter_map(Value::as_str);
        Ok(keys.filter_map(|key| Some((key.clone(), map.get(key)?))).collect::<Map>().into())
    }),
    Function::variadic("omit", &[Dict], Text, |_, a| {
        let copy = Map::from_sorted(a.map(0).snapshot(), false);
        for key in a.rest(1).iter().filter_map(Value::as_str) {
            copy.remove(key);
        }
        Ok(copy.into())
    }),
    Function::variadic("dig", &[], Any, dig),
    Function::variadic("merge", &[Dict], Dict, |x, a| merge_all(x, a, Precedence::Destination)),
    Function::variadic("mergeOverwrite", &[Dict], Dict, |x, a| merge_all(x, a, Precedence::Source)),
];

fn maps(values: &[Value]) -> impl Iterator<Item = &Map> {
    values.iter().filter_map(Value::as_map)
}

fn dict(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let mut entries = Vec::with_capacity(args.len().div_ceil(2));
    for pair in args.chunks(2) {
        let key = format::to_string(&pair[0], x.budget())?;
        x.budget().scan(key.len())?;
        entries.push((key, pair.get(1).cloned().unwrap_or_else(|| Str::EMPTY.into())));
    }
    Ok(Map::from_entries(entries).into())
}

fn dig(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let mismatch = |value: &Value, expected: &str| {
        Error::new(format_args!(
            "interface conversion: interface {{}} is {}, not {expected}",
            value.type_name()
        ))
    };
    let (keys @ [_, ..], [default, start]) = args.split_at(args.len().saturating_sub(2)) else {
        return Err(Error::new("dig needs at least three arguments"));
    };
    if let Some(key) = keys.iter().find(|key| key.as_str().is_none()) {
        return Err(mismatch(key, "string"));
    }
    let mut value = start.clone();
    for key in keys.iter().filter_map(Value::as_str) {
        x.budget().scan(key.len())?;
        // Unlike a parameter, this takes no type that is merely defined as a map.
        let map = value.as_map().filter(|map| map.ty().name == Type::MAP.name);
        match map.ok_or_else(|| mismatch(&value, Type::MAP.name))?.get(key) {
            Some(found) => value = found,
            None => return Ok(default.clone()),
        }
    }
    Ok(value)
}

/// Who wins when both maps have a key. An empty value in the destination always loses.
#[derive(Clone, Copy, PartialEq)]
enum Precedence {
    Destination,
    Source,
}

fn merge_all(x: &mut Executor<'_>, args: Args<'_>, precedence: Precedence) -> Result<Value> {
    let mut destination = args.map(0);
    for source in maps(args.rest(1)).filter(|source| !source.is_nil()) {
        if destination.is_nil() {
            destination = Map::new();
        }
        merge(x, &destination, source, precedence, 0)?;
    }
    Ok(destination.with_type(Type::MAP).into())
}

/// Changes `destination` in place. A map that it takes from `source` is shared, not copied.
fn merge(
    x: &mut Executor<'_>,
    destination: &Map,
    source: &Map,
    precedence: Precedence,
    depth: usize,
) -> Result<()> {
    if destination.identity() == source.identity() || destination.is_nil() {
        return Ok(());
    }
    let entries = source.snapshot();
    let _held = Held::new(size_of_val(entries.as_slice()));
    for (key, value) in entries {
        x.budget().visit(depth, 0)?;
        x.budget().scan(key.len())?;
        let present = destination.get(&key).unwrap_or_default();
        let replaces = match (&present, &value) {
            (Value::Map(inner), Value::Map(incoming)) => {
                merge(x, inner, incoming, precedence, depth + 1)?;
                inner.is_empty()
            }
            _ => precedence == Precedence::Source || !present.is_true() && !value.is_nil(),
        };
        if !replaces {
            continue;
        }
        if !destination.ty().holds_any() && destination.ty().name != source.ty().name {
            let (from, into) = (source.ty().name, destination.ty().name);
            return Err(Error::new(format_args!("cannot merge a {from} into a {into}")));
        }
        x.cycles.insert(destination, key, value);
    }
    Ok(())
}
