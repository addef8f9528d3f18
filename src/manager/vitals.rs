//! The metrics that are read off the objects at each scrape.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use pawl_api::helm::HelmRelease;
use pawl_api::meta::ConditionStatus;
use pawl_api::rollout::RolloutPolicy;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use serde::Serialize;
use serde_json::Value;

use crate::release::Outline;
use crate::runtime::Key;
use crate::runtime::conditions::Kind;
use crate::runtime::store::{Store, Stored};

/// An object as far as metrics go.
struct Sample {
    kind: String,
    key: Key,
    conditions: Vec<pawl_api::meta::Condition>,
    is_suspended: bool,
    /// Of a HelmRelease.
    failures: Option<i64>,
}

type Reading = fn(&Sample) -> Option<i64>;

const GAUGES: [(&str, &str, Reading); 7] = [
    ("pawl_resource_ready", "Whether Ready is True", |it| {
        Some(Kind::Ready.holds(&it.conditions).into())
    }),
    ("pawl_resource_stalled", "Whether it waits for a person", |it| {
        Some(Kind::Stalled.holds(&it.conditions).into())
    }),
    ("pawl_resource_held", "Whether a deletion is held", |it| {
        Some(Kind::Held.holds(&it.conditions).into())
    }),
    ("pawl_resource_suspended", "Whether it is suspended", |it| Some(it.is_suspended.into())),
    (
        "pawl_release_failed_attempts",
        "Failed installs and upgrades with the present inputs",
        |it| it.failures,
    ),
    ("pawl_release_retrying", "Whether it waits under RetryOnFailure", |it| {
        it.failures.map(|_| Kind::Retrying.holds(&it.conditions).into())
    }),
    ("pawl_rollout_blocked", "Whether a RolloutPolicy cannot go on", |it| {
        let ready = Kind::Ready.find(&it.conditions).map(|ready| ready.status);
        let is_policy = it.kind == <RolloutPolicy as kube::Resource>::kind(&());
        is_policy.then_some((ready == Some(ConditionStatus::False)).into())
    }),
];

type Sampler = Box<dyn Fn() -> Vec<Sample> + Send>;

#[derive(Clone, Default)]
pub(super) struct Vitals(Arc<Mutex<Vec<Sampler>>>);

impl Vitals {
    /// Only the objects that this process reconciles are reported.
    pub(super) fn add<K: Stored + Serialize>(&self, store: &Arc<Store<K>>) {
        let store = store.clone();
        let sample = |object: &Arc<K>| {
            let mut json = serde_json::to_value(&**object).ok()?;
            let (kind, mut status) = (K::kind(&()).into_owned(), json["status"].take());
            let release = (&**object as &dyn Any).downcast_ref::<HelmRelease>();
            // An OCI HelmRepository is never reconciled.
            (json["spec"]["type"] != "oci").then(|| Sample {
                failures: release.map(|it| Outline::of(it).failures),
                conditions: serde_json::from_value(status["conditions"].take()).unwrap_or_default(),
                is_suspended: json["spec"]["suspend"] == Value::Bool(true),
                key: Key::of(&**object),
                kind,
            })
        };
        self.0.lock().push(Box::new(move || {
            let unreadable = store.unreadable().into_iter().map(|it| Sample {
                kind: K::kind(&()).into_owned(),
                key: Key::of(&it.head),
                conditions: serde_json::from_value(it.status["conditions"].clone())
                    .unwrap_or_default(),
                is_suspended: false,
                failures: None,
            });
            let unreadable = unreadable.filter(|it| store.is_own_unreadable(&it.key));
            store
                .filter(|it| store.is_ours(it))
                .iter()
                .filter_map(sample)
                .chain(unreadable)
                .collect()
        }));
    }
}

impl fmt::Debug for Vitals {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Vitals")
    }
}

impl Collector for Vitals {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let samples: Vec<Sample> = self.0.lock().iter().flat_map(|sampler| sampler()).collect();
        for (name, help, read) in GAUGES {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (sample, value) in samples.iter().filter_map(|sample| Some((sample, read(sample)?)))
            {
                let labels = [
                    ("kind", &*sample.kind),
                    ("name", &sample.key.name),
                    ("namespace", &sample.key.namespace),
                ];
                family.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
        let tasks =
            tokio::runtime::Handle::try_current().map_or(0, |it| it.metrics().num_alive_tasks());
        let mut gauge = encoder.encode_descriptor(
            "pawl_tasks",
            "Tasks in the process",
            None,
            MetricType::Gauge,
        )?;
        gauge.encode_gauge(&i64::try_from(tasks).unwrap_or(i64::MAX))
    }
}
