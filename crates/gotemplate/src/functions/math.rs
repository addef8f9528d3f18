//! Arithmetic, conversions and sequences. Integers wrap around, as they do in Go.

use super::cast::{to_float, to_int};
use super::decimal::Decimal;
use crate::Param::{Any, Float, Int, Text};
use crate::{Args, Budget, Error, Executor, Function, List, Result, Type, Value, format, strconv};

static INTS: Type = Type::plain("[]int", || Value::Int(0));

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("int", &[Any], |x, a| to_int(a.value(0), x.budget()).map(Value::Int)),
    Function::new("int64", &[Any], |x, a| to_int(a.value(0), x.budget()).map(Value::Int64)),
    Function::new("float64", &[Any], |x, a| to_float(a.value(0), x.budget()).map(Value::Float)),
    Function::new("atoi", &[Text], |_, a| Ok(Value::Int(strconv::parse_clamped(a.text(0))))),
    Function::new("toDecimal", &[Any], |x, a| {
        let octal = format::to_string(a.value(0), x.budget())?;
        x.budget().scan(octal.len())?;
        Ok(Value::Int64(strconv::parse_int(&octal, 8).unwrap_or(0)))
    }),
    Function::new("add1", &[Any], |x, a| {
        integers(x, &[a.value(0).clone(), Value::Int(1)], i64::wrapping_add)
    }),
    Function::variadic("add", &[], Any, |x, a| integers(x, &a, i64::wrapping_add)),
    Function::new("sub", &[Any, Any], |x, a| integers(x, &a, i64::wrapping_sub)),
    Function::variadic("mul", &[Any], Any, |x, a| integers(x, &a, i64::wrapping_mul)),
    Function::new("div", &[Any, Any], |x, a| divide(x, a, i64::wrapping_div)),
    Function::new("mod", &[Any, Any], |x, a| divide(x, a, i64::wrapping_rem)),
    Function::variadic("max", &[Any], Any, |x, a| integers(x, &a, i64::max)),
    Function::variadic("min", &[Any], Any, |x, a| integers(x, &a, i64::min)),
    Function::new("add1f", &[Any], |x, a| {
        decimals(x, &[a.value(0).clone(), Value::Int(1)], Decimal::plus)
    }),
    Function::variadic("addf", &[], Any, |x, a| decimals(x, &a, Decimal::plus)),
    Function::variadic("subf", &[Any], Any, |x, a| decimals(x, &a, Decimal::minus)),
    Function::variadic("mulf", &[Any], Any, |x, a| decimals(x, &a, Decimal::times)),
    Function::variadic("divf", &[Any], Any, |x, a| decimals(x, &a, Decimal::divided_by)),
    Function::variadic("maxf", &[Any], Any, |x, a| extreme(x, a, f64::INFINITY)),
    Function::variadic("minf", &[Any], Any, |x, a| extreme(x, a, f64::NEG_INFINITY)),
    Function::new("floor", &[Any], |x, a| Ok(to_float(a.value(0), x.budget())?.floor().into())),
    Function::new("ceil", &[Any], |x, a| Ok(to_float(a.value(0), x.budget())?.ceil().into())),
    Function::variadic("round", &[Any, Int], Float, round),
    Function::new("until", &[Int], |x, a| {
        count(0, a.int(0), a.int(0).signum(), x.budget()).map(Value::List)
    }),
    Function::new("untilStep", &[Int, Int, Int], |x, a| {
        count(a.int(0), a.int(1), a.int(2), x.budget()).map(Value::List)
    }),
    Function::variadic("seq", &[], Int, sequence),
];

fn integers(x: &Executor<'_>, values: &[Value], combine: fn(i64, i64) -> i64) -> Result<Value> {
    let mut numbers = values.iter().map(|value| to_int(value, x.budget()));
    let first = numbers.next().unwrap_or(Ok(0))?;
    numbers.try_fold(first, |result, number| Ok(combine(result, number?))).map(Value::Int64)
}

fn divide(x: &Executor<'_>, args: Args<'_>, divide: fn(i64, i64) -> i64) -> Result<Value> {
    match to_int(args.value(1), x.budget())? {
        0 => Err(Error::new("integer divide by zero")),
        divisor => Ok(Value::Int64(divide(to_int(args.value(0), x.budget())?, divisor))),
    }
}

fn decimals(
    x: &Executor<'_>,
    values: &[Value],
    combine: fn(Decimal, Decimal) -> Result<Decimal>,
) -> Result<Value> {
    let mut numbers = values.iter().map(|value| Decimal::new(to_float(value, x.budget())?));
    let mut result = numbers.next().unwrap_or_else(|| Decimal::new(0.0))?;
    for number in numbers {
        result = combine(result, number?)?;
        x.budget().step(result.digits()?)?;
    }
    Ok(result.to_float().into())
}

/// The argument that is nearest to `end`, an infinity. Only that infinity beats NaN.
fn extreme(x: &Executor<'_>, args: Args<'_>, end: f64) -> Result<Value> {
    let mut best = -end;
    for value in args.iter() {
        best = match to_float(value, x.budget())? {
            number if number == end || best == end => end,
            number if number.is_nan() || best.is_nan() => f64::NAN,
            number if number.total_cmp(&best) == end.total_cmp(&0.0) => number,
            _ => best,
        };
    }
    Ok(best.into())
}

fn round(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let threshold = if let Value::Float(threshold) = args.value(2) { *threshold } else { 0.5 };
    let scale = 10f64.powi(args.int(1).clamp(-1000, 1000) as i32);
    let scaled = to_float(args.value(0), x.budget())? * scale;
    let rounded = if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() };
    Ok((rounded / scale).into())
}

/// From `start` towards `stop`, which is left out. Empty if `step` leads the other way.
fn count(start: i64, stop: i64, step: i64, budget: &Budget) -> Result<List> {
    let len = match step {
        1.. if start < stop => start.abs_diff(stop).div_ceil(step.unsigned_abs()),
        ..=-1 if start > stop => start.abs_diff(stop).div_ceil(step.unsigned_abs()),
        _ => 0,
    };
    let len = usize::try_from(len).unwrap_or(usize::MAX);
    budget.reserve(len.saturating_mul(size_of::<Value>()))?;
    let numbers =
        (0..len).map(|index| Value::Int(start.wrapping_add(step.wrapping_mul(index as i64))));
    Ok(List::typed(&INTS, numbers.collect()))
}

/// As the shell's `seq`: `last`, `first last` or `first step last`.
fn sequence(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let (first, step, last) = match args.len() {
        1 => (1, None, args.int(0)),
        2 => (args.int(0), None, args.int(1)),
        3 => (args.int(0), Some(args.int(1)), args.int(2)),
        _ => return Ok("".into()),
    };
    let direction = if last < first { -1 } else { 1 };
    let numbers =
        count(first, last.wrapping_add(direction), step.unwrap_or(direction), x.budget())?;
    Ok(format::print_all(&numbers, x.budget(), format::print)?.into())
}
