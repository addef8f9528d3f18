//! The first half of an install or upgrade: all that can fail without a revision being stored.

use std::collections::{BTreeSet, HashSet};

use pawl_api::helm::{Checks, CrdPolicy, HelmReleaseSpec, ReleaseAction};
use pawl_chart::{HookEvent, Values};
use pawl_cluster::{ApplyOptions, Object, ObjectId};
use serde_json::json;

use super::{ActionContext, ActionError, Planned};
use crate::inputs::Inputs;
use crate::render::{self, Purpose};
use crate::storage::{Attempt, GoTime, Hook, HookPhase, Info, Journal, Revision, Status};

impl ActionContext<'_> {
    pub(crate) async fn prepare(
        &mut self,
        action: ReleaseAction,
        inputs: &Inputs,
    ) -> Result<Planned, ActionError> {
        let spec = &inputs.release.spec;
        let (previous, purpose) = (self.history.installed(), self.purpose(action));
        let (checks, crd_policy) = self.rules(action, spec);
        let loaded =
            self.controller.load_chart(&inputs.chart).await.map_err(ActionError::Deferred)?;
        let values = self.values(inputs).await?;
        let crds = self.apply_crds(&loaded, &values, crd_policy).await?;
        let render::Output { objects, manifest, hooks, notes, chart } =
            self.render(action, loaded.clone(), values.clone(), inputs).await?;
        self.check_objects(&objects, &objects).await?;

        let (mut journal, taken) =
            self.survey(&objects, !checks.disable_take_ownership, false).await?;
        if journal.stale.iter().any(ObjectId::is_crd) {
            // A CRD that has moved to the crds folder must not be pruned, even if that folder is skipped.
            let in_folder = self.crds_of(&loaded, &values).await?;
            journal.disown(&in_folder.iter().map(|crd| crd.id.name.clone()).collect::<Vec<_>>());
        }
        if action == ReleaseAction::Upgrade {
            let has_pre_hooks =
                hooks.iter().any(|hook| hook.events.contains(&HookEvent::PreUpgrade));
            self.preflight(&objects, has_pre_hooks && !checks.skip.disable_hooks, inputs).await?;
        }
        if purpose != Purpose::Upgrade
            && spec.install.create_namespace
            && spec.target_namespace.is_some()
        {
            self.create_namespace().await?;
        }
        journal.attempt = Some(Attempt {
            action: action.into(),
            crds,
            post_rendering: inputs.post_rendering.clone(),
            oci_digest: inputs.chart.oci_digest.clone(),
            done_install_hooks: previous
                .as_deref()
                .filter(|_| purpose == Purpose::FinishInstall)
                .map(|failed| done_install_hooks(failed, &hooks)),
            ..inputs.attempt()
        });
        let (status, description) = match action {
            ReleaseAction::Install => (Status::PendingInstall, "Initial install underway"),
            ReleaseAction::Upgrade => (Status::PendingUpgrade, "Preparing upgrade"),
        };
        let mut revision = self.next_revision(chart, journal);
        revision.set_status(status, description);
        (revision.info.notes, revision.config, revision.manifest, revision.hooks) =
            (notes, values, manifest, hooks);
        Ok(Planned { revision, objects, taken })
    }

    /// As in Helm, `preserveValues` builds on the last good revision, so a failed upgrade's values are dropped.
    pub(crate) async fn values(&mut self, inputs: &Inputs) -> Result<Values, ActionError> {
        let newest = self.history.current().next().map(|(version, _)| version);
        let base = match self.history.last_good(|_| true).or(newest) {
            Some(version) if inputs.release.spec.upgrade.preserve_values => {
                Some(self.history.load(version).await?)
            }
            _ => None,
        };
        Ok(inputs.values_over(base.as_deref()))
    }

    pub(crate) fn rules<'s>(
        &self,
        action: ReleaseAction,
        spec: &'s HelmReleaseSpec,
    ) -> (&'s Checks, CrdPolicy) {
        match self.purpose(action) {
            Purpose::Install => (&spec.install.checks, spec.install.crd_policy()),
            Purpose::Upgrade => (&spec.upgrade.checks, spec.upgrade.crds.unwrap_or_default()),
            Purpose::FinishInstall => {
                (&spec.upgrade.checks, spec.upgrade.crds.unwrap_or(spec.install.crd_policy()))
            }
        }
    }

    pub(super) fn purpose(&self, action: ReleaseAction) -> Purpose {
        match action {
            ReleaseAction::Install => Purpose::Install,
            ReleaseAction::Upgrade if self.history.has_succeeded() => Purpose::Upgrade,
            ReleaseAction::Upgrade => Purpose::FinishInstall,
        }
    }

    /// The revision that follows the newest, still without content.
    pub(super) fn next_revision(
        &self,
        chart: crate::storage::StoredChart,
        journal: Journal,
    ) -> Revision {
        let previous = self.history.installed();
        let now = GoTime::now();
        Revision {
            name: self.target().name.clone(),
            namespace: self.target().namespace.clone(),
            version: self.history.next_version(),
            info: Info {
                first_deployed: previous
                    .map_or_else(|| now.clone(), |previous| previous.info.first_deployed.clone()),
                last_deployed: now,
                ..Info::default()
            },
            chart,
            config: Default::default(),
            manifest: String::new(),
            hooks: Vec::new(),
            apply_method: "ssa".to_owned(),
            journal,
        }
    }

    /// Rejects duplicate objects and unknown kinds. Kinds that a CRD in `beside` defines count as known.
    pub(super) async fn check_objects(
        &self,
        objects: &[Object],
        beside: &[Object],
    ) -> Result<(), ActionError> {
        let mut seen = HashSet::new();
        for Object { id, .. } in objects {
            if !seen.insert(id.identity()) {
                return Err(ActionError::Failed(format!("the chart renders {id} twice")));
            }
            if !beside.iter().any(|other| other.defines(id)) {
                self.cluster
                    .resource(&id.api_version, &id.kind)
                    .await
                    .map_err(|error| ActionError::at(id, error))?;
            }
        }
        Ok(())
    }

    /// As `install.createNamespace` makes it.
    pub(crate) fn namespace(&self) -> Result<Object, ActionError> {
        let name = &self.target().namespace;
        let body = json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": name, "labels": { "name": name } } });
        Object::new(body).map_err(|error| ActionError::Failed(error.to_string()))
    }

    async fn create_namespace(&self) -> Result<(), ActionError> {
        let namespace = self.namespace()?;
        let refused = |error| ActionError::at(format!("cannot create {}", namespace.id), error);
        // Applying to an existing namespace would drop the fields that the release itself has set on it.
        if self.cluster.find(&namespace.id).await.map_err(refused)?.is_none() {
            self.cluster.apply(&namespace, ApplyOptions::default()).await.map_err(refused)?;
        }
        Ok(())
    }
}

/// The post-install hooks among `hooks` that already succeeded in the failed install or one of its retries.
fn done_install_hooks(failed: &Revision, hooks: &[Hook]) -> BTreeSet<String> {
    let is_install_hook = |hook: &&Hook| hook.events.contains(&HookEvent::PostInstall);
    let was_done = |hook: &&Hook| match &failed.journal.attempt {
        Some(attempt) => {
            let in_this_attempt =
                failed.journal.hooks.get(&attempt.action.hook_events().1.to_string());
            let mut done = attempt
                .done_install_hooks
                .iter()
                .chain(in_this_attempt.map(|progress| &progress.succeeded));
            done.any(|done| done.contains(&hook.id()))
        }
        None => hook.runs() && hook.last_run.phase == HookPhase::Succeeded,
    };
    let are_siblings = |a: &Hook, b: &Hook| (&a.path, &a.kind) == (&b.path, &b.kind);
    let is_alone = |hook: &Hook, among: &[Hook]| {
        among.iter().filter(is_install_hook).filter(|other| are_siblings(hook, other)).count() == 1
    };
    let is_same = |old: &Hook, new: &Hook| match new.runs() {
        // A Job's name often holds the revision or a random suffix; then its template identifies it.
        true => {
            old.id() == new.id()
                || (are_siblings(old, new) && is_alone(old, &failed.hooks) && is_alone(new, hooks))
        }
        // A script or a credential that has changed since is needed in its new form.
        false => old.manifest == new.manifest,
    };
    let done: Vec<&Hook> = failed.hooks.iter().filter(is_install_hook).filter(was_done).collect();
    hooks
        .iter()
        .filter(is_install_hook)
        .filter(|new| done.iter().any(|old| is_same(old, new)))
        .map(Hook::id)
        .collect()
}
