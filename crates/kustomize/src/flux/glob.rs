//! Cutting a shell pattern off one end of a text.

#[derive(Clone, Copy)]
pub(super) enum Extent {
    Shortest,
    Longest,
}

enum Token {
    Star,
    /// One character that is in one of the ranges or, if negated, in none.
    Set {
        ranges: Vec<(char, char)>,
        is_negated: bool,
    },
}

/// An empty match does not count, and a malformed pattern matches nothing.
pub(super) fn trim_start(text: &str, pattern: &str, extent: Extent) -> String {
    let chars: Vec<_> = text.chars().collect();
    let Some(tokens) = tokens(pattern) else { return text.to_owned() };
    // Whether the tokens so far match the first so many characters.
    let mut matched = vec![false; chars.len() + 1];
    matched[0] = true;
    for token in tokens {
        match token {
            Token::Star => (1..matched.len()).for_each(|end| matched[end] |= matched[end - 1]),
            Token::Set { ranges, is_negated } => {
                for (at, c) in chars.iter().enumerate().rev() {
                    let is_in = ranges.iter().any(|(low, high)| (low..=high).contains(&c));
                    matched[at + 1] = matched[at] && is_in != is_negated;
                }
                matched[0] = false;
            }
        }
    }
    let mut ends = (1..matched.len()).filter(|&end| matched[end]);
    let end = match extent {
        Extent::Shortest => ends.next(),
        Extent::Longest => ends.next_back(),
    };
    chars[end.unwrap_or(0)..].iter().collect()
}

/// Flux reads the pattern backwards too, so that sets and escapes do not work here.
pub(super) fn trim_end(text: &str, pattern: &str, extent: Extent) -> String {
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    reversed(&trim_start(&reversed(text), &reversed(pattern), extent))
}

fn tokens(pattern: &str) -> Option<Vec<Token>> {
    let (mut chars, mut tokens) = (pattern.chars().peekable(), Vec::new());
    while let Some(c) = chars.next() {
        tokens.push(match c {
            '*' => Token::Star,
            '?' => Token::Set { ranges: Vec::new(), is_negated: true },
            '[' => {
                let (is_negated, mut ranges) = (chars.next_if_eq(&'^').is_some(), Vec::new());
                while ranges.is_empty() || chars.next_if_eq(&']').is_none() {
                    let low = unescape(chars.next()?, &mut chars)?;
                    let high = match chars.next_if_eq(&'-') {
                        Some(_) => unescape(chars.next()?, &mut chars)?,
                        None => low,
                    };
                    ranges.push((low, high));
                }
                Token::Set { ranges, is_negated }
            }
            _ => {
                let c = unescape(c, &mut chars)?;
                Token::Set { ranges: vec![(c, c)], is_negated: false }
            }
        });
    }
    Some(tokens)
}

fn unescape(c: char, rest: &mut impl Iterator<Item = char>) -> Option<char> {
    if c == '\\' { rest.next() } else { Some(c) }
}
