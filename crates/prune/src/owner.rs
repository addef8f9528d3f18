//! The owner of objects: a HelmRelease or a Kustomization, with what pruning needs to know about it.

use std::fmt;
use std::sync::Arc;

use kube::Resource;
use kube::core::ObjectMeta;
use pawl_api::Key;
use pawl_api::helm::{Dependency, HelmRelease, Inventory, KubeConfig};
use pawl_api::kustomize::{DeletionPolicy, Kustomization};
use pawl_cluster::{Credentials, ObjectId, text};
use pawl_controller::depends_on;
use serde::Deserialize;
use serde_json::{Value, json};

use super::marks::{self, Ownership};
use super::target::Target;

#[derive(Clone)]
pub enum Owner {
    Release(Arc<HelmRelease>),
    Kustomization(Arc<Kustomization>),
}

/// The namespace and kubeconfig by which a cluster is reached. `None` is the controller's own.
pub(crate) type ClusterId = Option<(String, KubeConfig)>;

pub(crate) fn id_of<K: Resource<DynamicType = ()>>(key: Key) -> ObjectId {
    ObjectId::new(&K::api_version(&()), &K::kind(&()), key)
}

pub(crate) fn is_of_kind<K: Resource<DynamicType = ()>>(id: &ObjectId) -> bool {
    id.group_kind() == (&*K::group(&()), &*K::kind(&()))
}

impl Owner {
    pub(crate) fn is_kind(id: &ObjectId) -> bool {
        is_of_kind::<HelmRelease>(id) || is_of_kind::<Kustomization>(id)
    }

    /// `None` if the object is of another kind, or cannot be parsed.
    pub fn parse(id: &ObjectId, live: &Value) -> Option<Self> {
        if is_of_kind::<HelmRelease>(id) {
            return HelmRelease::deserialize(live).ok().map(|it| Self::Release(Arc::new(it)));
        }
        let parsed = is_of_kind::<Kustomization>(id).then(|| Kustomization::deserialize(live))?;
        parsed.ok().map(|it| Self::Kustomization(Arc::new(it)))
    }

    /// A placeholder for an owner whose spec cannot be parsed. It is assumed to target the controller's own cluster.
    pub fn without_spec(id: &ObjectId, metadata: &ObjectMeta, status: &Value) -> Option<Self> {
        let source = json!({ "kind": "GitRepository", "name": "" });
        let spec = json!({ "interval": "1h", "prune": false, "sourceRef": source });
        Self::parse(id, &json!({ "metadata": metadata, "spec": spec, "status": status }))
    }

    pub fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Release(it) => it.meta(),
            Self::Kustomization(it) => it.meta(),
        }
    }

    pub fn key(&self) -> Key {
        match self {
            Self::Release(it) => Key::of(&**it),
            Self::Kustomization(it) => Key::of(&**it),
        }
    }

    pub fn id(&self) -> ObjectId {
        match self {
            Self::Release(_) => id_of::<HelmRelease>(self.key()),
            Self::Kustomization(_) => id_of::<Kustomization>(self.key()),
        }
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        let (a, b) = (self.meta(), other.meta());
        std::mem::discriminant(self) == std::mem::discriminant(other)
            && (&a.namespace, &a.name) == (&b.namespace, &b.name)
    }

    pub fn is_leaving(&self) -> bool {
        self.meta().deletion_timestamp.is_some()
    }

    pub(crate) fn annotation(&self, name: &str) -> Option<&str> {
        self.meta().annotations.as_ref()?.get(name).map(String::as_str)
    }

    /// The Kustomization that applied it.
    pub fn parent(&self) -> Option<Key> {
        marks::kustomization_of(&json!({ "metadata": { "labels": self.meta().labels } }))
    }

    /// The Kustomization whose repository says what the owner and its siblings want.
    pub(crate) fn origin(&self) -> Option<Key> {
        match self {
            Self::Release(_) => self.parent(),
            Self::Kustomization(_) => Some(self.key()),
        }
    }

    pub fn credentials(&self) -> Credentials<'_> {
        let (kube_config, account) = match self {
            Self::Release(it) => (&it.spec.kube_config, &it.spec.service_account_name),
            Self::Kustomization(it) => (&it.spec.kube_config, &it.spec.service_account_name),
        };
        Credentials {
            owner: self.key(),
            kube_config: kube_config.as_ref(),
            service_account: account.as_deref(),
        }
    }

    pub fn cluster(&self) -> ClusterId {
        let Credentials { owner, kube_config, .. } = self.credentials();
        kube_config.map(|config| (owner.namespace, config.clone()))
    }

    /// The objects that this owner manages.
    pub fn inventory(&self) -> Option<&Inventory> {
        match self {
            Self::Release(it) => it.status.as_ref()?.inventory.as_ref(),
            Self::Kustomization(it) => it.status.as_ref()?.inventory.as_ref(),
        }
    }

    pub fn lists(&self, entry_id: &str) -> bool {
        lists(self.inventory(), entry_id)
    }

    pub fn ownership(&self) -> Ownership {
        match self {
            Self::Release(it) => {
                let target = Target::recorded(it).unwrap_or_else(|| Target::wanted(it));
                Ownership::Release(target, self.key())
            }
            Self::Kustomization(_) => Ownership::Kustomization(self.key()),
        }
    }

    /// Whether its objects go when it is deleted.
    pub fn deletes_its_objects(&self) -> bool {
        match self {
            Self::Release(it) => !it.spec.suspend,
            Self::Kustomization(it) => match it.spec.deletion_policy.unwrap_or_default() {
                _ if it.spec.suspend => false,
                DeletionPolicy::MirrorPrune => it.spec.prune,
                DeletionPolicy::Delete | DeletionPolicy::WaitForTermination => true,
                DeletionPolicy::Orphan => false,
            },
        }
    }

    pub(crate) fn depends_on(&self, other: &ObjectId) -> bool {
        let dependencies: &[Dependency] = match self {
            Self::Release(it) if is_of_kind::<HelmRelease>(other) => &it.spec.depends_on,
            Self::Kustomization(it) if is_of_kind::<Kustomization>(other) => &it.spec.depends_on,
            _ => &[],
        };
        let own = self.key();
        dependencies.iter().any(|it| own.refer(it.namespace.as_deref(), &it.name) == other.key())
            || depends_on::references(self.meta()).iter().flatten().any(|it| it.is_to(other))
    }

    pub(crate) fn reads_from(&self, id: &ObjectId) -> bool {
        let source = match self {
            Self::Kustomization(it) => json!(it.spec.source_ref),
            Self::Release(it) => match &it.spec.chart {
                Some(chart) => json!(chart.spec.source_ref),
                None => json!(it.spec.chart_ref),
            },
        };
        id.group() == "source.toolkit.fluxcd.io"
            && source["kind"] == id.kind
            && self.key().refer(source["namespace"].as_str(), text(&source["name"])) == id.key()
    }

    pub(crate) fn timeout(&self) -> pawl_api::Duration {
        match self {
            Self::Release(it) => it.spec.timeout_or(it.spec.uninstall.timeout),
            Self::Kustomization(it) => it.spec.wait_timeout(),
        }
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.id().kind, self.key())
    }
}

pub(crate) fn lists(inventory: Option<&Inventory>, entry_id: &str) -> bool {
    inventory.is_some_and(|it| it.entries.iter().any(|entry| entry.id == entry_id))
}
