//! What an upgrade would change, found by the controller's own rendering and a server-side dry run.

mod mask;

use std::sync::Arc;

use pawl_api::helm::{CrdPolicy, HelmRelease, ReleaseAction};
use pawl_base::ReconcileError;
use pawl_chart::Chart;
use pawl_cluster::{Object, ObjectId, can_recreate, difference};
use pawl_controller::{Reconciler, Report, Slots, Subscriptions};
use pawl_prune::marks;
use serde_json::Value;

use super::ReleaseController;
use super::action::{ActionContext, ActionError};
use super::inputs::Inputs;
use super::inputs::chart::ChartSource;
use super::pass::Pass;
use super::succession::reason_to_retire;
use super::target::Target;

/// One object as YAML before and after, with secrets masked. Empty where it does not exist.
pub struct Change {
    pub id: ObjectId,
    pub before: String,
    pub after: String,
}

impl ReleaseController {
    /// Changes nothing. Without a `chart`, it takes the one that the release would get.
    /// `live_values` are the inline values of the HelmRelease in the cluster, and so no secret.
    pub async fn preview(
        &self,
        release: Arc<HelmRelease>,
        chart: Option<Chart>,
        live_values: Value,
    ) -> Result<Vec<Change>, ReconcileError> {
        let (mut subscriptions, wakeups) = Subscriptions::detached();
        let (source, chart) = match chart {
            Some(chart) => (ChartSource::local(&chart), Arc::new(chart)),
            None => self.chart_for_preview(&release, &mut subscriptions).await?,
        };
        let mut inputs = self.inputs_with(release.clone(), source, &mut subscriptions).await?;
        inputs.secrets.set_live_values(live_values);
        let (target, mut slot) = (Target::wanted(&release), Slots::new(1).take().await);
        let mut report = Report::new(release.clone(), Self::REPEAT_EVENTS);
        let pass = Pass::new(self, release, &mut report, &mut subscriptions, wakeups);
        let old = Target::recorded(&inputs.release)
            .filter(|old| reason_to_retire(old, &inputs).is_some());
        let pairs = async {
            let mut pairs = Vec::new();
            if let Some(old) = &old {
                let mut work = pass.work(old, &mut slot).await.map_err(ActionError::Deferred)?;
                work.learn_live_secrets(&chart, &inputs).await?;
                pairs = work.deletions(&[]).await?;
            }
            let mut work = pass.work(&target, &mut slot).await.map_err(ActionError::Deferred)?;
            if old.as_ref() == Some(&target) {
                work.history.forget();
            }
            let gone: Vec<_> = pairs.iter().map(|(id, ..)| id.clone()).collect();
            let is_renamed = old.is_some_and(|old| old != target);
            let new = work.states_around(chart, &inputs, (&gone, is_renamed)).await?;
            pairs.retain(|(id, ..)| {
                !new.iter().any(|(it, live, _)| it.identity() == id.identity() && !live.is_null())
            });
            pairs.extend(new);
            Ok(pairs)
        };
        let pairs = pairs.await.map_err(|error: ActionError| {
            let error = error.into_error("PreviewFailed");
            ReconcileError { message: inputs.redactor.redact(&error.message), ..error }
        })?;
        mask::allow_server_defaults(&inputs.redactor);
        let changes = pairs.into_iter().filter_map(|(mut id, before, after)| {
            let (mut before, mut after) = (
                difference::without_server_fields(&before),
                difference::without_server_fields(&after),
            );
            if before == after {
                return None;
            }
            mask::mask(&id, &mut before, &mut after, &inputs.redactor);
            if inputs.redactor.is_secret(&id.name) {
                id.name = inputs.redactor.redact(&id.name);
            }
            let text = |state: &Value| {
                if state.is_null() { String::new() } else { pawl_yaml::to_string(state) }
            };
            Some(Change { before: text(&before), after: text(&after), id })
        });
        Ok(changes.collect())
    }
}

impl ActionContext<'_> {
    /// Learns the secrets of the last good revision and all later ones, since live objects can come from any.
    async fn learn_live_secrets(
        &mut self,
        chart: &Arc<Chart>,
        inputs: &Inputs,
    ) -> Result<(), ActionError> {
        for (version, status) in self.history.current().collect::<Vec<_>>() {
            let revision = self.history.load(version).await?;
            inputs.secrets.learn_from_stored(revision, Some(chart.clone())).await;
            if status.is_success() {
                break;
            }
        }
        Ok(())
    }

    /// Each object as it is and as it would be; null where it does not exist. The objects in `gone` are deleted first,
    /// unless the release is renamed and can take them over.
    async fn states_around(
        &mut self,
        chart: Arc<Chart>,
        inputs: &Inputs,
        (gone, is_renamed): (&[ObjectId], bool),
    ) -> Result<Vec<(ObjectId, Value, Value)>, ActionError> {
        let previous = self.history.installed();
        let action =
            if previous.is_some() { ReleaseAction::Upgrade } else { ReleaseAction::Install };
        let (checks, crd_policy) = self.rules(action, &inputs.release.spec);
        let values = self.values(inputs).await?;
        let stored = self.objects_in(previous.as_ref().map_or("", |it| &it.manifest)).await?;
        let crds = if crd_policy == CrdPolicy::Skip {
            Vec::new()
        } else {
            self.crds_of(&chart, &values).await?.value
        };
        self.learn_live_secrets(&chart, inputs).await?;
        let knew_secrets = inputs.redactor.knows_secrets();
        let mut objects = self.render(action, chart.clone(), values, inputs).await?.objects;
        if !knew_secrets {
            // The render may have found the first secrets, so the redactor now needs the live revisions' public text.
            self.learn_live_secrets(&chart, inputs).await?;
        }
        objects
            .iter_mut()
            .for_each(|object| marks::mark_for_release(object, self.history.target()));

        let mut states = Vec::new();
        for (index, object) in crds.iter().chain(&objects).enumerate() {
            let lenient = checks.disable_open_api_validation;
            if gone.iter().any(|id| id.identity() == object.id.identity())
                && (!is_renamed
                    || self
                        .cluster
                        .preview(object, lenient)
                        .await
                        .is_err_and(|it| can_recreate(&object.id, &it)))
            {
                states.push((object.id.clone(), Value::Null, object.body().clone()));
                continue;
            }
            let live = self.cluster.find(&object.id).await?;
            if index < crds.len() && crd_policy == CrdPolicy::Create && live.is_some() {
                continue;
            }
            let after = match self.cluster.preview(object, lenient).await {
                Ok(after) => {
                    match stored.iter().find(|it| it.id.identity() == object.id.identity()) {
                        Some(stored) => difference::without_leftovers(after, stored.body()),
                        None => after,
                    }
                }
                // The dry run cannot succeed, since the object's namespace or CRD does not exist yet either.
                Err(error)
                    if live.is_none()
                        && (error.is_not_found()
                            || crds.iter().chain(&objects).any(|crd| crd.defines(&object.id))) =>
                {
                    object.body().clone()
                }
                Err(error) if inputs.policy.recreates && can_recreate(&object.id, &error) => {
                    if let Err(error) = self.cluster.check_recreation(object).await {
                        return Err(ActionError::Failed(
                            self.describe_refusal(object, &error).await,
                        ));
                    }
                    object.body().clone()
                }
                Err(error) => {
                    return Err(ActionError::Failed(self.describe_refusal(object, &error).await));
                }
            };
            states.push((object.id.clone(), live.unwrap_or_default(), after));
        }
        states.extend(self.deletions(&objects).await?);
        Ok(states)
    }

    /// The release's objects that would be deleted if it had only `kept`.
    async fn deletions(
        &mut self,
        kept: &[Object],
    ) -> Result<Vec<(ObjectId, Value, Value)>, ActionError> {
        let (mut dropped, mut states) = (self.tracked_objects().await?, Vec::new());
        dropped.retain(|id| !kept.iter().any(|object| object.id.identity() == id.identity()));
        let ownership = self.ownership();
        for id in dropped {
            let live = self.cluster.find(&id).await?;
            let doomed = live.filter(|live| ownership.is_on(live) && !ownership.is_kept(live));
            states.extend(doomed.map(|live| (id, live, Value::Null)));
        }
        Ok(states)
    }
}
