//! Runs a revision's test hooks. It makes no new revision.

use std::collections::BTreeMap;

use pawl_api::helm::TestHookStatus;
use pawl_chart::HookEvent;

use super::{ActionContext, ActionError};
use crate::snapshot;
use crate::storage::{Hook, HookRun, Revision};

pub(crate) struct TestRun {
    pub(crate) results: BTreeMap<String, TestHookStatus>,
    pub(crate) failure: Option<String>,
}

impl ActionContext<'_> {
    pub(crate) async fn test(&mut self, mut revision: Revision) -> Result<TestRun, ActionError> {
        let release = self.release.clone();
        let is_chosen = |hook: &Hook| {
            hook.events.contains(&HookEvent::Test) && release.spec.test.selects(&hook.name)
        };
        if !revision.journal.hooks.contains_key(&HookEvent::Test.to_string()) {
            // No test run is in the journal, so any stored results come from `helm test`. Clear them.
            revision
                .hooks
                .iter_mut()
                .filter(|hook| is_chosen(hook))
                .for_each(|hook| hook.last_run = HookRun::default());
        }
        let timeout = release.spec.timeout_or(release.spec.test.timeout);
        let failure = match self.run_hooks(&mut revision, HookEvent::Test, is_chosen, timeout).await
        {
            Ok(()) => None,
            Err(ActionError::Failed(cause)) => Some(cause),
            Err(other) => return Err(other),
        };
        let chosen = revision.hooks.iter().filter(|hook| is_chosen(hook));
        Ok(TestRun {
            results: chosen.map(|hook| (hook.name.clone(), snapshot::test_result(hook))).collect(),
            failure,
        })
    }
}
