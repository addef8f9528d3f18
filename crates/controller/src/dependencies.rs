//! `dependsOn`: checks that an object's dependencies are ready, and finds its dependents for ordering deletions.

use std::collections::HashSet;
use std::sync::Arc;

use pawl_api::helm::{Dependency, HelmRelease};
use pawl_api::kustomize::Kustomization;
use pawl_api::meta::generation;
use pawl_api::{Key, Reconciled};
use pawl_base::ReconcileError;
use pawl_cluster::{Expression, has_finalizer};
use serde::Serialize;

use super::conditions::ConditionType;
use super::options::Options;
use super::store::{Store, Stored};
use super::{Subscriptions, depends_on};

pub const DEPENDENCY_NOT_READY: &str = "DependencyNotReady";

/// A kind whose objects can wait for each other.
pub trait Dependent: Stored + Reconciled + Serialize {
    fn depends_on(&self) -> &[Dependency];
}

impl Dependent for HelmRelease {
    fn depends_on(&self) -> &[Dependency] {
        &self.spec.depends_on
    }
}

impl Dependent for Kustomization {
    fn depends_on(&self) -> &[Dependency] {
        &self.spec.depends_on
    }
}

impl<K: Dependent> Store<K> {
    /// Fails unless all dependencies are ready. `is_behind` rejects a Ready dependency that lacks the needed revision.
    pub fn check_dependencies(
        &self,
        object: &K,
        options: &Options,
        is_behind: impl Fn(&K) -> bool,
        subscriptions: &mut Subscriptions,
    ) -> Result<(), ReconcileError> {
        // Subscribe to the dependencies only if blocked.
        // Otherwise each upgrade of one would make its dependents unready.
        self.find_blocker(object, options, &is_behind, &mut subscriptions.fresh())
            .or_else(|_| self.find_blocker(object, options, &is_behind, subscriptions))
    }

    fn find_blocker(
        &self,
        object: &K,
        options: &Options,
        is_behind: &impl Fn(&K) -> bool,
        subscriptions: &mut Subscriptions,
    ) -> Result<(), ReconcileError> {
        let own = Key::of(object);
        for (index, key) in dependencies(object).enumerate() {
            let blocked = |why: &str| {
                Err(ReconcileError::blocked(
                    DEPENDENCY_NOT_READY,
                    format!("dependency '{key}' {why}"),
                ))
            };
            let field = format!("spec.dependsOn[{index}].readyExpr");
            let source = object.depends_on().get(index).and_then(|it| it.ready_expr.as_deref());
            let expression = Expression::of_optional(&field, source)?;
            // Even a boolean result would leak the other namespace's values, one bit at a time.
            if expression.is_some()
                && options.no_cross_namespace_refs
                && key.namespace != own.namespace
            {
                let message =
                    format!("{field} cannot read '{key}': cross-namespace references are off");
                return Err(ReconcileError::stalled("AccessDenied", message));
            }
            let Some(dependency) = subscriptions.track(self, &key) else {
                let exists = self.read_error(&key).is_some();
                return blocked(if exists { "cannot be read" } else { "does not exist" });
            };
            let verdict = expression.map(|expression| {
                expression.holds(&serde_json::json!({ "self": object, "dep": &*dependency }))
            });
            let why = match verdict {
                Some(Ok(false)) => "is not ready: its readyExpr is false".to_owned(),
                Some(Err(cause)) => {
                    format!("is not ready: its readyExpr cannot be evaluated: {cause}")
                }
                Some(Ok(true)) if !options.feature_gates.additive_cel_dependency_check => continue,
                _ if !is_ready(&*dependency) => "is not ready".to_owned(),
                _ if is_behind(&dependency) => "has not applied this revision yet".to_owned(),
                _ => continue,
            };
            let Some(path) = self.path(&key, &own, subscriptions) else { return blocked(&why) };
            let cycle: Vec<String> =
                std::iter::once(&own).chain(path.iter().rev()).map(Key::to_string).collect();
            return blocked(&format!(
                "can never be ready: dependsOn has a cycle: {}",
                cycle.join(" -> ")
            ));
        }
        Ok(())
    }

    /// A `dependsOn` path from `from` to `to`, in reverse order.
    fn path(&self, from: &Key, to: &Key, subscriptions: &mut Subscriptions) -> Option<Vec<Key>> {
        let (mut paths, mut seen) = (vec![vec![from.clone()]], HashSet::new());
        while let Some(path) = paths.pop() {
            if path[0] == *to {
                return Some(path);
            }
            if seen.insert(path[0].clone())
                && let Some(object) = subscriptions.track(self, &path[0])
            {
                paths.extend(dependencies(&*object).map(|next| [&[next], &path[..]].concat()));
            }
        }
        None
    }

    /// The objects that depend on `object` and have pawl's finalizer, except those in a dependency cycle with it.
    pub fn dependents(&self, object: &K, subscriptions: &mut Subscriptions) -> Vec<Arc<K>> {
        let own = Key::of(object);
        let found = self.filter(|other| dependencies(other).any(|key| key == own));
        let mut found: Vec<_> = found
            .iter()
            .filter_map(|other| subscriptions.track(self, &Key::of(&**other)))
            .collect();
        found.retain(|other| {
            has_finalizer(&**other) && self.path(&own, &Key::of(&**other), subscriptions).is_none()
        });
        found
    }
}

/// Those in the spec, and then those of the same kind in `pawl.dev/depends-on`.
fn dependencies<K: Dependent>(object: &K) -> impl Iterator<Item = Key> {
    let (own, annotated) =
        (Key::of(object), depends_on::references(object.meta()).into_iter().flatten());
    let in_spec = object
        .depends_on()
        .iter()
        .map(move |other| own.refer(other.namespace.as_deref(), &other.name));
    in_spec.chain(annotated.filter(|it| it.is_of(&K::group(&()), &K::kind(&()))).map(|it| it.key))
}

fn is_ready(object: &impl Dependent) -> bool {
    object.meta().deletion_timestamp.is_none()
        && object.observed_generation() == Some(generation(object))
        && ConditionType::Ready.is_true(object.conditions())
}
