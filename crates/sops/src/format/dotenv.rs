//! `KEY=value` lines. The keys of the `sops` field begin with `sops_`.

use serde_json::Value;

use super::flat::Flattened;
use crate::Error;
use crate::tree::Tree;

pub(super) fn read(text: &str) -> Result<Tree, Error> {
    let (mut entries, mut metadata) = (Vec::new(), Flattened::default());
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.is_empty()) {
        if let Some(comment) = line.strip_prefix('#') {
            entries.push((String::new(), Tree::Comment(comment.to_owned())));
            continue;
        }
        let (key, value) =
            line.split_once('=').ok_or(Error::Syntax { format: "dotenv", line: index + 1 })?;
        match key.strip_prefix("sops_") {
            Some(path) => metadata.insert(path, value),
            None => entries.push((key.to_owned(), Tree::Scalar(value.replace(r"\n", "\n").into()))),
        }
    }
    entries.push(("sops".to_owned(), metadata.into_tree()));
    Ok(Tree::Map(entries))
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
