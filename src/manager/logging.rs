//! The controller's log.

use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Encoding {
    Json,
    Console,
}

pub(super) fn init(level: Level, encoding: Encoding) {
    // Only our own lines: libraries log request and response bodies, which can hold secrets.
    let log = tracing_subscriber::registry()
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
    match encoding {
        Encoding::Json => log.with(lines.json().flatten_event(true).with_span_list(false)).init(),
        Encoding::Console => log.with(lines.with_ansi(stderr().is_terminal())).init(),
    }
}
