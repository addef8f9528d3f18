//! Uninstalling a release that is not wanted any more, and letting its HelmRelease go.

use std::time::Duration;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};

use super::action::{Halt, Work};
use super::inputs::secrets::Secrets;
use super::pass::{Caption, Pass};
use super::storage::{Removal, Revision, Status};
use crate::runtime::Key;
use crate::runtime::events::Severity;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::queue::Next;
use crate::runtime::slots::Slot;

/// Releases that are deleted together are still deleted one by one, so those that depend on one get this long to follow.
const DELETED_TOGETHER: Duration = Duration::from_secs(3);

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
        let dependents = self.releases.store.dependents(&self.release, self.interests);
        if let Some(leaving) =
            dependents.iter().find(|dependent| dependent.meta().deletion_timestamp.is_some())
        {
            let message = format!(
                "waiting for HelmRelease {}, which depends on this one, to be uninstalled",
                Key::of(&**leaving)
            );
            self.report.working(&message, true);
            return Some(Next::WhenWoken);
        }
        let until = self
            .release
            .meta()
            .deletion_timestamp
            .as_ref()?
            .0
            .saturating_add(DELETED_TOGETHER)
            .ok()?;
        (!dependents.is_empty() && Timestamp::now() < until).then_some(Next::At(until))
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
        self.uninstall_unwanted(&mut work).await
    }

    pub(super) async fn uninstall_unwanted(&mut self, work: &mut Work<'_>) -> Result<(), Obstacle> {
        let Some(newest) = work.history.newest() else { return Ok(()) };
        let target = work.history.target();
        if newest.info.status != Status::Uninstalling
            && let Some(heir) = self.heir(target)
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
        let failure = self.uninstall((*newest).clone(), Removal::Unwanted, work).await?;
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
        work: &mut Work<'_>,
    ) -> Result<Option<String>, Obstacle> {
        let timeout = self.release.spec.timeout_or(self.release.spec.uninstall.timeout);
        let text = format!("Running 'uninstall' action with timeout of {timeout}");
        let caption = Caption { text, is_open: why == Removal::Unwanted, inputs: None };
        self.announce_start(&caption).await?;
        let result = self.supervise(&caption, work.uninstall(&mut revision, why)).await;
        self.take_warnings(work);
        match result {
            Ok(()) => {
                self.report.observe(&revision);
                self.report.status.inventory = None;
                Ok(None)
            }
            Err(Halt::Failed(cause)) => Ok(Some(cause)),
            Err(Halt::Overtaken) => {
                Err(Obstacle::passing("Progressing", "the HelmRelease changed".to_owned()))
            }
            Err(Halt::Obstructed(obstacle)) => Err(obstacle),
        }
    }
}
