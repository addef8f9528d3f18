//! Kustomize's strategic merge. It differs from kubectl's: the patch's list items come first.

use serde_json::{Map, Value};

use crate::{Error, text};

const DIRECTIVE: &str = "$patch";

/// The API groups whose schemas kustomize carries. In any other, a list is replaced whole.
const BUILT_IN: [&str; 8] = [
    "v1",
    "apps/v1",
    "batch/v1",
    "admissionregistration.k8s.io/v1",
    "networking.k8s.io/v1",
    "policy/v1",
    "rbac.authorization.k8s.io/v1",
    "apiextensions.k8s.io/v1",
];

/// Null if the patch deletes the object.
pub(crate) fn object(object: Value, patch: &Value) -> Result<Value, Error> {
    let kind =
        BUILT_IN.contains(&text(&object["apiVersion"])).then(|| text(&object["kind"]).to_owned());
    Ok(Merger { kind: kind.as_deref() }.value(object, patch, "", "")?.unwrap_or_default())
}

struct Merger<'a> {
    /// `None` for a kind without a schema.
    kind: Option<&'a str>,
}

#[derive(PartialEq)]
enum Directive {
    Merge,
    Replace,
    Delete,
}

impl Directive {
    fn of(patch: &Value) -> Result<Self, Error> {
        match patch.get(DIRECTIVE).map(text) {
            None | Some("merge") => Ok(Self::Merge),
            Some("replace") => Ok(Self::Replace),
            Some("delete") => Ok(Self::Delete),
            Some(_) => Err(Error::Directive),
        }
    }
}

impl Merger<'_> {
    /// The keys that identify the items of a list that is merged. None at all means the items themselves.
    fn merge_keys(&self, parent: &str, field: &str) -> Option<&'static [&'static str]> {
        Some(match (self.kind?, parent, field) {
            (_, "metadata", "finalizers") => &[],
            (_, "metadata", "ownerReferences") => &["uid"],
            ("CustomResourceDefinition", ..) => return None,
            ("Service", "spec", "ports") => &["port", "protocol"],
            ("ServiceAccount", "", "secrets") | (_, "", "webhooks") => &["name"],
            (
                _,
                "spec",
                "containers"
                | "initContainers"
                | "ephemeralContainers"
                | "volumes"
                | "imagePullSecrets",
            ) => &["name"],
            (_, "spec", "hostAliases") => &["ip"],
            (_, "spec", "topologySpreadConstraints") => &["topologyKey", "whenUnsatisfiable"],
            (_, "containers" | "initContainers", "ports") => &["containerPort", "protocol"],
            (_, "containers" | "initContainers" | "ephemeralContainers", _) => match field {
                "env" => &["name"],
                "volumeMounts" => &["mountPath"],
                "volumeDevices" => &["devicePath"],
                _ => return None,
            },
            _ => return None,
        })
    }

    /// `None` deletes it. `field` and `parent` are the last two keys of its path.
    fn value(
        &self,
        old: Value,
        patch: &Value,
        parent: &str,
        field: &str,
    ) -> Result<Option<Value>, Error> {
        match (patch, self.merge_keys(parent, field)) {
            (Value::Null, _) => Ok(None),
            (Value::Object(changes), _) => {
                let mut fields = match (Directive::of(patch)?, old) {
                    (Directive::Delete, _) => return Ok(None),
                    (Directive::Merge, Value::Object(fields)) => fields,
                    _ => Map::new(),
                };
                for (name, change) in changes.iter().filter(|(name, _)| *name != DIRECTIVE) {
                    if let Some(new) =
                        self.value(fields.remove(name).unwrap_or_default(), change, field, name)?
                    {
                        fields.insert(name.clone(), new);
                    }
                }
                Ok(Some(fields.into()))
            }
            (Value::Array(changes), Some(keys)) => self.list(old, changes, keys, field),
            (other, _) => Ok(Some(other.clone())),
        }
    }

    fn list(
        &self,
        old: Value,
        changes: &[Value],
        keys: &[&str],
        field: &str,
    ) -> Result<Option<Value>, Error> {
        let is_for_list = |item: &&Value| {
            item.as_object().is_some_and(|it| it.len() == 1 && it.contains_key(DIRECTIVE))
        };
        let directive =
            changes.iter().find(is_for_list).map_or(Ok(Directive::Merge), Directive::of)?;
        let mut rest = match (directive, old) {
            (Directive::Delete, _) => return Ok(None),
            (Directive::Merge, Value::Array(items)) => items,
            _ => Vec::new(),
        };
        let is_same = |a: &Value, b: &Value| match keys.split_first() {
            None => a == b,
            Some((main, others)) => {
                a[main] == b[main]
                    && others
                        .iter()
                        .all(|key| a[key] == b[key] || a[key].is_null() || b[key].is_null())
            }
        };
        // Where a second key is in use, the items that were there keep their order.
        let in_place =
            keys.get(1).is_some_and(|key| rest.iter().chain(changes).any(|it| !it[key].is_null()));
        let mut merged = Vec::new();
        for change in changes.iter().filter(|change| !is_for_list(change)) {
            let position = rest.iter().position(|item| is_same(item, change));
            let old = position.map(|position| rest.remove(position));
            let new = self.value(old.unwrap_or_default(), change, "", field)?;
            match (position, new) {
                (Some(position), Some(new)) if in_place => rest.insert(position, new),
                (_, new) => merged.extend(new),
            }
        }
        merged.append(&mut rest);
        Ok(Some(merged.into()))
    }
}
