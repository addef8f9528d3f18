//! The summaries of revisions in a HelmRelease's status, with the digests that Flux verifies.

use std::collections::BTreeMap;

use jiff::Timestamp;
use pawl_api::helm::{Snapshot, TestHookStatus};
use pawl_api::meta::{Time, whole_seconds};
use pawl_base::digest;
use pawl_chart::{HookEvent, Metadata, Values};
use pawl_yaml::{KeyOrder, Style};
use serde::Serialize;

use super::storage::{GoTime, Hook, HookPhase, Info, Removal, Revision};

/// The fields that Flux hashes for a snapshot's digest, in Flux's order.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Observation<'a> {
    name: &'a str,
    version: u32,
    info: &'a Info,
    chart_metadata: &'a Metadata,
    config: Option<&'a Values>,
    manifest: &'a str,
    hooks: Option<Vec<&'a Hook>>,
    namespace: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    oci_digest: Option<&'a str>,
}

/// `earlier` is an older snapshot of the same revision. It supplies what Helm does not store, such as test results.
pub(crate) fn of(revision: &Revision, earlier: Option<&Snapshot>) -> Snapshot {
    let (info, metadata, attempt) =
        (&revision.info, &*revision.chart.metadata, revision.journal.attempt.as_ref());
    let oci_digest =
        attempt.map_or_else(|| earlier?.oci_digest.clone(), |attempt| attempt.oci_digest.clone());
    let hooks: Vec<&Hook> =
        revision.hooks.iter().filter(|hook| !hook.events.contains(&HookEvent::Test)).collect();
    let observation = Observation {
        name: &revision.name,
        version: revision.version,
        info,
        chart_metadata: metadata,
        config: Some(&revision.config).filter(|config| !config.is_empty()),
        manifest: &revision.manifest,
        hooks: Some(hooks).filter(|hooks| !hooks.is_empty()),
        namespace: &revision.namespace,
        oci_digest: oci_digest.as_deref(),
    };
    let action = match (revision.journal.removal, attempt) {
        (Some(Removal::Remediation), _) => Some("uninstall-remediation".to_owned()),
        (Some(Removal::Unwanted), _) => Some("uninstall".to_owned()),
        (None, Some(attempt)) => Some(attempt.action.to_string()),
        (None, None) => earlier.and_then(|earlier| earlier.action.clone()),
    };
    Snapshot {
        api_version: Some("v2".to_owned()),
        digest: digest::of_json(&observation),
        name: revision.name.clone(),
        namespace: revision.namespace.clone(),
        version: revision.version.into(),
        status: info.status.to_string(),
        action,
        chart_name: metadata.name.clone(),
        chart_version: metadata.version.clone(),
        app_version: Some(metadata.app_version.clone()).filter(|version| !version.is_empty()),
        config_digest: config_digest(&revision.config),
        first_deployed: time(&info.first_deployed).unwrap_or(Time(Timestamp::UNIX_EPOCH)),
        last_deployed: time(&info.last_deployed).unwrap_or(Time(Timestamp::UNIX_EPOCH)),
        deleted: time(&info.deleted),
        test_hooks: earlier.and_then(|earlier| earlier.test_hooks.clone()),
        oci_digest,
    }
}

/// Revision numbers restart after an uninstall, so the deployment time is compared too.
pub(crate) fn is_of(snapshot: &Snapshot, revision: &Revision) -> bool {
    snapshot.version == i64::from(revision.version)
        && time(&revision.info.last_deployed).is_none_or(|time| time == snapshot.last_deployed)
}

pub(crate) fn has_failed_test(snapshot: &Snapshot) -> bool {
    snapshot
        .test_hooks
        .iter()
        .flat_map(BTreeMap::values)
        .any(|test| test.phase.as_deref() == Some("Failed"))
}

pub(crate) fn test_result(hook: &Hook) -> TestHookStatus {
    let mut result = TestHookStatus::default();
    result.last_started = time(&hook.last_run.started_at);
    result.last_completed = time(&hook.last_run.completed_at);
    result.phase = Some(hook.last_run.phase)
        .filter(|phase| *phase != HookPhase::NotRun)
        .map(|phase| format!("{phase:?}"));
    result
}

/// Flux's digest of a user's values.
pub(crate) fn config_digest(values: &Values) -> String {
    let style = Style::default().key_order(KeyOrder::Bytes);
    let yaml = if values.is_empty() {
        String::new()
    } else {
        pawl_yaml::to_string_with(&values.to_json(), style)
    };
    digest::of(yaml.as_bytes())
}

fn time(time: &GoTime) -> Option<Time> {
    time.get().map(whole_seconds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_config_digest_is_the_one_that_flux_reports() {
        for (values, expected) in [
            (
                "replicaCount: 2",
                "sha256:e15c415d62760896bd8bec192a44c5716dc224db9e0fc609b9ac14718f8f9e56",
            ),
            ("{}", "sha256:e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
        ] {
            assert_eq!(config_digest(&Values::from_yaml(values.as_bytes()).unwrap()), expected);
        }
    }
}
