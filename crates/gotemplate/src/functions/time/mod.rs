//! Dates and durations.

mod duration;
mod instant;
mod layout;
mod methods;
mod parse;

use self::duration::{Duration, SECOND};
use self::instant::{Time, Zone};
use crate::Param::{Any, Text};
use crate::{Args, Error, Executor, Function, Param, Result, Value, strconv};

const TIME: Param = Param::Object(methods::TIME);
const HTML_DATE: &[u8] = b"2006-01-02";

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("now", &[], |x, _| {
        let now = Time::now().add(Duration(i64::from(x.seconds_ahead) * SECOND));
        Ok(Value::object(now.with_monotonic(x.budget().elapsed())))
    }),
    Function::new("date", &[Text, Any], |x, a| format_in(x, a.text(0), a.value(1), b"Local")),
    Function::new("dateInZone", &[Text, Any, Text], |x, a| {
        format_in(x, a.text(0), a.value(1), a.text(2))
    }),
    Function::new("htmlDate", &[Any], |x, a| format_in(x, HTML_DATE, a.value(0), b"Local")),
    Function::new("htmlDateInZone", &[Any, Text], |x, a| {
        format_in(x, HTML_DATE, a.value(0), a.text(1))
    }),
    Function::new("mustToDate", &[Text, Text], |_, a| {
        parse::time(a.text(0), a.text(1)).map(Value::object).ok_or_else(|| {
            Error::new(format_args!(
                "cannot parse the text as a time in the layout {:?}",
                a.text(0)
            ))
        })
    }),
    Function::new("toDate", &[Text, Text], |_, a| {
        Ok(Value::object(parse::time(a.text(0), a.text(1)).unwrap_or_else(Time::zero)))
    }),
    Function::new("mustDateModify", &[Text, TIME], |_, a| modify(a)),
    Function::new("dateModify", &[Text, TIME], |_, a| {
        Ok(modify(a).unwrap_or_else(|_| a.value(1).clone()))
    }),
    Function::new("unixEpoch", &[TIME], |_, a| Ok(a.object::<Time>(0)?.unix().to_string().into())),
    Function::new("ago", &[Any], |_, a| {
        Ok(Time::now().since(&to_time(a.value(0))).round(SECOND).to_string().into())
    }),
    Function::new("duration", &[Any], |_, a| {
        let seconds = match a.value(0) {
            Value::String(text) => strconv::parse_clamped(text),
            Value::Int64(seconds) => *seconds,
            _ => 0,
        };
        Ok(Duration(seconds.wrapping_mul(SECOND)).to_string().into())
    }),
    Function::new("durationRound", &[Any], |_, a| {
        let duration = match a.value(0) {
            Value::String(text) => Duration::parse(text),
            Value::Int64(nanoseconds) => Some(Duration(*nanoseconds)),
            other => other.as_object().map(|time| Time::now().since(time)),
        };
        Ok(duration.unwrap_or_default().in_largest_unit().into())
    }),
];

/// Sprig takes anything but a time or an integer, even a float from the values, to mean now.
fn to_time(value: &Value) -> Time {
    match value {
        Value::Int(seconds) | Value::Int64(seconds) => Time::from_unix(*seconds),
        other => other.as_object().cloned().unwrap_or_else(Time::now),
    }
}

fn format_in(x: &Executor<'_>, layout: &[u8], time: &Value, zone: &[u8]) -> Result<Value> {
    methods::format(x, &to_time(time).in_zone(Zone::named(zone)), layout)
}

fn modify(args: Args<'_>) -> Result<Value> {
    let change = Duration::parse(args.text(0))
        .ok_or_else(|| Error::new(format_args!("invalid duration {:?}", args.text(0))))?;
    Ok(Value::object(args.object::<Time>(1)?.add(change)))
}
