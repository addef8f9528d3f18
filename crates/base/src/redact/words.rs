//! Cuts a text into the words by which secrets are recognised.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

/// The words of pawl's own messages and of the usual ones of the API server, in lower case.
static COMMON: LazyLock<HashSet<u64>> =
    LazyLock::new(|| include_str!("common-words.txt").split_whitespace().map(folded).collect());

/// A run of letters and digits, or of symbols.
pub(super) struct Word<'a> {
    pub(super) text: &'a str,
    pub(super) span: Range<usize>,
    /// The separator between the previous word and this one.
    gap: &'a str,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Alphanumeric,
    Symbol,
    Separator,
}

fn class(c: char) -> Class {
    match c {
        _ if c.is_alphanumeric() => Class::Alphanumeric,
        _ if c.is_whitespace() || "\"'`\\.,:/-_=()[]{}".contains(c) => Class::Separator,
        _ => Class::Symbol,
    }
}

pub(super) fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let start = done + text[done..].find(|c| class(c) != Class::Separator)?;
        let (gap, rest) = (&text[done..start], &text[start..]);
        let kind = class(rest.chars().next()?);
        done = start + rest.find(|c| class(c) != kind).unwrap_or(rest.len());
        Some(Word { text: &text[start..done], span: start..done, gap })
    })
}

impl Word<'_> {
    /// The word and, if it may begin with an escape such as `\n` or `\u0026`, what follows that.
    pub(super) fn readings(&self) -> impl Iterator<Item = &str> {
        let escape = match self.text.as_bytes().first().filter(|_| self.gap.ends_with('\\')) {
            Some(b'n' | b'r' | b't') => Some(1),
            Some(b'x') => Some(3),
            Some(b'u') => Some(5),
            _ => None,
        };
        std::iter::once(self.text).chain(escape.and_then(|length| self.text.get(length..)))
    }

    /// Whether the word is so short or common that any message may contain it.
    pub(super) fn is_common(&self) -> bool {
        self.text.len() <= 2 || COMMON.contains(&folded(self.text))
    }

    pub(super) fn is_prose(&self) -> bool {
        self.is_common() && self.text.chars().all(char::is_alphabetic)
    }

    /// Hashes this word with the previous one, ignoring the whitespace, quotes and backslashes between them.
    pub(super) fn pair_with(&self, previous: &Self) -> u64 {
        let gap = self.gap.chars().filter(|c| !c.is_whitespace() && !"\"'\\".contains(*c));
        hash_folded(previous.text.chars().chain([' ']).chain(gap).chain(self.text.chars()))
    }
}

pub(super) fn exact(word: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    word.hash(&mut hasher);
    hasher.finish()
}

/// A case-insensitive hash.
pub(super) fn folded(word: &str) -> u64 {
    hash_folded(word.chars())
}

fn hash_folded(text: impl Iterator<Item = char>) -> u64 {
    exact(&text.flat_map(char::to_lowercase).collect::<String>())
}
