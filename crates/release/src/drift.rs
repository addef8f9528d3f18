//! Looking for drift in a release that is in sync. It makes no revision, and has no effect on Ready.

use std::sync::Arc;

use pawl_api::helm::DriftMode;
use pawl_api::meta::ConditionStatus::{False, True, Unknown};
use pawl_base::ReconcileError;
use pawl_controller::ConditionType;
use pawl_controller::Severity::{Normal, Warning};

use super::action::{ActionContext, ActionError, Drift};
use super::inputs::Inputs;
use super::pass::Pass;
use super::storage::Revision;

impl Pass<'_> {
    pub(crate) async fn check_drift(
        &mut self,
        deployed: &Arc<Revision>,
        work: &ActionContext<'_>,
        inputs: &Inputs,
    ) -> Result<(), ReconcileError> {
        let settings = inputs.release.spec.drift_detection.clone().unwrap_or_default();
        let mode = settings.mode.unwrap_or_default();
        if mode == DriftMode::Disabled {
            self.report.remove(ConditionType::Drifted);
            return Ok(());
        }
        let found = work.find_drift(deployed, &settings).await;
        if !found.as_ref().is_ok_and(Vec::is_empty) {
            self.controller.learn_secrets(deployed, inputs).await;
        }
        let found = match found {
            Ok(found) => found,
            Err(ActionError::Failed(cause)) => {
                self.report.set_with_event(
                    ConditionType::Drifted,
                    Unknown,
                    Warning,
                    "DriftDetectionFailed",
                    &cause,
                );
                return Ok(());
            }
            Err(ActionError::Deferred(error)) => return Err(error),
            Err(ActionError::Superseded) => return Ok(()),
        };
        let describe = |drifts: &[&Drift]| {
            drifts.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
        };
        let summary = |drifts: &[&Drift]| {
            format!("Cluster state of {} has drifted: {}", deployed.title(), describe(drifts))
        };

        let removes_extra = inputs.policy.removes_extra_fields;
        let (mut corrected, mut left, mut failures) = (Vec::new(), Vec::new(), Vec::new());
        for drift in &found {
            if mode == DriftMode::Warn || !drift.is_correctable(removes_extra) {
                left.push(drift);
                continue;
            }
            match work.correct(drift, removes_extra).await {
                Ok(()) => corrected.push(drift),
                Err(ActionError::Deferred(error)) => return Err(error),
                Err(ActionError::Failed(cause)) => {
                    left.push(drift);
                    failures.push(cause);
                }
                Err(ActionError::Superseded) => left.push(drift),
            }
        }
        if !corrected.is_empty() {
            self.report.notify(Warning, "DriftDetected", &summary(&corrected));
            self.report.notify(
                Normal,
                "DriftCorrected",
                &format!("Cluster state of {} has been corrected", deployed.title()),
            );
        }
        if left.is_empty() {
            self.report.set(
                ConditionType::Drifted,
                False,
                "NoDriftDetected",
                "No drift detected against the cluster state",
            );
        } else if self.report.set_with_event(
            ConditionType::Drifted,
            True,
            Warning,
            "DriftDetected",
            &summary(&left),
        ) {
            failures
                .iter()
                .for_each(|cause| self.report.notify(Warning, "DriftCorrectionFailed", cause));
        }
        Ok(())
    }
}
