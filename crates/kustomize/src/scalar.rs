//! A scalar as it was written, since kustomize's results depend on spelling and quotes.

use pawl_yaml::Scalar as Meaning;
use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Scalar {
    pub(crate) text: String,
    pub(crate) form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    /// A null, boolean, number or timestamp.
    Literal,
    /// A string without quotes.
    Word,
    /// A string in quotes or in a block. What overwrites it becomes a string too.
    Quoted,
    /// As [`Form::Quoted`], but written after `>`.
    Folded,
    /// A blank value inside braces. It counts as null, and comes out as the empty string.
    Gap,
    /// Made during the build, with whatever type its text has in the end.
    Untyped,
}

impl Scalar {
    pub(crate) fn new(text: impl Into<String>, form: Form) -> Self {
        Self { text: text.into(), form }
    }

    pub(crate) fn unquoted(text: &str) -> Self {
        Self::new(text, if is_literal(text) { Form::Literal } else { Form::Word })
    }

    /// Inside brackets or braces, kustomize's writer puts quotes around some values.
    pub(crate) fn unquoted_in_flow(text: &str) -> Self {
        match text {
            "" => Self::new(text, Form::Gap),
            _ if text.contains(':') => Self::new(text, Form::Word),
            _ => Self::unquoted(text),
        }
    }

    /// A string, with the quotes that a YAML writer would give it.
    pub(crate) fn string(text: &str) -> Self {
        let needs_quotes = is_literal(text) || text.contains('\n');
        Self::new(text, if needs_quotes { Form::Quoted } else { Form::Word })
    }

    pub(crate) fn meaning(&self) -> Meaning<'_> {
        match self.form {
            Form::Word | Form::Quoted | Form::Folded => Meaning::Str(&self.text),
            Form::Literal | Form::Untyped | Form::Gap => Meaning::resolve_v3(&self.text),
        }
    }

    /// Takes the value of `new`, and keeps its own quotes or lack of them.
    pub(crate) fn overwrite(&mut self, new: Self) {
        self.text = new.text;
        self.form = match (self.form, new.form) {
            (Form::Quoted | Form::Folded, _) => self.form,
            (_, Form::Quoted | Form::Folded) => Form::Word,
            (_, form) => form,
        };
    }

    pub(crate) fn to_json(&self) -> Value {
        match (self.meaning(), self.form) {
            (Meaning::Str(text), Form::Literal | Form::Untyped) => {
                rfc3339(text).unwrap_or_else(|| text.to_owned()).into()
            }
            (_, Form::Folded) => refolded(&self.text).into(),
            (_, Form::Gap) => self.text.as_str().into(),
            (meaning, _) => meaning.into(),
        }
    }
}

fn is_literal(text: &str) -> bool {
    !matches!(Meaning::resolve_v3(text), Meaning::Str(_)) || pawl_yaml::is_timestamp(text)
}

/// What kustomize makes of a folded string by writing it and reading it back. Its writer decides
/// whether to double a line break by the first line of the text, where it should by the next line.
fn refolded(text: &str) -> String {
    let is_indented = |line: &str| line.starts_with([' ', '\t']);
    let is_unusual = |c: char| c > '\u{FFFD}' || c.is_control() && c != '\n' && c != '\t';
    if text.ends_with(' ') || text.contains(" \n") || text.contains(is_unusual) {
        return text.to_owned();
    }
    let doubles = !is_indented(text.trim_start_matches('\n'));
    let (mut result, mut rest) = (String::new(), text);
    while let Some((line, after)) = rest.split_once('\n') {
        let next = after.trim_start_matches('\n');
        let is_alone = next.len() == after.len();
        result += line;
        result += match (doubles, is_indented(next) || next.is_empty()) {
            _ if line.is_empty() || is_indented(line) || after.is_empty() => "\n",
            (true, true) => "\n\n",
            (false, false) if is_alone => " ",
            (false, false) => "",
            _ => "\n",
        };
        rest = after;
    }
    result + rest
}

/// A YAML timestamp as Go writes it in JSON.
fn rfc3339(text: &str) -> Option<String> {
    if !pawl_yaml::is_timestamp(text) {
        return None;
    }
    let padded = |part: &str, separator: &str| {
        part.split(separator).map(|it| format!("{it:0>2}")).collect::<Vec<_>>().join(separator)
    };
    let (date, time) = text.split_once(['T', 't', ' ']).unwrap_or((text, "0:0:0"));
    let (time, zone) = time.split_at(time.find(['Z', '+', '-']).unwrap_or(time.len()));
    let (clock, fraction) = time.split_once(['.', ',']).unwrap_or((time, ""));
    let fraction = format!(".{fraction:.9}");
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let zone = if matches!(zone, "" | "+00:00" | "-00:00") { "Z" } else { zone };
    Some(format!("{}T{}{fraction}{zone}", padded(date, "-"), padded(clock.trim(), ":")))
}
