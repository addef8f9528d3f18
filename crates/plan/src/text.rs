//! A plan for a terminal or a CI log, and the lines that Markdown shares with it.

use std::fmt::Write;

use console::style;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::fields::Field;
use super::plan::{Action, Change, Note, Plan};

const MOST_LINES_OF_A_FIELD: usize = 60;
const LONGEST_LINE: usize = 500;
const CONTEXT_LINES: usize = 2;

impl Plan {
    pub fn text(&self) -> String {
        let mut text = format!("{}\n", style(self.summary()).bold());
        for (title, notes) in self.sections() {
            _ = writeln!(text, "\n{}", style(format!("{title}:")).bold());
            for (label, Note { object, message }) in notes {
                let label = style(label.map(|it| format!("{it}: ")).unwrap_or_default()).yellow();
                _ = writeln!(text, "  - {label}{}", printable(&format!("{object} {message}")));
            }
        }
        for changes in self.by_owner() {
            text.push('\n');
            if let Some(owner) = &changes[0].owner {
                _ = writeln!(text, "{}", style(printable(&format!("By {owner}:"))).bold());
            }
            for line in lines(changes) {
                let styled = match line.as_bytes()[0] {
                    b'+' => style(line).green(),
                    b'-' => style(line).red(),
                    b'!' => style(line).yellow(),
                    _ => style(line),
                };
                _ = writeln!(text, "{styled}");
            }
        }
        text
    }

    /// The lists that lead a plan, each with its title. A danger has a label.
    pub(crate) fn sections(&self) -> impl Iterator<Item = (&str, Vec<(Option<&str>, &Note)>)> {
        let dangers = self.dangers.iter().map(|it| (Some(it.kind.title()), &it.note)).collect();
        let [failures, unknowns] = [&self.failures, &self.unknowns]
            .map(|notes| Vec::from_iter(notes.iter().map(|it| (None, it))));
        let sections = [("Failures", failures), ("Dangers", dangers), ("Not known", unknowns)];
        sections.into_iter().filter(|(_, notes)| !notes.is_empty())
    }

    pub(crate) fn by_owner(&self) -> impl Iterator<Item = &[Change]> {
        self.changes.chunk_by(|a, b| {
            a.owner.as_ref().map(|it| it.identity()) == b.owner.as_ref().map(|it| it.identity())
        })
    }
}

/// The changes of one owner, as a diff. Each line starts with a sign, so none can be a command to a CI runner.
pub(crate) fn lines(changes: &[Change]) -> Vec<String> {
    let (folded, shown): (Vec<_>, Vec<_>) = changes.iter().partition(|it| it.only_version_labels);
    let mut lines = Vec::new();
    for Change { action, object, held, fields, .. } in shown {
        let (sign, verb) = match action {
            Action::Create => ('+', "create"),
            Action::Update => ('!', "update"),
            Action::Replace => ('!', "replace"),
            Action::Delete => ('-', "delete"),
        };
        lines.push(format!("{sign} {verb} {object}{}", if *held { " (held)" } else { "" }));
        lines.extend(fields.iter().filter(|it| !it.is_version_label()).flat_map(field_lines));
    }
    match folded.len() {
        0 => {}
        1 => lines.push("! update 1 object only in its chart-version labels".to_owned()),
        many => lines.push(format!("! update {many} objects only in their chart-version labels")),
    }
    lines.iter().map(|line| printable(line)).collect()
}

fn field_lines(Field { path, before, after }: &Field) -> Vec<String> {
    let is_short = |value: &Value| match value {
        Value::String(text) => !text.contains('\n') && text.len() <= 60,
        other => !other.is_object() && !other.is_array(),
    };
    let short = |value: &Value| pawl_yaml::to_string(value).trim_end().to_owned();
    if is_short(before) && is_short(after) {
        return vec![match (before, after) {
            (Value::Null, _) => format!("+     {path}: {}", short(after)),
            (_, Value::Null) => format!("-     {path}: {}", short(before)),
            _ => format!("!     {path}: {} -> {}", short(before), short(after)),
        }];
    }
    let [old, new] = [before, after].map(|value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => pawl_yaml::to_string(other),
    });
    let diff =
        TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&old, &new);
    let sign = if before.is_null() {
        '+'
    } else if after.is_null() {
        '-'
    } else {
        '!'
    };
    let mut lines = vec![format!("{sign}     {path}:")];
    for (index, hunk) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        lines.extend((index > 0).then(|| "|       ...".to_owned()));
        lines.extend(hunk.iter().flat_map(|it| diff.iter_changes(it)).map(|line| {
            let sign = match line.tag() {
                ChangeTag::Insert => '+',
                ChangeTag::Delete => '-',
                ChangeTag::Equal => '|',
            };
            format!("{sign}       {}", line.value().trim_end_matches('\n'))
        }));
    }
    if lines.len() > MOST_LINES_OF_A_FIELD + 1 {
        let more = lines.drain(MOST_LINES_OF_A_FIELD..).count();
        lines.push(format!("|       ... and {more} more lines, which `-o json` has"));
    }
    lines
}

/// One line of limited length, with no character that could steer a terminal or reverse the text.
pub(crate) fn printable(text: &str) -> String {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut line = String::new();
    for c in text.chars().take(LONGEST_LINE) {
        if steers(c) { line.extend(c.escape_default()) } else { line.push(c) }
    }
    line.extend(text.chars().nth(LONGEST_LINE).map(|_| "..."));
    line
}
