//! `KEY=value` lines. The `sops` field is flattened into keys such as `sops_age__list_0__map_enc`.

use serde_json::Value;

use crate::Error;
use crate::tree::Tree;

/// That of `key_groups.0.age.0.enc`.
const METADATA_DEPTH: usize = 5;

pub(super) fn read(text: &str) -> Result<Tree, Error> {
    let (mut entries, mut metadata) = (Vec::new(), Tree::Map(Vec::new()));
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.is_empty()) {
        if let Some(comment) = line.strip_prefix('#') {
            entries.push((String::new(), Tree::Comment(comment.to_owned())));
            continue;
        }
        let (key, value) =
            line.split_once('=').ok_or(Error::Syntax { format: "dotenv", line: index + 1 })?;
        let value = Tree::Scalar(value.replace(r"\n", "\n").into());
        match key.strip_prefix("sops_") {
            Some(path) => {
                insert(&mut metadata, format!("map_{path}").splitn(METADATA_DEPTH, "__"), value)
            }
            None => entries.push((key.to_owned(), value)),
        }
    }
    entries.push(("sops".to_owned(), metadata));
    Ok(Tree::Map(entries))
}

/// SOPS writes the keys of one item together, so only the last item can be meant again.
fn insert<'a>(tree: &mut Tree, mut steps: impl Iterator<Item = &'a str>, value: Tree) {
    let Some(step) = steps.next() else { return *tree = value };
    let index = step.strip_prefix("list_").and_then(|index| index.parse::<usize>().ok());
    if index.is_some() && tree.items().is_empty() {
        *tree = Tree::List(Vec::new());
    }
    let child = match (tree, index) {
        (Tree::List(items), Some(index)) => {
            if index >= items.len() {
                items.push(Tree::Map(Vec::new()));
            }
            items.last_mut()
        }
        (Tree::Map(entries), _) => {
            let key = step.strip_prefix("map_").unwrap_or(step);
            if entries.last().is_none_or(|(last, _)| last != key) {
                entries.push((key.to_owned(), Tree::Map(Vec::new())));
            }
            entries.last_mut().map(|(_, child)| child)
        }
        _ => None,
    };
    if let Some(child) = child {
        insert(child, steps, value);
    }
}

pub(super) fn write(document: &Tree) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    for (key, value) in document.entries() {
        bytes.extend(match value {
            Tree::Comment(text) => format!("#{text}").into_bytes(),
            Tree::Scalar(Value::String(text)) | Tree::Time(text) => {
                format!("{key}={}", text.replace('\n', r"\n")).into_bytes()
            }
            Tree::Scalar(other) => format!("{key}={other}").into_bytes(),
            Tree::Bytes(raw) => [key.as_bytes(), b"=", raw].concat(),
            Tree::List(_) | Tree::Map(_) => {
                return Err(Error::Shape("dotenv cannot hold a list or a map"));
            }
        });
        bytes.push(b'\n');
    }
    Ok(bytes)
}
