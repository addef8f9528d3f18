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

use pawl_api::helm::HelmRelease;
use tokio_util::sync::CancellationToken;

pub(super) use drift::Drift;
pub(super) use prune::without;

use super::Releases;
use super::storage::{self, History, Revision};
use super::target::Target;
use crate::cluster::{self, Cluster, Object, ObjectId, Progress, WaitError};
use crate::prune::Owner;
use crate::prune::hold::Pending;
use crate::runtime::memory::{Meter, Reserved};
use crate::runtime::obstacle::Obstacle;
use crate::runtime::slots::Slot;
use crate::runtime::{Key, events};

/// What an action works with.
pub(super) struct Work<'a> {
    pub(super) releases: &'a Releases,
    pub(super) release: Arc<HelmRelease>,
    pub(super) cluster: Cluster,
    pub(super) history: History,
    pub(super) slot: &'a mut Slot,
    pub(super) progress: Progress,
    /// Cancelled when the inputs have changed, so that carrying on would only delay the new ones.
    pub(super) overtaken: CancellationToken,
    /// Reasons and messages of warning events.
    pub(super) warnings: Vec<events::Notice>,
    /// What an earlier uninstall had to leave, for the next install to answer for.
    pub(super) survivors: Vec<ObjectId>,
    /// The HelmReleases that this one, being new, replaces under another name.
    pub(super) predecessors: Vec<Owner>,
    /// The deletions for which the action has halted.
    pub(super) pending: Option<Pending>,
}

/// A revision that is ready to be stored and rolled out.
pub(super) struct Planned {
    revision: Revision,
    objects: Vec<Object>,
    /// Those that it takes from another release, with that release.
    taken: Vec<(ObjectId, Key)>,
}

impl Planned {
    pub(super) fn ids(&self) -> impl Iterator<Item = ObjectId> {
        let journal = &self.revision.journal;
        let ids = self.objects.iter().map(|object| &object.id).chain(&journal.held);
        ids.cloned().chain(journal.crds())
    }
}

/// Why an action did not get to its end.
#[derive(Debug)]
pub(super) enum Halt {
    /// A verdict on the release.
    Failed(String),
    Overtaken,
    /// No verdict: the action can be taken up again as it stands.
    Obstructed(Obstacle),
}

impl Halt {
    /// A refusal is a verdict, and an outage is not.
    fn at(what: impl Display, error: impl Into<WaitError>) -> Self {
        match error.into() {
            WaitError::Cluster(error) if error.is_outage() => Self::Obstructed(error.into()),
            error => Self::Failed(format!("{what}: {error}")),
        }
    }
}

impl From<cluster::Error> for Halt {
    fn from(error: cluster::Error) -> Self {
        WaitError::Cluster(error).into()
    }
}

impl From<WaitError> for Halt {
    fn from(error: WaitError) -> Self {
        match error {
            WaitError::Cluster(error) if error.is_outage() => Self::Obstructed(error.into()),
            error => Self::Failed(error.to_string()),
        }
    }
}

impl From<storage::Error> for Obstacle {
    fn from(error: storage::Error) -> Self {
        Self::passing("StateError", error.to_string())
    }
}

impl From<storage::Error> for Halt {
    fn from(error: storage::Error) -> Self {
        Self::Obstructed(error.into())
    }
}

impl Work<'_> {
    fn target(&self) -> &Target {
        self.history.target()
    }

    fn warn(&mut self, reason: &str, message: String) {
        self.warnings.push(events::Notice::new(events::Severity::Warning, reason, message));
    }

    fn check_not_overtaken(&self) -> Result<(), Halt> {
        if self.overtaken.is_cancelled() { Err(Halt::Overtaken) } else { Ok(()) }
    }

    async fn within_budget<T: Send + 'static>(
        &self,
        work: impl Fn(&Meter) -> T + Send + 'static,
    ) -> Result<Reserved<T>, Halt> {
        Ok(self.releases.sources.memory().run(&Key::of(&*self.release).namespace, work).await?)
    }

    /// The objects in a stored manifest, each in the namespace that it goes to.
    pub(super) async fn objects_in(&self, manifest: &str) -> Result<Vec<Object>, Halt> {
        let text = manifest.to_owned();
        let parsed = self
            .within_budget(move |meter| super::manifest::parse_within(&text, meter))
            .await?
            .value;
        let mut objects = parsed
            .map_err(|error| Halt::Failed(format!("cannot read the stored manifest: {error}")))?;
        self.cluster.place(&mut objects, &self.target().namespace).await?;
        Ok(objects)
    }
}
