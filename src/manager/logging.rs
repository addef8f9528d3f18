//! The controller's log. Its JSON has the fields that `flux logs` reads.

use std::io::{IsTerminal, Write, stderr};

use jiff::Timestamp;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Level, Subscriber, span};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Encoding {
    Json,
    Console,
}

pub(crate) fn init(level: Level, encoding: Encoding) {
    // Only our own lines: libraries log request and response bodies, which can hold secrets.
    let log = tracing_subscriber::registry()
        .with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level));
    let lines = tracing_subscriber::fmt::layer().with_writer(stderr).with_target(false);
    match encoding {
        Encoding::Json => log.with(JsonLines).init(),
        Encoding::Console => log.with(lines.with_ansi(stderr().is_terminal())).init(),
    }
}

struct JsonLines;

#[derive(Default)]
struct Fields(Map<String, Value>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        let name = if field.name() == "message" { "msg" } else { field.name() };
        self.0.insert(name.to_owned(), value.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn std::fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for JsonLines {
    fn on_new_span(
        &self,
        attributes: &span::Attributes<'_>,
        id: &span::Id,
        context: Context<'_, S>,
    ) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        context.span(id).inspect(|span| span.extensions_mut().insert(fields));
    }

    fn on_event(&self, event: &tracing::Event<'_>, context: Context<'_, S>) {
        let mut line = Fields::default();
        for span in context.event_scope(event).into_iter().flat_map(|scope| scope.from_root()) {
            line.0.extend(
                span.extensions().get::<Fields>().map(|it| it.0.clone()).unwrap_or_default(),
            );
        }
        event.record(&mut line);
        line.0.insert("level".to_owned(), event.metadata().level().as_str().to_lowercase().into());
        line.0.insert("ts".to_owned(), format!("{:.3}", Timestamp::now()).into());
        _ = stderr().write_all(format!("{}\n", Value::Object(line.0)).as_bytes());
    }
}
