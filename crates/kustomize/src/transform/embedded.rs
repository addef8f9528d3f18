//! JSON or YAML that a string of an object holds, for a replacement to change a field in it.

use pawl_yaml::{Content, Node as Written, Reader, Style};
use serde_json::Value;

use crate::budget::Budget;
use crate::error::Problem;
use crate::node::Node;
use crate::read;
use crate::scalar::{Form, Scalar};

/// `None` unless the text is one document.
pub(super) fn parse(text: &str, budget: &Budget) -> Result<Option<Node>, Problem> {
    if let Ok(json) = serde_json::from_str::<Value>(text) {
        return Ok(Some(Node::from(&json)));
    }
    let mut documents = read::documents(text.as_bytes(), budget).map_err(|flaw| flaw.inline())?;
    let mut reader = Reader::new(text.as_bytes()).map_err(Problem::Yaml)?;
    reader.next_document().map_err(Problem::Yaml)?;
    // Printing would lose the tags, the aliases and the later documents.
    if documents.len() > 1 || reader.saw_tag_or_alias() {
        return Err(Problem::Unsupported(
            "a replacement inside text with tags, aliases or several documents".to_owned(),
        ));
    }
    Ok(documents.pop().map(|document| document.body))
}

/// `changed` in the language of `original`. YAML keeps its order of keys, its quotes and its comments.
pub(super) fn print(changed: &Node, original: &str) -> Result<String, Problem> {
    if original.trim_start().starts_with(['{', '[']) {
        let json = match original.contains('\n') && original.contains("  ") {
            true => format!("{:#}", changed.to_json()),
            false => changed.to_json().to_string(),
        };
        return Ok(pawl_yaml::json::escape_as_go(&json));
    }
    let original = original.replace("\r\n", "\n").replace('\r', "\n");
    let mut reader = Reader::new(original.as_bytes()).map_err(Problem::Yaml)?;
    let written = reader.next_document().map_err(Problem::Yaml)?;
    Ok(Printer(original.trim_start_matches('\u{FEFF}')).block(changed, written).trim().to_owned())
}

/// Holds the original text.
struct Printer<'a>(&'a str);

/// A key of a map or an item of a list, with how its key and value were written, unless it is new.
struct Child<'n, 'w> {
    key: Option<(&'n str, Option<Written<'w>>)>,
    value: &'n Node,
    written: Option<Written<'w>>,
}

impl Printer<'_> {
    /// Lines that are not indented, each with its line break.
    fn block(&self, node: &Node, written: Option<Written<'_>>) -> String {
        let mut text = String::new();
        for Child { key, value, written } in children(node, written) {
            let head = key.map_or("-".to_owned(), |(name, it)| {
                self.scalar(&Scalar::new(name, Form::Word), it) + ":"
            });
            let is_inline = matches!(value, Node::Scalar(_))
                || value.is_empty()
                || written.is_some_and(Written::is_flow);
            // The first line of an item is that of its dash, and the comments above belong to the item.
            text += &self.comments_above(key.map_or(written, |(_, it)| it), key.is_some());
            text += &match (is_inline, key, value) {
                (true, ..) => {
                    format!("{head} {}", self.inline(value, written))
                        .trim_end_matches(' ')
                        .to_owned()
                        + self.comment_after(written)
                }
                (false, Some(_), Node::List(_)) => {
                    format!("{head}\n{}", self.block(value, written))
                }
                (false, Some(_), _) => format!("{head}\n  {}", indent(&self.block(value, written))),
                (false, None, _) => format!("{head} {}", indent(&self.block(value, written))),
            };
            if !text.ends_with('\n') {
                text.push('\n');
            }
        }
        text
    }

    fn inline(&self, node: &Node, written: Option<Written<'_>>) -> String {
        let part = |Child { key, value, written }: Child<'_, '_>| {
            let value = match (value, self.inline(value, written)) {
                (Node::Scalar(it), plain)
                    if plain == it.text && plain.contains([',', '[', ']', '{', '}']) =>
                {
                    single_quoted(&plain)
                }
                (Node::Scalar(it), _) if it.text.contains('\n') => {
                    Value::from(&*it.text).to_string()
                }
                (_, text) => text,
            };
            key.map(|(name, it)| self.scalar(&Scalar::new(name, Form::Word), it) + ": ")
                .unwrap_or_default()
                + &value
        };
        let parts = || Vec::from_iter(children(node, written).into_iter().map(part)).join(", ");
        match node {
            Node::Scalar(scalar) => self.scalar(scalar, written),
            Node::List(_) => format!("[{}]", parts()),
            Node::Map(_) => format!("{{{}}}", parts()),
        }
    }

    fn scalar(&self, Scalar { text, form }: &Scalar, written: Option<Written<'_>>) -> String {
        let quote = written.and_then(Written::offset).and_then(|at| self.0[..at].chars().last());
        let is_plain = written.and_then(Written::plain_text) == Some(text);
        let as_string = || pawl_yaml::to_string_with(&Value::from(&**text), Style::PRETTY);
        match (form, quote) {
            _ if is_plain => text.clone(),
            _ if text.contains('\n') => as_string(),
            (Form::Literal | Form::Gap, _) => text.clone(),
            (Form::Untyped, _) if Scalar::unquoted(text).form == Form::Literal => text.clone(),
            (_, Some('\'')) => single_quoted(text),
            // Its place is unknown because of an escape, and in double quotes it would need none.
            (Form::Quoted, None) if text.contains('\'') && !text.contains(['"', '\\', '\t']) => {
                single_quoted(text)
            }
            (Form::Quoted, _) | (_, Some('"')) => Value::from(&**text).to_string(),
            // To go-yaml v3, `yes` is a string without quotes.
            _ if !text.is_empty()
                && text.bytes().all(|it| it.is_ascii_alphabetic())
                && Scalar::unquoted(text).form != Form::Literal =>
            {
                text.clone()
            }
            _ => as_string().trim_end_matches('\n').to_owned(),
        }
    }

    fn comments_above(&self, written: Option<Written<'_>>, is_key: bool) -> String {
        let before = &self.0[..written.and_then(Written::offset).unwrap_or(0)];
        let (above, own) = before.rsplit_once('\n').unwrap_or(("", before));
        if is_key && own.contains('-') {
            return String::new();
        }
        let lines = above.lines().rev().filter(|line| !matches!(line.trim(), "" | "---"));
        // A line that is indented further may be the end of a block scalar.
        let depth = |line: &str| line.len() - line.trim_start().len();
        let is_comment = |line: &&str| line.trim().starts_with('#') && depth(line) <= depth(own);
        let comments: Vec<_> = lines.take_while(is_comment).collect();
        comments.iter().rev().flat_map(|line| [line.trim(), "\n"]).collect()
    }

    /// With the space before it.
    fn comment_after(&self, written: Option<Written<'_>>) -> &str {
        let end = written.and_then(|it| match it.content() {
            Content::Scalar(scalar) => {
                Some(it.offset()? + it.plain_text().map_or(scalar.to_text().len() + 1, str::len))
            }
            _ => None,
        });
        let rest = end.and_then(|end| self.0.get(end..)?.lines().next()).unwrap_or_default();
        rest.find(" #").map_or("", |start| rest[start..].trim_end())
    }
}

/// In the order in which they were written, and then the new ones.
fn children<'n, 'w>(node: &'n Node, written: Option<Written<'w>>) -> Vec<Child<'n, 'w>> {
    let (mut items, mut entries) = (Vec::new(), std::collections::HashMap::new());
    match written.map(Written::content) {
        Some(Content::Sequence(written)) => items.extend(written),
        Some(Content::Mapping(map)) => {
            let numbered = map.entries().enumerate();
            entries.extend(
                numbered
                    .map(|(position, (key, value))| (key.key_text_v3(), (position, key, value))),
            );
        }
        _ => {}
    }
    let Some(fields) = node.fields() else {
        let item =
            |(position, value)| Child { key: None, value, written: items.get(position).copied() };
        return node.items().iter().enumerate().map(item).collect();
    };
    let mut fields: Vec<_> =
        fields.iter().map(|(name, value)| (name, value, entries.get(&**name))).collect();
    fields.sort_by_key(|(.., entry)| entry.map_or(usize::MAX, |it| it.0));
    let children = fields.into_iter().map(|(name, value, entry)| Child {
        key: Some((name, entry.map(|it| it.1))),
        value,
        written: entry.map(|it| it.2),
    });
    children.collect()
}

fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Indents all lines but the first, and the empty ones.
fn indent(block: &str) -> String {
    let lines = block.split_inclusive('\n').enumerate();
    lines
        .flat_map(|(number, line)| [if number == 0 || line == "\n" { "" } else { "  " }, line])
        .collect()
}
