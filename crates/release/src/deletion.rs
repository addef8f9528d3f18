//! Uninstalling a release that is not wanted any more.

use pawl_api::Key;
use pawl_api::meta::ConditionStatus::Unknown;
use pawl_base::ReconcileError;
use pawl_cluster::{Credentials, ObjectId, inventory};
use pawl_controller::{Cleanup, ConditionType, Requeue, Severity, Slot};
use pawl_prune::DeletionOrder;

use super::action::{ActionContext, ActionError};
use super::inputs::secrets::Secrets;
use super::pass::{ActionLabel, Pass};
use super::storage::{Removal, Revision, Status};

impl Pass<'_> {
    pub(crate) async fn finalize(&mut self, slot: &mut Slot) -> Result<Cleanup, ReconcileError> {
        let (controller, release) = (self.controller, self.release.clone());
        if !release.spec.suspend {
            if let Some(next) = self.await_dependents() {
                return Ok(Cleanup::Unfinished(next));
            }
            self.uninstall_if_ours(slot).await?;
            let chart = self.report.status.helm_chart.clone();
            let chart = chart
                .or_else(|| Some(super::generated_chart::generated_chart(&release)?.to_string()));
            controller.delete_chart(&release, chart.as_deref()).await?;
        }
        Ok(Cleanup::Done)
    }

    fn await_dependents(&mut self) -> Option<Requeue> {
        match DeletionOrder::of(&self.controller.store, &self.release, self.subscriptions) {
            DeletionOrder::After(dependent) => {
                let message = format!(
                    "waiting for HelmRelease {dependent}, which depends on this one, to be uninstalled"
                );
                self.report.working(&message, true);
                Some(Requeue::OnChange)
            }
            DeletionOrder::NotBefore(time) => Some(Requeue::At(time)),
            DeletionOrder::Now => None,
        }
    }

    async fn uninstall_if_ours(&mut self, slot: &mut Slot) -> Result<(), ReconcileError> {
        if self.report.status.storage_namespace.is_none() {
            return Ok(());
        }
        if let Some(lost) =
            self.controller.access.missing_credential(&Credentials::of(&*self.release)).await?
        {
            self.report.notify(
                Severity::Warning,
                "UninstallSkipped",
                &format!("the release stays, since {lost} is gone"),
            );
            return Ok(());
        }
        let Some(target) = self.acted_on().await? else { return Ok(()) };
        let mut work = self.work(&target, slot).await?;
        if work.history.installed().is_none() && self.has_uninstalled() {
            let deleted = work.delete_survivors().await;
            self.take_warnings(&mut work);
            deleted.map_err(|error| error.into_error("UninstallFailed"))?;
        }
        self.uninstall_unwanted(&mut work, &[]).await
    }

    /// Uninstalls the release, except for the objects that a successor has `taken`.
    pub(crate) async fn uninstall_unwanted(
        &mut self,
        work: &mut ActionContext<'_>,
        taken: &[ObjectId],
    ) -> Result<(), ReconcileError> {
        let Some(newest) = work.history.newest() else { return Ok(()) };
        let target = work.history.target();
        if newest.info.status != Status::Uninstalling
            && let Some(next_owner) = self.controller.owners.successor(&self.release, target)
        {
            let message = format!(
                "the release {target} stays, since HelmRelease {} also manages it",
                Key::of(&*next_owner)
            );
            self.report.notify(Severity::Normal, "UninstallSkipped", &message);
            return Ok(());
        }
        // A hook's failure can quote a value.
        let secrets = Secrets::of_spec(self.release.clone(), self.report.redactor.clone());
        secrets.learn_from_stored(newest.clone(), None).await;
        let failure = self.uninstall((*newest).clone(), Removal::Unwanted, taken, work).await?;
        self.report.uninstalled(&newest, failure.as_deref().map_or(Ok(()), Err));
        match failure {
            Some(cause) => Err(ReconcileError::transient(
                "UninstallFailed",
                format!("Helm uninstall failed for {}: {cause}", newest.title()),
            )),
            None => Ok(()),
        }
    }

    /// Returns the cause if the uninstall failed.
    pub(crate) async fn uninstall(
        &mut self,
        mut revision: Revision,
        why: Removal,
        taken: &[ObjectId],
        work: &mut ActionContext<'_>,
    ) -> Result<Option<String>, ReconcileError> {
        let timeout = self.release.spec.timeout_or(self.release.spec.uninstall.timeout);
        let text = format!("Running 'uninstall' action with timeout of {timeout}");
        let label =
            ActionLabel { text, makes_ready_unknown: why == Removal::Unwanted, inputs: None };
        // A resumed uninstall keeps the status message that says what it is waiting for.
        let is_waiting =
            ConditionType::Ready.find_if(Unknown, &self.report.status.conditions).is_some();
        if !(is_waiting && revision.info.status == Status::Uninstalling) {
            self.announce_start(&label).await?;
        }
        let removed = self.supervise(&label, work.uninstall(&mut revision, why, taken)).await;
        self.take_warnings(work);
        let survivors = match removed {
            Ok(survivors) => survivors,
            Err(ActionError::Failed(cause)) => return Ok(Some(cause)),
            Err(other) => return Err(other.into_error("UninstallFailed")),
        };
        let record = |pass: &mut Self| {
            pass.report.observe(&revision);
            pass.report.status.inventory =
                (!survivors.is_empty()).then(|| inventory::of(&survivors));
        };
        // Publish the surviving objects first: once the history is deleted, only the inventory records them.
        if !survivors.is_empty() {
            record(self);
            self.publish().await?;
        }
        work.forget_release(&revision)
            .await
            .map_err(|error| error.into_error("UninstallFailed"))?;
        record(self);
        work.survivors = survivors;
        Ok(None)
    }
}
