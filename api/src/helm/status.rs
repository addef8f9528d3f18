//! What the controller reports about a release, and all that it remembers.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::meta::{Condition, Time};

resource_parts! {
    /// The state of the release.
    pub struct HelmReleaseStatus {
        /// The last generation that was reconciled to an end.
        pub observed_generation: i64,
        /// The digest of the postRenderers that were last released.
        pub observed_post_renderers_digest: Option<String>,
        /// The digest of the commonMetadata that was last released.
        pub observed_common_metadata_digest: Option<String>,
        /// The generation of the last attempt.
        pub last_attempted_generation: i64,
        /// Ready, Released, TestSuccess, Remediated, Drifted, and while they hold Reconciling, Retrying and Stalled.
        pub conditions: Vec<Condition>,
        /// The HelmChart that was created from spec.chart, as NAMESPACE/NAME.
        pub helm_chart: Option<String>,
        /// The namespace that holds the release's Secrets.
        #[schemars(length(min = 1, max = 63))]
        pub storage_namespace: Option<String>,
        /// Recent revisions, newest first.
        pub history: Vec<Snapshot>,
        /// The objects of the release.
        pub inventory: Option<Inventory>,
        /// Whether the last attempt was an install or an upgrade.
        pub last_attempted_release_action: Option<ReleaseAction>,
        /// How long the last attempt took.
        pub last_attempted_release_action_duration: Option<String>,
        /// Failed actions of any kind, since the spec, chart or values last changed.
        pub failures: i64,
        /// Failed attempts that count against the install's retries.
        pub install_failures: i64,
        /// Failed attempts that count against the upgrade's retries.
        pub upgrade_failures: i64,
        /// The chart version of the last attempt.
        pub last_attempted_revision: Option<String>,
        /// The OCI digest of the last attempt's chart.
        pub last_attempted_revision_digest: Option<String>,
        /// Left by old controllers; see lastAttemptedConfigDigest.
        pub last_attempted_values_checksum: Option<String>,
        /// Left by old controllers; see history.
        pub last_release_revision: Option<i64>,
        /// The digest of the last attempt's values.
        pub last_attempted_config_digest: Option<String>,
        /// The last value of the requestedAt annotation that was acted on.
        pub last_handled_reconcile_at: Option<String>,
        /// The last value of the forceAt annotation that was seen.
        pub last_handled_force_at: Option<String>,
        /// The last value of the resetAt annotation that was seen.
        pub last_handled_reset_at: Option<String>,
    }

    /// The result of one test.
    pub struct TestHookStatus {
        /// When it began.
        pub last_started: Option<Time>,
        /// When it ended.
        pub last_completed: Option<Time>,
        /// Succeeded or Failed; absent if it did not run.
        pub phase: Option<String>,
    }
}

/// A summary of one revision in Helm's storage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    /// The method by which digest was computed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub api_version: Option<String>,
    /// The hash of the stored revision.
    pub digest: String,
    /// The release's name.
    pub name: String,
    /// The release's namespace.
    pub namespace: String,
    /// The revision's number.
    pub version: i64,
    /// Helm's status for it, such as deployed or failed.
    pub status: String,
    /// What made it: install, upgrade, rollback, uninstall or uninstall-remediation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub action: Option<String>,
    /// The chart's name.
    pub chart_name: String,
    /// The chart's version.
    pub chart_version: String,
    /// The chart's appVersion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub app_version: Option<String>,
    /// The hash of the values, without the chart's defaults.
    pub config_digest: String,
    /// When the release's first revision was made.
    pub first_deployed: Time,
    /// When this revision was made.
    pub last_deployed: Time,
    /// When it was uninstalled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted: Option<Time>,
    /// Test results by hook name. Present, even if empty, once the tests have run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test_hooks: Option<BTreeMap<String, TestHookStatus>>,
    /// The digest of the chart's OCI manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oci_digest: Option<String>,
}

/// The objects that were applied, hooks aside.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Inventory {
    /// One for each object.
    pub entries: Vec<InventoryEntry>,
}

/// One object that was applied.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct InventoryEntry {
    /// NAMESPACE_NAME_GROUP_KIND.
    pub id: String,
    /// The API version, without the group.
    pub v: String,
}

choices! {
    /// An action that renders the chart.
    #[serde(rename_all = "lowercase")]
    pub enum ReleaseAction {
        /// An install.
        #[default]
        Install,
        /// An upgrade.
        Upgrade,
    }
}
