//! Version ranges: `>=1.2, <2`, `^1.2`, `~1.2.3`, `1.x`, `1.2 - 1.4`, and alternatives with `||`.

use std::fmt;
use std::str::FromStr;

use crate::Error;
use crate::version::{Version, split_labels};

/// A version range.
#[derive(Debug, Clone)]
pub struct Constraints {
    /// A version matches when it satisfies every bound of any one alternative.
    alternatives: Vec<Vec<Bound>>,
    original: Box<str>,
}

impl Constraints {
    /// Reads a range. The empty text is not one: `*` matches every release.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let alternatives = text
            .split("||")
            .map(parse_alternative)
            .collect::<Option<_>>()
            .ok_or_else(|| Error::Constraint(text.to_owned()))?;
        Ok(Self { alternatives, original: text.into() })
    }

    /// Whether the version is in the range. A prerelease matches only an alternative in which
    /// some bound is a prerelease too.
    pub fn matches(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|bounds| {
            let eligible = version.prerelease().is_empty()
                || bounds.iter().any(|bound| !bound.version.prerelease().is_empty());
            eligible && bounds.iter().all(|bound| bound.admits(version))
        })
    }
}

impl fmt::Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.original)
    }
}

impl FromStr for Constraints {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::parse(text)
    }
}

#[derive(Debug, Clone, Copy)]
enum Operator {
    Equal,
    NotEqual,
    Greater,
    AtLeast,
    Less,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come first, so that the first prefix found is the right one.
const OPERATORS: [(&str, Operator); 11] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::NotEqual),
    ("~>", Operator::Tilde),
    ("=", Operator::Equal),
    (">", Operator::Greater),
    ("<", Operator::Less),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
];

#[derive(Debug, Clone)]
struct Bound {
    operator: Operator,
    /// Missing and wildcard numbers are zero.
    version: Version,
    /// How many numbers come before the first missing or wildcard one.
    given: usize,
}

impl Bound {
    fn parse(operator: Operator, text: &str) -> Option<Self> {
        let (core, prerelease, _) = split_labels(text.strip_prefix('v').unwrap_or(text)).ok()?;
        let mut numbers = [0; 3];
        let mut given = 0;
        for (index, part) in core.split('.').enumerate() {
            let slot = numbers.get_mut(index)?;
            if part.is_empty() || !part.bytes().all(|b| b.is_ascii_digit() || b"xX*".contains(&b)) {
                return None;
            }
            if given == index && !matches!(part, "x" | "X" | "*") {
                *slot = part.parse().ok()?;
                given += 1;
            }
        }
        Some(Self { operator, version: Version::from_parts(numbers, prerelease), given })
    }

    fn admits(&self, candidate: &Version) -> bool {
        let base = &self.version;
        let leading = |count: usize| candidate.numbers()[..count].cmp(&base.numbers()[..count]);
        match (self.operator, self.given) {
            (Operator::AtLeast, _) => candidate >= base,
            (Operator::Less, _) => candidate < base,
            (Operator::Greater, 1 | 2) => leading(self.given).is_gt(),
            (Operator::Greater, _) => candidate > base,
            (Operator::AtMost, 3) => candidate <= base,
            (Operator::AtMost, 1) => leading(1).is_le(),
            (Operator::AtMost, _) => leading(2).is_le(),
            (Operator::NotEqual, 1) => leading(1).is_ne(),
            (Operator::NotEqual, 2) => {
                leading(2).is_ne() || candidate.prerelease() != base.prerelease()
            }
            (Operator::NotEqual, _) => candidate != base,
            (Operator::Equal, 3) => candidate == base,
            (Operator::Equal | Operator::Tilde, given) => {
                let fixed = if given == 3 && base.numbers() == &[0; 3] { 0 } else { given.min(2) };
                candidate >= base && leading(fixed).is_eq()
            }
            (Operator::Caret, given) => {
                let fixed = match (base.major(), base.minor(), given) {
                    (1.., _, _) | (_, _, 1) => 1,
                    (_, 1.., _) | (_, _, 2) => 2,
                    _ => 3,
                };
                candidate >= base && leading(fixed).is_eq()
            }
        }
    }
}

/// Reads bounds that are separated by spaces or commas.
fn parse_alternative(text: &str) -> Option<Vec<Bound>> {
    let mut bounds = Vec::new();
    for clause in text.split(',') {
        let mut rest = clause.trim_ascii();
        if let Some((low, high, tail)) = hyphen_range(rest) {
            bounds.push(Bound::parse(Operator::AtLeast, low)?);
            bounds.push(Bound::parse(Operator::AtMost, high)?);
            rest = tail;
        } else if rest.is_empty() {
            return None;
        }
        while !rest.is_empty() {
            let (operator, operand) = OPERATORS
                .iter()
                .find_map(|&(spelling, operator)| Some((operator, rest.strip_prefix(spelling)?)))
                .unwrap_or((Operator::Equal, rest));
            let (version, tail) = split_word(operand.trim_ascii_start());
            bounds.push(Bound::parse(operator, version)?);
            rest = tail;
        }
    }
    Some(bounds)
}

fn hyphen_range(text: &str) -> Option<(&str, &str, &str)> {
    let (low, rest) = split_word(text);
    let (hyphen, rest) = split_word(rest);
    let (high, rest) = split_word(rest);
    (hyphen == "-").then_some((low, high, rest))
}

fn split_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.split_once(|c: char| c.is_ascii_whitespace()).unwrap_or((text, ""));
    (word, rest.trim_ascii_start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_admit_and_refuse() {
        for (range, inside, outside) in [
            (">=1.21", "1.21.0 v2", "1.20.9 v1.30.4-eks-1"),
            (">=1.21-0", "v1.30.4-eks-1 1.21.0-a", "1.20.9"),
            (">=1.0.0-0 <2", "1.5.0-rc.1", "2.0.0"),
            ("=1.30", "1.30.4", "1.31.0"),
            ("1.2 - 1.4", "1.2.0 1.4.9", "1.5.0"),
            ("*", "0.0.0 9.9.9", "1.0.0-a"),
            ("1.x || >= 3, != 3.1", "1.9.0 3.2.0", "2.0.0 3.1.7"),
            (">1.2", "1.3.0", "1.2.9"),
            ("<=1", "1.9.9", "2.0.0"),
            ("~1.2.3", "1.2.9", "1.2.2 1.3.0"),
            ("~1", "1.9.0", "2.0.0"),
            ("^1.2", "1.9.0", "1.1.0 2.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("^0", "0.9.0", "1.0.0"),
        ] {
            let constraints = Constraints::parse(range).unwrap();
            for (versions, expected) in [(inside, true), (outside, false)] {
                for text in versions.split(' ') {
                    let version = Version::parse(text).unwrap();
                    assert_eq!(constraints.matches(&version), expected, "{text} in {range}");
                }
            }
        }
    }

    #[test]
    fn malformed_ranges_are_refused() {
        for text in ["", "latest", ">=", "1 ||", "1,", "1.2.3.4", ">1<2", "^1 - 2", "1 -", "1x"] {
            assert!(Constraints::parse(text).is_err(), "{text:?}");
        }
    }
}
