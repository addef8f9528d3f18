//! Keeps secrets out of messages.
//!
//! A template can transform a secret in any way, so searching a message for the secret cannot
//! work. But a server can only repeat what it was sent. So every word that was rendered from
//! secret inputs counts as secret, unless it also occurs in a public input, such as the chart. A
//! value that the API server quotes is shown only if all of it is known to be public.

mod quotes;
mod taint;
#[cfg(test)]
mod tests;
mod words;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use taint::Screening;
use words::{Word, exact, folded, words};

pub use quotes::quoted;
pub use taint::Taint;

pub const MASK: &str = "***";
/// A server may cut a value or add to it. Sharing this many bytes with a secret word makes a word secret.
const SHARED_BYTES: usize = 8;
/// Words are compared in windows of this many bytes, so a shorter word must match as a whole.
const PIECE: usize = 5;

/// Masks what may be secret in a message. It masks nothing until it has learnt of a secret input.
///
/// Clones share what they learn.
#[derive(Clone, Default)]
pub struct Redactor(Arc<RwLock<Option<Vocabulary>>>);

/// The known public and secret words, stored as hashes.
#[derive(Default)]
struct Vocabulary {
    public: HashSet<u64>,
    /// Hashed in lower case.
    secret: HashSet<u64>,
    /// The secret words joined into one text, for substring searches.
    secret_text: String,
    /// Pairs of adjacent words in a secret input. They identify a secret that consists only of public words.
    secret_pairs: HashSet<u64>,
}

impl Redactor {
    pub fn learn(&self, screening: Screening) {
        screening.add_to(self.0.write().get_or_insert_default());
    }

    pub fn knows_secrets(&self) -> bool {
        self.0.read().is_some()
    }

    pub fn redact(&self, message: &str) -> String {
        let Some(vocabulary) = &*self.0.read() else { return message.to_owned() };
        let words: Vec<_> = words(message).collect();
        let mut hidden = vocabulary.in_secret_pairs(&words);
        let fragments = vocabulary.fragments(&words);
        for (index, word) in words.iter().enumerate() {
            hidden[index] |= fragments[index] || vocabulary.is_secret(word);
        }
        let mut spans = Vec::new();
        for value in quotes::values(message) {
            let before = |end| words.partition_point(|word| word.span.start < end);
            let inside = before(value.span.start)..before(value.span.end);
            for index in inside.clone() {
                hidden[index] |= !vocabulary.is_public(&words[index]);
            }
            if value.is_string && hidden[inside].contains(&true) {
                spans.push(value.span);
            }
        }
        let hidden = words.iter().zip(hidden).filter(|(_, is_hidden)| *is_hidden);
        spans.extend(hidden.map(|(word, _)| word.span.clone()));
        masked(message, spans)
    }

    /// Whether a value is known to hold no secret.
    pub fn is_public(&self, value: &str) -> bool {
        let Some(vocabulary) = &*self.0.read() else { return true };
        let words: Vec<_> = words(value).collect();
        words.iter().all(|word| vocabulary.is_public(word))
            && !vocabulary.in_secret_pairs(&words).contains(&true)
    }

    /// Whether a text has a word that came from secret inputs.
    pub fn is_secret(&self, text: &str) -> bool {
        let Some(vocabulary) = &*self.0.read() else { return false };
        let words: Vec<_> = words(text).collect();
        words.iter().any(|word| vocabulary.is_secret(word))
            || vocabulary.in_secret_pairs(&words).contains(&true)
    }
}

impl Vocabulary {
    fn occurs_in_public(&self, word: &Word) -> bool {
        word.readings().any(|text| text.is_empty() || self.public.contains(&exact(text)))
    }

    fn occurs_in_secret(&self, word: &Word) -> bool {
        word.readings().any(|text| self.secret.contains(&folded(text)))
    }

    fn is_public(&self, word: &Word) -> bool {
        self.occurs_in_public(word) || (word.is_common() && !self.occurs_in_secret(word))
    }

    /// Common words never count: they belong to the message's own wording, so masking one would reveal the secret.
    fn is_secret(&self, word: &Word) -> bool {
        self.occurs_in_secret(word) && !word.is_common() && !self.occurs_in_public(word)
    }

    fn in_secret_pairs(&self, words: &[Word]) -> Vec<bool> {
        let mut found = vec![false; words.len()];
        for (index, (first, second)) in words.iter().zip(words.iter().skip(1)).enumerate() {
            if self.secret_pairs.contains(&second.pair_with(first))
                && !(first.is_prose() && second.is_prose())
            {
                found[index..index + 2].fill(true);
            }
        }
        found
    }

    /// Which words are part of a secret word, or share a long part with one.
    fn fragments(&self, words: &[Word]) -> Vec<bool> {
        let unknown = |word: &Word| match word.is_common() || self.occurs_in_public(word) {
            true => String::new(),
            false => word.text.to_lowercase(),
        };
        let unknown: Vec<_> = words.iter().map(unknown).collect();
        let pieces = unknown.iter().flat_map(|word| word.as_bytes().windows(PIECE));
        let mut is_shared: HashMap<_, _> = pieces.map(|piece| (piece, false)).collect();
        if !is_shared.is_empty() {
            for piece in self.secret_text.as_bytes().windows(PIECE) {
                is_shared.entry(piece).and_modify(|it| *it = true);
            }
        }
        let is_fragment = |word: &String| {
            let shared: Vec<_> = word.as_bytes().windows(PIECE).map(|it| is_shared[it]).collect();
            let needed = shared.len().clamp(1, SHARED_BYTES - PIECE + 1);
            shared.windows(needed).any(|run| !run.contains(&false))
        };
        unknown.iter().map(is_fragment).collect()
    }
}

/// Adjacent spans share one mask, since the separator between them may be part of the secret too.
fn masked(message: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let (mut result, mut done) = (String::new(), 0);
    for span in spans {
        let gap = &message[done..span.start.max(done)];
        if done == 0 || gap.contains(['"', '\n']) || words(gap).next().is_some() {
            result.extend([gap, MASK]);
        }
        done = done.max(span.end);
    }
    result + &message[done..]
}
