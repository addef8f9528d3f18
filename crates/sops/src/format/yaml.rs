//! YAML as SOPS reads and writes it: with go-yaml v3, indented by four.

use pawl_yaml::{Content, Node, Reader, Scalar, Style};
use serde_json::Value;

use crate::Error;
use crate::tree::Tree;

const INDENT: usize = 4;

pub(super) fn read(text: &str) -> Result<Vec<Tree>, Error> {
    let (mut reader, mut documents) = (Reader::new(text.as_bytes())?, Vec::new());
    while let Some(node) = reader.next_document()? {
        documents.push(convert(node, text));
    }
    documents.retain(|document| !matches!(document, Tree::Scalar(Value::Null)));
    Ok(documents)
}

fn convert(node: Node<'_>, source: &str) -> Tree {
    match (node.content(), node.plain_text()) {
        (_, Some(text)) if pawl_yaml::is_timestamp(text) => Tree::Time(text.to_owned()),
        (_, Some(text)) => Tree::Scalar(Scalar::resolve_v3(text).into()),
        (Content::Scalar(scalar), _) => Tree::Scalar(scalar.into()),
        (Content::Sequence(items), _) => Tree::List(items.map(|it| convert(it, source)).collect()),
        (Content::Mapping(mapping), _) => {
            let mut entries = Vec::new();
            for (key, value) in mapping.entries() {
                let comments = key.offset().and_then(|at| source.get(..at)).map(comments_above);
                entries.extend(comments.into_iter().flatten().map(|it| (String::new(), it)));
                entries.push((key.key_text_v3().into_owned(), convert(value, source)));
            }
            Tree::Map(entries)
        }
    }
}

/// The comments at the end of `before`, which stops at a key, that are indented as that key is.
fn comments_above(before: &str) -> Vec<Tree> {
    let line_start = before.trim_end_matches(' ').len();
    let Some(above) = before[..line_start].strip_suffix('\n') else { return Vec::new() };
    let lines = above.rsplit('\n').map(|line| line.trim_end_matches('\r'));
    let texts = lines.map_while(|line| line.strip_prefix(&before[line_start..])?.strip_prefix('#'));
    let mut comments: Vec<_> = texts.map(|text| Tree::Comment(text.to_owned())).collect();
    comments.reverse();
    comments
}

pub(super) fn write(documents: &[Tree]) -> String {
    let write = |document: &Tree| match document.entries() {
        [] => "{}\n".to_owned(),
        _ => block(document, 0),
    };
    documents.iter().map(write).collect::<Vec<_>>().join("---\n")
}

/// The lines of a list or map.
fn block(tree: &Tree, indent: usize) -> String {
    let margin = " ".repeat(indent);
    let mut text = String::new();
    let items = tree.items().iter().map(|item| (None, item));
    for (key, value) in items.chain(tree.entries().iter().map(|(key, value)| (Some(key), value))) {
        let inner =
            if key.is_some() { (indent / INDENT + 1) * INDENT } else { indent + "- ".len() };
        let lead = key.map_or("-".to_owned(), |key| format!("{}:", key_text(key)));
        let members = value.items().iter().chain(value.entries().iter().map(|(_, it)| it));
        text += &match value {
            Tree::Comment(comment) => format!("{margin}#{comment}\n"),
            _ if members.clone().all(Tree::is_comment) => {
                format!("{margin}{lead} {}", scalar(value, indent, inner))
            }
            _ if key.is_some() => format!("{margin}{lead}\n{}", block(value, inner)),
            _ => format!("{margin}{lead} {}", &block(value, inner)[inner..]),
        };
    }
    text
}

fn key_text(key: &str) -> String {
    let text = pawl_yaml::to_string_with(&key.into(), Style::PRETTY);
    if key.contains('\n') { Value::from(key).to_string() } else { text.trim_end().to_owned() }
}

/// Ends in a line break. Further lines are moved from the emitter's indent of two to `inner`.
fn scalar(value: &Tree, outer: usize, inner: usize) -> String {
    if let Tree::Time(text) = value {
        return format!("{text}\n");
    }
    let text =
        pawl_yaml::to_string_with(&serde_json::to_value(value).unwrap_or_default(), Style::PRETTY);
    let mut lines = text.split_inclusive(['\n', '\u{85}', '\u{2028}', '\u{2029}']);
    let first = lines.next().unwrap_or_default();
    let mut result = first
        .strip_prefix("|2")
        .map_or(first.to_owned(), |rest| format!("|{}{rest}", inner - outer));
    for line in lines {
        result += &line.strip_prefix("  ").map_or(line.to_owned(), |rest| " ".repeat(inner) + rest);
    }
    result
}
