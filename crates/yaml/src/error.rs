//! Why a text is not YAML.

use crate::{MAX_ALIAS_BYTES, MAX_DEPTH};

/// A text that cannot be read. Its message never quotes the text, which may be secret.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct Error {
    line: u32,
    problem: Problem,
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
    pub(crate) fn new(zero_based_line: u32, problem: Problem) -> Self {
        Self { line: zero_based_line.saturating_add(1), problem }
    }

    /// The line of the problem, counted from 1.
    pub fn line(&self) -> usize {
        self.line as usize
    }

    /// The same error for a text that was cut out of a larger one, after `lines` lines.
    #[must_use]
    pub fn after_lines(mut self, lines: usize) -> Self {
        self.line = self.line.saturating_add(u32::try_from(lines).unwrap_or(u32::MAX));
        self
    }

    /// Whether the text was refused for its size rather than its syntax.
    pub fn is_limit(&self) -> bool {
        matches!(self.problem, Problem::TooDeep | Problem::TooManyAliases)
    }

    /// The message as go-yaml words and numbers it, which templates can see through `fromYaml`.
    pub fn go_message(&self) -> String {
        match &self.problem {
            Problem::Token(text) if self.line > 1 => format!("yaml: line {}: {text}", self.line),
            Problem::Grammar(text) if self.line > 1 => {
                format!("yaml: line {}: {text}", self.line - 1)
            }
            Problem::UnknownAnchor(name) => format!("yaml: unknown anchor '{name}' referenced"),
            problem => format!("yaml: {problem}"),
        }
    }
}
