//! The list of objects in a status, as Flux writes it.

use std::collections::HashSet;

use pawl_api::Key;
use pawl_api::helm::{Inventory, InventoryEntry};

use super::ObjectId;

/// How Flux spells the colons in the names of RBAC objects.
const COLON: &str = "__";

pub fn of<'a>(objects: impl IntoIterator<Item = &'a ObjectId>) -> Inventory {
    let mut seen = HashSet::new();
    let entries = objects.into_iter().filter(|id| seen.insert(id.identity()));
    let entries = entries.map(|id| InventoryEntry { id: entry_id(id), v: id.version().to_owned() });
    Inventory { entries: entries.collect() }
}

/// The ID of an inventory entry. It does not depend on the API version.
pub fn entry_id(id: &ObjectId) -> String {
    format!("{}_{}_{}_{}", id.namespace, id.name.replace(':', COLON), id.group(), id.kind)
}

pub fn objects(inventory: Option<&Inventory>) -> Vec<ObjectId> {
    let read = |entry: &InventoryEntry| {
        // Only the name can contain an underscore, so split the other parts off both ends.
        let (namespace, rest) = entry.id.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        let api_version = format!("{group}/{}", entry.v);
        let key = Key::new(namespace, name.replace(COLON, ":"));
        Some(ObjectId::new(api_version.trim_start_matches('/'), kind, key))
    };
    inventory.iter().flat_map(|inventory| &inventory.entries).filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_spelt_as_by_flux_and_read_back() {
        for (api_version, kind, namespace, name, spelt) in [
            ("v1", "ConfigMap", "apps", "web", "apps_web__ConfigMap"),
            ("v1", "Namespace", "", "apps", "_apps__Namespace"),
            (
                "rbac.authorization.k8s.io/v1",
                "Role",
                "a",
                "b:c_d",
                "a_b__c_d_rbac.authorization.k8s.io_Role",
            ),
        ] {
            let id = ObjectId::new(api_version, kind, Key::new(namespace, name));
            let inventory = of([&id]);
            assert_eq!(inventory.entries[0].id, spelt);
            let read = objects(Some(&inventory)).remove(0);
            assert_eq!((read.identity(), read.api_version.as_str()), (id.identity(), api_version));
        }
    }
}
