//! One reconciliation's link with its HelmRelease: it publishes status, and notices when it is out of date.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use pawl_api::helm::HelmRelease;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Releases;
use super::action::Work;
use super::inputs::significant;
use super::report::Report;
use super::storage::History;
use super::target::Target;
use crate::cluster::{self, Progress};
use crate::runtime::Key;
use crate::runtime::obstacle::Obstacle;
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
    /// With the status as it was last written.
    published: Arc<HelmRelease>,
    wakeups: Wakeups,
    progress: Progress,
    overtaken: CancellationToken,
}

/// How an action is shown while it runs.
pub(super) struct Caption<'a> {
    pub(super) text: String,
    /// The outcome is open, so Ready is Unknown. Otherwise Ready keeps telling what led to the action.
    pub(super) is_open: bool,
    /// The fingerprint of the inputs whose change cuts the action short, if any change does.
    pub(super) inputs: Option<&'a str>,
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
            published: release.clone(),
            release,
            interests,
            wakeups,
            progress: watch::Sender::new(String::new()),
            overtaken: CancellationToken::new(),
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
        Ok(Work {
            releases: self.releases,
            release: self.release.clone(),
            history: History::read(&cluster, target).await?,
            cluster,
            slot,
            progress: self.progress.clone(),
            overtaken: self.overtaken.clone(),
            warnings: Vec::new(),
        })
    }

    /// Writes the status if it has changed, and sends the events that are due.
    pub(super) async fn publish(&mut self) -> Result<(), cluster::Error> {
        let store = &self.releases.store;
        if self.published.status.as_ref() != Some(&self.report.status) {
            self.published = store.write_status(&self.release, &self.report.status).await?;
        }
        self.announce().await;
        Ok(())
    }

    pub(super) async fn announce(&mut self) {
        for notice in std::mem::take(&mut self.report.notices) {
            self.releases.store.announce(&self.release, notice).await;
        }
    }

    pub(super) fn take_warnings(&mut self, work: &mut Work) {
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
    pub(super) async fn supervise<T>(
        &mut self,
        caption: &Caption<'_>,
        action: impl Future<Output = T>,
    ) -> T {
        let (done, mut progress) = (CancellationToken::new(), self.progress.subscribe());
        let act = async {
            let _done = done.drop_guard_ref();
            action.await
        };
        // It stops only between writes: one that was dropped midway could land after a later one.
        let watch = async {
            loop {
                tokio::select! {
                    biased;
                    () = done.cancelled() => return,
                    () = self.wakeups.next() => {
                        if let Some(fingerprint) = caption.inputs && self.has_new_inputs(fingerprint).await {
                            self.overtaken.cancel();
                        }
                    }
                    Ok(()) = progress.changed() => {
                        let message = format!("{}: {}", caption.text, *progress.borrow_and_update());
                        self.report.working(&message, caption.is_open);
                        if let Err(error) = self.publish().await {
                            tracing::debug!(%error, "cannot publish progress");
                        }
                    }
                }
            }
        };
        let (result, ()) = tokio::join!(act, watch);
        self.progress.send_replace(String::new());
        result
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
        self.overtaken.is_cancelled()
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
