//! How each Provider fares.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use crate::Notifier;
use crate::outbox::Outbox;

type Metric = (&'static str, &'static str, MetricType, fn(&Outbox) -> u64);

const METRICS: [Metric; 5] = [
    ("pawl_provider_failing", "Whether the last try to reach it failed", MetricType::Gauge, |it| {
        it.error.is_some().into()
    }),
    ("pawl_provider_waiting", "Messages that wait for it", MetricType::Gauge, |it| {
        it.waiting.len() as u64
    }),
    ("pawl_provider_delivered", "Messages that it has taken", MetricType::Counter, |it| {
        it.delivered
    }),
    (
        "pawl_provider_dropped",
        "Messages that it refused, or that found no room",
        MetricType::Counter,
        |it| it.dropped,
    ),
    ("pawl_provider_errors", "Tries that failed", MetricType::Counter, |it| it.errors),
];

pub(crate) struct ProviderMetrics(pub(crate) Arc<Notifier>);

impl fmt::Debug for ProviderMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ProviderMetrics")
    }
}

impl Collector for ProviderMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let dispatcher = self.0.dispatcher.lock();
        for (name, help, kind, read) in METRICS {
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (key, outbox) in &dispatcher.outboxes {
                let labels = [("name", key.name.as_str()), ("namespace", key.namespace.as_str())];
                let mut series = family.encode_family(&labels)?;
                match kind {
                    MetricType::Counter => {
                        series.encode_counter::<[(&str, &str); 0], _, u64>(&read(outbox), None)?
                    }
                    _ => series.encode_gauge(&read(outbox).cast_signed())?,
                }
            }
        }
        Ok(())
    }
}
