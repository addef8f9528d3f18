//! How two states of one object differ. Paths are JSON pointers.

use jiff::Timestamp;
use pawl_api::meta::FINALIZER;
use serde_json::Value;

use super::FieldManager;
use super::json::{items, text};

/// An object without its status, and without the metadata that the API server and pawl's controllers maintain.
pub fn without_server_fields(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        if let Some(Value::Array(finalizers)) = metadata.get_mut("finalizers") {
            finalizers.retain(|name| name != FINALIZER);
        }
        metadata.retain(|field, value| match field.as_str() {
            "name" | "namespace" | "labels" | "annotations" => true,
            "finalizers" | "ownerReferences" => !items(value).is_empty(),
            _ => false,
        });
    }
    object
}

pub fn changed_paths(before: &Value, after: &Value) -> Vec<String> {
    json_patch::diff(&without_server_fields(before), &without_server_fields(after))
        .iter()
        .map(|operation| operation.path().to_string())
        .collect()
}

/// The paths in `live` that people have added since a time, each with the tool that they used.
///
/// `owned` is the result of a dry-run apply, in which our manager owns every field of the manifest.
/// Only kubectl and k9s count as people, since controllers add fields all the time.
pub fn added_by_hand(
    owned: &Value,
    live: &Value,
    since: Option<Timestamp>,
) -> Vec<(String, String)> {
    let owners = items(&owned["metadata"]["managedFields"]);
    let ours = applied_fields(owned, FieldManager::Helm);
    let mut added = Vec::new();
    for owner in owners.iter().filter(|owner| owner["subresource"].is_null()) {
        let (manager, time) =
            (text(&owner["manager"]), text(&owner["time"]).parse::<Timestamp>().ok());
        let is_editor =
            (manager.starts_with("kubectl") && manager != "kubectl-rollout") || manager == "k9s";
        if is_editor
            && time.zip(since).is_none_or(|(time, since)| time.as_second() >= since.as_second())
        {
            let mut paths = Vec::new();
            collect(&owner["fieldsV1"], ours, live, "", &mut paths);
            paths.retain(|path| {
                // Keep the annotation of `kubectl rollout restart`: removing it would restart the pods again.
                !path.starts_with("/status")
                    && !path.ends_with("last-applied-configuration")
                    && !path.ends_with("kubectl.kubernetes.io~1restartedAt")
            });
            added.extend(paths.into_iter().map(|path| (path, manager.to_owned())));
        }
    }
    added
}

/// Removes from a dry run's result the fields that `stored` set and that only an earlier Helm manager still owns.
/// A real upgrade adopts those fields first, and so removes them.
pub fn without_leftovers(mut applied: Value, stored: &Value) -> Value {
    let (owners, mut paths) = (items(&applied["metadata"]["managedFields"]), Vec::new());
    let is_related = |owner: &&Value| {
        owner["manager"] == "helm" || owner["manager"] == FieldManager::Helm.name()
    };
    let ours = applied_fields(&applied, FieldManager::Helm);
    for owner in owners.iter().filter(is_related) {
        collect(&owner["fieldsV1"], ours, &applied, "", &mut paths);
    }
    paths.retain(|path| stored.pointer(path).is_some());
    for path in last_first(paths.iter().map(String::as_str).collect()) {
        remove(&mut applied, path);
    }
    applied
}

/// Sorts paths for removal, last first, since removing a list item shifts the indexes after it.
pub(crate) fn last_first(mut paths: Vec<&str>) -> Vec<&str> {
    paths.sort_by_key(|path| {
        std::cmp::Reverse(path.split('/').map(|token| (token.len(), token)).collect::<Vec<_>>())
    });
    paths.dedup();
    paths
}

pub(crate) fn remove(value: &mut Value, pointer: &str) {
    if let Ok(path) = pointer.parse() {
        _ = json_patch::patch(
            value,
            &[json_patch::PatchOperation::Remove(json_patch::RemoveOperation { path })],
        );
    }
}

/// The set of fields that a manager has applied.
pub(crate) fn applied_fields(live: &Value, manager: FieldManager) -> &Value {
    let is_ours = |it: &&Value| it["manager"] == manager.name() && it["operation"] == "Apply";
    let ours = items(&live["metadata"]["managedFields"]).iter().find(is_ours);
    ours.map_or(&Value::Null, |ours| &ours["fieldsV1"])
}

/// Collects the paths in `value` that the field set `theirs` owns and `ours` does not.
fn collect(theirs: &Value, ours: &Value, value: &Value, path: &str, found: &mut Vec<String>) {
    for (step, inner) in theirs.as_object().into_iter().flatten() {
        let Some((token, value)) = follow(step, value) else { continue };
        let path = format!("{path}/{token}");
        let is_leaf = inner.as_object().is_none_or(|fields| fields.is_empty());
        let is_whole_item = step.starts_with("k:") && inner.get(".").is_some();
        if ours.get(step).is_none() && (is_leaf || is_whole_item) {
            found.push(path);
        } else {
            collect(inner, &ours[step], value, &path, found);
        }
    }
}

/// Follows one key of a field set into `value`: `f:` is a field, `k:` a list item by its keys, `v:` a set's member.
fn follow<'a>(step: &str, value: &'a Value) -> Option<(String, &'a Value)> {
    let (kind, name) = step.split_once(':')?;
    if kind == "f" {
        return Some((name.replace('~', "~0").replace('/', "~1"), value.get(name)?));
    }
    let wanted: Value = serde_json::from_str(name).ok()?;
    let is_it = |item: &Value| match wanted.as_object().filter(|_| kind == "k") {
        Some(keys) => keys.iter().all(|(key, expected)| item[key] == *expected),
        None => *item == wanted,
    };
    items(value)
        .iter()
        .enumerate()
        .find(|(_, item)| is_it(item))
        .map(|(index, item)| (index.to_string(), item))
}
