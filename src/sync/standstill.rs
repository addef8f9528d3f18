//! Tells others when the objects of a Kustomization are between two revisions.

use std::sync::Arc;

use kube::{Resource, ResourceExt};
use pawl_api::kustomize::{Kustomization, NAME_LABEL, NAMESPACE_LABEL};

use super::inputs::source_of;
use crate::runtime::conditions::Kind;
use crate::runtime::queue::Interests;
use crate::runtime::store::Store;
use crate::runtime::{Key, dependencies};
use crate::source::{Offer, Sources};

pub(crate) struct Standstill {
    pub(super) store: Arc<Store<Kustomization>>,
    pub(super) sources: Arc<Sources>,
}

impl Standstill {
    /// The Kustomization that applied an object.
    pub(crate) fn owner(object: &impl Resource) -> Option<Key> {
        let labels = object.labels();
        Some(Key::new(labels.get(NAMESPACE_LABEL)?, labels.get(NAME_LABEL)?))
    }

    /// Whether it is applying, or is about to. If so, the task is woken when that may have changed.
    pub(crate) fn is_changing(&self, key: &Key, interests: &mut Interests) -> bool {
        self.look(key, &mut interests.fresh()) && self.look(key, interests)
    }

    fn look(&self, key: &Key, interests: &mut Interests) -> bool {
        let Some(sync) = interests.track(&self.store, key) else { return false };
        let (kind, source) = source_of(&sync);
        let revision = match self.sources.stores.offer(kind, &source, interests) {
            Offer::Ready(artifact) | Offer::Stale(artifact, _) => Some(artifact.revision),
            _ => None,
        };
        is_changing(&sync, revision)
    }
}

/// One that is suspended, stalled or waiting for a dependency may not get to a new revision for long.
fn is_changing(sync: &Kustomization, offered: Option<String>) -> bool {
    let status = sync.status.clone().unwrap_or_default();
    let is_blocked = Kind::Stalled.holds(&status.conditions)
        || Kind::Ready
            .find(&status.conditions)
            .is_some_and(|it| it.reason == dependencies::NOT_READY);
    let is_due = offered.is_some() && offered != status.last_attempted_revision && !is_blocked;
    let is_active = !sync.spec.suspend && sync.meta().deletion_timestamp.is_none();
    is_active && (is_due || Kind::Applying.holds(&status.conditions))
}
