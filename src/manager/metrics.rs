//! Prometheus metrics.

use std::fmt;
use std::sync::Arc;

use http::{HeaderValue, StatusCode, header};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use super::vitals::Vitals;
use crate::runtime::memory::Memory;
use crate::runtime::queue::{Observation, Observer};
use crate::runtime::serve::{self, Reply};
use crate::{managed, rollout};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// By this many labels.
type Histograms<const N: usize> = Family<[(&'static str, String); N], Histogram, fn() -> Histogram>;

pub(super) struct Metrics {
    registry: Registry,
    durations: Histograms<3>,
    times_to_ready: Histograms<1>,
    pub(super) leader: Gauge,
    pub(super) vitals: Vitals,
    pub(super) rollouts: rollout::Metrics,
    pub(super) shards: managed::Metrics,
}

struct ReservedMemory(Memory);

impl fmt::Debug for ReservedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ReservedMemory")
    }
}

impl Collector for ReservedMemory {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Memory that renders, builds, fetches and caches have reserved";
        let mut gauge = encoder.encode_descriptor(
            "pawl_memory_reserved_bytes",
            help,
            None,
            MetricType::Gauge,
        )?;
        gauge.encode_gauge(&i64::try_from(self.0.used()).unwrap_or(i64::MAX))
    }
}

impl Metrics {
    pub(super) fn new(memory: Memory) -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.01, 4.0, 10));
        let (mut registry, durations) =
            (Registry::default(), Family::new_with_constructor(histogram));
        registry.register(
            "gotk_reconcile_duration_seconds",
            "How long a reconciliation took",
            durations.clone(),
        );
        let (times_to_ready, leader, vitals) =
            (Family::new_with_constructor(histogram), Gauge::default(), Vitals::default());
        registry.register(
            "pawl_time_to_ready_seconds",
            "How long an object was not Ready before it was",
            times_to_ready.clone(),
        );
        registry.register("pawl_leader", "Whether this process reconciles", leader.clone());
        registry.register_collector(Box::new(ReservedMemory(memory)));
        registry.register_collector(Box::new(vitals.clone()));
        let rollouts = rollout::Metrics::register(&mut registry);
        let shards = managed::Metrics::default();
        registry.register_collector(Box::new(shards.clone()));
        Self { registry, durations, times_to_ready, leader, vitals, rollouts, shards }
    }

    pub(super) fn observer(&self) -> Observer {
        let (durations, times_to_ready) = (self.durations.clone(), self.times_to_ready.clone());
        Arc::new(move |kind, key, observation| {
            let labels = [
                ("kind", kind.to_owned()),
                ("name", key.name.clone()),
                ("namespace", key.namespace.clone()),
            ];
            match observation {
                Observation::Pass(time) => {
                    durations.get_or_create(&labels).observe(time.as_secs_f64())
                }
                Observation::Ready(time) => times_to_ready
                    .get_or_create(&[("kind", kind.to_owned())])
                    .observe(time.as_secs_f64()),
                Observation::Gone => _ = durations.remove(&labels),
            }
        })
    }

    pub(super) async fn serve(self: Arc<Self>, listener: TcpListener) {
        serve::serve(listener, move |request| {
            std::future::ready(match request.uri().path() {
                "/metrics" => self.page(),
                _ => serve::bare(StatusCode::NOT_FOUND),
            })
        })
        .await;
    }

    fn page(&self) -> Reply {
        let mut text = String::new();
        if encode(&mut text, &self.registry).is_err() {
            return serve::bare(StatusCode::INTERNAL_SERVER_ERROR);
        }
        let mut reply = serve::text(text);
        reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
        reply
    }
}
