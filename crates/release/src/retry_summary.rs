//! A summary of a release's failure strategy and retries for people to read, derived from the HelmRelease alone.

use pawl_api::helm::{HelmRelease, ReleaseAction, StrategyName};
use pawl_controller::{ConditionType, Gates};

use super::decide::Strategy;
use super::policy::Policy;

pub struct RetrySummary {
    pub strategy: StrategyName,
    /// Failed attempts since the inputs last changed.
    pub failures: i64,
    /// The time of the next retry, or "stalled" or "-" if there is none.
    pub next_retry: String,
}

impl RetrySummary {
    pub fn of(release: &HelmRelease) -> Self {
        let status = release.status.clone().unwrap_or_default();
        let has_succeeded = status
            .history
            .iter()
            .any(|snapshot| matches!(&*snapshot.status, "deployed" | "superseded"));
        let phase = if has_succeeded && status.install_failures == 0
            || status.upgrade_failures > 0
            || ConditionType::Ready.is_true(&status.conditions)
        {
            ReleaseAction::Upgrade
        } else {
            ReleaseAction::Install
        };
        let retrying = ConditionType::Retrying.find(&status.conditions);
        // Only the controller knows its feature gates, but a scheduled retry implies RetryOnFailure.
        let gates = Gates { default_to_retry_on_failure: retrying.is_some(), ..Gates::default() };
        let retry =
            Policy::of(release, gates).ok().and_then(|policy| match policy.strategies.of(phase) {
                Strategy::Retry(retry) => Some(retry),
                Strategy::Remediate(_) => None,
            });
        Self {
            strategy: if retry.is_some() {
                StrategyName::RetryOnFailure
            } else {
                StrategyName::RemediateOnFailure
            },
            failures: if retry.is_some() {
                status.failures
            } else {
                status.install_failures.saturating_add(status.upgrade_failures)
            },
            next_retry: match retry.zip(retrying) {
                _ if ConditionType::Stalled.is_true(&status.conditions) => "stalled".to_owned(),
                Some((retry, retrying)) if !release.spec.suspend => {
                    retry.due(retrying.last_transition_time.0).to_string()
                }
                _ => "-".to_owned(),
            },
        }
    }
}
