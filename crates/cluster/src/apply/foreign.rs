//! Fields that a controller writes, and that an apply must leave as they are.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use pawl_api::meta::FINALIZER;
use serde_json::Value;

use crate::json::items;
use crate::{Cluster, Error, Object, difference};

impl Cluster {
    /// The object with pawl's finalizer added, if applying it as it is would remove that finalizer.
    ///
    /// That happens if our field manager owns the finalizer: a manifest once listed it, or Flux or an earlier pawl
    /// merged the controller's entry in `managedFields` into the applier's.
    pub(super) async fn with_our_finalizer(
        &self,
        object: &Object,
    ) -> Result<Option<Object>, Error> {
        let group = object.id.group();
        if !(group.ends_with(".toolkit.fluxcd.io") || group == "pawl.dev") {
            return Ok(None);
        }
        let live = self.find(&object.id).await?.unwrap_or_default();
        let ours = difference::applied_fields(&live, self.manager);
        let is_owned = ours["f:metadata"]["f:finalizers"].get(finalizer_field()).is_some();
        Ok(is_owned.then(|| {
            let mut object = object.clone();
            object.add_finalizer(FINALIZER);
            object
        }))
    }
}

/// How `managedFields` names pawl's finalizer.
pub(crate) fn finalizer_field() -> String {
    format!("v:\"{FINALIZER}\"")
}

/// The object without a blank `caBundle` or an aggregated ClusterRole's `rules`, if it has such a placeholder.
/// Applying one would wipe what a controller has filled in.
pub(super) fn without_placeholders(object: &Object) -> Option<Object> {
    let body = object.body();
    let bundles = match object.id.group_kind() {
        ("rbac.authorization.k8s.io", "ClusterRole") if body["aggregationRule"].is_object() => {
            return body.get("rules").map(|_| without(object, &["/rules".to_owned()]));
        }
        ("admissionregistration.k8s.io", _) => (0..items(&body["webhooks"]).len())
            .map(|index| format!("/webhooks/{index}/clientConfig/caBundle"))
            .collect(),
        ("apiregistration.k8s.io", "APIService") => vec!["/spec/caBundle".to_owned()],
        _ if object.id.is_crd() => {
            vec!["/spec/conversion/webhook/clientConfig/caBundle".to_owned()]
        }
        _ => return None,
    };
    let is_blank = |value: &Value| match value
        .as_str()
        .map(|text| BASE64.decode(text.replace(['\r', '\n'], "")))
    {
        // The API server refuses anything but a certificate in a CRD that has had one.
        Some(bytes) if object.id.is_crd() => {
            !bytes.is_ok_and(|it| String::from_utf8_lossy(&it).contains("BEGIN CERTIFICATE"))
        }
        Some(bytes) => bytes.is_ok_and(|it| it.trim_ascii().is_empty()),
        None => value.is_null(),
    };
    let blank: Vec<_> =
        bundles.into_iter().filter(|path| body.pointer(path).is_some_and(is_blank)).collect();
    (!blank.is_empty()).then(|| without(object, &blank))
}

fn without(object: &Object, pointers: &[String]) -> Object {
    let mut object = object.clone();
    pointers.iter().for_each(|pointer| object.remove(pointer));
    object
}
