//! Upper and lower case, and the spellings of identifiers.

use crate::Param::Text;
use crate::unicode::{self, is_lower, is_title, is_upper, to_lower, to_title, to_upper};
use crate::{Args, Executor, Function, Result, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("upper", &[Text], |_, a| map_chars(a, |_, c| to_upper(c))),
    Function::new("lower", &[Text], |_, a| map_chars(a, |_, c| to_lower(c))),
    Function::new("title", &[Text], |_, a| {
        map_chars(a, |before, c| if separates_words(before) { to_title(c) } else { c })
    }),
    Function::new("untitle", &[Text], |_, a| {
        map_chars(a, |before, c| if before.is_whitespace() { to_lower(c) } else { c })
    }),
    Function::new("swapcase", &[Text], |_, a| map_chars(a, swap_case)),
    Function::new("camelcase", &[Text], |x, a| Ok(pascal_case(&characters(x, a)?).into())),
    Function::new("snakecase", &[Text], |x, a| Ok(lower_words(&characters(x, a)?, '_').into())),
    Function::new("kebabcase", &[Text], |x, a| Ok(lower_words(&characters(x, a)?, '-').into())),
];

/// Maps each character, given the one before it. A space precedes the first.
fn map_chars(args: Args<'_>, map: impl Fn(char, char) -> char) -> Result<Value> {
    let text = args.text(0);

    let mut out = String::with_capacity(text.len());
    let mut before = ' ';
    out.extend(unicode::chars(text).map(|c| map(std::mem::replace(&mut before, c), c)));
    Ok(out.into())
}

/// The characters of the argument, with room reserved for as many words and for a result.
fn characters(x: &Executor<'_>, args: Args<'_>) -> Result<Vec<char>> {
    x.budget().reserve(args.text(0).len() * 2 * size_of::<(Word, &[char])>())?;
    Ok(unicode::chars(args.text(0)).collect())
}

fn separates_words(c: char) -> bool {
    if c.is_ascii() { !c.is_ascii_alphanumeric() && c != '_' } else { c.is_whitespace() }
}

fn swap_case(before: char, c: char) -> char {
    match c {
        _ if is_upper(c) || is_title(c) => to_lower(c),
        _ if !is_lower(c) => c,
        _ if before.is_whitespace() => to_title(c),
        _ => to_upper(c),
    }
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

/// Drops the connector before each word but the first, and capitalises the words.
fn pascal_case(text: &[char]) -> String {
    let mut out = String::new();
    let mut seen_word = false;
    for run in text.chunk_by(|&a, &b| is_connector(a) == is_connector(b)) {
        if is_connector(run[0]) {
            out.extend(run);
            continue;
        }
        if std::mem::replace(&mut seen_word, true) {
            out.pop();
        }
        let capitals = run.iter().take_while(|&&c| is_upper(c)).count().max(1);
        out.push(to_upper(run[0]));
        out.extend(run[1..capitals].iter().map(|&c| to_lower(c)));
        out.extend(&run[capitals..]);
    }
    if !seen_word {
        // Sprig repeats the last character of a text without words.
        out.extend(text.last());
    }
    out
}

#[derive(Clone, Copy, PartialEq)]
enum Word {
    Connectors,
    Punctuation,
    Capitalised,
    Letters,
    Number,
    Other,
}

impl Word {
    fn starting_with(c: char) -> Self {
        let is_ideograph = matches!(c, '\u{4e00}'..='\u{9fcc}' | '\u{20000}'..='\u{2b81d}');
        match c {
            _ if is_connector(c) => Self::Connectors,
            _ if unicode::is_punctuation(c) => Self::Punctuation,
            _ if is_upper(c) => Self::Capitalised,
            _ if unicode::is_letter(c) && !is_ideograph => Self::Letters,
            _ if unicode::is_number(c) => Self::Number,
            _ => Self::Other,
        }
    }

    fn separates(self) -> bool {
        matches!(self, Self::Connectors | Self::Punctuation)
    }
}

fn split_words(mut text: &[char]) -> Vec<(Word, &[char])> {
    let run =
        |text: &[char], kind| text.iter().take_while(|&&c| Word::starting_with(c) == kind).count();
    let mut words = Vec::new();
    while let Some(&first) = text.first() {
        let kind = Word::starting_with(first);
        let len = match kind {
            Word::Punctuation => text.iter().take_while(|&&c| unicode::is_punctuation(c)).count(),
            Word::Capitalised => {
                let capitals = run(text, kind);
                match (capitals, run(&text[capitals..], Word::Letters)) {
                    (1, letters) => 1 + letters,
                    (_, 0) => capitals,
                    // The last capital of `HTTPServer` starts the next word.
                    _ => capitals - 1,
                }
            }
            _ => run(text, kind),
        };
        let (word, rest) = text.split_at(len);
        words.push((kind, word));
        text = rest;
    }
    words
}

fn lower_words(text: &[char], connector: char) -> String {
    let words = split_words(text);
    let kind_at = |index: usize| words.get(index).map(|&(kind, _)| kind);
    let mut out = String::new();
    // A number that starts a word keeps the letters and numbers after it: `http_2xx`.
    let mut led_by_number = false;
    let mut starts_word = true;
    for (index, &(kind, word)) in words.iter().enumerate() {
        if starts_word {
            led_by_number = kind == Word::Number;
        }
        out.extend(word.iter().map(|&c| match kind {
            Word::Connectors => connector,
            Word::Capitalised => to_lower(c),
            _ => c,
        }));
        let Some(next) = kind_at(index + 1) else { break };
        starts_word = match next {
            _ if kind.separates() => true,
            Word::Letters | Word::Number if led_by_number => false,
            Word::Number => kind_at(index + 2) == Some(Word::Letters),
            _ => true,
        };
        if starts_word && !kind.separates() && !next.separates() {
            out.push(connector);
        }
    }
    out
}
