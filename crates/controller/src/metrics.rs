//! The Prometheus metrics that every kind has, and the registry for all others.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use pawl_api::meta::Condition;
use pawl_api::{Key, Reconciled};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use super::change_control;
use super::{ConditionType, Store, Stored};

/// A metric that is read off each object at each scrape.
pub struct Gauge<K> {
    pub name: &'static str,
    pub help: &'static str,
    pub read: fn(&K) -> i64,
}

const COMMON: [Gauge<State>; 5] = [
    Gauge {
        name: "pawl_resource_ready",
        help: "Whether Ready is True",
        read: |it| ConditionType::Ready.is_true(&it.conditions).into(),
    },
    Gauge {
        name: "pawl_resource_stalled",
        help: "Whether it waits for a person",
        read: |it| ConditionType::Stalled.is_true(&it.conditions).into(),
    },
    Gauge {
        name: "pawl_resource_held",
        help: "Whether a deletion or a change is held",
        read: |it| ConditionType::Held.is_true(&it.conditions).into(),
    },
    Gauge {
        name: "pawl_resource_awaiting_window",
        help: "Whether a change is held only until its window opens",
        read: |it| {
            ConditionType::Held
                .find(&it.conditions)
                .is_some_and(change_control::ends_by_itself)
                .into()
        },
    },
    Gauge {
        name: "pawl_resource_suspended",
        help: "Whether it is suspended",
        read: |it| it.is_suspended.into(),
    },
];

/// The inputs of the common gauges, which are known even for an object that cannot be parsed.
struct State {
    conditions: Vec<Condition>,
    is_suspended: bool,
}

type Labels = [(&'static str, String); 3];
type Histograms<L> = Family<L, Histogram, fn() -> Histogram>;

pub struct Metrics {
    registry: Mutex<Registry>,
    durations: Histograms<Labels>,
    times_to_ready: Histograms<[(&'static str, String); 1]>,
    samplers: Samplers,
}

impl Metrics {
    pub fn new() -> Arc<Self> {
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(0.01, 4.0, 10));
        let (durations, times_to_ready) =
            (Family::new_with_constructor(histogram), Family::new_with_constructor(histogram));
        let (mut registry, samplers) = (Registry::default(), Samplers::default());
        registry.register(
            "gotk_reconcile_duration_seconds",
            "How long a reconciliation took",
            durations.clone(),
        );
        registry.register(
            "pawl_time_to_ready_seconds",
            "How long an object was not Ready before it was",
            times_to_ready.clone(),
        );
        registry.register_collector(Box::new(samplers.clone()));
        Arc::new(Self { registry: registry.into(), durations, times_to_ready, samplers })
    }

    /// For metrics that are not a [`Gauge`] of each object.
    pub fn register<T>(&self, add: impl FnOnce(&mut Registry) -> T) -> T {
        add(&mut self.registry.lock())
    }

    /// In the OpenMetrics text format.
    pub fn encode(&self) -> Result<String, fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry.lock()).map(|()| text)
    }

    /// Only the objects that this process reconciles are reported.
    pub(crate) fn add_kind<K: Stored + Reconciled>(
        &self,
        store: Arc<Store<K>>,
        gauges: &'static [Gauge<K>],
    ) {
        self.samplers.0.lock().push(Box::new(move |samples| {
            let kind = K::kind(&());
            samples.declare(&COMMON);
            samples.declare(gauges);
            for object in store.filter(|it| store.is_ours(it) && !it.is_static()) {
                let state = State {
                    conditions: object.conditions().to_vec(),
                    is_suspended: object.is_suspended(),
                };
                let labels = labels(&kind, &Key::of(&*object));
                samples.add(&COMMON, &state, &labels);
                samples.add(gauges, &object, &labels);
            }
            for object in store.unreadable() {
                let key = Key::of(&object.head);
                if store.is_own_unreadable(&key) {
                    let state = State { conditions: object.conditions(), is_suspended: false };
                    samples.add(&COMMON, &state, &labels(&kind, &key));
                }
            }
        }));
    }

    pub(crate) fn count_pass(&self, kind: &str, key: &Key, took: Duration) {
        self.durations.get_or_create(&labels(kind, key)).observe(took.as_secs_f64());
    }

    pub(crate) fn count_recovery(&self, kind: &str, took: Duration) {
        self.times_to_ready.get_or_create(&[("kind", kind.to_owned())]).observe(took.as_secs_f64());
    }

    pub(crate) fn forget(&self, kind: &str, key: &Key) {
        self.durations.remove(&labels(kind, key));
    }
}

fn labels(kind: &str, key: &Key) -> Labels {
    [("kind", kind.to_owned()), ("name", key.name.clone()), ("namespace", key.namespace.clone())]
}

/// The values of one scrape, grouped by gauge, since the text format needs each gauge's lines together.
#[derive(Default)]
struct Samples(std::collections::BTreeMap<(&'static str, &'static str), Vec<(Labels, i64)>>);

impl Samples {
    /// A gauge is listed even while there is no object, so that its name can be looked up.
    fn declare<T>(&mut self, gauges: &[Gauge<T>]) {
        gauges.iter().for_each(|it| _ = self.0.entry((it.name, it.help)).or_default());
    }

    fn add<T>(&mut self, gauges: &[Gauge<T>], object: &T, labels: &Labels) {
        for Gauge { name, help, read } in gauges {
            self.0.entry((name, help)).or_default().push((labels.clone(), read(object)));
        }
    }
}

type Sampler = Box<dyn Fn(&mut Samples) + Send>;

/// One for each kind.
#[derive(Clone, Default)]
struct Samplers(Arc<Mutex<Vec<Sampler>>>);

impl fmt::Debug for Samplers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Samplers")
    }
}

impl Collector for Samplers {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut samples = Samples::default();
        self.0.lock().iter().for_each(|sample| sample(&mut samples));
        for ((name, help), values) in samples.0 {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in values {
                family.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
        Ok(())
    }
}
