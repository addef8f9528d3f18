//! Reads a time that is written in a layout. Without a zone of its own it is local.

use std::ops::RangeInclusive;

use jiff::civil::Date;

use super::duration::{Duration, HOUR, MINUTE, SECOND};
use super::instant::{Time, Zone};
use super::layout::{self, Element, Field, MONTHS, Padding, WEEKDAYS};
use crate::Str;

pub(super) fn time(layout: &[u8], text: &[u8]) -> Option<Time> {
    let mut reader = Reader { rest: text, ..Reader::default() };
    let mut elements = layout::elements(layout).peekable();
    while let Some(element) = elements.next() {
        match element {
            Element::Literal(b' ') => {
                while elements.next_if(|next| matches!(next, Element::Literal(b' '))).is_some() {}
                (reader.spaces(usize::MAX) > 0 || reader.rest.is_empty()).then_some(())?;
            }
            Element::Number(Field::Second, _) => {
                reader.element(element)?;
                // A fraction may follow the seconds even if the layout has none.
                let next = elements.clone().find(|next| !matches!(next, Element::Literal(_)));
                if !matches!(next, Some(Element::Fraction { .. })) {
                    reader.fraction(1..=usize::MAX);
                }
            }
            _ => reader.element(element)?,
        }
    }
    reader.rest.is_empty().then(|| reader.finish())?
}

#[derive(Default)]
struct Reader<'a> {
    rest: &'a [u8],
    year: i64,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: i64,
    minute: i64,
    second: i64,
    nanosecond: i64,
    afternoon: Option<bool>,
    is_utc: bool,
    offset: Option<i32>,
    zone_name: Option<Str>,
}

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(len.min(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn eat(&mut self, expected: &[u8]) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn spaces(&mut self, most: usize) -> usize {
        self.take(self.rest.iter().take(most).take_while(|&&byte| byte == b' ').count()).len()
    }

    fn number(&mut self, digits: RangeInclusive<usize>, valid: RangeInclusive<i64>) -> Option<i64> {
        let len =
            self.rest.iter().take(*digits.end()).take_while(|byte| byte.is_ascii_digit()).count();
        let number = decimal(self.take(len));
        (digits.contains(&len) && valid.contains(&number)).then_some(number)
    }

    /// The position of the name that comes next, in any case.
    fn name(&mut self, names: &[&str], short: bool) -> Option<i64> {
        let (position, name) =
            (0..).zip(names.iter().map(|name| layout::name(name, short))).find(|(_, name)| {
                self.rest.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name))
            })?;
        self.take(name.len());
        Some(position)
    }

    fn fraction(&mut self, digits: RangeInclusive<usize>) -> bool {
        let [b'.' | b',', rest @ ..] = self.rest else { return false };
        let len = rest.iter().take(*digits.end()).take_while(|byte| byte.is_ascii_digit()).count();
        if digits.contains(&len) {
            let significant = len.min(9);
            self.nanosecond = decimal(&rest[..significant]) * 10i64.pow(9 - significant as u32);
            self.take(1 + len);
        }
        digits.contains(&len)
    }

    fn element(&mut self, element: Element) -> Option<()> {
        match element {
            Element::Literal(byte) => self.eat(&[byte]).then_some(())?,
            Element::Number(field, padding) => self.field(field, padding)?,
            Element::MonthName { short } => self.month = Some(1 + self.name(&MONTHS, short)?),
            Element::WeekdayName { short } => self.name(&WEEKDAYS, short).map(drop)?,
            Element::HalfDay(words) => {
                self.afternoon = Some(words.iter().position(|word| self.eat(word.as_bytes()))? == 1)
            }
            Element::ZoneName if self.eat(b"UTC") => self.is_utc = true,
            Element::ZoneName => self.zone_name = Some(self.take(zone_name_len(self.rest)?).into()),
            Element::Offset { zulu: true, .. } if self.eat(b"Z") => self.is_utc = true,
            Element::Offset { parts, colons, .. } => {
                let sign = if self.eat(b"-") { -1 } else { self.eat(b"+").then_some(1)? };
                let mut seconds = 0;
                for (index, (unit, most)) in
                    [(3600, 24), (60, 60), (1, 60)].into_iter().take(parts).enumerate()
                {
                    (!colons || index == 0 || self.eat(b":")).then_some(())?;
                    seconds += unit * self.number(2..=2, 0..=most)?;
                }
                self.offset = Some(sign * seconds as i32);
            }
            Element::Fraction { trimmed: true, .. } => _ = self.fraction(1..=usize::MAX),
            Element::Fraction { digits, .. } => self.fraction(digits..=digits).then_some(())?,
        }
        Some(())
    }

    fn field(&mut self, field: Field, padding: Padding) -> Option<()> {
        let digits = match padding {
            Padding::Zeros(width) if field != Field::Hour => width..=width,
            Padding::Spaces(width) => {
                self.spaces(width - 1);
                1..=width
            }
            _ => 1..=2,
        };
        match field {
            Field::Year => self.year = self.number(digits, 0..=9999)?,
            Field::ShortYear => self.year = 1969 + (self.number(digits, 0..=99)? + 31) % 100,
            Field::Month => self.month = Some(self.number(digits, 1..=12)?),
            // Days are checked once the month and the year are known.
            Field::Day => self.day = Some(self.number(digits, 0..=99)?),
            Field::DayOfYear => self.day_of_year = Some(self.number(digits, 0..=999)?),
            Field::Hour => self.hour = self.number(digits, 0..=23)?,
            Field::Hour12 => self.hour = self.number(digits, 0..=12)?,
            Field::Minute => self.minute = self.number(digits, 0..=59)?,
            Field::Second => self.second = self.number(digits, 0..=59)?,
        }
        Some(())
    }

    fn date(&self) -> Option<[i64; 3]> {
        let year = self.year as i16;
        let date = match self.day_of_year {
            Some(day) => Date::new(year, 1, 1).ok()?.with().day_of_year(day as i16).build(),
            None => Date::new(year, self.month.unwrap_or(1) as i8, self.day.unwrap_or(1) as i8),
        };
        let (month, day) = date.ok().map(|date| (date.month().into(), date.day().into()))?;
        let agrees = self.month.is_none_or(|given| given == month)
            && self.day.is_none_or(|given| given == day);
        agrees.then_some([self.year, month, day])
    }

    fn finish(&self) -> Option<Time> {
        let hour = match self.afternoon {
            Some(true) if self.hour < 12 => self.hour + 12,
            Some(false) if self.hour == 12 => 0,
            _ => self.hour,
        };
        let date = self.date()?;
        let clock =
            Duration(hour * HOUR + self.minute * MINUTE + self.second * SECOND + self.nanosecond);
        let in_zone = |zone| Time::from_wall(date, clock, zone);
        Some(match (self.offset, &self.zone_name) {
            _ if self.is_utc => in_zone(Zone::utc()),
            (None, None) => in_zone(Zone::local()),
            (Some(seconds), name) => {
                let time = in_zone(Zone::Fixed(seconds, name.clone().unwrap_or_default()));
                let local = Zone::local().at(time.unix());
                let is_local = local.seconds == seconds
                    && name.as_ref().is_none_or(|name| *name == local.abbreviation);
                if is_local { time.in_zone(Zone::local()) } else { time }
            }
            (None, Some(name)) => {
                let local = in_zone(Zone::local());
                if local.wall().offset.abbreviation == *name {
                    return Some(local);
                }
                // Go reads the time as UTC whatever the name says, and only shows it shifted.
                let hours = name.strip_prefix(b"GMT").map_or(0, crate::strconv::parse_clamped);
                in_zone(Zone::utc()).in_zone(Zone::Fixed(hours as i32 * 3600, name.clone()))
            }
        })
    }
}

/// At most nine digits.
fn decimal(digits: &[u8]) -> i64 {
    digits.iter().fold(0, |number, digit| number * 10 + i64::from(digit - b'0'))
}

/// The length of what Go takes for the abbreviation of a zone.
fn zone_name_len(text: &[u8]) -> Option<usize> {
    let signed_hours = |text: &[u8]| {
        let [b'+' | b'-', rest @ ..] = text else { return None };
        let len = rest.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
        (len > 0 && decimal(&rest[..len]) <= 23).then_some(1 + len)
    };
    match text {
        [] | [_] | [_, _] => None,
        [b'G', b'M', b'T', rest @ ..] => Some(3 + signed_hours(rest).unwrap_or(0)),
        [b'+' | b'-', ..] => signed_hours(text),
        _ if text.starts_with(b"ChST") || text.starts_with(b"MeST") => Some(4),
        _ => {
            match &text[..text.iter().take(6).take_while(|byte| byte.is_ascii_uppercase()).count()]
            {
                name @ ([_, _, _] | [_, _, _, b'T'] | [_, _, _, _, b'T'] | b"WITA") => {
                    Some(name.len())
                }
                _ => None,
            }
        }
    }
}
