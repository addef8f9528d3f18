//! Estimates of the bytes of memory that YAML takes, known before they are spent.

use serde_json::Value;

use crate::node::Cell;
use crate::{Content, Node, Reader, Scalar};

/// What an allocation takes besides its content.
const ALLOCATION: usize = 16;
/// A map is a tree whose nodes each have room for eleven entries, and hold at least five.
const MAP_NODE: usize = 640;

/// What a [`Reader`] takes for the largest document of a text.
pub fn of_reading(text: &[u8]) -> usize {
    let (mut marks, mut most) = (0, 0);
    for line in text.split(|&byte| byte == b'\n') {
        if matches!(line, b"---" | [b'-', b'-', b'-', b' ' | b'\r', ..]) {
            marks = 0;
        }
        // Each of these begins two nodes at most.
        marks += line.iter().filter(|byte| b",:-?[{".contains(byte)).count();
        most = most.max(marks);
    }
    text.len() + 2 * (most + 1) * size_of::<Cell>()
}

/// What the documents of a text take as JSON values, up to the first error. This reads the text.
pub fn of_documents(text: &[u8]) -> usize {
    let (mut reader, mut sum) = (Reader::new(text), 0);
    while let Ok(Ok(Some(document))) = reader.as_mut().map(Reader::next_document) {
        sum += of_node(document);
    }
    sum
}

/// What [`Node::to_json`] allocates.
pub fn of_node(node: Node<'_>) -> usize {
    match node.content() {
        Content::Scalar(Scalar::Str(text)) => ALLOCATION + text.len(),
        Content::Scalar(_) => 0,
        Content::Sequence(items) => list(items.map(of_node)),
        Content::Mapping(mapping) => {
            let (mut count, mut sum) = (0, 0);
            mapping.for_each(|key, value| {
                (count, sum) = (count + 1, sum + ALLOCATION + key.len() + of_node(value));
            });
            map(count) + sum
        }
    }
}

/// What a JSON value has allocated.
pub fn of_value(value: &Value) -> usize {
    match value {
        Value::String(text) => ALLOCATION + text.len(),
        Value::Array(items) => list(items.iter().map(of_value)),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(key, it)| ALLOCATION + key.len() + of_value(it));
            map(fields.len()) + entries.sum::<usize>()
        }
        _ => 0,
    }
}

/// The most that a value takes when it is written without folding. Indentation can be most of it.
pub fn of_writing(value: &Value) -> usize {
    written(value, 0)
}

fn written(value: &Value, indent: usize) -> usize {
    const LONGEST_NUMBER: usize = 26;
    const LONGEST_ESCAPE: usize = 4;
    let text = |text: &str| {
        let byte = |byte| match byte {
            b' '..=b'~' if !b"'\"\\".contains(&byte) => 1,
            b'\n' => indent + LONGEST_ESCAPE,
            // It ends U+0085, U+2028 or U+2029, which break lines too.
            0x85 | 0xA8 | 0xA9 => indent + LONGEST_ESCAPE,
            _ => LONGEST_ESCAPE,
        };
        2 * indent + 8 + text.bytes().map(byte).sum::<usize>()
    };
    match value {
        Value::String(string) => text(string),
        Value::Array(items) => {
            4 + items.iter().map(|it| indent + 2 + written(it, indent + 2)).sum::<usize>()
        }
        Value::Object(fields) => {
            4 + fields.iter().map(|(key, it)| text(key) + written(it, indent + 2)).sum::<usize>()
        }
        _ => LONGEST_NUMBER,
    }
}

fn list(items: impl Iterator<Item = usize>) -> usize {
    match items.fold((0usize, 0), |(count, sum), item| (count + 1, sum + item)) {
        (0, _) => 0,
        (count, sum) => count.next_power_of_two().max(4) * size_of::<Value>() + sum,
    }
}

fn map(entries: usize) -> usize {
    MAP_NODE * if entries <= 11 { entries.min(1) } else { entries.div_ceil(5) }
}
