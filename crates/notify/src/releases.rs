//! Finds out what has become of the releases below a Kustomization, for its commit's status.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::Kustomization;
use pawl_api::meta::generation;
use pawl_api::{Key, Reconciled};
use pawl_artifact::source_of_kustomization;
use pawl_cluster::{ObjectId, inventory};
use pawl_controller::{Store, Stored};

use crate::commit::{CommitState, Part, Verdict};
use crate::dispatch::Dispatcher;
use crate::subject::Id;

/// The stores of a process that runs the Kustomization controller.
pub struct Deployers {
    pub kustomizations: Arc<Store<Kustomization>>,
    pub releases: Arc<Store<HelmRelease>>,
    pub runs_releases: bool,
    /// The namespace that the stores follow; `None` for all.
    pub namespace: Option<String>,
}

/// The work on one revision.
pub(crate) struct Inquiry<'a> {
    deployers: &'a Deployers,
    dispatcher: &'a Mutex<Dispatcher>,
    pub(crate) revision: String,
    since: Instant,
    /// When each part was read from the API server, which its store may lag behind.
    refreshed: HashMap<Id, Instant>,
}

impl<'a> Inquiry<'a> {
    pub(crate) fn new(
        deployers: &'a Deployers,
        dispatcher: &'a Mutex<Dispatcher>,
        revision: String,
    ) -> Self {
        let since =
            dispatcher.lock().subjects.first_sight_of(&revision).unwrap_or_else(Instant::now);
        Self { deployers, dispatcher, revision, since, refreshed: HashMap::new() }
    }

    /// The worst verdict of all parts.
    pub(crate) async fn verdict(&mut self, root: &Key) -> Option<Verdict> {
        let Deployers { kustomizations, releases, runs_releases, namespace } = self.deployers;
        let root = kustomizations.get(root)?;
        let (source, mut seen) = (source_of_kustomization(&root), HashSet::from([Key::of(&*root)]));
        let (mut worst, mut owners) = (Verdict::new(CommitState::Success, ""), vec![root]);
        while let Some(owner) = owners.pop() {
            // The objects in another cluster are another controller's.
            let status = owner.status.as_ref().filter(|_| owner.spec.kube_config.is_none());
            for id in inventory::objects(status.and_then(|it| it.inventory.as_ref())) {
                let verdict = if namespace.as_ref().is_some_and(|it| *it != id.namespace) {
                    // Fetching it into a store would have this process reconcile it.
                    continue;
                } else if is_a::<HelmRelease>(&id) {
                    self.judge(releases, &id, *runs_releases, |_| true).await.0
                } else if is_a::<Kustomization>(&id) && seen.insert(id.key()) {
                    let revision = self.revision.clone();
                    let is_current = |it: &Kustomization| {
                        source_of_kustomization(it) != source
                            || it.status.as_ref().is_some_and(|it| {
                                it.last_attempted_revision.as_ref() == Some(&revision)
                            })
                    };
                    let (verdict, child) = self.judge(kustomizations, &id, false, is_current).await;
                    owners
                        .extend(child.filter(|it| {
                            verdict.state == CommitState::Success && !it.spec.suspend
                        }));
                    verdict
                } else {
                    continue;
                };
                if verdict.state > worst.state {
                    worst = Verdict::new(
                        verdict.state,
                        format!("{}/{}: {}", id.kind, id.name, verdict.description),
                    );
                }
            }
        }
        Some(worst)
    }

    /// With `needs_pass`, the part is asked for a pass, since its values or its chart can change while its spec does not.
    async fn judge<K: Stored + Reconciled>(
        &mut self,
        store: &Store<K>,
        id: &ObjectId,
        needs_pass: bool,
        is_current: impl Fn(&K) -> bool,
    ) -> (Verdict, Option<Arc<K>>) {
        let name = (id.kind.clone(), id.key());
        if !self.refreshed.contains_key(&name) && store.fetch(&name.1).await.is_ok() {
            self.refreshed.insert(name.clone(), Instant::now());
            if needs_pass {
                store.trigger(&name.1);
            }
        }
        let Some((object, refreshed)) = store.get(&name.1).zip(self.refreshed.get(&name)) else {
            return (Verdict::new(CommitState::Pending, "not found"), None);
        };
        if object.is_suspended() {
            return (Verdict::new(CommitState::Success, "suspended"), Some(object));
        }
        // Another shard's object has only its status.
        let dispatcher = self.dispatcher.lock();
        let known = dispatcher.subjects.0.get(&name);
        let has_had_pass = !(needs_pass && store.is_ours(&object))
            || known.is_some_and(|it| it.seen.began >= *refreshed);
        let part = Part {
            conditions: known.map_or(object.conditions(), |it| &it.seen.conditions),
            generation: generation(&*object),
            has_seen_commit: has_had_pass && is_current(&object),
            is_unchanged: known.is_some_and(|it| it.changed_at < self.since),
        };
        (part.verdict(), Some(object))
    }
}

fn is_a<K: Stored>(id: &ObjectId) -> bool {
    id.group_kind() == (&K::group(&()), &K::kind(&()))
}
