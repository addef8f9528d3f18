//! Go's `time.Duration`, and its notation such as `1h30m`.

use std::fmt;

pub(super) const MICROSECOND: i64 = 1_000;
pub(super) const MILLISECOND: i64 = 1_000_000;
pub(super) const SECOND: i64 = 1_000_000_000;
pub(super) const MINUTE: i64 = 60 * SECOND;
pub(super) const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

/// Nanoseconds.
#[derive(Clone, Copy, Default)]
pub(super) struct Duration(pub(super) i64);

impl Duration {
    pub(super) fn saturating(nanoseconds: i128) -> Self {
        Self(nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }

    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?;
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
        if rest == "0" {
            return Some(Self(0));
        }
        let in_number = |c: char| c.is_ascii_digit() || c == '.';
        let mut total = 0i128;
        loop {
            let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
            let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
            total += term(number, unit)?;
            rest = tail;
            if rest.is_empty() {
                return (sign * total).try_into().ok().map(Self);
            }
        }
    }

    /// To the nearest multiple of `unit`, half away from zero.
    pub(super) fn round(self, unit: i64) -> Self {
        let (value, unit) = (i128::from(self.0), i128::from(unit.max(1)));
        Self::saturating((value + value.signum() * (unit / 2)) / unit * unit)
    }

    pub(super) fn in_units(self, unit: i64) -> f64 {
        (self.0 / unit) as f64 + (self.0 % unit) as f64 / unit as f64
    }

    /// Sprig's `durationRound`.
    pub(super) fn in_largest_unit(self) -> String {
        let units = [
            (365 * DAY, "y"),
            (30 * DAY, "mo"),
            (DAY, "d"),
            (HOUR, "h"),
            (MINUTE, "m"),
            (SECOND, "s"),
        ];
        let length = self.0.saturating_abs();
        let largest = units.into_iter().find(|&(unit, _)| length > unit);
        largest.map_or_else(|| "0s".to_owned(), |(unit, name)| format!("{}{name}", length / unit))
    }
}

/// The nanoseconds in one number with its unit.
fn term(number: &str, unit: &str) -> Option<i128> {
    let unit = match unit {
        "ns" => 1,
        "us" | "\u{b5}s" | "\u{3bc}s" => MICROSECOND,
        "ms" => MILLISECOND,
        "s" => SECOND,
        "m" => MINUTE,
        "h" => HOUR,
        _ => return None,
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
        return None;
    }
    let digits = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<u64>().ok() };
    let fraction = &fraction[..fraction.len().min(18)];
    let part = digits(fraction)? as f64 * (unit as f64 / 10f64.powi(fraction.len() as i32));
    let nanoseconds = i128::from(digits(whole)?) * i128::from(unit) + part as i128;
    (nanoseconds <= 1 << 63).then_some(nanoseconds)
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let length = i128::from(self.0).abs();
        let at_least = |unit: i64| length >= unit.into();
        f.write_str(if self.0 < 0 { "-" } else { "" })?;
        if at_least(HOUR) {
            write!(f, "{}h", length / i128::from(HOUR))?;
        }
        if at_least(MINUTE) {
            write!(f, "{}m", length / i128::from(MINUTE) % 60)?;
        }
        let (places, name) = match length {
            _ if length == 0 || at_least(SECOND) => (9, "s"),
            _ if at_least(MILLISECOND) => (6, "ms"),
            _ if at_least(MICROSECOND) => (3, "\u{b5}s"),
            _ => (0, "ns"),
        };
        let (rest, unit) = (length % i128::from(MINUTE), 10i128.pow(places));
        let fraction = format!(".{:01$}", rest % unit, places as usize);
        write!(f, "{}{}{name}", rest / unit, fraction.trim_end_matches('0').trim_end_matches('.'))
    }
}
