//! The shell-like expressions of Flux's envsubst. Only `${...}` is one, and `$$` is a dollar sign.

use super::glob::{self, Extent};
use super::substitute::{Substitution, SubstitutionMode};
use crate::budget::Budget;
use crate::error::Problem;

const MAX_NESTING: usize = 32;

/// Longer ones first.
const OPERATORS: [&str; 18] = [
    ":=", ":-", ":?", ":+", "=", ":", "//", "/#", "/%", "/", "##", "#", "%%", "%", ",,", ",", "^^",
    "^",
];

pub(super) fn expand(text: &str, with: &Substitution, budget: &Budget) -> Result<String, Problem> {
    let mut expander = Expander { rest: text, with, budget, depth: 0 };
    let mut result = String::new();
    while !expander.rest.is_empty() {
        result += &expander.piece(&[], &["$$"])?.unwrap_or_default();
    }
    Ok(result)
}

struct Expander<'a> {
    rest: &'a str,
    with: &'a Substitution,
    budget: &'a Budget,
    depth: usize,
}

impl<'a> Expander<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn eat_all(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (run, rest) =
            self.rest.split_at(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = rest;
        run
    }

    /// One expression, or the text up to the next one or one of `ends`. An escape stands for its
    /// second character.
    fn piece(&mut self, ends: &[char], escapes: &[&str]) -> Result<Option<String>, Problem> {
        if self.eat("${") {
            return self.expression().map(Some);
        }
        let mut text = String::new();
        while let Some(next) = self.rest.chars().next() {
            if let Some(escape) = escapes.iter().find(|escape| self.eat(escape)) {
                text.push_str(&escape[1..]);
            } else if ends.contains(&next) || self.rest.starts_with("${") {
                break;
            } else {
                text.push(next);
                self.rest = &self.rest[next.len_utf8()..];
            }
        }
        Ok(Some(text).filter(|text| !text.is_empty()))
    }

    fn expression(&mut self) -> Result<String, Problem> {
        if self.depth == MAX_NESTING {
            return Err(Problem::Limit(MAX_NESTING, "nested substitutions"));
        }
        let is_length = self.eat("#");
        let name = self.eat_all(|c| c.is_alphanumeric() || c == '_');
        let operator = OPERATORS.into_iter().find(|it| !is_length && self.eat(it)).unwrap_or("");
        let given = self.with.variables.get(name);
        let value = given.map(|value| value.replace('\n', "")).unwrap_or_default();
        self.depth += 1;
        let result =
            if is_length { Some(value.len().to_string()) } else { self.operate(operator, value)? };
        self.depth -= 1;
        let Some(result) = result.filter(|_| !name.is_empty() && self.eat("}")) else {
            // The text may be a decrypted secret, so not even the name is shown.
            return Err(Problem::Invalid(
                "a `${` starts no valid substitution (write `$${` for the text itself)",
            ));
        };
        if given.is_none() && self.with.mode != SubstitutionMode::Lenient && !is_default(operator) {
            return Err(Problem::Unset(name.to_owned()));
        }
        self.budget.spend(result.len())?;
        Ok(result)
    }

    /// Reads the operator's arguments. `None` if they are malformed.
    fn operate(&mut self, operator: &str, value: String) -> Result<Option<String>, Problem> {
        Ok(match operator {
            "" => Some(value),
            _ if is_default(operator) => {
                let mut default = String::new();
                while let Some(piece) = self.piece(&['}'], &[])? {
                    default += &piece;
                }
                Some(if value.is_empty() { default } else { value })
            }
            ":" => {
                let Some(start) = self.piece(&[':', '}'], &[])? else { return Ok(None) };
                match self.eat_all(|c| c == ':') {
                    "" => substring(&value, &start, None),
                    _ => {
                        self.piece(&['}'], &[])?.and_then(|it| substring(&value, &start, Some(&it)))
                    }
                }
            }
            "/" | "//" | "/#" | "/%" => self.replace(operator, value)?,
            "#" | "##" | "%" | "%%" => match self.piece(&['}'], &[])? {
                Some(pattern) => {
                    self.budget.spend(pattern.len().saturating_mul(value.len()))?;
                    let extent =
                        if operator.len() == 1 { Extent::Shortest } else { Extent::Longest };
                    let trim =
                        if operator.starts_with('#') { glob::trim_start } else { glob::trim_end };
                    Some(trim(&value, &pattern, extent))
                }
                None => None,
            },
            _ => {
                let first = value.chars().next().map_or(0, char::len_utf8);
                let (head, tail) =
                    value.split_at(if operator.len() == 1 { first } else { value.len() });
                Some(
                    if operator.starts_with(',') {
                        head.to_lowercase()
                    } else {
                        head.to_uppercase()
                    } + tail,
                )
            }
        })
    }

    /// Unlike in a shell, what is replaced is plain text and no pattern.
    fn replace(&mut self, operator: &str, value: String) -> Result<Option<String>, Problem> {
        const ESCAPES: [&str; 3] = ["$$", r"\/", r"\\"];
        let old = self.piece(&['/'], &ESCAPES)?;
        let Some(old) = old.filter(|_| !self.eat_all(|c| c == '/').is_empty()) else {
            return Ok(None);
        };
        let new = self.piece(&['}'], &ESCAPES)?;
        self.budget.spend(
            value.matches(&old).count().saturating_mul(new.as_ref().map_or(0, String::len)),
        )?;
        let replaced = match (operator, new) {
            ("/", new) => Some(value.replacen(&old, &new.unwrap_or_default(), 1)),
            ("//", new) => Some(value.replace(&old, &new.unwrap_or_default())),
            ("/#", Some(new)) => value.strip_prefix(&old).map(|rest| new + rest),
            (_, new) => value.strip_suffix(&old).zip(new).map(|(rest, new)| format!("{rest}{new}")),
        };
        Ok(Some(replaced.unwrap_or(value)))
    }
}

/// Flux takes `:+` and `:?` for defaults too.
fn is_default(operator: &str) -> bool {
    OPERATORS[..5].contains(&operator)
}

/// Counts bytes. A bound that is no number leaves the value whole.
fn substring(value: &str, start: &str, length: Option<&str>) -> Option<String> {
    let (Ok(start), Ok(length)) =
        (start.parse::<isize>(), length.map(str::parse::<isize>).transpose())
    else {
        return Some(value.to_owned());
    };
    let start = usize::try_from(start).unwrap_or(value.len().saturating_add_signed(start));
    let length = length.map_or(Ok(usize::MAX), usize::try_from).ok()?;
    let bytes: Vec<_> = value.bytes().skip(start).take(length).collect();
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
