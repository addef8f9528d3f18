//! Writing to stdout and stderr without a panic when the reader has gone.

use std::fmt::Display;
use std::io::{self, Write};

pub(super) fn data(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

pub(super) fn progress(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}

/// As in `pawl crds | head`.
pub(super) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Messages come from charts and servers, and must not steer the terminal or break a table.
pub(super) fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}
