//! A dry run that stops an upgrade which can never succeed, before anything has changed.

use std::collections::HashMap;

use pawl_api::helm::CrdPolicy;
use pawl_cluster::{ApplyOptions, Object, can_recreate};
use pawl_prune::hold::Pending;
use pawl_prune::{Clearance, Recreation, marks};

use super::{ActionContext, ActionError};
use crate::inputs::Inputs;
use crate::storage::Status;

impl ActionContext<'_> {
    /// Only an invalid object stops the upgrade. Quota, webhook and outage errors are left to the real attempt.
    pub(super) async fn preflight(
        &mut self,
        objects: &[Object],
        has_pre_hooks: bool,
        inputs: &Inputs,
    ) -> Result<(), ActionError> {
        let deployed =
            match self.history.newest().filter(|newest| newest.info.status == Status::Deployed) {
                Some(deployed) => self.objects_in(&deployed.manifest).await?,
                None => Vec::new(),
            };
        let deployed: HashMap<_, _> =
            deployed.iter().map(|object| (object.id.identity(), object.body())).collect();
        let changed: Vec<&Object> = objects
            .iter()
            .filter(|object| deployed.get(&object.id.identity()) != Some(&object.body()))
            .collect();

        let lenient = inputs.release.spec.upgrade.checks.disable_open_api_validation;
        let (mut sweep, mut held) = (self.sweep(), Pending::default());
        for object in &changed {
            let (id, mut marked) = (&object.id, (*object).clone());
            marks::mark_for_release(&mut marked, self.target());
            let fault =
                match self.cluster.apply(&marked, ApplyOptions { dry_run: true, lenient }).await {
                    Err(error) if inputs.policy.recreates && can_recreate(id, &error) => sweep
                        .may_recreate(&marked, Recreation::InPlace)
                        .await
                        .map(|clearance| {
                            if let Clearance::Held(pending) = clearance {
                                held.add(pending);
                            }
                        })
                        .err(),
                    result => result.err(),
                };
            let Some(fault) = fault.filter(pawl_cluster::Error::is_invalid_object) else {
                continue;
            };
            let problem = self.describe_refusal(&marked, &fault).await;
            let is_prepared_by = |other: &&Object| {
                other.defines(id)
                    || (other.id.group_kind() == ("", "Namespace") && other.id.name == id.namespace)
            };
            if !has_pre_hooks && !changed.iter().any(is_prepared_by) {
                let replaces = inputs.release.spec.upgrade.crds == Some(CrdPolicy::CreateReplace);
                let crds = if replaces { ", but for the chart's crds folder" } else { "" };
                return Err(ActionError::Failed(format!(
                    "a dry run shows that {problem}. Nothing was changed{crds}"
                )));
            }
            self.warn("DryRunFailed", format!("going ahead, since earlier steps of the upgrade may fix it, but a dry run shows that {problem}"));
        }
        // One held recreation holds the whole upgrade, since a partly applied revision would not match the chart.
        self.stop_for(held)
    }

    /// Describes an API server rejection, with hints on which field caused it and how to fix it.
    pub(crate) async fn describe_refusal(
        &self,
        object: &Object,
        error: &pawl_cluster::Error,
    ) -> String {
        let (id, mut hints) = (&object.id, Vec::new());
        if error.is_immutable_field() {
            if id.group_kind() == ("apps", "StatefulSet")
                && let Ok(Some(live)) = self.cluster.find(id).await
            {
                let fixed =
                    ["selector", "serviceName", "volumeClaimTemplates", "podManagementPolicy"];
                let differing = fixed.iter().filter(|field| {
                    !is_within(&object.body()["spec"][field], &live["spec"][field])
                });
                hints.extend(differing.map(|field| format!("spec.{field} changed")));
            }
            if can_recreate(id, error) {
                hints.push(
                    "the annotation `pawl.dev/recreate: enabled` lets pawl delete and recreate it"
                        .to_owned(),
                );
            }
        }
        let message = error.to_string();
        let tracks_digest = |word: &str| {
            word.split_once('+').is_some_and(|(_, build)| {
                build.len() == 12 && build.bytes().all(|b| b.is_ascii_hexdigit())
            })
        };
        if message.contains("labels") && message.split('"').any(tracks_digest) {
            hints.push(
                "the +digest suffix comes from tracking the OCI digest in .Chart.Version; have the chart replace the \
                 \"+\", or run with --feature-gates=DisableChartDigestTracking=true"
                    .to_owned(),
            );
        }
        let hints =
            if hints.is_empty() { String::new() } else { format!(" ({})", hints.join("; ")) };
        format!("the API server refuses {id}: {}{hints}", error.brief())
    }
}

/// Whether `live` has all that `wanted` sets. The server adds defaults.
fn is_within(wanted: &serde_json::Value, live: &serde_json::Value) -> bool {
    use serde_json::Value::{Array, Null, Object};
    match (wanted, live) {
        (Null, _) => true,
        (Object(wanted), _) => wanted.iter().all(|(key, value)| is_within(value, &live[key])),
        (Array(wanted), Array(live)) => {
            wanted.len() == live.len() && wanted.iter().zip(live).all(|(a, b)| is_within(a, b))
        }
        _ => wanted == live,
    }
}
