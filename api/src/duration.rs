//! Durations as Go writes them: `1h30m`, `1.5s`, `200ms`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration as StdDuration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The CRDs' pattern admits any number of digits, and a deadline must not overflow.
const LONGEST: StdDuration = StdDuration::from_secs(100 * 365 * 24 * 3600);

/// A length of time in a manifest, to the millisecond. Anything above a hundred years is a hundred years.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Duration(StdDuration);

/// The text is not a duration.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a duration: write numbers with the units h, m, s or ms, such as 1m30s")]
pub struct InvalidDuration(String);

impl Duration {
    /// A whole number of seconds.
    pub const fn from_secs(seconds: u32) -> Self {
        Self(StdDuration::from_secs(seconds as u64))
    }

    /// The same length as a standard duration.
    pub const fn get(self) -> StdDuration {
        self.0
    }
}

impl FromStr for Duration {
    type Err = InvalidDuration;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let invalid = || InvalidDuration(text.to_owned());
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
        let mut millis = 0.0;
        let mut rest = text;
        loop {
            let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(invalid)?);
            let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
            let scale = match unit {
                "ms" => 1.0,
                "s" => 1e3,
                "m" => 60e3,
                "h" => 3600e3,
                _ => return Err(invalid()),
            };
            millis += number.parse::<f64>().map_err(|_| invalid())? * scale;
            rest = tail;
            if rest.is_empty() {
                return Ok(Self(StdDuration::from_millis(millis.round() as u64).min(LONGEST)));
            }
        }
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seconds, millis) = (self.0.as_secs(), self.0.subsec_millis());
        if seconds == 0 && millis > 0 {
            return write!(f, "{millis}ms");
        }
        if seconds >= 3600 {
            write!(f, "{}h", seconds / 3600)?;
        }
        if seconds >= 60 {
            write!(f, "{}m", seconds / 60 % 60)?;
        }
        let fraction = format!(".{millis:03}");
        write!(f, "{}{}s", seconds % 60, fraction.trim_end_matches('0').trim_end_matches('.'))
    }
}

impl Serialize for Duration {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Duration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl JsonSchema for Duration {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$" })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn reads_and_prints_as_go_does() {
        for (text, millis, printed) in [
            ("5m", 300_000, "5m0s"),
            ("1.5h", 5_400_000, "1h30m0s"),
            ("90s500ms", 90_500, "1m30.5s"),
            ("250ms", 250, "250ms"),
            ("0s", 0, "0s"),
            ("10s", 10_000, "10s"),
        ] {
            let duration: Duration = text.parse().unwrap();
            assert_eq!(
                (duration.get().as_millis(), duration.to_string().as_str()),
                (millis, printed)
            );
        }
    }

    #[test]
    fn refuses_what_is_not_a_duration() {
        for text in ["", "5", "m", "5d", "-5s", "5s ", "1..2s", "5é"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        /// One object that cannot be read would otherwise go unreconciled.
        #[test]
        fn whatever_the_crd_admits_is_read_and_survives_printing(
            text in r"([0-9]{1,25}(\.[0-9]{1,12})?(ms|s|m|h)){1,4}"
        ) {
            let duration: Duration = text.parse().unwrap();
            prop_assert_eq!(duration.to_string().parse::<Duration>().unwrap(), duration);
        }
    }
}
