//! The order of keys.

use super::{KeyOrder, Style};

pub(super) fn sort<K: AsRef<str>, T>(mut entries: Vec<(K, T)>, style: Style) -> Vec<(K, T)> {
    match style.key_order {
        KeyOrder::Given => entries,
        KeyOrder::Bytes => {
            entries.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
            entries
        }
        KeyOrder::Natural => {
            merge_sort(entries, &|a, b| precedes(a.0.as_ref(), b.0.as_ref(), style.v3))
        }
    }
}

/// The natural order is not transitive, which the standard library's sorts may answer with a panic.
fn merge_sort<T>(mut items: Vec<T>, precedes: &impl Fn(&T, &T) -> bool) -> Vec<T> {
    if items.is_sorted_by(|a, b| !precedes(b, a)) {
        return items;
    }
    let mut merged = Vec::with_capacity(items.len());
    let right = items.split_off(items.len() / 2);
    let mut right = merge_sort(right, precedes).into_iter().peekable();
    for item in merge_sort(items, precedes) {
        merged.extend(std::iter::from_fn(|| right.next_if(|other| precedes(other, &item))));
        merged.push(item);
    }
    merged.extend(right);
    merged
}

fn precedes(a: &str, b: &str, v3: bool) -> bool {
    let difference = a.char_indices().zip(b.chars()).find(|((_, x), y)| x != y);
    let Some(((at, x), y)) = difference else { return a.len() < b.len() };
    let shared_digits = || a[..at].bytes().rev().take_while(u8::is_ascii_digit);
    match (x.is_alphabetic(), y.is_alphabetic()) {
        (true, true) => x < y,
        (false, false) => {
            // Inside a number, zeros are not leading zeros.
            let inside = (x == '0' || y == '0') && shared_digits().any(|digit| digit != b'0');
            (number(&a[at..], inside), x) < (number(&b[at..], inside), y)
        }
        (x_is_letter, _) if v3 && shared_digits().next().is_some() => x_is_letter,
        (_, y_is_letter) => y_is_letter,
    }
}

/// The value and the length of the digits that `text` starts with.
fn number(text: &str, after_a_one: bool) -> (i64, usize) {
    let digits = text.bytes().take_while(u8::is_ascii_digit);
    digits.fold((i64::from(after_a_one), 0), |(value, length), digit| {
        (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), length + 1)
    })
}
