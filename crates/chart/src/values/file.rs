//! Reads the YAML files of users and charts.

use pawl_yaml::{Content, Mapping, Node, Reader, Scalars};
use serde_json::{Map, Value};

use super::{ValuesError, merge};
use crate::Limit;

/// Reads a values file. As in Helm, it may have several documents, which are merged.
pub(crate) fn read_values(
    bytes: &[u8],
    nodes_left: &mut usize,
) -> Result<Map<String, Value>, ValuesError> {
    let mut values = Map::new();
    for_each_document(bytes, nodes_left, |mapping| {
        let mut document = Map::new();
        mapping.for_each(|key, value| {
            document.insert(key.into_owned(), value.to_json(Scalars::Floats));
        });
        merge(&mut values, document);
    })?;
    Ok(values)
}

/// Visits the documents of a values file that are not empty.
pub(super) fn for_each_document(
    bytes: &[u8],
    nodes_left: &mut usize,
    mut visit: impl FnMut(Mapping<'_>),
) -> Result<(), ValuesError> {
    let mut text = pawl_yaml::decode_text(bytes)?;
    // Helm ends the last line, which shows in a block scalar.
    if !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    let line_at = |offset: usize| memchr::memchr_iter(b'\n', &text.as_bytes()[..offset]).count();
    let separators = memchr::memmem::find_iter(text.as_bytes(), b"\n---").map(|at| at + 1);
    let mut start = 0;
    for end in separators.chain([text.len()]) {
        let document = &text[start..end];
        let after_marker = document.strip_prefix("---").and_then(|rest| rest.lines().next());
        if after_marker
            .map(str::trim)
            .is_some_and(|rest| !rest.is_empty() && !rest.starts_with('#'))
        {
            return Err(ValuesError::Separator { line: line_at(start) + 1 });
        }
        let in_file = |error: pawl_yaml::Error| error.after_lines(line_at(start));
        let mut reader = Reader::new(document.as_bytes()).map_err(in_file)?;
        if let Some(root) = reader.next_document().map_err(in_file)? {
            count(root, nodes_left)?;
            match root.content() {
                Content::Mapping(mapping) => visit(mapping),
                Content::Scalar(pawl_yaml::Scalar::Null) => {}
                _ => return Err(ValuesError::NotAMap { line: line_at(start) + 1 }),
            }
        }
        start = end;
    }
    Ok(())
}

pub(crate) fn read_first_document(
    bytes: &[u8],
    scalars: Scalars,
    nodes_left: &mut usize,
) -> Result<Value, ValuesError> {
    let mut reader = Reader::new(bytes)?;
    let Some(root) = reader.next_document()? else { return Ok(Value::Null) };
    count(root, nodes_left)?;
    Ok(root.to_json(scalars))
}

fn count(root: Node<'_>, nodes_left: &mut usize) -> Result<(), Limit> {
    *nodes_left = nodes_left.checked_sub(weight(root)).ok_or(Limit::ValueCount)?;
    Ok(())
}

/// Counts values. Aliases can repeat a long string, so that counts as several.
fn weight(node: Node<'_>) -> usize {
    const BYTES_PER_VALUE: usize = 256;
    1 + match node.content() {
        Content::Scalar(pawl_yaml::Scalar::Str(text)) => text.len() / BYTES_PER_VALUE,
        Content::Scalar(_) => 0,
        Content::Sequence(items) => items.map(weight).sum(),
        Content::Mapping(mapping) => {
            let mut sum = 0;
            mapping.for_each(|key, value| sum += key.len() / BYTES_PER_VALUE + weight(value));
            sum
        }
    }
}
