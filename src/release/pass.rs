//! One reconciliation's link with its HelmRelease: it publishes status, and notices when it is out of date.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use pawl_api::helm::{HelmRelease, HelmReleaseStatus};

use super::Releases;
use super::action::Work;
use super::decide::Request;
use super::inputs::significant;
use super::observe;
use super::report::Report;
use super::storage::{Expected, History};
use super::target::Target;
use crate::cluster;
use crate::prune::hold::Pending;
use crate::runtime::Key;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::publish::{Publisher, Supervision, Supervisor};
use crate::runtime::queue::Interests;
use crate::runtime::slots::Slot;
use crate::runtime::store::generation;
use crate::runtime::wake::Wakeups;

pub(super) struct Pass<'a> {
    pub(super) releases: &'a Releases,
    /// As it was when the pass began.
    pub(super) release: Arc<HelmRelease>,
    pub(super) report: Report,
    pub(super) interests: &'a mut Interests,
    /// The deletions for which an action has halted.
    pub(super) pending: Option<Pending>,
    publisher: Publisher<'a, HelmRelease, HelmReleaseStatus>,
    supervision: Supervision,
}

/// How an action is shown while it runs.
pub(super) struct Caption<'a> {
    pub(super) text: String,
    /// The outcome is open, so Ready is Unknown. Otherwise Ready keeps telling what led to the action.
    pub(super) is_open: bool,
    /// The fingerprint of the inputs whose change cuts the action short, if any change does.
    pub(super) inputs: Option<&'a str>,
}

struct Captioned<'s, 'a>(&'s mut Pass<'a>, &'s Caption<'s>);

impl Supervisor for Captioned<'_, '_> {
    async fn has_new_inputs(&self) -> bool {
        let Self(pass, Caption { inputs: Some(fingerprint), .. }) = self else { return false };
        pass.has_new_inputs(fingerprint).await
    }

    async fn show(&mut self, progress: String) -> Result<(), cluster::Error> {
        let Self(pass, caption) = self;
        pass.report.working(&format!("{}: {progress}", caption.text), caption.is_open);
        pass.publish().await
    }
}

impl<'a> Pass<'a> {
    pub(super) fn new(
        releases: &'a Releases,
        release: Arc<HelmRelease>,
        interests: &'a mut Interests,
        wakeups: Wakeups,
    ) -> Self {
        Self {
            releases,
            report: Report::new(&release),
            publisher: Publisher::new(&releases.store, release.clone(), |it| it.status.as_ref()),
            release,
            interests,
            pending: None,
            supervision: Supervision::new(wakeups),
        }
    }

    /// Connects as the release, and reads what Helm has stored for `target`.
    pub(super) async fn work<'w>(
        &self,
        target: &Target,
        slot: &'w mut Slot,
    ) -> Result<Work<'w>, Obstacle>
    where
        'a: 'w,
    {
        let cluster = self.releases.access.connect(&super::credentials(&self.release)).await?;
        let (release, status) = (&self.release, &self.report.status);
        // The status names the storage before any revision is written to it.
        let expected = match status.storage_namespace {
            Some(_) => Expected::Revisions(status.history.first().map_or(0, |it| it.version)),
            None => Expected::Nothing,
        };
        // An index that lags hides another client's revisions beyond a gap. A deletion has no second
        // chance to find them, and a request is how a person says that something was done by hand.
        let is_routine = release.meta().deletion_timestamp.is_none()
            && matches!(observe::request(release, status), Request::None);
        let is_indexed = release.spec.kube_config.is_none();
        let index = (is_routine && is_indexed).then_some(&*self.releases.index);
        if is_indexed {
            self.releases.index.stop_expecting(target);
        }
        Ok(Work {
            releases: self.releases,
            release: self.release.clone(),
            history: History::read_cheaply(&cluster, target, expected, index).await?,
            cluster,
            slot,
            progress: self.supervision.progress.clone(),
            overtaken: self.supervision.overtaken.clone(),
            warnings: Vec::new(),
            survivors: self.survivors(),
            predecessors: Vec::new(),
            pending: None,
        })
    }

    pub(super) async fn publish(&mut self) -> Result<(), cluster::Error> {
        self.publisher.publish(&self.report.status, &mut self.report.notices).await
    }

    pub(super) async fn announce(&mut self) {
        self.publisher.announce(&mut self.report.notices).await;
    }

    /// Takes what an action has to report.
    pub(super) fn take_warnings(&mut self, work: &mut Work) {
        self.pending = work.pending.take().or(self.pending.take());
        work.warnings.drain(..).for_each(|warning| {
            self.report.notify(warning.severity, &warning.reason, &warning.message)
        });
    }

    /// Publishes that an action begins.
    pub(super) async fn announce_start(&mut self, caption: &Caption<'_>) -> Result<(), Obstacle> {
        self.report.working(&caption.text, caption.is_open);
        Ok(self.publish().await?)
    }

    /// Runs an action, and meanwhile publishes what it waits for and tells it when its inputs are out of date.
    pub(super) fn supervise<T>(
        &mut self,
        caption: &Caption<'_>,
        action: impl Future<Output = T>,
    ) -> impl Future<Output = T> {
        // Boxed first, or each future that it passes through would have room for a copy.
        let action = Box::pin(action);
        async move {
            let mut supervision = self.supervision.clone();
            let result = supervision.run(Captioned(self, caption), action).await;
            self.supervision = supervision;
            result
        }
    }

    async fn has_new_inputs(&self, fingerprint: &str) -> bool {
        let Some(present) =
            self.present().filter(|present| present.meta().deletion_timestamp.is_none())
        else {
            return true;
        };
        significant(&present.spec) != significant(&self.release.spec)
            || self
                .releases
                .inputs(present, &mut self.interests.fresh())
                .await
                .is_ok_and(|new| new.fingerprint != fingerprint)
    }

    /// Whether the next step should be left to a new pass.
    pub(super) fn is_overtaken(&self) -> bool {
        self.supervision.overtaken.is_cancelled()
            || self
                .present()
                .is_none_or(|present| generation(&*present) != generation(&*self.release))
    }

    fn present(&self) -> Option<Arc<HelmRelease>> {
        self.releases
            .store
            .get(&Key::of(&*self.release))
            .filter(|present| present.uid() == self.release.uid())
    }
}
