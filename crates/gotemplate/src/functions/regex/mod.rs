//! Regular expressions with Go's syntax and Go's rules for replacing and splitting.

mod translate;

use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

use crate::Param::{Int, Text};
use crate::{
    Args, Budget, Error, ErrorKind, Executor, Function, Limit, List, Result, Str, Type, Value,
    unicode,
};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("mustRegexMatch", &[Text, Text], |x, a| {
        Ok(compile(x, a)?.regex.is_match(a.text(1)).into())
    }),
    Function::new("regexMatch", &[Text, Text], |x, a| match compile(x, a) {
        Ok(pattern) => Ok(pattern.regex.is_match(a.text(1)).into()),
        Err(error) if matches!(error.kind(), ErrorKind::Limit(_)) => Err(error),
        Err(_) => Ok(false.into()),
    }),
    Function::new("regexFind", &[Text, Text], |x, a| {
        let found = compile(x, a)?.regex.find(a.text(1));
        Ok(a.text(1).slice(found.map_or(0..0, |found| found.range())).into())
    }),
    Function::new("regexFindAll", &[Text, Text, Int], find_all),
    Function::new("regexSplit", &[Text, Text, Int], split),
    Function::new("regexReplaceAll", &[Text, Text, Text], |x, a| {
        replace(x, a, a.text(2).contains(&b'$'))
    }),
    Function::new("regexReplaceAllLiteral", &[Text, Text, Text], |x, a| replace(x, a, false)),
    Function::new("regexQuoteMeta", &[Text], |_, a| {
        let escaped = |&byte: &u8| {
            br"\.+*?()|[]{}^$".contains(&byte).then_some(b'\\').into_iter().chain([byte])
        };
        Ok(a.text(0).iter().flat_map(escaped).collect::<Vec<u8>>().into())
    }),
];

const MAX_PATTERN: usize = 8 << 10;
const MAX_COMPILED: usize = 8 << 20;
// A search keeps the bounds of every group in every state, so the size of a pattern here is its
// compiled size times the number of its groups, the whole match included.
const SMALL_SIZE: usize = 512 << 10;
const MAX_SIZE: usize = 32 << 20;
const MAX_CACHED: usize = 32;

/// The patterns that one render has compiled. Their memory is not metered, so it is kept small.
#[derive(Default)]
pub(crate) struct RegexCache(HashMap<(Str, Alphabet), Rc<Pattern>>);

/// What the searched text is made of. Compiling `.` or `[^a]` for all of Unicode takes longer than
/// many a whole render.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Alphabet {
    Ascii,
    Unicode,
}

impl RegexCache {
    fn insert(&mut self, key: (Str, Alphabet), pattern: Pattern) -> Rc<Pattern> {
        if self.0.len() == MAX_CACHED {
            self.0.clear();
        } else if !pattern.is_small {
            self.0.retain(|_, cached| cached.is_small);
        }
        Rc::clone(self.0.entry(key).or_insert(Rc::new(pattern)))
    }
}

struct Pattern {
    regex: Regex,
    is_small: bool,
    /// The name of each group from the first; empty if it has none.
    names: Vec<String>,
    /// Roughly how many states a search may have to follow at once.
    states: usize,
}

/// A regular expression in Go's syntax, for short ASCII texts outside a template.
pub struct GoRegex(Pattern);

impl GoRegex {
    /// Fails as Go does, or if the pattern is too large.
    pub fn new(source: &str) -> Result<Self> {
        Pattern::new(source.as_bytes(), Alphabet::Ascii).map(Self)
    }

    /// Whether any part of the text matches.
    pub fn is_match(&self, text: &str) -> bool {
        self.0.regex.is_match(text.as_bytes())
    }

    /// The template with the groups of the first match in the place of `$1` and `$name`.
    pub fn extract(&self, template: &str, text: &str) -> Option<String> {
        let (mut groups, mut out) = (self.0.regex.capture_locations(), Vec::new());
        self.0.regex.captures_read(&mut groups, text.as_bytes())?;
        let budget = Budget::new(crate::Limits::default());
        self.0.expand(&mut out, template.as_bytes(), text.as_bytes(), &groups, &budget).ok()?;
        String::from_utf8(out).ok()
    }
}

/// Compiles argument 0, and charges for one search of argument 1.
fn compile(x: &mut Executor<'_>, args: Args<'_>) -> Result<Rc<Pattern>> {
    let source = args.text(0);
    let alphabet = if args.text(1).is_ascii() { Alphabet::Ascii } else { Alphabet::Unicode };
    let key = (source.clone(), alphabet);
    let pattern = match x.regexes.0.get(&key) {
        Some(pattern) => Rc::clone(pattern),
        None => {
            x.budget().step(1000)?;
            x.budget().check_time()?;
            x.regexes.insert(key, Pattern::new(source, alphabet)?)
        }
    };
    x.budget().scan(args.text(1).len().saturating_mul(pattern.states))?;
    Ok(pattern)
}

impl Pattern {
    fn new(source: &[u8], alphabet: Alphabet) -> Result<Self> {
        if source.len() > MAX_PATTERN {
            return Err(Limit::PatternSize.into());
        }
        let invalid = |why: &str| Error::new(format_args!("error parsing regexp: {why}"));
        let translated = str::from_utf8(source)
            .map_err(|_| "invalid UTF-8")
            .and_then(translate::translate)
            .map_err(invalid)?;
        // Other letters can fold to ASCII ones, and `\p` has no meaning without Unicode.
        let needs_unicode = alphabet == Alphabet::Unicode
            || !translated.pattern.is_ascii()
            || translated.pattern.contains(r"\p");
        let build = |size: usize| {
            RegexBuilder::new(&translated.pattern)
                .unicode(needs_unicode)
                .size_limit(MAX_COMPILED.min(size / (translated.names.len() + 1)))
                .dfa_size_limit(SMALL_SIZE / 2)
                .nest_limit(100)
                .build()
        };
        let small = build(SMALL_SIZE);
        let is_small = small.is_ok();
        let regex = small.or_else(|_| build(MAX_SIZE)).map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => Limit::PatternSize.into(),
            _ => invalid("unknown character class, or nested too deeply"),
        })?;
        Ok(Self { regex, is_small, names: translated.names, states: translated.states })
    }

    /// Where the matches are: at most `most`, or all if that is negative.
    fn matches(&self, text: &[u8], most: i64, budget: &Budget) -> Result<Vec<Range<usize>>> {
        let mut matches: Vec<Range<usize>> = Vec::new();
        let mut from = Some(0);
        while matches.len() < usize::try_from(most).unwrap_or(usize::MAX)
            && let Some(found) = from.and_then(|from| self.regex.find_at(text, from))
        {
            // Each search may run to the end of the text, which steps do not foresee.
            budget.check_time()?;
            budget.visit(0, matches.len() * size_of::<(Range<usize>, Value)>())?;
            let end = found.end();
            from = if found.is_empty() {
                unicode::decode(&text[end..]).map(|(_, len)| end + len)
            } else {
                Some(end)
            };
            if !found.is_empty() || matches.last().is_none_or(|last| last.end < end) {
                matches.push(found.range());
            }
        }
        Ok(matches)
    }

    /// Writes `template` with `$1`, `${1}`, `$name` and `${name}` replaced by what the groups matched.
    fn expand(
        &self,
        out: &mut Vec<u8>,
        mut template: &[u8],
        text: &[u8],
        groups: &CaptureLocations,
        budget: &Budget,
    ) -> Result<()> {
        while let Some(dollar) = memchr::memchr(b'$', template) {
            budget.visit(0, out.len())?;
            out.extend_from_slice(&template[..dollar]);
            template = &template[dollar + 1..];
            let Some((name, rest)) = reference(template) else {
                out.push(b'$');
                template = template.strip_prefix(b"$").unwrap_or(template);
                continue;
            };
            template = rest;
            let group = match name.parse() {
                Ok(number) if name == "0" || !name.starts_with('0') => groups.get(number),
                _ => (1..)
                    .zip(&self.names)
                    .filter(|(_, known)| *known == name)
                    .find_map(|(number, _)| groups.get(number)),
            };
            out.extend_from_slice(group.map_or(&[], |(start, end)| &text[start..end]));
        }
        out.extend_from_slice(template);
        Ok(())
    }
}

/// Reads `name` or `{name}`.
fn reference(text: &[u8]) -> Option<(&str, &[u8])> {
    let braced = text.strip_prefix(b"{");
    let text = braced.unwrap_or(text);
    let (name, rest) = text.split_at(unicode::name_len(text));
    let rest = if braced.is_some() { rest.strip_prefix(b"}")? } else { rest };
    Some((str::from_utf8(name).ok().filter(|name| !name.is_empty())?, rest))
}

fn find_all(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let text = args.text(1);
    let matches = compile(x, args)?.matches(text, args.int(2), x.budget())?;
    if matches.is_empty() {
        return Ok(List::nil(Type::STRINGS).into());
    }
    Ok(List::strings(matches.into_iter().map(|range| text.slice(range))).into())
}

fn split(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let (text, most) = (args.text(1), args.int(2));
    let pattern = compile(x, args)?;
    if most == 0 {
        return Ok(List::nil(Type::STRINGS).into());
    }
    if text.is_empty() && !args.text(0).is_empty() {
        return Ok(List::strings([""]).into());
    }
    let mut parts = Vec::new();
    let mut last = 0..0;
    for separator in pattern.matches(text, most, x.budget())? {
        if parts.len() as i64 + 1 == most {
            break;
        }
        if separator.end > 0 {
            parts.push(text.slice(last.end..separator.start));
        }
        last = separator;
    }
    if last.start < text.len() {
        parts.push(text.slice(last.end..text.len()));
    }
    Ok(List::strings(parts).into())
}

fn replace(x: &mut Executor<'_>, args: Args<'_>, expands: bool) -> Result<Value> {
    let (text, replacement) = (args.text(1), args.text(2));
    let pattern = compile(x, args)?;
    let mut groups = pattern.regex.capture_locations();
    let mut out = Vec::new();
    let mut copied = 0;
    for found in pattern.matches(text, -1, x.budget())? {
        x.budget().scan(replacement.len())?;
        x.budget().reserve(out.len() + replacement.len())?;
        out.extend_from_slice(&text[copied..found.start]);
        if expands {
            pattern.regex.captures_read_at(&mut groups, text, found.start);
            pattern.expand(&mut out, replacement, text, &groups, x.budget())?;
        } else {
            out.extend_from_slice(replacement);
        }
        copied = found.end;
    }
    out.extend_from_slice(&text[copied..]);
    Ok(out.into())
}
