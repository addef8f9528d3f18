//! Dry-runs a release that is to replace another, before the old release is touched.

use std::collections::HashSet;

use pawl_api::helm::ReleaseAction;
use pawl_cluster::{Error, Object, ObjectId, can_recreate};
use pawl_prune::{Clearance, Recreation, is_conflict, marks};
use serde_json::json;

use super::{ActionContext, ActionError};
use crate::inputs::Inputs;

impl ActionContext<'_> {
    /// Renders the chart and dry-runs each object. `old` are the objects of the release that is being replaced. Returns
    /// the old objects that the new release can take over without recreating them.
    pub(crate) async fn rehearse(
        &mut self,
        inputs: &Inputs,
        old: &[ObjectId],
    ) -> Result<Vec<ObjectId>, ActionError> {
        let is_installed = self.history.installed().is_some();
        let action = if is_installed { ReleaseAction::Upgrade } else { ReleaseAction::Install };
        let (spec, target) = (&inputs.release.spec, self.target().clone());
        let (checks, _) = self.rules(action, spec);
        let chart =
            self.controller.load_chart(&inputs.chart).await.map_err(ActionError::Deferred)?;
        let values = self.values(inputs).await?;
        let mut objects = self.crds_of(&chart, &values).await?.value;
        let crds = objects.len();
        objects.extend(self.render(action, chart, values, inputs).await?.objects);
        self.check_objects(&objects[crds..], &objects).await?;

        let is_created = |namespace: &str| {
            let is_it =
                |it: &Object| it.id.group_kind() == ("", "Namespace") && it.id.name == namespace;
            namespace == target.namespace
                && spec.install.create_namespace
                && spec.target_namespace.is_some()
                || objects.iter().any(is_it)
        };
        let storage = self.storage_probe()?;
        match self.cluster.preview(&storage, false).await {
            Err(error) if lacks_namespace(&error) && is_created(&target.storage_namespace) => {}
            Err(error) if !is_over_quota(&error) => {
                return Err(ActionError::at("cannot store the release", error));
            }
            _ => {}
        }

        let (old_ids, mut taken): (HashSet<_>, _) =
            (old.iter().map(ObjectId::identity).collect(), Vec::new());
        for object in &objects[crds..] {
            let (id, mut marked) = (&object.id, object.clone());
            let is_old = old_ids.contains(&id.identity());
            marks::mark_for_release(&mut marked, &target);
            if checks.disable_take_ownership && !is_old {
                let live = self.cluster.find(id).await?;
                if live.is_some_and(|live| !marks::is_of_release(&live, &target)) {
                    return Err(ActionError::Failed(format!(
                        "{id} exists, and disableTakeOwnership is set"
                    )));
                }
            }
            let error =
                match self.cluster.preview(&marked, checks.disable_open_api_validation).await {
                    Err(error) if error.is_outage() => return Err(error.into()),
                    Err(error) if is_old && can_recreate(id, &error) => {
                        match self.may_reinstall(&marked).await? {
                            Some(error) => error,
                            None => continue,
                        }
                    }
                    Err(error) => error,
                    Ok(_) => {
                        taken.extend(is_old.then(|| id.clone()));
                        continue;
                    }
                };
            let has_old_rival =
                || old.iter().any(|it| it.kind == id.kind && it.identity() != id.identity());
            let passes_by_then = match error.code() {
                _ if objects.iter().any(|crd| crd.defines(id)) => true,
                _ if lacks_namespace(&error) => is_created(&id.namespace),
                _ if is_conflict(&error) => has_old_rival(),
                _ if is_over_quota(&error) => old.iter().any(|it| it.namespace == id.namespace),
                // The missing object may be a role or a ServiceAccount that the chart creates earlier.
                Some(403 | 404) => error.to_string().contains("not found"),
                _ => false,
            };
            if !passes_by_then {
                let problem = self.describe_refusal(&marked, &error).await;
                return Err(ActionError::Failed(format!("a dry run shows that {problem}")));
            }
            taken.extend(is_old.then(|| id.clone()));
        }
        Ok(taken)
    }

    /// Checks an object whose immutable field changes, so that it must be deleted with the old release. Returns the API
    /// server's error if the new object is invalid.
    async fn may_reinstall(&mut self, object: &Object) -> Result<Option<Error>, ActionError> {
        match self.sweep().may_recreate(object, Recreation::Afresh).await {
            Ok(Clearance::Granted) => Ok(None),
            Ok(Clearance::Held(pending)) => self.stop_for(pending).map(|()| None),
            Err(error) if error.is_outage() => Err(error.into()),
            Err(error) => Ok(Some(error)),
        }
    }

    fn storage_probe(&self) -> Result<Object, ActionError> {
        let key = self.history.secret(self.history.next_version());
        let body = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "namespace": key.namespace, "name": key.name } });
        Object::new(body).map_err(|error| ActionError::Failed(error.to_string()))
    }
}

fn lacks_namespace(error: &Error) -> bool {
    error.is_not_found() && error.to_string().starts_with("namespaces ")
}

fn is_over_quota(error: &Error) -> bool {
    error.to_string().contains("exceeded quota")
}
