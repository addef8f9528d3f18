//! An entry of a kustomization's `patches`.

use json_patch::{AddOperation, PatchOperation};
use serde_json::Value;

use crate::selector::namespace_of;
use crate::{Error, Selector, merge, text};

/// A strategic-merge patch or a JSON patch, and the objects that it is for.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default)]
pub struct Patch {
    patch: String,
    target: Option<Selector>,
}

impl Patch {
    /// A target that matches nothing is no error.
    pub fn apply(&self, objects: &mut [Value]) -> Result<(), Error> {
        let mut documents =
            pawl_yaml::documents(self.patch.as_bytes()).collect::<Result<Vec<_>, _>>()?;
        documents.retain(|document| !document.is_null());
        let Some(target) = &self.target else {
            return match documents.as_slice() {
                [] => Err(Error::NotAPatch),
                documents => documents
                    .iter()
                    .try_for_each(|patch| merge_into(named_by(patch, objects)?, patch)),
            };
        };
        let matcher = target.compile()?;
        let mut chosen = objects.iter_mut().filter(|object| matcher.matches(object));
        match documents.as_slice() {
            [patch @ Value::Object(_)] => chosen.try_for_each(|object| merge_into(object, patch)),
            [operations @ Value::Array(_)] => {
                let operations: Vec<_> =
                    serde_json::from_value(operations.clone()).map_err(|_| Error::NotAPatch)?;
                chosen.try_for_each(|object| operate_on(object, &operations))
            }
            [] | [_] => Err(Error::NotAPatch),
            _ => Err(Error::SeveralDocuments),
        }
    }
}

fn named_by<'a>(patch: &Value, objects: &'a mut [Value]) -> Result<&'a mut Value, Error> {
    if !patch.is_object() {
        return Err(if patch.is_array() { Error::NeedsTarget } else { Error::NotAPatch });
    }
    let is_named = |object: &&mut Value| {
        ["/apiVersion", "/kind", "/metadata/name"]
            .iter()
            .all(|part| object.pointer(part) == patch.pointer(part))
            && namespace_of(object) == namespace_of(patch)
            && object.is_object()
    };
    let mut named = objects.iter_mut().filter(is_named);
    named.next().filter(|_| named.next().is_none()).ok_or_else(|| Error::NoMatch(title(patch)))
}

/// A patch never changes which object it is.
fn merge_into(object: &mut Value, patch: &Value) -> Result<(), Error> {
    let metadata = &object["metadata"];
    let identity = serde_json::json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": { "name": metadata["name"], "namespace": metadata["namespace"] },
    });
    *object = merge::object(object.take(), patch)?;
    if !object.is_null() {
        json_patch::merge(object, &identity);
    }
    Ok(())
}

fn operate_on(object: &mut Value, operations: &[PatchOperation]) -> Result<(), Error> {
    let name = title(object);
    for operation in operations {
        let operation = match operation.clone() {
            // Against the standard, kustomize lets `replace` set a key that a map lacks.
            PatchOperation::Replace(replace)
                if replace
                    .path
                    .parent()
                    .and_then(|parent| object.pointer(parent.as_str()))
                    .is_some_and(Value::is_object) =>
            {
                PatchOperation::Add(AddOperation { path: replace.path, value: replace.value })
            }
            other => other,
        };
        json_patch::patch(object, &[operation]).map_err(|error| Error::Operation {
            object: name.clone(),
            problem: format!("{}: {}", error.path, error.kind),
        })?;
    }
    Ok(())
}

fn title(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]))
}
