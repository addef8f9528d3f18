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
        other => other.as_integer().unwrap_or(0) as i64,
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
        other => other.as_integer().unwrap_or(0) as f64,
    })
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
