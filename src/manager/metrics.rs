//! The metrics of the process as a whole, and the page that serves all metrics.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use pawl_base::memory::Memory;
use pawl_controller::Metrics;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Returns the gauge that says whether this process is the leader.
pub(super) fn register(registry: &mut Registry, memory: Memory) -> Gauge {
    let leader = Gauge::default();
    registry.register("pawl_leader", "Whether this process reconciles", leader.clone());
    registry.register_collector(Box::new(Usage(memory)));
    leader
}

pub(super) fn router(metrics: Arc<Metrics>) -> Router {
    let page = async move || {
        let text = metrics.encode().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        text.map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
    };
    Router::new().route("/metrics", get(page))
}

struct Usage(Memory);

impl fmt::Debug for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Usage")
    }
}

impl Collector for Usage {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        let reserved = "Memory that renders, builds, fetches and caches have reserved";
        for (name, help, value) in [
            ("pawl_memory_reserved_bytes", reserved, self.0.used()),
            ("pawl_tasks", "Tasks in the process", tasks),
        ] {
            let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            gauge.encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX))?;
        }
        Ok(())
    }
}
