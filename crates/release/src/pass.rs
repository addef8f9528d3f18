//! One reconciliation of a HelmRelease: publishes its status, and notices when its inputs change.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use pawl_api::Key;
use pawl_api::helm::HelmRelease;
use pawl_api::meta::{ROLLBACK, generation};
use pawl_base::ReconcileError;
use pawl_cluster::Credentials;
use pawl_cluster::wake::Wakeups;
use pawl_controller::change_control::{HeldChange, Restriction};
use pawl_controller::{Slot, Subscriptions, Supervision, Supervisor};
use pawl_prune::hold::Pending;

use super::action::ActionContext;
use super::by_hand::RollbackRequest;
use super::decide::Request;
use super::inputs::{Inputs, significant};
use super::report::Report;
use super::storage::{Expected, History};
use super::target::Target;
use super::{ReleaseController, observe};

pub(crate) struct Pass<'a> {
    pub(crate) controller: &'a ReleaseController,
    /// The HelmRelease as it was when the pass began.
    pub(crate) release: Arc<HelmRelease>,
    pub(crate) report: Report<'a>,
    pub(crate) subscriptions: &'a mut Subscriptions,
    /// The held deletions that an action has stopped to wait for.
    pub(crate) pending: Option<Pending>,
    /// The hold that the HelmRelease's annotations put on the inputs.
    pub(crate) restricted: Option<HeldChange>,
    supervision: Supervision,
}

/// How an action is shown while it runs.
pub(crate) struct ActionLabel<'a> {
    pub(crate) text: String,
    /// Whether Ready is Unknown during the action. If not, Ready keeps the result that led to the action.
    pub(crate) makes_ready_unknown: bool,
    /// The fingerprint of the inputs, if a change to them should cancel the action.
    pub(crate) inputs: Option<&'a str>,
}

struct Labelled<'s, 'a>(&'s mut Pass<'a>, &'s ActionLabel<'s>);

impl Supervisor for Labelled<'_, '_> {
    async fn has_new_inputs(&self) -> bool {
        let Self(pass, ActionLabel { inputs: Some(fingerprint), .. }) = self else { return false };
        pass.has_new_inputs(fingerprint).await
    }

    async fn show(&mut self, progress: String) -> Result<(), pawl_cluster::Error> {
        let Self(pass, label) = self;
        pass.report.working(&format!("{}: {progress}", label.text), label.makes_ready_unknown);
        pass.publish().await
    }
}

impl<'a> Pass<'a> {
    pub(crate) fn new(
        controller: &'a ReleaseController,
        release: Arc<HelmRelease>,
        report: &'a mut pawl_controller::Report<HelmRelease>,
        subscriptions: &'a mut Subscriptions,
        wakeups: Wakeups,
    ) -> Self {
        Self {
            controller,
            report: Report::new(report),
            release,
            subscriptions,
            pending: None,
            restricted: None,
            supervision: Supervision::new(wakeups),
        }
    }

    /// Connects as the release, and reads what Helm has stored for `target`.
    pub(crate) async fn work<'w>(
        &self,
        target: &Target,
        slot: &'w mut Slot,
    ) -> Result<ActionContext<'w>, ReconcileError>
    where
        'a: 'w,
    {
        let cluster = self.controller.access.connect(&Credentials::of(&*self.release)).await?;
        let (release, status) = (&self.release, &self.report.status);
        // `storageNamespace` is published before the first revision is stored, so if it is unset we stored none.
        let expected = match status.storage_namespace {
            Some(_) => Expected::Revisions(status.history.first().map_or(0, |it| it.version)),
            None => Expected::Nothing,
        };
        // A lagging index can miss revisions that another client stored after a gap in the numbers. Skip it for a
        // deletion, which has no second chance, and for a reconcile request, which often follows a manual change.
        let is_routine = release.meta().deletion_timestamp.is_none()
            && matches!(observe::request(release, status), Request::None);
        let is_indexed = release.spec.kube_config.is_none();
        let index = (is_routine && is_indexed).then_some(&*self.controller.index);
        if is_indexed {
            self.controller.index.stop_expecting(target);
        }
        Ok(ActionContext {
            controller: self.controller,
            release: self.release.clone(),
            history: History::read_cheaply(&cluster, target, expected, index).await?,
            cluster,
            slot,
            progress: self.supervision.progress.clone(),
            superseded: self.supervision.superseded.clone(),
            warnings: Vec::new(),
            survivors: self.survivors(),
            predecessors: Vec::new(),
            pending: None,
        })
    }

    pub(crate) async fn publish(&mut self) -> Result<(), pawl_cluster::Error> {
        self.controller.store.publish(&mut self.report).await
    }

    /// Records that the inputs go ahead, so that no window closes on them halfway.
    pub(crate) async fn admit(&self, inputs: &Inputs) -> Result<(), pawl_cluster::Error> {
        self.controller.store.admit(&self.release, &inputs.change()).await
    }

    /// Removes the request for a rollback, unless a later one has taken its place.
    pub(crate) async fn close(&self, request: &RollbackRequest) -> Result<(), pawl_cluster::Error> {
        match self.present().and_then(|it| RollbackRequest::of(&it)).as_ref() == Some(request) {
            true => self.controller.store.annotate(&self.release, ROLLBACK, None).await,
            false => Ok(()),
        }
    }

    /// Moves an action's warnings and held deletions into this pass.
    pub(crate) fn take_warnings(&mut self, work: &mut ActionContext) {
        self.pending = work.pending.take().or(self.pending.take());
        work.warnings.drain(..).for_each(|warning| {
            self.report.notify(warning.severity, &warning.reason, &warning.message)
        });
    }

    /// Publishes that an action begins.
    pub(crate) async fn announce_start(
        &mut self,
        label: &ActionLabel<'_>,
    ) -> Result<(), ReconcileError> {
        self.report.working(&label.text, label.makes_ready_unknown);
        Ok(self.publish().await?)
    }

    /// Runs an action. Meanwhile it publishes the action's progress, and cancels it if the inputs change.
    pub(crate) fn supervise<T>(
        &mut self,
        label: &ActionLabel<'_>,
        action: impl Future<Output = T>,
    ) -> impl Future<Output = T> {
        // Box the action first, or every enclosing future would reserve space for a copy of it.
        let action = Box::pin(action);
        async move {
            let mut supervision = self.supervision.clone();
            let result = supervision.run(Labelled(self, label), action).await;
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
        if RollbackRequest::of(&present)
            .is_some_and(|it| Some(it) != RollbackRequest::of(&self.release))
        {
            return true;
        }
        // Inputs that must wait would leave the release half changed.
        if Restriction::of(&present.metadata, Timestamp::now()).is_some() {
            return false;
        }
        significant(&present.spec) != significant(&self.release.spec)
            || self
                .controller
                .inputs(present, &mut self.subscriptions.fresh())
                .await
                .is_ok_and(|new| new.fingerprint != fingerprint)
    }

    /// Whether the next step should be left to a new pass.
    pub(crate) fn is_superseded(&self) -> bool {
        self.supervision.superseded.is_cancelled()
            || self
                .present()
                .is_none_or(|present| generation(&*present) != generation(&*self.release))
    }

    fn present(&self) -> Option<Arc<HelmRelease>> {
        self.controller
            .store
            .get(&Key::of(&*self.release))
            .filter(|present| present.uid() == self.release.uid())
    }
}
