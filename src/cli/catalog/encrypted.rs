//! Objects that SOPS has encrypted, where there is no key for them.

use pawl_cluster::{Object, ObjectId};
use serde_json::{Value, json};

pub(in crate::cli) fn is_encrypted(object: &Value) -> bool {
    object.get("sops").is_some()
}

/// Also true for a Secret that was generated from an encrypted file.
pub(in crate::cli) fn is_unreadable(object: &Value) -> bool {
    is_encrypted(object) || pawl_sops::is_encrypted_secret(object)
}

/// Whether a HelmRelease has an encrypted field outside `spec.values`.
pub(in crate::cli) fn hides_more_than_values(release: &Value) -> bool {
    let fields = release["spec"].as_object().into_iter().flatten();
    is_encrypted(release)
        && fields
            .filter(|(name, _)| *name != "values")
            .any(|(_, it)| it.to_string().contains("\"ENC["))
}

/// The object without SOPS's metadata, and with a value of the right type in the place of each encrypted one.
pub(in crate::cli) fn with_placeholders(object: &Value) -> Value {
    let mut object = object.clone();
    if object.as_object_mut().and_then(|fields| fields.remove("sops")).is_some() {
        replace(&mut object);
    }
    object
}

fn replace(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(replace),
        Value::Array(items) => items.iter_mut().for_each(replace),
        Value::String(text) if text.starts_with("ENC[") => {
            *value = match text.rsplit(",type:").next() {
                Some("int]" | "float]") => json!(1),
                Some("bool]") => json!(false),
                _ => json!("encrypted"),
            }
        }
        _ => {}
    }
}

/// A generated Secret's name ends with a hash of its content, which here is the ciphertext. So it is taken to be
/// unchanged: it gets the name that it has in the cluster, also where `objects` refer to it.
pub(in crate::cli) fn take_live_names(
    locked: &mut [ObjectId],
    applied: &[ObjectId],
    objects: &mut [Object],
) {
    let stem = |id: &ObjectId| {
        let (stem, _) =
            id.name.rsplit_once('-').filter(|(_, hash)| hash.len() == 10 && id.kind == "Secret")?;
        Some((id.namespace.clone(), stem.to_owned()))
    };
    for id in locked
        .iter_mut()
        .filter(|id| stem(id).is_some() && !applied.iter().any(|it| it.identity() == id.identity()))
    {
        if let Some(live) = applied.iter().find(|it| stem(it) == stem(id)) {
            objects.iter_mut().for_each(|it| it.rename_references(&id.name, &live.name));
            id.name.clone_from(&live.name);
        }
    }
}
