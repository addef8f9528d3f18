//! `dependsOn`: who must be ready first, and who must be gone first.

use std::collections::HashSet;
use std::sync::Arc;

use pawl_api::helm::Dependency;
use pawl_api::meta::Condition;
use serde::Serialize;

use super::Key;
use super::conditions::Kind;
use super::obstacle::Obstacle;
use super::options::Options;
use super::queue::Interests;
use super::store::{Store, Stored, generation, is_held};
use crate::cluster::Expression;

pub(crate) const NOT_READY: &str = "DependencyNotReady";

/// A kind whose objects can wait for each other.
pub(crate) trait Dependent: Stored + Serialize {
    fn depends_on(&self) -> &[Dependency];

    /// The generation that the status describes, and its conditions.
    fn observed(&self) -> Option<(i64, &[Condition])>;
}

impl<K: Dependent> Store<K> {
    /// `is_behind` can rule out a dependency that is Ready.
    pub(crate) fn check_dependencies(
        &self,
        object: &K,
        options: &Options,
        is_behind: impl Fn(&K) -> bool,
        interests: &mut Interests,
    ) -> Result<(), Obstacle> {
        // One that is not blocked is not woken, or each upgrade would make all its dependents unready.
        self.find_blocker(object, options, &is_behind, &mut interests.fresh())
            .or_else(|_| self.find_blocker(object, options, &is_behind, interests))
    }

    fn find_blocker(
        &self,
        object: &K,
        options: &Options,
        is_behind: &impl Fn(&K) -> bool,
        interests: &mut Interests,
    ) -> Result<(), Obstacle> {
        let own = Key::of(object);
        for (index, key) in dependencies(object).enumerate() {
            let blocked =
                |why: &str| Err(Obstacle::watched(NOT_READY, format!("dependency '{key}' {why}")));
            let field = format!("spec.dependsOn[{index}].readyExpr");
            let source = object.depends_on()[index].ready_expr.as_deref();
            let expression = Expression::of_optional(&field, source)?;
            // Even true or false would give the other namespace's values away, a bit at a time.
            if expression.is_some()
                && options.no_cross_namespace_refs
                && key.namespace != own.namespace
            {
                let message =
                    format!("{field} cannot read '{key}': cross-namespace references are off");
                return Err(Obstacle::stalled("AccessDenied", message));
            }
            let Some(dependency) = interests.track(self, &key) else {
                let exists = self.flaw(&key).is_some();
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
            let Some(path) = self.path(&key, &own, interests) else { return blocked(&why) };
            let cycle: Vec<String> =
                std::iter::once(&own).chain(path.iter().rev()).map(Key::to_string).collect();
            return blocked(&format!(
                "can never be ready: dependsOn has a cycle: {}",
                cycle.join(" -> ")
            ));
        }
        Ok(())
    }

    /// The way from one object to another along `dependsOn`, last first.
    fn path(&self, from: &Key, to: &Key, interests: &mut Interests) -> Option<Vec<Key>> {
        let (mut paths, mut seen) = (vec![vec![from.clone()]], HashSet::new());
        while let Some(path) = paths.pop() {
            if path[0] == *to {
                return Some(path);
            }
            if seen.insert(path[0].clone())
                && let Some(object) = interests.track(self, &path[0])
            {
                paths.extend(dependencies(&*object).map(|next| [&[next], &path[..]].concat()));
            }
        }
        None
    }

    /// Those that depend on this one, leaving out those that it depends on in turn.
    pub(crate) fn dependents(&self, object: &K, interests: &mut Interests) -> Vec<Arc<K>> {
        let own = Key::of(object);
        let found = self.filter(|other| dependencies(other).any(|key| key == own));
        let mut found: Vec<_> =
            found.iter().filter_map(|other| interests.track(self, &Key::of(&**other))).collect();
        found.retain(|other| {
            is_held(&**other) && self.path(&own, &Key::of(&**other), interests).is_none()
        });
        found
    }
}

fn dependencies(object: &impl Dependent) -> impl Iterator<Item = Key> {
    let own = Key::of(object);
    object.depends_on().iter().map(move |other| own.refer(other.namespace.as_deref(), &other.name))
}

fn is_ready(object: &impl Dependent) -> bool {
    object.meta().deletion_timestamp.is_none()
        && object.observed().is_some_and(|(observed, conditions)| {
            observed == generation(object) && Kind::Ready.holds(conditions)
        })
}
