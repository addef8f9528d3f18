//! Manifests, and patches that look like them.

use pawl_yaml::{Content, Reader};

use super::Lines;
use crate::budget::{Budget, MAP_BYTES, NODE_BYTES};
use crate::error::{Flaw, Problem};
use crate::node::{Map, Node};
use crate::scalar::{Form, Scalar};

pub(crate) struct Document {
    pub(crate) line: usize,
    pub(crate) body: Node,
}

/// The documents of a text that hold anything.
pub(crate) fn documents(bytes: &[u8], budget: &Budget) -> Result<Vec<Document>, Flaw> {
    let (lines, mut reader) = (Lines::of(bytes)?, Reader::new(bytes)?);
    let mut documents = Vec::new();
    while let Some(node) = reader.next_document()? {
        let line = lines.find(node).unwrap_or(1);
        budget.spend(weight(node)).map_err(|problem| Flaw { line, problem })?;
        let body = convert(node, Scalar::unquoted, &lines)?;
        if !body.is_empty() {
            documents.push(Document { line, body });
        }
    }
    Ok(documents)
}

/// The objects that the documents stand for. Lists are opened, and their items come last.
pub(crate) fn objects(documents: Vec<Document>) -> Result<Vec<Document>, Flaw> {
    let mut queue = std::collections::VecDeque::from(documents);
    let mut objects = Vec::new();
    while let Some(Document { line, mut body }) = queue.pop_front() {
        let is_list = body.get("kind").text().ends_with("List");
        match is_list.then(|| body.remove("items")).flatten() {
            Some(Node::List(items)) => {
                let items = items.into_iter().filter(|item| !item.is_empty());
                queue.extend(items.map(|body| Document { line, body }));
            }
            Some(items) if items.is_null() => {}
            Some(_) => {
                return Err(Flaw { line, problem: Problem::field("items", "it must be a list") });
            }
            None => {
                check_identity(&body).map_err(|problem| Flaw { line, problem })?;
                objects.push(Document { line, body });
            }
        }
    }
    Ok(objects)
}

pub(crate) fn check_identity(body: &Node) -> Result<(), Problem> {
    let kind = body.get("kind").text();
    if kind.is_empty() {
        Err(Problem::Invalid("this is no Kubernetes object: it has no kind"))
    } else if body.get("metadata").get("name").text().is_empty() && !kind.ends_with("List") {
        Err(Problem::Invalid("it has no metadata.name").about(kind))
    } else {
        Ok(())
    }
}

/// What a copy would cost, known before it is made.
fn weight(node: pawl_yaml::Node<'_>) -> usize {
    NODE_BYTES
        + match node.content() {
            Content::Scalar(pawl_yaml::Scalar::Str(text)) => text.len(),
            Content::Scalar(_) => node.plain_text().map_or(0, str::len),
            Content::Sequence(items) => items.map(weight).sum(),
            Content::Mapping(map) => {
                let entries = map.entries().map(|(key, it)| key.key_text_v3().len() + weight(it));
                entries.reduce(|sum, entry| sum + entry).map_or(0, |sum| sum + MAP_BYTES)
            }
        }
}

fn convert(
    node: pawl_yaml::Node<'_>,
    unquoted: fn(&str) -> Scalar,
    lines: &Lines,
) -> Result<Node, Flaw> {
    let unquoted = if node.is_flow() { Scalar::unquoted_in_flow } else { unquoted };
    if let Some(text) = node.plain_text() {
        return Ok(Node::Scalar(unquoted(text)));
    }
    Ok(match node.content() {
        Content::Scalar(pawl_yaml::Scalar::Str(text)) => Node::Scalar(Scalar::new(
            text,
            if node.is_folded() { Form::Folded } else { Form::Quoted },
        )),
        Content::Scalar(tagged) => Node::from(&serde_json::Value::from(tagged)),
        Content::Sequence(items) => {
            Node::List(items.map(|item| convert(item, unquoted, lines)).collect::<Result<_, _>>()?)
        }
        Content::Mapping(mapping) => {
            let (mut fields, mut merged) = (Map::new(), Vec::new());
            for (key, value) in mapping.entries() {
                match convert(value, unquoted, lines)? {
                    Node::List(maps) if key.is_merge_key() => merged.extend(maps),
                    map if key.is_merge_key() => merged.push(map),
                    value => {
                        if fields.insert(key.key_text_v3().into_owned(), value).is_some() {
                            let problem = Problem::DuplicateKey(key.key_text_v3().into_owned());
                            return Err(Flaw { line: lines.find(key).unwrap_or(1), problem });
                        }
                    }
                }
            }
            for (key, value) in merged.iter().filter_map(Node::fields).flatten() {
                fields.entry(key.clone()).or_insert_with(|| value.clone());
            }
            Node::Map(fields)
        }
    })
}
