//! Tells others when the objects of a Kustomization are between two revisions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use pawl_api::kustomize::{Kustomization, NAME_LABEL, NAMESPACE_LABEL};
use pawl_api::meta::Condition;
use pawl_api::meta::ConditionStatus::{False, Unknown};

use super::inputs::source_of;
use crate::runtime::conditions::Kind;
use crate::runtime::queue::Interests;
use crate::runtime::store::Store;
use crate::runtime::{Key, dependencies};
use crate::source::{Offer, SourceKind, Sources};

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

    /// Whether it is applying, or is on its way to a new revision. With `of_source`, which is its own source,
    /// also if it has failed to apply that revision. If so, the task is woken when that may have changed.
    pub(crate) fn is_changing(
        &self,
        key: &Key,
        of_source: Option<&(SourceKind, Key)>,
        interests: &mut Interests,
    ) -> bool {
        let look = |interests: &mut Interests| {
            self.active(key, interests).is_some_and(|sync| {
                let (is_due, conditions) = (self.is_due(&sync, interests), conditions(&sync));
                Kind::Applied.find_if(Unknown, conditions).is_some()
                    || (is_due && self.can_proceed(&sync, &mut HashMap::new(), interests))
                    || (of_source == Some(&source_of(&sync))
                        && (is_due || !Kind::Applied.holds(conditions)))
            })
        };
        look(&mut interests.fresh()) && look(interests)
    }

    /// The Kustomization whose next revision may change this one's spec. Those in a circle cannot wait for each other.
    pub(super) fn parent(&self, sync: &Kustomization) -> Option<Key> {
        let (own, mut seen) = (Key::of(sync), HashSet::new());
        let ancestors =
            std::iter::successors(Self::owner(sync), |key| Self::owner(&*self.store.get(key)?));
        let is_in_circle =
            ancestors.take_while(|key| seen.insert(key.clone())).any(|key| key == own);
        Self::owner(sync).filter(|_| !is_in_circle)
    }

    fn active(&self, key: &Key, interests: &mut Interests) -> Option<Arc<Kustomization>> {
        interests
            .track(&self.store, key)
            .filter(|it| !it.spec.suspend && it.meta().deletion_timestamp.is_none())
    }

    /// Its source has a revision that it has not tried.
    fn is_due(&self, sync: &Kustomization, interests: &mut Interests) -> bool {
        let ((kind, source), status) = (source_of(sync), sync.status.as_ref());
        let attempted = status.and_then(|status| status.last_attempted_revision.as_ref());
        matches!(self.sources.stores.offer(kind, &source, interests),
            Offer::Ready(artifact) | Offer::Stale(artifact, _) if Some(&artifact.revision) != attempted)
    }

    /// Whether all that it waits for will end by itself, at the latest with a timeout.
    fn can_proceed(
        &self,
        sync: &Kustomization,
        known: &mut HashMap<Key, bool>,
        interests: &mut Interests,
    ) -> bool {
        let own = Key::of(sync);
        if let Some(verdict) = known.get(&own) {
            return *verdict;
        }
        // This is what a cycle finds.
        known.insert(own.clone(), false);
        if Kind::Stalled.holds(conditions(sync)) {
            return false;
        }
        let is_clear = failure(sync) != Some(dependencies::NOT_READY)
            || sync.spec.depends_on.iter().all(|dependency| {
                let key = own.refer(dependency.namespace.as_deref(), &dependency.name);
                self.active(&key, interests)
                    .filter(|_| dependency.ready_expr.is_none())
                    .is_some_and(|other| {
                        (failure(&other).is_none_or(|reason| reason == dependencies::NOT_READY)
                            || self.is_due(&other, interests))
                            && self.can_proceed(&other, known, interests)
                    })
            });
        known.insert(own, is_clear);
        is_clear
    }
}

fn conditions(sync: &Kustomization) -> &[Condition] {
    sync.status.as_ref().map_or(&[], |status| &status.conditions)
}

fn failure(sync: &Kustomization) -> Option<&str> {
    Kind::Ready.find_if(False, conditions(sync)).map(|ready| ready.reason.as_str())
}
