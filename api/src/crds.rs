//! The CustomResourceDefinitions, generated from the types.

use kube::CustomResourceExt;
use serde_json::{Value, json};

use crate::etcd::EtcdCluster;
use crate::generator::ArtifactGenerator;
use crate::helm::HelmRelease;
use crate::image::{ImagePolicy, ImageRepository, ImageUpdateAutomation};
use crate::kustomize::Kustomization;
use crate::notification::{Alert, Provider, Receiver};
use crate::rollout::RolloutPolicy;
use crate::source::{
    Bucket, ExternalArtifact, GitRepository, HelmChart, HelmRepository, OciRepository,
};

/// Every CRD that pawl serves, as JSON that is ready to apply.
pub fn crds() -> Vec<Value> {
    [
        HelmRelease::crd(),
        HelmRepository::crd(),
        HelmChart::crd(),
        GitRepository::crd(),
        OciRepository::crd(),
        Bucket::crd(),
        ExternalArtifact::crd(),
        ArtifactGenerator::crd(),
        Kustomization::crd(),
        Alert::crd(),
        Provider::crd(),
        Receiver::crd(),
        ImageRepository::crd(),
        ImagePolicy::crd(),
        ImageUpdateAutomation::crd(),
        RolloutPolicy::crd(),
        EtcdCluster::crd(),
    ]
    .into_iter()
    .map(|crd| {
        let mut crd = json!(crd);
        let version = &mut crd["spec"]["versions"][0];
        version["subresources"] = version.get("subresources").cloned().unwrap_or(json!({}));
        let schema = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        forbid_nulls(schema);
        if let Some(root) = schema.as_object_mut() {
            root.retain(|key, _| key != "required" && key != "title");
        }
        for (field, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")]
        {
            schema["properties"][field] = json!({ "type": kind });
        }
        // Health checkers read a missing observedGeneration as "up to date".
        let status = schema["properties"].get_mut("status");
        if let Some(status) =
            status.filter(|it| it["properties"].get("observedGeneration").is_some())
        {
            status["default"] = json!({ "observedGeneration": -1 });
        }
        crd
    })
    .collect()
}

/// An optional field is absent, never null: the API server then drops a null or applies the default.
fn forbid_nulls(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.remove("nullable");
    for (key, value) in schema {
        match (key.as_str(), value) {
            ("enum", Value::Array(choices)) => choices.retain(|choice| !choice.is_null()),
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(forbid_nulls),
            ("items" | "additionalProperties", inner) => forbid_nulls(inner),
            _ => {}
        }
    }
}
