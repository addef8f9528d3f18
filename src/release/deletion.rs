//! Uninstalling a release that is not wanted any more, and letting its HelmRelease go.

use kube::ResourceExt;
use pawl_api::meta::ConditionStatus::Unknown;

use super::action::{Halt, Work};
use super::inputs::secrets::Secrets;
use super::pass::{Caption, Pass};
use super::storage::{Removal, Revision, Status};
use crate::cluster::{ObjectId, inventory};
use crate::prune::DeletionOrder;
use crate::runtime::Key;
use crate::runtime::conditions::Kind;
use crate::runtime::events::Severity;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::queue::Next;
use crate::runtime::slots::Slot;

impl Pass<'_> {
    /// `None` when the object is gone.
    pub(super) async fn finalize(&mut self, slot: &mut Slot) -> Result<Option<Next>, Obstacle> {
        let (releases, release) = (self.releases, self.release.clone());
        if !release.spec.suspend {
            if let Some(next) = self.await_dependents() {
                return Ok(Some(next));
            }
            self.uninstall_if_ours(slot).await?;
            let chart = self.report.status.helm_chart.clone();
            let chart = chart
                .or_else(|| Some(super::generated_chart::generated_chart(&release)?.to_string()));
            releases.delete_chart(&release, chart.as_deref()).await?;
        }
        self.announce().await;
        let present = releases
            .store
            .get(&Key::of(&*release))
            .filter(|present| present.uid() == release.uid());
        if let Some(present) = present {
            releases.store.let_go(&present).await?;
        }
        Ok(None)
    }

    fn await_dependents(&mut self) -> Option<Next> {
        match DeletionOrder::of(&self.releases.store, &self.release, self.interests) {
            DeletionOrder::After(dependent) => {
                let message = format!(
                    "waiting for HelmRelease {dependent}, which depends on this one, to be uninstalled"
                );
                self.report.working(&message, true);
                Some(Next::WhenWoken)
            }
            DeletionOrder::NotBefore(time) => Some(Next::At(time)),
            DeletionOrder::Now => None,
        }
    }

    async fn uninstall_if_ours(&mut self, slot: &mut Slot) -> Result<(), Obstacle> {
        if self.report.status.storage_namespace.is_none() {
            return Ok(());
        }
        if let Some(lost) = self.releases.access.lost(&super::credentials(&self.release)).await? {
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
            deleted.map_err(|halt| halt.into_obstacle("UninstallFailed"))?;
        }
        self.uninstall_unwanted(&mut work, &[]).await
    }

    /// The objects that a successor has `taken` stay.
    pub(super) async fn uninstall_unwanted(
        &mut self,
        work: &mut Work<'_>,
        taken: &[ObjectId],
    ) -> Result<(), Obstacle> {
        let Some(newest) = work.history.newest() else { return Ok(()) };
        let target = work.history.target();
        if newest.info.status != Status::Uninstalling
            && let Some(heir) = self.releases.owners.successor(&self.release, target)
        {
            let message = format!(
                "the release {target} stays, since HelmRelease {} also manages it",
                Key::of(&*heir)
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
            Some(cause) => Err(Obstacle::passing(
                "UninstallFailed",
                format!("Helm uninstall failed for {}: {cause}", newest.title()),
            )),
            None => Ok(()),
        }
    }

    /// Returns why it failed, if it did.
    pub(super) async fn uninstall(
        &mut self,
        mut revision: Revision,
        why: Removal,
        taken: &[ObjectId],
        work: &mut Work<'_>,
    ) -> Result<Option<String>, Obstacle> {
        let timeout = self.release.spec.timeout_or(self.release.spec.uninstall.timeout);
        let text = format!("Running 'uninstall' action with timeout of {timeout}");
        let caption = Caption { text, is_open: why == Removal::Unwanted, inputs: None };
        // One that only looks whether its wait is over keeps saying what it waits for.
        let is_waiting = Kind::Ready.find_if(Unknown, &self.report.status.conditions).is_some();
        if !(is_waiting && revision.info.status == Status::Uninstalling) {
            self.announce_start(&caption).await?;
        }
        let removed = self.supervise(&caption, work.uninstall(&mut revision, why, taken)).await;
        self.take_warnings(work);
        let survivors = match removed {
            Ok(survivors) => survivors,
            Err(Halt::Failed(cause)) => return Ok(Some(cause)),
            Err(other) => return Err(other.into_obstacle("UninstallFailed")),
        };
        let record = |pass: &mut Self| {
            pass.report.observe(&revision);
            pass.report.status.inventory =
                (!survivors.is_empty()).then(|| inventory::of(&survivors));
        };
        // Once the history is gone, nothing else knows of them.
        if !survivors.is_empty() {
            record(self);
            self.publish().await?;
        }
        work.forget_release(&revision)
            .await
            .map_err(|halt| halt.into_obstacle("UninstallFailed"))?;
        record(self);
        work.survivors = survivors;
        Ok(None)
    }
}
