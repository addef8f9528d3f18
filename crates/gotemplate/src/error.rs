//! Errors that say where they happened and through which calls.

use std::fmt;

use crate::{Limit, Str};

/// The result of anything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ErrorKind {
    /// The template does not parse.
    #[error("parse error: {0}")]
    Syntax(String),
    /// A field was read from something that is missing or null.
    #[error("nil pointer evaluating interface {{}}.{field}: {path} is not set")]
    NilPointer {
        /// The path of what is missing, from the root of the data where it can be traced.
        path: String,
        /// The field that was asked of it.
        field: String,
    },
    /// An action or a function cannot work with the values that it was given.
    #[error("{0}")]
    Evaluation(String),
    /// The template itself gave up, with its author's message.
    #[error("{0}")]
    Raised(String),
    /// The template went past a limit.
    #[error(transparent)]
    Limit(Limit),
}

/// A failure to parse or run a template.
///
/// `{}` prints the place, the cause, the source line and the chain of calls; `{:#}` only the
/// place and the cause.
#[derive(Clone)]
pub struct Error(Box<Details>);

#[derive(Clone)]
struct Details {
    kind: ErrorKind,
    /// The function that failed, if one did.
    function: Option<&'static str>,
    /// Where it failed in the template that is still running.
    offset: Option<u32>,
    /// The templates that have been left, innermost first.
    trace: Vec<Location>,
}

impl Error {
    /// An [`ErrorKind::Evaluation`].
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        ErrorKind::Evaluation(bounded(message)).into()
    }

    /// An [`ErrorKind::Raised`].
    #[cold]
    pub fn raised(message: impl fmt::Display) -> Self {
        ErrorKind::Raised(bounded(message)).into()
    }

    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// The place of the failure, then each call that led to it, outermost last.
    pub fn trace(&self) -> &[Location] {
        &self.0.trace
    }

    /// Notes the place in the running template, unless a more exact one is known.
    #[cold]
    pub(crate) fn at(mut self, offset: u32) -> Self {
        self.0.offset.get_or_insert(offset);
        self
    }

    /// Blames a function, unless the failure lies in a template that it called.
    #[cold]
    pub(crate) fn calling(mut self, function: &'static str) -> Self {
        if self.0.trace.is_empty() && !matches!(self.0.kind, ErrorKind::Raised(_)) {
            self.0.function.get_or_insert(function);
        }
        self
    }

    /// Closes the account of the running template, whose text is `source`.
    #[cold]
    pub(crate) fn leaving(mut self, file: Option<&Str>, source: &Str) -> Self {
        let offset = (self.0.offset.take().unwrap_or(0) as usize).min(source.len());
        self.0.trace.push(Location { file: file.cloned(), source: source.clone(), offset });
        self
    }
}

/// A template can make a message of any length, and errors outlive the render's budget.
pub(crate) fn bounded(message: impl fmt::Display) -> String {
    const MAX_LEN: usize = 16 << 10;

    let message = message.to_string();
    if message.len() <= MAX_LEN {
        return message;
    }
    format!("{}...", &message[..message.floor_char_boundary(MAX_LEN)])
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(Details { kind, function: None, offset: None, trace: Vec::new() }))
    }
}

impl From<Limit> for Error {
    #[cold]
    fn from(limit: Limit) -> Self {
        ErrorKind::Limit(limit).into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Runaway recursion leaves thousands of calls; the first few and the last tell the story.
        const CALLS_SHOWN: usize = 12;

        let Details { kind, function, trace, .. } = &*self.0;
        if let Some(place) = trace.first() {
            write!(f, "{place}: ")?;
        }
        if let Some(function) = function {
            write!(f, "error calling {function}: ")?;
        }
        write!(f, "{kind}")?;
        let Some((place, calls)) = trace.split_first().filter(|_| !f.alternate()) else {
            return Ok(());
        };
        let (before, after) = place.excerpt();
        write!(f, "\n    {before}{after}\n    {:1$}^", "", before.chars().count())?;
        for (index, call) in calls.iter().enumerate() {
            if index < CALLS_SHOWN || index + 1 == calls.len() {
                write!(f, "\n  included from {call}")?;
            } else if index == CALLS_SHOWN {
                write!(f, "\n  ... {} more", calls.len() - CALLS_SHOWN - 1)?;
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}

impl std::error::Error for Error {}

/// A place in a template. Prints as `file:line:column`.
#[derive(Clone)]
pub struct Location {
    file: Option<Str>,
    source: Str,
    offset: usize,
}

impl Location {
    /// The name of the file, or `None` in text that was rendered at run time, as by `tpl`.
    pub fn file(&self) -> Option<&Str> {
        self.file.as_ref()
    }

    /// The line, counted from 1.
    pub fn line(&self) -> usize {
        1 + memchr::memchr_iter(b'\n', &self.source[..self.offset]).count()
    }

    /// The column in bytes, counted from 1.
    pub fn column(&self) -> usize {
        1 + self.offset - self.line_start()
    }

    fn line_start(&self) -> usize {
        memchr::memrchr(b'\n', &self.source[..self.offset]).map_or(0, |newline| newline + 1)
    }

    /// The source line, before and from the place.
    fn excerpt(&self) -> (String, String) {
        use memchr::memmem::{find, rfind};
        const REACH: usize = 100;

        let mut before = &self.source[self.line_start()..self.offset];
        let mut after = self.source[self.offset..].split(|&b| b == b'\n').next().unwrap_or(&[]);
        if self.file.is_none() {
            // Such text comes from values, so what surrounds the action may be a secret.
            before = &before[rfind(before, b"{{").unwrap_or(before.len())..];
            after = &after[..find(after, b"}}").map_or(0, |close| close + 2)];
        }
        let before = before[before.len().saturating_sub(REACH)..].trim_ascii_start();
        let after = after[..after.len().min(REACH)].trim_ascii_end();
        let text = |bytes| String::from_utf8_lossy(bytes).replace(char::is_control, " ");
        (text(before), text(after))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.file {
            Some(file) => write!(f, "{file}")?,
            None => f.write_str("<tpl>")?,
        }
        write!(f, ":{}:{}", self.line(), self.column())
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")
    }
}
