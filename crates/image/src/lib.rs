//! Image automation: scans registries for tags, chooses the latest, and commits it to Git.

mod automation;
mod policy;
mod repository;
mod scans;

use pawl_api::Reconciled;
use pawl_base::ReconcileError;
use pawl_controller::{ConditionType, Report, Severity};
use pawl_gotemplate::GoRegex;

pub use automation::{AutomationController, RunningFlux};
pub use policy::PolicyController;
pub use repository::RepositoryController;

const SUCCEEDED: &str = "Succeeded";

fn regex(reason: &'static str, field: &str, pattern: &str) -> Result<GoRegex, ReconcileError> {
    GoRegex::new(pattern)
        .map_err(|error| ReconcileError::stalled(reason, format!("{field} is invalid: {error}")))
}

/// Marks the object Ready, with an event if that is news.
fn succeed<K: Reconciled>(report: &mut Report<K>, message: &str) {
    if report.succeed(SUCCEEDED, message) {
        report.notify_of_condition(Severity::Normal, SUCCEEDED, message);
    }
}

/// Whether the status answers the present spec and the last reconcile request, and says Ready.
fn is_settled<K: Reconciled>(report: &mut Report<K>) -> bool {
    let request = report.request().cloned();
    report.object().observed_generation() == Some(report.generation())
        && ConditionType::Ready.is_true(report.conditions())
        && (request.is_none()
            || request == *K::common_status(&mut report.status).last_handled_reconcile_at)
}
