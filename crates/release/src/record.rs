//! The first stage of each round of the reconcile loop: records the results of earlier steps in the status.

use pawl_base::ReconcileError;
use pawl_cluster::inventory;

use super::action::ActionContext;
use super::inputs::Inputs;
use super::pass::Pass;
use super::snapshot;
use super::storage::{Revision, Status};

impl Pass<'_> {
    /// Brings the status up to date with Helm's storage. A revision's result reaches the status only through here, so a
    /// crash between storing and reporting it loses nothing.
    pub(crate) async fn record(
        &mut self,
        work: &mut ActionContext<'_>,
        inputs: &Inputs,
    ) -> Result<(), ReconcileError> {
        for snapshot in self.report.status.history.clone() {
            let version = snapshot.version.try_into().unwrap_or(0);
            if work
                .history
                .status_of(version)
                .is_some_and(|status| status.to_string() != snapshot.status)
            {
                let revision = work.history.load(version).await?;
                if snapshot::is_of(&snapshot, &revision) {
                    self.report.observe(&revision);
                }
            }
        }
        let Some(newest) = work.history.newest().filter(|newest| !newest.info.status.is_pending())
        else {
            return Ok(());
        };
        let attempt = newest.attempt_by(&inputs.owner());
        let known = self.report.status.history.first();
        // A release in `status.history` is ours to uninstall, so another tool's enters it only when in sync.
        let is_adopted = newest.info.status == Status::Deployed
            && self.observed(work, inputs).is_in_sync(&newest);
        if known.is_some_and(|known| snapshot::is_of(known, &newest)) {
            // An older Flux kept no inventory.
            if self.report.status.inventory.is_none() {
                self.take_inventory(work, &newest).await;
            }
            return Ok(());
        }
        if known.is_none() && attempt.is_none() && !is_adopted {
            return Ok(());
        }
        self.report.status.storage_namespace =
            Some(work.history.target().storage_namespace.clone());
        self.report.observe(&newest);
        if let Some(attempt) = attempt.filter(|_| newest.journal.removal.is_none()) {
            // While new inputs are held, a failure of the earlier ones still counts, so that it is remediated.
            let is_current = attempt.inputs == inputs.fingerprint || self.restricted.is_some();
            self.report.ended(&newest, attempt, is_current, inputs);
        }
        self.take_inventory(work, &newest).await;
        Ok(())
    }

    /// Lists all that an uninstall could delete, and the chart's CRDs.
    async fn take_inventory(&mut self, work: &ActionContext<'_>, newest: &Revision) {
        if matches!(newest.info.status, Status::Deployed | Status::Failed)
            && let Ok(objects) = work.objects_in(&newest.manifest).await
        {
            let crds = newest.journal.crds();
            let ids: Vec<_> = objects.into_iter().map(|object| object.id).chain(crds).collect();
            let owed = newest.journal.stale.iter().chain(&newest.journal.held);
            self.report.status.inventory = Some(inventory::of(ids.iter().chain(owed)));
        }
    }
}
