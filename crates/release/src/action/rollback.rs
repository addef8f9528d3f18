//! The first half of a rollback: a copy of an earlier revision, with nothing rendered.

use super::{ActionContext, ActionError, Planned};
use crate::inputs::Inputs;
use crate::storage::{Action, Attempt, Hook, HookRun, PostRendering, Revision, Status};

impl ActionContext<'_> {
    /// `post_rendering` is what went into the target's manifest.
    pub(crate) async fn prepare_rollback(
        &mut self,
        target: &Revision,
        post_rendering: PostRendering,
        inputs: &Inputs,
    ) -> Result<Planned, ActionError> {
        let objects = self.objects_in(&target.manifest).await?;
        let (mut journal, taken) = self.survey(&objects, true, true).await?;
        let original = target.journal.attempt.clone().unwrap_or_default();
        journal.disown(&original.crds);
        if let Some(failed) = self.history.newest() {
            journal.undoes = self.undone(&failed).await?;
        }
        journal.rolled_back_to = Some(target.version);
        journal.attempt = Some(Attempt {
            action: Action::Rollback,
            post_rendering,
            oci_digest: original.oci_digest,
            crds: original.crds,
            secret_inputs: original.secret_inputs,
            ..inputs.attempt()
        });
        let mut revision = self.next_revision(target.chart.clone(), journal);
        revision.set_status(Status::PendingRollback, format!("Rollback to {}", target.version));
        revision.info.notes.clone_from(&target.info.notes);
        revision.config.clone_from(&target.config);
        revision.manifest.clone_from(&target.manifest);
        revision.hooks = target
            .hooks
            .iter()
            .map(|hook| Hook { last_run: HookRun::default(), ..hook.clone() })
            .collect();
        Ok(Planned { revision, objects, taken })
    }
}
