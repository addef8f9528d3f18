//! Why a text is not YAML.

use crate::{MAX_ALIAS_BYTES, MAX_DEPTH};

/// A text that cannot be read. Its message never quotes the text, which may be secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {}: {}{}", .0.line, .0.problem, .0.hint)]
pub struct Error(Box<Details>);

/// Boxed, so that the reader's results fit in registers.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Details {
    line: u32,
    problem: Problem,
    hint: &'static str,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("{0}")]
    Encoding(&'static str),
    #[error("{0}")]
    Token(&'static str),
    #[error("{0}")]
    Grammar(&'static str),
    /// Well-formed, but with no meaning in JSON.
    #[error("{0}")]
    Meaning(&'static str),
    #[error("an alias refers to an unknown anchor (quote a value that starts with `*`)")]
    UnknownAnchor(Box<str>),
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("aliases expand past the limit of {} MiB", MAX_ALIAS_BYTES >> 20)]
    TooManyAliases,
}

impl Error {
    #[cold]
    pub(crate) fn new(zero_based_line: u32, problem: Problem) -> Self {
        Self(Box::new(Details { line: zero_based_line.saturating_add(1), problem, hint: "" }))
    }

    /// Names the likely cause where it is hard to see, as the message cannot show the text.
    pub(crate) fn with_hint(mut self, source: &str) -> Self {
        // A mistake often shows only on the line after it.
        let nearby = source.lines().take(self.line()).skip(self.line().saturating_sub(2));
        let hint = |line: &str| {
            if line.trim_start_matches(' ').starts_with('\t') {
                Some(" (indent with spaces, not tabs)")
            } else if line.contains('\u{A0}') {
                Some(" (a no-break space, U+00A0, is not white space)")
            } else {
                line.starts_with("```").then_some(" (remove the Markdown fence)")
            }
        };
        if matches!(self.0.problem, Problem::Token(_) | Problem::Grammar(_)) {
            self.0.hint = nearby.filter_map(hint).last().unwrap_or_default();
        }
        self
    }

    /// The line of the problem, counted from 1.
    pub fn line(&self) -> usize {
        self.0.line as usize
    }

    /// The message without its line.
    pub fn problem(&self) -> String {
        format!("{}{}", self.0.problem, self.0.hint)
    }

    /// The same error for a text that was cut out of a larger one, after `lines` lines.
    #[must_use]
    pub fn after_lines(mut self, lines: usize) -> Self {
        self.0.line = self.0.line.saturating_add(u32::try_from(lines).unwrap_or(u32::MAX));
        self
    }

    /// Whether the text was refused for its size rather than its syntax.
    pub fn is_limit(&self) -> bool {
        matches!(self.0.problem, Problem::TooDeep | Problem::TooManyAliases)
    }

    /// The message as go-yaml words and numbers it, which templates can see through `fromYaml`.
    pub fn go_message(&self) -> String {
        match &self.0.problem {
            Problem::Token(text) if self.0.line > 1 => {
                format!("yaml: line {}: {text}", self.0.line)
            }
            Problem::Grammar(text) if self.0.line > 1 => {
                format!("yaml: line {}: {text}", self.0.line - 1)
            }
            Problem::UnknownAnchor(name) => format!("yaml: unknown anchor '{name}' referenced"),
            problem => format!("yaml: {problem}"),
        }
    }
}
