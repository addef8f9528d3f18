//! All releases and Kustomizations, and the objects that each of them wants.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use pawl_api::Key;
use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::Kustomization;
use pawl_cluster::{ObjectId, inventory};
use pawl_controller::{ConditionType, Options, Store, Stored, Unreadable};
use serde_json::Value;

use super::itself::OwnInstallation;
use super::owner::{Owner, id_of, lists};
use super::target::Target;

/// The condition reason of a HelmRelease whose Helm release belongs to another HelmRelease.
pub const RELEASE_CONFLICT: &str = "ReleaseConflict";

/// What the controllers of releases and of Kustomizations share.
pub struct Owners {
    pub releases: Arc<Store<HelmRelease>>,
    /// `None` if Kustomizations are not reconciled here.
    kustomizations: Option<Arc<Store<Kustomization>>>,
    /// Objects that each Kustomization has been asked to add to its inventory. After a restart, they are offered again.
    offers: Mutex<HashMap<Key, Vec<ObjectId>>>,
    pub(crate) itself: OwnInstallation,
    options: Options,
}

/// Tells what Git says now, which may be ahead of every inventory.
pub trait Repositories: Send + Sync {
    /// The Kustomizations of the repository that this Kustomization applies, itself among them.
    fn declarations<'a>(&'a self, kustomization: &'a Key) -> BoxFuture<'a, Vec<Declaration>>;
}

pub struct Declaration {
    /// The owner with its spec from Git. It may not exist yet; if it does, this has the live resourceVersion.
    pub owner: Owner,
    pub objects: Declared,
}

pub enum Declared {
    /// The objects that the owner wants with its current spec and revision.
    Current(Arc<ObjectSet>),
    /// The objects that the owner will want once it exists and has its new spec and revision.
    Upcoming(Arc<ObjectSet>),
    /// The build fails, so the owner may want any object.
    Broken,
}

impl Declaration {
    pub(crate) fn has(&self, other: &Owner) -> bool {
        matches!(&self.objects, Declared::Current(it) if it.contains(&inventory::entry_id(&other.id())))
    }
}

/// The objects of a build.
pub struct ObjectSet(HashSet<String>);

impl ObjectSet {
    /// Also stores each ID without its namespace, since a build adds one to cluster-scoped kinds that it does not know.
    pub fn of<'a>(ids: impl IntoIterator<Item = &'a ObjectId>) -> Self {
        let both = |id: &ObjectId| {
            [id, &ObjectId { namespace: String::new(), ..id.clone() }].map(inventory::entry_id)
        };
        Self(ids.into_iter().flat_map(both).collect())
    }

    pub(crate) fn contains(&self, entry_id: &str) -> bool {
        self.0.contains(entry_id)
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl Owners {
    pub fn new(
        releases: Arc<Store<HelmRelease>>,
        kustomizations: Option<Arc<Store<Kustomization>>>,
        options: Options,
    ) -> Self {
        Self {
            releases,
            kustomizations,
            offers: Mutex::default(),
            itself: OwnInstallation::default(),
            options,
        }
    }

    /// The owners whose inventory has this entry.
    pub fn listing(&self, entry_id: &str) -> Vec<Owner> {
        let releases = self.releases.filter(|it| {
            lists(it.status.as_ref().and_then(|status| status.inventory.as_ref()), entry_id)
        });
        let kustomizations = self.kustomizations.iter().flat_map(|store| {
            store.filter(|it| {
                lists(it.status.as_ref().and_then(|status| status.inventory.as_ref()), entry_id)
            })
        });
        let releases = releases.into_iter().map(Owner::Release);
        let unreadable = stand_ins(&self.releases)
            .chain(self.kustomizations.iter().flat_map(|it| stand_ins(it)));
        let unreadable = unreadable.filter(|owner| owner.lists(entry_id));
        releases.chain(kustomizations.map(Owner::Kustomization)).chain(unreadable).collect()
    }

    pub(crate) fn kustomization(&self, key: &Key) -> Option<Owner> {
        self.kustomizations.as_ref()?.get(key).map(Owner::Kustomization)
    }

    /// Whether this process reconciles the Kustomization, and so would see an offer to it.
    pub(crate) fn takes_offers(&self, key: &Key) -> bool {
        let store = self.kustomizations.as_ref();
        store.is_some_and(|store| store.get(key).is_some_and(|it| store.is_ours(&it)))
    }

    pub(crate) fn offer(&self, next_owner: &Key, id: ObjectId) {
        self.offers.lock().entry(next_owner.clone()).or_default().push(id);
        self.kustomizations.iter().for_each(|store| store.trigger(next_owner));
    }

    pub fn take_offers(&self, next_owner: &Key) -> Vec<ObjectId> {
        self.offers.lock().remove(next_owner).unwrap_or_default()
    }

    /// The other HelmReleases for the same cluster that meet a condition.
    pub fn neighbours(
        &self,
        release: &Arc<HelmRelease>,
        is_wanted: impl Fn(&HelmRelease) -> bool,
    ) -> Vec<Arc<HelmRelease>> {
        let own = Owner::Release(release.clone());
        let mut found = self.releases.filter(is_wanted);
        found.retain(|other| {
            let other = Owner::Release(other.clone());
            !other.is(&own) && other.cluster() == own.cluster()
        });
        found
    }

    /// Another HelmRelease that wants the same release, as happens when one is renamed.
    pub fn successor(
        &self,
        release: &Arc<HelmRelease>,
        target: &Target,
    ) -> Option<Arc<HelmRelease>> {
        let wants_it = |other: &HelmRelease| {
            other.metadata.deletion_timestamp.is_none() && target.is_wanted_by(other)
        };
        self.neighbours(release, wants_it).pop()
    }

    /// A HelmRelease among `wanted` that may be `old` under a new name, and has not begun to install.
    pub(crate) fn unready_replacement(&self, old: &Owner, wanted: &[ObjectId]) -> Option<Owner> {
        let Owner::Release(old) = old else { return None };
        let target = Target::recorded(old)?;
        let chart = |it: &HelmRelease| it.spec.chart.as_ref().map(|it| it.spec.chart.clone());
        let is_unready = |new: &HelmRelease| {
            new.status.as_ref().is_none_or(|status| {
                // A ReleaseConflict ends only when the old HelmRelease is deleted, so do not wait for it.
                let waits_for_old = ConditionType::Ready
                    .find(&status.conditions)
                    .is_some_and(|it| it.reason == RELEASE_CONFLICT);
                status.history.is_empty() && status.inventory.is_none() && !waits_for_old
            })
        };
        let found = self.neighbours(old, |new| {
            is_unready(new)
                && new.metadata.creation_timestamp >= old.metadata.creation_timestamp
                && (chart(new) == chart(old) || target.is_wanted_by(new))
        });
        let is_wanted = |new: &Owner| wanted.iter().any(|id| id.identity() == new.id().identity());
        found.into_iter().map(Owner::Release).find(is_wanted)
    }

    /// The releases that keep their history in this Secret.
    pub(crate) fn storing(&self, id: &ObjectId, secret: &Value) -> Vec<Owner> {
        let labels = &secret["metadata"]["labels"];
        if id.group_kind() != ("", "Secret") || labels["owner"] != "helm" {
            return Vec::new();
        }
        let is_stored_there =
            |it: Target| it.storage_namespace == id.namespace && labels["name"] == it.name;
        let found = self.releases.filter(|it| Target::recorded(it).is_some_and(is_stored_there));
        found.into_iter().map(Owner::Release).collect()
    }

    /// Whether the owner is being deleted, or will be because an ancestor Kustomization is.
    pub(crate) fn is_going(&self, owner: &Owner) -> bool {
        let present = match owner {
            Owner::Kustomization(_) => self.kustomization(&owner.key()),
            Owner::Release(_) => None,
        };
        let (mut seen, parent_of) =
            (HashSet::new(), |it: &Owner| self.kustomization(&it.parent()?));
        let mut above =
            std::iter::successors(parent_of(present.as_ref().unwrap_or(owner)), parent_of)
                .take_while(|it| it.deletes_its_objects() && seen.insert(it.key()));
        owner.is_leaving() || above.any(|it| it.is_leaving())
    }

    /// Whether `other` already has all of `own`'s rights: it is in the same namespace, or uses the controller's rights.
    pub(crate) fn is_trusted(&self, other: &Owner, own: &Owner) -> bool {
        let account = other.credentials().service_account.filter(|name| !name.is_empty());
        let is_confined = self.options.no_cross_namespace_refs
            || self.options.default_service_account.is_some()
            || account.is_some();
        other.meta().namespace == own.meta().namespace || !is_confined
    }
}

/// Placeholders for owners that cannot be parsed, since those still own the objects in their inventory.
fn stand_ins<K: Stored>(store: &Store<K>) -> impl Iterator<Item = Owner> {
    let stand_in = |it: Arc<Unreadable<K>>| {
        Owner::without_spec(&id_of::<K>(Key::of(&it.head)), &it.head.metadata, &it.status)
    };
    store.unreadable().into_iter().filter_map(stand_in)
}
