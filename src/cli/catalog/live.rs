//! The objects of a cluster, as a catalog looks them up.

use std::path::{Component, Path};

use anyhow::{Context, Result};
use pawl_api::Key;
use pawl_api::helm::ValuesKind;
use pawl_api::kustomize::{Kustomization, NAME_LABEL, NAMESPACE_LABEL};
use pawl_cluster::{Cluster, Detail, Object, ObjectId, text};
use serde_json::Value;

use super::{Catalog, is_a};
use crate::kinds::Kind;

/// The objects of pawl's own kinds.
pub(in crate::cli) struct Live(pub(in crate::cli) Vec<Object>);

impl Live {
    /// From all namespaces, or from `namespace` for a user who may list no more.
    pub(in crate::cli) async fn list(cluster: &Cluster, namespace: &str) -> Result<Self> {
        let mut objects = Vec::new();
        for kind in Kind::all().map(Kind::resource) {
            let any = ObjectId::new(&kind.api_version, &kind.kind, Key::new("", ""));
            let Some(resource) = cluster.resource_in_any_version(&any).await? else { continue };
            for place in ["", namespace] {
                match cluster.list::<Value>(&resource, place, "", Detail::Whole).await {
                    Err(error) if error.code() == Some(403) => continue,
                    listed => objects.extend(
                        listed
                            .with_context(|| format!("cannot list {}", kind.plural))?
                            .into_iter()
                            .map(Object::new),
                    ),
                }
                break;
            }
        }
        let mut objects = objects.into_iter().collect::<Result<Vec<_>, _>>()?;
        objects.iter_mut().for_each(|object| object.remove("/metadata/managedFields"));
        Ok(Self(objects))
    }

    pub(in crate::cli) fn find(&self, id: &ObjectId) -> Option<&Object> {
        self.0.iter().find(|it| it.id.identity() == id.identity())
    }
}

/// The Kustomization that has applied a live object.
pub(super) fn owner(object: &Object) -> Option<Key> {
    let labels = &object.body()["metadata"]["labels"];
    Some(Key::new(labels[NAMESPACE_LABEL].as_str()?, labels[NAME_LABEL].as_str()?))
}

impl Catalog {
    pub(in crate::cli) fn look_into(&mut self, live: &Live) {
        self.live.clone_from(&live.0);
    }

    /// Reads a ConfigMap or Secret from the cluster, if there is one. An object that cannot be read stays missing.
    pub(super) async fn load(&mut self, kind: ValuesKind, key: &Key) {
        let id = ObjectId::new("v1", &kind.to_string(), key.clone());
        if let Some(sources) =
            self.upstream.cluster().filter(|_| self.find_live(&id.kind, key).is_none())
        {
            match sources.cluster.find(&id).await {
                Ok(found) => self.live.extend(found.and_then(|it| Object::new(it).ok())),
                Err(error) => self.warn(&id, format!("cannot be read: {error}")),
            }
        }
    }

    pub(super) fn find_live(&self, kind: &str, key: &Key) -> Option<&Object> {
        self.live.iter().find(|it| {
            it.id.kind == kind && it.id.name == key.name && it.id.namespace == key.namespace
        })
    }

    /// For a live object that nothing has built. A Kustomization prunes its own source last, if ever.
    pub(super) fn would_be_pruned(&self, object: &Object) -> bool {
        object.id.api_version == "v1"
            && owner(object).is_some_and(|owner| self.pruning.contains(&owner))
    }

    /// The cluster's Kustomizations that apply the checkout's folder or a part of it, and are applied by none of those.
    pub(in crate::cli) fn live_roots(&self) -> Vec<Object> {
        let is_in_folder = |object: &&Object| {
            let (spec, folder) =
                (&object.body()["spec"], self.checkout.as_ref().map(|it| &it.folder));
            let source = object
                .id
                .key()
                .refer(spec["sourceRef"]["namespace"].as_str(), text(&spec["sourceRef"]["name"]));
            is_a::<Kustomization>(&object.id)
                && folder.is_some_and(|folder| path_of(object).starts_with(folder))
                && spec["sourceRef"]["kind"] == "GitRepository"
                && self.find_live("GitRepository", &source).is_some()
                && self.is_checkout(&source)
        };
        let found = Vec::from_iter(self.live.iter().filter(is_in_folder));
        let has_parent = |object: &Object| {
            let is_parent =
                |it: &&Object| it.id.key() != object.id.key() && Some(it.id.key()) == owner(object);
            found.iter().any(is_parent)
        };
        found.iter().copied().filter(|it| !has_parent(it)).cloned().collect()
    }
}

/// A Kustomization's `spec.path`, from the root of its source.
pub(super) fn path_of(ks: &Object) -> std::path::PathBuf {
    Path::new(text(&ks.body()["spec"]["path"]))
        .components()
        .filter(|it| matches!(it, Component::Normal(_)))
        .collect()
}
