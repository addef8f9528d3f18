//! The first half of a rollback: a copy of an earlier revision, with nothing rendered.

use std::sync::Arc;

use super::{ActionContext, ActionError, Planned};
use crate::inputs::Inputs;
use crate::storage::{Action, Attempt, Hook, HookRun, PostRendering, Revision, Status};

impl ActionContext<'_> {
    /// The revision that a person names, or else the last good one before the newest.
    pub(crate) async fn rollback_target(
        &mut self,
        named: Option<u32>,
    ) -> Result<Arc<Revision>, ActionError> {
        let newest = self.history.installed().map_or(0, |newest| newest.version);
        let is_wanted = |version| version < newest && named.is_none_or(|named| named == version);
        let Some(version) = self.history.last_good(is_wanted) else {
            let good = self
                .history
                .current()
                .filter(|(version, status)| *version < newest && status.is_success());
            return Err(ActionError::Failed(
                match Vec::from_iter(good.map(|(version, _)| version.to_string())) {
                    good if good.is_empty() => {
                        "the release has no earlier revision that succeeded".to_owned()
                    }
                    good => format!("the earlier revisions that succeeded are {}", good.join(", ")),
                },
            ));
        };
        Ok(self.history.load(version).await?)
    }

    /// `post_rendering` is what went into the target's manifest. `by_hand` is the token of a person's request.
    pub(crate) async fn prepare_rollback(
        &mut self,
        target: &Revision,
        post_rendering: PostRendering,
        by_hand: Option<String>,
        inputs: &Inputs,
    ) -> Result<Planned, ActionError> {
        let objects = self.objects_in(&target.manifest).await?;
        let (mut journal, taken) = self.survey(&objects, true, true).await?;
        let original = target.journal.attempt.clone().unwrap_or_default();
        journal.disown(&original.crds);
        // What a person rolls back may have run for months, so the data that it added needs approval.
        if let Some(failed) = self.history.newest().filter(|_| by_hand.is_none()) {
            journal.undoes = self.undone(&failed).await?;
        }
        journal.rolled_back_to = Some(target.version);
        journal.attempt = Some(Attempt {
            action: Action::Rollback,
            post_rendering,
            by_hand,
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
