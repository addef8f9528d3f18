//! Detects when a Kustomization is partway through applying a new revision.
//!
//! A HelmRelease or Kustomization that it manages then waits, so as never to act on a mix of two commits.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use pawl_api::kustomize::{Kustomization, NAME_LABEL, NAMESPACE_LABEL};
use pawl_api::meta::ConditionStatus::{False, Unknown};
use pawl_api::meta::DEPENDS_ON;
use pawl_api::{Key, Reconciled};
use pawl_controller::{ConditionType, Store, Subscriptions, change_control};

use super::source_of_kustomization;
use crate::{Availability, SourceKind, Sources};

pub struct ApplyBarrier {
    pub store: Arc<Store<Kustomization>>,
    pub sources: Arc<Sources>,
}

impl ApplyBarrier {
    /// The Kustomization that applied an object.
    pub fn owner(object: &impl Resource) -> Option<Key> {
        let labels = object.labels();
        Some(Key::new(labels.get(NAMESPACE_LABEL)?, labels.get(NAME_LABEL)?))
    }

    /// Whether the Kustomization `key` is applying a revision, or is about to. If `of_source` is its source, a revision
    /// that it has not applied successfully counts too. On `true`, the task is woken when the answer may change.
    pub fn is_changing(
        &self,
        key: &Key,
        of_source: Option<&(SourceKind, Key)>,
        subscriptions: &mut Subscriptions,
    ) -> bool {
        let look = |subscriptions: &mut Subscriptions| {
            self.active(key, subscriptions).is_some_and(|ks| {
                let (is_due, conditions) = (self.is_due(&ks, subscriptions), ks.conditions());
                ConditionType::Applied.find_if(Unknown, conditions).is_some()
                    || (is_due && self.can_proceed(&ks, &mut HashMap::new(), subscriptions))
                    || (of_source == Some(&source_of_kustomization(&ks))
                        && (is_due || !ConditionType::Applied.is_true(conditions)))
            })
        };
        look(&mut subscriptions.fresh()) && look(subscriptions)
    }

    /// Whether the Kustomization `key` holds a change. On `true`, the task is woken when the answer may change.
    pub fn is_holding(&self, key: &Key, subscriptions: &mut Subscriptions) -> bool {
        let look = |subscriptions: &mut Subscriptions| {
            self.active(key, subscriptions).is_some_and(|ks| holds_change(&ks))
        };
        look(&mut subscriptions.fresh()) && look(subscriptions)
    }

    /// The Kustomization that applies `ks`. `None` if `ks` is its own ancestor, since waiting would then deadlock.
    pub fn parent(&self, ks: &Kustomization) -> Option<Key> {
        let (own, mut seen) = (Key::of(ks), HashSet::new());
        let ancestors =
            std::iter::successors(Self::owner(ks), |key| Self::owner(&*self.store.get(key)?));
        let is_in_circle =
            ancestors.take_while(|key| seen.insert(key.clone())).any(|key| key == own);
        Self::owner(ks).filter(|_| !is_in_circle)
    }

    fn active(&self, key: &Key, subscriptions: &mut Subscriptions) -> Option<Arc<Kustomization>> {
        subscriptions
            .track(&self.store, key)
            .filter(|it| !it.spec.suspend && it.meta().deletion_timestamp.is_none())
    }

    /// Whether the Kustomization's source has a revision that it has not attempted yet.
    fn is_due(&self, ks: &Kustomization, subscriptions: &mut Subscriptions) -> bool {
        let ((kind, source), status) = (source_of_kustomization(ks), ks.status.as_ref());
        let attempted = status.and_then(|status| status.last_attempted_revision.as_ref());
        matches!(self.sources.stores.availability(kind, &source, subscriptions),
            Availability::Ready(artifact) | Availability::Stale(artifact, _) if Some(&artifact.revision) != attempted)
    }

    /// Whether the Kustomization will get to apply without help: it is not stalled, held or blocked by a failed dependency.
    fn can_proceed(
        &self,
        ks: &Kustomization,
        known: &mut HashMap<Key, bool>,
        subscriptions: &mut Subscriptions,
    ) -> bool {
        let own = Key::of(ks);
        if let Some(verdict) = known.get(&own) {
            return *verdict;
        }
        // Record `false` first, so that a dependency cycle counts as unable to proceed.
        known.insert(own.clone(), false);
        if ConditionType::Stalled.is_true(ks.conditions()) || holds_change(ks) {
            return false;
        }
        // What the annotation names may be a release that waits for this Kustomization.
        let is_waiting = failure(ks) == Some(pawl_controller::DEPENDENCY_NOT_READY);
        let is_clear = !is_waiting
            || !ks.annotations().contains_key(DEPENDS_ON)
                && ks.spec.depends_on.iter().all(|dependency| {
                    let key = own.refer(dependency.namespace.as_deref(), &dependency.name);
                    self.active(&key, subscriptions)
                        .filter(|_| dependency.ready_expr.is_none())
                        .is_some_and(|other| {
                            (failure(&other).is_none_or(|reason| {
                                reason == pawl_controller::DEPENDENCY_NOT_READY
                            }) || self.is_due(&other, subscriptions))
                                && self.can_proceed(&other, known, subscriptions)
                        })
                });
        known.insert(own, is_clear);
        is_clear
    }
}

fn failure(ks: &Kustomization) -> Option<&str> {
    ConditionType::Ready.find_if(False, ks.conditions()).map(|ready| ready.reason.as_str())
}

fn holds_change(ks: &Kustomization) -> bool {
    ConditionType::Held.find(ks.conditions()).is_some_and(change_control::is_of_change)
}
