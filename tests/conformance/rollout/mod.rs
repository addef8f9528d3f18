//! RolloutPolicies, over real pods and real etcd.

mod bad_input;
mod draining;
mod etcd;
mod faults;
mod gateway;
mod handing_over;
mod hazards;
mod quorum;
mod trace;
mod witness;

use serde_json::{Value, json};

use crate::support::{Resource, World, eventually, yaml};

const KIND: &str = "RolloutPolicy";
const ON_DELETE: &str = r#"{"type":"OnDelete"}"#;

fn policy(name: &str, kind: &str, target: &str, spec: &str) -> Value {
    let mut spec = yaml(spec);
    spec["targetRef"] = json!({ "kind": kind, "name": target });
    json!({ "apiVersion": "pawl.dev/v1alpha1", "kind": KIND, "metadata": { "name": name }, "spec": spec })
}

fn is_ready(pod: &Value) -> bool {
    pod["metadata"]["deletionTimestamp"].is_null()
        && Resource(pod.clone()).condition("Ready")["status"] == "True"
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn ordinal(pod: &str) -> usize {
    pod.rsplit('-').next().unwrap().parse().unwrap()
}

impl World {
    /// Creates or replaces the policy that has its target's name.
    #[track_caller]
    fn govern(&self, kind: &str, target: &str, spec: &str) {
        self.try_apply(&policy(target, kind, target, spec)).unwrap();
    }

    /// Waits for a policy's Ready to be such as "True/UpToDate", with these words in its message.
    #[track_caller]
    fn policy_says(&self, name: &str, verdict: &str, words: &str) -> Resource {
        self.until_object(KIND, name, |it| {
            it.status()["observedGeneration"] == it.0["metadata"]["generation"]
                && it.verdict("Ready") == verdict
                && it.message("Ready").contains(words)
        })
    }

    #[track_caller]
    fn policy_event(&self, reason: &str) -> String {
        eventually(&format!("an event {reason}"), || {
            let events = self.list("Event");
            let event = events
                .iter()
                .find(|it| it["involvedObject"]["kind"] == KIND && it["reason"] == reason)?;
            Some(text(&event["message"]).to_owned())
        })
    }

    /// The sum of a series over its labels.
    fn metric(&self, series: &str) -> f64 {
        let page = self.controller.metrics();
        let lines = page.lines().filter(|line| line.starts_with(series));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    /// Lets a policy have two more passes, in which it could do what it must not.
    fn prod(&self, name: &str) {
        let series =
            format!(r#"gotk_reconcile_duration_seconds_count{{kind="{KIND}",name="{name}","#);
        for _ in 0..2 {
            let before = self.metric(&series);
            self.patch(
                KIND,
                name,
                &format!("metadata: {{annotations: {{prod: '{}'}}}}", jiff::Timestamp::now()),
            );
            eventually("another pass", || (self.metric(&series) > before).then_some(()));
        }
    }
}
