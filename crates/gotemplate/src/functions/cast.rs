//! Sprig's conversions to numbers, which give zero for whatever they cannot read.

use crate::{Budget, Result, Value, strconv};

pub(super) fn to_int(value: &Value, budget: &Budget) -> Result<i64> {
    Ok(match value {
        Value::Bool(value) => (*value).into(),
        Value::Float(number) => truncate(*number),
        Value::String(text) => {
            budget.scan(text.len())?;
            strconv::parse_int(without_zero_fraction(text), 0).unwrap_or(0)
        }
        other => integer(other) as i64,
    })
}

pub(super) fn to_float(value: &Value, budget: &Budget) -> Result<f64> {
    Ok(match value {
        Value::Bool(value) => (*value).into(),
        Value::Float(number) => *number,
        Value::String(text) => {
            budget.scan(text.len())?;
            strconv::parse_float(text).unwrap_or(0.0)
        }
        other => integer(other) as f64,
    })
}

/// Of the named integer types, Sprig knows months and weekdays but not durations.
fn integer(value: &Value) -> i128 {
    let is_duration = matches!(value, Value::Object(_)) && value.kind_name() == "int64";
    value.as_integer().filter(|_| !is_duration).unwrap_or(0)
}

/// Go leaves the result for a float out of range to the processor. This is the answer of x86-64.
fn truncate(number: f64) -> i64 {
    if number < -(i64::MIN as f64) { number as i64 } else { i64::MIN }
}

/// `1.00` reads as an integer, though `1.5` does not.
fn without_zero_fraction(text: &[u8]) -> &[u8] {
    let zeros = text.iter().rev().take_while(|&&byte| byte == b'0').count();
    text[..text.len() - zeros].strip_suffix(b".").filter(|_| zeros > 0).unwrap_or(text)
}
