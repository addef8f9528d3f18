//! Go's view of text: UTF-8 that may be broken, and its classes of characters.

use unicode_general_category::GeneralCategory::*;
use unicode_general_category::get_general_category;

/// Decoding turns a stray byte into the three of U+FFFD.
pub(crate) const MAX_GROWTH: usize = 3;

/// The first character and its length. A byte that starts no character is one U+FFFD.
#[inline]
pub(crate) fn decode(text: &[u8]) -> Option<(char, usize)> {
    let first = *text.first()?;
    if first.is_ascii() {
        return Some((first.into(), 1));
    }
    let len = first.leading_ones() as usize;
    let decoded = text.get(..len).and_then(|bytes| str::from_utf8(bytes).ok()?.chars().next());
    Some(decoded.map_or((char::REPLACEMENT_CHARACTER, 1), |c| (c, len)))
}

/// The last character and its length.
#[inline]
pub(crate) fn decode_last(text: &[u8]) -> Option<(char, usize)> {
    let is_continuation = |byte: &&u8| **byte & 0xc0 == 0x80;
    let len = 1 + text.iter().rev().take(3).take_while(is_continuation).count();
    let whole = decode(&text[text.len().saturating_sub(len)..])?;
    Some(if whole.1 == len { whole } else { (char::REPLACEMENT_CHARACTER, 1) })
}

/// The position of each character, and then the end.
pub(crate) fn boundaries(text: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(0), |&at| decode(&text[at..]).map(|(_, len)| at + len))
}

/// Each character with the bytes that it came from.
pub(crate) fn pieces(mut text: &[u8]) -> impl Iterator<Item = (char, &[u8])> + Clone {
    std::iter::from_fn(move || {
        let (c, len) = decode(text)?;
        let (bytes, rest) = text.split_at(len);
        text = rest;
        Some((c, bytes))
    })
}

pub(crate) fn chars(text: &[u8]) -> impl Iterator<Item = char> + Clone {
    pieces(text).map(|(c, _)| c)
}

/// Whether a piece is a stray byte, rather than a real U+FFFD.
pub(crate) fn is_broken(c: char, bytes: &[u8]) -> bool {
    c == char::REPLACEMENT_CHARACTER && bytes.len() == 1
}

pub(crate) fn push(out: &mut Vec<u8>, c: char) {
    out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
}

pub(crate) fn is_letter(c: char) -> bool {
    matches!(
        get_general_category(c),
        UppercaseLetter | LowercaseLetter | TitlecaseLetter | ModifierLetter | OtherLetter
    )
}

pub(crate) fn is_number(c: char) -> bool {
    matches!(get_general_category(c), DecimalNumber | LetterNumber | OtherNumber)
}

pub(crate) fn is_punctuation(c: char) -> bool {
    matches!(
        get_general_category(c),
        ConnectorPunctuation
            | DashPunctuation
            | OpenPunctuation
            | ClosePunctuation
            | InitialPunctuation
            | FinalPunctuation
            | OtherPunctuation
    )
}

pub(crate) fn is_digit(c: char) -> bool {
    get_general_category(c) == DecimalNumber
}

pub(crate) fn is_upper(c: char) -> bool {
    get_general_category(c) == UppercaseLetter
}

pub(crate) fn is_lower(c: char) -> bool {
    get_general_category(c) == LowercaseLetter
}

pub(crate) fn is_title(c: char) -> bool {
    get_general_category(c) == TitlecaseLetter
}

#[inline]
pub(crate) fn is_printable(c: char) -> bool {
    matches!(c, ' '..='~')
        || !c.is_ascii()
            && !matches!(
                get_general_category(c),
                Control
                    | Format
                    | PrivateUse
                    | Unassigned
                    | SpaceSeparator
                    | LineSeparator
                    | ParagraphSeparator
            )
}

// Go maps case one character to one, so `ß` has no upper case.

pub(crate) fn to_upper(c: char) -> char {
    let mut mapped = c.to_uppercase();
    if mapped.len() == 1 { mapped.next().unwrap_or(c) } else { c }
}

pub(crate) fn to_lower(c: char) -> char {
    c.to_lowercase().next().unwrap_or(c)
}

pub(crate) fn to_title(c: char) -> char {
    match c {
        'Ǆ'..='ǆ' => 'ǅ',
        'Ǉ'..='ǉ' => 'ǈ',
        'Ǌ'..='ǌ' => 'ǋ',
        'Ǳ'..='ǳ' => 'ǲ',
        // Georgian has capitals, but does not start words with them.
        'ა'..='ჿ' => c,
        _ => to_upper(c),
    }
}

/// The length of the run of letters, digits and underscores that `text` starts with.
pub(crate) fn name_len(text: &[u8]) -> usize {
    let in_name = |&c: &char| c == '_' || is_letter(c) || is_digit(c);
    chars(text).take_while(in_name).map(char::len_utf8).sum()
}
