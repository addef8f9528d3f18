//! Carries out the steps that the state machine chooses. Nothing here decides, and nothing writes status.

mod crds;
mod deploy;
mod drift;
mod hooks;
mod preflight;
mod prepare;
mod prune;
mod rehearse;
mod render;
mod rollback;
mod survey;
mod test;
mod uninstall;

use std::fmt::Display;
use std::sync::Arc;

use pawl_api::Key;
use pawl_api::helm::HelmRelease;
use pawl_base::ReconcileError;
use pawl_base::memory::{Meter, Reserved};
use pawl_cluster::{Cluster, Object, ObjectId, Progress, WaitError};
use pawl_controller::Slot;
use pawl_prune::Owner;
use pawl_prune::hold::Pending;
use tokio_util::sync::CancellationToken;

use super::ReleaseController;
use super::storage::{self, History, Revision};
use super::target::Target;

pub(crate) use crds::read as read_crds;
pub(crate) use drift::Drift;
pub(crate) use prune::without;

/// What an action works with.
pub(crate) struct ActionContext<'a> {
    pub(crate) controller: &'a ReleaseController,
    pub(crate) release: Arc<HelmRelease>,
    pub(crate) cluster: Cluster,
    pub(crate) history: History,
    pub(crate) slot: &'a mut Slot,
    pub(crate) progress: Progress,
    /// Cancelled when the inputs have changed, so that carrying on would only delay the new ones.
    pub(crate) superseded: CancellationToken,
    /// Warning events for the pass to publish.
    pub(crate) warnings: Vec<pawl_controller::Event>,
    /// Objects that an earlier uninstall could not delete. The next install adopts or prunes them.
    pub(crate) survivors: Vec<ObjectId>,
    /// The HelmReleases that this new HelmRelease replaces under another name.
    pub(crate) predecessors: Vec<Owner>,
    /// The held deletions that the action has stopped to wait for.
    pub(crate) pending: Option<Pending>,
}

/// A revision that is ready to be stored and rolled out.
pub(crate) struct Planned {
    revision: Revision,
    objects: Vec<Object>,
    /// The objects that this revision takes over from other releases, each with the release it belonged to.
    taken: Vec<(ObjectId, Key)>,
}

impl Planned {
    pub(crate) fn ids(&self) -> impl Iterator<Item = ObjectId> {
        let journal = &self.revision.journal;
        let ids = self.objects.iter().map(|object| &object.id).chain(&journal.held);
        ids.cloned().chain(journal.crds())
    }
}

/// Why an action did not get to its end.
#[derive(Debug)]
pub(crate) enum ActionError {
    /// The action failed, and the failure is reported against the release.
    Failed(String),
    Superseded,
    /// The release is not at fault, as in an outage. The action can be resumed later.
    Deferred(ReconcileError),
}

impl ActionError {
    /// An API server outage defers the action; any other error fails it.
    fn at(what: impl Display, error: impl Into<WaitError>) -> Self {
        match error.into() {
            WaitError::Cluster(error) if error.is_outage() => Self::Deferred(error.into()),
            error => Self::Failed(format!("{what}: {error}")),
        }
    }
}

impl From<pawl_cluster::Error> for ActionError {
    fn from(error: pawl_cluster::Error) -> Self {
        WaitError::Cluster(error).into()
    }
}

impl From<WaitError> for ActionError {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::Cluster(error) if error.is_outage() => Self::Deferred(error.into()),
            error => Self::Failed(error.to_string()),
        }
    }
}

impl From<storage::Error> for ReconcileError {
    fn from(error: storage::Error) -> Self {
        Self::transient("StateError", error.to_string())
    }
}

impl From<storage::Error> for ActionError {
    fn from(error: storage::Error) -> Self {
        Self::Deferred(error.into())
    }
}

impl ActionContext<'_> {
    fn target(&self) -> &Target {
        self.history.target()
    }

    fn warn(&mut self, reason: &str, message: String) {
        self.warnings.push(pawl_controller::Event::new(
            pawl_controller::Severity::Warning,
            reason,
            message,
        ));
    }

    fn check_not_overtaken(&self) -> Result<(), ActionError> {
        if self.superseded.is_cancelled() { Err(ActionError::Superseded) } else { Ok(()) }
    }

    async fn within_budget<T: Send + 'static>(
        &self,
        work: impl Fn(&Meter) -> T + Send + 'static,
    ) -> Result<Reserved<T>, ActionError> {
        Ok(self.controller.sources.memory().run(&Key::of(&*self.release).namespace, work).await?)
    }

    /// The objects in a stored manifest, each in the namespace that it goes to.
    pub(crate) async fn objects_in(&self, manifest: &str) -> Result<Vec<Object>, ActionError> {
        let text = manifest.to_owned();
        let parsed = self
            .within_budget(move |meter| super::manifest::parse_within(&text, meter))
            .await?
            .value;
        let mut objects = parsed.map_err(|error| {
            ActionError::Failed(format!("cannot read the stored manifest: {error}"))
        })?;
        self.cluster.set_namespaces(&mut objects, &self.target().namespace).await?;
        Ok(objects)
    }
}
