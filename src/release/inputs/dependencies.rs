//! `dependsOn`: who must be ready first, and who must be gone first.

use std::collections::HashSet;
use std::sync::Arc;

use kube::Resource;
use pawl_api::helm::HelmRelease;
use pawl_api::meta::ConditionStatus;

use crate::release::Releases;
use crate::release::obstacle::Obstacle;
use crate::runtime::Key;
use crate::runtime::conditions::Kind;
use crate::runtime::queue::Interests;
use crate::runtime::store::{generation, is_held};

const REASON: &str = "DependencyNotReady";

impl Releases {
    pub(in crate::release) fn check_dependencies(
        &self,
        release: &HelmRelease,
        interests: &mut Interests,
    ) -> Result<(), Obstacle> {
        // A release that is not blocked is not woken, or each upgrade would make all its dependents unready.
        self.find_blocker(release, &mut interests.fresh())
            .or_else(|_| self.find_blocker(release, interests))
    }

    fn find_blocker(
        &self,
        release: &HelmRelease,
        interests: &mut Interests,
    ) -> Result<(), Obstacle> {
        let own = Key::of(release);
        for (index, key) in dependencies(release).enumerate() {
            let blocked =
                |why: &str| Err(Obstacle::watched(REASON, format!("dependency '{key}' {why}")));
            let Some(dependency) = interests.track(&self.store, &key) else {
                return blocked("does not exist");
            };
            let why = match &release.spec.depends_on[index].ready_expr {
                Some(source) => {
                    let expression =
                        super::expression(&format!("spec.dependsOn[{index}].readyExpr"), source)?;
                    match expression
                        .holds(&serde_json::json!({ "self": release, "dep": &*dependency }))
                    {
                        Ok(true)
                            if is_ready(&dependency)
                                || !self.options.feature_gates.additive_cel_dependency_check =>
                        {
                            continue;
                        }
                        Ok(true) => "is not ready".to_owned(),
                        Ok(false) => "is not ready: its readyExpr is false".to_owned(),
                        Err(cause) => {
                            format!("is not ready: its readyExpr cannot be evaluated: {cause}")
                        }
                    }
                }
                None if is_ready(&dependency) => continue,
                None => "is not ready".to_owned(),
            };
            return match self.path(&key, &own, &mut HashSet::new(), interests) {
                Some(path) => {
                    let cycle: Vec<String> = std::iter::once(&own)
                        .chain(path.iter().rev())
                        .map(Key::to_string)
                        .collect();
                    blocked(&format!(
                        "can never be ready: dependsOn has a cycle: {}",
                        cycle.join(" -> ")
                    ))
                }
                None => blocked(&why),
            };
        }
        Ok(())
    }

    /// The way from one release to another along `dependsOn`, last first.
    fn path(
        &self,
        from: &Key,
        to: &Key,
        seen: &mut HashSet<Key>,
        interests: &mut Interests,
    ) -> Option<Vec<Key>> {
        let mut paths = vec![vec![from.clone()]];
        while let Some(path) = paths.pop() {
            if path[0] == *to {
                return Some(path);
            }
            if seen.insert(path[0].clone())
                && let Some(release) = interests.track(&self.store, &path[0])
            {
                paths.extend(dependencies(&release).map(|next| [&[next], &path[..]].concat()));
            }
        }
        None
    }

    /// The releases that depend on this one, leaving out those that it depends on in turn.
    pub(in crate::release) fn dependents(
        &self,
        release: &HelmRelease,
        interests: &mut Interests,
    ) -> Vec<Arc<HelmRelease>> {
        let own = Key::of(release);
        let found = self.store.filter(|other| dependencies(other).any(|key| key == own));
        let found: Vec<_> = found
            .iter()
            .filter_map(|other| interests.track(&self.store, &Key::of(&**other)))
            .collect();
        let mut is_in_cycle = |other: &HelmRelease| {
            self.path(&own, &Key::of(other), &mut HashSet::new(), interests).is_some()
        };
        found.into_iter().filter(|other| is_held(&**other) && !is_in_cycle(other)).collect()
    }
}

fn dependencies(release: &HelmRelease) -> impl Iterator<Item = Key> {
    let own = Key::of(release);
    release
        .spec
        .depends_on
        .iter()
        .map(move |dependency| own.refer(dependency.namespace.as_deref(), &dependency.name))
}

fn is_ready(release: &HelmRelease) -> bool {
    release.meta().deletion_timestamp.is_none()
        && release.status.as_ref().is_some_and(|status| {
            status.observed_generation == generation(release)
                && Kind::Ready.find_if(ConditionStatus::True, &status.conditions).is_some()
        })
}
