//! One version: reading, ordering and printing.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use crate::Error;

/// A semantic version. Comparisons ignore build metadata and the original spelling.
#[derive(Debug, Clone)]
pub struct Version {
    numbers: [u64; 3],
    prerelease: Box<str>,
    metadata: Box<str>,
    original: Box<str>,
}

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    Lenient,
    Strict,
}

impl Version {
    /// Reads a version as Helm does: a `v` prefix, leading zeros and a missing minor or patch
    /// number are all accepted.
    pub fn parse(text: &str) -> Result<Self, Error> {
        Self::read(text, Syntax::Lenient)
    }

    /// Reads exactly the syntax of SemVer 2.0.0.
    pub fn parse_strict(text: &str) -> Result<Self, Error> {
        Self::read(text, Syntax::Strict)
    }

    fn read(text: &str, syntax: Syntax) -> Result<Self, Error> {
        let invalid = |reason| Error::Version { text: text.to_owned(), reason };
        let strict = syntax == Syntax::Strict;
        let bare = if strict { text } else { text.strip_prefix('v').unwrap_or(text) };
        let (core, prerelease, metadata) = split_labels(bare).map_err(invalid)?;

        let mut numbers = [0; 3];
        let mut count = 0;
        for digits in core.split('.') {
            let slot = numbers.get_mut(count).ok_or_else(|| invalid("more than three numbers"))?;
            if !is_number(digits) {
                return Err(invalid("expected MAJOR.MINOR.PATCH"));
            }
            if strict && has_leading_zero(digits) {
                return Err(invalid("a number starts with 0"));
            }
            *slot = digits.parse().map_err(|_| invalid("a number is too large"))?;
            count += 1;
        }
        if strict && count < numbers.len() {
            return Err(invalid("expected MAJOR.MINOR.PATCH"));
        }
        Ok(Self {
            numbers,
            prerelease: prerelease.into(),
            metadata: metadata.into(),
            original: text.into(),
        })
    }

    pub(crate) fn from_parts(numbers: [u64; 3], prerelease: &str) -> Self {
        Self { numbers, prerelease: prerelease.into(), metadata: "".into(), original: "".into() }
    }

    pub(crate) fn numbers(&self) -> &[u64; 3] {
        &self.numbers
    }

    /// The first number.
    pub fn major(&self) -> u64 {
        self.numbers[0]
    }

    /// The second number.
    pub fn minor(&self) -> u64 {
        self.numbers[1]
    }

    /// The third number.
    pub fn patch(&self) -> u64 {
        self.numbers[2]
    }

    /// What follows `-`; empty for a release.
    pub fn prerelease(&self) -> &str {
        &self.prerelease
    }

    /// What follows `+`; may be empty.
    pub fn metadata(&self) -> &str {
        &self.metadata
    }

    /// The text that was parsed. [`Display`](fmt::Display) gives the canonical form instead.
    pub fn original(&self) -> &str {
        &self.original
    }
}

/// Splits `core-prerelease+metadata` and checks the two labels.
pub(crate) fn split_labels(text: &str) -> Result<(&str, &str, &str), &'static str> {
    let (rest, metadata) = split_label(text, '+').ok_or("invalid build metadata")?;
    let (core, prerelease) = split_label(rest, '-').ok_or("invalid prerelease")?;
    if prerelease.split('.').any(|part| is_number(part) && has_leading_zero(part)) {
        return Err("a number in the prerelease starts with 0");
    }
    Ok((core, prerelease, metadata))
}

fn split_label(text: &str, mark: char) -> Option<(&str, &str)> {
    let Some((head, label)) = text.split_once(mark) else { return Some((text, "")) };
    let is_identifier = |part: &str| {
        !part.is_empty() && part.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
    };
    label.split('.').all(is_identifier).then_some((head, label))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

fn has_leading_zero(digits: &str) -> bool {
    digits.len() > 1 && digits.starts_with('0')
}

/// One dot-separated part of a prerelease. Numbers sort before words.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier<'a> {
    Number(u64),
    Word(&'a str),
}

fn identifiers(prerelease: &str) -> impl Iterator<Item = Identifier<'_>> {
    prerelease
        .split('.')
        .map(|part| part.parse().map_or(Identifier::Word(part), Identifier::Number))
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.numbers
            .cmp(&other.numbers)
            .then_with(|| self.prerelease.is_empty().cmp(&other.prerelease.is_empty()))
            .then_with(|| identifiers(&self.prerelease).cmp(identifiers(&other.prerelease)))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Version {
    fn eq(&self, other: &Self) -> bool {
        self.numbers == other.numbers && self.prerelease == other.prerelease
    }
}

impl Eq for Version {}

impl Hash for Version {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.numbers, &self.prerelease).hash(state);
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}")?;
        if !self.prerelease.is_empty() {
            write!(f, "-{}", self.prerelease)?;
        }
        if !self.metadata.is_empty() {
            write!(f, "+{}", self.metadata)?;
        }
        Ok(())
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lenient_parsing_fills_in_and_keeps_the_spelling() {
        for (text, canonical) in
            [("v1", "1.0.0"), ("1.02", "1.2.0"), ("v1.2-a-b.3+x.007", "1.2.0-a-b.3+x.007")]
        {
            let version = Version::parse(text).unwrap();
            assert_eq!((version.to_string().as_str(), version.original()), (canonical, text));
            assert!(Version::parse_strict(text).is_err(), "{text}");
        }
    }

    #[test]
    fn malformed_versions_are_refused() {
        for text in ["", "V1", "1.", "1.2.3.4", "1.x", " 1", "1-", "1+", "1-a..b", "1-01", "1-é"] {
            assert!(Version::parse(text).is_err(), "{text:?}");
        }
        assert!(Version::parse("18446744073709551616").is_err());
    }

    #[test]
    fn order_is_that_of_the_specification() {
        let ascending = "1.0.0-alpha 1.0.0-alpha.1 1.0.0-alpha.beta 1.0.0-beta 1.0.0-beta.2 \
                         1.0.0-beta.11 1.0.0-rc.1 1.0.0 1.2.0 1.10.0 2.0.0";
        let versions: Vec<_> =
            ascending.split(' ').map(|text| Version::parse_strict(text).unwrap()).collect();
        assert!(versions.is_sorted_by(|a, b| a < b));
        assert_eq!(Version::parse("1.0.0+a"), Version::parse("v1+b"));
    }
}
