//! The options of each Helm action, and what happens when one fails.

use crate::Duration;

resource_parts! {
    /// How to install.
    pub struct Install {
        /// The limit for each hook and each wait. Default: the release's timeout.
        pub timeout: Option<Duration>,
        /// What to do about failures, until the release has succeeded once.
        pub strategy: Option<FailureStrategy>,
        /// The settings of RemediateOnFailure, which uninstalls between attempts.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pub remediation: Remediation,
        /// What an install and an upgrade have in common.
        #[serde(flatten)]
        pub checks: Checks,
        /// Reuse the name of an uninstalled release whose history was kept. pawl always does.
        pub replace: bool,
        /// An older way to write `crds: Skip`.
        #[serde(rename = "skipCRDs")]
        pub skip_crds: bool,
        /// What to do with the chart's crds folder. Default: Create.
        pub crds: Option<CrdPolicy>,
        /// Create targetNamespace if it is missing. An uninstall leaves it.
        pub create_namespace: bool,
        /// Whether to apply server-side. pawl always does.
        pub server_side_apply: Option<bool>,
    }

    /// How to upgrade.
    pub struct Upgrade {
        /// The limit for each hook and each wait. Default: the release's timeout.
        pub timeout: Option<Duration>,
        /// What to do about failures, once the release has succeeded.
        pub strategy: Option<FailureStrategy>,
        /// The settings of RemediateOnFailure.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pub remediation: UpgradeRemediation,
        /// What an install and an upgrade have in common.
        #[serde(flatten)]
        pub checks: Checks,
        /// Replace objects under client-side apply. It has no effect on server-side apply.
        pub force: bool,
        /// Merge the values over those of the last revision, instead of replacing them.
        pub preserve_values: bool,
        /// When the upgrade fails, delete the objects that it created.
        pub cleanup_on_fail: bool,
        /// What to do with the chart's crds folder. Default: Create.
        pub crds: Option<CrdPolicy>,
        /// Whether to apply server-side. pawl always does.
        pub server_side_apply: Option<ServerSideApply>,
        /// What a new chart name leads to. Default: Reinstall.
        pub chart_name_change_strategy: Option<ChartNameChange>,
    }

    /// The safeguards of an install or upgrade that can be switched off.
    pub struct Checks {
        /// The steps to leave out.
        #[serde(flatten)]
        pub skip: SkippedSteps,
        /// Fail, instead of taking over an object that exists and belongs to no or another release.
        pub disable_take_ownership: bool,
        /// Do not ask the API server to refuse unknown fields.
        #[serde(rename = "disableOpenAPIValidation")]
        pub disable_open_api_validation: bool,
        /// Do not check the values against the chart's values.schema.json.
        pub disable_schema_validation: bool,
    }

    /// The steps that an install, an upgrade or a rollback can leave out.
    #[derive(Copy)]
    pub struct SkippedSteps {
        /// Do not wait for the objects to be healthy.
        pub disable_wait: bool,
        /// Do not wait for Jobs to complete. Hooks are always awaited.
        pub disable_wait_for_jobs: bool,
        /// Run no hooks.
        pub disable_hooks: bool,
    }

    /// What to do about a failure.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.retryInterval) || self.name == 'RetryOnFailure'",
        "message": "retryInterval needs the name RetryOnFailure",
    }]))]
    pub struct FailureStrategy {
        /// RemediateOnFailure undoes a failure; RetryOnFailure leaves it and tries again.
        pub name: StrategyName,
        /// The time from the end of a failed attempt to the next. Default: 5m.
        pub retry_interval: Option<Duration>,
    }

    /// How often to try, and whether to undo the last try.
    pub struct Remediation {
        /// How many more attempts follow the first; negative for no end. Default: 0.
        pub retries: i64,
        /// Do not count a failed test as a failure. Default: test.ignoreFailures.
        pub ignore_test_failures: Option<bool>,
        /// Also undo the last attempt. Default: only for an upgrade with retries above 0.
        pub remediate_last_failure: Option<bool>,
    }

    /// How a failed upgrade is undone.
    pub struct UpgradeRemediation {
        /// How often to try.
        #[serde(flatten)]
        pub attempts: Remediation,
        /// Roll back (default) or uninstall.
        pub strategy: Option<RemediationStrategy>,
    }

    /// Whether and how to run the chart's tests.
    pub struct Test {
        /// Run the test hooks after each install and upgrade.
        pub enable: bool,
        /// The limit for each test. Default: the release's timeout.
        pub timeout: Option<Duration>,
        /// Report a failed test, but stay Ready.
        pub ignore_failures: bool,
        /// Which tests to run. Default: all.
        pub filters: Vec<TestFilter>,
    }

    /// Names a test to run or to leave out.
    pub struct TestFilter {
        /// The test hook's name.
        #[schemars(length(min = 1, max = 253))]
        pub name: String,
        /// Leave it out.
        pub exclude: bool,
    }

    /// How to roll back.
    pub struct Rollback {
        /// The limit for each hook and each wait. Default: the release's timeout.
        pub timeout: Option<Duration>,
        /// The steps to leave out.
        #[serde(flatten)]
        pub skip: SkippedSteps,
        /// Restart pods. Helm 4 dropped this, and it has no effect.
        pub recreate: bool,
        /// Replace objects under client-side apply. It has no effect on server-side apply.
        pub force: bool,
        /// When the rollback fails, delete the objects that it created.
        pub cleanup_on_fail: bool,
        /// Whether to apply server-side. pawl always does.
        pub server_side_apply: Option<ServerSideApply>,
    }

    /// How to uninstall.
    pub struct Uninstall {
        /// The limit for each hook and each wait. Default: the release's timeout.
        pub timeout: Option<Duration>,
        /// Run no hooks.
        pub disable_hooks: bool,
        /// Keep the revisions in Helm's storage.
        pub keep_history: bool,
        /// Do not wait for the objects to be gone.
        pub disable_wait: bool,
        /// What happens to the dependents of a deleted object.
        #[serde(default)]
        pub deletion_propagation: Propagation,
    }
}

choices! {
    /// A way to handle failure.
    pub enum StrategyName {
        /// Roll back or uninstall.
        #[default]
        RemediateOnFailure,
        /// Leave it, and upgrade again at a fixed interval.
        RetryOnFailure,
    }

    /// A way to undo a failed upgrade.
    #[serde(rename_all = "lowercase")]
    pub enum RemediationStrategy {
        /// Go back to the last good revision.
        #[default]
        Rollback,
        /// Uninstall, then install afresh.
        Uninstall,
    }

    /// What to do with a chart's CRDs. They are never deleted.
    pub enum CrdPolicy {
        /// Nothing.
        Skip,
        /// Create those that are missing.
        #[default]
        Create,
        /// Create or update them.
        CreateReplace,
    }

    /// Whether to apply server-side.
    #[serde(rename_all = "lowercase")]
    pub enum ServerSideApply {
        /// Yes.
        Enabled,
        /// No.
        Disabled,
        /// As the last revision did.
        #[default]
        Auto,
    }

    /// What a new chart name leads to.
    pub enum ChartNameChange {
        /// An upgrade.
        InPlaceUpdate,
        /// An uninstall and an install.
        #[default]
        Reinstall,
    }

    /// What happens to the dependents of a deleted object.
    #[serde(rename_all = "lowercase")]
    pub enum Propagation {
        /// They are deleted after it.
        #[default]
        Background,
        /// They are deleted before it.
        Foreground,
        /// They stay.
        Orphan,
    }
}

impl FailureStrategy {
    /// The time between attempts, if the strategy is RetryOnFailure.
    pub fn retry_interval(&self) -> Option<Duration> {
        (self.name == StrategyName::RetryOnFailure)
            .then(|| self.retry_interval.unwrap_or(Duration::from_secs(300)))
    }
}

impl Install {
    /// `crds`, or its default.
    pub fn crd_policy(&self) -> CrdPolicy {
        self.crds.unwrap_or(if self.skip_crds { CrdPolicy::Skip } else { CrdPolicy::Create })
    }
}

impl Test {
    /// Whether the filters let the test hook with this name run.
    pub fn selects(&self, name: &str) -> bool {
        let mut included = self.filters.iter().filter(|filter| !filter.exclude).peekable();
        !self.filters.iter().any(|filter| filter.exclude && filter.name == name)
            && (included.peek().is_none() || included.any(|filter| filter.name == name))
    }
}
