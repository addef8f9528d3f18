//! Cutting, joining, quoting and indenting strings. Positions and lengths count bytes.

use foldhash::HashSet;
use memchr::memmem;

use crate::Param::{Any, Int, Text};
use crate::{
    Args, Budget, Error, Executor, Function, List, Map, Result, Str, Type, Value, format, strconv,
    unicode,
};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("hello", &[], |_, _| Ok("Hello!".into())),
    Function::new("toString", &[Any], |x, a| Ok(format::to_string(a.value(0), x.budget())?.into())),
    Function::new("toStrings", &[Any], |x, a| {
        Ok(List::strings(to_strings(a.value(0), x.budget())?).into())
    }),
    Function::variadic("quote", &[], Any, |x, a| words(x, a, quote)),
    Function::variadic("squote", &[], Any, |x, a| words(x, a, single_quote)),
    Function::variadic("cat", &[], Any, |x, a| words(x, a, format::print)),
    Function::new("indent", &[Int, Text], |x, a| indent(b"", a.int(0), a.text(1), x.budget())),
    Function::new("nindent", &[Int, Text], |x, a| indent(b"\n", a.int(0), a.text(1), x.budget())),
    Function::new("contains", &[Text, Text], |_, a| {
        Ok(memmem::find(a.text(1), a.text(0)).is_some().into())
    }),
    Function::new("hasPrefix", &[Text, Text], |_, a| Ok(a.text(1).starts_with(a.text(0)).into())),
    Function::new("hasSuffix", &[Text, Text], |_, a| Ok(a.text(1).ends_with(a.text(0)).into())),
    Function::new("trim", &[Text], |_, a| Ok(trim(a.text(0), char::is_whitespace).into())),
    Function::new("trimAll", &[Text, Text], |_, a| {
        let cut: HashSet<char> = unicode::chars(a.text(0)).collect();
        Ok(trim(a.text(1), |c| cut.contains(&c)).into())
    }),
    Function::new("trimPrefix", &[Text, Text], |_, a| {
        let (prefix, text) = (a.text(0), a.text(1));
        let start = if text.starts_with(prefix) { prefix.len() } else { 0 };
        Ok(text.slice(start..text.len()).into())
    }),
    Function::new("trimSuffix", &[Text, Text], |_, a| {
        let (suffix, text) = (a.text(0), a.text(1));
        let cut = if text.ends_with(suffix) { suffix.len() } else { 0 };
        Ok(text.slice(0..text.len() - cut).into())
    }),
    Function::new("trunc", &[Int, Text], |_, a| Ok(truncate(a.int(0), a.text(1)).into())),
    Function::new("substr", &[Int, Int, Text], |_, a| substring(a.int(0), a.int(1), a.text(2))),
    Function::new("repeat", &[Int, Text], |x, a| {
        let count = repeat_count(a.int(0))?;
        x.budget().reserve(a.text(1).len().saturating_mul(count))?;
        Ok(a.text(1).repeat(count).into())
    }),
    Function::new("replace", &[Text, Text, Text], |x, a| {
        replace(a.text(0), a.text(1), a.text(2), x.budget())
    }),
    Function::new("join", &[Text, Any], |x, a| {
        join(a.text(0), &to_strings(a.value(1), x.budget())?, x.budget())
    }),
    Function::new("splitList", &[Text, Text], |x, a| {
        Ok(List::strings(split(a.text(0), -1, a.text(1), x.budget())?).into())
    }),
    Function::new("split", &[Text, Text], |x, a| {
        Ok(numbered(split(a.text(0), -1, a.text(1), x.budget())?))
    }),
    Function::new("splitn", &[Text, Int, Text], |x, a| {
        Ok(numbered(split(a.text(0), a.int(1), a.text(2), x.budget())?))
    }),
];

/// The items of a list as strings, without the nils. Anything else counts as a list of one.
pub(super) fn to_strings(value: &Value, budget: &Budget) -> Result<Vec<Str>> {
    let items = match value {
        Value::List(_) | Value::Bytes(_) => &super::lists::items(value, budget)?,
        other => std::slice::from_ref(other),
    };
    budget.step(items.len() as u64)?;
    items.iter().filter(|item| !item.is_nil()).map(|item| format::to_string(item, budget)).collect()
}

/// Writes the arguments that are not nil, with spaces between them.
fn words(
    x: &Executor<'_>,
    args: Args<'_>,
    write: fn(&mut Vec<u8>, &Value, &Budget) -> Result<()>,
) -> Result<Value> {
    let mut out = Vec::new();
    for (index, value) in args.iter().filter(|value| !value.is_nil()).enumerate() {
        if index > 0 {
            out.push(b' ');
        }
        write(&mut out, value, x.budget())?;
    }
    Ok(out.into())
}

fn quote(out: &mut Vec<u8>, value: &Value, budget: &Budget) -> Result<()> {
    let text = format::to_string(value, budget)?;
    budget.reserve(out.len() + text.len() * strconv::MAX_QUOTED_BYTE)?;
    strconv::quote(out, &text, b'"', false);
    Ok(())
}

fn single_quote(out: &mut Vec<u8>, value: &Value, budget: &Budget) -> Result<()> {
    out.push(b'\'');
    format::print(out, value, budget)?;
    out.push(b'\'');
    Ok(())
}

fn repeat_count(count: i64) -> Result<usize> {
    count.try_into().map_err(|_| Error::new("negative repeat count"))
}

fn indent(prefix: &[u8], width: i64, text: &[u8], budget: &Budget) -> Result<Value> {
    let width = repeat_count(width)?;
    let lines = 1 + memchr::memchr_iter(b'\n', text).count();
    let size = width.saturating_mul(lines).saturating_add(prefix.len() + text.len());
    budget.reserve(size)?;
    let mut out = Vec::with_capacity(size);
    out.extend_from_slice(prefix);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).map(|newline| newline + 1).chain([text.len()]) {
        out.resize(out.len() + width, b' ');
        out.extend_from_slice(&text[start..end]);
        start = end;
    }
    Ok(out.into())
}

fn trim(text: &Str, is_cut: impl Fn(char) -> bool) -> Str {
    let start =
        unicode::pieces(text).take_while(|&(c, _)| is_cut(c)).map(|(_, bytes)| bytes.len()).sum();
    let mut end = text.len();
    while let Some((c, len)) = unicode::decode_last(&text[start..end])
        && is_cut(c)
    {
        end -= len;
    }
    text.slice(start..end)
}

/// The first `count` bytes, or the last if `count` is negative.
fn truncate(count: i64, text: &Str) -> Str {
    let kept = usize::try_from(count.unsigned_abs()).unwrap_or(usize::MAX).min(text.len());
    text.slice(if count < 0 { text.len() - kept..text.len() } else { 0..kept })
}

fn substring(start: i64, end: i64, text: &Str) -> Result<Value> {
    let len = text.len() as i64;
    let (start, end) = match start {
        ..0 => (0, end),
        _ if (0..=len).contains(&end) => (start, end),
        _ => (start, len),
    };
    Ok(text.slice(super::lists::bounds(start, end, text.len())?).into())
}

fn replace(old: &[u8], new: &[u8], text: &Str, budget: &Budget) -> Result<Value> {
    let mut out = Vec::new();
    let mut copied = 0;
    let mut replace_at = |at: usize| {
        budget.visit(0, out.len() + new.len() + text.len() - copied)?;
        out.extend_from_slice(&text[copied..at]);
        out.extend_from_slice(new);
        copied = at + old.len();
        Ok::<_, Error>(())
    };
    if old.is_empty() {
        unicode::boundaries(text).try_for_each(&mut replace_at)?;
    } else {
        memmem::find_iter(text, old).try_for_each(&mut replace_at)?;
    }
    if out.is_empty() {
        return Ok(text.slice(copied..text.len()).into());
    }
    out.extend_from_slice(&text[copied..]);
    Ok(out.into())
}

fn join(separator: &[u8], parts: &[Str], budget: &Budget) -> Result<Value> {
    budget.reserve(
        parts.iter().fold(0, |size: usize, part| size.saturating_add(part.len() + separator.len())),
    )?;
    Ok(parts.join(separator).into())
}

/// At most `most` parts, or all if that is negative. An empty separator splits into characters.
fn split(separator: &[u8], most: i64, text: &Str, budget: &Budget) -> Result<Vec<Str>> {
    let Some(cuts) = usize::try_from(most).unwrap_or(usize::MAX).checked_sub(1) else {
        return Ok(Vec::new());
    };
    let mut parts = Vec::new();
    let mut start = 0;
    let mut cut_at = |at: usize| {
        budget.visit(0, parts.len() * size_of::<(Str, Value, Str)>())?;
        parts.push(text.slice(start..at));
        start = at + separator.len();
        Ok::<_, Error>(())
    };
    if separator.is_empty() {
        let inner = unicode::boundaries(text).filter(|&at| 0 < at && at < text.len());
        inner.take(cuts).try_for_each(&mut cut_at)?;
    } else {
        memmem::find_iter(text, separator).take(cuts).try_for_each(&mut cut_at)?;
    }
    if !(separator.is_empty() && text.is_empty()) {
        parts.push(text.slice(start..text.len()));
    }
    Ok(parts)
}

/// A map with the keys `_0`, `_1` and so on.
fn numbered(parts: Vec<Str>) -> Value {
    let entries = parts.into_iter().enumerate().map(|(index, part)| (format!("_{index}"), part));
    entries.collect::<Map>().with_type(Type::STRING_MAP).into()
}
