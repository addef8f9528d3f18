//! Uninstalls a release. Every step can be repeated, so an interrupted uninstall is simply run again.

use pawl_chart::HookEvent;

use super::{Halt, Work};
use crate::release::storage::{GoTime, Hook, Removal, Revision, Status};

impl Work<'_> {
    /// Leaves `revision`, the newest, as it was last stored.
    ///
    /// As in Helm, objects that linger and a failed post-delete hook do not keep the release: nothing
    /// more could be done about them. They are reported as warnings.
    pub(in crate::release) async fn uninstall(
        &mut self,
        revision: &mut Revision,
        why: Removal,
    ) -> Result<(), Halt> {
        let release = self.release.clone();
        let (options, timeout) =
            (&release.spec.uninstall, release.spec.timeout_or(release.spec.uninstall.timeout));
        let runs_on =
            |event| move |hook: &Hook| !options.disable_hooks && hook.events.contains(&event);
        if revision.info.status != Status::Uninstalled {
            let held = self.held_objects().await?;
            if revision.info.status != Status::Uninstalling {
                // The status changes only after these, so that a release whose hook fails can still be upgraded.
                self.run_hooks(
                    revision,
                    HookEvent::PreDelete,
                    runs_on(HookEvent::PreDelete),
                    timeout,
                )
                .await?;
                (revision.journal.removal, revision.info.deleted) = (Some(why), GoTime::now());
                revision.set_status(Status::Uninstalling, "Deletion in progress");
                self.history.save(revision).await?;
            }
            let spared = match why {
                Removal::Remediation => &revision.journal.preexisting[..],
                Removal::Unwanted => &[],
            };
            let deleted = self.delete_objects(held, spared, options.deletion_propagation).await?;
            if !options.disable_wait {
                let gone = self.await_gone(deleted, timeout).await;
                self.carry_on(gone)?;
            }
            let hooks = self
                .run_hooks(revision, HookEvent::PostDelete, runs_on(HookEvent::PostDelete), timeout)
                .await;
            self.carry_on(hooks)?;
            revision.set_status(Status::Uninstalled, "Uninstallation complete");
            if options.keep_history {
                self.history.supersede(revision.version).await?;
                self.history.save(revision).await?;
            }
        }
        if !options.keep_history {
            self.history.purge().await?;
        }
        Ok(())
    }

    fn carry_on(&mut self, result: Result<(), Halt>) -> Result<(), Halt> {
        let Err(Halt::Failed(cause)) = result else { return result };
        self.warn("UninstallIncomplete", format!("the release is uninstalled, but {cause}"));
        Ok(())
    }
}
