//! Sends a release's objects to the API server as dry runs.

use std::sync::Arc;

use pawl_api::Key;
use pawl_api::helm::{CrdPolicy, ReleaseAction};
use pawl_chart::Chart;
use pawl_cluster::{Object, ObjectId, can_recreate, difference};
use pawl_plan::{Outlook, Preview, Transition, random};
use pawl_prune::{Clearance, Recreation, marks};
use serde_json::Value;

use super::foresight::{Later, hooks_run, mark_random};
use crate::action::{ActionContext, ActionError};
use crate::host::LiveHost;
use crate::inputs::Inputs;
use crate::inputs::secrets::Secrets;
use crate::policy::Policy;
use crate::storage::{Action, Revision};

/// What all dry runs of one action share.
struct Trial<'a> {
    lenient: bool,
    recreates: bool,
    /// The objects of the newest revision.
    stored: Vec<Object>,
    /// Those that the action applies first.
    crds: Vec<&'a Object>,
}

impl ActionContext<'_> {
    /// Learns the secrets of the last good revision and all later ones, since live objects can come from any.
    pub(super) async fn learn_live_secrets(
        &mut self,
        chart: Option<&Arc<Chart>>,
        secrets: &Secrets,
    ) -> Result<(), ActionError> {
        for (version, status) in self.history.current().collect::<Vec<_>>() {
            secrets.learn_from_stored(self.history.load(version).await?, chart.cloned()).await;
            if status.is_success() {
                break;
            }
        }
        Ok(())
    }

    /// The objects in `gone` are deleted first, unless the release is renamed and can take them over.
    pub(super) async fn try_release(
        &mut self,
        chart: Arc<Chart>,
        inputs: &Inputs,
        (gone, is_renamed): (&[ObjectId], bool),
    ) -> Result<Preview, ActionError> {
        let (spec, is_new) = (&inputs.release.spec, self.history.installed().is_none());
        let action = if is_new { ReleaseAction::Install } else { ReleaseAction::Upgrade };
        let (checks, crd_policy) = self.rules(action, spec);
        let values = self.values(inputs).await?;
        let crds = match crd_policy {
            CrdPolicy::Skip => Vec::new(),
            _ => self.crds_of(&chart, &values).await?.value,
        };
        self.learn_live_secrets(Some(&chart), &inputs.secrets).await?;
        let knew_secrets = inputs.redactor.knows_secrets();
        let mut output = self.render(action, chart.clone(), values.clone(), inputs).await?;
        let later = Box::new(Later(Box::new(LiveHost::new(self, inputs))));
        let mut second =
            self.render_with(later, action, chart.clone(), values, inputs).await?.objects;
        if !knew_secrets {
            // The render may have found the first secrets, so the redactor now needs the live revisions' public text.
            self.learn_live_secrets(Some(&chart), &inputs.secrets).await?;
        }
        for object in output.objects.iter_mut().chain(&mut second) {
            marks::mark_for_release(object, self.history.target());
        }

        let all = || crds.iter().chain(&output.objects);
        let trial = self.trial(checks.disable_open_api_validation, all()).await?;
        let mut transitions = Vec::from_iter(self.new_namespace(is_new).await?);
        for (index, object) in all().enumerate() {
            let is_made_anew = gone.iter().any(|id| id.identity() == object.id.identity())
                && (!is_renamed
                    || self
                        .cluster
                        .preview(object, trial.lenient)
                        .await
                        .is_err_and(|it| can_recreate(&object.id, &it)));
            let live = if is_made_anew { None } else { self.cluster.find(&object.id).await? };
            let mut transition = match live {
                None if is_made_anew => creation(object),
                Some(_) if index < crds.len() && crd_policy == CrdPolicy::Create => continue,
                live => self.try_object(object, live.unwrap_or_default(), &trial).await?,
            };
            mark_random(&mut transition.after, object, &second, random::NEW);
            transitions.push(transition);
        }
        let (hooks, dropped) =
            (hooks_run(&output.hooks, action.into(), spec), self.dropped(&output.objects).await?);
        Ok(Preview { transitions, dropped, hooks, ..Preview::default() })
    }

    pub(super) async fn try_rollback(
        &mut self,
        copied: Arc<Revision>,
        secrets: &Secrets,
    ) -> Result<Preview, ActionError> {
        // Twice, since the first secret that is found calls for the public text of all.
        for _ in 0..2 {
            self.learn_live_secrets(None, secrets).await?;
            secrets.learn_from_stored(copied.clone(), None).await;
        }
        let mut objects = self.objects_in(&copied.manifest).await?;
        objects
            .iter_mut()
            .for_each(|object| marks::mark_for_release(object, self.history.target()));
        let (trial, mut transitions) = (self.trial(true, objects.iter()).await?, Vec::new());
        for object in &objects {
            let live = self.cluster.find(&object.id).await?.unwrap_or_default();
            transitions.push(self.try_object(object, live, &trial).await?);
        }
        let hooks = hooks_run(&copied.hooks, Action::Rollback, &self.release.spec);
        Ok(Preview {
            transitions,
            dropped: self.dropped(&objects).await?,
            hooks,
            ..Preview::default()
        })
    }

    async fn trial<'o>(
        &self,
        lenient: bool,
        objects: impl Iterator<Item = &'o Object>,
    ) -> Result<Trial<'o>, ActionError> {
        let policy = Policy::of(&self.release, self.controller.options.feature_gates)
            .map_err(ActionError::Deferred)?;
        let stored = self
            .objects_in(self.history.installed().as_ref().map_or("", |it| &it.manifest))
            .await?;
        Ok(Trial {
            lenient,
            recreates: policy.recreates,
            stored,
            crds: objects.filter(|it| it.id.is_crd()).collect(),
        })
    }

    async fn try_object(
        &self,
        object: &Object,
        live: Value,
        trial: &Trial<'_>,
    ) -> Result<Transition, ActionError> {
        let id = object.id.clone();
        let refused = match self.cluster.preview(object, trial.lenient).await {
            Ok(after) => {
                let after = match trial.stored.iter().find(|it| it.id.identity() == id.identity()) {
                    Some(stored) => difference::without_leftovers(after, stored.body()),
                    None => after,
                };
                return Ok(Transition { id, before: live, after, outlook: Outlook::Accepted });
            }
            Err(error) if error.is_outage() => return Err(error.into()),
            Err(error) => error,
        };
        let outlook = match Outlook::of_premature(object, &live, &refused, &trial.crds) {
            Some(outlook) => Ok(outlook),
            None if trial.recreates && can_recreate(&id, &refused) => {
                self.sweep().may_recreate(object, Recreation::InPlace).await.map(|clearance| {
                    match clearance {
                        Clearance::Granted => Outlook::Recreated,
                        Clearance::Held(held) => {
                            Outlook::Held(format!("must be made again, but {}", held.describe()))
                        }
                    }
                })
            }
            None => Err(refused),
        };
        let outlook = match outlook {
            Ok(outlook) => outlook,
            Err(error) => Outlook::Refused {
                message: self.describe_refusal(object, &error).await,
                is_immutable: error.is_immutable_field(),
            },
        };
        Ok(Transition { id, after: object.over(&live), before: live, outlook })
    }

    /// The namespace that an install would create.
    async fn new_namespace(&self, is_install: bool) -> Result<Option<Transition>, ActionError> {
        let spec = &self.release.spec;
        let Some(name) =
            spec.target_namespace.as_ref().filter(|_| is_install && spec.install.create_namespace)
        else {
            return Ok(None);
        };
        let is_missing = self
            .cluster
            .find(&ObjectId::new("v1", "Namespace", Key::new("", name)))
            .await?
            .is_none();
        Ok(Some(creation(&self.namespace()?)).filter(|_| is_missing))
    }

    /// The release's objects that would be deleted if it had only `kept`.
    pub(super) async fn dropped(
        &mut self,
        kept: &[Object],
    ) -> Result<Vec<(ObjectId, Value)>, ActionError> {
        let (mut ids, mut dropped) = (self.tracked_objects().await?, Vec::new());
        ids.retain(|id| !kept.iter().any(|object| object.id.identity() == id.identity()));
        let ownership = self.ownership();
        for id in ids {
            let live = self.cluster.find(&id).await?;
            let doomed = live.filter(|live| ownership.is_on(live) && !ownership.is_kept(live));
            dropped.extend(doomed.map(|live| (id, live)));
        }
        Ok(dropped)
    }
}

fn creation(object: &Object) -> Transition {
    Transition {
        id: object.id.clone(),
        before: Value::Null,
        after: object.body().clone(),
        outlook: Outlook::Unasked,
    }
}
