//! Caches metadata listings, so that a sweep does not list a kind again for each object.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pawl_api::Key;
use pawl_cluster::{Detail, Error, ObjectId, Resource, items, text};
use serde_json::Value;

use super::facts::Scope;

/// An object of which only the metadata has been read.
pub(crate) type Listed = (ObjectId, Value);

/// Why pawl could not check what a deletion would affect.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unchecked {
    #[error("pawl lacks the right to list {0}")]
    Forbidden(String),
    #[error("{0}")]
    Unreadable(String),
    #[error(transparent)]
    Failed(#[from] Error),
}

/// The listed objects in name order, with an index by UID.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) objects: Vec<Listed>,
    by_uid: HashMap<String, usize>,
}

#[derive(Default)]
pub(crate) struct Listings(HashMap<(String, Resource, String), Arc<Listing>>);

impl Listings {
    /// The objects of a kind in a namespace, or in all with "". A kind that is not served has none.
    pub(crate) async fn of(
        &mut self,
        scope: &Scope,
        (api_version, kind): (&str, &str),
        namespace: &str,
    ) -> Result<Arc<Listing>, Unchecked> {
        let id = |key| ObjectId::new(api_version, kind, key);
        let Some(resource) = scope.cluster.resource_in_any_version(&id(Key::new("", ""))).await?
        else {
            return Ok(Arc::default());
        };
        let namespace = if resource.namespaced { namespace } else { "" };
        let key = (format!("{:?}", scope.cluster_id), resource.clone(), namespace.to_owned());
        if let Some(known) = self.0.get(&key) {
            return Ok(known.clone());
        }
        let listed = match scope.cluster.list(&resource, namespace, "", Detail::Metadata).await {
            // The API version may have been removed after discovery, while another version still serves the objects.
            Err(error)
                if error.is_not_found()
                    && self.is_outdated(scope, &id(Key::new("", "")), &resource).await? =>
            {
                return Box::pin(self.of(scope, (api_version, kind), namespace)).await;
            }
            // Some kinds cannot be listed, only created.
            Err(error) if matches!(error.code(), Some(404 | 405)) => Vec::new(),
            Err(error) if error.code() == Some(403) => {
                let place = if namespace.is_empty() { "the cluster" } else { namespace };
                return Err(Unchecked::Forbidden(format!("{} in {place}", resource.plural)));
            }
            listed => listed?,
        };
        let mut listing = Listing::default();
        for mut object in listed as Vec<Value> {
            object["metadata"].as_object_mut().map(|fields| fields.remove("managedFields"));
            let metadata = &object["metadata"];
            let key = Key::new(text(&metadata["namespace"]), text(&metadata["name"]));
            listing.by_uid.insert(uid(&object).to_owned(), listing.objects.len());
            listing.objects.push((id(key), object));
        }
        Ok(self.0.entry(key).or_insert(Arc::new(listing)).clone())
    }

    async fn is_outdated(
        &self,
        scope: &Scope,
        id: &ObjectId,
        used: &Resource,
    ) -> Result<bool, Error> {
        scope.cluster.apis().await?;
        Ok(scope.cluster.resource_in_any_version(id).await?.as_ref() != Some(used))
    }

    /// Whether the garbage collector could delete an object because of the one with this UID.
    pub(crate) async fn descends_from(
        &mut self,
        scope: &Scope,
        object: &Value,
        ancestor: &str,
    ) -> Result<bool, Unchecked> {
        let namespace = text(&object["metadata"]["namespace"]);
        let (mut references, mut seen) = (owner_references(object).to_vec(), HashSet::new());
        while let Some(reference) = references.pop() {
            let owner = text(&reference["uid"]);
            if owner == ancestor {
                return Ok(true);
            }
            if seen.insert(owner.to_owned()) {
                let kind = (text(&reference["apiVersion"]), text(&reference["kind"]));
                let listing = self.of(scope, kind, namespace).await?;
                let found = listing.by_uid.get(owner).map(|index| &listing.objects[*index].1);
                references.extend(found.into_iter().flat_map(owner_references).cloned());
            }
        }
        Ok(false)
    }

    /// Clears the cache, which is out of date after deletions.
    pub(crate) fn forget(&mut self) {
        self.0.clear();
    }
}

pub(crate) fn owner_references(object: &Value) -> &[Value] {
    items(&object["metadata"]["ownerReferences"])
}

pub(crate) fn uid(object: &Value) -> &str {
    text(&object["metadata"]["uid"])
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}
