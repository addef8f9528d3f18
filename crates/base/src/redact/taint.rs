//! Finds the words of a render or build that may be secret: collects all candidates, then removes the public ones.

use std::collections::HashSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use serde_json::Value;

use super::Vocabulary;
use super::words::{exact, folded, words};

/// The secret inputs, and what was made from them.
#[derive(Default)]
pub struct Taint {
    words: HashSet<Box<str>>,
    /// The words of the secret inputs themselves, in lower case.
    input_words: HashSet<u64>,
    input_pairs: HashSet<u64>,
    names: Vec<String>,
}

/// A [`Taint`] together with the public inputs whose words are to be removed from it.
pub struct Screening {
    taint: Taint,
    public: HashSet<u64>,
}

impl Taint {
    pub fn add_secret(&mut self, text: &str) {
        with_decoded(text, |text| {
            self.add_words(text);
            self.input_words.extend(words(text).map(|word| folded(word.text)));
            self.input_pairs.extend(pairs(text));
        });
    }

    /// Adds the scalars in `value` as secrets. Map keys are skipped, and count only if they appear in the output.
    pub fn add_secret_value(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add_secret_value(item)),
            Value::Object(fields) => fields.values().for_each(|it| self.add_secret_value(it)),
            scalar => visit(scalar, &mut |text| self.add_secret(text)),
        }
    }

    /// Adds rendered text that may contain secret inputs.
    pub fn add_output(&mut self, text: &str) {
        with_decoded(text, |text| self.add_words(text));
    }

    /// Adds a rendered Kubernetes object that may contain secret inputs.
    pub fn add_object(&mut self, object: &Value) {
        visit(object, &mut |text| self.add_output(text));
        let name = object["metadata"]["name"].as_str().filter(|name| is_valid_name(name));
        self.names.extend(name.map(str::to_owned));
    }

    pub fn screen(self) -> Screening {
        Screening { taint: self, public: HashSet::new() }
    }

    fn add_words(&mut self, text: &str) {
        for word in words(text) {
            if !self.words.contains(word.text) {
                self.words.insert(word.text.into());
            }
        }
    }
}

impl Screening {
    pub fn add_public(&mut self, text: &str) {
        let Taint { input_words, input_pairs, .. } = &mut self.taint;
        let mut previous = None;
        for word in words(text) {
            self.public.insert(exact(word.text));
            let is_input = input_words.contains(&folded(word.text));
            if let Some(previous) = previous.filter(|_| is_input) {
                input_pairs.remove(&word.pair_with(&previous));
            }
            previous = is_input.then_some(word);
        }
    }

    pub fn add_public_value(&mut self, value: &Value) {
        visit(value, &mut |text| self.add_public(text));
    }

    pub(super) fn add_to(mut self, vocabulary: &mut Vocabulary) {
        // An object's name is public unless it contains a secret input.
        // Names often have a hash or a random suffix, and the inventory shows them anyway.
        for name in std::mem::take(&mut self.taint.names) {
            let is_secret = |word: &str| {
                self.taint.input_words.contains(&folded(word))
                    && !self.public.contains(&exact(word))
            };
            if !words(&name).any(|word| is_secret(word.text)) {
                self.add_public(&name);
            }
        }
        vocabulary.public.extend(self.public);
        vocabulary.secret_pairs.extend(self.taint.input_pairs);
        for word in self.taint.words {
            if !vocabulary.public.contains(&exact(&word)) && vocabulary.secret.insert(folded(&word))
            {
                vocabulary.secret_text.extend([&word.to_lowercase(), " "]);
            }
        }
    }
}

fn pairs(text: &str) -> impl Iterator<Item = u64> {
    words(text).zip(words(text).skip(1)).map(|(first, second)| second.pair_with(&first))
}

/// Calls `take` with the text, and with the decoding of each base64 part, since a server may decode that too.
fn with_decoded(text: &str, mut take: impl FnMut(&str)) {
    take(text);
    let parts = text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '+' || c == '/'));
    for part in parts.filter(|part| part.len() >= 4) {
        if let Some(decoded) =
            STANDARD_NO_PAD.decode(part).ok().and_then(|it| String::from_utf8(it).ok())
        {
            take(&decoded);
        }
    }
}

/// Calls `take` with each key and scalar as text.
fn visit(value: &Value, take: &mut impl FnMut(&str)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| visit(item, take)),
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            take(name);
            visit(field, take);
        }),
        Value::String(text) => take(text),
        Value::Null => {}
        other => take(&other.to_string()),
    }
}

fn is_valid_name(name: &str) -> bool {
    name.len() <= 253
        && name.bytes().all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
}
