//! What an install, upgrade or rollback would change, found by the controller's own rendering and server-side dry runs.

pub(crate) mod foresight;
mod trial;

use std::sync::Arc;

use pawl_api::helm::HelmRelease;
use pawl_base::ReconcileError;
use pawl_base::redact::Redactor;
use pawl_chart::Chart;
use pawl_controller::{Reconciler, Report, Slots, Subscriptions};
use pawl_plan::Preview;
use serde_json::Value;

use super::ReleaseController;
use super::action::ActionError;
use super::inputs::chart::ChartSource;
use super::inputs::secrets::Secrets;
use super::inputs::values::ValuesObjects;
use super::pass::Pass;
use super::storage::Status;
use super::succession::reason_to_retire;
use super::target::Target;

/// A HelmRelease as a commit would leave it, with the status that it has now.
pub struct Proposal {
    pub release: Arc<HelmRelease>,
    /// Without it, the chart comes from the sources in the cluster.
    pub chart: Option<(ChartSource, Arc<Chart>)>,
    /// These take the place of the cluster's.
    pub values: ValuesObjects,
    /// The inline values of the HelmRelease in the cluster, which are no secret.
    pub live_values: Value,
    /// Those of the builds that made the HelmRelease and `values`, which may have put secrets into them.
    pub builds: Vec<Redactor>,
}

impl Proposal {
    pub fn of(release: HelmRelease) -> Self {
        let (chart, values, live_values, builds) = Default::default();
        Self { release: Arc::new(release), chart, values, live_values, builds }
    }
}

/// What the controller has done about a proposal's inputs so far.
#[derive(PartialEq)]
pub enum Standing {
    New,
    Deployed,
    /// They are under way, have failed, or were rolled back.
    Attempted,
}

impl ReleaseController {
    /// It loads no chart if the cluster tells the chart's version.
    pub async fn standing(&self, proposal: &Proposal) -> Result<Standing, ReconcileError> {
        let (release, (mut subscriptions, wakeups)) =
            (&proposal.release, Subscriptions::detached());
        let source = match &proposal.chart {
            Some((source, _)) => source.clone(),
            None => self.source_for_preview(release, &mut subscriptions).await?,
        };
        let inputs = self
            .inputs_with(release.clone(), source, proposal.values.clone(), &mut subscriptions)
            .await?;
        let (mut report, mut slot) =
            (Report::new(release.clone(), Self::REPEAT_EVENTS), Slots::new(1).take().await);
        let pass = Pass::new(self, release.clone(), &mut report, &mut subscriptions, wakeups);
        let work = pass.work(&Target::wanted(release), &mut slot).await?;
        Ok(match work.history.installed() {
            Some(newest)
                if newest.info.status == Status::Deployed
                    && pass.observed(&work, &inputs).is_in_sync(&newest) =>
            {
                Standing::Deployed
            }
            Some(newest)
                if newest
                    .attempt_by(&inputs.owner())
                    .is_some_and(|it| it.inputs == inputs.fingerprint) =>
            {
                Standing::Attempted
            }
            _ => Standing::New,
        })
    }

    /// Changes nothing.
    pub async fn preview(&self, proposal: Proposal) -> Result<Preview, ReconcileError> {
        let (
            Proposal { release, chart, values, live_values, builds },
            (mut subscriptions, wakeups),
        ) = (proposal, Subscriptions::detached());
        let (source, chart) = match chart {
            Some(chart) => chart,
            None => self.chart_for_preview(&release, &mut subscriptions).await?,
        };
        let mut inputs =
            self.inputs_with(release.clone(), source, values, &mut subscriptions).await?;
        inputs.secrets.set_live_values(live_values);
        inputs.secrets.set_builds(builds);
        let (target, mut slot) = (Target::wanted(&release), Slots::new(1).take().await);
        let mut report = Report::new(release.clone(), Self::REPEAT_EVENTS);
        let pass = Pass::new(self, release, &mut report, &mut subscriptions, wakeups);
        let old = Target::recorded(&inputs.release)
            .filter(|old| reason_to_retire(old, &inputs).is_some());
        let preview = async {
            let mut retired = Vec::new();
            if let Some(old) = &old {
                let mut work = pass.work(old, &mut slot).await.map_err(ActionError::Deferred)?;
                work.learn_live_secrets(Some(&chart), &inputs.secrets).await?;
                retired = work.dropped(&[]).await?;
            }
            let mut work = pass.work(&target, &mut slot).await.map_err(ActionError::Deferred)?;
            if old.as_ref() == Some(&target) {
                work.history.forget();
            }
            let gone = Vec::from_iter(retired.iter().map(|(id, _)| id.clone()));
            let is_renamed = old.is_some_and(|old| old != target);
            let mut preview = work.try_release(chart, &inputs, (&gone, is_renamed)).await?;
            retired.retain(|(id, _)| {
                !preview
                    .transitions
                    .iter()
                    .any(|it| it.id.identity() == id.identity() && !it.before.is_null())
            });
            preview.dropped.extend(retired);
            Ok(preview)
        };
        finish(preview.await, &inputs.redactor)
    }

    /// What a rollback to `revision`, or else to the last good one, would change. Also returns the revision.
    pub async fn preview_rollback(
        &self,
        release: Arc<HelmRelease>,
        revision: Option<u32>,
    ) -> Result<(u32, Preview), ReconcileError> {
        let ((mut subscriptions, wakeups), redactor) =
            (Subscriptions::detached(), Redactor::default());
        let (mut report, mut slot) =
            (Report::new(release.clone(), Self::REPEAT_EVENTS), Slots::new(1).take().await);
        let pass = Pass::new(self, release.clone(), &mut report, &mut subscriptions, wakeups);
        let target = Target::recorded(&release).unwrap_or_else(|| Target::wanted(&release));
        let mut work = pass.work(&target, &mut slot).await?;
        let copied =
            work.rollback_target(revision).await.map_err(|it| it.into_error("RollbackFailed"))?;
        let secrets = Secrets::of_spec(release, redactor.clone());
        Ok((copied.version, finish(work.try_rollback(copied, &secrets).await, &redactor)?))
    }
}

fn finish(
    preview: Result<Preview, ActionError>,
    redactor: &Redactor,
) -> Result<Preview, ReconcileError> {
    let preview = preview.map_err(|error| {
        let error = error.into_error("PreviewFailed");
        ReconcileError { message: redactor.redact(&error.message), ..error }
    })?;
    pawl_plan::allow_server_defaults(redactor);
    Ok(Preview { redactor: redactor.clone(), ..preview })
}
