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

    /// A string, with the quotes that a YAML writer would give it.
    pub(crate) fn string(text: &str) -> Self {
        let needs_quotes = is_literal(text) || text.contains('\n');
        Self::new(text, if needs_quotes { Form::Quoted } else { Form::Word })
    }

    pub(crate) fn meaning(&self) -> Meaning<'_> {
        match self.form {
            Form::Word | Form::Quoted => Meaning::Str(&self.text),
            Form::Literal | Form::Untyped => Meaning::resolve_v3(&self.text),
        }
    }

    /// Takes the value of `new`, and keeps its own quotes or lack of them.
    pub(crate) fn overwrite(&mut self, new: Self) {
        self.text = new.text;
        self.form = match (self.form, new.form) {
            (Form::Quoted, _) => Form::Quoted,
            (_, Form::Quoted) => Form::Word,
            (_, form) => form,
        };
    }

    pub(crate) fn to_json(&self) -> Value {
        match (self.meaning(), self.form) {
            (Meaning::Str(text), Form::Literal | Form::Untyped) => {
                rfc3339(text).unwrap_or_else(|| text.to_owned()).into()
            }
            (meaning, _) => meaning.into(),
        }
    }
}

fn is_literal(text: &str) -> bool {
    !matches!(Meaning::resolve_v3(text), Meaning::Str(_)) || pawl_yaml::is_timestamp(text)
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
