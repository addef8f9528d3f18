//! Prometheus metrics.

use std::sync::Arc;

use http::{HeaderValue, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::runtime::queue::Observer;
use crate::runtime::serve::{self, Reply};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type ObjectLabels = [(&'static str, String); 3];

pub(super) struct Metrics {
    registry: Registry,
    durations: Family<ObjectLabels, Histogram, fn() -> Histogram>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.01, 4.0, 10));
        let (mut registry, durations) =
            (Registry::default(), Family::new_with_constructor(histogram));
        registry.register(
            "gotk_reconcile_duration_seconds",
            "How long a reconciliation took",
            durations.clone(),
        );
        Self { registry, durations }
    }

    pub(super) fn observer(&self) -> Observer {
        let durations = self.durations.clone();
        Arc::new(move |kind, key, duration| {
            let labels = [
                ("kind", kind.to_owned()),
                ("name", key.name.clone()),
                ("namespace", key.namespace.clone()),
            ];
            match duration {
                Some(duration) => durations.get_or_create(&labels).observe(duration.as_secs_f64()),
                None => _ = durations.remove(&labels),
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
        let mut reply =
            Response::new(Full::from(text).map_err(|never| match never {}).boxed_unsync());
        reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(OPEN_METRICS));
        reply
    }
}
