//! Go's time layouts, which spell a format by example: `Mon Jan 2 15:04:05 MST 2006`.

use super::instant::{Time, Wall};
use crate::strconv::append;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] =
    ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Field {
    Year,
    ShortYear,
    Month,
    Day,
    DayOfYear,
    Hour,
    Hour12,
    Minute,
    Second,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Padding {
    None,
    Zeros(usize),
    Spaces(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Element {
    Literal(u8),
    Number(Field, Padding),
    MonthName {
        short: bool,
    },
    WeekdayName {
        short: bool,
    },
    /// The words for before and after noon.
    HalfDay([&'static str; 2]),
    ZoneName,
    /// `parts` of hours, minutes and seconds. With `zulu`, UTC is written `Z`.
    Offset {
        zulu: bool,
        parts: usize,
        colons: bool,
    },
    /// With `trimmed`, trailing zeros are left out.
    Fraction {
        separator: u8,
        digits: usize,
        trimmed: bool,
    },
}

pub(super) fn elements(mut layout: &[u8]) -> impl Iterator<Item = Element> + Clone {
    std::iter::from_fn(move || {
        let (element, len) = next_element(layout)?;
        layout = &layout[len..];
        Some(element)
    })
}

fn next_element(layout: &[u8]) -> Option<(Element, usize)> {
    use Element::{HalfDay, MonthName, Number, WeekdayName, ZoneName};
    use Padding::{Spaces, Zeros};

    // Where one spelling starts another, the longer comes first.
    const SPELLINGS: [(&str, Element); 23] = [
        ("January", MonthName { short: false }),
        ("Jan", MonthName { short: true }),
        ("Monday", WeekdayName { short: false }),
        ("Mon", WeekdayName { short: true }),
        ("MST", ZoneName),
        ("PM", HalfDay(["AM", "PM"])),
        ("pm", HalfDay(["am", "pm"])),
        ("01", Number(Field::Month, Zeros(2))),
        ("02", Number(Field::Day, Zeros(2))),
        ("03", Number(Field::Hour12, Zeros(2))),
        ("04", Number(Field::Minute, Zeros(2))),
        ("05", Number(Field::Second, Zeros(2))),
        ("06", Number(Field::ShortYear, Zeros(2))),
        ("002", Number(Field::DayOfYear, Zeros(3))),
        ("15", Number(Field::Hour, Zeros(2))),
        ("1", Number(Field::Month, Padding::None)),
        ("2006", Number(Field::Year, Zeros(4))),
        ("2", Number(Field::Day, Padding::None)),
        ("_2", Number(Field::Day, Spaces(2))),
        ("__2", Number(Field::DayOfYear, Spaces(3))),
        ("3", Number(Field::Hour12, Padding::None)),
        ("4", Number(Field::Minute, Padding::None)),
        ("5", Number(Field::Second, Padding::None)),
    ];
    const OFFSETS: [(&str, usize); 5] =
        [("070000", 3), ("07:00:00", 3), ("0700", 2), ("07:00", 2), ("07", 1)];

    let (&first, rest) = layout.split_first()?;
    let found = match layout {
        [b'_', b'2', b'0', b'0', b'6', ..] => None,
        [b'-' | b'Z', ..] => OFFSETS
            .iter()
            .find(|(text, _)| rest.starts_with(text.as_bytes()))
            .map(|&(text, parts)| {
                (
                    Element::Offset { zulu: first == b'Z', parts, colons: text.contains(':') },
                    1 + text.len(),
                )
            }),
        [b'.' | b',', digit @ (b'0' | b'9'), ..] => {
            let digits = rest.iter().take_while(|&byte| byte == digit).count();
            let fraction = Element::Fraction { separator: first, digits, trimmed: *digit == b'9' };
            (!rest.get(digits).is_some_and(u8::is_ascii_digit)).then_some((fraction, 1 + digits))
        }
        _ => SPELLINGS.iter().find(|(text, _)| layout.starts_with(text.as_bytes())).and_then(
            |&(text, element)| {
                // `Month` and `Janet` are words, not a name followed by letters.
                let is_short =
                    matches!(element, MonthName { short: true } | WeekdayName { short: true });
                let continues = layout.get(text.len()).is_some_and(u8::is_ascii_lowercase);
                (!(is_short && continues)).then_some((element, text.len()))
            },
        ),
    };
    Some(found.unwrap_or((Element::Literal(first), 1)))
}

pub(super) fn format(time: &Time, layout: &[u8]) -> Vec<u8> {
    let wall = time.wall();
    let mut out = Vec::with_capacity(layout.len() + 8);
    for element in elements(layout) {
        write(&mut out, element, &wall);
    }
    out
}

pub(super) fn name(name: &str, short: bool) -> &[u8] {
    &name.as_bytes()[..if short { 3 } else { name.len() }]
}

fn write(out: &mut Vec<u8>, element: Element, wall: &Wall) {
    let civil = wall.civil;
    match element {
        Element::Literal(byte) => out.push(byte),
        Element::Number(field, padding) => {
            let number = field_of(wall, field);
            out.extend((number < 0).then_some(b'-'));
            let number = number.unsigned_abs();
            match padding {
                Padding::None => append(out, format_args!("{number}")),
                Padding::Zeros(width) => append(out, format_args!("{number:0width$}")),
                Padding::Spaces(width) => append(out, format_args!("{number:width$}")),
            }
        }
        Element::MonthName { short } => out.extend(name(MONTHS[civil.month() as usize - 1], short)),
        Element::WeekdayName { short } => {
            out.extend(name(WEEKDAYS[civil.weekday().to_sunday_zero_offset() as usize], short))
        }
        Element::HalfDay(words) => out.extend(words[usize::from(civil.hour() >= 12)].bytes()),
        Element::ZoneName if wall.offset.abbreviation.is_empty() => {
            write(out, Element::Offset { zulu: false, parts: 2, colons: false }, wall);
        }
        Element::ZoneName => out.extend_from_slice(&wall.offset.abbreviation),
        Element::Offset { zulu: true, .. } if wall.offset.seconds == 0 => out.push(b'Z'),
        Element::Offset { parts, colons, .. } => {
            let seconds = wall.offset.seconds.abs();
            out.push(if wall.offset.seconds / 60 < 0 { b'-' } else { b'+' });
            for (index, part) in
                [seconds / 3600, seconds / 60 % 60, seconds % 60].iter().take(parts).enumerate()
            {
                out.extend((colons && index > 0).then_some(b':'));
                append(out, format_args!("{part:02}"));
            }
        }
        Element::Fraction { separator, digits, trimmed } => {
            let all = format!("{:09}", civil.subsec_nanosecond());
            let shown = &all[..digits.min(all.len())];
            let shown = if trimmed { shown.trim_end_matches('0') } else { shown };
            out.extend((!shown.is_empty()).then_some(separator));
            out.extend(shown.bytes());
        }
    }
}

pub(super) fn field_of(wall: &Wall, field: Field) -> i64 {
    let civil = wall.civil;
    match field {
        Field::Year => wall.year,
        Field::ShortYear => wall.year.max(0) % 100,
        Field::Month => civil.month().into(),
        Field::Day => civil.day().into(),
        Field::DayOfYear => civil.day_of_year().into(),
        Field::Hour => civil.hour().into(),
        Field::Hour12 => ((civil.hour() + 11) % 12 + 1).into(),
        Field::Minute => civil.minute().into(),
        Field::Second => civil.second().into(),
    }
}
