//! What an unquoted scalar means in YAML 1.1, and how Go spells numbers.

use std::borrow::Cow;

/// A value that is not a collection.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Scalar<'a> {
    /// `null`, `~` or nothing.
    Null,
    /// `true`, `yes`, `on`, `y` and their opposites.
    Bool(bool),
    /// An integer in any base.
    Int(i64),
    /// An integer too large for [`Scalar::Int`].
    Uint(u64),
    /// A float. Those in a document are finite.
    Float(f64),
    /// Anything else, timestamps included.
    Str(&'a str),
}

impl<'a> Scalar<'a> {
    pub(crate) fn resolve(text: &'a str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
                Self::Bool(true)
            }
            "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off"
            | "OFF" => Self::Bool(false),
            _ if text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) => {
                number(text).unwrap_or(Self::Str(text))
            }
            _ => Self::Str(text),
        }
    }

    /// What an unquoted text means to go-yaml v3, where `yes`, `off` and the like are strings.
    pub fn resolve_v3(text: &'a str) -> Self {
        match Self::resolve(text) {
            Self::Bool(_) if text.len() < "true".len() => Self::Str(text),
            other => other,
        }
    }

    /// The scalar where Go wants a string: as a key, or in a string field. Floats keep only single
    /// precision there, and null is empty.
    pub fn to_text(self) -> Cow<'a, str> {
        match self {
            Self::Null => "".into(),
            Self::Bool(value) => if value { "true" } else { "false" }.into(),
            Self::Int(value) => value.to_string().into(),
            Self::Uint(value) => value.to_string().into(),
            Self::Float(value) => float_text(value as f32).into(),
            Self::Str(text) => text.into(),
        }
    }

    /// A float as it is written: Go's shortest `%g`, or `.inf`, `-.inf` or `.nan`.
    pub fn shortest_float(value: f64) -> String {
        float_text(value)
    }

    /// What is left of a float after Go has written it as JSON: a whole one reads back as an integer.
    pub fn from_json_float(value: f64) -> Self {
        const EXACT: f64 = (1u64 << 53) as f64;
        if value.fract() != 0.0 {
            Self::Float(value)
        } else if value.abs() <= EXACT {
            Self::Int(value as i64)
        } else {
            // JSON has the shortest digits that identify the float, padded with zeros.
            integer(&value.to_string()).unwrap_or(Self::Float(value))
        }
    }
}

fn number(text: &str) -> Option<Scalar<'static>> {
    match text {
        ".nan" | ".NaN" | ".NAN" => return Some(Scalar::Float(f64::NAN)),
        "-.inf" | "-.Inf" | "-.INF" => return Some(Scalar::Float(f64::NEG_INFINITY)),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => {
            return Some(Scalar::Float(f64::INFINITY));
        }
        _ => {}
    }
    if !text.contains('_') {
        return integer(text).or_else(|| float(text));
    }
    // Underscores may stand anywhere, but after a leading dot only between digits.
    let separates_digits = |(at, _): (usize, &str)| {
        text[..at].ends_with(|c: char| c.is_ascii_digit())
            && text[at + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    if text.starts_with('.') && !text.match_indices('_').all(separates_digits) {
        return None;
    }
    let digits = text.replace('_', "");
    integer(&digits).or_else(|| float(&digits))
}

fn integer(text: &str) -> Option<Scalar<'static>> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let has_sign = unsigned.len() < text.len();
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'b', b'+' | b'-', ..] if !has_sign => {
            return i64::from_str_radix(&unsigned[2..], 2).ok().map(Scalar::Int);
        }
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let magnitude = u64::from_str_radix(digits, radix).ok()?;
    let sign = if text.starts_with('-') { -1 } else { 1 };
    match i64::try_from(sign * i128::from(magnitude)) {
        Ok(value) => Some(Scalar::Int(value)),
        Err(_) => (!has_sign).then_some(Scalar::Uint(magnitude)),
    }
}

fn float(text: &str) -> Option<Scalar<'static>> {
    text.parse().ok().filter(|value: &f64| value.is_finite()).map(Scalar::Float)
}

/// Go's shortest `%g`, with YAML's names for what is not finite.
pub(crate) fn float_text<F>(value: F) -> String
where
    F: Copy + Into<f64> + std::fmt::Display + std::fmt::LowerExp,
{
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, e)| Some((digits, e.parse::<i32>().ok()?)))
    {
        Some((_, -4..=5)) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if value.into().is_nan() => ".nan".to_owned(),
        None if value.into() > 0.0 => ".inf".to_owned(),
        None => "-.inf".to_owned(),
    }
}

/// Whether YAML 1.1 reads the text as a base-60 number, such as `1:30`.
pub(crate) fn is_sexagesimal(text: &str) -> bool {
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    whole.split_once(':').is_some_and(|(head, places)| {
        head.starts_with(|c: char| c.is_ascii_digit())
            && is_digits(head)
            && is_digits(fraction)
            && places
                .split(':')
                .all(|place| matches!(place.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']))
    })
}

/// Whether go-yaml reads the text as a date, or a date with a time.
pub fn is_timestamp(text: &str) -> bool {
    timestamp(&mut Fields(text)).unwrap_or(false)
}

fn timestamp(fields: &mut Fields<'_>) -> Option<bool> {
    let year = fields.number("", 4..=4, 9999)?;
    let month = fields.number("-", 1..=2, 12).filter(|&month| month > 0)?;
    let is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let days = match month {
        2 => 28 + u32::from(is_leap),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    };
    fields.number("-", 1..=2, days).filter(|&day| day > 0)?;
    if fields.0.is_empty() {
        return Some(true);
    }
    let has_zone = !fields.0.starts_with(' ');
    fields.0 = if has_zone {
        fields.0.strip_prefix(['T', 't'])?
    } else {
        fields.0.trim_start_matches(' ')
    };
    fields.number("", 1..=2, 23)?;
    fields.number(":", 1..=2, 59)?;
    fields.number(":", 1..=2, 59)?;
    if let [b'.' | b',', b'0'..=b'9', ..] = fields.0.as_bytes() {
        fields.0 = fields.0[1..].trim_start_matches(|c: char| c.is_ascii_digit());
    }
    if has_zone {
        if fields.0 == "Z" {
            return Some(true);
        }
        fields.0 = fields.0.strip_prefix(['+', '-'])?;
        fields.number("", 2..=2, 24)?;
        fields.number(":", 2..=2, 60)?;
    }
    Some(fields.0.is_empty())
}

struct Fields<'a>(&'a str);

impl Fields<'_> {
    fn number(
        &mut self,
        prefix: &str,
        width: std::ops::RangeInclusive<usize>,
        max: u32,
    ) -> Option<u32> {
        let rest = self.0.strip_prefix(prefix)?;
        let (digits, rest) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        digits.parse().ok().filter(|&value| value <= max && width.contains(&digits.len()))
    }
}
