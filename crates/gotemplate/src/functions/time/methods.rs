//! Times, durations, months, weekdays and locations as template objects.

use std::cmp::Ordering;

use super::duration::{Duration, HOUR, MICROSECOND, MILLISECOND, MINUTE, SECOND};
use super::instant::{Time, Zone};
use super::layout::{self, Field, MONTHS, WEEKDAYS};
use crate::Param::{Any, Int, Text};
use crate::strconv::append;
use crate::{Args, Encoded, Error, Executor, Function, Object, Param, Result, Str, Value};

pub(super) const TIME: &str = "time.Time";
const LOCATION: &str = "*time.Location";
const OTHER: &[Param] = &[Param::Object(TIME)];
const STRING: Function = Function::new("String", &[], |x, a| {
    Ok(crate::format::to_string(a.value(0), x.budget())?.into())
});

static ONLY_STRING: &[Function] = &[STRING];

static TIME_METHODS: &[Function] = &[
    STRING,
    Function::new("Format", &[Text], |x, a| format(x, time(a)?, a.text(1))),
    Function::new("Year", &[], |_, a| field(a, Field::Year)),
    Function::new("YearDay", &[], |_, a| field(a, Field::DayOfYear)),
    Function::new("Day", &[], |_, a| field(a, Field::Day)),
    Function::new("Hour", &[], |_, a| field(a, Field::Hour)),
    Function::new("Minute", &[], |_, a| field(a, Field::Minute)),
    Function::new("Second", &[], |_, a| field(a, Field::Second)),
    Function::new("Nanosecond", &[], |_, a| {
        Ok(Value::Int(time(a)?.wall().civil.subsec_nanosecond().into()))
    }),
    Function::new("Month", &[], |_, a| {
        let number = time(a)?.wall().civil.month();
        Ok(Value::object(Named {
            type_name: "time.Month",
            number,
            name: MONTHS[number as usize - 1],
        }))
    }),
    Function::new("Weekday", &[], |_, a| {
        let number = time(a)?.wall().civil.weekday().to_sunday_zero_offset();
        Ok(Value::object(Named {
            type_name: "time.Weekday",
            number,
            name: WEEKDAYS[number as usize],
        }))
    }),
    Function::new("Unix", &[], |_, a| unix(a, SECOND)),
    Function::new("UnixMilli", &[], |_, a| unix(a, MILLISECOND)),
    Function::new("UnixMicro", &[], |_, a| unix(a, MICROSECOND)),
    Function::new("UnixNano", &[], |_, a| unix(a, 1)),
    Function::new("UTC", &[], |_, a| Ok(Value::object(time(a)?.in_zone(Zone::utc())))),
    Function::new("Local", &[], |_, a| Ok(Value::object(time(a)?.in_zone(Zone::local())))),
    Function::new("In", &[Param::Object(LOCATION)], |_, a| {
        Ok(Value::object(time(a)?.in_zone(a.object::<Zone>(1)?.clone())))
    }),
    Function::new("Location", &[], |_, a| Ok(Value::object(time(a)?.zone.clone()))),
    Function::new("IsDST", &[], |_, a| Ok(time(a)?.wall().offset.is_dst.into())),
    Function::new("IsZero", &[], |_, a| Ok((time(a)?.since(&Time::zero()).0 == 0).into())),
    Function::new("Add", &[Any], |_, a| Ok(Value::object(time(a)?.add(duration(a, 1)?)))),
    Function::new("AddDate", &[Int, Int, Int], |_, a| {
        Ok(Value::object(time(a)?.add_date([a.int(1), a.int(2), a.int(3)])))
    }),
    Function::new("Sub", OTHER, |_, a| Ok(Value::object(time(a)?.since(a.object(1)?)))),
    Function::new("Truncate", &[Any], |_, a| Ok(Value::object(time(a)?.truncate(duration(a, 1)?)))),
    Function::new("Round", &[Any], |_, a| {
        let unit = duration(a, 1)?;
        Ok(Value::object(time(a)?.add(Duration(unit.0.max(0) / 2)).truncate(unit)))
    }),
    Function::new("Compare", OTHER, |_, a| Ok(Value::Int(compare(a)? as i64))),
    Function::new("Before", OTHER, |_, a| Ok(compare(a)?.is_lt().into())),
    Function::new("Equal", OTHER, |_, a| Ok(compare(a)?.is_eq().into())),
    Function::new("After", OTHER, |_, a| Ok(compare(a)?.is_gt().into())),
];

static DURATION_METHODS: &[Function] = &[
    STRING,
    Function::new("Hours", &[], |_, a| Ok(duration(a, 0)?.in_units(HOUR).into())),
    Function::new("Minutes", &[], |_, a| Ok(duration(a, 0)?.in_units(MINUTE).into())),
    Function::new("Seconds", &[], |_, a| Ok(duration(a, 0)?.in_units(SECOND).into())),
    Function::new("Milliseconds", &[], |_, a| Ok(Value::Int64(duration(a, 0)?.0 / MILLISECOND))),
    Function::new("Microseconds", &[], |_, a| Ok(Value::Int64(duration(a, 0)?.0 / MICROSECOND))),
    Function::new("Nanoseconds", &[], |_, a| Ok(Value::Int64(duration(a, 0)?.0))),
    Function::new("Abs", &[], |_, a| {
        Ok(Value::object(Duration(duration(a, 0)?.0.saturating_abs())))
    }),
    Function::new("Round", &[Any], |_, a| {
        Ok(Value::object(duration(a, 0)?.round(duration(a, 1)?.0)))
    }),
    Function::new("Truncate", &[Any], |_, a| {
        let (Duration(length), Duration(unit)) = (duration(a, 0)?, duration(a, 1)?);
        Ok(Value::object(Duration(length - length % unit.max(1))))
    }),
];

fn time(args: Args<'_>) -> Result<&Time> {
    args.object(0)
}

/// A duration, or a literal number of nanoseconds.
fn duration(args: Args<'_>, index: usize) -> Result<Duration> {
    match Int.convert_constant(args.value(index).clone()) {
        Value::Int(nanoseconds) => Ok(Duration(nanoseconds)),
        other => other.as_object().copied().ok_or_else(|| {
            Error::new(format_args!(
                "wrong type for value; expected time.Duration; got {}",
                other.type_name()
            ))
        }),
    }
}

pub(super) fn format(x: &Executor<'_>, time: &Time, layout: &[u8]) -> Result<Value> {
    /// `Wednesday` for `Mon`, or a long year for `2006`.
    const MAX_GROWTH: usize = 4;

    x.budget().step(layout.len() as u64)?;
    x.budget().reserve(layout.len() * MAX_GROWTH)?;
    Ok(layout::format(time, layout).into())
}

fn field(args: Args<'_>, field: Field) -> Result<Value> {
    Ok(Value::Int(layout::field_of(&time(args)?.wall(), field)))
}

fn unix(args: Args<'_>, unit: i64) -> Result<Value> {
    Ok(Value::Int64(time(args)?.unix_nanoseconds().div_euclid(unit.into()) as i64))
}

fn compare(args: Args<'_>) -> Result<Ordering> {
    Ok(time(args)?.since(args.object(1)?).0.cmp(&0))
}

impl Object for Time {
    fn type_name(&self) -> &'static str {
        TIME
    }

    fn methods(&self) -> &'static [Function] {
        TIME_METHODS
    }

    fn display(&self) -> Option<Str> {
        let mut text = layout::format(self, b"2006-01-02 15:04:05.999999999 -0700 MST");
        if let Some(Duration(reading)) = self.monotonic {
            let (sign, second) = (if reading < 0 { '-' } else { '+' }, SECOND.unsigned_abs());
            let reading = reading.unsigned_abs();
            append(
                &mut text,
                format_args!(" m={sign}{}.{:09}", reading / second, reading % second),
            );
        }
        Some(text.into())
    }

    fn encoded(&self) -> Encoded {
        Encoded::Value(layout::format(self, b"2006-01-02T15:04:05.999999999Z07:00").into())
    }
}

impl Object for Duration {
    fn type_name(&self) -> &'static str {
        "time.Duration"
    }

    fn methods(&self) -> &'static [Function] {
        DURATION_METHODS
    }

    fn display(&self) -> Option<Str> {
        Some(self.to_string().into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Int64(self.0))
    }
}

impl Object for Zone {
    fn type_name(&self) -> &'static str {
        LOCATION
    }

    fn methods(&self) -> &'static [Function] {
        ONLY_STRING
    }

    fn display(&self) -> Option<Str> {
        Some(self.name().clone())
    }
}

/// A month or a weekday.
struct Named {
    type_name: &'static str,
    number: i8,
    name: &'static str,
}

impl Object for Named {
    fn type_name(&self) -> &'static str {
        self.type_name
    }

    fn methods(&self) -> &'static [Function] {
        ONLY_STRING
    }

    fn display(&self) -> Option<Str> {
        Some(self.name.into())
    }

    fn underlying(&self) -> Option<Value> {
        Some(Value::Int(self.number.into()))
    }
}
