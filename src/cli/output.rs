//! Writing to stdout and stderr without a panic when the reader has gone. Only a terminal gets colour.

use std::cell::OnceCell;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use console::style;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub(super) fn data(text: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()
}

pub(super) fn progress(line: impl Display) {
    _ = writeln!(io::stderr(), "{line}");
}

pub(super) fn step(line: impl Display) {
    progress(format_args!("{} {line}", style("►").for_stderr().cyan()));
}

pub(super) fn success(line: impl Display) {
    progress(format_args!("{} {line}", style("✔").for_stderr().green()));
}

pub(super) fn failure(line: impl Display) {
    progress(format_args!("{} {line}", style("Error:").for_stderr().red().bold()));
}

/// Asks on stderr, and reads the answer from stdin.
pub(super) fn confirm(is_confirmed: bool) -> anyhow::Result<()> {
    if !is_confirmed {
        progress("Go on? [y/N]");
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        anyhow::ensure!(
            ["y", "yes"].contains(&&*answer.trim().to_lowercase()),
            "nothing was done; --yes skips the question"
        );
    }
    Ok(())
}

/// Shows what a command waits for: a spinner on a terminal, and elsewhere a line for each change.
#[derive(Default)]
pub(super) struct Waiting(OnceCell<ProgressBar>);

impl Waiting {
    pub(super) fn show(&self, message: &str) {
        if !io::stderr().is_terminal() || std::env::var_os("TERM").is_none_or(|it| it == "dumb") {
            return progress(format_args!("◎ {}", one_line(message)));
        }
        let spinner = self.0.get_or_init(|| {
            let look = ProgressStyle::with_template("{spinner:.yellow} {elapsed:.dim} {msg}");
            let spinner = ProgressBar::new_spinner()
                .with_style(look.unwrap_or_else(|_| ProgressStyle::default_spinner()))
                .with_finish(ProgressFinish::AndClear);
            spinner.enable_steady_tick(Duration::from_millis(100));
            spinner
        });
        spinner.set_message(one_line(message));
    }
}

/// Whether the reader closed stdout early, as in `pawl crds | head`.
pub(super) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Replaces control characters. Messages come from charts and servers, and must not control the terminal or break a
/// table.
pub(super) fn one_line(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { ' ' } else { c }).collect()
}
