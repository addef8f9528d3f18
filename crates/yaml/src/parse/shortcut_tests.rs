//! The shortcut reads what the full parser reads, or else gives up.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::*;

const KEYS: &[&str] = &["a", "Key", "a b", "a:b", "a#b", "-a", "1", "on", "é", "\"q\"", "'it''s'"];
const LEAVES: &[&str] = &[
    "",
    "v",
    "a longer text, with:a#b",
    "http://host:80/a#b  # remark",
    "-1.5",
    "~",
    "one\n\n_two",
    "'q' # remark",
    "\"a\\tb\n_c\"",
    "|\n_text\n\n_  more",
    ">-\n_folded\n_text\n",
    "{}",
    "[a, 'b', [1], ]",
    "{a: b c, \"d\":\n_[e] # remark\n}",
];
const NOISE: &[&str] = &[
    " ",
    "  ",
    "\n",
    "\n ",
    "\t",
    "\r",
    "\u{85}",
    "\u{2028}",
    ":",
    ": ",
    "#",
    " #",
    "-",
    "- ",
    "? ",
    ",",
    "[",
    "]",
    "{",
    "}",
    "'",
    "\"",
    "|",
    ">",
    "&x ",
    "*x",
    "!t ",
    "%",
    "<<",
    "null",
    ".inf",
    "\n---\n",
    "\n...\n",
    "\n--- ",
    "18446744073709551615",
];

/// A leaf, or a block collection after a line break. An underscore stands for indentation.
fn node() -> impl Strategy<Value = String> {
    let leaf = select(LEAVES).prop_map(|leaf| format!(" {}", leaf.replace('_', "  ")));
    leaf.prop_recursive(4, 12, 3, |inner| {
        let members = vec((select(KEYS), inner), 1..4);
        (members, 0..4, select(&["\n", "\n  ", "\n  "][..])).prop_map(|(members, shape, indent)| {
            let line = |(key, value): &(&str, String)| match shape {
                0 | 1 => format!("\n{key}:{value}"),
                2 => format!("\n-{value}"),
                _ => format!("\n- {key}:{}", value.replace('\n', "\n  ")),
            };
            let block: String = members.iter().map(line).collect();
            block.replace('\n', if shape >= 2 { indent } else { "\n  " })
        })
    })
}

fn damaged() -> impl Strategy<Value = String> {
    let document = prop_oneof![node(), (node(), node()).prop_map(|(a, b)| format!("a:{a}\nb:{b}"))];
    (document, vec((any::<Index>(), 0..3usize, select(NOISE)), 0..3)).prop_map(|(text, edits)| {
        edits.into_iter().fold(text, |mut text, (at, cut, noise)| {
            let start = text.floor_char_boundary(at.index(text.len() + 1));
            text.replace_range(start..text.floor_char_boundary(start + cut), noise);
            text
        })
    })
}

/// The cells of the first document, and what becomes of the second.
fn outcome(
    mut reader: Reader<'_>,
    read: impl Fn(&mut Reader<'_>) -> Result<bool, Error>,
) -> String {
    let first = read(&mut reader).map(|_| format!("{:?}", reader.cells));
    format!("{:?}", first.and_then(|first| Ok((first, reader.document()?, reader.cells))))
}

fn is_taken(text: &str) -> bool {
    Scanner::new(text.into()).take_shortcut(&mut Vec::new(), usize::MAX)
}

fn assert_same(text: &str, depth: usize) {
    let reader = || Reader::new(text.as_bytes()).unwrap().down_to(depth);
    let full = outcome(reader(), |reader| {
        reader.is_first = false;
        reader.document_from_tokens(true)
    });
    assert_eq!(outcome(reader(), |reader| reader.document()), full, "{text:?}");
}

proptest! {
    #![proptest_config(Config {
        cases: 10_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn damaged_documents_read_the_same(text in damaged(), depth in select(&[2, usize::MAX][..])) {
        assert_same(&text, depth);
    }
}

#[test]
fn everyday_documents_take_the_shortcut() {
    for leaf in LEAVES {
        for key in KEYS {
            let leaf = leaf.replace('_', "    ");
            let text = format!("# remark\n---\nlist:\n- {key}: {leaf}\n  b:\n    - - c\n---\nd: e");
            assert!(is_taken(&text), "{text:?}");
            assert_same(&text, usize::MAX);
        }
    }
}

#[test]
fn limits_and_refusals_are_the_same() {
    let mut texts = Vec::new();
    for depth in MAX_DEPTH - 1..=MAX_DEPTH + 1 {
        texts.extend(["- ".repeat(depth), "[".repeat(depth) + &"]".repeat(depth)]);
    }
    for key in (1020..1027).map(|len| "k".repeat(len)) {
        texts.extend([format!("{key}: a"), format!("'{key}': a"), format!("{{{key}: a}}")]);
    }
    for word in NOISE.iter().chain(&["~", "Null", "-.inf", "+.inf", ".nan"]) {
        texts.extend([format!("{word}: a"), format!("a: {word}"), format!("{{{word}: a}}")]);
        texts.extend([format!("- {word}"), format!("[{word}]")]);
    }
    texts.iter().for_each(|text| assert_same(text, usize::MAX));
}
