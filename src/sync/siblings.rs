//! What the other Kustomizations of a source want at a revision. A commit can move an object to one of them.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;

use kube::Resource;
use pawl_api::kustomize::Kustomization;
use pawl_api::source::Artifact;

use super::build::Ingredients;
use super::inputs::source_of;
use super::{Standstill, Syncs};
use crate::cluster::{Object, ObjectId};
use crate::runtime::cache::Cache;
use crate::runtime::obstacle::{Obstacle, Outlook};
use crate::runtime::queue::Interests;
use crate::runtime::{Key, digest};

const CACHE_BYTES: usize = 8 << 20;

/// What pruning needs to know of a build. It holds no Secret's data.
pub(super) struct Contents {
    ids: Vec<ObjectId>,
    children: Vec<Arc<Kustomization>>,
}

/// One commit can make every Kustomization of a source prune, and each asks about all the others.
pub(super) type ContentsCache = Cache<Contents>;

pub(super) fn cache() -> ContentsCache {
    // Generous for an id and a Kustomization with their strings.
    Cache::new(CACHE_BYTES, |it| 256 * (1 + it.ids.len()) + 4096 * it.children.len())
}

pub(super) struct Wanted(HashSet<(String, String, String, String)>);

impl Wanted {
    /// A build gives a namespace to cluster-scoped kinds that it does not know, so those go by name.
    fn add(&mut self, id: &ObjectId) {
        for namespace in [id.namespace.clone(), String::new()] {
            self.0.insert((id.group().to_owned(), id.kind.clone(), namespace, id.name.clone()));
        }
    }

    pub(super) fn holds(&self, id: &ObjectId) -> bool {
        self.0.contains(&(
            id.group().to_owned(),
            id.kind.clone(),
            id.namespace.clone(),
            id.name.clone(),
        ))
    }
}

impl Syncs {
    /// Builds them all, each with the spec that this revision gives it, so it does not matter how far they have got.
    /// `children` are those among the objects of `own`. The error names one whose files are broken.
    pub(super) async fn wanted_by_siblings(
        &self,
        own: &Kustomization,
        children: Vec<Arc<Kustomization>>,
        artifact: &Artifact,
    ) -> Result<Wanted, Key> {
        let is_sibling = |other: &Kustomization| {
            source_of(other) == source_of(own)
                && !other.spec.suspend
                && other.meta().deletion_timestamp.is_none()
        };
        let live = self.store.filter(is_sibling);
        let keys: HashSet<_> = live.iter().map(|it| Key::of(&**it)).chain([Key::of(own)]).collect();
        let has_parent = |it: &Arc<Kustomization>| {
            Standstill::owner(&**it)
                .is_some_and(|owner| owner != Key::of(&**it) && keys.contains(&owner))
        };
        let (mut leftovers, roots): (Vec<_>, Vec<_>) = live.into_iter().partition(has_parent);
        let mut declared: VecDeque<_> = children.into_iter().chain(roots).collect();
        let (mut seen, mut wanted) = (HashSet::from([Key::of(own)]), Wanted(HashSet::new()));
        // One that no parent declares any more may well have lost its files too.
        while let Some((sync, must_build)) =
            declared.pop_front().map(|it| (it, true)).or_else(|| Some((leftovers.pop()?, false)))
        {
            let key = Key::of(&*sync);
            let is_suspended = self.store.get(&key).is_some_and(|live| live.spec.suspend);
            if !is_sibling(&sync) || is_suspended || !seen.insert(key.clone()) {
                continue;
            }
            let ingredients = self.ingredients(&sync, &mut Interests::detached().0).await;
            let must_build = must_build && ingredients.is_ok();
            match self.contents(&sync, artifact, ingredients.unwrap_or_default()).await {
                Ok(contents) => {
                    declared.extend(contents.children.iter().cloned());
                    let is_same_cluster = sync.spec.kube_config == own.spec.kube_config;
                    contents.ids.iter().filter(|_| is_same_cluster).for_each(|id| wanted.add(id));
                }
                Err(obstacle) if must_build && obstacle.outlook != Outlook::Stalled => {
                    return Err(key);
                }
                Err(_) => {}
            }
        }
        Ok(wanted)
    }

    async fn contents(
        &self,
        sync: &Arc<Kustomization>,
        artifact: &Artifact,
        ingredients: Ingredients,
    ) -> Result<Arc<Contents>, Obstacle> {
        let key = digest::of_json(&(&artifact.digest, &sync.spec, &ingredients));
        let build = async {
            let objects = self.build(sync.clone(), artifact, ingredients).await?.objects;
            let children = kustomizations(&objects);
            Ok(Contents { children, ids: objects.into_iter().map(|object| object.id).collect() })
        };
        self.contents.get_or_load(&key, build).await
    }
}

pub(super) fn is_kustomization(id: &ObjectId) -> bool {
    id.group_kind() == (&*Kustomization::group(&()), &*Kustomization::kind(&()))
}

pub(super) fn kustomizations(objects: &[Object]) -> Vec<Arc<Kustomization>> {
    let found = objects.iter().filter(|object| is_kustomization(&object.id));
    found
        .filter_map(|object| serde_json::from_value(object.body().clone()).ok().map(Arc::new))
        .collect()
}
