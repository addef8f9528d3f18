//! Random histories of some objects, with outages and restarts, against what a reader of the channel must see.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ObjectReference;
use pawl_api::meta::ConditionStatus::{self, False, True, Unknown};
use pawl_controller::{Background, ConditionType, Conditions, Options};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::*;
use crate::notice::Role;

#[derive(Clone, Debug)]
enum Step {
    Observe(usize, ConditionStatus),
    Deliver,
    Restart,
}

/// A controller, what its cluster keeps, and what its Provider has been sent.
struct Model {
    dispatcher: Dispatcher,
    statuses: BTreeMap<usize, ConditionStatus>,
    /// By object, whether each message was of a failure.
    sent: BTreeMap<String, Vec<bool>>,
}

fn provider() -> Key {
    Key::new("shop", "chat")
}

fn dispatcher(saved: Ledger) -> Dispatcher {
    let spec = json!({ "providerRef": { "name": "chat" }, "eventSources": [{ "kind": "Bucket", "name": "*" }] });
    let alert = serde_json::from_value(
        json!({ "metadata": { "namespace": "shop", "name": "all", "uid": "0" }, "spec": spec }),
    );
    let mut dispatcher = Dispatcher::default();
    dispatcher.subscribe(
        Rule::new(Arc::new(alert.unwrap()), &Options::default()).0,
        Audience::Of(ProviderType::Slack),
        saved,
    );
    dispatcher
}

impl Model {
    fn new() -> Self {
        Self {
            dispatcher: dispatcher(Ledger::default()),
            statuses: BTreeMap::new(),
            sent: BTreeMap::new(),
        }
    }

    fn observe(&mut self, object: usize, status: ConditionStatus) {
        let (name, mut conditions) = (Some(object.to_string()), Vec::new());
        Conditions { list: &mut conditions, generation: 1, now: jiff::Timestamp::UNIX_EPOCH }.set(
            ConditionType::Ready,
            status,
            "Why",
            "because",
        );
        let reference = ObjectReference {
            kind: Some("Bucket".into()),
            namespace: Some("shop".into()),
            uid: name.clone(),
            name,
            ..Default::default()
        };
        self.statuses.insert(object, status);
        self.dispatcher.observed(Observation {
            involved: Involved { reference, labels: BTreeMap::new(), reporter: "test" },
            annotations: BTreeMap::new(),
            conditions,
            is_suspended: false,
            background: Background::default(),
            began: Instant::now(),
        });
    }

    fn deliver(&mut self) -> bool {
        let Some((_, notices)) = self.dispatcher.due(&provider()) else { return false };
        self.sent
            .entry(notices[0].name().to_owned())
            .or_default()
            .push(matches!(notices[0].role, Role::Opens { .. }));
        self.dispatcher.finish(&provider(), Outcome::Delivered);
        true
    }

    fn restart(&mut self) {
        let saved = self.dispatcher.subscriptions.values().next().unwrap().delivered.to_string();
        self.dispatcher = dispatcher(Ledger::read(&saved));
        self.statuses.clone().into_iter().for_each(|(object, status)| self.observe(object, status));
    }
}

fn step() -> impl Strategy<Value = Step> {
    let observe = (0..3_usize, prop::sample::select(vec![True, False, Unknown]))
        .prop_map(|(object, status)| Step::Observe(object, status));
    prop_oneof![5 => observe, 3 => Just(Step::Deliver), 1 => Just(Step::Restart)]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(20), failure_persistence: None, ..Config::default() })]

    #[test]
    fn failures_and_their_ends_alternate_and_the_last_one_is_true(steps in prop::collection::vec(step(), 0..60)) {
        let mut model = Model::new();
        for step in steps {
            match step {
                Step::Observe(object, status) => model.observe(object, status),
                Step::Deliver => _ = model.deliver(),
                Step::Restart => model.restart(),
            }
        }
        while model.deliver() {}
        for (object, status) in &model.statuses {
            let sent = model.sent.get(&object.to_string()).cloned().unwrap_or_default();
            prop_assert!(sent.iter().enumerate().all(|(at, is_failure)| *is_failure == (at % 2 == 0)), "{sent:?}");
            prop_assert!(*status == Unknown || (*status == False) == (sent.last() == Some(&true)), "{status} after {sent:?}");
        }
    }
}

#[test]
fn more_failures_than_the_outbox_holds_all_arrive() {
    let (mut model, count) = (Model::new(), 2 * MOST_WAITING + 1);
    (0..count).for_each(|object| model.observe(object, False));
    while model.deliver() {
        assert!(model.dispatcher.outboxes[&provider()].waiting.len() <= MOST_WAITING);
    }
    assert_eq!(Vec::from_iter(model.sent.into_values()), vec![[true]; count]);
}
