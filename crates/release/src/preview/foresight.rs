//! What a render alone tells of an action: its hooks, and what the chart draws at random. No I/O.

use pawl_api::helm::HelmReleaseSpec;
use pawl_chart::{HookEvent, Host, HostError};
use pawl_cluster::Object;
use serde_json::Value;

use crate::storage::{Action, Hook};

/// A phrase for each hook that the action runs.
pub(crate) fn hooks_run(hooks: &[Hook], action: Action, spec: &HelmReleaseSpec) -> Vec<String> {
    let skip = match action {
        Action::Install => spec.install.checks.skip,
        Action::Upgrade => spec.upgrade.checks.skip,
        Action::Rollback => spec.rollback.skip,
    };
    let events = <[_; 2]>::from(action.hook_events()).into_iter().filter(|_| !skip.disable_hooks);
    let events = events.chain(spec.test.enable.then_some(HookEvent::Test));
    let of_event = |event: HookEvent| {
        let found = Vec::from_iter(hooks.iter().filter(|hook| hook.events.contains(&event)));
        // A Job often comes with a ServiceAccount and its roles, which would bury it.
        let is_run = |hook: &&Hook| matches!(&*hook.kind, "Job" | "Pod");
        let has_any = found.iter().any(is_run);
        let named = found.into_iter().filter(move |hook| !has_any || is_run(hook));
        named.map(move |hook| format!("runs {} as a {event} hook", hook.id()))
    };
    events.flat_map(of_event).collect()
}

/// The host of a second render, in which what the chart takes from the clock differs too.
pub(crate) struct Later(pub(crate) Box<dyn Host + Send>);

impl Host for Later {
    fn lookup(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>, HostError> {
        self.0.lookup(api_version, kind, namespace, name)
    }

    fn fetch_schema(&self, url: &str) -> Result<Vec<u8>, HostError> {
        self.0.fetch_schema(url)
    }

    fn resolves_names(&self) -> bool {
        self.0.resolves_names()
    }

    /// Both the minute and the second differ.
    fn seconds_ahead(&self) -> u16 {
        90
    }
}

/// Marks in `state` whatever differs between `object` and its counterpart in the second render.
pub(crate) fn mark_random(state: &mut Value, object: &Object, second: &[Object], mark: &str) {
    if let Some(again) = second.iter().find(|it| it.id.identity() == object.id.identity()) {
        pawl_plan::random::mark(state, (object.body(), again.body()), mark);
    }
}
