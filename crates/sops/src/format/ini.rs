//! INI files as SOPS writes them: aligned, with its own quoting. No INI crate writes the same bytes.
//!
//! A section's comment is its first entry, and a key's comment follows the key.

use std::fmt::Write;

use serde_json::Value;

use super::flat::Flattened;
use crate::Error;
use crate::tree::Tree;

/// The section of the keys that come before any heading.
const UNNAMED: &str = "DEFAULT";
const TRIPLE: &str = "\"\"\"";

pub(super) fn read(text: &str) -> Result<Tree, Error> {
    let text = text.replace("\r\n", "\n");
    let (mut sections, mut metadata) = (Vec::new(), Flattened::default());
    let (mut name, mut entries, mut comments) = (UNNAMED, Vec::new(), Vec::new());
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let (line, mut after) = rest.split_once('\n').unwrap_or((rest, ""));
        if line.starts_with([';', '#']) {
            comments.push(line.trim_end());
            rest = after.trim_start();
            continue;
        }
        if let Some(heading) = line.trim_end().strip_prefix('[').and_then(|it| it.strip_suffix(']'))
        {
            sections.push((std::mem::replace(&mut name, heading), std::mem::take(&mut entries)));
        } else {
            let invalid = || Error::Syntax {
                format: "INI",
                line: text[..text.len() - rest.len()].matches('\n').count() + 1,
            };
            let (key, value);
            (key, value, after) = pair(rest).ok_or_else(invalid)?;
            match name {
                "sops" => metadata.insert(key, value),
                _ => entries.push((key.to_owned(), Tree::Scalar(value.into()))),
            }
        }
        if !comments.is_empty() {
            let comment = std::mem::take(&mut comments).join("\n");
            entries.push((String::new(), Tree::Comment(comment[1..].trim_start().to_owned())));
        }
        rest = after.trim_start();
    }
    sections.push((name, entries));
    let sections = sections.into_iter().filter(|(name, _)| *name != "sops");
    let sections = sections.map(|(name, entries)| (name.to_owned(), Tree::Map(entries)));
    Ok(Tree::Map(sections.chain([("sops".to_owned(), metadata.into_tree())]).collect()))
}

/// The key and the value at the start of `text`, and what follows them.
fn pair(text: &str) -> Option<(&str, &str, &str)> {
    let (key, rest) = match quoted(text) {
        Some((key, rest)) => (key, rest.trim_start_matches(' ').strip_prefix('=')?),
        None => text
            .split_once('=')
            .filter(|(key, _)| !key.contains('\n'))
            .map(|(key, rest)| (key.trim(), rest))?,
    };
    let rest = rest.trim_start_matches(' ');
    let (value, rest) = quoted(rest).unwrap_or_else(|| {
        let (line, rest) = rest.split_once('\n').unwrap_or((rest, ""));
        let inner = line.trim_end().strip_prefix('"').and_then(|it| it.strip_suffix('"'));
        (inner.filter(|it| !it.contains('"')).unwrap_or(line.trim_end()), rest)
    });
    Some((key, value, rest))
}

fn quoted(text: &str) -> Option<(&str, &str)> {
    [TRIPLE, "`"].into_iter().find_map(|mark| text.strip_prefix(mark)?.split_once(mark))
}

pub(super) fn write(document: &Tree) -> Result<Vec<u8>, Error> {
    let mut blocks = Vec::new();
    for (name, section) in document.entries() {
        let Tree::Map(entries) = section else {
            return Err(Error::Shape("INI needs a map for each section"));
        };
        let comment_at = |index: usize| match entries.get(index) {
            Some((_, Tree::Comment(text))) => comment(text),
            _ => String::new(),
        };
        let pairs = entries.iter().enumerate().filter(|(_, (_, value))| !value.is_comment());
        let width = pairs.clone().map(|(_, (key, _))| quote_key(key).len()).max().unwrap_or(0);
        let mut block = comment_at(0);
        block.extend((name != UNNAMED).then(|| format!("[{name}]\n")));
        for (index, (key, value)) in pairs {
            let key = quote_key(key);
            let gap = " ".repeat(width - key.len());
            _ = writeln!(block, "{}{key}{gap} = {}", comment_at(index + 1), quote_value(value)?);
        }
        blocks.extend((!block.is_empty()).then_some(block));
    }
    Ok(blocks.join("\n").into())
}

fn comment(text: &str) -> String {
    let line = |line: &str| match line.strip_prefix([';', '#']) {
        Some(rest) => format!("{} {}\n", &line[..1], rest.trim()),
        None => format!("; {line}\n"),
    };
    text.lines().map(line).collect()
}

fn quote_key(key: &str) -> String {
    match key {
        _ if key.contains(['"', '=', ':']) => format!("`{key}`"),
        _ if key.contains('`') => format!("{TRIPLE}{key}{TRIPLE}"),
        _ => key.to_owned(),
    }
}

fn quote_value(value: &Tree) -> Result<String, Error> {
    let text = match value {
        Tree::Scalar(Value::String(text)) | Tree::Time(text) => text.clone(),
        Tree::Scalar(other) => other.to_string(),
        _ => return Err(Error::Shape("INI can hold only text in a section")),
    };
    Ok(match text {
        _ if text.contains(['\n', '`']) => format!("{TRIPLE}{text}{TRIPLE}"),
        _ if text.contains(['#', ';']) => format!("`{text}`"),
        _ if text.trim() != text => format!("\"{text}\""),
        _ => text,
    })
}
