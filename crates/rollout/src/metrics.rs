//! How long updates take, and how many passes, for each policy.

use std::time::Duration;

use pawl_api::Key;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type Labels = [(&'static str, String); 2];

#[derive(Clone)]
pub(crate) struct Metrics {
    durations: Family<Labels, Histogram, fn() -> Histogram>,
    cycles: Family<Labels, Counter>,
}

impl Metrics {
    pub(crate) fn register(registry: &mut Registry) -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(5.0, 2.0, 10));
        let metrics =
            Self { durations: Family::new_with_constructor(histogram), cycles: Family::default() };
        registry.register(
            "pawl_ondelete_update_duration_seconds",
            "From the first sight of an outdated pod until all pods are updated and healthy",
            metrics.durations.clone(),
        );
        registry.register(
            "pawl_ondelete_reconcile_cycles",
            "Reconciliations during updates",
            metrics.cycles.clone(),
        );
        metrics
    }

    /// Also call this outside updates: the series must start at zero, or `rate()` would miss the first update.
    pub(crate) fn count_cycle(&self, policy: &Key, is_updating: bool) {
        self.cycles.get_or_create(&labels(policy)).inc_by(is_updating.into());
    }

    pub(crate) fn count_update(&self, policy: &Key, took: Duration) {
        self.durations.get_or_create(&labels(policy)).observe(took.as_secs_f64());
    }

    pub(crate) fn forget(&self, policy: &Key) {
        self.durations.remove(&labels(policy));
        self.cycles.remove(&labels(policy));
    }
}

fn labels(policy: &Key) -> Labels {
    [("name", policy.name.clone()), ("namespace", policy.namespace.clone())]
}
