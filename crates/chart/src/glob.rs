//! The two dialects of file patterns that Helm uses.

use std::iter::Peekable;
use std::ops::RangeInclusive;
use std::str::Chars;

const MAX_BRACE_DEPTH: usize = 16;

/// A pattern for paths, in which `*` and `?` do not match `/`.
#[derive(Debug)]
pub struct Glob(Vec<Part>);

#[derive(Debug)]
enum Part {
    Char(char),
    AnyChar,
    Class { negated: bool, ranges: Vec<RangeInclusive<char>> },
    Star,
    DoubleStar,
    Either(Vec<Glob>),
}

#[derive(Clone, Copy, PartialEq)]
enum Dialect {
    Path,
    Files,
}

impl Glob {
    /// Reads a pattern as Go's `path.Match` does: `*`, `?`, `[a-z]`, `[^a]` and `\`.
    pub fn path(pattern: &str) -> Option<Self> {
        Self::parse(&mut pattern.chars().peekable(), Dialect::Path, 0)
    }

    /// Reads a pattern of `.Files.Glob`, which has `**` and `{a,b}`, and negates with `[!a]`.
    pub fn files(pattern: &str) -> Option<Self> {
        Self::parse(&mut pattern.chars().peekable(), Dialect::Files, 0)
    }

    fn parse(chars: &mut Peekable<Chars<'_>>, dialect: Dialect, depth: usize) -> Option<Self> {
        let mut parts = Vec::new();
        while let Some(c) = chars.next_if(|&c| depth == 0 || !matches!(c, ',' | '}')) {
            parts.push(match (c, dialect) {
                ('*', Dialect::Files) if chars.next_if_eq(&'*').is_some() => Part::DoubleStar,
                ('*', _) => Part::Star,
                ('?', _) => Part::AnyChar,
                ('\\', _) => Part::Char(chars.next()?),
                ('[', _) => class(chars, dialect)?,
                ('{', Dialect::Files) if depth == MAX_BRACE_DEPTH => return None,
                ('{', Dialect::Files) => {
                    let mut choices = vec![Self::parse(chars, dialect, depth + 1)?];
                    while chars.next() == Some(',') {
                        choices.push(Self::parse(chars, dialect, depth + 1)?);
                    }
                    Part::Either(choices)
                }
                _ => Part::Char(c),
            });
        }
        Some(Self(parts))
    }

    /// Whether the whole of `path` matches.
    pub fn matches(&self, path: &str) -> bool {
        self.advance(path, vec![0]).last() == Some(&path.len())
    }

    /// From sorted offsets at which the pattern may start to those at which it may end. Following
    /// all of them at once takes no backtracking.
    fn advance(&self, path: &str, mut offsets: Vec<usize>) -> Vec<usize> {
        for part in &self.0 {
            if offsets.is_empty() {
                break;
            }
            let step = |offsets: &mut Vec<usize>, accepts: &dyn Fn(char) -> bool| {
                offsets.retain_mut(|at| {
                    let next = path[*at..].chars().next().filter(|&c| accepts(c));
                    *at += next.map_or(0, char::len_utf8);
                    next.is_some()
                });
            };
            match part {
                Part::Char(expected) => step(&mut offsets, &|c| c == *expected),
                Part::AnyChar => step(&mut offsets, &|c| c != '/'),
                Part::Class { negated, ranges } => {
                    step(&mut offsets, &|c| ranges.iter().any(|r| r.contains(&c)) != *negated);
                }
                Part::Star | Part::DoubleStar => {
                    let stops = |at: usize| matches!(part, Part::Star) && path[..at].ends_with('/');
                    let mut is_open = false;
                    let boundaries = (0..=path.len()).filter(|&at| path.is_char_boundary(at));
                    let reached = boundaries.filter(|&at| {
                        is_open = (is_open && !stops(at)) || offsets.binary_search(&at).is_ok();
                        is_open
                    });
                    offsets = reached.collect();
                }
                Part::Either(choices) => {
                    let ends = choices.iter().flat_map(|glob| glob.advance(path, offsets.clone()));
                    offsets = ends.collect::<std::collections::BTreeSet<_>>().into_iter().collect();
                }
            }
        }
        offsets
    }
}

fn class(chars: &mut Peekable<Chars<'_>>, dialect: Dialect) -> Option<Part> {
    let negated = chars.next_if_eq(if dialect == Dialect::Path { &'^' } else { &'!' }).is_some();
    let member = |chars: &mut Peekable<Chars<'_>>| match chars.next()? {
        '\\' => chars.next(),
        ']' => None,
        '-' if dialect == Dialect::Path => None,
        c => Some(c),
    };
    let mut ranges = Vec::new();
    loop {
        let low = member(chars)?;
        // `.Files.Glob` takes either one range or a list of characters.
        let may_range = dialect == Dialect::Path || ranges.is_empty();
        let is_range = may_range && chars.next_if_eq(&'-').is_some();
        ranges.push(low..=if is_range { member(chars)? } else { low });
        if chars.next_if_eq(&']').is_some() {
            return Some(Part::Class { negated, ranges });
        }
        if is_range && dialect == Dialect::Files {
            return None;
        }
    }
}
