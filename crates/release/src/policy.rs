//! Reads a HelmRelease's spec and annotations into the rules that the state machine follows.

use std::time::Duration;

use kube::ResourceExt;
use pawl_api::helm::{
    self, FailureStrategy, HelmRelease, INSTALL_RETRY, RECREATE, REMOVE_EXTRA_FIELDS,
    RemediationStrategy,
};
use pawl_base::ReconcileError;
use pawl_controller::Gates;

use super::decide::{PerAction, Remediation, Retry, Strategy};

const DEFAULT_RETRY_INTERVAL: pawl_api::Duration = pawl_api::Duration::from_secs(300);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub(crate) strategies: PerAction<Strategy>,
    pub(crate) ignores_test_failures: PerAction<bool>,
    pub(crate) recreates: bool,
    pub(crate) removes_extra_fields: bool,
}

impl Policy {
    pub(crate) fn of(release: &HelmRelease, gates: Gates) -> Result<Self, ReconcileError> {
        let (install, upgrade, test) =
            (&release.spec.install, &release.spec.upgrade, &release.spec.test);
        let reinstall = switch(release, INSTALL_RETRY, "reinstall", "upgrade")?;
        let retry = |strategy: &Option<FailureStrategy>, reinstall| {
            let interval = match strategy {
                Some(strategy) => strategy.retry_interval()?,
                None => gates.default_to_retry_on_failure.then_some(DEFAULT_RETRY_INTERVAL)?,
            };
            // Times in a status have whole seconds, and a retry never comes at once.
            let seconds = interval.get().as_millis().div_ceil(1000).max(1);
            Some(Strategy::Retry(Retry {
                interval: Duration::from_secs(seconds as u64),
                reinstall,
            }))
        };
        let remediate = |settings: &helm::Remediation, by, last_by_default| {
            Strategy::Remediate(Remediation {
                retries: settings.retries.try_into().ok(),
                last_failure_too: settings.remediate_last_failure.unwrap_or(last_by_default),
                by,
            })
        };
        let (attempts, by) =
            (&upgrade.remediation.attempts, upgrade.remediation.strategy.unwrap_or_default());
        Ok(Self {
            strategies: PerAction {
                install: retry(&install.strategy, reinstall).unwrap_or(remediate(
                    &install.remediation,
                    RemediationStrategy::Uninstall,
                    false,
                )),
                upgrade: retry(&upgrade.strategy, false).unwrap_or(remediate(
                    attempts,
                    by,
                    attempts.retries > 0,
                )),
            },
            ignores_test_failures: PerAction {
                install: install.remediation.ignore_test_failures.unwrap_or(test.ignore_failures),
                upgrade: attempts.ignore_test_failures.unwrap_or(test.ignore_failures),
            },
            recreates: switch(release, RECREATE, "enabled", "disabled")?,
            removes_extra_fields: switch(release, REMOVE_EXTRA_FIELDS, "enabled", "disabled")?,
        })
    }
}

/// Reads an on/off annotation. A misspelt value is an error, not the default.
fn switch(
    release: &HelmRelease,
    annotation: &str,
    on: &str,
    off: &str,
) -> Result<bool, ReconcileError> {
    match release.annotations().get(annotation).map_or(off, String::as_str) {
        value if value == on || value == off => Ok(value == on),
        other => Err(ReconcileError::stalled(
            "InvalidAnnotation",
            format!("the annotation {annotation} is {other:?}; it must be {on} or {off}"),
        )),
    }
}
